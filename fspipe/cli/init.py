"""fspipe init: write a commented study file suited to a table."""

import argparse
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fspipe.cli.screen import say
from fspipe.cli.terminal import show_data
from fspipe.config.documents import CONF, change_paths, literal
from fspipe.config.source import Source
from fspipe.data.schema import Kind
from fspipe.data.table import Table
from fspipe.evaluation.diagnostics.findings import findings
from fspipe.evaluation.nested.tables import names_of
from fspipe.io.settings import is_url
from fspipe.runtime.errors import UserError, printable
from fspipe.runtime.progress import Progress
from fspipe.study.prepare import Study, prepare

_HUGE_CELLS = 5e7
_TAIL = """
# keep: []  # features that stay whatever the stages say

evaluation:
  folds: 5
  # holdout: 0.2  # rows set aside for a last check

significance:
  permutations: 99  # 0 skips the test
"""


def main(args: Sequence[str]) -> None:
    parser = argparse.ArgumentParser("fspipe init", description=__doc__)
    parser.add_argument("table")
    parser.add_argument(
        "overrides", nargs="*", default=[], metavar="data.key=value", help="such as data.sheet=2"
    )
    parser.add_argument("-t", "--target", required=True, help="the column to predict")
    parser.add_argument("-o", "--output", type=Path, default=Path("study.yaml"))
    options = parser.parse_intermixed_args(args)
    if options.output.exists():
        raise UserError(f"{options.output} exists already. Name another file with -o.")
    if not options.output.parent.is_dir():
        raise UserError(
            f"There is no folder {options.output.parent}. Create it, or name another file with -o."
        )
    other = [text for text in options.overrides if not text.startswith("data.")]
    if other:
        raise UserError(f"init takes only data.* settings, not '{other[0]}'. Edit the file for the rest.")
    target = int(options.target) if options.target.removeprefix("-").isdecimal() else options.target
    document = {"data": literal({"path": options.table, "target": target}), "evaluation": {"folds": 0}}
    source = Source(document, Source.read(None, options.overrides).overrides)
    job = source.job(source.overrides)
    study = prepare(job, Progress())
    data = job.settings.data.model_dump(exclude_defaults=True) | {"target": study.target}
    beside = options.output.resolve().parent
    change_paths({"data": data}, lambda _, path: path if is_url(path) else os.path.relpath(path, beside))
    options.output.write_text(_study_text(study, data, options.output), encoding="utf-8")
    show_data(study)
    say(f"\nWrote {options.output}. Look it over, then run: fspipe {options.output}")


def _value(value: Any) -> str:
    return json.dumps(literal(value), ensure_ascii=False)


def _comment(text: str) -> str:
    return "# " + " ".join(printable(text).split())


def _study_text(study: Study, data: dict[str, Any], output: Path) -> str:
    plan, table = study.plan, study.plan.table
    lines = [
        _comment(f"Check with 'fspipe check {output.name}', and run with 'fspipe {output.name}'."),
        "data:",
    ]
    data = data | {"task": table.task.name}
    if table.task.positive_label is not None:
        data["positive"] = table.task.positive_label
    lines += [f"  {key}: {_value(value)}" for key, value in data.items()]
    lines += [f"  {_comment(hint)}" for hint in _hints(table, data)]
    name = _preset(table)
    model = "auto" if name == "default" else plan.model.name
    lines += [
        "",
        f"model: {model}  # or knn, svm, random_forest, lightgbm, ...",
        f"metric: {plan.metric.name}",
        "",
    ]
    lines += [f"# Stages run in order. These are the '{name}' pipeline; 'fspipe methods' lists the others."]
    if name == "default":
        lines += ["# While they are unchanged, a tree model gets the 'boosted' pipeline in their place."]
    text = (CONF / "pipeline" / f"{name}.yaml").read_text(encoding="utf-8")
    return "\n".join(lines) + "\n" + text[text.index("stages:") :] + _TAIL


def _hints(table: Table, data: dict[str, Any]) -> list[str]:
    found = findings(table)
    suspects = {finding["kind"]: finding["features"] for finding in reversed(found)}
    dates = names_of(table, table.schema.kinds == Kind.DATE)
    options = {
        "drop": (suspects.get("leak", []), "columns that would not be known when predicting"),
        "group_by": (None, "rows that belong together, such as a patient's; by default they are found"),
        "time": (next(iter(dates), None), "to train on the past and test on the future"),
        "weights": (None, "a column of row weights"),
    }
    hints = [f"{key}: {_value(value)}  # {why}" for key, (value, why) in options.items() if key not in data]
    return hints + [f"Finding: {finding['message']}" for finding in found]


def _preset(table: Table) -> str:
    if table.n_rows * table.n_features > _HUGE_CELLS:
        return "fast"
    return "wide" if table.n_features > 10 * table.n_rows else "default"
