"""What the commands that take a stored run share."""

import argparse


def stored_run_parser(command: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"fspipe {command}", description=description)
    parser.add_argument("--uri", help="the tracking store; by default MLFLOW_TRACKING_URI, or else ./runs")
    return parser
