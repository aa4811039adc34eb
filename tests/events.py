"""Simulated durations and counts, in which x0 and x1 raise the rate and x2 only shortens the follow-up."""

import numpy as np
import pandas as pd


def features(rng, n, p):
    return pd.DataFrame(rng.normal(size=(n, p))).add_prefix("x")


def durations(n=300, p=6, seed=0, tied=False, signal=1.0):
    """X, and y as scikit-survival holds it."""
    rng = np.random.default_rng(seed)
    X = features(rng, n, p)
    times = rng.exponential(np.exp(-signal * (X["x0"] + 0.6 * X["x1"])))
    censoring = rng.exponential(np.exp(0.5 - 1.5 * X["x2"]))
    y = np.empty(n, dtype=[("event", bool), ("time", float)])
    y["event"], y["time"] = times <= censoring, np.minimum(times, censoring)
    if tied:
        y["time"] = np.ceil(5 * y["time"])
    return X, y


def counts(n=400, p=6, seed=0, signal=1.0):
    """X, overdispersed counts, and their exposure."""
    rng = np.random.default_rng(seed)
    X = features(rng, n, p)
    exposure = 100 * np.exp(X["x2"].to_numpy())
    rate = 0.02 * np.exp(signal * (0.6 * X["x0"] + 0.4 * X["x1"]).to_numpy())
    return X, rng.poisson(exposure * rate * rng.gamma(2, 0.5, n)), exposure
