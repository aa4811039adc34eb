"""The losses of linear models, with their gradients and curvatures. A Target names its family.

Margins, means and responses are (n_outputs, n_rows). Every family has its canonical link, so the gradient of a
row's loss in its margin is the mean less the response.
"""

import numpy as np

from fspipe.kernels.elementary import LARGEST, exp
from fspipe.kernels.inlining import in_order, spliced

# LOGISTIC with several outputs is one against the rest. RATES is no sum over rows: see ``risk_sets``. Its intercept
# changes nothing, but centres the columns in a curvature that is then close to the true one, and never below it.
LINEAR, LOGISTIC, SOFTMAX, RATES = range(4)


@spliced
def link(family: int, mean: float) -> float:
    """The margin that has this mean."""
    if family in (LINEAR, RATES):
        return mean if family == LINEAR else 0.0
    rest = 1.0 if family == SOFTMAX else max(1.0 - mean, 1e-12)
    return np.log(max(mean, 1e-12) / rest)


@in_order
def curvature(family: int, mine: float, theirs: float, same: bool) -> float:
    """The second derivative of a row's loss in two outputs, or twice in the ``same`` one, from their means."""
    own, linked = 1.0 if same else 0.0, 1.0 if same or family == SOFTMAX else 0.0
    return 1.0 if family == LINEAR else mine if family == RATES else mine * (own - linked * theirs)


@in_order
def row_losses(
    family: int,
    margin: np.ndarray,
    response: np.ndarray,
    mean: np.ndarray,
    losses: np.ndarray,
    spare: np.ndarray,
) -> None:
    """Fill ``mean``, and ``losses`` with each row's."""
    rows = range(len(losses))
    for i in rows:
        losses[i] = 0.0
    if family == SOFTMAX:
        _softmax(margin, mean, losses, spare)
    for k in range(len(margin)):
        z, mu, y = margin[k], mean[k], response[k]
        if family == LINEAR:
            for i in rows:
                mu[i], losses[i] = z[i], (y[i] - z[i]) * (y[i] - z[i]) / 2
        elif family == LOGISTIC:
            for i in rows:
                spare[i] = small = exp(-min(abs(z[i]), LARGEST))
                mu[i] = (1.0 if z[i] > 0 else small) / (1.0 + small)
            for i in rows:  # apart, since a call of log would keep the loop above from being vectorised
                losses[i] += np.log(1.0 + spare[i]) + max(z[i], 0.0) - y[i] * z[i]
        else:
            for i in rows:
                losses[i] -= y[i] * z[i]


@in_order
def _softmax(margin: np.ndarray, mean: np.ndarray, log_total: np.ndarray, total: np.ndarray) -> None:
    rows = range(len(total))
    for i in rows:
        log_total[i], total[i] = -np.inf, 0.0
    for k in range(len(margin)):
        for i in rows:
            log_total[i] = max(log_total[i], margin[k, i])
    for k in range(len(margin)):
        for i in rows:
            mean[k, i] = odds = exp(max(margin[k, i] - log_total[i], -LARGEST))
            total[i] += odds
    for i in rows:
        log_total[i], total[i] = log_total[i] + np.log(total[i]), 1.0 / total[i]
    for k in range(len(margin)):
        for i in rows:
            mean[k, i] *= total[i]
