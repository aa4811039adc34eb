"""The method reference, derived from the registry."""

import inspect
import json
import re
from typing import Any

from fspipe.data.target import TASKS
from fspipe.runtime.params import parameters
from fspipe.stages.base import Stage
from fspipe.stages.catalog import STAGES

_KINDS = {
    "target-free": "Filters that ignore the target",
    "filter": "Filters",
    "embedded": "Embedded methods",
    "wrapper": "Wrappers",
    "combiner": "Combiners",
}
Row = tuple[str, str, str]  # name, default, meaning


def by_kind() -> dict[str, list[str]]:
    """Method names under a heading for each kind."""
    # Where it is a property, a filter uses the target only if asked to.
    kinds = {
        name: cls.kind if cls.uses_target is True or cls.kind != "filter" else "target-free"
        for name, cls in STAGES.items()
    }
    return {title: [name for name in kinds if kinds[name] == kind] for kind, title in _KINDS.items()}


def definition(cls: type[Stage]) -> str:
    """The docstring up to its first section."""
    return re.split(r"\n+\w+\n-{3,}\n", inspect.cleandoc(vars(cls).get("__doc__") or ""))[0]


def _rows(cls: Any, names: list[str]) -> list[Row]:
    found = parameters(cls)
    return [(name, _as_yaml(found[name].default), found[name].doc) for name in names]


def _as_yaml(default: object) -> str:
    if default is inspect.Parameter.empty:
        return "required"
    return default if isinstance(default, str) else json.dumps(default, default=str)


def own_parameters(cls: Any) -> list[Row]:
    return _rows(cls, [name for name in parameters(cls) if name not in parameters(Stage)])


def shared_parameters() -> list[Row]:
    """What every stage takes in YAML."""
    return _rows(Stage, ["max_rows", "seed"])


def _table(rows: list[Row]) -> str:
    lines = [f"| `{name}` | `{default}` | {text.replace('|', '&#124;')} |" for name, default, text in rows]
    return "\n".join(["| Parameter | Default | Meaning |", "|---|---|---|", *lines]) if rows else ""


def markdown() -> str:
    """The reference page of the built-in methods."""
    kinds = {
        title: [n for n in names if STAGES[n].__module__.startswith("fspipe.")]
        for title, names in by_kind().items()
    }
    parts = [
        "# Methods",
        "Made by `fspipe methods --markdown`. `fspipe methods NAME` shows one method in the terminal.",
        *(f"- {title}: " + ", ".join(f"[{n}](#{n})" for n in names) for title, names in kinds.items()),
        "Every method also takes these:",
        _table(shared_parameters()),
    ]
    for title, names in kinds.items():
        parts.append(f"## {title}")
        for name in names:
            cls = STAGES[name]
            facts = f"- **Suits:** {cls.suits}\n- **Cost:** {cls.complexity}\n"
            tasks = cls.tasks if cls.uses_target else TASKS
            facts += f"- **Tasks:** {', '.join(tasks)}\n- **Class:** `fspipe.{cls.__name__}`"
            parts += [f"### {name}", definition(cls), facts, _table(own_parameters(cls))]
    return "\n\n".join(filter(None, parts)) + "\n"
