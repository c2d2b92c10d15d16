"""What programs can rely on. Run it from a release's checkout to record that release:

PYTHONPATH=workflow python interface.py > COMMIT.txt
"""

import inspect
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import click

import learnbounds as lb
from learnbounds.cli.main import main
from learnbounds.concepts.options import DatasetSection
from learnbounds.config.model import TOP_LEVEL_KEYS
from learnbounds.engine.discovery.built_in import STUDY_NAMES
from learnbounds.engine.discovery.registry import load_study
from learnbounds.plots.options import FigureOptions


def parameters(name, function):
    """A positional argument's place counts, and so does a default."""
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        yield f"argument {name} {parameter.name}"
        if parameter.kind != parameter.KEYWORD_ONLY:
            yield f"place {name} {parameter.name} {place}"
        if parameter.default is not parameter.empty:
            yield f"optional {name} {parameter.name}"


def members(name, cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("learnbounds")]
    names = {key for base in ours for key in (*vars(base), *inspect.get_annotations(base))}
    for member in sorted(key for key in names if not key.startswith("_")):
        yield f"attribute {name} {member}"
        if callable(method := getattr(cls, member, None)):
            yield from parameters(f"{name}.{member}", method)


def config():
    """Its keys, and the names that it gives to figures and to the variables of cubes."""
    yield from (f"key {key}" for key in (*TOP_LEVEL_KEYS, *STUDY_NAMES))
    yield from (f"key datasets {key}" for key in DatasetSection.model_fields)
    yield from (f"key plots {key}" for key in FigureOptions.model_fields)
    for study in map(load_study, STUDY_NAMES):
        for name, key in study.keys.items():
            yield f"key {study.name} {name} {'axis' if key.is_axis else 'setting'}"
        yield from (f"figure {study.name} {plot.name}" for plot in study.plots)
        yield from (f"variable {study.name} {v.name} {' '.join(v.dims)}" for v in study.variables)


def rules():
    command = [sys.executable, "-m", "snakemake", "--list-rules", "--snakefile", lb.snakefile()]
    with tempfile.TemporaryDirectory() as folder:
        sweep = {"fano": {"input_dim": 2, "depth": 1, "rank": 1}}
        Path(folder, "config.yaml").write_text(json.dumps(sweep))
        listed = subprocess.check_output(command, cwd=folder, text=True)
    return [f"rule {line.split()[0]}" for line in listed.splitlines() if line[:1].islower()]


def promises():
    yield from (*config(), *rules())
    for name in lb.__all__:
        public = getattr(lb, name)
        yield f"name {name}"
        if inspect.isclass(public):
            yield from members(name, public)
        if public is not lb.InputError:
            yield from parameters(name, public)
    context = click.Context(main)
    for name in main.list_commands(context):
        for parameter in main.get_command(context, name).params:
            if isinstance(parameter, click.Option):
                yield from (f"flag {name} {f}" for f in parameter.opts + parameter.secondary_opts)


if __name__ == "__main__":
    print("\n".join(promises()))
