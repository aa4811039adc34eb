"""The final fit as a scikit-learn Pipeline that needs nothing of fspipe.

Its steps are scikit-learn's own, and FunctionTransformers of pandas' methods. They learn nothing here: each is
given the means, scales and levels that fspipe learnt.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection
from copy import deepcopy
from itertools import groupby
from operator import methodcaller
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import VotingClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    LabelEncoder,
    OneHotEncoder,
    OrdinalEncoder,
)
from sklearn.utils import Bunch

from fspipe.data.encoding import MISSING_LEVEL, NO_LEVEL
from fspipe.data.schema import Kind
from fspipe.data.table import Table
from fspipe.evaluation.nested.fold import Fit
from fspipe.models.fitting import fit_estimator
from fspipe.scorers.base import training_data

Steps = list[tuple[str, Any]]
_MISSING, _NOTHING = "", " "  # as labels; text is stripped, so no row has the second
_WHOLE = re.compile(r"^(-?\d+)\.0$")  # a missing value makes pandas read the label 7 as 7.0


def stock_pipeline(fit: Fit, missing: Collection[str]) -> Pipeline:
    """From unprocessed rows to numbers or the user's class labels.

    ``missing`` has the texts for a missing value.
    """
    train, model = fit.train, fit.model
    X = model.inputs(train, train)
    estimator = _estimator(fit, X)
    if estimator is None:
        dummy, y = DummyClassifier(), train.task.labels(train.y)
        if not train.task.n_classes:
            dummy, y = DummyRegressor(), train.task.dummy(train.y, train.weights, train.n_rows).values[0]
        return Pipeline([("model", dummy.fit(np.zeros((train.n_rows, 1)), y, train.weights))])
    steps = _as_frame(train.as_given(), X, missing) if model.takes_frame(train) else _as_matrix(fit, missing)
    return Pipeline([*steps, ("model", estimator)])


def input_kinds(pipeline: Pipeline) -> dict[str, Kind]:
    """The columns that such a pipeline reads, and as what."""
    parts = pipeline["select"].transformers if "select" in pipeline.named_steps else []
    return {name: Kind[part.partition("_")[0].upper()] for part, _, names in parts for name in names}


def example_row(table: Table) -> pd.DataFrame:
    """A row of the right types that holds none of the user's values."""
    values = {Kind.NUMERIC: 0.0, Kind.DATE: pd.Timestamp(0)}
    return pd.DataFrame(
        [[values.get(kind, _MISSING) for kind in table.schema.kinds]], columns=list(table.names)
    )


def _estimator(fit: Fit, X: Any) -> Any:
    """The fitted estimator, predicting the user's labels, or None where fspipe's model is the dummy."""
    fitted = fit.predictor
    if fitted.estimator is None:  # one of fspipe's engines did the fitting
        fitted = fit_estimator(fit.model, training_data(fit.model, fit.train, X))
    if fitted.classes is None:
        return fit.model.library.exported(fitted.estimator)
    names = fit.train.task.labels(fitted.classes)
    if names.dtype.kind == "i" and np.array_equal(names, range(len(names))):
        return fitted.estimator
    if fit.model.library.predicts_from_classes(fit.model.estimator):
        named = deepcopy(fitted.estimator)
        (named[-1] if isinstance(named, Pipeline) else named).classes_ = names
        return named
    # A vote of one is scikit-learn's own way to put labels on an estimator that was fitted to codes.
    vote = VotingClassifier(
        [("model", fitted.estimator)], voting="soft" if fit.model.has_probabilities else "hard"
    )
    vote.estimators_, vote.named_estimators_ = [fitted.estimator], Bunch(model=fitted.estimator)
    vote.le_ = LabelEncoder()
    vote.classes_ = vote.le_.classes_ = names
    return vote


def _as_matrix(fit: Fit, missing: Collection[str]) -> Steps:
    train, encoding, form = fit.train, fit.train.encoding, fit.model.form
    sparsely = fit.model.takes_sparse_levels(train)

    def block(kind: Kind, features: list[int]) -> Steps:
        if kind == Kind.CATEGORICAL:
            known = [_indicated(train, feature) for feature in features]
            coder = OneHotEncoder(categories=known, handle_unknown="ignore", sparse_output=sparsely)
            return [*_text(train, features, missing), ("encode", coder)]
        steps, at = _days(missing) if kind == Kind.DATE else _numbers(missing), encoding.starts[features]
        means = pd.Series(encoding.mean[at], train.names[features])
        if sparsely or form != "missing":
            steps.append(("impute", _method("fillna", value=means)))
        if form == "standard" and not fit.model.takes_sparse(train):
            steps.append(("centre", _method("sub", other=means)))
        if form == "standard":
            steps.append(("scale", _method("div", other=encoding.scale[at])))
        return steps

    return [("select", _selection(train, block, "default", sparsely))]


def _indicated(train: Table, feature: int) -> list[str]:
    """The label that each of a feature's indicators stands for."""
    encoding, special = train.encoding, {MISSING_LEVEL: _MISSING, NO_LEVEL: _NOTHING}
    codes = encoding.level[encoding.starts[feature] : encoding.starts[feature + 1]]
    return [special[code] if code < 0 else train.schema.levels[feature][int(code)] for code in codes]


def _as_frame(train: Table, X: pd.DataFrame, missing: Collection[str]) -> Steps:
    """For an estimator that was fitted on the DataFrame ``X``."""

    def block(kind: Kind, features: list[int]) -> Steps:
        if kind != Kind.CATEGORICAL:
            as_dates = X.dtypes.iloc[features[0]].kind == "M"
            return _dates(missing) if as_dates else _days(missing) if kind == Kind.DATE else _numbers(missing)
        dtypes = {train.names[j]: X.dtypes.iloc[j] for j in features}
        known = [list(map(str, dtype.categories)) or [_NOTHING] for dtype in dtypes.values()]
        coder = OrdinalEncoder(categories=known, handle_unknown="use_encoded_value", unknown_value=np.nan)
        back = {
            name: methodcaller("map", dict(enumerate(dtype.categories))) for name, dtype in dtypes.items()
        }
        return [
            *_text(train, features, missing),
            ("drop_unseen", coder),
            ("restore", _method("transform", func=back)),
            ("categories", _method("astype", dtype=dtypes)),
        ]

    steps: Steps = [("select", _selection(train, block, "pandas"))]
    if list(X.columns) != list(train.names):  # the library refuses some of their characters
        steps.append(
            ("rename", _method("set_axis", labels=list(X.columns), axis=1).set_params(feature_names_out=None))
        )
    return steps


def _selection(
    train: Table, block: Callable[[Kind, list[int]], Steps], output: str, sparsely: bool = False
) -> ColumnTransformer:
    """Picks the features by name. Neighbours of one kind share their steps, so the order stays fspipe's."""
    kinds = np.minimum(train.schema.kinds, Kind.CATEGORICAL)
    parts = []
    for number, (code, members) in enumerate(groupby(range(train.n_features), kinds.__getitem__)):
        kind, features = Kind(code), list(members)
        names = train.names[features].tolist()
        to_pandas = FunctionTransformer(
            pd.DataFrame, kw_args={"columns": names}, feature_names_out="one-to-one"
        )
        steps = Pipeline([("pandas", to_pandas), *block(kind, features)])
        parts.append((f"{kind.name.lower()}_{number}", steps, names))
    selection = ColumnTransformer(parts, sparse_threshold=float(sparsely), verbose_feature_names_out=False)
    return selection.set_output(transform=output).fit(example_row(train))


def _method(name: str, **arguments: Any) -> FunctionTransformer:
    return FunctionTransformer(getattr(pd.DataFrame, name), kw_args=arguments, feature_names_out="one-to-one")


def _blanks(missing: Collection[str], value: Any = np.nan) -> tuple[str, Any]:
    pattern = rf"^\s*(?:{'|'.join(map(re.escape, sorted(missing)))})\s*$"
    return "missing", _method("replace", to_replace=pattern, value=value, regex=True)


def _numbers(missing: Collection[str]) -> Steps:
    # By way of Float64, since float refuses pandas' NA.
    numbers = [_method("astype", dtype=dtype) for dtype in ("Float64", "float64")]
    return [_blanks(missing), ("numbers", numbers[0]), ("doubles", numbers[1])]


def _elapsed(missing: Collection[str]) -> Steps:
    dates = _method("apply", func=pd.to_datetime, utc=True, format="ISO8601")
    return [
        _blanks(missing),
        ("dates", dates),
        ("since_1970", _method("sub", other=pd.Timestamp(0, tz="UTC"))),
    ]


def _dates(missing: Collection[str]) -> Steps:
    return [*_elapsed(missing), ("without_zone", _method("add", other=pd.Timestamp(0)))]


def _days(missing: Collection[str]) -> Steps:
    return [*_elapsed(missing), ("days", _method("div", other=pd.Timedelta(days=1)))]


def _text(train: Table, features: list[int], missing: Collection[str]) -> Steps:
    levels = {train.names[j]: train.schema.levels[j] for j in features}
    whole = {
        name: {_WHOLE.pattern: r"\1"} for name, found in levels.items() if not any(map(_WHOLE.match, found))
    }
    # pandas reads the code 02134 as the number 2134.
    padded = {name: _by_number(found) for name, found in levels.items()}
    padded = {name: codes for name, codes in padded.items() if codes}
    missing = set(missing).difference(*levels.values())  # a file may declare NA as a level
    return [
        ("text", _method("astype", dtype="string")),
        ("strip", _method("replace", to_replace=r"^\s+|\s+$", value="", regex=True)),
        *([("whole", _method("replace", to_replace=whole, regex=True))] if whole else []),
        *([("zeros", _method("replace", to_replace=padded))] if padded else []),
        _blanks(missing, _MISSING),
        ("fill", _method("fillna", value=_MISSING)),
    ]


def _by_number(levels: Collection[str]) -> dict[str, str]:
    """Each level with leading zeros, by its digits without them, unless another level has those digits too."""
    digits = {level: level.lstrip("0") or "0" for level in map(str, levels) if level.isdecimal()}
    times = Counter(digits.values())
    return {bare: level for level, bare in digits.items() if bare != level and times[bare] == 1}
