"""What every metric offers."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Literal

import numpy as np

from fspipe.data.predictions import Predictions
from fspipe.data.table import Table
from fspipe.data.target import Target
from fspipe.metrics.formulas import FoldFormula, Formula, Truth
from fspipe.runtime.errors import UserError

Response = Literal["values", "margin", "proba"]
Extra = Mapping[str, np.ndarray]  # other columns of the table, by name, for the rows that are scored


@dataclass(frozen=True, kw_only=True)
class Traits:
    """What must be known of a metric, apart from how to compute it."""

    # What it reads of the predictions. A margin ranks the rows of two classes; with more, probabilities do.
    response: Response = "values"
    bounds: tuple[float, float] = (-math.inf, math.inf)
    pooled: bool = False  # it has a ratio inside, so it is computed on all folds' predictions together
    needs_spread: bool = False  # it is undefined for rows with one value of the target


@dataclass(frozen=True, eq=False)
class Metric:
    """A metric for one target. It scores a batch of models at once, and higher is always better."""

    name: str
    task: Target
    traits: Traits
    formula: Formula | None = None
    fold_formula: FoldFormula | None = None  # instead of ``formula``: it scores many folds in one pass
    is_batched: bool = True  # otherwise each model costs a call of a Python function
    columns: Mapping[str, str] = field(default_factory=dict)  # the formula's argument -> the column it gets

    def __call__(
        self,
        y: np.ndarray,
        predicted: Predictions,
        weights: np.ndarray | None = None,
        extra: Extra | None = None,
    ) -> np.ndarray:
        """One score for each model of the batch; NaN where the metric is undefined for these rows."""
        if self.formula is None:
            return self.on_folds(y, weights, np.array([0, len(y)]))(predicted)[:, 0]
        lacking = set(self.columns.values()) - set(extra or ())
        if lacking:
            raise UserError(
                f"The metric '{self.name}' reads '{min(lacking)}'. Make it the whole run's metric."
            )
        columns = {argument: (extra or {})[name] for argument, name in self.columns.items()}
        return self.formula(
            y, predicted, np.ones(len(y)) if weights is None else weights, self.task, **columns
        )

    def score(self, table: Table, predicted: Predictions) -> np.ndarray:
        """Each model's score on all the rows of a table."""
        return self(table.y, predicted, table.weights, table.extra)

    def on_folds(
        self, y: np.ndarray, weights: np.ndarray | None, edges: np.ndarray, extra: Extra | None = None
    ) -> Callable[[Predictions], np.ndarray]:
        """A function from predictions to scores (n_models, n_folds). Fold f is rows ``edges[f]:edges[f + 1]``."""
        if self.fold_formula:
            return partial(self.fold_formula, Truth(y, weights, edges, self.task))
        folds = [slice(*ends) for ends in pairwise(edges.tolist())]

        def score(predicted: Predictions) -> np.ndarray:
            out = np.empty((len(predicted), len(folds)))
            for f, rows in enumerate(folds):
                part = Predictions(**{name: array[:, rows] for name, array in predicted.given.items()})
                columns = {name: values[rows] for name, values in (extra or {}).items()}
                out[:, f] = self(y[rows], part, None if weights is None else weights[rows], columns)
            return out

        return score

    @property
    def response(self) -> Response:
        """The one form of predictions that is enough to compute it."""
        ranks_many = self.traits.response == "margin" and self.task.n_outputs > 1
        return "proba" if ranks_many else self.traits.response

    @property
    def needs_probabilities(self) -> bool:
        return self.traits.response == "proba"

    @property
    def needs_only_values(self) -> bool:
        """Whether the predicted classes or numbers are enough."""
        return self.traits.response == "values"
