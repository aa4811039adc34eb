"""What a stage returns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np


@dataclass
class Selection:
    """A stage's verdict. Arrays have one entry for each feature that entered the stage."""

    kept: np.ndarray
    # Why the feature with this index was dropped. A function, since most fits never need the words.
    reason: Callable[[int], str] = lambda feature: "not selected"
    scores: np.ndarray | None = None  # higher is better, unless ``priority`` orders the features
    priority: np.ndarray | None = None  # what to rank by, where scores are not comparable between features
    p_values: np.ndarray | None = None
    p_adjusted: np.ndarray | None = None
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)  # more for stages/<label>.csv
    # Records for stages/<label>.<key>.csv. "path" is a search's best at each size: size, inner_score,
    # inner_score_se, cost, features (a list of names). "penalty_path" is a penalised model's: penalty,
    # feature, coefficient, inner_score, chosen.
    tables: Mapping[str, Sequence[Mapping[str, Any]]] = field(default_factory=dict)
    facts: Mapping[str, Any] = field(default_factory=dict)  # plain values for summary.json, such as "engine"
    notes: Sequence[str] = ()  # sentences that the user should see
    steps: Sequence["Step"] = ()  # a chain's stages
    subsets: Sequence[tuple[int, ...]] = ()  # a search's best at each size, as numbers of the table's units

    @property
    def merit(self) -> np.ndarray | None:
        """What the stage ranked by, if it ranked."""
        return self.scores if self.priority is None else self.priority


@dataclass
class Step:
    """One stage of a fitted chain."""

    label: str
    method: str
    entered: np.ndarray  # indices into the chain's features
    selection: Selection
    seconds: float


class Reasons(Mapping[str, str]):
    """Dropped feature -> why. Worded when read, as that can cost more than the selection did."""

    def __init__(self, names: np.ndarray, features: np.ndarray, reason: Callable[[int], str]) -> None:
        self._dropped, self._reason = (names, features), reason

    @cached_property
    def _features(self) -> dict[str, int]:
        return dict(zip(*(array.tolist() for array in self._dropped), strict=True))  # type: ignore[arg-type]

    def __getitem__(self, name: str) -> str:
        return self._reason(self._features[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._features)

    def __len__(self) -> int:
        return len(self._features)

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)
