"""Fast scoring of a sparse table that is too large to hold densely."""

from collections.abc import Iterator, Sequence

import numpy as np

from fspipe.core.context import Context
from fspipe.core.metrics import Metric
from fspipe.core.models import Model
from fspipe.core.splits import Split
from fspipe.core.table import DENSE_CELLS, Table
from fspipe.scorers.base import Scorer, Subset
from fspipe.scorers.fast import FastScorer
from fspipe.scorers.refit import RefitScorer


class PiecewiseScorer(Scorer):
    """Runs an engine on dense pieces, each with just the units of a run of subsets."""

    def __init__(
        self,
        engine: type[FastScorer],
        table: Table,
        model: Model,
        metric: Metric,
        splits: Sequence[Split],
        run: Context,
    ) -> None:
        super().__init__(table, model, metric, splits, run)
        self.engine, self.name = engine, engine.name

    def score(self, subsets: Sequence[Subset], base: Subset | None = None) -> np.ndarray:
        scores = [np.empty((0, len(self.splits)))]
        for piece, units in self._pieces(subsets, base or ()):
            number = {unit: j for j, unit in enumerate(units)}.__getitem__
            table = self.table.select(self.table.units.mask(units))
            scorer = RefitScorer if table.is_sparse or not table.n_features else self.engine
            scores.append(
                scorer(table, self.model, self.metric, self.splits, self.run).score(
                    [tuple(map(number, subset)) for subset in piece], base and tuple(map(number, base))
                )
            )
        return np.concatenate(scores)

    def _pieces(self, subsets: Sequence[Subset], base: Subset) -> Iterator[tuple[list[Subset], list[int]]]:
        room = len(base) + DENSE_CELLS // (4 * self.table.n_rows)
        piece: list[Subset] = []
        units = set(base)
        for subset in subsets:
            if piece and len(units) + sum(unit not in units for unit in subset) > room:
                yield piece, sorted(units)
                piece, units = [], set(base)
            piece.append(subset)
            units.update(subset)
        if piece:
            yield piece, sorted(units)
