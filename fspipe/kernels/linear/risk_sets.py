"""Sums over risk sets, on which Cox's partial likelihood rests.

Poisson regression with its intercept solved for has the same likelihood, with all rows in one risk set.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from fspipe.kernels.elementary import LARGEST
from fspipe.kernels.inlining import part
from fspipe.kernels.linear.products import dot


class RiskSets(NamedTuple):
    """A likelihood with one term for each risk set, the latest first. Efron's method gives tied events one each."""

    order: np.ndarray  # the rows that are at risk at some event, the longest duration first
    ends: np.ndarray  # per term: the rows order[:end] are at risk
    fractions: np.ndarray  # per term: the share of the tied events that has already left the risk set
    weights: np.ndarray  # per term: the weight of its events
    events: np.ndarray  # per row: the weight of its events
    exposure: np.ndarray  # per row: its weight in a risk set
    floor: float  # the loss of a perfect fit


NO_RISK_SETS = RiskSets(np.empty(0, np.int64), np.empty(0, np.int64), *np.empty((4, 0)), 0.0)  # type: ignore[call-arg]


@part
def _to_terms(sets: RiskSets, values: np.ndarray, out: np.ndarray) -> None:
    total, tied, at = 0.0, 0.0, 0
    for term in range(len(sets.ends)):
        if sets.ends[term] > at:
            tied = 0.0
        while at < sets.ends[term]:
            row = sets.order[at]
            total += values[row]
            tied += values[row] * (sets.events[row] > 0)
            at += 1
        out[term] = total - sets.fractions[term] * tied


@part
def _to_rows(sets: RiskSets, values: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        out[row] = 0.0
    total = tied = 0.0
    for term in range(len(sets.ends) - 1, -1, -1):
        total += values[term]
        tied += values[term] * sets.fractions[term]
        start = sets.ends[term - 1] if term else 0
        for at in range(start, sets.ends[term]):
            out[sets.order[at]] = total - tied * (sets.events[sets.order[at]] > 0)
        if start < sets.ends[term]:
            tied = 0.0


@njit(cache=True, nogil=True)
def _each(sets: RiskSets, values: np.ndarray, to_terms: bool, out: np.ndarray) -> None:
    for line in range(len(values)):
        if to_terms:
            _to_terms(sets, values[line], out[line])
        else:
            _to_rows(sets, values[line], out[line])


def _along_last_axis(sets: RiskSets, values: np.ndarray, to_terms: bool) -> np.ndarray:
    lines = np.require(
        values.reshape(np.prod(values.shape[:-1], dtype=int), values.shape[-1]), float, ["C", "W"]
    )
    out = np.empty((len(lines), len(sets.ends if to_terms else sets.events)))
    _each(sets, lines, to_terms, out)
    return out.reshape(*values.shape[:-1], out.shape[1])


def sums_at_risk(sets: RiskSets, values: np.ndarray) -> np.ndarray:
    """For each term, the sum of the values of the rows at risk: (..., n_rows) to (..., n_terms)."""
    return _along_last_axis(sets, values, True)


def sums_while_at_risk(sets: RiskSets, values: np.ndarray) -> np.ndarray:
    """For each row, the sum of the values of the terms at which it is at risk: (..., n_terms) to (..., n_rows)."""
    return _along_last_axis(sets, values, False)


@part
def partial_loss(
    sets: RiskSets, margin: np.ndarray, mean: np.ndarray, risks: np.ndarray, per_term: np.ndarray
) -> float:
    """Half the deviance. ``mean`` gets each row's expected events for one unit of its exposure."""
    if not len(sets.events):
        return 0.0
    top = -np.inf
    for row in range(len(margin)):
        top = max(top, margin[row])
    loss = -sets.floor
    for row in range(len(margin)):
        mean[row] = max(margin[row] - top, -LARGEST)
        risks[row] = sets.exposure[row] * np.exp(mean[row])
    loss -= dot(sets.events, mean)
    _to_terms(sets, risks, per_term)
    for term in range(len(sets.ends)):
        loss += sets.weights[term] * np.log(per_term[term])
        per_term[term] = sets.weights[term] / per_term[term]
    _to_rows(sets, per_term, mean)
    for row in range(len(margin)):
        mean[row] *= risks[row] / sets.exposure[row] if risks[row] else 0.0
    return loss
