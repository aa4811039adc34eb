"""How a result shows in a notebook."""

from typing import TYPE_CHECKING

from fspipe.evaluation.outcome import Outcome
from fspipe.report.figures import by_importance, figures
from fspipe.report.markup import render
from fspipe.runtime.errors import UserError, suggest

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_OVERVIEW = ("scores", "funnel", "importance", "null")


def plot(result: Outcome, name: str | None = None) -> "Figure":
    """An overview, or the report's figure of that name.

    The names are sizes, scores, funnel, importance, folds, null, gain, roc, precision_recall, calibration and
    predicted, and for a stage with the label L: L.importance, L.path, L.front and L.penalty_path. A result has
    those that it has the data for.
    """
    from fspipe.report.drawing import draw  # showing the summary should not load Matplotlib

    charts = figures(result)
    if not charts:
        raise UserError("There is nothing to plot: this result has no stages, no folds and no holdout.")
    if name is not None and name not in charts:
        raise UserError(f"This result has no figure '{name}'. {suggest(name, charts)}")
    return draw([charts[key] for key in (_OVERVIEW if name is None else [name]) if key in charts])


def summary_html(result: Outcome) -> str:
    """The answer, as a fragment with no script that takes on the notebook's colours."""
    features = by_importance(result)
    return render("summary.html", result=result, selected=features["feature"][features["selected"]].tolist())
