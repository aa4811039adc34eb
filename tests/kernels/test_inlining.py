"""Numba's private switch for reference counting still does what the kernels rely on."""

import numpy as np
import pytest
from numba import njit
from numba.core.errors import NumbaError

from fspipe.kernels import inlining


def first_of_new_array(n):
    return np.ones(n)[0]


def test_a_helper_that_counts_references_can_allocate():
    helper = inlining.allocating(first_of_new_array)
    assert njit(lambda: helper(3))() == 1


def test_a_helper_that_counts_none_cannot():
    helper = inlining.inlined(lambda values: values.copy())
    with pytest.raises((NumbaError, RuntimeError), match=r"NRT|returning of array"):
        njit(lambda: helper(np.ones(3)))()
