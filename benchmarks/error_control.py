"""python -m benchmarks.error_control [WORD ...]: do stages hold the error levels that they state?

Each design plants effects in known features of seeded random tables. Power is the share of them found.
"""

import argparse
import sys

from tests.stages.simulations import (
    APPROXIMATE,
    FILTER_STUDIES,
    KNOCKOFFS,
    MOST_FALSE,
    STABILITY,
    Design,
    simulate,
    simulate_filter,
)

# The stage, its data, and how many features an F test passes to it (None for no such screen).
STUDIES = [
    (KNOCKOFFS, Design(300, 50, 0, 0.0), None),
    (KNOCKOFFS, Design(300, 50, 15, 0.25), None),
    (KNOCKOFFS | {"fdr": 0.1}, Design(300, 50, 15, 0.25), None),
    (KNOCKOFFS, Design(300, 50, 15, 0.35, correlation=0.7), None),
    (KNOCKOFFS, Design(300, 48, 15, 0.3, correlation=0.5, form="mixed"), None),
    (KNOCKOFFS, Design(400, 50, 15, 0.5, classes=True, correlation=0.5), None),
    (KNOCKOFFS, Design(400, 48, 15, 0.5, classes=True, correlation=0.5, form="mixed"), None),
    (APPROXIMATE, Design(150, 300, 15, 0.6, correlation=0.5), None),
    (KNOCKOFFS, Design(100, 1000, 0, 0.0), 20),
    (STABILITY, Design(100, 200, 0, 0.0), None),
    (STABILITY, Design(100, 200, 5, 0.7), None),
    (STABILITY | {"bound": "worst_case"}, Design(100, 200, 5, 0.7), None),
    (STABILITY, Design(200, 100, 5, 0.8, classes=True, correlation=0.5), None),
    (STABILITY, Design(200, 48, 4, 0.5, correlation=0.5, form="mixed"), None),
    (STABILITY, Design(200, 100, 5, 0.7, form="grouped"), None),
    (STABILITY, Design(100, 1000, 0, 0.0), 20),
]


def report_filters(words: list[str], runs: int) -> bool:
    print("\n| Filter | Data | False positives at 0.05 | At 0.001 | Power at 0.05 |\n" + "|---" * 5 + "|")
    held = True
    for label, (method, draw) in FILTER_STUDIES.items():
        if not words or any(word in label for word in words):
            false, far, power = simulate_filter(method, draw, runs)
            held &= false <= MOST_FALSE
            verdict = "" if false <= MOST_FALSE else " **exceeded**"
            print(f"| {label} | {false:.1%}{verdict} | {far:.2%} | {power:.2f} |", flush=True)
    return held


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the rows that contain one of these")
    parser.add_argument("--runs", type=int, default=200)
    args = parser.parse_args()
    print("| Method | Data | Stated level | Measured (standard error) | Power |\n" + "|---" * 5 + "|")
    held = True
    for settings, design, screen in STUDIES:
        method = ", ".join(str(v) if key == "method" else f"{key} {v}" for key, v in settings.items())
        label = f"{method}{f', after the top {screen} by F test' if screen else ''} | {design}"
        if args.words and not any(word in label for word in args.words):
            continue
        outcome = simulate(settings, design, screen, args.runs)
        held &= outcome.holds
        stated = "none" if outcome.stated is None else f"{outcome.stated:.2f}"
        measured = f"{outcome.error:.3f} ({outcome.error_se:.3f}){'' if outcome.holds else ' **exceeded**'}"
        power = f"{outcome.power:.2f}" if design.planted else ""
        print(f"| {label} | {stated} | {measured} | {power} |", flush=True)
    held &= report_filters(args.words, args.runs)
    return 0 if held else 1


if __name__ == "__main__":
    sys.exit(main())
