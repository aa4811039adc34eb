"""Fitting a model to ever fewer features, from warm starts where it is linear."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fspipe.core.context import Context
from fspipe.core.splits import Split
from fspipe.data.table import Table
from fspipe.models.fitting import Predictor, fit_estimator
from fspipe.models.importance import model_importance
from fspipe.runtime.ties import best_first
from fspipe.scorers.base import training_data
from fspipe.scorers.engines import linear_fitter
from fspipe.search.space import Space
from fspipe.stages.importance import Importance


class Round(NamedTuple):
    """One fit of an elimination."""

    units: np.ndarray
    importance: np.ndarray  # of each of ``units``
    predict_test: Callable[[], Any]


@dataclass
class Eliminator:
    """Fits ever fewer of a table's units on the training rows of one split."""

    table: Table
    importance: Importance
    split: Split
    run: Context

    def __post_init__(self) -> None:
        self.model, self.engine = self.importance.model, self.importance.engine
        table, model, (train, test) = self.table, self.model, self.split
        self.fitter = None
        by_coefficients = self.engine != "refit" and self.importance.name == "gain"
        if by_coefficients and not (model.takes_frame(table) or model.takes_sparse(table)):
            X = model.inputs(table, table)
            self.fitter = linear_fitter(model, training_data(model, table, X, train))
            if self.fitter:
                self.test_columns = np.ascontiguousarray(X.T[:, test])

    def facts(self) -> dict[str, Any]:
        if self.fitter:
            return {"engine": "warm_start", "engine_reason": ""}
        why = (
            "engine is refit"
            if self.engine == "refit"
            else "only dense linear and logistic fits that rank by their coefficients are warm-started"
        )
        return {"engine": "refit", "engine_reason": why}

    def rounds(self, sizes: list[int], space: Space) -> Iterator[Round]:
        """Fit, then drop the least important units to reach the next size; priced ones first if over budget."""
        found = self._round(np.arange(space.n))
        yield found
        for size in sizes[1:]:
            order = best_first(found.importance)
            if space.prices is not None and not space.affords(tuple(found.units.tolist())):
                # What costs too much even alone goes first, then whatever has a price.
                dear = [
                    (not space.affords((u,))) + space.prices[u].any().astype(int)
                    for u in found.units[order].tolist()
                ]
                order = order[np.argsort(dear, kind="stable")]
            found = self._round(np.sort(found.units[order[:size]]))
            yield found

    def _round(self, units: np.ndarray) -> Round:
        mask = self.table.units.mask(units)
        importance, predict_test = (self._update if self.fitter else self._refit)(mask)
        return Round(units, self.table.units.reduce(importance)[units], predict_test)

    def _update(self, mask: np.ndarray) -> tuple[np.ndarray, Callable[[], Any]]:
        assert self.fitter
        owner = self.table.encoding.feature
        columns = mask[owner].nonzero()[0]
        fitted = self.fitter.fit(columns)
        coef = np.zeros((1 if fitted.coef is None else len(fitted.coef), len(owner)))
        coef[:, columns] = 0.0 if fitted.coef is None else fitted.coef
        importance = model_importance(self.model, Predictor(fitted.predict, coef=coef), self.table)
        return importance, lambda: fitted.predict(self.test_columns[columns].T)

    def _refit(self, mask: np.ndarray) -> tuple[np.ndarray, Callable[[], Any]]:
        table, (train, test) = self.table.select(mask), self.split
        importance = np.zeros(len(mask))
        if self.importance.name == "gain" or not table.units.count:
            X = self.model.inputs(table, table)
            fitted = fit_estimator(self.model, training_data(self.model, table, X, train))
            if self.importance.name == "gain":
                importance[mask] = model_importance(self.model, fitted, table)
            return importance, lambda: fitted.predict(getattr(X, "iloc", X)[test])
        if not len(test):
            importance[mask] = self.importance.measure(table.take_rows(train), self.run)
            return importance, lambda: None
        # The test rows score each size, so they take no part in ranking. As those scores are averaged over
        # the splits, one fit in each is enough, and serves for both.
        (found,) = self.importance.measurements(table.take_rows(train), self.run, table.units.count)
        importance[mask] = found.importance
        return importance, lambda: found.fitted.predict(self.model.inputs(table.take_rows(test), found.train))
