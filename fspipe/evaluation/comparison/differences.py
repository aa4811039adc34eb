"""What tells runs apart: their labels, and the settings in which they differ."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, takewhile
from pathlib import Path
from typing import Any

from fspipe.evaluation.outcome import Outcome
from fspipe.runtime.names import natural_key

FAILED_OVERRIDES = "overrides.txt"  # in a failed job's folder
# The key that says what a section is about. The section's other keys depend on it.
_HEADS = ("method", "name", "_target_", "path")


def run_labels(results: Sequence[Outcome]) -> list[str]:
    """Distinct short names: the end of each folder's path, such as a job's number, or else the start of the run id."""
    parents = [result.folder.parent.parts for result in results if result.folder]
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, zip(*parents, strict=False))))
    labels = []
    for at, result in enumerate(results):
        if result.folder:
            labels.append("/".join(result.folder.parts[shared:][-3:]))
        else:
            labels.append(result.run_id[:8] if result.run_id else str(at))
    return [label if labels.count(label) == 1 else f"{label}#{at}" for at, label in enumerate(labels)]


def failed_jobs(results: Sequence[Outcome]) -> dict[str, str]:
    """Label -> overrides, of the jobs that left an error beside these runs in each sweep that is compared whole."""
    folders = {result.folder for result in results if result.folder}
    parents = {result.folder and result.folder.parent for result in results}
    jobs = {}
    for sweep in sorted({folder.parent for folder in folders if folder.name.isdigit()}):
        finished = {path.parent for path in sweep.glob("*/summary.json")}
        if finished <= folders:
            failed = {path.parent for path in sweep.glob("*/error.txt")} - finished
            prefix = f"{sweep.name}/" if len(parents) > 1 else ""
            for name in sorted((job.name for job in failed), key=natural_key):
                jobs[prefix + name] = overrides_of_failed(sweep / name)
    return jobs


def overrides_of_failed(job: Path) -> str:
    """What set a failed job apart in its sweep, if it could write that down."""
    file = job / FAILED_OVERRIDES
    return file.read_text(encoding="utf-8").strip() if file.is_file() else ""


def differing_settings(results: Sequence[Outcome]) -> dict[str, list[Any]]:
    """Config path -> each run's value. A parameter counts only if it differs between runs of one method."""
    # Where presets were swept, their names say more than the many settings that each one changes.
    typed = {key: [result.overrides.get(key) for result in results] for key in results[0].overrides}
    typed = {key: values for key, values in typed.items() if len(set(values)) > 1}
    sweeps = {r.folder.parent if r.folder and r.folder.name.isdigit() else None for r in results}
    if typed.keys() & {"pipeline", "experiment"} and len(sweeps) == 1 and None not in sweeps:
        return dict(typed)
    configs = [(result.config or _known_settings(result)) | {"tracking": None} for result in results]
    found = dict(_differences([], configs, [()] * len(configs)))
    if found.get("evaluation.seed", 0) == found.get("seed"):  # it follows seed unless it is set
        del found["evaluation.seed"]
    orders = [list(config.get("stages") or ()) for config in configs]
    pairs = {pair for order in orders for pair in combinations(order, 2)}
    if any((second, first) in pairs for first, second in pairs):
        found["order"] = [", ".join(order) for order in orders]
    return found


def _known_settings(result: Outcome) -> dict[str, Any]:
    """A result of ``fspipe.evaluate`` has no config."""
    stages = {stage["label"]: {"method": stage["method"]} for stage in result.stages}
    return {"model": {"name": result.model}, "metric": result.metric, "stages": stages}


def _differences(
    path: list[str], values: list[Any], families: list[tuple[str, ...]]
) -> Iterator[tuple[str, list[Any]]]:
    """Runs of one family have the same heads in all the sections above ``path``."""
    if not any(values) or not all(value is None or isinstance(value, Mapping) for value in values):
        cells = [_cell(value) for value in values]
        if len(set(zip(families, cells, strict=True))) > len(set(families)):
            yield ".".join(path), cells
        return
    sections = [dict(value or {}) for value in values]
    keys = [next((key for key in _HEADS if section.get(key)), None) for section in sections]
    heads = [section.pop(key, None) for section, key in zip(sections, keys, strict=True)]
    yield from _differences([*path, next(filter(None, keys), "")], heads, families)
    families = [(*family, repr(head)) for family, head in zip(families, heads, strict=True)]
    for key in dict.fromkeys(key for section in sections for key in section):
        yield from _differences([*path, str(key)], [section.get(key) for section in sections], families)


def _cell(value: Any) -> Any:
    nested = isinstance(value, list | tuple | Mapping)
    return json.dumps(value, ensure_ascii=False, default=str) if nested else value
