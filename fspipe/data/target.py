"""What is predicted. Code that would otherwise ask which task it is asks the Target instead."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from fspipe.data.least_squares import LeastSquares
from fspipe.data.predictions import Predictions
from fspipe.kernels.linear.losses import LINEAR, LOGISTIC, SOFTMAX
from fspipe.kernels.linear.risk_sets import RiskSets
from fspipe.runtime.errors import listing

TASKS: tuple[str, ...] = ("classification", "regression", "survival", "count")
_LEAST_CHANCE = 0.01  # of a class, as a part of its share of all rows


class Loss(NamedTuple):
    """What a linear model of some rows minimises."""

    family: int  # names the compiled loss, with its gradient and curvature
    response: np.ndarray  # (n_outputs, n_rows): what the outputs are fitted to
    risk_sets: Callable[[np.ndarray], RiskSets] | None = (
        None  # under given weights, where rows share the loss
    )


@dataclass(frozen=True)
class Target:
    """A kind of target. It holds no rows: its methods take ``y`` as a Table holds it."""

    name: ClassVar[str]  # the value of data.task, by which stages, models and metrics say what they serve
    model_tasks: ClassVar[tuple[str, ...]]  # what an estimator for it may imply; auto, if it does not say
    default_model: ClassVar[str]
    loss_metric: ClassVar[str]  # the negated loss that its linear model minimises
    penalty_name: ClassVar[str]  # scikit-learn's name for the setting of that model's penalty
    ratio_name: ClassVar[str | None] = None  # what the exponential of one of its coefficients is

    classes: tuple[Any, ...] = ()
    positive: int = 1  # of two classes, the code of the one that f1, precision and recall refer to

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    @property
    def n_outputs(self) -> int:
        """How many free coefficients a linear model has for each column."""
        return max(1, self.n_classes - 1)

    @property
    def positive_label(self) -> Any:
        return self.classes[self.positive] if self.n_classes == 2 else None

    @property
    def usual_metrics(self) -> list[str]:
        """The metrics that every run logs. The first is the default."""
        raise NotImplementedError

    @property
    def responses(self) -> tuple[Any, ...]:
        """The forms that its predictions can take, the least demanding first."""
        return ("values",)

    @property
    def weights_have_a_unit(self) -> bool:
        """Whether the rows' weights say more than their ratios, and so must not be rescaled."""
        return False

    def describe(self) -> str:
        return self.name

    def trained_on(self, y: np.ndarray) -> Self:
        """This target with whatever only the rows outside the holdout may decide."""
        return self

    # Rows

    def labels(self, y: np.ndarray) -> np.ndarray:
        """The values as the user wrote them."""
        return y

    def encode(self, labels: pd.Series) -> np.ndarray:
        """The inverse of ``labels``."""
        return labels.to_numpy(float)

    def truth_columns(self, y: np.ndarray) -> dict[str, np.ndarray]:
        """The rows' true values as they are stored and shown."""
        return {"y": self.labels(y)}

    def read_truth(self, columns: pd.DataFrame) -> np.ndarray:
        """The inverse of ``truth_columns``."""
        return self.encode(columns["y"])

    def parts(self, y: np.ndarray) -> list[tuple[np.ndarray, "Target"]]:
        """The plain numbers or classes that it is made of, any of which a feature could give away."""
        return [(y, self)]

    def columns(self, y: np.ndarray) -> np.ndarray:
        """The target as a matrix (n_rows, n_columns) on which squared errors make sense."""
        return y[:, None]

    def variables(self, y: np.ndarray) -> np.ndarray:
        """The ``columns`` that occur in these rows. Tests of association correlate features with them."""
        return self.columns(y)

    def varies(self, y: np.ndarray) -> bool:
        """Whether these rows leave anything to predict."""
        return bool(y.min() < y.max())

    def strata(self, y: np.ndarray) -> np.ndarray:
        """Codes from 0 for the kinds of row that every fold and subsample should hold in proportion."""
        return np.zeros(len(y), dtype=np.intp)

    def most_folds(self, y: np.ndarray) -> int:
        return len(y) // 2

    def can_score(self, y: np.ndarray) -> bool:
        """Whether every usual metric is defined on these rows."""
        return len(y) > 1 and y.min() < y.max()

    def scarcity(self, y: np.ndarray) -> str | None:
        """A clause on what these rows have few of, if anything."""
        others = len(y) - np.unique(y, return_counts=True)[1].max()
        return f"the target has one value in all but {others:,}" if others < len(y) / 2 else None

    # Fitting

    def loss(self, y: np.ndarray, one_vs_rest: bool = False) -> Loss:
        """The loss that penalised linear models minimise on these rows."""
        raise NotImplementedError

    def tree_outputs(self, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For trees, which minimise squared error: each row's one output that is not 0, and its value there.

        Outputs count from 0 to ``n_tree_outputs``. Values are scaled so that errors are shares of the whole.
        """
        raise NotImplementedError

    @property
    def n_tree_outputs(self) -> int:
        return 1

    def given(self, y: np.ndarray, kept: LeastSquares) -> dict[str, np.ndarray]:
        """The ``y`` or ``weights`` of a table in which the features of the fit ``kept`` say nothing about it."""
        raise NotImplementedError

    # Predictions

    def dummy(self, y: np.ndarray, weights: np.ndarray | None, n_rows: int) -> Predictions:
        """What a model of no features, fitted on ``y``, predicts for ``n_rows`` other rows."""
        return self.from_expected(
            np.average(self.columns(y), axis=0, weights=weights)[None, None].repeat(n_rows, 1)
        )

    def expected(self, predicted: Predictions) -> np.ndarray:
        """Predictions of ``columns``, with shape (n_models, n_rows, n_columns)."""
        return predicted.values[..., None]

    def effects(self, predicted: Predictions) -> np.ndarray:
        """``expected``, on a scale on which no few rows dwarf the changes that a feature makes in the rest."""
        return self.expected(predicted)

    def from_expected(self, expected: np.ndarray) -> Predictions:
        """The inverse of ``expected``."""
        return Predictions(values=expected[..., 0])

    def from_linear(self, outputs: np.ndarray) -> Predictions:
        """The predictions of linear models, from their outputs (n_models, n_equations, n_rows)."""
        return Predictions(values=outputs[:, 0])

    def row_errors(self, y: np.ndarray, predicted: Predictions) -> np.ndarray:
        """A smooth and finite loss, (n_models, n_rows). By default the squared error of ``expected``."""
        return np.square(self.expected(predicted) - self.columns(y)).sum(axis=2)

    def index(self, predicted: Predictions) -> np.ndarray:
        """One number for each row of the first model, close for rows that it predicts alike."""
        return predicted.values[0]

    def prediction_columns(self, predicted: Predictions, probabilities: bool) -> dict[str, np.ndarray]:
        """The first model's predictions as they are stored and shown."""
        return {"prediction": self.labels(predicted.values[0])}


@dataclass(frozen=True)
class Regression(Target):
    """A number for each row."""

    name = "regression"
    model_tasks = (name, "auto")
    default_model = "ridge"
    loss_metric = "neg_mean_squared_error"
    penalty_name = "alpha"

    @property
    def usual_metrics(self) -> list[str]:
        return ["r2", "neg_root_mean_squared_error", "neg_mean_absolute_error"]

    def loss(self, y: np.ndarray, one_vs_rest: bool = False) -> Loss:
        shifted = y - y[0]  # a constant becomes exactly 0
        return Loss(LINEAR, (shifted - shifted.mean())[None])

    def tree_outputs(self, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        centred = y - y @ weights / len(y)
        return np.zeros(len(y)), centred / (np.sqrt(np.square(centred) @ weights / len(y)) or 1.0)

    def given(self, y: np.ndarray, kept: LeastSquares) -> dict[str, np.ndarray]:
        """The residuals."""
        values = np.unique(y)
        if 1 < len(values) < len(y) / 2:  # the residuals of whole numbers would give their fitted values away
            y = y + np.median(np.diff(values)) * np.random.default_rng(0).random(len(y))
        return {"y": kept.residuals(y[:, None])[:, 0]}


@dataclass(frozen=True)
class Classification(Target):
    """A class for each row. Classes are coded 0, 1, ... in sorted order of their labels."""

    name = "classification"
    model_tasks = (name, "auto")
    default_model = "logistic"
    loss_metric = "neg_log_loss"
    penalty_name = "C"
    ratio_name = "odds ratio"

    # Whether neither the user nor a label chose the positive class.
    by_rarity: bool = field(default=False, compare=False)

    @property
    def usual_metrics(self) -> list[str]:
        if self.n_classes == 2:
            return ["roc_auc", "average_precision", "accuracy", "balanced_accuracy", "f1", "neg_log_loss"]
        return ["balanced_accuracy", "accuracy", "f1_macro", "roc_auc_ovr", "neg_log_loss"]

    @property
    def responses(self) -> tuple[Any, ...]:
        return ("values", "margin", "proba") if self.n_classes == 2 else ("values", "proba")

    def describe(self) -> str:
        text = f"classification of {listing(self.classes, 6)}"
        return f"{text}; the positive class is {self.positive_label}" if self.n_classes == 2 else text

    def trained_on(self, y: np.ndarray) -> Self:
        counts = np.bincount(y, minlength=2)
        return replace(self, positive=int(counts[1] <= counts[0])) if self.by_rarity else self

    def labels(self, y: np.ndarray) -> np.ndarray:
        return np.array(self.classes)[y]

    def encode(self, labels: pd.Series) -> np.ndarray:
        return pd.Index(self.classes).get_indexer(labels)

    def columns(self, y: np.ndarray) -> np.ndarray:
        return np.eye(self.n_classes)[y]

    def variables(self, y: np.ndarray) -> np.ndarray:
        return (y[:, None] == np.unique(y)).astype(float)

    def strata(self, y: np.ndarray) -> np.ndarray:
        return y

    def most_folds(self, y: np.ndarray) -> int:
        counts = np.bincount(y, minlength=2)
        return int(min(len(y) // 2, counts.min() if len(counts) == 2 else counts.max()))

    def can_score(self, y: np.ndarray) -> bool:
        return len(y) > 1 and (self.n_classes > 2 or y.min() < y.max())

    def scarcity(self, y: np.ndarray) -> str:
        counts = np.bincount(y, minlength=self.n_classes)
        return f"the class '{self.classes[counts.argmin()]}' has {counts.min():,}"

    def loss(self, y: np.ndarray, one_vs_rest: bool = False) -> Loss:
        indicators = np.ascontiguousarray(self.variables(y).T)
        if len(indicators) < 3:
            return Loss(LOGISTIC, indicators[-1:])
        return Loss(LOGISTIC if one_vs_rest else SOFTMAX, indicators)

    def tree_outputs(self, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.n_classes > 2:
            return y, np.full(len(y), np.sqrt(0.5))
        return np.zeros(len(y)), y.astype(float)

    @property
    def n_tree_outputs(self) -> int:
        return self.n_classes if self.n_classes > 2 else 1

    def given(self, y: np.ndarray, kept: LeastSquares) -> dict[str, np.ndarray]:
        """Overlap weights (Li and Li 2019): the classes keep their totals, and become alike in the features."""
        classes, w = self.variables(y), kept.w
        chance = np.maximum(kept.fitted(classes), _LEAST_CHANCE * (w @ classes) / w.sum())
        balanced = w / (chance * classes).sum(axis=1) / (1 / chance).sum(axis=1)
        return {"weights": balanced * (classes @ ((w @ classes) / (balanced @ classes)))}

    def dummy(self, y: np.ndarray, weights: np.ndarray | None, n_rows: int) -> Predictions:
        counts = np.bincount(y, weights, self.n_classes)
        return Predictions(proba=(counts / counts.sum())[None, None].repeat(n_rows, axis=1))

    def expected(self, predicted: Predictions) -> np.ndarray:
        return predicted.proba

    def from_expected(self, expected: np.ndarray) -> Predictions:
        return Predictions(proba=expected)

    def from_linear(self, outputs: np.ndarray) -> Predictions:
        if outputs.shape[1] > 1:
            return Predictions(logits=outputs.transpose(0, 2, 1))
        return Predictions(margin=outputs[:, 0])

    def index(self, predicted: Predictions) -> np.ndarray:
        if self.n_classes == 2:
            return predicted.margin[0]
        return predicted.values[0] + predicted.proba[0].max(axis=1) / 2

    def prediction_columns(self, predicted: Predictions, probabilities: bool) -> dict[str, np.ndarray]:
        columns = super().prediction_columns(predicted, probabilities)
        if probabilities:
            columns |= {f"proba_{label}": predicted.proba[0, :, c] for c, label in enumerate(self.classes)}
        return columns | ({"margin": predicted.margin[0]} if self.n_classes == 2 else {})
