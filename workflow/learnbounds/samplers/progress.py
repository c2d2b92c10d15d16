"""How far a long call has come. Nothing appears in the first seconds, and nothing is left."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tqdm.auto import tqdm

_DELAY_SECONDS = 3


def progress_bar(shown: bool, **options: Any) -> "tqdm[Any]":
    return tqdm(
        disable=not shown,
        delay=_DELAY_SECONDS,
        leave=False,
        mininterval=0.2 if sys.stderr.isatty() else _DELAY_SECONDS,
        **options,
    )


@contextmanager
def status_line(label: str, shown: bool) -> Iterator[Callable[[str], None]]:
    """Gives `show(text)`. A sampler's end is not known, so there is no bar."""
    with progress_bar(
        shown, desc=label, bar_format="{desc}: {elapsed}{postfix}", miniters=1
    ) as bar:

        def show(text: str) -> None:
            bar.set_postfix_str(text, refresh=False)
            bar.update()

        yield show
