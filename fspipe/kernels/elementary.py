"""The exponential, to about 14 digits. Unlike the library's it vectorises, which halves a logistic search."""

import numpy as np

from fspipe.kernels.inlining import spliced

LARGEST = 600.0  # ``exp`` takes no larger size, which is short of overflow
_LOG_2 = 0.6931471805599453


@spliced
def exp(x: float) -> float:
    """A power of two times a series."""
    k = np.floor(x * (1 / _LOG_2) + 0.5)
    r = x - k * _LOG_2
    tail = 1 / 5040 + r * (1 / 40320 + r * (1 / 362880 + r * (1 / 3628800 + r * (1 / 39916800))))
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720 + r * tail))))))
    return series * np.int64((np.int32(k) + 1023) << 52).view(np.float64)
