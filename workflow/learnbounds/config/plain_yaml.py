"""Parses YAML that holds only what JSON could: mappings, lists, text, numbers, booleans and null.

Every refusal is one short line that names the line of the file.
"""

import warnings
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from learnbounds.support.errors import InputError

# Aliases need a limit, since ten of them, nested ten times, stand for ten billion values.
MAX_REPEATED_CHARACTERS = 1_000_000
# A message quotes at most so many characters of the file, and of the parser's own explanation.
QUOTED_CHARACTERS = 60
_REASON_CHARACTERS = 100

_TAG_PREFIX = "tag:yaml.org,2002:"
_PLAIN_TAGS = {
    _TAG_PREFIX + name for name in ("map", "seq", "str", "int", "float", "bool", "null", "merge")
}
# The parser gives these tags to `2024-01-31` and `=`, which YAML 1.2 reads as text.
_TEXT_TAGS = {_TAG_PREFIX + "timestamp", _TAG_PREFIX + "value"}
# Spaces, tabs, and the Ctrl-Z with which some Windows programs end a file.
_IGNORED_AT_LINE_END = " \t\x1a"


def parse_yaml(text: str) -> Any:
    lines = [line.rstrip(_IGNORED_AT_LINE_END) for line in text.splitlines()]
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _PlainConstructor
    try:
        with warnings.catch_warnings(action="ignore"):
            root = yaml.compose("\n".join(lines))
            if root is None:
                return None
            _checked_size(root, {}, len(text) + MAX_REPEATED_CHARACTERS)
            return yaml.constructor.construct_document(root)
    except (InputError, RecursionError):
        raise
    except MarkedYAMLError as error:
        raise InputError(_explained(error, lines)) from None
    except Exception as error:  # The parser also asserts, and lets Python's own errors through.
        if isinstance(error, AssertionError) and any(line.startswith("%YAML") for line in lines):
            raise InputError("only YAML 1.1 and 1.2 are read; remove the %YAML line") from None
        first_line, _, _ = str(error).partition("\n")
        reason = first_line[:_REASON_CHARACTERS]
        raise InputError(f"it is not YAML or JSON ({reason}); save it as plain text") from None


class _PlainConstructor(SafeConstructor):
    """Leaves dates as text, and names the line of a value that does not fit its tag."""

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        if not isinstance(node, ScalarNode):
            return super().construct_object(node, deep)
        if node.tag in _TEXT_TAGS:
            return node.value
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError):
            value = node.value[:QUOTED_CHARACTERS]
            kind = str(node.tag).removeprefix(_TAG_PREFIX)
            raise _error_at(
                node, f"{value!r} cannot be read as {kind}; correct it, or quote it as text"
            ) from None


def _checked_size(node: Node, sizes: dict[int, int | None], limit: int) -> int:
    """Count the characters that `node` would have with its aliases written out, and check its tags.

    `sizes` has each list or mapping that was counted, by its id, and None for one that is still
    being counted.
    """
    if id(node) in sizes:
        known_size = sizes[id(node)]
        if known_size is None:
            raise _error_at(node, "this value holds an alias of itself; remove the alias")
        return known_size
    if node.tag not in _PLAIN_TAGS and node.tag not in _TEXT_TAGS:
        tag = str(node.tag).replace(_TAG_PREFIX, "!!")[:QUOTED_CHARACTERS]
        raise _error_at(node, f"the tag {tag!r} is not read; remove it")
    if isinstance(node, ScalarNode):
        return max(1, len(node.value))
    children = _children(node)
    sizes[id(node)] = None
    size = 1 + sum(_checked_size(child, sizes, limit) for child in children)
    sizes[id(node)] = size
    if size > limit:
        raise _error_at(
            node,
            f"aliases and merges repeat more than the limit of {MAX_REPEATED_CHARACTERS:,} "
            "characters; nest fewer of them",
        )
    return size


def _children(node: Node) -> list[Node]:
    """The items of a list, or the keys and values of a mapping."""
    if not isinstance(node, MappingNode):
        return list(node.value)
    children = []
    for key, value in node.value:
        if not isinstance(key, ScalarNode):
            raise _error_at(key, "a list or mapping stands where a key should; give a name")
        children += [key, value]
    return children


def _error_at(node: Node, message: str) -> InputError:
    return InputError(f"line {node.start_mark.line + 1}: {message}")


def _explained(error: MarkedYAMLError, lines: list[str]) -> str:
    number = (error.problem_mark or error.context_mark).line + 1
    line = lines[number - 1] if number <= len(lines) else ""
    if isinstance(error, DuplicateKeyError):
        # The parser's message has the key in double quotes, unless it is the merge key.
        _, _, after_quote = error.problem.partition('"')
        key, _, _ = after_quote.partition('"')
        key = key[:QUOTED_CHARACTERS] or "<<"
        return f"line {number}: duplicate key {key!r}; keep one"
    if "\t" in line:
        return f"line {number}: YAML does not allow tabs; use spaces"
    reason = str(error.problem or error.context)[:_REASON_CHARACTERS]
    return (
        f"line {number}: {reason}; check the indentation, brackets and quotes up to "
        f"{line.strip()[:QUOTED_CHARACTERS]!r}"
    )
