"""The entry point. It imports little, so that help is instant."""

import atexit
import gc
import io
import math
import os
import signal
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from time import monotonic

from fspipe.runtime.errors import RunError, UserError, printable
from fspipe.tracking.credentials import scrub

HELP = """\
fspipe: feature selection with an honest score

  fspipe data=wine                                built-in data, default pipeline
  fspipe data.path=churn.csv data.target=Churn    your own table
  fspipe study.yaml seed=1                        your own YAML, plus overrides
  fspipe study.yaml -m model=logistic,lda         a sweep
  fspipe --config-dir conf model=mine             your own Hydra config groups

  fspipe init churn.csv --target Churn            write a study.yaml for a table
  fspipe check study.yaml                         validate; show columns, plan and cost
  fspipe methods [NAME]                           list methods, or one's parameters
  fspipe compare [RUN_OR_SWEEP ...]               by default, the latest sweep
  fspipe apply RUN new.csv -o out.csv             keep that run's selected columns
  fspipe predict RUN new.csv -o scores.csv        score new rows with that run's model
  fspipe rerun RUN [overrides]                    repeat a run; say whether it matched
  fspipe sync [RUN]                               upload runs that the store lacks
  fspipe ui                                       the MLflow UI, on 127.0.0.1

RUN is 'last', a run folder, or the start of an MLflow run id.
Someone else's run that names code or a store needs your consent, or --trust.
Presets: pipeline=default, boosted, fast, wide, nonlinear, all_relevant, scorecard or none.
Add --cfg job to a run to see every setting. Results go to ./runs and MLflow.
--hydra-help lists Hydra's own flags, such as --info and --shell-completion.
"""
COMMANDS = ("init", "check", "methods", "compare", "apply", "predict", "rerun", "sync", "ui")
USER_ERROR, INTERRUPTED = 2, 130
_COLLECTIONS_BEFORE_A_FULL_ONE = 150  # of the middle generation; a short run has about 110
_SECONDS_TO_TIDY = 2.0  # a second signal within them would cut short the marking of runs as KILLED


def main(argv: Sequence[str] | None = None) -> int:
    args = list(sys.argv[1:] if argv is None else argv)
    if argv is None:  # the process is ours
        _spare_the_collector()
        _escape_unprintable_text()
    if not args or args[0] in ("-h", "--help", "help"):
        print(HELP, end="")
        return 0
    if args[0] == "--version":
        print("fspipe", import_module("importlib.metadata").version("fspipe"))
        return 0
    command, args = (args[0], args[1:]) if args[0] in COMMANDS else ("run", args)
    try:
        with _signals_as_interrupts():
            return import_module(f"fspipe.cli.{command}").main(args) or 0
    except UserError as error:
        return _fail(error, USER_ERROR)
    except KeyboardInterrupt:
        return _fail("Interrupted. Give the same command again to resume.", INTERRUPTED, "")
    except BrokenPipeError:  # the reader, such as head, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except RunError as error:
        return _fail(error, 1)
    except Exception as error:  # a bug, perhaps a plugin's, so whoever mends it needs to see where
        is_plain = isinstance(error, OSError) and not hasattr(error, "__notes__")
        return _fail(error, 1) if is_plain else _fail(scrub(traceback.format_exc().rstrip()), 1, "")


def _spare_the_collector() -> None:
    """A full collection visits every object of every library: eight times as they load, and again at exit."""
    gc.set_threshold(*gc.get_threshold()[:2], _COLLECTIONS_BEFORE_A_FULL_ONE)
    atexit.register(gc.freeze)


def _escape_unprintable_text() -> None:
    """A name that the terminal's encoding lacks is printed as an escape, here and in worker processes."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
        os.environ["PYTHONIOENCODING"] = f"{sys.stdout.encoding}:backslashreplace"


@contextmanager
def _signals_as_interrupts() -> Iterator[None]:
    """Ctrl-C, SIGTERM and a closed terminal all stop a run in the same way. Under nohup, the last does not."""
    heard = -math.inf

    def interrupt(*_: object) -> None:
        nonlocal heard
        if monotonic() - heard > _SECONDS_TO_TIDY:
            heard = monotonic()
            raise KeyboardInterrupt

    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    before = {n: signal.signal(n, interrupt) for n in numbers if signal.getsignal(n) != signal.SIG_IGN}
    try:
        yield
    except Exception:
        if heard > -math.inf:  # as when an import that was cut short fails
            raise KeyboardInterrupt from None
        raise
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _fail(error: object, status: int, prefix: str = "Error: ") -> int:
    print(printable(f"{prefix}{error}"), file=sys.stderr)
    return status
