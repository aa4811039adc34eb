"""The vectorising exponential, against NumPy's."""

import numpy as np

from fspipe.kernels.elementary import LARGEST, exp


def test_exp_over_its_whole_range():
    x = np.r_[np.linspace(-LARGEST, LARGEST, 2001), np.linspace(-1, 1, 201)]
    np.testing.assert_allclose([exp(value) for value in x], np.exp(x), rtol=2e-13)
