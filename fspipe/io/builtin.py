"""The built-in tables. The target is the last column of each."""

import numpy as np
import pandas as pd
from sklearn import datasets

from fspipe.io.settings import DataSettings, Synthetic
from fspipe.runtime.errors import UserError
from fspipe.runtime.memory import require_memory


def builtin_table(settings: DataSettings) -> pd.DataFrame:
    """One of scikit-learn's small tables, or the synthetic one."""
    if settings.name == "synthetic":
        return _synthetic(settings.synthetic or Synthetic.model_validate({}), settings.task == "regression")
    return getattr(datasets, f"load_{settings.name}")(as_frame=True).frame


def _synthetic(size: Synthetic, regression: bool) -> pd.DataFrame:
    """A linear signal with four times the variance of its noise; for classes, its sign."""
    if size.redundant and not size.informative:
        raise UserError(
            "With no informative columns there is nothing to copy. Set data.synthetic.redundant=0."
        )
    counts = {"informative": size.informative, "redundant": size.redundant, "noise": size.noise}
    names = [f"{kind}_{j + 1}" for kind, count in counts.items() for j in range(count)]
    require_memory(8.0 * size.rows * len(names), "The synthetic table", "Lower data.synthetic.rows.")
    rng = np.random.default_rng(size.seed)
    values = rng.standard_normal((len(names), size.rows))
    for j in range(size.redundant):
        values[size.informative + j] = 0.8 * values[j % size.informative] + 0.6 * values[size.informative + j]
    slopes = np.linspace(1.0, 0.5, size.informative)
    signal = (2 * slopes / np.linalg.norm(slopes)) @ values[: size.informative]
    target = signal + rng.standard_normal(size.rows)
    frame = pd.DataFrame(values.T, columns=names, copy=False)
    return frame.assign(target=target if regression else (target > 0).astype(int))
