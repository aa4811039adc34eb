"""``data.test_path``: rows to test on, in files of their own."""

from pathlib import Path

import numpy as np
import pandas as pd

from fspipe.io.cells import Cells
from fspipe.io.files import about, pick_columns
from fspipe.io.join import read_joined
from fspipe.io.layout import INSTANCE_WEIGHT, present
from fspipe.io.settings import DataSettings
from fspipe.io.table import table_request
from fspipe.runtime.errors import UserError


def read_test_rows(
    path: Path,
    train: pd.DataFrame,
    features: set[str],
    optional: list[str],
    settings: DataSettings,
    notes: list[str],
) -> tuple[pd.DataFrame, list[str]]:
    """A validation file's rows, with the columns of ``train`` and their types, and the ``features`` that it lacks.

    The ``optional`` columns may be absent, and their types are not compared.
    """
    labels = [name for name, dtype in train.dtypes.items() if isinstance(dtype, pd.CategoricalDtype)]
    numeric = [name for name, dtype in train.dtypes.items() if dtype.kind in "fiu" and name not in optional]
    alike = {"categorical": labels, "numeric": numeric, "skip_rows": [], "query": None}
    request = table_request(path, settings.model_copy(update=alike))
    test = read_joined(request)[0]
    notes += request.notes
    defaults = dict.fromkeys(optional) | ({INSTANCE_WEIGHT: 1.0} if INSTANCE_WEIGHT in train else {})
    absent = {name: value for name, value in defaults.items() if not present([name], test.columns.tolist())}
    with about(path):
        test = pick_columns(
            test.assign(**absent) if absent else test, train.columns.tolist(), request, features
        )
        for name, theirs in test.dtypes.items():
            ours = train[name].dtype
            if name in optional or _holds(ours) == _holds(theirs):
                continue
            if name in labels:
                test[name] = Cells.of(test[name], {""}).labels()
            elif test[name].isna().all():
                test[name] = train[name].iloc[:0].reindex(test.index)
            else:
                raise UserError(
                    f"Column '{name}' holds {_holds(theirs)}, such as '{test[name].dropna().iloc[0]}', but "
                    f"{_holds(ours)} in the first file. Make them alike, or list it in data.categorical."
                )
    lacking = [name for name in train.columns if name not in test.columns]
    if lacking:
        blank = train[lacking].iloc[:0]
        blank = blank.astype({name: "boolean" for name in lacking if blank[name].dtype.kind == "b"})
        test = pd.concat([test, blank.reindex(test.index)], axis=1)[train.columns]
    return test, lacking


def _holds(dtype: np.dtype) -> str:
    return {"O": "text", "M": "dates", "m": "durations", "b": "true or false"}.get(dtype.kind, "numbers")
