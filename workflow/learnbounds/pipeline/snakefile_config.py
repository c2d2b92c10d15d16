"""The config and the results folder of a Snakefile: run alone, included, or used as a module."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes

from learnbounds.config.model import Config, load_config, parse_config
from learnbounds.engine.discovery.built_in import STUDY_NAMES
from learnbounds.support import project
from learnbounds.support.errors import InputError
from learnbounds.support.paths import user_path

# How `learnbounds run` names the folder to cluster jobs. Snakemake would read a plain path as YAML.
RESULTS_URI = "results_uri"


def results_of(workflow: Any) -> Path:
    keys = dict(workflow.config_settings.config)
    if _is_module_with_config(workflow):
        keys |= workflow.config
    if RESULTS_URI in keys:
        return Path(os.fsdecode(unquote_to_bytes(keys[RESULTS_URI].removeprefix("file://"))))
    return user_path(str(keys.get("results", "results")))


def config_of(workflow: Any) -> Config:
    if _is_module_with_config(workflow):
        return _module_config(workflow)
    # The file is read again here, because Snakemake's own reading merges files, takes `1e3` for
    # text and lets a duplicate key win.
    return load_config(_config_file(workflow), _without_results(workflow.config_settings.config))


def _config_file(workflow: Any) -> Path:
    files = list(workflow.config_settings.configfiles)
    if len(files) > 1:
        raise InputError("--configfile: give one file; configs stand alone and are not merged")
    if files:
        return Path(files[0])
    if workflow.configfiles and _has_sweeps(workflow.config):
        return Path(workflow.configfiles[-1])  # A Snakefile that includes ours has `configfile:`.
    local = Path("config.yaml")
    return local if local.exists() else project.DEFAULT_CONFIG


def _module_config(workflow: Any) -> Config:
    is_parents = workflow.config is workflow.modifier.parent_modifier.globals["config"]
    files = workflow.configfiles if is_parents else []
    if len(files) == 1 and _is_unchanged(workflow.config, files[0]):
        return load_config(Path(files[0]))  # Snakemake reads `on` as true and 010 as 8.
    folder = Path(files[-1]).absolute().parent if files else Path.cwd()
    try:
        return parse_config(_without_results(workflow.config), folder)
    except InputError as error:
        raise InputError(f"the module's config: {error}") from None


def _is_module_with_config(workflow: Any) -> bool:
    """Whether this is a `module` that was given a `config:`."""
    return bool(workflow.modifier.skip_configfile)


def _is_unchanged(config: Mapping[str, Any], file: str) -> bool:
    """Whether a config is just what Snakemake has read from this file."""
    from snakemake.common.configfile import load_configfile

    return "results" not in config and config == load_configfile(file)


def _without_results(config: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in config.items() if key != "results"}


def _has_sweeps(config: Mapping[str, Any]) -> bool:
    """Whether a config looks like one of ours, and not like the including Snakefile's own."""
    named = (isinstance(value, dict) and "study" in value for value in config.values())
    return any(named) or bool(config.keys() & {*STUDY_NAMES, "plugins", "datasets"})
