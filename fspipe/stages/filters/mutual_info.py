"""Mutual information with the target, estimated without bins."""

import math
from functools import partial
from itertools import islice

import numpy as np

from fspipe.core.context import Context
from fspipe.data.table import DENSE_CELLS, Table
from fspipe.data.target import Regression
from fspipe.kernels.neighbours import mutual_information as neighbours
from fspipe.kernels.neighbours.mutual_information import Sorted, sort_columns
from fspipe.runtime.params import Count
from fspipe.stages.adjustment import given_keep
from fspipe.stages.catalog import register
from fspipe.stages.filters.discrete import MAX_BINS, Binned, CountingStage, countable
from fspipe.stages.ranking import RankingStage
from fspipe.stages.summaries import row_shares

_MOST_SAMPLES = 16


@register("mutual_info")
class MutualInfo(CountingStage, RankingStage):
    """Mutual information between each feature and the target, in nats.

    A continuous feature gets the nearest-neighbour estimate of Ross (2014) for classes, and of Kraskov,
    Stögbauer and Grassberger (2004) for regression. These are scikit-learn's, and without ties so are the
    scores. A categorical is counted against classes, and gets Ross's estimate against a numeric target.

    In a numeric column, missing values and each value that fills at least the square root of the number of rows are
    categories, and the other values are continuous; the chain rule adds the two parts. So flags, counts and
    columns that are mostly 0 need no declaring. Seeded noise breaks the remaining ties.

    Counts are weighted. Neighbours are found in seeded samples that take each row with a chance in
    proportion to its weight, since a repeated row would be its own neighbour. Groups and time do not change
    the score. By default the better half stays.

    Parameters
    ----------
    n_neighbors
        More neighbours make the estimate steadier, but blur fine detail.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> MutualInfo(k=2).fit(*load_wine(return_X_y=True, as_frame=True)).get_feature_names_out().tolist()
    ['flavanoids', 'proline']
    """

    suits = "Screening for links of any shape, such as a U, between one feature and the target."
    complexity = "features x rows x log(rows)"

    n_neighbors: Count = 3

    def rank(self, table: Table, run: Context) -> np.ndarray:
        scores = np.zeros(table.n_features)
        table, scored = given_keep(table)
        if not table.task.varies(scored.y):
            return scores
        draws = table.memo(
            ("neighbour draws", run.seed), lambda: run.rng("mutual_info").random((3, table.n_rows))
        )
        noise, samples = draws[:2], _samples(scored.weights, draws[2])
        numeric_y = None
        if isinstance(table.task, Regression):
            numeric_y = sort_columns(scored.y[None], np.array([table.n_rows + 1]), noise[1])

        def score(item: tuple[slice, np.ndarray]) -> None:
            part, sort = item[0], partial(_sort, table, *item, noise[0])
            small = table.n_rows * table.n_features <= DENSE_CELLS
            columns = table.memo(("neighbour order", run.seed, part.start), sort) if small else sort()
            scores[part] = self._estimate(scored, columns, numeric_y, samples)

        blocks = table.blocks()
        with run.progress.task("mutual information", table.n_features) as advance:
            for batch in iter(lambda: list(islice(blocks, run.n_jobs)), []):
                run.map(score, batch)
                advance(sum(block.shape[1] for _, block in batch))
        return scores

    def _estimate(
        self, table: Table, columns: Sorted, numeric_y: Sorted | None, samples: np.ndarray
    ) -> np.ndarray:
        k, shares = int(self.n_neighbors), row_shares(table)
        mixed = np.flatnonzero(columns.sizes > 1)
        between = np.zeros(len(columns.sizes))
        if numeric_y is None:
            within = sum(neighbours.with_classes(columns, table.y, use, k) for use in samples)
            if len(mixed):
                strata = Binned(columns.strata[mixed], columns.sizes[mixed], shares)
                between[mixed] = strata.information(table.y)
        else:
            within = sum(neighbours.with_numeric(columns, numeric_y, use, k) for use in samples)
            for use in samples:
                between += neighbours.strata_with_numeric(columns, numeric_y, use, k) / len(samples)
        continuous = np.ones(len(between))
        continuous[mixed] = (columns.strata[mixed] == 0) @ shares
        total = between + continuous * within / len(samples)
        return np.where(total > 1e-12, total, 0.0)


def _sort(table: Table, part: slice, block: np.ndarray, noise: np.ndarray) -> Sorted:
    # Counting a category adds a bias of about 1 / rows. This many rows to each keep the sum of those within
    # the noise of the nearest-neighbour estimate.
    common = max(2, math.ceil(math.sqrt(table.n_rows)), math.ceil(table.n_rows / MAX_BINS))
    least = np.where(table.schema.categorical[part], 1, common)
    return sort_columns(countable(table, part, block), least, noise)


def _samples(weights: np.ndarray | None, draws: np.ndarray) -> np.ndarray:
    """Masks of the rows in each sample, from a uniform draw for each row."""
    if weights is None or weights.min() == weights.max():
        return np.ones((1, len(draws)), dtype=bool)
    weights = weights / weights.max()
    # A few huge weights would leave the samples nearly empty. The cap trims at most 1/16 of all the weight.
    chance = weights / min(1.0, 4 * (weights @ weights) / weights.sum())
    count = min(_MOST_SAMPLES, math.ceil(2 / chance.mean()))
    return (draws + np.arange(count)[:, None] / count) % 1 < chance
