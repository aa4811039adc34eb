"""A result as MLflow's parameters and metrics."""

import hashlib
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

from fspipe.evaluation.outcome import Outcome

_UNSAFE = re.compile(r"[^\w\-. ]")
_LONGEST_KEY, _LONGEST_VALUE, LONGEST_TAG = 250, 6000, 5000
_MOST_FEATURES = 50  # with metrics of their own; each adds columns to the UI
_BY_FEATURE = {"importance": "importances", "p_value": "p_values", "p_adjusted": "p_adjusted"}
_HEADLINE = (
    "score", "train_score", "holdout_score", "stability", "p_value", "gain_p_value", "smallest_p", "null_mean",
    "cost", "n_rows", "n_groups", "n_features", "seconds",
)  # fmt: skip


def parameters(config: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """Every setting under its config path."""
    flat: dict[str, str] = {}
    for key, value in config.items():
        path = prefix + _UNSAFE.sub("_", str(key))
        if isinstance(value, Mapping) and value:
            flat |= parameters(value, f"{path}.")
        else:
            text = json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else str(value)
            flat[path[:_LONGEST_KEY]] = text[:_LONGEST_VALUE]
    return flat


def shared_parameters(results: Sequence[Outcome]) -> dict[str, str]:
    """The settings on which all the runs agree."""
    first, *others = (parameters(result.config) for result in results)
    return {key: value for key, value in first.items() if all(other.get(key) == value for other in others)}


def selected_tag(names: list[str]) -> str:
    """A JSON list that fits in a tag. If names are left out, the last item says how many."""
    whole = json.dumps(names, ensure_ascii=False)
    if len(whole.encode()) <= LONGEST_TAG:
        return whole
    lengths = accumulate(len(json.dumps(name, ensure_ascii=False).encode()) + len(", ") for name in names)
    count = sum(length < LONGEST_TAG - 100 for length in lengths)
    rest = f"... and {len(names) - count:,} more, in summary.json"
    return json.dumps([*names[:count], rest], ensure_ascii=False)


def metrics(result: Outcome) -> list[tuple[str, float, int]]:
    """(key, value, step) of everything that was computed. A search curve's step is the subset size."""
    found = [(key, value, 0) for key, value in _single_values(result)]
    for stage in result.stages:
        path = result.stage_tables.get(f"{stage['label']}.path")
        if path is not None and {"size", "inner_score"} <= set(path):
            key = f"stages.{stage['label']}.inner_score_by_size"
            found += [
                (key, score, int(size)) for size, score in zip(path["size"], path["inner_score"], strict=True)
            ]
    if result.sizes is not None:
        found += [("score_by_size", row.score, row.k) for row in result.sizes.itertuples()]
    if result.folds is not None:
        found += [("fold_score", score, fold) for fold, score in enumerate(result.folds["score"])]
    return [
        (key, float(value), step) for key, value, step in found if value is not None and math.isfinite(value)
    ]


def _single_values(result: Outcome) -> Iterator[tuple[str, Any]]:
    yield from ((name, getattr(result, name)) for name in _HEADLINE)
    yield "n_selected", len(result.selected)
    yield from zip(("score_ci_low", "score_ci_high"), result.score_ci or (), strict=False)
    yield from zip(("holdout_ci_low", "holdout_ci_high"), result.holdout_ci or (), strict=False)
    for name, found in result.validation.items():
        key = f"validation.{_safe_name(name)}"
        yield f"{key}.score", found["score"]
        yield from zip((f"{key}.ci_low", f"{key}.ci_high"), found["ci"] or (), strict=False)
    yield from ((_UNSAFE.sub("_", name), score) for name, score in result.metrics.items())
    yield from ((f"baselines.{name}", score) for name, score in result.baselines.items())
    yield from ((f"gains.{name}", gain["mean"]) for name, gain in result.gains.items())
    for stage in result.stages:
        for key in ("n_in", "n_out", "seconds", "inner_score"):
            yield f"stages.{stage['label']}.{key}", stage.get(key)
    measured = result.features[result.features["selected"] & result.features["importance"].notna()]
    for row in measured.nlargest(_MOST_FEATURES, "importance").to_dict("records"):
        yield from (
            (f"{key}.{_safe_name(row['feature'])}", row[column]) for column, key in _BY_FEATURE.items()
        )


def _safe_name(name: str) -> str:
    """As a key can hold it. A name that had to change gets a digest, so that it cannot meet another."""
    safe = _UNSAFE.sub("_", name)[:200].strip()
    return name if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"
