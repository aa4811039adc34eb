"""Kaplan-Meier curves of the held-out rows, in groups of predicted risk."""

import numpy as np
import pandas as pd

from fspipe.data.event_targets import Survival
from fspipe.data.quoting import FEWEST_GROUPS, FEWEST_ROWS
from fspipe.evaluation.outcome import Outcome
from fspipe.metrics.survival import kaplan_meier
from fspipe.report.chart import BLUE, GREY, ORANGE, Axis, Chart, Line, Mark

_GROUPS = {2: {"low": BLUE, "high": ORANGE}, 3: {"low": BLUE, "medium": GREY, "high": ORANGE}}
_ROWS_FOR_THIRDS, _STEPS = 90, 50


def risk_groups(result: Outcome, name: str, rows: pd.DataFrame) -> Chart | None:
    """The curves are on a grid of round times and end while ten rows are at risk, so that they show no duration."""
    rows = rows[rows["repeat"] == 0]
    groups = _GROUPS[3 if len(rows) >= _ROWS_FOR_THIRDS else 2]
    # The folds' models are on different scales, so each fold is divided by itself.
    by_fold = rows.groupby("fold")["prediction"]
    group = ((by_fold.rank() - 0.5) / by_fold.transform("size") * len(groups)).astype(int)
    step = float(f"{rows['y'].quantile(0.9) / _STEPS:.0e}")
    marks: list[Mark] = []
    for number, (label, colour) in enumerate(groups.items()):
        own = rows[group == number]
        if len(own) < FEWEST_ROWS or (result.n_groups and own["group"].nunique() < FEWEST_GROUPS):
            continue
        end = own["y"].nlargest(FEWEST_ROWS).min()
        times = step * np.arange(min(int(end / step), 4 * _STEPS) + 1)
        survival = kaplan_meier(Survival().read_truth(own), own["weight"].to_numpy(float), times)
        text = f"{label} risk: {len(own):,} rows, {own['event'].sum():,} events"
        marks.append(Line(times.repeat(2)[1:].tolist(), survival.repeat(2)[:-1].tolist(), colour, label=text))
    if len(marks) < 2:
        return None
    caption = (
        f"Kaplan-Meier curves of held-out rows, in {'thirds' if len(groups) == 3 else 'halves'} of their predicted "
        "risk. A curve ends when fewer than ten of its rows are still at risk."
    )
    return Chart(
        f"Survival by predicted risk ({name})",
        caption,
        Axis(result.target or "duration"),
        Axis("share without the event", (-0.02, 1.02)),
        marks,
    )
