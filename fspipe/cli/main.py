"""The entry point. It imports little, so that help is instant."""

import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from fspipe.core.errors import RunError, UserError, printable

HELP = """\
fspipe: feature selection with an honest score

  fspipe data=wine                                built-in data, default pipeline
  fspipe data.path=churn.csv data.target=Churn    your own table
  fspipe study.yaml seed=1                        your own YAML, plus overrides
  fspipe study.yaml -m model=logistic,lda         a sweep

  fspipe init churn.csv --target Churn            write a study.yaml for a table
  fspipe check study.yaml                         validate; show columns, plan and cost
  fspipe methods [NAME]                           list methods, or one's parameters
  fspipe compare [RUN_OR_SWEEP ...]               by default, the latest sweep
  fspipe apply RUN new.csv -o out.csv             keep that run's selected columns
  fspipe rerun RUN [overrides]                    repeat a run; say whether it matched
  fspipe sync [RUN]                               upload runs that the store lacks
  fspipe ui                                       the MLflow UI, on 127.0.0.1

RUN is 'last', a run folder, or the start of an MLflow run id.
Presets: pipeline=default, fast, wide, nonlinear, all_relevant or none.
Add --cfg job to a run to see every setting. Results go to ./runs and MLflow.
"""
COMMANDS = ("init", "check", "methods", "compare", "apply", "rerun", "sync", "ui")
USER_ERROR, INTERRUPTED = 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    args = list(sys.argv[1:] if argv is None else argv)
    if not args or args[0] in ("-h", "--help", "help"):
        print(HELP, end="")
        return 0
    if args[0] == "--version":
        print("fspipe", import_module("importlib.metadata").version("fspipe"))
        return 0
    command, args = (args[0], args[1:]) if args[0] in COMMANDS else ("run", args)
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return import_module(f"fspipe.cli.{command}").main(args) or 0
    except UserError as error:
        return _fail(error, USER_ERROR)
    except KeyboardInterrupt:
        return _fail("Interrupted. Give the same command again to resume.", INTERRUPTED, "")
    except BrokenPipeError:  # the reader, such as head, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (RunError, OSError) as error:
        return _fail(error, 1)
    finally:
        signal.signal(signal.SIGTERM, before)


def _fail(error: object, status: int, prefix: str = "Error: ") -> int:
    print(printable(f"{prefix}{error}"), file=sys.stderr)
    return status
