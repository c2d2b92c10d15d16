"""One line that says how far a sampler has come. Its end is not known, so there is no bar."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm.auto import tqdm

_DELAY_SECONDS = 3


@contextmanager
def status_line(label: str, shown: bool) -> Iterator[Callable[[str], None]]:
    """Gives `show(text)`. Nothing appears in the first seconds, and nothing is left behind."""
    with tqdm(
        desc=label,
        bar_format="{desc}: {elapsed}{postfix}",
        disable=not shown,
        delay=_DELAY_SECONDS,
        leave=False,
        mininterval=0.2 if sys.stderr.isatty() else _DELAY_SECONDS,
        miniters=1,
    ) as bar:

        def show(text: str) -> None:
            bar.set_postfix_str(text, refresh=False)
            bar.update()

        yield show
