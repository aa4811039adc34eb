"""The exponential and the logarithm, to about 14 digits. Unlike the library's, they vectorise."""

import numpy as np

from fspipe.kernels.inlining import spliced

LARGEST = 600.0  # ``exp`` takes no larger size, which is short of overflow
_LOG_2 = 0.6931471805599453
_ROOT_HALF = 0x3FE6A09E667F3BCD  # the bits of the square root of a half


@spliced
def exp(x: float) -> float:
    """A power of two times a series."""
    k = np.floor(x * (1 / _LOG_2) + 0.5)
    r = x - k * _LOG_2
    tail = 1 / 5040 + r * (1 / 40320 + r * (1 / 362880 + r * (1 / 3628800 + r * (1 / 39916800))))
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720 + r * tail))))))
    return series * np.int64((np.int32(k) + 1023) << 52).view(np.float64)


@spliced
def log(x: float) -> float:
    """Of a positive number: its power of two, plus the series of the area tangent for the rest."""
    bits = np.float64(x).view(np.int64)
    k = (bits - _ROOT_HALF) >> 52
    rest = np.int64(bits - (k << 52)).view(np.float64)
    s = (rest - 1) / (rest + 1)
    q = s * s
    tail = 1 / 9 + q * (1 / 11 + q * (1 / 13 + q * (1 / 15 + q * (1 / 17))))
    return np.int32(k) * _LOG_2 + 2 * s * (1 + q * (1 / 3 + q * (1 / 5 + q * (1 / 7 + q * tail))))
