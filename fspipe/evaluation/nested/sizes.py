"""The size curve: the nested score of the best subset of each size."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fspipe.data.table import Table
from fspipe.evaluation.nested.fold import Fit, FoldResult
from fspipe.evaluation.nested.held_out import stacked
from fspipe.evaluation.nested.scores import Scores
from fspipe.evaluation.nested.tables import names_of
from fspipe.scorers.engines import find_engine
from fspipe.stages.effort import booster_seconds, fit_seconds

_FEWEST = (5, 20)
_FEW = (1, 2, 3, 5, 8, 12, 20, 50)
_MANY = (*range(1, 13), 15, 20, 25, 30, 40, 50, 75, 100)
_QUICK_CELLS = 200_000  # rows x outputs, up to which a model that fspipe fits itself gets many sizes
_SLOW_SECONDS = 4.0  # of a fit, as estimated from shapes
_ALWAYS_UP_TO = 20


def sizes_to_score(fit: Fit, trees: bool = False) -> list[int]:
    """The selected size, and others up to twice it or 20. Each costs a fit in each fold, so slow models get few."""
    if fit.path is None:
        return []
    train, selected = fit.train, fit.train.units.count
    own = not trees and find_engine(fit.model)[0]
    quick = own and train.n_rows * train.task.n_outputs**2 <= _QUICK_CELLS
    slow = not own and (booster_seconds(train) if trees else fit_seconds(fit.model, train)) > _SLOW_SECONDS
    most = min(max(2 * selected, _ALWAYS_UP_TO), len(fit.path.order))
    return sorted({k for k in (*(_MANY if quick else _FEWEST if slow else _FEW), selected) if 0 < k <= most})


def final_subsets(table: Table, fit: Fit, sizes: Sequence[int]) -> dict[int, list[str]]:
    return {k: names_of(table, fit.path.subset_at(k)) for k in sizes} if fit.path else {}


def size_table(
    subsets: dict[int, list[str]], folds: Sequence[FoldResult], scores: Scores | None
) -> pd.DataFrame | None:
    """A row for each size that every fold scored.

    ``gain`` is over all features, and ``features`` is the final fit's subset.
    """
    sizes = [k for k in subsets if all(k in fold.by_size for fold in folds)]
    if not sizes:
        return None
    frame = pd.DataFrame({"k": sizes} | dict.fromkeys(["score", "score_low", "score_high", "gain"], np.nan))
    if scores:
        estimates = scores.of_other_models(
            [stacked([fold.by_size[k] for k in sizes], scores.metric) for fold in folds]
        )
        frame["score"] = [estimate.value for estimate in estimates]
        frame[["score_low", "score_high"]] = [
            e.score_interval(scores.metric) or [np.nan] * 2 for e in estimates
        ]
        if "all_features" in folds[0].baselines:
            frame["gain"] = frame["score"] - scores.baseline("all_features")
    return frame.assign(features=[subsets[k] for k in sizes])
