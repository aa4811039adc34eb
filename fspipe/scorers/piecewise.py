"""Fast scoring of a table that is too sparse, or has too many levels, to encode densely."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

from fspipe.core.context import Context
from fspipe.core.splits import Split
from fspipe.data.table import DENSE_CELLS, Table
from fspipe.metrics.metric import Metric
from fspipe.models.model import Model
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
        self._refit, self._coded = (
            RefitScorer(table, model, metric, splits, run),
            table.width > table.n_features,
        )
        self._widths = table.units.reduce(np.diff(table.encoding.starts), np.add).tolist()

    def score(self, subsets: Sequence[Subset], base: Subset | None = None) -> np.ndarray:
        scores = np.empty((len(subsets), len(self.splits)))
        wide = np.array([self._has_many_levels(subset) for subset in subsets], dtype=bool)
        if wide.any():
            scores[wide] = self._refit.score(list(compress(subsets, wide)))
        base = None if base and self._has_many_levels(base) else base
        scores[~wide] = self._score_pieces(list(compress(subsets, ~wide)), base)
        return scores

    def _has_many_levels(self, subset: Subset) -> bool:
        return self._coded and self.table.select(self.table.units.mask(subset)).has_many_levels

    def _score_pieces(self, subsets: Sequence[Subset], base: Subset | None) -> np.ndarray:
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
        room = DENSE_CELLS // (4 * self.table.n_rows)  # columns, besides those of the base
        piece: list[Subset] = []
        units, taken = set(base), 0
        for subset in subsets:
            if piece and taken + sum(self._widths[unit] for unit in subset if unit not in units) > room:
                yield piece, sorted(units)
                piece, units, taken = [], set(base), 0
            piece.append(subset)
            taken += sum(self._widths[unit] for unit in subset if unit not in units)
            units.update(subset)
        if piece:
            yield piece, sorted(units)
