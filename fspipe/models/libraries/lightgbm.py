"""LightGBM."""

import inspect
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fspipe.kernels.trees.leaf_masks import Trees
from fspipe.models.catalog import add_booster
from fspipe.models.column_parameters import Categoricals, ColumnGroups, EachColumn, Monotone, Unsupported
from fspipe.models.level_encoding import has_rare_levels
from fspipe.models.libraries.lightgbm_trees import read_trees
from fspipe.models.library import Booster, Params, Rows, register_library, shares

add_booster("lightgbm", "LGBM", "objective", {"count": "poisson"})


@register_library
class LightGBM(Booster):
    package, base_classes = "lightgbm", ("LGBMModel",)
    errors = (Exception,)  # its own derive from nothing narrower
    column_parameters = {  # noqa: RUF012
        "monotone_constraints": Monotone(),
        "interaction_constraints": ColumnGroups(),
        "categorical_feature": Categoricals(("auto",)),
        "feature_contri": EachColumn(1.0),
        "cegb_penalty_feature_lazy": EachColumn(0.0),
        "cegb_penalty_feature_coupled": EachColumn(0.0),
        "max_bin_by_feature": EachColumn(255),
        **dict.fromkeys(["forcedsplits_filename", "forcedbins_filename", "ignore_column"], Unsupported()),
    }
    patience = "early_stopping_round"
    forbidden_in_names = '",:[]{} \t\r\n'

    @cached_property
    def synonyms(self) -> Mapping[str, str]:
        # Its parameters are listed nowhere public, and it ignores an alias of one that its constructor names.
        # A test guards this use of a private class.
        from lightgbm import LGBMModel
        from lightgbm.basic import _ConfigAliases

        named = inspect.signature(LGBMModel).parameters
        groups = _ConfigAliases._get_all_param_aliases().values()
        return {name: next((n for n in group if n in named), group[0]) for group in groups for name in group}

    def defaults(self, estimator: Any, seed: int) -> dict[str, Any]:
        return {"random_state": seed, "n_jobs": 1, "verbose": -1}

    def encodes(self, params: Params, counts: np.ndarray, adjusted: bool) -> str | None:
        adjusted = adjusted or "cat_smooth" in params  # the fewest rows of a level that it will use
        return "target" if has_rare_levels(counts) and not adjusted else None

    def fit(self, estimator: Any, train: Rows, validation: Rows | None, categorical: np.ndarray) -> None:
        X, y, weights = train
        params = estimator.get_params()
        options: dict[str, Any] = {"categorical_feature": categorical.tolist() or "auto"}
        if (
            params.get("interaction_constraints") == []
        ):  # a column in no group is not used, and none is in one
            estimator.set_params(interaction_constraints=None, feature_contri=[0.0] * X.shape[1])
        if validation:
            options |= {"eval_X": validation[0], "eval_y": validation[1]}
            options["eval_sample_weight"] = [validation[2]]
        estimator.fit(X, y, sample_weight=weights, **options)

    def trees(self, estimator: Any) -> Trees | None:
        return read_trees(estimator.booster_.model_to_string())

    def importances(self, estimator: Any) -> np.ndarray:
        return shares(estimator.booster_.feature_importance("gain"))

    def shap_values(self, estimator: Any, X: Any) -> np.ndarray:
        values = estimator.predict(X, pred_contrib=True)
        if sparse.issparse(X):
            values = sparse.hstack(values if isinstance(values, list) else [values]).toarray()
        return np.reshape(values, (X.shape[0], -1, X.shape[1] + 1))
