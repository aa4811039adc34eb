"""From the user's columns of durations, events, counts and exposures to a coded target."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from fspipe.data.event_targets import Counts, Survival, signed_durations
from fspipe.runtime.errors import UserError, counted, listing
from fspipe.runtime.names import spellings

FEWEST_EVENTS = 5
_SEEN = re.compile(
    r"1|true|t|yes|y|event|dead|death|died|deceased|expired|fail(ed|ure)|relapsed?|recurred|recurrence|progressed"
    r"|progression|churn(ed)?|default(ed)?|uncensored|observed"
)
_NOT_SEEN = re.compile(r"0|false|f|no|n|none|alive|living|censored|survived|active|(no|not)\W.*|.*free")
# In a column of such a name, yes may well mean that the event was not seen.
_OPPOSITE = re.compile(r"(?i)(is[\W_]?)?(censored|censor|censoring|cnsr|alive|living|survived)")
_END_POINT = r"(os|pfs|dfs|rfs|dss|efs|dfi|pfi|surv|survival|fu|follow[\W_]?up)"
_UNIT = r"(time|days?|weeks?|months?|years?)"
_DURATION = re.compile(
    rf"(?i)time|days|weeks|months|duration|survival|follow[\W_]?up|tte|"
    rf"(\w+[\W_])?{_END_POINT}[\W_]*{_UNIT}\W*|{_UNIT}[\W_]to[\W_].*"
)
_EVENT = re.compile(
    rf"(?i)(\w+[\W_])?event|cens|dead|death|died|fustat|cnsr|censor(ed)?|os|((vital|{_END_POINT})[\W_]?)?status"
)


def code_survival(durations: pd.Series, events: pd.Series, positive: Any) -> tuple[np.ndarray, Survival]:
    """``positive`` is the value of ``events`` that means the event, if the user has named it."""
    if durations.dtype.kind == "m":
        durations = durations / pd.Timedelta(days=1)
    values = _numbers(durations, "The duration, data.target,", "numbers of 0 or more", lambda v: v >= 0)
    event = _event_value(events, positive)
    y = signed_durations(values, (events == event).to_numpy(bool))
    if (y > 0).sum() < FEWEST_EVENTS:
        raise UserError(
            f"The event, '{event}', is seen in only {counted(int((y > 0).sum()), 'row')}, and a survival study needs "
            f"{FEWEST_EVENTS}. Use more data or, if another value means the event, set data.positive to it."
        )
    if not Survival().varies(y):
        raise UserError(
            "No row is known to outlast another, so there is nothing to predict. Check data.target."
        )
    return y, Survival(event=event).trained_on(y)


def code_counts(counts: pd.Series, exposure: pd.Series | None) -> tuple[np.ndarray, Counts]:
    """The counts for one unit of exposure."""
    values = _numbers(counts, "The count, data.target,", "numbers of 0 or more", lambda v: v >= 0)
    if exposure is None:
        return values, Counts()
    sizes = _numbers(exposure, "data.exposure", "numbers above 0, and not their logarithms", lambda v: v > 0)
    return values / sizes, Counts(has_exposure=True)


def _numbers(column: pd.Series, what: str, expected: str, allowed: Callable[[np.ndarray], Any]) -> np.ndarray:
    values = pd.to_numeric(column, errors="coerce").to_numpy(float)
    bad = ~(np.isfinite(values) & allowed(values))
    if bad.any():
        raise UserError(
            f"{what} should hold {expected}, but {bad.sum():,} of the rows do not, the first with "
            f"'{column.iloc[bad.argmax()]}'. Correct or remove those rows."
        )
    return values


def _event_value(events: pd.Series, positive: Any) -> Any:
    kinds = [int(v) if isinstance(v, float) and v % 1 == 0 else v for v in events.unique().tolist()]
    kinds.sort(key=str)
    shown = listing(map(repr, kinds), 6)
    if positive is not None:
        for kind in kinds:
            if kind == positive or str(kind).casefold() in spellings(positive):
                return kind
        raise UserError(f"data.positive: the event column has no value '{positive}'. It has {shown}.")
    if len(kinds) > 2:
        raise UserError(
            f"data.event should say whether the event was seen, but it has {len(kinds):,} values: {shown}. To study "
            "one kind of event, with the others counted as censored, set data.positive to it."
        )
    # Of 1:DECEASED, the label decides if it can. R's survival package takes 1 for censored and 2 for the event.
    words = [str(kind).rpartition(":")[2].strip().casefold() for kind in kinds]
    if not any(_SEEN.fullmatch(word) or _NOT_SEEN.fullmatch(word) for word in words):
        words = [str(kind).partition(":")[0].strip().casefold() for kind in kinds]
    seen = [word == "2" if words == ["1", "2"] else bool(_SEEN.fullmatch(word)) for word in words]
    if not any(seen) and len(kinds) == 2:
        seen = [bool(_NOT_SEEN.fullmatch(word)) for word in reversed(words)]
    is_reversed = _OPPOSITE.fullmatch(str(events.name)) and set(words) & {"1", "true", "t", "yes", "y"}
    if sum(seen) != 1 or is_reversed:
        raise UserError(
            f"It is not clear which value of '{events.name or 'event'}' means that the event was seen: {shown}. "
            "Set data.positive to it."
        )
    return kinds[seen.index(True)]


def refuse_undeclared_survival(X: pd.DataFrame, y: pd.Series) -> None:
    """Stop where the target and a feature are a duration and its event, since either gives the other away."""
    target = str(y.name)
    as_event = bool(_EVENT.fullmatch(target))
    if not (as_event or _DURATION.fullmatch(target)):
        return
    for j, name in enumerate(map(str, X.columns)):
        if not (_DURATION if as_event else _EVENT).fullmatch(name):
            continue
        pair = [(name, X.iloc[:, j]), (target, y)]
        (duration, durations), (event, events) = pair if as_event else reversed(pair)
        is_loan_term = duration.lower() in ("days", "weeks", "months") and event.lower() == "status"
        is_duration = durations.dtype.kind in "fiu" and durations.min() >= 0 and durations.nunique() > 10
        if is_duration and events.nunique() == 2 and not is_loan_term:
            raise UserError(
                f"'{duration}' and '{event}' look like a duration and its event, and each would give the other away. "
                f"For a survival study, set data.target={duration} data.event={event} (in Python, pass both as y). "
                f"If it is none, set data.task={'classification' if as_event else 'regression'}."
            )
