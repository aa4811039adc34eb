"""What a config does beyond computing on a table: the code that it runs, and the places that it connects to."""

from collections.abc import Iterator
from typing import Any

from fspipe.config.documents import Document
from fspipe.config.source import Source

_ACTIONS = {
    "plugins": "run the plugin",
    "tracking.uri": "upload to the store",
    "executor.address": "send the table to the cluster",
}


def reach(document: Document) -> list[str]:
    """Each such thing, in words. Nothing is imported to find them."""
    return list(dict.fromkeys(_actions(document, "")))


def remaining_reach(source: Source) -> list[str]:
    """The reach of a source's document, less what its overrides replace."""
    settings, inherited = (
        source.composer.values(source.overrides),
        source.composer.inherited(source.overrides),
    )
    # A model that is changed for another is still imported, to learn which parameters were its own.
    remaining = reach(settings) + reach({key: inherited.get(key) for key in ("model", "stages")})
    return [action for action in reach(source.composer.values([])) if action in remaining]


def _actions(node: Any, path: str) -> Iterator[str]:
    if isinstance(node, list | tuple):
        for item in node:
            yield from _actions(item, path)
    elif isinstance(node, dict):
        for key, item in node.items():
            yield from _actions(item, f"{path}.{key}" if path else str(key))
    elif node is None:
        return
    elif path in _ACTIONS:
        yield f"{_ACTIONS[path]} {node!r}"
    elif path.endswith("_target_"):
        yield f"import and call {node!r}"
    elif "://" in str(node):
        yield f"connect to {node!r}"
