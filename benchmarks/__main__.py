"""python -m benchmarks [WORD ...]: time the cases whose names contain a word, or all of them."""

import argparse
import importlib
import pkgutil
import sys
from typing import Any

from benchmarks import cases
from benchmarks.harness import CASES, measure


def line(row: dict[str, Any]) -> str:
    reached = (
        "goal" if row["ratio"] >= row["goal"] else "must" if row["ratio"] >= row["must"] else "**missed**"
    )
    others = "".join(f"; {peer} {seconds:.3g} s" for peer, seconds in row["others"].items())
    cells = [
        row["case"],
        f"{row['seconds']:.3g} s",
        f"{row['peer']} {row['peer_seconds']:.3g} s{others}",
        f"**{row['ratio']:,.1f}x**",
        f"{row['must']:g} / {row['goal']:,g}: {reached}",
        row["answers"] if row["agree"] else f"**differ**: {row['answers']}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--cpu-time", action="store_true", help="count CPU time, for a busy machine")
    args = parser.parse_args()
    # mlxtend compares versions as text, and would take scikit-learn 1.10 for older than 1.4.
    importlib.import_module("mlxtend.feature_selection.utilities").sklearn_version = "1.9"
    for module in pkgutil.iter_modules(cases.__path__):
        importlib.import_module(f"benchmarks.cases.{module.name}")
    print("| Case | fspipe | Fastest peer; others | Ratio | Must / goal | Answers |\n" + "|---" * 6 + "|")
    agreed = True
    for name in CASES:
        if not args.words or any(word in name for word in args.words):
            row = measure(name, args.cpu_time)
            agreed &= row["agree"]
            print(line(row), flush=True)
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())
