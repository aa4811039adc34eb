"""A linear model's equation, as a table."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from fspipe.data.encoding import MISSING_LEVEL, NO_LEVEL
from fspipe.data.event_targets import Survival
from fspipe.data.quoting import quotable_levels, quotable_means
from fspipe.data.table import Table
from fspipe.evaluation.nested.fold import Fit
from fspipe.evaluation.nested.refit import CollinearError, Refit, UnsoundError, check_size, refit
from fspipe.runtime.errors import counted

_MISSING = "(missing)"


def refit_equation(fit: Fit) -> tuple[Refit | None, str | None]:
    """The unpenalised refit of a linear model, and a sentence on how it was made or why there is none.

    Of collinear columns it takes only some. It then still shows which features correct others, but its
    coefficients are not those of the equation's terms.
    """
    train = fit.train
    if fit.predictor.coef is None or fit.model.takes_frame(train):
        return None, None
    columns, found = _estimable_columns(train), None
    owners = train.encoding.feature[columns]
    try:
        check_size(train, len(columns))
        X = train.encoding.transform(train, "filled")[:, columns]
        found = refit(train, X, owners)
    except UnsoundError as error:
        if isinstance(error, CollinearError):
            with suppress(UnsoundError):
                found = refit(train, X[:, error.independent], owners[error.independent])
        return found, f"There are no standard errors, since {error}."
    levels = " Each level is set against the commonest." if train.schema.categorical.any() else ""
    return found, f"The refit is a {found.method}.{levels}"


def coefficient_table(fit: Fit, refitted: Refit | None = None) -> pd.DataFrame | None:
    """A linear model's equation in the original units: the target's, a log rate, or the log-odds of each class.

    It is whole. ``shareable`` says whether a term's level or value may be quoted beyond the run's folder.
    """
    train, coef, intercept = fit.train, fit.predictor.coef, fit.predictor.intercept
    if coef is None or intercept is None or fit.model.takes_frame(train):
        return None
    encoding, task = train.encoding, train.task
    if fit.model.form == "standard":
        coef = coef / encoding.scale
        intercept = intercept - (0.0 if fit.model.takes_sparse(train) else coef @ encoding.mean)
    classes: Sequence[Any] = task.classes or [None]
    if task.n_classes == 2:
        sign, classes = (1 if task.positive else -1), [task.classes[task.positive]]
        coef, intercept = sign * coef, sign * intercept
    shareable = _shareable_columns(train)
    terms = [
        (train.names[j], _level_name(train, j, level), mean if np.isnan(level) else np.nan, column)
        for column, (j, level, mean) in enumerate(
            zip(encoding.feature, encoding.level, encoding.mean, strict=True)
        )
        if level != NO_LEVEL
    ]
    rows: list[tuple[Any, ...]] = []
    for label, weights, constant in zip(classes, coef, intercept, strict=True):
        rows.append((label, "(intercept)", None, constant, np.nan, True))
        rows += [(label, name, level, weights[at], fill, shareable[at]) for name, level, fill, at in terms]
    columns = ["class", "feature", "level", "coefficient", "value_if_missing", "shareable"]
    table = pd.DataFrame(rows, columns=columns)
    shown = np.append(True, encoding.level != NO_LEVEL)
    for name, values in _refit_columns(train, refitted, len(classes)).items():
        table.insert(table.columns.get_loc("value_if_missing"), name, values[:, shown].ravel())
    if isinstance(task, Survival):  # its constant only makes the average row's relative hazard 1
        table.loc[0, ["refit_coefficient", "std_error", "ratio", "low", "high"]] = np.nan
    return table


def _estimable_columns(train: Table) -> np.ndarray:
    """The encoded columns that vary, less the indicator of each categorical's commonest level."""
    encoding = train.encoding
    varies = (train.profile.low < train.profile.high)[encoding.feature]
    estimable = np.where(np.isnan(encoding.level), varies, encoding.level != NO_LEVEL)
    for j in np.flatnonzero(np.diff(encoding.starts) > 1):
        counts = np.bincount(encoding.places(train.column(j), j), train.weights)
        estimable[encoding.starts[j] + counts.argmax()] = False
    return np.flatnonzero(estimable)


def _refit_columns(train: Table, found: Refit | None, n_equations: int) -> dict[str, np.ndarray]:
    """Each of shape (n_equations, 1 + n_encoded_columns). A reference level has a coefficient of 0 and no error."""
    coef, error, margin = np.full((3, n_equations, 1 + len(train.encoding.feature)), np.nan)
    estimable = _estimable_columns(train)
    if found and len(found.owners) == len(estimable):
        equations = np.array(found.classes if n_equations > 1 else [0])
        coef[np.ix_(equations, 1 + np.flatnonzero(~np.isnan(train.encoding.level)))] = 0.0
        at = np.ix_(equations, np.append(0, 1 + estimable))
        coef[at], error[at], margin[at] = found.coef, found.errors, found.margins
    columns = {"refit_coefficient": coef, "std_error": error, "ratio": np.full_like(coef, np.nan)}
    if not train.task.ratio_name:
        return columns | {"low": coef - margin, "high": coef + margin}
    with np.errstate(over="ignore"):
        return columns | {"ratio": np.exp(coef), "low": np.exp(coef - margin), "high": np.exp(coef + margin)}


def shareable_terms(terms: pd.DataFrame) -> pd.DataFrame:
    """The equation for MLflow and the report. The levels that cannot be named become one row that counts them.

    Their coefficients go too, since that of a rare level tells the outcome of its few rows.
    """
    if "shareable" not in terms:  # stored without the counts that would tell
        terms = terms.assign(shareable=terms["level"].eq(_MISSING))
    terms = terms.assign(value_if_missing=terms["value_if_missing"].where(terms["shareable"]))
    withheld = terms["level"].notna() & ~terms["shareable"]
    sizes = withheld.groupby([terms["class"], terms["feature"]], dropna=False).transform("sum")
    last = (sizes > 0) & ~terms.duplicated(["class", "feature"], keep="last")
    counts = terms.loc[last, ["class", "feature"]]
    counts["level"] = sizes[last].map(lambda size: f"({counted(size, 'level')} not shown)").astype("str")
    shared = pd.concat([terms[~withheld], counts]).sort_index(kind="stable", ignore_index=True)
    return shared.assign(shareable=True)


def _shareable_columns(table: Table) -> np.ndarray:
    """Per encoded column: whether its level, or the mean that fills its missing values, may be quoted."""
    encoding = table.encoding
    shareable = np.where(np.isnan(encoding.level), quotable_means(table)[encoding.feature], True)
    for j in np.flatnonzero(table.schema.categorical).tolist():
        columns = np.arange(encoding.starts[j], encoding.starts[j + 1])
        named = columns[encoding.level[columns] >= 0]
        shareable[named] = quotable_levels(table, j)[encoding.level[named].astype(np.intp)]
    return shareable


def _level_name(table: Table, feature: int, level: float) -> str | None:
    if np.isnan(level) or level == NO_LEVEL:
        return None
    return _MISSING if level == MISSING_LEVEL else str(table.schema.levels[feature][int(level)])
