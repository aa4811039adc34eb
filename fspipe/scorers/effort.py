"""Rough seconds for an estimator's own fit and predictions, judged from its parameters."""

from math import log2, sqrt

from fspipe.core.models import Model


def estimator_effort(model: Model, n_rows: int, n_columns: int) -> float:
    # The parameters of a wrapped estimator tell its family as well.
    params = {name.rpartition("__")[2]: value for name, value in model.params.items()}
    if params.keys() & {"max_bins", "max_bin", "num_leaves"}:  # boosting on histograms
        rounds = params.get("n_estimators") or params.get("max_iter") or 100
        return rounds * (3e-4 + n_columns * (1.2e-6 * min(n_rows / 20, 31) + 3e-9 * n_rows))
    if "min_samples_split" in params:
        share = params.get("max_features")
        tried = sqrt(n_columns) if isinstance(share, str) else n_columns
        depth = min(params.get("max_depth") or 64, log2(n_rows + 1))
        return (params.get("n_estimators") or 1) * (7e-4 + 3.5e-8 * n_rows * depth * tried)
    if "kernel" in params:
        return 1.2e-3 + n_rows**2 * (1e-8 + 4e-10 * n_columns)
    if "n_neighbors" in params:
        return 1.3e-3 + n_rows * min(
            1e-6 + 5e-8 * 2.0 ** min(n_columns, 30), n_rows * (7e-10 + 2e-11 * n_columns)
        )
    if "hidden_layer_sizes" in params:
        return params["max_iter"] * (3e-4 + n_rows * (1e-6 + 2e-8 * n_columns))
    return (params.get("n_estimators") or 1) * (1.5e-3 + 2e-8 * n_rows * n_columns)
