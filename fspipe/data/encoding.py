"""Features to a numeric matrix: imputing, one-hot coding and scaling, learnt from training rows alone."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Protocol, Self

import numpy as np
from scipy import sparse

from fspipe.data.schema import Kind, Schema
from fspipe.kernels.statistics.columns import Profile
from fspipe.runtime.errors import UserError
from fspipe.runtime.memory import require_memory

# standard: imputed and scaled. filled: imputed only. missing: missing numbers stay NaN.
Form = Literal["standard", "filled", "missing"]
MAX_LEVELS = 50_000  # of one categorical; more are refused
_COPIES = 4  # of its input, that an estimator may make
MISSING_LEVEL = -1.0  # a missing value in a categorical is a level of its own
NO_LEVEL = -2.0  # matches no row, so the column is all zeros


class RawValues(Protocol):
    """What an encoding reads of a ``Table``."""

    schema: Schema

    @property
    def n_rows(self) -> int: ...
    @property
    def has_many_levels(self) -> bool: ...
    def blocks(self) -> Iterator[tuple[slice, np.ndarray]]: ...
    def column(self, feature: int | np.integer) -> np.ndarray: ...
    def stored(self) -> Any: ...
    def select(self, mask: np.ndarray) -> Self: ...


@dataclass(frozen=True)
class Encoding:
    """Each feature owns a block of one or more adjacent columns. Arrays have one entry a column.

    A number is imputed with its mean. A categorical has an unscaled indicator for each of its levels, or one
    indicator for two levels. A level that the training rows lack is all zeros.
    """

    feature: np.ndarray
    level: np.ndarray  # the code that an indicator stands for; NaN for a number
    mean: np.ndarray
    scale: np.ndarray
    empty: np.ndarray  # no training row had a value

    @classmethod
    def fit(cls, table: RawValues, seen: Profile, weights: np.ndarray) -> Encoding:
        check_levels(table.schema)
        mean, empty = seen.mean.copy(), seen.n_seen == 0
        # Missing values will hold the mean, so they count as rows but add no deviation.
        scale = np.sqrt(np.where(seen.squares > 0, seen.squares / weights.sum(), 1.0))
        coded = np.flatnonzero(table.schema.categorical)
        if not len(coded):
            return cls(np.arange(len(mean)), np.full(len(mean), np.nan), mean, scale, empty)
        mean[coded], scale[coded] = 0.0, 1.0
        levels = [np.array([np.nan])] * len(mean)
        for j in coded:
            levels[j] = _indicator_levels(table, j, weights)
        feature = np.repeat(np.arange(len(mean)), [len(block) for block in levels])
        return cls(feature, np.concatenate(levels), mean[feature], scale[feature], empty[feature])

    @cached_property
    def starts(self) -> np.ndarray:
        """Feature j owns columns ``starts[j]:starts[j + 1]``."""
        return np.searchsorted(self.feature, np.arange(self.feature.max(initial=-1) + 2))

    def columns(self, features: np.ndarray) -> np.ndarray:
        """The columns of some features, given as a mask or as ascending indices."""
        chosen = np.zeros(len(self.starts) - 1, dtype=bool)
        chosen[features] = True
        return np.flatnonzero(chosen[self.feature])

    def take(self, features: np.ndarray) -> Encoding:
        """The encoding of the features with these ascending indices."""
        at = self.columns(features)
        return Encoding(
            np.searchsorted(features, self.feature[at]),
            self.level[at],
            self.mean[at],
            self.scale[at],
            self.empty[at],
        )

    def per_feature(self, values: np.ndarray, how: np.ufunc = np.add) -> np.ndarray:
        """Combine per-column values, along the last axis, into per-feature values."""
        return how.reduceat(values, self.starts[:-1], axis=-1)

    def transform(self, table: RawValues, form: Form = "standard") -> np.ndarray:
        """A dense, column-major matrix for any rows of the same features."""
        shape = (table.n_rows, len(self.feature))
        copies, fix = 1, "Put a filter with a k before this stage, or set its max_rows."
        if table.has_many_levels:
            copies, name = _COPIES, table.schema.names[np.diff(self.starts).argmax()]
            fix = (
                f"Each level of '{name}' is a column. Drop it, or use a linear model, boosting or the lasso."
            )
        require_memory(
            8.0 * copies * shape[0] * shape[1], f"Encoding {shape[0]:,} rows into {shape[1]:,} columns", fix
        )
        out = np.empty(shape, order="F")
        for part, values in table.blocks():
            first = part.start
            for j in [*(first + np.flatnonzero(table.schema.categorical[part])), part.stop]:
                at = slice(self.starts[first], self.starts[j])  # the numbers before this categorical
                self._encode_numbers(values[:, first - part.start : j - part.start], at, form, out[:, at])
                if j < part.stop:
                    places, first = self.places(values[:, j - part.start], j), j + 1
                    indicators = out[:, self.starts[j] : self.starts[first]]
                    np.equal(places[:, None], np.arange(indicators.shape[1]), out=indicators)
        return out

    def transform_sparse(
        self, table: RawValues, form: Form = "standard", centred: bool = False
    ) -> sparse.csr_matrix:
        """As ``transform``. Unless they are ``centred``, numbers that are zero stay zero."""
        numeric = np.flatnonzero(np.isnan(self.level))
        numbers = table.select(~table.schema.categorical)
        if centred:
            out = sparse.csr_matrix(self.take(self.feature[numeric]).transform(numbers, form))
        else:
            out = sparse.csr_matrix(numbers.stored(), copy=True)
            if form != "missing":
                out.data = np.where(np.isnan(out.data), self.mean[numeric][out.indices], out.data)
            if form == "standard":
                out.data /= self.scale[numeric][out.indices]
        if len(numeric) == len(self.feature):
            return out
        cells = out.tocoo()
        parts = [(cells.data, cells.row, numeric[cells.col])]
        for j in np.flatnonzero(table.schema.categorical):
            places = self.places(table.column(j), j)
            rows = np.flatnonzero(places >= 0)
            parts.append((np.ones(len(rows)), rows, self.starts[j] + places[rows]))
        data, rows, columns = map(np.concatenate, zip(*parts, strict=True))
        return sparse.csr_matrix((data, (rows, columns)), shape=(table.n_rows, len(self.feature)))

    def places(self, codes: np.ndarray, feature: int | np.integer) -> np.ndarray:
        """For each row, which of a categorical's indicators is 1, counting from its first; -1 for none."""
        levels = self.level[self.starts[feature] : self.starts[feature + 1]]
        codes = np.nan_to_num(codes, nan=MISSING_LEVEL)
        found = np.searchsorted(levels, codes).clip(max=len(levels) - 1)
        return np.where(levels[found] == codes, found, -1)

    def _encode_numbers(self, values: np.ndarray, at: slice, form: Form, out: np.ndarray) -> None:
        out[:] = values
        missing = np.isnan(out)
        if missing.any():
            # Even models that take missing values may fail on a column of nothing else, which has a mean of 0 here.
            np.copyto(out, self.mean[at], where=missing if form != "missing" else missing & self.empty[at])
        if form == "standard":
            out -= self.mean[at]
            out /= self.scale[at]


def check_levels(schema: Schema) -> None:
    """Refuse a categorical of more levels than a model is given."""
    for j in np.flatnonzero(schema.kinds == Kind.CATEGORICAL.value):
        if len(schema.levels[j]) > MAX_LEVELS:
            raise UserError(
                f"Column '{schema.names[j]}' has {len(schema.levels[j]):,} levels, and a model takes at most "
                f"{MAX_LEVELS:,}. Merge its rare levels, name it in data.group_by if it identifies subjects, "
                "or list it in data.drop."
            )


def expected_width(schema: Schema) -> int:
    """About how many columns the features are encoded into, without a look at their values."""
    counts = map(len, schema.levels[schema.kinds == Kind.CATEGORICAL.value])
    return len(schema.kinds) + sum(count - 1 for count in counts if count > 2)


def _indicator_levels(table: RawValues, feature: np.integer, weights: np.ndarray) -> np.ndarray:
    if table.schema.kinds[feature] == Kind.TEXT:
        return np.array([NO_LEVEL])
    codes = np.nan_to_num(table.column(feature), nan=MISSING_LEVEL).astype(np.intp)
    counts = np.bincount(codes + 1, weights)
    commonest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    if len(commonest) == 1:
        return np.array([NO_LEVEL])
    # Of two levels the rarer gets the indicator, so that an unseen level counts as the usual one.
    return np.sort(commonest[1:] if len(commonest) == 2 else commonest) - 1.0
