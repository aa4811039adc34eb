"""Squared distances under many subsets of columns, with the sums that subsets share added up once."""

from typing import NamedTuple

import numpy as np

from fspipe.kernels.inlining import allocating, in_order, spliced


class DistancePlan(NamedTuple):
    """Passes that each add up to four columns to the partial distances in one slot, and put them in another.

    Slot 0 is where all start. Columns are counted among the ``used`` ones, and one more stands for none.
    """

    used: np.ndarray
    passes: np.ndarray  # the source, the target and four columns
    # The first pass for the columns common to all subsets, then for each subset, then the end.
    firsts: np.ndarray
    ends: np.ndarray  # for each subset, the slot that lacks only its last column, and that column
    slots: int
    common: int  # how many columns all subsets start with
    common_slot: int
    independent: bool  # whether subsets share no more than those, so that any may be skipped


@allocating
def make_plan(n_columns: int, columns: np.ndarray, starts: np.ndarray, shared: np.ndarray) -> DistancePlan:
    """Subset s is ``columns[starts[s]:starts[s + 1]]``, of which ``shared[s]`` lead the subset before it too."""
    number, used, n_used = np.zeros(n_columns, dtype=np.int64), np.zeros(n_columns, dtype=np.int64), 0
    for j in columns:
        if not number[j]:
            used[n_used] = j
            number[j] = n_used = n_used + 1
    resumes, wanted, deepest = _resumptions(n_columns, starts, shared)
    count, common = len(shared), resumes[0]
    passes, firsts = np.zeros((len(columns), 6), dtype=np.int64), np.zeros(count + 2, dtype=np.int64)
    ends, slot_of = np.zeros((count, 2), dtype=np.int64), np.zeros(n_columns + 1, dtype=np.int64)
    done = slots = common_slot = 0
    for s in range(-1, count):
        start = starts[max(s, 0)]
        level, stop = (resumes[s], starts[s + 1] - start - 1) if s >= 0 else (0, common)
        source = kept = slot_of[level]
        while level < stop:
            # Slots above the last that is wanted later are used in turn, since a pass in place is slow.
            passes[done, 0] = source
            passes[done, 1] = source = kept + 2 if source == kept + 1 else kept + 1
            more = True
            for place in range(2, 6):
                passes[done, place] = number[columns[start + level]] - 1 if more else n_used
                level += more
                more = level < stop and not wanted[start + level]
            slot_of[level], slots, done = source, max(slots, source), done + 1
            kept = source if wanted[start + level] else kept
        firsts[s + 2] = done
        if s < 0:
            common_slot = source
        else:
            ends[s, 0], ends[s, 1] = source, number[columns[start + stop]] - 1
    return DistancePlan(
        used[:n_used], passes, firsts, ends, slots + 1, common, common_slot, deepest == common
    )


@spliced
def _resumptions(
    n_columns: int, starts: np.ndarray, shared: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int]:
    """How many columns of each subset are summed already; where among all columns a sum is wanted; and the most."""
    resumes, wanted = np.zeros(len(shared), dtype=np.int64), np.zeros(starts[-1] + 1, dtype=np.int64)
    latest = np.zeros(n_columns + 1, dtype=np.int64)  # where the sum of so many columns was last reached
    common, deepest = starts[1] - starts[0] - 1, 0
    for s in range(len(shared)):
        size = starts[s + 1] - starts[s]
        if s:
            resumes[s] = min(shared[s], size - 1, starts[s] - starts[s - 1] - 1)
            common, deepest = min(common, resumes[s]), max(deepest, resumes[s])
            wanted[latest[resumes[s]]] = 1
        for level in range(resumes[s] + 1, size):
            latest[level] = starts[s] + level
    resumes[0] = common
    return resumes, wanted, deepest


@in_order
def add_up(plan: DistancePlan, s: int, points: np.ndarray, x: np.ndarray, sums: np.ndarray) -> None:
    """Make the passes of subset s, or with -1 those common to all, for the distances from ``x`` to ``points``."""
    for at in range(np.uint64(plan.firsts[np.uint64(s + 1)]), np.uint64(plan.firsts[np.uint64(s + 2)])):
        one = plan.passes[at]
        source, target = sums[np.uint64(one[0])], sums[np.uint64(one[1])]
        a, b, c, d = np.uint64(one[2]), np.uint64(one[3]), np.uint64(one[4]), np.uint64(one[5])
        xa, xb, xc, xd = x[a], x[b], x[c], x[d]
        if b == len(plan.used):
            for t in range(len(target)):
                target[t] = source[t] + (points[a, t] - xa) ** 2
        else:
            for t in range(len(target)):
                half = source[t] + (points[a, t] - xa) ** 2 + (points[b, t] - xb) ** 2
                target[t] = half + (points[c, t] - xc) ** 2 + (points[d, t] - xd) ** 2
