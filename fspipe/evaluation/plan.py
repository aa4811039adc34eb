"""What a study will do, settled and checked before anything is fitted."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fspipe.core.context import Context
from fspipe.core.folds import Split
from fspipe.core.permutations import has_group_traits, is_serial_within_groups
from fspipe.data.schema import Kind
from fspipe.data.table import Table
from fspipe.evaluation.grouping.find import Clues
from fspipe.evaluation.grouping.training_groups import find_training_groups
from fspipe.evaluation.protocol import Protocol
from fspipe.evaluation.side_columns import folds_from_column, without
from fspipe.metrics.metric import Metric
from fspipe.metrics.resolve import check_metric, get_metric
from fspipe.models.catalog import MODELS
from fspipe.models.model import Model
from fspipe.models.unpenalised import keep_notes
from fspipe.runtime.errors import UserError, counted, listing
from fspipe.runtime.progress import Progress
from fspipe.stages.chain import Chain
from fspipe.stages.effort import fit_seconds, library_seconds

BOOSTER = "lightgbm"  # the trees of model: auto
_MOST_COUNTS = 10  # the lightest row may stand for this many, and weights still be taken for counts


@dataclass(frozen=True)
class ValidationFile:
    """A part of the holdout that is also scored by itself."""

    name: str
    rows: range  # among the user's rows
    lacking: list[str]  # the features that it does not have

    def part_of(self, holdout: Table) -> Table:
        return holdout.take_rows(
            np.flatnonzero((holdout.rows >= self.rows.start) & (holdout.rows < self.rows.stop))
        )


@dataclass(eq=False)
class Plan:
    """A chain, a model and the rows of every split. Workers receive this and little else."""

    chain: Chain
    run: Context
    protocol: Protocol
    development: Table  # the rows that the final subset is chosen on
    holdout: Table | None
    table: Table  # the rows that ``splits`` divide
    splits: list[tuple[int, Split]]  # (repeat, split); the holdout itself if there are no folds
    notes: list[str]
    excluded: dict[str, str] = field(default_factory=dict)  # columns that are no features after all, and why
    sizes: list[int] = field(default_factory=list)  # those of the size curve, once the final fit has set them
    tree_sizes: list[int] = field(default_factory=list)  # the fewer that a fold scores if it chooses trees
    validation: list[ValidationFile] = field(default_factory=list)
    trees: Chain | None = None  # under model: auto, the chain to use where boosted trees are chosen
    fold_labels: np.ndarray | None = (
        None  # for each of the user's rows: the name of the fold that holds it out
    )

    @property
    def model(self) -> Model:
        return self.run.model_for(None, self.table)

    @cached_property
    def metric(self) -> Metric:
        return self.run.metric_for(None, self.table)

    @cached_property
    def metrics(self) -> list[Metric]:
        """The run's metric, and then the usual ones that the model can serve."""
        task = self.table.task
        usual = [get_metric(name, task) for name in task.usual_metrics if name != self.metric.name]
        return [self.metric, *(m for m in usual if self.model.has_probabilities or not m.needs_probabilities)]

    @cached_property
    def linear(self) -> "Plan":
        """Under model: auto, the plan where the linear model is chosen."""
        return replace(self, trees=None)

    @cached_property
    def boosted(self) -> "Plan":
        """Under model: auto, the plan where boosted trees are chosen."""
        assert self.trees is not None
        plan = replace(
            self, chain=self.trees, run=self.run.with_model(BOOSTER), trees=None, sizes=self.tree_sizes
        )
        plan.model.check(self.table, self.metric)
        return plan

    @property
    def n_rows(self) -> int:
        """The rows in use, the holdout's included."""
        return self.development.n_rows + (self.holdout.n_rows if self.holdout else 0)

    @property
    def n_groups(self) -> int | None:
        groups = [
            part.groups for part in (self.development, self.holdout) if part and part.groups is not None
        ]
        return None if self.development.groups is None else len(np.unique(np.concatenate(groups)))

    @property
    def holdout_only(self) -> bool:
        return self.holdout is not None and self.table is not self.development

    @property
    def baselines(self) -> list[str]:
        has_keep = self.table.schema.keep.any()
        asked = [name for name in self.protocol.baselines if name != "keep_only"]
        return list(dict.fromkeys([*asked, *["keep_only"] * int(has_keep)]))

    @cached_property
    def serial_within_groups(self) -> bool:
        return is_serial_within_groups(self.table)

    @cached_property
    def group_traits(self) -> bool:
        """Whether whole groups are to be exchanged under the null hypothesis, even if their target varies."""
        return has_group_traits(self.table)

    def fit_seconds(self, permuted: bool = False) -> float:
        """Rough time of one fit of the chain and the model, on the real or a permuted target, from shapes alone."""
        if (
            self.trees is not None
        ):  # the choice takes at most another linear fit, and one of a library's model
            return 2 * self.linear.fit_seconds(permuted) + library_seconds(self.development)
        table = self.development
        efforts = self.chain.efforts(table, self.run, permuted)
        kept = self.chain.most_kept(table.n_features) if len(efforts) == len(self.chain.stages) else 1
        grid = np.prod([len(values) for values in self.model.tune.values()]) * 5 if self.model.tune else 0
        model = fit_seconds(self.model, table, kept)
        return float(sum(efforts) + (1 + grid) * model)

    def context(self, threads: int, final: bool = False) -> Context:
        """The context of one fit. Only the final one reports its own progress."""
        return replace(
            self.run, n_jobs=threads, final=final, progress=self.run.progress if final else Progress()
        )

    def folds_digest(self) -> str | None:
        digest = hashlib.sha256()
        for _, split in self.splits:
            for side in split:
                digest.update(self.table.rows[side].astype("<i8").tobytes() + b"|")
        return digest.hexdigest()[:16] if self.splits else None

    def describe(self) -> str | None:
        """How the score is held out, in words."""
        if self.holdout_only and self.holdout:
            return f"a holdout of {counted(self.holdout.n_rows, 'row')}"
        if not self.splits:
            return None
        repeats = self.protocol.repeats
        text = f"{len(self.splits) // repeats} nested folds"
        if repeats > 1:
            text = f"{repeats} x {text}"
        if self.table.time is not None:
            text += " in time order"
        return text if self.table.groups is None else f"{text}, groups kept whole"

    def __getstate__(self) -> dict[str, object]:
        own = {name: value for name, value in vars(self).items() if name not in ("linear", "boosted")}
        return own | {"run": replace(self.run, progress=Progress())}


def make_plan(
    chain: Chain,
    table: Table,
    protocol: Protocol,
    run: Context,
    clues: Clues | None = None,
    trees: Chain | None = None,
) -> Plan:
    """Find the rows that belong together, split the rows, and refuse whatever could be known to fail later.

    Under ``model: auto``, ``trees`` replaces ``chain`` where boosted trees are chosen.
    """
    is_auto = run.model_for(None, table).name == "auto"
    if is_auto and run.model not in ("auto", {"name": "auto"}):
        raise UserError("model: auto takes no parameters. Name the model that they are for.")
    if is_auto:
        run, is_auto = run.with_model(None), table.task.name in MODELS[BOOSTER].classes
    protocol.check(table)
    chain.validate()
    # Rows that the user holds out have no say in the weights' scale, or in which rows belong together.
    given = isinstance(protocol.holdout, np.ndarray)
    training = ~np.asarray(protocol.holdout)[table.rows] if given else np.ones(table.n_rows, dtype=bool)
    table, notes = _on_one_scale(chain.with_metric_columns(chain.constrain(table), run.metric), training)
    clues, labels = clues or Clues(), None
    excluded = {name: "listed in data.drop" for name in clues.read_though_dropped if name in table.names}
    if protocol.outer.column is not None:
        name, protocol, labels = folds_from_column(table, protocol)
        excluded[name] = "it gives the folds"
    elif protocol.outer.by_group and table.groups is not None and table.group_labels is not None:
        labels = np.full(table.store.shape[0], None)
        labels[table.rows] = table.group_labels[table.groups]
    table = without(table, excluded)
    found, codes = (
        find_training_groups(table, training, clues) if protocol.finds_groups(table) else (None, None)
    )
    if codes is not None:
        table = table.changed(groups=codes, groups_found=True)
    if found:
        table = without(table, found.columns)
        excluded, notes = excluded | found.columns, [found.note(), *notes]
    try:
        protocol.check(table)
        plan = _split(chain, table, protocol, run, notes, codes is not None and not found)
    except UserError as error:
        if found and ("group" in str(error) or "independent" in str(error)):
            raise UserError(f"{error} {found.note()}") from None
        raise
    return replace(plan, excluded=excluded, fold_labels=labels, trees=(trees or chain) if is_auto else None)


def _split(
    chain: Chain, table: Table, protocol: Protocol, run: Context, notes: list[str], ungrouped: bool
) -> Plan:
    """``ungrouped`` says that the table's groups were found only with the holdout's rows."""
    split = protocol.holdout_split(table)
    table = table.changed(task=table.task.trained_on(table.y if split is None else table.y[split[0]]))
    development, holdout = table, None
    if split is not None:
        development, holdout = table.take_rows(split[0]), table.take_rows(split[1])
        if ungrouped:
            development = development.changed(groups=None, groups_found=False)
        asked = protocol.holdout
        if isinstance(asked, float) and not 2 / 3 < holdout.n_rows / table.n_rows / asked < 1.5:
            share = f"{holdout.n_rows / table.n_rows:.0%} of the rows, not {asked:.0%}"
            notes.append(f"The holdout has {share}, as it takes whole groups and times.")
        unused = table.n_rows - sum(map(len, split))
        if unused:
            notes.append(f"{counted(unused, 'row')} at the holdout's border are used on neither side of it.")
    if protocol.outer.count == 0:
        plan = Plan(chain, run, protocol, development, holdout, table, [(0, split)] if split else [], notes)
    else:
        protocol.check_own_splits(development, run.metric_for(None, table))
        splits = protocol.outer_splits(development)
        notes += protocol.notes(development, splits)
        plan = Plan(chain, run, protocol, development, holdout, development, splits, notes)
    unused_text = table.names[table.schema.keep & (table.schema.kinds == Kind.TEXT)].tolist()
    if unused_text:
        notes.append(
            f"keep has {listing(unused_text)}: identifiers or free text, which the model cannot use."
        )
    notes += keep_notes(plan.model, table) + plan.model.level_notes(table)
    plan.model.check(table, plan.metric)
    check_metric(plan.metric, table)
    fewest = min((len(train) for _, (train, _) in plan.splits), default=None)
    chain.check(development, replace(run, fewest_rows=fewest))
    return plan


def _on_one_scale(table: Table, training: np.ndarray) -> tuple[Table, list[str]]:
    """Only the weights' ratios may matter, but a penalised model feels their total.

    Weights in whole ratios become the smallest such counts of rows. Others get a mean of 1.
    """
    if table.weights is None or table.task.weights_have_a_unit or not training.any():
        return table, []
    ratios = table.weights[training] / table.weights[training].min()
    multiples = (ratios * lightest for lightest in range(1, _MOST_COUNTS + 1))
    counts = next((found for found in multiples if np.abs(found - found.round()).max() < 1e-6), None)
    own = ratios / ratios.mean() if counts is None else counts.round()
    weights = table.weights * (own.min() / table.weights[training].min())
    weights[training] = own
    if np.allclose(weights, table.weights, rtol=1e-9, atol=0):
        return table, []
    scale = "a mean of 1" if counts is None else "the smallest whole counts of rows"
    return table.changed(weights=weights), [f"Weights were rescaled to {scale}: only their ratios matter."]
