"""The result that users get: a study's outcome, which can also draw itself and predict.

Its methods import what they need when called, so that ``evaluate`` loads neither Hydra, MLflow nor Matplotlib.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from fspipe.evaluation.outcome import Outcome
from fspipe.runtime.errors import UserError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result(Outcome):
    """What a study found. A value that was not computed is None.

    Attributes
    ----------
    selected
        The features of the final fit, in the table's order.
    score, score_ci
        The nested score on held-out rows, and its 95% interval.
    baselines, gains
        The same model's score without the selection, and the paired gain over each baseline.
    holdout_score, holdout_ci
        The final model's score on the holdout.
    stability
        How far the folds agree on the subset: 1 for identical subsets, and about 0 for random ones.
    p_value, gain_p_value
        Whether the score beats chance, and whether the other features add anything to those in ``keep``.
    features
        A row for each feature: its fate and the reason, its rank, its importance and its p-values.
    sizes
        The nested score and the final subset at each size.
    folds, predictions, coefficients, null_scores, stage_tables
        The other tables of the run folder.
    findings, notes
        What to know before trusting the score.
    """

    def predict(self, rows: Any, *, trust: bool = False) -> pd.Series:
        """The final model's prediction for each of some new rows, read with the run's own settings.

        Parameters
        ----------
        rows
            A pandas or Polars DataFrame, or the path of a file.
        trust
            Consent to load a model that you did not make. It is a pickle, which can run any code.

        Returns
        -------
        A Series of labels or numbers, with one for each row.
        """
        return self._predictions(rows, trust)["prediction"]

    def predict_proba(self, rows: Any, *, trust: bool = False) -> pd.DataFrame:
        """As ``predict``, but each class's probability, in a column under its label."""
        scores = self._predictions(rows, trust)
        columns = {f"proba_{label}": label for label in self.classes or ()}
        if not columns or not columns.keys() <= set(scores):
            raise UserError(f"The model '{self.model}' gives no probabilities here. Use predict.")
        return scores[list(columns)].rename(columns=columns)

    def _predictions(self, rows: Any, trust: bool) -> pd.DataFrame:
        from fspipe.study.predict import predict

        return predict(self, rows, trust=trust)

    def plot(self, name: str | None = None) -> "Figure":
        """Draw an overview, or the report's figure of that name.

        Returns
        -------
        A Matplotlib figure.
        """
        from fspipe.report.notebook import plot

        return plot(self, name)

    def _repr_html_(self) -> str:
        from fspipe.report.notebook import summary_html

        return summary_html(self)


def load(run: str | Path = "last", *, uri: str | None = None) -> Result:
    """Open a stored run.

    Parameters
    ----------
    run
        ``last``, the run's folder, or its MLflow run id or a unique start of it.
    uri
        The store to fetch it from, if no folder here has that id. By default ``MLFLOW_TRACKING_URI``.

    Returns
    -------
    The run's Result.
    """
    from fspipe.tracking import lookup

    return Result(**vars(lookup.load(run, uri=uri)))
