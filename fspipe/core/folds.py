"""A ``folds`` setting in any of its forms, read once."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fspipe.runtime.errors import UserError

# A count; {n: 5, shuffle: false}; 0 for the training score; groups; {column: NAME}; a scikit-learn splitter; or
# a list of splits, which number the rows of the user's whole table.
FoldsSpec = Any
Split = tuple[np.ndarray, np.ndarray]  # training and test rows, as positions in the table that was split


@dataclass(frozen=True)
class Folds:
    """How rows are divided. ``count`` is None unless fspipe itself draws the folds."""

    count: int | None = None
    shuffle: bool = True
    by_group: bool = False  # leave one group out at a time
    column: str | None = None  # leave out each value of this column in turn
    splitter: Any = None
    listed: Any = None  # pairs of training and test rows of the user's table
    horizon: int | str | None = None  # with time: the length of each test block
    window: int | str | None = None  # with time: the length of each training block

    @classmethod
    def of(cls, spec: FoldsSpec, where: str = "folds") -> "Folds":
        if isinstance(spec, Folds):
            return spec
        if isinstance(spec, list | tuple):
            return cls(listed=spec)
        if isinstance(spec, str) and spec == "groups":
            return cls(by_group=True)
        if hasattr(spec, "split") and not isinstance(spec, str):
            return cls(splitter=spec)
        settings = spec if isinstance(spec, Mapping) else {"n": spec}
        if settings.keys() == {"column"}:
            return cls(column=str(settings["column"]))
        count = settings.get("n", 5)
        if (
            settings.keys() - {"n", "shuffle"}
            or not isinstance(count, int | np.integer)
            or count < 0
            or count == 1
        ):
            raise UserError(
                f"{where} should be a count of 2 or more, {{n: 5, shuffle: false}}, {{column: NAME}}, groups or 0, "
                f"but it is {spec!r}."
            )
        return cls(int(count), bool(settings.get("shuffle", True)))
