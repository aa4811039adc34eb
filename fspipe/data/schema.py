"""What is known about each feature apart from its values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

from fspipe.runtime.errors import UserError
from fspipe.runtime.names import match_columns


class Kind(IntEnum):
    NUMERIC = 0
    DATE = 1  # held as days since 1970, and used as a number
    CATEGORICAL = 2  # held as level codes
    TEXT = 3  # held as level codes, but so varied that no model is given it


@dataclass(frozen=True)
class Units:
    """What a stage chooses among: each feature alone or with its feature group. ``keep`` is in none."""

    of_feature: np.ndarray  # the unit of each feature, or -1; units are numbered in name order
    count: int

    def mask(self, units: Sequence[int] | np.ndarray) -> np.ndarray:
        """Per feature: whether it is in one of ``units``, or in ``keep``."""
        chosen = np.zeros(self.count + 1, dtype=bool)
        chosen[np.asarray(units, dtype=np.intp)] = chosen[-1] = True
        return chosen[self.of_feature]

    def reduce(self, values: np.ndarray, how: np.ufunc = np.fmax) -> np.ndarray:
        """Combine per-feature values into per-unit values."""
        if self.count == len(values):
            return values
        order = np.argsort(self.of_feature, kind="stable")
        return how.reduceat(values[order], np.searchsorted(self.of_feature[order], np.arange(self.count)))

    def spread(self, values: np.ndarray, kept: Any = np.nan) -> np.ndarray:
        """Per-unit values as per-feature values, with ``kept`` for the features in ``keep``."""
        return np.append(values, kept)[self.of_feature]


@dataclass(frozen=True)
class Schema:
    """Parallel arrays with one entry a feature, in natural order of the names."""

    names: np.ndarray
    kinds: np.ndarray
    levels: np.ndarray  # the labels behind a feature's codes, or None
    position: np.ndarray  # the column's place in the user's table
    keep: np.ndarray
    bundle: np.ndarray  # equal for the members of a feature group: the position of its first member
    prices: np.ndarray  # features x cost items: the item's cost where the feature incurs it
    # Every feature of the user's table in its order, whatever has been selected since. By default, these.
    all_names: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=str))

    def __post_init__(self) -> None:
        if not len(self.all_names):
            object.__setattr__(self, "all_names", self.names[np.argsort(self.position)].astype(str))

    def take(self, features: np.ndarray) -> "Schema":
        return Schema(
            **{name: getattr(self, name)[features] for name in _PER_FEATURE}, all_names=self.all_names
        )

    def with_levels(self, labels: Mapping[int, np.ndarray | None]) -> "Schema":
        """This schema with some features as categoricals of the given labels, or with None as numbers."""
        kinds, levels = self.kinds.copy(), self.levels.copy()
        for j, found in labels.items():
            kinds[j], levels[j] = Kind.NUMERIC if found is None else Kind.CATEGORICAL, found
        return replace(self, kinds=kinds, levels=levels)

    @cached_property
    def categorical(self) -> np.ndarray:
        """Per feature: whether its values are level codes."""
        return self.kinds >= Kind.CATEGORICAL.value

    @cached_property
    def n_levels(self) -> np.ndarray:
        """For each categorical, the number of levels that a model can be given."""
        coded = np.flatnonzero(self.categorical)
        return np.array(
            [0 if self.kinds[j] == Kind.TEXT else len(self.levels[j]) for j in coded], dtype=np.intp
        )

    @cached_property
    def units(self) -> Units:
        free = ~self.keep
        if free.all() and (self.bundle == self.position).all():
            return Units(np.arange(len(free)), len(free))
        _, first, inverse = np.unique(self.bundle[free], return_index=True, return_inverse=True)
        of_feature = np.full(len(free), -1)
        of_feature[free] = np.argsort(np.argsort(first))[inverse]
        return Units(of_feature, len(first))

    def cost(self, mask: np.ndarray) -> float:
        """What the masked features cost, paying for each item once."""
        return float(self.prices[mask].max(axis=0, initial=0.0).sum())

    def find(self, columns: Sequence[Any], setting: str) -> np.ndarray:
        """Mask of the features given by name, glob or, failing those, position."""
        names, columns = self.names.tolist(), [columns] if isinstance(columns, str) else columns
        by_position = dict(zip(self.position.tolist(), names, strict=True))
        wanted = [c if isinstance(c, bool) or str(c) in names else by_position.get(c, c) for c in columns]
        found = set(match_columns(wanted, names, setting))
        return np.array([name in found for name in names], dtype=bool)

    def constrained(
        self,
        keep: Sequence[Any] | None,
        feature_groups: Mapping[str, Sequence[Any]] | None,
        costs: Mapping[str, Mapping[str, Any]] | None,
    ) -> "Schema":
        """This schema with more features kept, grouped or priced."""
        bundle = self.bundle.copy()
        grouped = np.zeros(len(bundle), dtype=bool)
        for label, columns in (feature_groups or {}).items():
            members = self.find(columns, f"feature_groups.{label}")
            if (members & grouped).any():
                name = self.names[members & grouped][0]
                raise UserError(
                    f"feature_groups: '{name}' is in two groups. Merge them or remove it from one."
                )
            grouped |= members
            bundle[members] = self.position[members.argmax()]
        kept = self.keep | self.find([] if keep is None else keep, "keep")
        prices = self.prices
        if costs:
            prices = np.column_stack([self._price(label, item) for label, item in costs.items()])
        return replace(self, keep=np.isin(bundle, bundle[kept]), bundle=bundle, prices=prices)

    def _price(self, label: str, item: Mapping[str, Any]) -> np.ndarray:
        if set(item) != {"columns", "cost"} or not isinstance(item["cost"], int | float) or item["cost"] < 0:
            raise UserError(f"costs.{label} should look like {{columns: [a, b], cost: 5}}, but it is {item}.")
        return self.find(item["columns"], f"costs.{label}.columns") * float(item["cost"])


_PER_FEATURE = [item.name for item in fields(Schema) if item.name != "all_names"]
