"""Keeping Python's garbage collector out of the way while a table is read."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """pandas makes several objects for each text or sparse column at every step.

    They are freed without the collector, yet on a wide table they set off collections that double the time.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
