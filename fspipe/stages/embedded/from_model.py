"""Selection by any fitted model's own coefficients or importances."""

from fspipe.core.context import Context
from fspipe.core.models import Model, ModelSpec
from fspipe.core.table import Table
from fspipe.scorers.fitted import Predictor, fit_effort, fit_model, model_width
from fspipe.scorers.model_importance import (
    check_importance,
    coefficients,
    model_importance,
    zeroes_coefficients,
)
from fspipe.stages.catalog import register
from fspipe.stages.cut import Cut
from fspipe.stages.ranking import Ranking, RankingStage

_UNEQUAL_SCALES = 10  # the ratio of standard deviations beyond which coefficients are not comparable


@register("from_model")
class FromModel(RankingStage):
    """Fits a model once and ranks by its coefficients or importances.

    A feature's score is the sum of its absolute coefficients, over its columns and the classes, or of its
    importances; for boosters those are shares of the total gain. By default features that reach the mean
    score stay, or, for a model with an L1 penalty, those above 0. The model treats ``keep`` like any other
    feature, so its penalty applies to them too.

    Parameters
    ----------
    model
        A name, a mapping or an estimator with coefficients or importances. By default the run's model.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> stage = FromModel(model={"name": "random_forest", "n_estimators": 30})
    >>> stage.fit(*load_iris(return_X_y=True, as_frame=True)).get_feature_names_out().tolist()
    ['petal length (cm)', 'petal width (cm)']
    """

    kind = "embedded"
    suits = "Letting a model of your choice, such as a booster, say what it used, at the cost of one fit."
    complexity = "one fit of the model"

    model: ModelSpec = None

    def check(self, table: Table, run: Context) -> None:
        model = run.model_for(self.model, table)
        model.check(table)
        check_importance(model, table)

    def effort(self, table: Table, run: Context) -> float:
        model = run.model_for(self.model, table)
        return super().effort(table, run) + fit_effort(model, table.n_rows, model_width(model, table))

    def rank(self, table: Table, run: Context) -> Ranking:
        model = run.model_for(self.model, table)
        fitted = fit_model(model, table)
        scores = model_importance(model, fitted, table, norm=1)
        level = 0.0 if zeroes_coefficients(fitted) else float(table.units.reduce(scores).mean())
        notes = _scale_note(model, fitted, table) if run.final else []
        return Ranking(scores, cut=Cut(threshold=level), facts={"model": model.name}, notes=notes)


def _scale_note(model: Model, fitted: Predictor, table: Table) -> list[str]:
    if model.preprocess == "standard" or hasattr(model.estimator, "steps") or coefficients(fitted) is None:
        return []
    if table.encoding.scale.max() < _UNEQUAL_SCALES * table.encoding.scale.min():
        return []
    return [
        f"The model '{model.name}' got unscaled features, so its coefficients reflect their units. "
        "Set the model's preprocess to standard to compare them."
    ]
