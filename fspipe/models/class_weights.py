"""An estimator's ``class_weight``, which names the user's labels, applied to class codes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fspipe.data.target import Target
from fspipe.models.model import Model
from fspipe.runtime.errors import UserError, suggest
from fspipe.runtime.names import spellings


def coded_class_weights(model: Model, task: Target, present: np.ndarray) -> dict[str, Any]:
    """Parameters that restate the class weights for the ``present`` classes, numbered from 0."""
    return {
        name: dict(enumerate(_by_code(value, task)[present].tolist()))
        for name, value in model.params.items()
        if name.endswith("class_weight") and isinstance(value, Mapping)
    }


def class_factors(model: Model, task: Target, sizes: np.ndarray) -> np.ndarray:
    """What each class's row weights are multiplied by. ``sizes``, like the result, is folds x classes."""
    setting = model.params.get("class_weight")
    if setting != "balanced":
        return np.ones(sizes.shape) * (_by_code(setting, task) if setting else 1.0)
    even = sizes.sum(axis=1) / np.count_nonzero(sizes, axis=1)
    return even[:, None] / np.where(sizes > 0, sizes, np.inf)


def positive_class_weights(setting: Any) -> bool:
    return not isinstance(setting, Mapping) or all(factor > 0 for factor in setting.values())


def _by_code(setting: Mapping[Any, float], task: Target) -> np.ndarray:
    factors = np.ones(task.n_classes)
    for key, factor in setting.items():
        codes = [code for code, label in enumerate(task.classes) if label == key]
        codes += [code for code, label in enumerate(task.classes) if str(label).casefold() in spellings(key)]
        if not codes:
            raise UserError(f"model.class_weight: there is no class '{key}'. {suggest(key, task.classes)}")
        factors[codes[0]] = factor
    return factors
