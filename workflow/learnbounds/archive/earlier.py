"""Archives results that earlier releases published, which hold modules from outside the project.

Those lie in provenance/outside/, or with their plugin in provenance/plugins/N/. That folder then
repeats the tree of folders above them all, which may include the home folder.

Two limits remain. If a cube names the home folder, its figures may show it, so the user is asked to
run again first. And a module that was imported late through a link was published as the project's
own, so it is scanned and packed until the next run.
"""

import re
from collections.abc import Collection, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from learnbounds.store import layout
from learnbounds.support.errors import InputError

_NUMBERED = re.compile(r"plugins/\d+/")


class EarlierLayout:
    """Where an earlier release put plugins, by the resolved `config`.

    Names are relative to provenance/.
    """

    def __init__(self, config: Mapping[str, Any]) -> None:
        # For the folder of each plugin, the numbered folder that it lies in.
        self._folders = {}
        for plugin in config.get("plugins", ()):
            if numbered := _NUMBERED.match(plugin):
                self._folders[f"{PurePosixPath(plugin).parent}/"] = numbered.group()

    def is_outside(self, name: str) -> bool:
        if _NUMBERED.match(name):
            return not name.startswith(tuple(self._folders))
        return name.startswith("outside/")

    def shortened(self, text: str) -> str:
        """Rewrite the paths in `text`, so that each plugin lies directly in its numbered folder."""
        for folder, numbered in self._folders.items():
            text = text.replace(folder, numbered)
        return text


def outside_name(name: str) -> str:
    """What is known of where an outside module was, without the folders that lead to the home."""
    parts = name.split("/")
    user = Path.home().name
    if user in parts:
        return "/".join(["~", *parts[parts.index(user) + 1 :]])
    return re.sub(rf"^({_NUMBERED.pattern}|(outside/)+)", "", name)


def refuse_figures(results: Path, files: Collection[str], with_home: Collection[str]) -> None:
    """Refuse old figures of a cube that names the home folder, since pixels cannot be rewritten."""
    cubes = [name for name in with_home if name == layout.cube(PurePosixPath(name).stem)]
    if cubes and any(name.startswith("plots/") for name in files):
        raise InputError(
            f"{results / cubes[0]} names your home folder, and figures that an earlier release "
            "drew may show it; `learnbounds run` draws them again from the stored cells"
        )
