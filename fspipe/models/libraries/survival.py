"""scikit-survival's estimators, and fspipe's own Cox and Poisson regression."""

from typing import Any

import numpy as np

from fspipe.models.library import Library, Params, last_step, register_library


@register_library
class RateRegressions(Library):
    package, base_classes = "fspipe", ("RateRegression",)
    takes_signed_durations = True

    def only_task(self, estimator: Any) -> str | None:
        return estimator.target.name

    def exported(self, estimator: Any) -> Any:
        return estimator.as_scikit_learn()


@register_library
class ScikitSurvival(Library):
    package, base_classes = "sksurv", ("SurvivalAnalysisMixin",)
    errors = (ValueError, ArithmeticError)

    def only_task(self, estimator: Any) -> str | None:
        return "survival"

    def is_tree(self, params: Params) -> bool:
        return "max_depth" in params

    def records_gain(self, estimator: Any) -> bool:
        return not self._is_forest(estimator)

    def log_hazards(self, estimator: Any, predicted: np.ndarray) -> np.ndarray:
        if self._predicts_time(estimator):
            return -np.log(np.maximum(predicted, 1e-300))
        return np.log(np.maximum(predicted, 1e-9)) if self._is_forest(estimator) else predicted

    def has_survival_curves(self, estimator: Any) -> bool:
        return hasattr(type(estimator), "predict_survival_function") and not self._predicts_time(estimator)

    def survival_curves(self, estimator: Any, X: Any, times: np.ndarray) -> np.ndarray | None:
        forest = last_step(estimator)
        if not self._is_forest(forest):
            return None
        curves = np.insert(estimator.predict_survival_function(X, return_array=True), 0, 1.0, axis=1)
        return curves[:, np.searchsorted(forest.unique_times_, times, "right")]

    def coefficients(self, estimator: Any) -> Any:
        coef = super().coefficients(estimator)
        return (
            coef if coef is None or coef.ndim == 1 else coef[:, -1]
        )  # Coxnet predicts from its last penalty

    def intercept(self, estimator: Any) -> Any:
        return -np.ravel(getattr(estimator, "offset_", 0.0))[-1]

    def importances(self, estimator: Any) -> np.ndarray | None:
        return None if self._is_forest(estimator) else super().importances(estimator)

    def _is_forest(self, estimator: Any) -> bool:
        """Such a model, or a single tree, predicts a sum of cumulative hazards."""
        return hasattr(estimator, "low_memory")

    def _predicts_time(self, estimator: Any) -> bool:
        regresses = getattr(estimator, "rank_ratio", 1) < 1 or getattr(estimator, "loss", "coxph") != "coxph"
        return regresses or type(estimator).__name__ == "IPCRidge"
