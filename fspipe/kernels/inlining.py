"""Decorators for the helpers of kernels.

Helpers that may reorder sums are inlined. Otherwise a process that compiles them runs other copies than one
that loads them from the cache, with sums in another order, and its results differ in the last digits.

``_nrt`` is Numba's private switch for counting references to arrays, and is used nowhere else. Counting them in
helpers makes a forest about 40% slower and a nearest-neighbour search twice as slow. A test shows that it works.
"""

from functools import partial
from typing import Any

from numba import njit
from numba.extending import register_jitable

_FAST = {"contract", "nnan", "nsz"}
_helper = partial(njit, forceinline=True, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)

# Becomes part of its caller's code, under its options. Each level of the others compiles all below it again.
spliced = njit(inline="always")
allocating = _helper(fastmath=_FAST | {"reassoc"}, _nrt=True)
# The others cannot make or return arrays, and so count no references.
inlined = _helper(fastmath=_FAST | {"reassoc"}, _nrt=False)
in_order = _helper(fastmath=_FAST, _nrt=False)
# This one stays a function of its own, and keeps every sum as it is written.
part: Any = register_jitable(_nrt=False, error_model="numpy", no_cfunc_wrapper=True)
