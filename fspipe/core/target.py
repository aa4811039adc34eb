"""The target: deciding its task once, and coding it."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from fspipe.core.errors import UserError, listing, suggest
from fspipe.core.names import spellings

TaskName = Literal["classification", "regression"]
_SURELY_CLASSES = 10
_POSSIBLY_CLASSES = 100
MAX_CLASSES = 1000
_YES = ("1", "true", "yes", "positive")
_SHORT_FOR_YES = {"y": "n", "t": "f", "pos": "neg"}  # only beside their opposites


@dataclass(frozen=True)
class Task:
    """What is predicted. Classes are coded 0, 1, ... in sorted order of their labels."""

    name: TaskName
    classes: tuple[Any, ...] = ()
    positive: int = 1  # of two classes, the code of the one that f1, precision and recall refer to
    by_rarity: bool = field(default=False, compare=False)  # neither the user nor its label made it positive

    @property
    def n_classes(self) -> int:
        """0 for regression."""
        return len(self.classes)

    def counted_on(self, y: np.ndarray) -> "Task":
        """This task with the rarer class of these rows as the positive one, if rarity decides."""
        if not self.by_rarity:
            return self
        counts = np.bincount(y, minlength=2)
        return replace(self, positive=int(counts[1] <= counts[0]))


def code_target(y: Any, task: str = "auto", positive: Any = None) -> tuple[np.ndarray, Task]:
    """The target as floats or class codes, and its task."""
    if task not in ("auto", *get_args(TaskName)):
        raise UserError(f"task: there is no '{task}'. {suggest(task, ('auto', *get_args(TaskName)))}")
    values = _as_series(y)
    numeric = pd.api.types.is_numeric_dtype(values)
    plain = values.to_numpy(float if numeric else object, copy=True)
    if numeric and not np.isfinite(plain).all():
        raise UserError("The target contains infinity. Correct or remove those rows.")
    if (plain == plain[:1]).all():
        raise UserError(
            f"The target is always '{values.iloc[0]}' (1 class), so there is nothing to predict. "
            "Check data.target."
        )
    if task == "auto":
        task = _guess(plain) if numeric else "classification"
    if task == "classification":
        return _code_classes(values if numeric else values.astype(str), positive)
    if not numeric:
        raise UserError(
            f"Regression needs a numeric target, but it holds text such as '{values.iloc[0]}'. "
            "Set data.task=classification, or choose a model that classifies."
        )
    if positive is not None:
        raise UserError("data.positive applies to two classes, but the task is regression. Remove it.")
    return plain, Task("regression")


def _as_series(y: Any) -> pd.Series:
    if not isinstance(y, pd.Series):
        y = np.asarray(y)
        if y.ndim == 0 or y.size != len(y):
            raise UserError(f"y should be a 1d array, one target column, but its shape is {y.shape}.")
        y = pd.Series(y.ravel(), copy=False)
    if gaps := np.count_nonzero(y.array.isna()):
        raise UserError(f"The target contains NaN in {gaps:,} rows. Drop those rows first.")
    if y.dtype.kind == "M":
        raise UserError("The target holds dates. Convert them to numbers, such as days since a start.")
    return y.infer_objects() if y.dtype == object else y


def _guess(values: np.ndarray) -> TaskName:
    if (values != np.rint(values)).any():
        return "regression"
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) <= _SURELY_CLASSES:
        return "classification"
    if len(levels) <= _POSSIBLY_CLASSES and np.median(counts) >= 10:
        raise UserError(
            f"The target has {len(levels)} distinct whole numbers, which could be classes or amounts. "
            "Set data.task=classification or data.task=regression (in Python, task=...)."
        )
    return "regression"


def _code_classes(values: pd.Series, positive: Any) -> tuple[np.ndarray, Task]:
    codes, labels = pd.factorize(values.to_numpy(), sort=True)
    classes = tuple(int(c) if isinstance(c, float) and c % 1 == 0 else c for c in labels.tolist())
    if len(classes) > MAX_CLASSES or len(classes) > max(_SURELY_CLASSES, len(codes) / 2):
        raise UserError(
            f"The target has {len(classes):,} different values in {len(codes):,} rows ({listing(classes, 3)}), "
            "too many for classes. Check data.target, or set data.task=regression if they are amounts."
        )
    if positive is None and len(classes) != 2:
        return codes, Task("classification", classes)
    if positive is None:
        yes = _reads_as_yes(classes)
        return codes, Task("classification", classes, yes or 0, by_rarity=yes is None).counted_on(codes)
    if len(classes) != 2:
        raise UserError(f"data.positive applies to two classes, but there are {len(classes)}. Remove it.")
    return codes, Task("classification", classes, _find_class(positive, classes))


def _reads_as_yes(classes: tuple[Any, ...]) -> int | None:
    """The code of the one class whose label means yes, if there is just one."""
    words = [str(label).strip().casefold() for label in classes]
    yes = [word in _YES or _SHORT_FOR_YES.get(word) in words for word in words]
    return yes.index(True) if sum(yes) == 1 else None


def _find_class(wanted: Any, classes: tuple[Any, ...]) -> int:
    if wanted in classes:
        return classes.index(wanted)
    for code, label in enumerate(classes):
        if str(label).casefold() in spellings(wanted):
            return code
    raise UserError(f"data.positive: there is no class '{wanted}'. {suggest(wanted, classes)}")
