"""Refusing an allocation that cannot succeed."""

import psutil

from fspipe.runtime.errors import UserError

_ALWAYS_FITS = 2**28


def require_memory(n_bytes: float, what: str, fix: str) -> None:
    """Stop with a message if ``n_bytes`` more would not fit in memory."""
    if n_bytes < _ALWAYS_FITS:
        return
    free = psutil.virtual_memory().available
    if n_bytes > free:
        raise UserError(
            f"{what} needs about {n_bytes / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. {fix}"
        )
