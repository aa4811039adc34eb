"""How long work reports its progress, without knowing who is watching."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    """Shows nothing. The terminal subclasses it."""

    @contextmanager
    def task(self, label: str, total: int | None) -> Iterator[Callable[[int], None]]:
        """Track ``total`` steps, or an unknown number. Call the yielded function with the steps just done."""
        yield lambda steps: None
