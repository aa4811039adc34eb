"""Arrays laid out for vectorised loops."""

import numpy as np
from numba.extending import register_jitable

LANES = 32  # rows are padded to whole turns of those loops


@register_jitable(no_cfunc_wrapper=True)
def aligned(height: int, length: int) -> np.ndarray:
    """Zeros, with each row padded and starting on a cache line: a vector that straddles two is much slower."""
    length = -(-length // LANES) * LANES
    raw = np.zeros(height * length + 8)
    skip = (64 - np.int64(raw.ctypes.data) % 64) // 8
    return raw[skip : skip + height * length].reshape((height, length))
