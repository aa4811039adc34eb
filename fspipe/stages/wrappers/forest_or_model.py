"""The base of stages that compare importances with those of noise, from the built-in forest or from any model."""

from dataclasses import fields
from typing import Any, Literal

from fspipe.core.context import Context
from fspipe.data.table import Table
from fspipe.models.library import weight_argument
from fspipe.models.model import Model, ModelSpec
from fspipe.runtime.errors import UserError
from fspipe.stages.adjustment import adjusts, on_keep
from fspipe.stages.base import Stage
from fspipe.stages.embedded.forest import ForestStage, TreeImportance
from fspipe.stages.importance import Importance, ImportanceName

_OF_FOREST = {"auto": "oob_impurity", "gain": "impurity", "permutation": "oob_permutation"}
_FOREST_SETTINGS = sorted(
    {f.name for f in fields(ForestStage)} - {f.name for f in fields(Stage)} - {"importance"}
)


class ForestOrModelStage(ForestStage):
    """A subclass asks ``model_importance`` first, and uses ``forest`` if there is none.

    Parameters
    ----------
    model
        A model's name, its settings or an estimator, to use in place of the built-in forest, which is much faster.
        The forest's settings, such as n_estimators, then belong inside model.
    importance
        For the built-in forest: oob_impurity (auto), impurity (gain) or oob_permutation (permutation), as in
        random_forest. For a model: auto, gain, permutation or shap, as in from_model.
    """

    kind = "wrapper"

    model: ModelSpec = None
    importance: Literal[ImportanceName, TreeImportance] = "auto"  # type: ignore[assignment]

    @property
    def forest(self) -> ForestStage:
        settings: dict[str, Any] = {name: getattr(self, name) for name in _FOREST_SETTINGS}
        settings["importance"] = _OF_FOREST.get(self.importance, self.importance)
        return ForestStage(**settings)

    def prepared(self, table: Table) -> Table:
        return super().prepared(table) if self.model is None else table

    def model_importance(self, table: Table, run: Context) -> Importance | None:
        if self.model is None:
            return None
        name: Any = self.importance
        return Importance.of(run.model_for(self.model, table), name, table)

    def check(self, table: Table, run: Context) -> None:
        super().check(table, run)
        if self.model is None and self.importance == "shap":
            raise UserError(
                "importance: shap needs a booster. Set this stage's model, such as model: lightgbm."
            )
        if self.model is not None and self.importance in _OF_FOREST.values():
            raise UserError(
                f"importance: {self.importance} is the built-in forest's. With a model, use auto, gain, "
                "permutation or shap."
            )
        importance = self.model_importance(table, run)
        if importance is None:
            return
        for name in _FOREST_SETTINGS:
            if getattr(self, name) != getattr(type(self), name):
                raise UserError(
                    f"{name} is a setting of the built-in forest. Give it inside model, or remove it."
                )
        importance.check(table)


def target_given_keep(table: Table, model: Model) -> Table:
    """The table with a target, or weights if the model takes them, about which ``keep`` says nothing."""
    changes = table.task.given(table.y, on_keep(table)) if adjusts(table) else {}
    if weight_argument(model.estimator) is None:
        changes.pop("weights", None)
    return table.changed(**changes)
