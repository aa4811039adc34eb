"""The validated table that stages work on, and its cheap views."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from fspipe.data.encoding import Encoding, Form, expected_width
from fspipe.data.schema import Kind, Schema, Units
from fspipe.data.target import Target
from fspipe.kernels.statistics.columns import Profile, Strip, frozen, profile
from fspipe.runtime.memory import require_memory

T = TypeVar("T")
BLOCK_CELLS = 2**20  # columns are worked on in blocks of this many values
DENSE_CELLS = 2**24  # up to this many values, a view holds its own dense copy
_DENSE_LEVELS = 128
# A kept column of 3 to this many whole numbers is a categorical, if each has this many rows on average.
FEW_NUMBERS, ROWS_A_NUMBER = 20, 3
_MICROSECONDS_A_DAY = 86400e6


@dataclass(frozen=True)
class Gap:
    """What is left out between training and testing: rows, and a span in the units of ``Table.time``."""

    rows: int = 0
    span: float = 0.0


@dataclass(eq=False, repr=False)
class Table:
    """Features in natural order of their names, with the target and the study design.

    Views share one store of values and copy from it on demand. Nothing that a table returns may be
    written to: other stages and other permutations read the same arrays.
    """

    store: Any  # floats, column-major or CSC: numbers, days or level codes, with NaN where missing
    rows: np.ndarray  # this view's rows of the store, which are also their places in the user's table
    features: np.ndarray  # this view's columns of the store
    schema: Schema
    y: np.ndarray  # floats or class codes; zeros if a target-free stage was given no target
    task: Target
    weights: np.ndarray | None = None  # all above 0
    groups: np.ndarray | None = None  # integer codes
    time: np.ndarray | None = None  # floats; seconds if the user gave dates
    dated: bool = False  # whether the user gave dates
    groups_found: bool = False  # whether fspipe found the groups, and the user declared none
    group_labels: np.ndarray | None = None  # the user's value for each code of ``groups``
    extra: Mapping[str, np.ndarray] = field(default_factory=dict)  # columns that metrics read, by name
    gap: Gap = Gap()
    family: int | None = None  # how many features reached the first stage to use the target, once one has
    merit: np.ndarray | None = None  # per feature: what the latest stage to score them ranked by
    # By column of the store: the numbers that are read as level codes 0, 1, ... The store itself is unchanged.
    recoded: Mapping[int, np.ndarray] = field(default_factory=dict)
    _memo: dict[Hashable, Any] = field(default_factory=dict)
    _parent: tuple[dict[Hashable, Any], np.ndarray] | None = None

    @property
    def n_rows(self) -> int:
        return len(self.rows)

    @property
    def n_features(self) -> int:
        return len(self.features)

    @property
    def n_bytes(self) -> int:
        """The size of the store."""
        return 12 * self.store.nnz if sparse.issparse(self.store) else self.store.nbytes

    @property
    def names(self) -> np.ndarray:
        return self.schema.names

    @property
    def units(self) -> Units:
        return self.schema.units

    @property
    def is_sparse(self) -> bool:
        """Whether the values are sparse and still too many to hold densely."""
        return sparse.issparse(self.store) and self.n_rows * self.n_features > DENSE_CELLS

    @property
    def has_many_levels(self) -> bool:
        """Whether indicators would make up most of the encoded matrix, and make it large."""
        return self.width > 3 * self.n_features + _DENSE_LEVELS and self.n_rows * self.width > BLOCK_CELLS

    @property
    def encodes_sparsely(self) -> bool:
        """Whether ``matrix`` is to be avoided, in favour of ``encoding.transform_sparse``."""
        return self.is_sparse or self.has_many_levels

    def memo(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Compute once for these rows, features and weights. The result must not depend on the target."""
        if key not in self._memo:
            self._memo[key] = compute()
        return self._memo[key]

    # Views

    def changed(self, **changes: Any) -> Table:
        """A copy with other fields. It shares the memo unless values, weights or schema could differ."""
        other = object.__new__(Table)
        other.__dict__ = self.__dict__ | changes
        if "store" in changes and "recoded" not in changes:
            other.recoded = {}
        if not changes.keys() <= {"y", "family", "merit"}:
            other._memo, other._parent = {}, None
        return other

    def take_rows(self, rows: np.ndarray) -> Table:
        """A view of some rows. Its encoding is learnt anew, from those rows."""
        per_row = {name: getattr(self, name) for name in ("rows", "y", "weights", "groups", "time")}
        extra = {name: values[rows] for name, values in self.extra.items()}
        return self.changed(extra=extra, **{name: v[rows] for name, v in per_row.items() if v is not None})

    def select(self, mask: np.ndarray, remember: bool = False) -> Table:
        """A view of the masked features. With ``remember``, asking again gives a view with the same memo."""
        at = np.flatnonzero(mask)
        if len(at) == self.n_features:
            return self

        def view() -> Table:
            return self.changed(features=self.features[at], schema=self.schema.take(at))

        # Only a copy of a remembered view points back here: a cycle would keep both tables' matrices alive.
        other = self.memo(at.tobytes(), view).changed(y=self.y, family=self.family) if remember else view()
        other._parent, other.merit = (self._memo, at), None if self.merit is None else self.merit[at]
        return other

    def without(self, names: Collection[str]) -> Table:
        """This table as if the user's had never had these features, so that positions do not count them."""
        table = self.select(~np.isin(self.names, list(names)))
        others = self.schema.all_names[~np.isin(self.schema.all_names, list(names))]
        return table.changed(schema=replace(table.schema, all_names=others))

    def constrained(self, keep: Any, feature_groups: Any = None, costs: Any = None) -> Table:
        """This table with more features kept, grouped or priced.

        A kept column of a few whole numbers, such as batch 1 to 6, becomes a categorical. That is decided on
        all the store's rows, so that every view of them agrees.
        """
        schema, recoded = self.schema.constrained(keep, feature_groups, costs), dict(self.recoded)
        labels = {}
        for j in np.flatnonzero(schema.keep & ~self.schema.keep & (schema.kinds == Kind.NUMERIC)).tolist():
            numbers = _few_whole_numbers(self.store, self.features[j])
            if numbers is not None:
                recoded[int(self.features[j])] = numbers
                labels[j] = np.array([str(int(number)) for number in numbers], dtype=object)
        return self.changed(schema=schema.with_levels(labels), recoded=recoded)

    def as_given(self) -> Table:
        """This table with the numbers that ``constrained`` made categories as numbers again."""
        numeric = np.flatnonzero(np.isin(self.features, list(self.recoded))).tolist()
        return (
            self.changed(schema=self.schema.with_levels(dict.fromkeys(numeric)), recoded={})
            if numeric
            else self
        )

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_memo": {}, "_parent": None}

    # Raw values

    @property
    def values(self) -> np.ndarray:
        """All raw values, dense and column-major. Where one column at a time will do, use ``blocks``."""
        return self.memo("values", self._all_values)

    def blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Raw values as dense blocks of adjacent features, so that memory stays bounded."""
        width = max(1, BLOCK_CELLS // self.n_rows)
        held = self.n_rows * self.n_features <= DENSE_CELLS or "values" in self._memo
        for start in range(0, self.n_features, width):
            part = slice(start, min(start + width, self.n_features))
            yield part, self.values[:, part] if held else self._read(part)

    def column(self, feature: int | np.integer) -> np.ndarray:
        """One feature's raw values."""
        if "values" in self._memo:
            return self.values[:, feature]
        return self._read(slice(feature, feature + 1))[:, 0]

    def stored(self, part: slice = slice(None)) -> Any:
        """Raw values as they are stored: sparse if the input was."""
        features = self.features[part]
        values = self._from_store(features)
        coded = np.flatnonzero(np.isin(features, list(self.recoded))) if self.recoded else ()
        if len(coded) and sparse.issparse(values):
            values = values.copy()
            values.sum_duplicates()
        elif len(coded) and np.may_share_memory(values, self.store):
            values = values.copy(order="F")
        for j in coded:
            cells = values.data[slice(*values.indptr[j : j + 2])] if sparse.issparse(values) else values[:, j]
            codes = pd.Index(self.recoded[features[j]]).get_indexer(cells)
            cells[:] = np.where(codes < 0, np.nan, codes)
        return values

    def _from_store(self, features: np.ndarray) -> Any:
        all_rows = self.n_rows == self.store.shape[0] and _consecutive(self.rows)
        if all_rows and _consecutive(features):
            whole = len(features) == self.store.shape[1]
            return self.store if whole else self.store[:, features[0] : features[-1] + 1]
        if sparse.issparse(self.store):
            return self.store[:, features] if all_rows else self.store[:, features][self.rows]
        if self.n_rows < 1000:
            return self.store.T[features[:, None], self.rows].T
        out = np.empty((self.n_rows, len(features)), order="F")
        for j, feature in enumerate(features):
            self.store[:, feature].take(self.rows, out=out[:, j], mode="clip")
        return out

    def _read(self, part: slice) -> np.ndarray:
        values = self.stored(part)
        if sparse.issparse(values):
            return values.toarray(order="F")
        # Numba would compile each kernel again for a read-only array, such as a view of a DataFrame.
        return np.asarray(values) if values.flags.writeable else np.array(values, order="F")

    def _all_values(self) -> np.ndarray:
        if self._parent and "values" in self._parent[0]:
            return self._parent[0]["values"][:, self._parent[1]]
        require_memory(
            8.0 * self.n_rows * self.n_features,
            f"A dense copy of {self.n_rows:,} rows by {self.n_features:,} features",
            "Put a filter with a k before this stage, or set its max_rows.",
        )
        return self._read(slice(None))

    def frame(self) -> pd.DataFrame:
        """The features under their own names, with dates as dates and text as categories."""
        frame = pd.DataFrame(self.values, columns=self.names.tolist(), copy=True)
        for j in np.flatnonzero(self.schema.kinds != Kind.NUMERIC):
            if self.schema.kinds[j] == Kind.DATE:
                # pandas would count nanoseconds, which end in 2262.
                frame.isetitem(j, np.rint(self.column(j) * _MICROSECONDS_A_DAY).astype("datetime64[us]"))
            else:
                codes = np.nan_to_num(self.column(j), nan=-1).astype(np.intp)
                frame.isetitem(j, pd.Categorical.from_codes(codes, self.schema.levels[j]))
        return frame

    @property
    def row_weights(self) -> np.ndarray:
        """The weights, or ones."""
        return self.memo(
            "row_weights", lambda: frozen(np.ones(self.n_rows) if self.weights is None else self.weights)
        )

    def strips(self) -> Iterator[tuple[slice, Strip]]:
        """As ``blocks``, for kernels. Sparse values stay sparse."""
        if sparse.issparse(self.store):
            yield slice(None), self.memo("strip", lambda: Strip.of(self.stored()))
        else:
            yield from ((part, Strip.of(values)) for part, values in self.blocks())

    @property
    def profile(self) -> Profile:
        """Each feature's count, range and moments."""
        return Profile(*self.memo("profile", self._profile))

    def _profile(self) -> np.ndarray:
        if self._parent and "profile" in self._parent[0]:
            return self._parent[0]["profile"].take(self._parent[1], axis=1)
        found = np.empty((len(Profile._fields), self.n_features))
        for part, strip in self.strips():
            found[:, part] = profile(*strip, self.row_weights)
        return found

    # Encoded values

    @property
    def encoding(self) -> Encoding:
        """Imputation, coding and scaling learnt from these rows."""
        return self.memo("encoding", self._fit_encoding)

    @property
    def width(self) -> int:
        """About how many columns ``matrix`` has, without a look at the values."""
        return self.memo("width", lambda: expected_width(self.schema))

    def matrix(self, form: Form = "standard") -> np.ndarray:
        """The encoded features, dense and column-major. ``encoding`` says which columns are whose."""
        return self.memo(form, lambda: self._encode(form))

    def _fit_encoding(self) -> Encoding:
        if self._parent and "encoding" in self._parent[0]:
            return self._parent[0]["encoding"].take(self._parent[1])
        return Encoding.fit(self, self.profile, self.row_weights)

    def _encode(self, form: Form) -> np.ndarray:
        # Also where the parent's matrix serves, since views of this one will need it.
        encoding = self.encoding
        if self._parent and form in self._parent[0]:
            memo, features = self._parent
            return memo[form][:, memo["encoding"].columns(features)]
        return encoding.transform(self, form)


def _few_whole_numbers(store: Any, column: int) -> np.ndarray | None:
    """A column's distinct values, if they are few and whole. Any 0 comes first, so that sparse stays sparse."""
    values = store[:, [column]].toarray().ravel() if sparse.issparse(store) else store[:, column]
    values = values[~np.isnan(values)]
    numbers = pd.unique(values)
    # Of two values, a straight line is the same as categories.
    if not 2 < len(numbers) <= min(FEW_NUMBERS, len(values) / ROWS_A_NUMBER):
        return None
    if (numbers % 1).any() or np.abs(numbers).max() >= 1e15:
        return None
    return numbers[np.lexsort((numbers, numbers != 0))]


def _consecutive(indices: np.ndarray) -> bool:
    return len(indices) > 0 and bool((indices[1:] - indices[:-1] == 1).all())
