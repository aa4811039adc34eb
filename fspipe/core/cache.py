"""How costly work is offered for reuse, without knowing whether anything keeps it."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from fspipe.data.table import Table

T = TypeVar("T")


class Cache:
    """Keeps nothing. A tracked study's cache subclasses it."""

    @property
    def reused(self) -> bool:
        """Whether this process was spared some work by another run."""
        return False

    def reuse(
        self,
        subject: Hashable,
        tables: tuple[Table, ...],
        run: Any,
        compute: Callable[[Any], T],
    ) -> T:
        """``compute(run)``, which follows from ``subject`` (a stage or a name), the tables and the Context alone."""
        return compute(run)

    def journal(self, stage: Any, scorer: Any) -> Callable[..., np.ndarray]:
        """``scorer.score`` for one search, which must ask for the same subsets whenever it is run again."""
        return scorer.score
