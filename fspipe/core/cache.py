"""How costly work is offered for reuse, without knowing whether anything keeps it."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import numpy as np

    from fspipe.core.context import Context
    from fspipe.core.table import Table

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
        run: Context,
        compute: Callable[[Context], T],
        effort: Callable[[], float],
    ) -> T:
        """``compute(run)``, which follows from ``subject`` (a stage or a name), the tables and ``run`` alone.

        ``effort`` gives its rough seconds.
        """
        return compute(run)

    def journal(self, stage: Any, scorer: Any) -> Callable[..., np.ndarray]:
        """``scorer.score`` for one search, which must ask for the same subsets whenever it is run again."""
        return scorer.score
