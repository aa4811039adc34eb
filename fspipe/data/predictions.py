"""What models predict, for a whole batch of models at once."""

from functools import cached_property

import numpy as np
from scipy.special import expit, softmax


class Predictions:
    """Several models' predictions. Give what is at hand; the rest is derived when asked for.

    Parameters
    ----------
    values
        (n_models, n_rows): numbers, or class codes.
    margin
        (n_models, n_rows): of two classes, the log-odds of class 1, or any score that rises with them.
    logits
        (n_models, n_rows, n_classes): scores whose softmax is the probabilities.
    proba
        (n_models, n_rows, n_classes): class probabilities. A model that has none, such as an SVM, derives them from
        its scores. Those only rank the rows: ask ``Model.has_probabilities`` before showing or storing them.
    """

    def __init__(
        self,
        *,
        values: np.ndarray | None = None,
        margin: np.ndarray | None = None,
        logits: np.ndarray | None = None,
        proba: np.ndarray | None = None,
    ) -> None:
        given = {"values": values, "margin": margin, "logits": logits, "proba": proba}
        self.given = {name: array for name, array in given.items() if array is not None}
        self.__dict__.update(self.given)

    def __len__(self) -> int:
        return len(next(iter(self.given.values())))

    def take_rows(self, rows: np.ndarray) -> "Predictions":
        """Some rows of every model. A 2-d ``rows`` turns one model into a batch, one model for each of its rows."""
        models = 0 if rows.ndim == 2 else slice(None)
        return Predictions(**{name: array[models, rows] for name, array in self.given.items()})

    @cached_property
    def values(self) -> np.ndarray:
        if "margin" in self.given:
            return (self.margin > 0).view(np.int8)
        return self.given.get("logits", self.given.get("proba")).argmax(axis=2)  # type: ignore[union-attr]

    @cached_property
    def margin(self) -> np.ndarray:
        if "logits" in self.given:
            return self.given["logits"][..., 1] - self.given["logits"][..., 0]
        return self.proba[..., 1]

    @cached_property
    def proba(self) -> np.ndarray:
        if "logits" in self.given:
            return softmax(self.given["logits"], axis=2)
        return expit(np.stack([-self.given["margin"], self.given["margin"]], axis=2))
