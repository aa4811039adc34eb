"""The vectorising exponential and logarithm, against NumPy's."""

import numpy as np

from fspipe.kernels.elementary import LARGEST, exp, log


def test_exp_over_its_whole_range():
    x = np.r_[np.linspace(-LARGEST, LARGEST, 2001), np.linspace(-1, 1, 201)]
    np.testing.assert_allclose([exp(value) for value in x], np.exp(x), rtol=2e-13)


def test_log_of_tiny_huge_and_nearly_one():
    x = np.r_[np.logspace(-300, 300, 601), np.linspace(0.5, 2, 301), 1 + 1e-15]
    np.testing.assert_allclose([log(value) for value in x], np.log(x), rtol=1e-14)
