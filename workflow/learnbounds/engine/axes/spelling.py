"""Values as users write them: one value, a list, or a range."""

from collections.abc import Iterable
from difflib import get_close_matches


def unknown_key(key: object, known: Iterable[str], noun: str = "key", plural: str = "") -> str:
    """What to say about a key, or another name, that is not one of `known`."""
    names = list(known)
    nearest = get_close_matches(str(key).strip().lower(), names, n=1, cutoff=0.5)
    listed = f"the {plural or noun + 's'} are {', '.join(names)}"
    return f"unknown {noun} {key!r}; {f'did you mean {nearest[0]!r}?' if nearest else listed}"
