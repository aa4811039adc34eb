"""CatBoost."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import FunctionTransformer

from fspipe.models.catalog import add_booster
from fspipe.models.column_parameters import Categoricals, ColumnList, EachColumn, Monotone, Unsupported
from fspipe.models.library import Booster, Rows, register_library, shares

add_booster("catboost", "CatBoost", "loss_function", {"count": "Poisson", "survival": "Cox"})

_SYNONYMS = {
    "eta": "learning_rate", "max_bin": "border_count", "max_depth": "depth", "colsample_bylevel": "rsm",
    "random_seed": "random_state", "reg_lambda": "l2_leaf_reg", "n_estimators": "iterations",
    "num_boost_round": "iterations", "num_trees": "iterations", "num_leaves": "max_leaves",
    "min_child_samples": "min_data_in_leaf", "objective": "loss_function", "od_wait": "early_stopping_rounds",
}  # fmt: skip
_UNSUPPORTED = ["text_features", "embedding_features", "per_float_feature_quantization", "per_feature_ctr"]


@register_library
class CatBoost(Booster):
    package, base_classes = "catboost", ("CatBoost",)
    errors = (Exception,)  # its own derive from nothing narrower
    column_parameters = {  # noqa: RUF012
        "monotone_constraints": Monotone(),
        "cat_features": Categoricals(),
        "ignored_features": ColumnList(),
        "feature_weights": EachColumn(1.0),
        "first_feature_use_penalties": EachColumn(0.0),
        "per_object_feature_penalties": EachColumn(0.0),
        **dict.fromkeys([*_UNSUPPORTED, "fixed_binary_splits", "input_borders"], Unsupported()),
    }
    patience = "early_stopping_rounds"
    predict_options = {"thread_count": 1}  # noqa: RUF012

    @property
    def synonyms(self) -> Mapping[str, str]:
        return _SYNONYMS

    def defaults(self, estimator: Any, seed: int) -> dict[str, Any]:
        # It refuses more than one way of saying how much to print.
        said = estimator.get_params().keys() & {"silent", "logging_level", "verbose_eval"}
        quiet = {} if said else {"verbose": False}
        return {"random_state": seed, "thread_count": 1, "allow_writing_files": False} | quiet

    def only_task(self, estimator: Any) -> str | None:
        return (
            "survival" if "Cox" in map(estimator.get_params().get, ("loss_function", "objective")) else None
        )

    def last_steps(self, categorical: list[str]) -> list[tuple[str, Any]]:
        """It takes neither missing values nor fractions as categories, so all become text."""
        changes = {
            "text": (pd.DataFrame.astype, {"dtype": dict.fromkeys(categorical, "str")}),
            "missing": (pd.DataFrame.fillna, {"value": dict.fromkeys(categorical, "nan")}),
        }
        steps = [(name, FunctionTransformer(method, kw_args=kw)) for name, (method, kw) in changes.items()]
        return steps if categorical else []

    def can_fit(self, estimator: Any, X: Any, y: np.ndarray) -> bool:
        if sparse.issparse(X):
            return bool(X.nnz)
        frame, ignored = pd.DataFrame(X), estimator.get_params().get("ignored_features", [])
        return any(frame.iloc[:, j].nunique(dropna=False) > 1 for j in range(X.shape[1]) if j not in ignored)

    def fit(self, estimator: Any, train: Rows, validation: Rows | None, categorical: np.ndarray) -> None:
        if len(categorical):
            estimator.set_params(cat_features=categorical.tolist())
        held_out = _pool(estimator, *validation) if validation else None
        estimator.fit(*train[:2], sample_weight=train[2], eval_set=held_out)

    def importances(self, estimator: Any) -> np.ndarray:
        """It records no gain. These are shares of how much its splits change the prediction."""
        return shares(np.nan_to_num(estimator.get_feature_importance(thread_count=1)))

    def shap_values(self, estimator: Any, X: Any) -> np.ndarray:
        values = estimator.get_feature_importance(_pool(estimator, X), type="ShapValues", thread_count=1)
        return values.reshape(X.shape[0], -1, X.shape[1] + 1)


def _pool(estimator: Any, X: Any, y: np.ndarray | None = None, weights: np.ndarray | None = None) -> Any:
    from catboost import Pool

    return Pool(X, y, estimator.get_params().get("cat_features"), weight=weights, thread_count=1)
