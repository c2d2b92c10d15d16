"""Results that earlier releases published, with modules from outside the project among them.

Those lie in provenance/outside/, or with their plugin in provenance/plugins/N/. That folder then
repeats the tree of folders above them all, which may include the home folder.
"""

import re
from collections.abc import Collection, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from learnbounds.store import layout
from learnbounds.support.errors import InputError

_NUMBERED = re.compile(r"plugins/\d+/")


class EarlierLayout:
    """Names are relative to provenance/, and `config` is the resolved one."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self._folders = {
            f"{PurePosixPath(plugin).parent}/": numbered[0]
            for plugin in config.get("plugins", ())
            if (numbered := _NUMBERED.match(plugin))
        }

    def is_outside(self, name: str) -> bool:
        if _NUMBERED.match(name):
            return not name.startswith(tuple(self._folders))
        return name.startswith("outside/")

    def shortened(self, text: str) -> str:
        """With each plugin directly in its numbered folder."""
        for folder, numbered in self._folders.items():
            text = text.replace(folder, numbered)
        return text


def outside_name(name: str) -> str:
    """What is known of where an outside module was, without the folders that lead to the home."""
    parts = name.split("/")
    if (user := Path.home().name) in parts:
        return "/".join(["~", *parts[parts.index(user) + 1 :]])
    return re.sub(rf"^({_NUMBERED.pattern}|(outside/)+)", "", name)


def refuse_figures(results: Path, files: Collection[str], with_home: Collection[str]) -> None:
    cubes = [name for name in with_home if name == layout.cube(PurePosixPath(name).stem)]
    if cubes and any(name.startswith("plots/") for name in files):
        raise InputError(
            f"{results / cubes[0]} names your home folder, and figures that an earlier release "
            "drew may show it; `learnbounds run` draws them again from the stored cells"
        )
