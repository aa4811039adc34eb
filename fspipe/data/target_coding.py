"""From the user's target column to a Target and its coded values."""

from typing import Any

import numpy as np
import pandas as pd

from fspipe.data.event_coding import code_counts, code_survival
from fspipe.data.event_targets import Counts, Survival
from fspipe.data.target import Classification, Regression, Target
from fspipe.runtime.errors import UserError, listing, suggest
from fspipe.runtime.names import spellings

TARGETS: dict[str, type[Target]] = {
    kind.name: kind for kind in (Classification, Regression, Survival, Counts)
}
_SURELY_CLASSES = 10
_POSSIBLY_CLASSES = 100
MAX_CLASSES = 1000
_YES = ("1", "true", "yes", "positive")
_SHORT_FOR_YES = {"y": "n", "t": "f", "pos": "neg"}  # only beside their opposites


def code_target(
    y: Any, task: str = "auto", positive: Any = None, exposure: pd.Series | None = None
) -> tuple[np.ndarray, Target]:
    """The target as floats or class codes, and its task."""
    if task not in ("auto", *TARGETS):
        raise UserError(f"task: there is no '{task}'. {suggest(task, ('auto', *TARGETS))}")
    pair = _duration_and_event(y)
    for setting, given, implied in (("event", pair, "survival"), ("exposure", exposure, "count")):
        if given is not None and task not in ("auto", implied):
            raise UserError(
                f"data.{setting} is for the task {implied}, but the task is {task}. Remove one of them."
            )
        task = task if given is None else implied
    if pair:
        return code_survival(*pair, positive)
    if task == "survival":
        raise UserError(
            "A survival study needs data.event, the column that says whether the event was seen. In Python, y is a "
            "structured array as in scikit-survival, or a DataFrame of the duration and the event."
        )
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
            f"The task {task} needs a numeric target, but it holds text such as '{values.iloc[0]}'. "
            "Set data.task=classification, or choose a model that classifies."
        )
    if positive is not None:
        raise UserError(f"data.positive applies to two classes, but the task is {task}. Remove it.")
    return code_counts(values, exposure) if task == "count" else (plain, Regression())


def _duration_and_event(y: Any) -> tuple[pd.Series, pd.Series] | None:
    """Of a DataFrame or structured array of two columns. The duration comes first, unless the other is boolean."""
    if getattr(getattr(y, "dtype", None), "names", None):
        y = pd.DataFrame(y)
    if not isinstance(y, pd.DataFrame) or y.shape[1] != 2:
        return None
    first, second = (_as_series(y.iloc[:, j]) for j in range(2))
    return (second, first) if first.dtype == bool else (first, second)


def alternatives(task: Target) -> str | None:
    """A note on classes that may be counts or quantities."""
    classes = task.classes
    if len(classes) < 3 or not all(type(label) is int for label in classes) or (np.diff(classes) != 1).any():
        return None
    return (
        f"The target's values, {classes[0]} to {classes[-1]}, are taken as classes with no order. If they count "
        "something, set data.task=count; for another quantity, data.task=regression."
    )


def _as_series(y: Any) -> pd.Series:
    if not isinstance(y, pd.Series):
        y = np.asarray(y)
        if y.ndim == 0 or y.size != len(y):
            raise UserError(f"y should be a 1d array, one target column, but its shape is {y.shape}.")
        y = pd.Series(y.ravel(), copy=False)
    missing = np.count_nonzero(y.array.isna())
    if missing:
        raise UserError(f"The target contains NaN in {missing:,} rows. Drop those rows first.")
    if y.dtype.kind == "M":
        raise UserError("The target holds dates. Convert them to numbers, such as days since a start.")
    return y.infer_objects() if y.dtype == object else y


def _guess(values: np.ndarray) -> str:
    if (values != np.rint(values)).any():
        return "regression"
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) <= _SURELY_CLASSES:
        return "classification"
    if len(levels) <= _POSSIBLY_CLASSES and np.median(counts) >= 10:
        raise UserError(
            f"The target has {len(levels)} distinct whole numbers, which could be classes or numbers to predict. "
            "Set data.task=classification, data.task=regression or data.task=count (in Python, task=...)."
        )
    return "regression"


def _code_classes(values: pd.Series, positive: Any) -> tuple[np.ndarray, Target]:
    codes, labels = pd.factorize(values.to_numpy(), sort=True)
    classes = tuple(int(c) if isinstance(c, float) and c % 1 == 0 else c for c in labels.tolist())
    if len(classes) > MAX_CLASSES or len(classes) > max(_SURELY_CLASSES, len(codes) / 2):
        raise UserError(
            f"The target has {len(classes):,} different values in {len(codes):,} rows ({listing(classes, 3)}), "
            "too many for classes. Check data.target, or set data.task=regression if they are quantities."
        )
    if positive is None and len(classes) != 2:
        return codes, Classification(classes)
    if positive is None:
        yes = _reads_as_yes(classes)
        return codes, Classification(classes, yes or 0, by_rarity=yes is None).trained_on(codes)
    if len(classes) != 2:
        raise UserError(f"data.positive applies to two classes, but there are {len(classes)}. Remove it.")
    return codes, Classification(classes, _find_class(positive, classes))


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
