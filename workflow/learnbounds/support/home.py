"""Finds the user's home folder in text, so that what they publish need not name it."""

import re
from pathlib import Path


def home_pattern(home: Path) -> re.Pattern[str]:
    r"""Matches `home` as a whole path, also as JSON, HTML and YAML spell it.

    >>> pattern = home_pattern(Path("/people/rené"))
    >>> pattern.sub("~", r"/people/rené/a /people/ren\u00e9 /people/rené2 /people/rené.b")
    '~/a ~ /people/rené2 /people/rené.b'
    """
    if home == home.parent:  # Some containers give a user / for a home.
        return re.compile("(?!)")  # This matches nothing.
    # A home of one folder, like the superuser's, may also be a part of other paths and addresses.
    is_one_folder = home.parent == Path(home.anchor)
    start = r"(?<![\w~])" if is_one_folder else ""
    end = r"(?![\w-]|\.\w)"  # The last folder's name does not go on.
    return re.compile(start + "".join(map(_spellings, str(home))) + end)


def _spellings(character: str) -> str:
    """A pattern for one character, as itself or as JSON or HTML escape it."""
    if re.fullmatch(r"[A-Za-z0-9/._-]", character):
        return re.escape(character)
    if character == " ":
        return r"\s+"  # YAML breaks long lines there.
    return rf"(?:{re.escape(character)}|\\u{ord(character):04x}|&#{ord(character)};)"


def with_tilde(text: str) -> str:
    """`text` with `~` for the home folder, under its own name or that of a link's target."""
    for home in sorted({Path.home(), Path.home().resolve()}, key=lambda path: -len(str(path))):
        text = home_pattern(home).sub("~", text)
    return text
