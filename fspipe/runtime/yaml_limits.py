"""Refusing, before it is expanded, a config that would outgrow memory or never finish."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import yaml

from fspipe.runtime.errors import UserError

MAX_BYTES, MAX_VALUES, MAX_DEPTH, MAX_INCLUDES, MAX_JOBS = 1_000_000, 50_000, 32, 200, 10_000
_REFERENCE = re.compile(r"\$\{\s*(?:oc\.select:\s*)?(\.*)([\w.-]+)(?=\s*[},\[])")


def check_size(
    root: Any, children: Callable[[Any], Iterable[Any]], what: str, most: int = MAX_VALUES
) -> None:
    """Walk a graph as the tree that it expands to, and stop at the limits."""
    count, pending = 0, [(root, 0)]
    while pending:
        node, depth = pending.pop()
        count += 1
        pending += [(child, depth + 1) for child in children(node)]
        if depth > MAX_DEPTH:
            raise UserError(f"{what} refers to itself, or nests over {MAX_DEPTH} levels deep. Flatten it.")
        if count + len(pending) > most:
            raise UserError(f"{what} expands to more than {most:,} entries. Make it smaller.")


def nested_values(node: Any) -> list[Any]:
    """The values directly inside a mapping or a list, as Python or a YAML parser holds it."""
    if isinstance(node, yaml.MappingNode):  # a key can be a collection too
        return [part for key, item in node.value for part in (key, item)[isinstance(key, yaml.ScalarNode) :]]
    if isinstance(node, yaml.SequenceNode):
        return node.value
    if isinstance(node, dict):
        return list(node.values())
    return list(node) if isinstance(node, list | tuple) else []


def references(text: str) -> list[tuple[int, list[str]]]:
    """The leading dots and the keys of each ``${a.b}`` in a text."""
    return [(len(dots), key.split(".")) for dots, key in _REFERENCE.findall(text)]


def check_interpolations(settings: dict[str, Any]) -> None:
    """An interpolation repeats what it refers to, as an alias does."""

    def children(path: tuple[Any, ...]) -> list[tuple[Any, ...]]:
        node: Any = settings
        for key in path:
            is_item = isinstance(node, list) and isinstance(key, int)
            node = node[key] if is_item else node.get(key) if isinstance(node, dict) else None
        if isinstance(node, str):
            return [(*(path[:-dots] if dots else ()), *keys) for dots, keys in references(node)]
        inner = range(len(node)) if isinstance(node, list) else node if isinstance(node, dict) else ()
        return [(*path, key) for key in inner]

    check_size((), children, "The config, with its ${...} filled in,")
