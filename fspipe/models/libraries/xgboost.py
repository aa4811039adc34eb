"""XGBoost."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from fspipe.models.catalog import add_booster
from fspipe.models.column_parameters import Categoricals, ColumnGroups, EachColumn, Monotone
from fspipe.models.library import Booster, Params, Rows, register_library, shares

add_booster("xgboost", "XGB", "objective", {"count": "count:poisson", "survival": "survival:cox"})

_SYNONYMS = {
    "eta": "learning_rate", "lambda": "reg_lambda", "alpha": "reg_alpha", "min_split_loss": "gamma",
    "nthread": "n_jobs", "seed": "random_state", "num_boost_round": "n_estimators",
}  # fmt: skip
# Its documented parameters that the estimators take as extra keywords.
_KEYWORDS = [
    "aft_loss_distribution", "disable_default_eval_metric", "feature_selector", "huber_slope",
    "max_cached_hist_node", "normalize_type", "one_drop", "process_type", "quantile_alpha", "rate_drop",
    "refresh_leaf", "sample_type", "seed_per_iteration", "skip_drop", "top_k", "tweedie_variance_power", "updater",
]  # fmt: skip


class _FeatureTypes(Categoricals):
    def read(self, value: Any, names: list[str], setting: str) -> set[str]:
        return {name for name, kind in EachColumn("q").read(value, names, setting).items() if kind == "c"}


@register_library
class XGBoost(Booster):
    package, base_classes = "xgboost", ("XGBModel",)
    column_parameters = {  # noqa: RUF012
        "monotone_constraints": Monotone(),
        "interaction_constraints": ColumnGroups(),
        "feature_types": _FeatureTypes(),
        "feature_weights": EachColumn(1.0),
    }
    patience = "early_stopping_rounds"
    forbidden_in_names = "[]<"

    def parameter_names(self, cls: type) -> list[str]:
        from xgboost import XGBModel

        return [*super().parameter_names(cls), *XGBModel().get_params(), *_KEYWORDS]

    @property
    def synonyms(self) -> Mapping[str, str]:
        return _SYNONYMS

    def only_task(self, estimator: Any) -> str | None:
        return "survival" if estimator.objective == "survival:cox" else None

    def log_hazards(self, estimator: Any, predicted: np.ndarray) -> np.ndarray:
        return np.log(np.clip(predicted, 1e-38, 1e38))

    def is_tree(self, params: Params) -> bool:
        return params.get("booster") != "gblinear"

    def takes_frame(self, params: Params, n_levels: np.ndarray, constrained: bool) -> bool:
        return self.is_tree(params) and params.get("tree_method") != "exact"

    def fit(self, estimator: Any, train: Rows, validation: Rows | None, categorical: np.ndarray) -> None:
        X, y, weights = train
        columns, options = range(X.shape[1]), dict[str, Any]()
        if len(categorical):
            kinds = ["c" if j in categorical else "q" for j in columns]
            estimator.set_params(enable_categorical=True, feature_types=kinds)
        if isinstance(estimator.monotone_constraints, list):
            estimator.set_params(monotone_constraints=tuple(estimator.monotone_constraints))
        if isinstance(estimator.interaction_constraints, list):  # a column in no group interacts with none
            groups = estimator.interaction_constraints or [[j] for j in columns]
            estimator.set_params(interaction_constraints=json.dumps(groups))
        if validation:
            options = {
                "eval_set": [validation[:2]],
                "sample_weight_eval_set": [validation[2]],
                "verbose": False,
            }
        estimator.fit(X, y, sample_weight=weights, **options)

    def importances(self, estimator: Any) -> np.ndarray:
        booster = _best_rounds(estimator)
        found = booster.get_score(importance_type="total_gain")
        names = booster.feature_names or [f"f{j}" for j in range(booster.num_features())]
        return shares(np.array([found.get(name, 0.0) for name in names]))

    def shap_values(self, estimator: Any, X: Any) -> np.ndarray:
        from xgboost import DMatrix

        booster = _best_rounds(estimator)
        rows = DMatrix(
            X.tocsr() if sparse.issparse(X) else X, missing=estimator.missing, nthread=estimator.n_jobs,
            feature_types=booster.feature_types, enable_categorical=True,
        )  # fmt: skip
        return booster.predict(rows, pred_contribs=True).reshape(X.shape[0], -1, X.shape[1] + 1)


def _best_rounds(estimator: Any) -> Any:
    """The trees that predict. After early stopping it holds later ones too."""
    booster = estimator.get_booster()
    return booster[: booster.best_iteration + 1] if hasattr(booster, "best_iteration") else booster
