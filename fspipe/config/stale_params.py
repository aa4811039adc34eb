"""Changing a method or a model on the command line drops the inherited parameters that no longer apply."""

from collections.abc import Callable, Collection
from typing import Any

from fspipe.config.documents import Document
from fspipe.models.estimators import OWN_KEYS, estimator_classes, parameter_names
from fspipe.runtime.errors import UserError, listing
from fspipe.runtime.params import parameters, validate
from fspipe.stages.catalog import STAGES

Accepts = Callable[[str, Any], bool]


def drop_stale(settings: Document, inherited: Document, typed: Collection[str]) -> list[str]:
    """Edit ``settings``, and say what was dropped. A parameter that was never valid stays, to be refused."""
    notes = _drop_from_model(settings.get("model"), inherited.get("model"), "model", typed)
    stages, before = settings.get("stages", {}), inherited["stages"]
    for label in [label for label in stages if label in before] if _mappings(stages, before) else []:
        new, old, where = stages[label], before[label], f"stages.{label}"
        if not _mappings(new, old):
            continue
        names = old.get("method"), new.get("method")
        if names[0] != names[1] and all(isinstance(name, str) and name in STAGES for name in names):
            notes += _drop(new, old, where, typed, names[1], *map(_stage_accepts, names))
        notes += _drop_from_model(new.get("model"), old.get("model"), f"{where}.model", typed)
    return notes


def _mappings(*nodes: Any) -> bool:
    return all(isinstance(node, dict) for node in nodes)


def _drop(
    new: Document, old: Document, where: str, typed: Collection[str], name: str, had: Accepts, has: Accepts
) -> list[str]:
    stale = [
        key
        for key, value in new.items()
        if key in old and f"{where}.{key}" not in typed and had(key, value) and not has(key, value)
    ]
    for key in stale:
        del new[key]
    return [f"{where}: dropped {listing(stale)}, which {name} does not take."] if stale else []


def _stage_accepts(method: str) -> Accepts:
    cls: Any = STAGES[method]

    def accepts(key: str, value: Any) -> bool:
        if isinstance(value, str) and "${" in value:
            return key in parameters(cls)
        try:
            validate(cls, {key: value}, method, partial=True)
        except UserError:
            return False
        return True

    return accepts


def _drop_from_model(new: Any, old: Any, where: str, typed: Collection[str]) -> list[str]:
    if not isinstance(new, dict) or not isinstance(old, dict):
        return []
    names = [spec.get("_target_") or spec.get("name") for spec in (old, new)]
    if names[0] == names[1]:
        return []
    had, has = (_model_accepts(spec, where) for spec in (old, new))
    grids = new.get("tune", {}), old.get("tune", {})
    notes = _drop(*grids, f"{where}.tune", typed, str(names[1]), had, has) if _mappings(*grids) else []
    return notes + _drop(new, old, where, typed, str(names[1]), had, has)


def _model_accepts(spec: Document, where: str) -> Accepts:
    known = {name for cls in estimator_classes(spec, where) for name in parameter_names(cls)}
    return lambda key, value: key in OWN_KEYS or key in known
