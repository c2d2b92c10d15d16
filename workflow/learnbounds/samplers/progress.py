"""Progress displays for long calls. They appear after a few seconds, and vanish at the end."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tqdm.auto import tqdm

_DELAY_SECONDS = 3
_TERMINAL_REFRESH_SECONDS = 0.2


def progress_bar(shown: bool, **options: Any) -> "tqdm[Any]":
    """A tqdm bar. It refreshes seldom outside a terminal, where every refresh stays in the log."""
    return tqdm(
        disable=not shown,
        delay=_DELAY_SECONDS,
        leave=False,
        mininterval=_TERMINAL_REFRESH_SECONDS if sys.stderr.isatty() else _DELAY_SECONDS,
        **options,
    )


@contextmanager
def status_line(label: str, shown: bool) -> Iterator[Callable[[str], None]]:
    """Give a function that shows a line of text. It has no bar, as a sampler's end is not known."""
    with progress_bar(
        shown, desc=label, bar_format="{desc}: {elapsed}{postfix}", miniters=1
    ) as bar:

        def show(text: str) -> None:
            bar.set_postfix_str(text, refresh=False)
            bar.update()

        yield show
