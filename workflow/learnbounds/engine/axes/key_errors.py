"""Adds to an error the name of the key whose value caused it."""

from collections.abc import Iterator
from contextlib import contextmanager

from learnbounds.support.errors import InputError


@contextmanager
def errors_under(*names: str) -> Iterator[None]:
    """Turn a `ValueError` into an `InputError` that begins with the names, as in `fano.depth: `.

    Empty names are skipped. An `InputError` already says where it arose, and passes unchanged.
    """
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        path = ".".join(name for name in names if name)
        raise InputError(f"{path}: {error}" if path else str(error)) from None
