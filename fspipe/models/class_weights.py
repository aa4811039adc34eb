"""An estimator's class weights, which name the user's labels, applied to class codes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fspipe.data.target import Target
from fspipe.runtime.errors import UserError, listing, suggest
from fspipe.runtime.names import spellings


def coded_class_weights(params: Mapping[str, Any], task: Target, present: np.ndarray) -> dict[str, Any]:
    """Parameters that restate the class weights for the ``present`` classes, numbered from 0."""
    return {
        name: dict(enumerate(_by_code(value, task)[present].tolist()))
        for name, value in params.items()
        if name.endswith(("class_weight", "class_weights"))
        and np.iterable(value)
        and not isinstance(value, str)
    }


def class_factors(params: Mapping[str, Any], task: Target, sizes: np.ndarray) -> np.ndarray:
    """What each class's row weights are multiplied by. ``sizes`` and the result are (n_folds, n_classes)."""
    setting = params.get("class_weight")
    if setting != "balanced":
        return np.ones(sizes.shape) * (_by_code(setting, task) if setting else 1.0)
    even = sizes.sum(axis=1) / np.count_nonzero(sizes, axis=1)
    return even[:, None] / np.where(sizes > 0, sizes, np.inf)


def positive_class_weights(setting: Any) -> bool:
    return not isinstance(setting, Mapping) or all(factor > 0 for factor in setting.values())


def _by_code(setting: Any, task: Target) -> np.ndarray:
    """From a mapping of labels, or a list in their sorted order."""
    if not isinstance(setting, Mapping):
        if len(setting) != task.n_classes:
            raise UserError(f"model.class_weights needs one weight for each of {listing(task.classes)}.")
        return np.asarray(setting, dtype=float)
    factors = np.ones(task.n_classes)
    for key, factor in setting.items():
        codes = [code for code, label in enumerate(task.classes) if label == key]
        codes += [code for code, label in enumerate(task.classes) if str(label).casefold() in spellings(key)]
        if not codes:
            raise UserError(f"model.class_weight: there is no class '{key}'. {suggest(key, task.classes)}")
        factors[codes[0]] = factor
    return factors
