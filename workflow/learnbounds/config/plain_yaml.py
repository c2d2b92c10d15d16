"""YAML that holds only what JSON could: mappings, lists, text, numbers, booleans and null."""

import warnings
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from learnbounds.support.errors import InputError

# Ten aliases, nested ten times, stand for ten billion values.
MAX_REPEATED_CHARACTERS = 1_000_000

_TAG = "tag:yaml.org,2002:"
_PLAIN = {_TAG + name for name in ("map", "seq", "str", "int", "float", "bool", "null", "merge")}
# YAML 1.2 reads `2024-01-31` and `=` as text.
_TEXT = {_TAG + "timestamp", _TAG + "value"}


def parse_yaml(text: str) -> Any:
    lines = [line.rstrip(" \t\x1a") for line in text.splitlines()]
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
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
        if any(line.startswith("%YAML") for line in lines) and isinstance(error, AssertionError):
            raise InputError("only YAML 1.1 and 1.2 are read; remove the %YAML line") from None
        reason = str(error).partition("\n")[0][:100]
        raise InputError(f"it is not YAML or JSON ({reason}); save it as plain text") from None


class _Constructor(SafeConstructor):
    def construct_object(self, node: Any, deep: bool = False) -> Any:
        if not isinstance(node, ScalarNode):
            return super().construct_object(node, deep)
        if node.tag in _TEXT:
            return node.value
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError):
            kind = str(node.tag).removeprefix(_TAG)
            fault = f"{node.value[:60]!r} cannot be read as {kind}; correct it, or quote it as text"
            raise _at(node, fault) from None


def _checked_size(node: Node, sizes: dict[int, int | None], limit: int) -> int:
    """The characters under `node` with every alias written out, found without doing so."""
    if id(node) in sizes:
        if (known := sizes[id(node)]) is None:
            raise _at(node, "this value holds an alias of itself; remove the alias")
        return known
    if node.tag not in _PLAIN | _TEXT:
        raise _at(
            node, f"the tag {str(node.tag).replace(_TAG, '!!')[:60]!r} is not read; remove it"
        )
    if isinstance(node, ScalarNode):
        return max(1, len(node.value))
    children = node.value
    if isinstance(node, MappingNode):
        for key, _ in node.value:
            if not isinstance(key, ScalarNode):
                raise _at(key, "a list or mapping stands where a key should; give a name")
        children = [part for pair in node.value for part in pair]
    sizes[id(node)] = None
    size = sizes[id(node)] = 1 + sum(_checked_size(child, sizes, limit) for child in children)
    if size > limit:
        raise _at(
            node,
            f"aliases and merges repeat more than the limit of {MAX_REPEATED_CHARACTERS:,} "
            "characters; nest fewer of them",
        )
    return size


def _at(node: Node, fault: str) -> InputError:
    return InputError(f"line {node.start_mark.line + 1}: {fault}")


def _explained(error: MarkedYAMLError, lines: list[str]) -> str:
    number = (error.problem_mark or error.context_mark).line + 1
    line = lines[number - 1] if number <= len(lines) else ""
    if isinstance(error, DuplicateKeyError):
        key = error.problem.partition('"')[2].partition('"')[0] or "<<"
        return f"line {number}: duplicate key {key[:60]!r}; keep one"
    if "\t" in line:
        return f"line {number}: YAML does not allow tabs; use spaces"
    return (
        f"line {number}: {str(error.problem or error.context)[:100]}; check the indentation, "
        f"brackets and quotes up to {line.strip()[:60]!r}"
    )
