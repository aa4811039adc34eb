"""``data.max_rows``: a sample of a table's rows, taken while it is read."""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from fspipe.io.cells import Cells
from fspipe.io.layout import Request, require_size
from fspipe.runtime.errors import UserError

_SPARE = 1.25  # how many times max_rows are held before the surplus is dropped


def sample_rows(
    batches: Iterable[pd.DataFrame], most: int, find_unit: Callable[[list[str]], str | None], request: Request
) -> pd.DataFrame:
    """At most ``most`` rows, in the file's order. Rows that share a value in the unit column stay together.

    Each row gets a lot, which is a hash of that value or of its own number, and the lowest lots are kept. So the
    sample depends neither on the file's format nor on where its batches end.
    """
    kept: list[tuple[pd.DataFrame, np.ndarray]] = []
    cutoff, total, unit = np.iinfo(np.uint64).max, 0, None
    for batch in batches:
        unit = unit if total else find_unit(batch.columns.tolist())
        total += len(batch)
        lots = _lots(batch, unit)
        kept.append((batch[lots < cutoff], lots[lots < cutoff]))
        held = sum(len(lots) for _, lots in kept)
        require_size(held, batch.shape[1], fix="Lower data.max_rows.")
        if held > _SPARE * most:
            cutoff = _keep_lowest(kept, most)
    if total > most:
        if sum(len(lots) for _, lots in kept) > most:
            _keep_lowest(kept, most)
        size = sum(len(lots) for _, lots in kept)
        if not size:
            raise UserError(
                f"data.max_rows is {most:,}, but more rows share one value of '{unit}'. Raise it."
            )
        whole = f", with all the rows of each sampled '{unit}'" if unit else ""
        request.notes.append(f"data.max_rows: this is a sample of {size:,} of the {total:,} rows{whole}.")
    return pd.concat([part for part, _ in kept if len(part)])


def _lots(batch: pd.DataFrame, unit: str | None) -> np.ndarray:
    # The offset is the seed. Without one, the first row would always get the lowest lot.
    own = pd.util.hash_array(batch.index.to_numpy(np.int64) + 2**40)
    if unit is None:
        return own
    values = Cells.of(batch[unit], {""}).labels()
    shared = pd.util.hash_array(values.categories.to_numpy(object), categorize=False)
    return np.where(values.codes < 0, own, np.append(shared, np.uint64(0))[values.codes])


def _keep_lowest(kept: list[tuple[pd.DataFrame, np.ndarray]], most: int) -> int:
    """Thin the parts in place, one at a time to save memory. Returns the lowest lot that is left out."""
    cutoff = int(np.partition(np.concatenate([lots for _, lots in kept]), most)[most])
    for at, (part, lots) in enumerate(kept):
        kept[at] = part[lots < cutoff], lots[lots < cutoff]
    return cutoff
