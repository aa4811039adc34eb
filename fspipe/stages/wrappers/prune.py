"""Forward selection on the training fit, as the default pipeline ends."""

from fspipe.core.context import Context
from fspipe.core.folds import FoldsSpec
from fspipe.core.splits import fold_count
from fspipe.data.table import Table
from fspipe.metrics.resolve import MetricSpec
from fspipe.models.model import ModelSpec
from fspipe.runtime.errors import UserError
from fspipe.runtime.params import Fraction
from fspipe.stages.catalog import register
from fspipe.stages.wrappers.sequential import Forward

_RIGID = ("LinearRegression", "Ridge", "RidgeClassifier", "LogisticRegression", "LinearDiscriminantAnalysis")


@register("prune")
class Prune(Forward):
    """The features that earn their place in a penalised linear model.

    This is ``forward`` with other defaults: it adds features by the training loss of a linear or logistic
    model, for as long as they raise its gain over no features by min_gain each. The training loss is smooth where a
    cross-validated AUC is noisy or already perfect, and it errs towards keeping more on small tables, where a
    choice is less sure. It cannot tell weak signal from noise, so put an embedded stage or a filter before it.

    Parameters
    ----------
    model
        A linear model. Any other needs folds, since it could fit the training rows with noise alone.
    metric
        A scikit-learn scorer name, or neg_loss for log loss or squared error by task.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> Prune(min_gain=0.05).fit(*load_diabetes(return_X_y=True, as_frame=True)).get_feature_names_out().tolist()
    ['bmi', 'bp', 's5']
    """

    suits = "Trimming what an embedded stage kept, with little loss of score."
    complexity = "features x k subsets, each fitted once"

    model: ModelSpec = "penalised_linear"
    metric: MetricSpec | None = "neg_loss"
    folds: FoldsSpec = 0
    min_gain: Fraction | None = 0.008

    def check(self, table: Table, run: Context) -> None:
        model = run.model_for(self.model, table)
        if fold_count(self.folds) == 0 and type(model.estimator).__name__ not in _RIGID:
            raise UserError(
                f"prune judges by the training fit, which misleads for the model '{model.name}'. "
                "Use method: forward, which cross-validates."
            )
        super().check(table, run)
