"""Checks and writes the files that a command is asked for."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from learnbounds.cli.options import UserPath
from learnbounds.support.errors import InputError

if TYPE_CHECKING:
    from learnbounds.plots.style import Drawing

FILE = UserPath(dir_okay=False)
_PLOT_FORMATS = (".png", ".pdf", ".svg")


def check_targets(targets: dict[str, Path | None], sources: tuple[Path | None, ...] = ()) -> None:
    """Refuse, before any work, a file that cannot be written or that would replace another.

    `targets` has the path that was given for each flag, and `sources` are the files to be read.
    """
    taken = {source.resolve(): "the data" for source in sources if source}
    for flag, target in targets.items():
        if target is None:
            continue
        if flag == "--plot" and target.suffix.lower() not in _PLOT_FORMATS:
            raise InputError(f"--plot: end the name {target.name!r} in .png, .pdf or .svg")
        if not target.parent.is_dir():
            raise InputError(f"{flag}: there is no folder {target.parent}; create it first")
        if target.exists() and not target.is_file():
            raise InputError(f"{flag}: {target} is not an ordinary file; give a file's name")
        owner = taken.setdefault(target.resolve(), flag)
        if owner != flag:
            raise InputError(f"{flag}: {target} would overwrite {owner}; give another name")


@contextmanager
def written_whole(target: Path) -> Iterator[Path]:
    """Give a temporary path to write to, which replaces `target` only if nothing fails."""
    partial = target.with_name(f".{target.stem}.{os.getpid()}{target.suffix.lower()}")
    try:
        yield partial
        partial.replace(target.resolve())
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def csv_written_whole(target: Path) -> Iterator[TextIO]:
    """Give a file for the csv module to write to, which replaces `target` only if nothing fails."""
    with written_whole(target) as path, path.open("w", encoding="utf-8", newline="") as file:
        yield file


def write_plot(draw: Callable[[], "Drawing"], target: Path) -> None:
    from learnbounds.plots.style import paper_style, save

    with paper_style(), written_whole(target) as path:
        save(draw().figure, path)
