"""A result as MLflow's parameters and metrics."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fspipe.core.errors import listing
from fspipe.evaluation.result import Result

_UNSAFE = re.compile(r"[^\w\-. ]")
_LONGEST_KEY, _LONGEST_VALUE = 250, 6000
_HEADLINE = (
    "score", "train_score", "holdout_score", "stability", "p_value", "gain_p_value", "smallest_p", "null_mean",
    "cost", "n_rows", "n_features", "seconds",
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


def shared_parameters(results: Sequence[Result]) -> dict[str, str]:
    """The settings on which all the runs agree."""
    first, *others = (parameters(result.config) for result in results)
    return {key: value for key, value in first.items() if all(other.get(key) == value for other in others)}


def tags(result: Result) -> dict[str, str]:
    """The subset, and the answer in brief as the run's description."""
    score = "" if result.score is None else f", with a held-out `{result.metric}` of **{result.score:.4g}**"
    # Indented, so that no name is read as Markdown.
    names = " ".join(listing(result.selected, 30).split())
    description = (
        f"Keep **{len(result.selected):,} of {result.n_features:,}** features{score}. "
        f"The report is `report.html`, under Artifacts.\n\n    {names}"
    )
    return {"selected": json.dumps(result.selected, ensure_ascii=False), "mlflow.note.content": description}


def metrics(result: Result) -> list[tuple[str, float, int]]:
    """(key, value, step) of everything that was computed. A search curve's step is the subset size."""
    found = [(key, value, 0) for key, value in _single_values(result)]
    for stage in result.stages:
        path = result.stage_tables.get(f"{stage['label']}.path")
        if path is not None and {"size", "inner_score"} <= set(path):
            key = f"stages.{stage['label']}.inner_score"
            found += [
                (key, score, int(size)) for size, score in zip(path["size"], path["inner_score"], strict=True)
            ]
    if result.folds is not None:
        found += [("fold_score", score, fold) for fold, score in enumerate(result.folds["score"])]
    return [
        (key, float(value), step) for key, value, step in found if value is not None and math.isfinite(value)
    ]


def _single_values(result: Result) -> Iterator[tuple[str, Any]]:
    yield from ((name, getattr(result, name)) for name in _HEADLINE)
    yield "n_selected", len(result.selected)
    yield from zip(("score_ci_low", "score_ci_high"), result.score_ci or (), strict=False)
    yield from result.metrics.items()
    yield from ((f"baselines.{name}", score) for name, score in result.baselines.items())
    yield from ((f"gains.{name}", gain["mean"]) for name, gain in result.gains.items())
    for stage in result.stages:
        yield from ((f"stages.{stage['label']}.{key}", stage[key]) for key in ("n_in", "n_out", "seconds"))
