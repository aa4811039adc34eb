"""Defaults, presets, the user's file and the command line, laid over each other in that order."""

from collections.abc import Sequence
from typing import Any

from hydra.core.override_parser.types import Override

from fspipe.config.documents import GROUPS, Document, defaults, merged, preset, shipped
from fspipe.models.estimators import is_unnamed
from fspipe.runtime.errors import UserError, suggest

# A pipeline's default_model applies only if the user names no model.
_NO_PIPELINE: Document = {"stages": {}, "order": None, "default_model": None}
_RIVALS = {"data.path": "name", "data.name": "path", "model.name": "_target_", "model._target_": "name"}


def layer(document: Document, overrides: Sequence[Override]) -> tuple[Document, Document]:
    """The settings, and what they were before the overrides of single values.

    Choosing a group on the command line replaces that whole node, wherever it stands among the overrides.
    """
    inherited = _overlay(merged(defaults(), preset("pipeline", shipped("config")["pipeline"])), document)
    choices = {o.key_or_group: o.value() for o in overrides if o.key_or_group in GROUPS and not o.is_delete()}
    inherited = _overlay(inherited, choices)
    if (model := inherited.pop("default_model", None)) and is_unnamed(inherited["model"]):
        inherited["model"] = inherited["model"] | {"name": model}
    settings = merged(inherited, {})
    for override in overrides:
        if override.key_or_group not in choices:
            _check_label(settings, override, overrides)
            _apply(settings, override)
    if isinstance(settings.get("order"), list) and "order" not in [o.key_or_group for o in overrides]:
        settings["order"] = settings["order"] + [
            s for s in settings.get("stages", ()) if s not in inherited["stages"]
        ]
    return settings, inherited


def _overlay(base: Document, document: Document) -> Document:
    document = dict(document)
    if (experiment := document.pop("experiment", None)) is not None:
        found = preset("experiment", experiment)
        base = _overlay(
            base, {key: value for key, value in found.items() if key not in ("hydra", "defaults")}
        )
    base = dict(base)
    if "pipeline" in document:  # stages given beside it adjust it
        base |= _NO_PIPELINE | preset("pipeline", document.pop("pipeline"))
    elif document.get("stages") is not None:
        base |= _NO_PIPELINE
    for group in {"data", "model"} & document.keys():
        node = document.pop(group)
        base[group] = preset(group, node) if isinstance(node, str) else node or {}
    # A heading with nothing under it reads as null, and means no change.
    given = {
        key: v for key, v in document.items() if v is not None or not isinstance(base.get(key), dict | list)
    }
    return merged(base, given)


def _check_label(settings: Document, override: Override, overrides: Sequence[Override]) -> None:
    """A label that the pipeline lacks must come with a method, or it is a misspelling."""
    section, label, *_ = *override.key_or_group.split("."), None
    stages = settings.get("stages")
    if section != "stages" or label is None or not isinstance(stages, dict) or label in stages:
        return
    given = [o for o in overrides if o.key_or_group in (f"stages.{label}", f"stages.{label}.method")]
    if not any(o.value() is not None and not o.is_delete() for o in given):
        raise UserError(
            f"stages.{label}: there is no such stage. {suggest(label, stages)} To add one, set stages.{label}.method."
        )


def _apply(settings: Document, override: Override) -> None:
    *parents, last = override.key_or_group.split(".")
    node: Any = settings
    for depth, key in enumerate(parents):
        if isinstance(node.get(key), str) and key == "model":
            node[key] = {"name": node[key]}
        elif isinstance(node.get(key), list):
            raise UserError(f"{'.'.join(parents[: depth + 1])} is a list. Set it whole, as in key=[a,b].")
        elif not isinstance(node.get(key), dict):
            node[key] = {}
        node = node[key]
    if override.is_delete():
        node.pop(last, None)
    elif override.key_or_group == "stages":
        settings |= {"stages": override.value() or {}, "order": None}
    else:
        node[last] = merged(node.get(last), override.value())
        if override.value() is not None:
            node.pop(_RIVALS.get(override.key_or_group), None)
