"""The base of every stage: a scikit-learn selector around one method from a Table to a Selection."""

import functools
import inspect
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Literal, Self, TypedDict, dataclass_transform, get_type_hints

import joblib
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from fspipe.core.context import Context
from fspipe.core.folds import Folds
from fspipe.core.splits import check_given_splits, subsample
from fspipe.data.ingest import make_table
from fspipe.data.table import Table
from fspipe.metrics.resolve import metric_columns
from fspipe.models.library import library_of
from fspipe.models.model import ModelSpec, task_of
from fspipe.runtime.errors import UserError, suggest
from fspipe.runtime.names import find_column
from fspipe.runtime.params import Columns, Count, Seed, parameters, validate
from fspipe.stages.effort import pass_seconds
from fspipe.stages.path import Path
from fspipe.stages.selection import Reasons, Selection, Step


class Design(TypedDict, total=False):
    """What ``fit`` takes besides X and y: a value for each row, and the gap between training and testing."""

    groups: Any
    time: Any
    sample_weight: Any
    gap: int | str
    exposure: Any


def check_design(design: Mapping[str, Any]) -> None:
    for name in design.keys() - Design.__annotations__.keys():
        raise TypeError(f"There is no argument '{name}'. {suggest(name, Design.__annotations__)}")


@dataclass_transform(kw_only_default=True, eq_default=False)
@dataclass(kw_only=True, eq=False, repr=False)
class Stage(SelectorMixin, BaseEstimator):
    """Chooses among a table's features.

    A subclass declares its parameters as annotated class attributes, or writes a constructor, and implements
    ``select``. It inherits the parameters below.

    Parameters
    ----------
    max_rows
        Select on a seeded subsample of about this many rows, taking whole groups and times.
    seed
        Seed of every random choice. By default the run's, or 0.
    keep
        Features that always stay. They are in every model, are not penalised and do not count towards k.
    feature_groups
        Name -> features that enter and leave together, and count as one towards k.
    costs
        Name -> {columns, cost}, paid once if any of the columns is used.
    task
        classification, regression or count, where the target alone does not say.
    positive
        Which of two classes is the positive one. By default the one that reads as yes, or else the rarer.
    n_jobs
        Threads for a fit from Python; -1 means all cores. The result does not depend on it.

    Attributes
    ----------
    support_ : ndarray of shape (n_features,)
        Whether each input feature was kept.
    reasons_ : mapping
        Why each dropped feature went.
    scores_, pvalues_ : ndarray of shape (n_features,)
        In the input's order, where the method has them.
    ranking_ : ndarray of shape (n_features,)
        Each feature's place, with 1 for the best, where the method ranks or searches.
    notes_, facts_, tables_
        What the method has to say, its single values and its further tables.
    """

    method: ClassVar[str] = ""  # set by ``register``
    kind: ClassVar[Literal["filter", "embedded", "wrapper", "combiner"]] = "filter"
    uses_target: ClassVar[bool] = True
    tasks: ClassVar[tuple[str, ...]] = ("classification", "regression")
    suits: ClassVar[str] = ""  # when to choose it, in one sentence
    complexity: ClassVar[str] = ""  # how its time grows
    passes: ClassVar[float] = 2  # over the table, to an order of magnitude; ``effort`` follows from it

    # Under scikit-learn's metadata routing a stage takes these unasked, since dropping them would be wrong.
    __metadata_request__fit: ClassVar = {
        "sample_weight": True,
        "groups": True,
        "time": True,
        "gap": True,
        "exposure": True,
    }

    max_rows: Count | None = None
    seed: Seed | None = None
    keep: Columns | None = None
    feature_groups: Mapping[str, Columns] | None = None
    costs: Mapping[str, Mapping[str, Any]] | None = None
    task: Literal["auto", "classification", "regression", "survival", "count"] = "auto"
    positive: Any = None
    n_jobs: int = -1

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "__init__" in vars(cls):
            _add_inherited_parameters(cls)
        elif vars(cls).get("__annotations__") or not hasattr(cls, "_constructor_hints"):
            dataclass(kw_only=True, eq=False, repr=False)(cls)

    # What a subclass provides

    def select(self, table: Table, run: Context) -> Selection:
        """Choose among ``table.units``, of which there is at least one."""
        raise NotImplementedError

    def check(self, table: Table, run: Context) -> None:
        """Raise a UserError, before any fitting, for settings or data that the method cannot serve."""

    def effort(self, table: Table, run: Context) -> float:
        """Rough seconds for one fit on one core, from the table's shape and the settings alone."""
        return self.passes * pass_seconds(table)

    def most_kept(self, n_features: int) -> int:
        """At most, or typically, how many features pass. Later stages' effort is estimated from it."""
        return n_features

    def noise_effort(self, table: Table, run: Context) -> float | None:
        """As ``effort``, if on a permuted target the stage soon finds nothing and leaves later stages no work."""
        return None

    def prepared(self, table: Table) -> Table:
        """The table that ``select`` is given."""
        return table

    def ahead_of(self, last: "Stage") -> "Stage":
        """This stage as it should run in a chain that ends with ``last``."""
        return self

    # What fspipe calls

    @property
    def title(self) -> str:
        return self.method or type(self).__name__

    @property
    def run_model(self) -> ModelSpec:
        """The model of a run that names none."""
        return None

    @property
    def has_constraints(self) -> bool:
        """Whether it has a ``keep``, ``feature_groups`` or ``costs`` of its own."""
        return self.keep is not None or bool(self.feature_groups or self.costs)

    def validate(self, where: str | None = None) -> None:
        """Check the parameters against their annotations."""
        params = {name: getattr(self, name) for name in parameters(self.__class__)}  # type: ignore[arg-type]
        validate(type(self), params, where or self.title)
        if params.get("folds") is not None:
            Folds.of(params["folds"], f"{where or self.title}.folds")

    def verify(self, table: Table, run: Context) -> None:
        """Refuse what this stage cannot do with this table."""
        if self.uses_target and table.task.name not in self.tasks:
            raise UserError(
                f"The method '{self.title}' is for {' and '.join(self.tasks)}, but the task is {table.task.name}. "
                "Choose another method, or set data.task."
            )
        if getattr(self, "folds", None) is not None:
            check_given_splits(table, self.folds)
        self.check(self.constrain(table), run)

    def constrain(self, table: Table) -> Table:
        """The table under this stage's own ``keep``, ``feature_groups`` and ``costs``."""
        if not self.has_constraints:
            return table
        constrained = table.memo(
            ("constrained", self), lambda: table.constrained(self.keep, self.feature_groups, self.costs)
        )
        return constrained.changed(y=table.y, family=table.family, merit=table.merit)

    def with_metric_columns(self, table: Table, run_metric: Any = None) -> Table:
        """The table with the columns at hand that the run's metric reads, or that of this stage or one inside it."""
        own = [spec for key, spec in self.get_params().items() if key.rpartition("__")[2] == "metric"]
        extra = {}
        for name in {name for spec in (run_metric, *own) for name in metric_columns(spec).values()}:
            found = find_column(name, table.names.tolist(), "metric.columns")
            extra[name] = table.select(table.names == found).frame()[found].to_numpy()
        return table.changed(extra=extra) if extra else table

    def sample(self, table: Table, run: Context) -> Table:
        """The rows that ``max_rows`` leaves to select on."""
        if self.max_rows is None or table.n_rows <= self.max_rows:
            return table
        return table.take_rows(subsample(table, self.max_rows, run.rng("max_rows"), self.uses_target))

    def apply(self, table: Table, run: Context) -> Selection:
        """``select``, under the rules that hold for every stage."""
        table = self.constrain(table)
        units = table.units
        if not units.count:
            return Selection(table.schema.keep.copy())
        if self.seed is not None:
            run = replace(run, seed=self.seed)
        table = self.sample(table, run)
        selection = self.select(self.prepared(table), run)
        selection.kept = np.asarray(selection.kept)
        if selection.kept.dtype != bool or selection.kept.shape != (table.n_features,):
            raise TypeError(f"{self.title}.select must return one boolean for each feature")
        if units.count < table.n_features:
            selection.kept = units.mask(np.flatnonzero(units.reduce(selection.kept, np.logical_or)))
        return selection

    def implied_task(self) -> str:
        """The task that this stage's own settings decide, or ``auto``."""
        if self.tasks == ("regression",) and self.task in (
            "auto",
            "classification",
        ):  # whole numbers are then no classes
            return "regression"
        return self.task if self.task != "auto" else task_of(getattr(self, "model", None))

    def implied_positive(self) -> Any:
        """The positive class that this stage, or any stage inside it, names."""
        stages = [self, *(value for value in self.get_params().values() if isinstance(value, Stage))]
        return next((stage.positive for stage in stages if stage.positive is not None), None)

    # scikit-learn's interface

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        groups: Any = None,
        time: Any = None,
        gap: int | str = 0,
        exposure: Any = None,
    ) -> Self:
        """Select from a table.

        Parameters
        ----------
        X
            A pandas or Polars DataFrame, an array or a sparse matrix.
        y
            The target. A method that ignores it needs none. For survival, scikit-survival's structured array, or a
            DataFrame of the duration and the event.
        sample_weight, groups, time
            One value for each row. scikit-learn's metadata routing can carry them.
        gap
            With ``time``: the rows, or a duration, left out between training and testing in inner folds.
        exposure
            For counts: each row's time or size at risk.

        Returns
        -------
        This stage, fitted.
        """
        self.validate()
        if y is None and self.uses_target:
            raise UserError(f"{self.title} requires y to be passed, but the target y is None.")
        design = {"sample_weight": sample_weight, "groups": groups, "time": time, "gap": gap}
        target = (
            {"y": y, "positive": self.implied_positive(), "exposure": exposure} if self.uses_target else {}
        )
        table = make_table(X, task=self.implied_task(), **target, **design)
        validate_data(self, X if hasattr(X, "columns") else table.store, skip_check_array=True)
        table = self.with_metric_columns(table)
        run = Context(self.run_model, n_jobs=joblib.effective_n_jobs(self.n_jobs))
        self.verify(table, run)
        self._record(self.apply(table, run), table)
        return self

    def transform(self, X: Any) -> Any:
        """The selected columns of a table.

        Returns
        -------
        A Polars frame for a Polars frame, and a pandas frame for one with any text, category or date, so that
        their types reach the next step. Otherwise an array or a sparse matrix, as ``set_output`` says.
        """
        is_pandas = isinstance(X, pd.DataFrame)
        if not hasattr(X, "columns") or (is_pandas and all(dtype.kind in "fiub" for dtype in X.dtypes)):
            return super().transform(X)
        validate_data(self, X, skip_check_array=True, reset=False)
        selected = self.get_support(indices=True).tolist()
        return X.iloc[:, selected] if is_pandas else X.select([X.columns[j] for j in selected])

    def _ranking(self, selection: Selection, table: Table) -> np.ndarray | None:
        whole = Step(self.title, self.title, np.arange(table.n_features), selection, 0.0)
        path = self.path(selection.steps or [whole], table)
        return (
            None if path is None else np.nan_to_num(path.ranks, nan=len(path.order) + 1).clip(1).astype(int)
        )

    def path(self, steps: Sequence[Step], table: Table) -> Path | None:
        """The subsets of every size that follow from the steps which were taken on this table."""
        return Path.of(steps, table.units, [self.uses_target])

    def _record(self, selection: Selection, table: Table) -> None:
        back = np.argsort(table.schema.position)
        self.support_ = selection.kept[back]
        dropped = back[~self.support_]
        self.reasons_ = Reasons(table.names[dropped], dropped, selection.reason)
        self.notes_, self.facts_, self.tables_ = list(selection.notes), selection.facts, selection.tables
        ranking = self._ranking(selection, self.constrain(table)) if self.uses_target else None
        for name, values in {
            "scores_": selection.scores,
            "pvalues_": selection.p_values,
            "ranking_": ranking,
        }.items():
            self.__dict__.pop(name, None)  # of an earlier fit
            if values is not None:
                setattr(self, name, values[back])

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self, "support_")
        return self.support_

    def __sklearn_clone__(self) -> Self:
        model = getattr(self, "model", None)
        if not hasattr(model, "fit"):
            return super().__sklearn_clone__()
        # scikit-learn cannot clone every library's estimators.
        twin = clone(copy(self).set_params(model=None))
        return twin.set_params(model=library_of(type(model)).copy(model, {}))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.target_tags.required = self.uses_target
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _add_inherited_parameters(cls: Any) -> None:
    """Extend a hand-written constructor with the parameters of the bases, which it need not repeat."""
    written = cls.__init__
    own = list(inspect.signature(written).parameters.values())
    extra = {field.name: field.default for field in fields(cls) if field.name not in {p.name for p in own}}

    @functools.wraps(written)
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        inherited = {name: kwargs.pop(name, default) for name, default in extra.items()}
        written(self, *args, **kwargs)
        vars(self).update(inherited)

    added = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=v) for name, v in extra.items()]
    __init__.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    cls.__init__, cls._constructor_hints = __init__, get_type_hints(written, include_extras=True)
