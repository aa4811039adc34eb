"""Connecting to a Dask cluster, and giving it work."""

import logging
import operator
import pickle
import uuid
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from time import monotonic
from typing import Any, TypeVar

import numpy as np

from fspipe.evaluation.plan import Plan
from fspipe.runtime.errors import RunError, UserError
from fspipe.runtime.executor import Executor
from fspipe.study.cluster.worker import Payload, software

S = TypeVar("S")
T = TypeVar("T")
R = TypeVar("R")

_CONNECT_SECONDS, _FIRST_WORKER_SECONDS = 15, 4
_NO_WORKERS_SECONDS = 60  # how long to wait for a worker to come back, once there are none
_INSTALL = "pip install 'fspipe[dask]'"
_RESUME = "Give the same command again to resume."


@contextmanager
def connected(address: str, plan: Plan) -> Iterator[Executor]:
    """An executor on the cluster, once its workers have shown that they can run the plan."""
    try:
        from distributed import Client
        from distributed.versions import VersionMismatchWarning
    except ImportError:
        raise UserError(f"executor.address needs Dask. Install it with: {_INSTALL}") from None
    try:
        with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):
            client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (ValueError, TypeError, KeyError, NotImplementedError) as error:
        raise UserError(
            f"executor.address should look like tcp://host:8786, not '{address}' ({error})."
        ) from None
    except OSError:
        raise RunError(
            f"No Dask scheduler answers at {address}. Start it, or remove executor.address."
        ) from None
    log = logging.getLogger("distributed.client")
    # Its tracebacks would bury the message that says the same.
    was_disabled, log.disabled = log.disabled, True
    try:
        cluster = Cluster(client, address, plan.run.n_jobs)
        cluster.check(plan)
        yield cluster
    finally:
        with suppress(OSError):
            client.close()  # the scheduler then cancels whatever is left
        log.disabled = was_disabled


class Cluster(Executor):
    """The scheduler holds all that was sent, so it can repeat whatever a lost worker had."""

    def __init__(self, client: Any, address: str, n_jobs: int) -> None:
        super().__init__(n_jobs)
        self.client, self.address, self.software = client, address, software()
        self._sent: dict[int, tuple[np.ndarray, Any]] = {}  # by id; holding an array keeps its id its own

    def check(self, plan: Plan) -> None:
        """Fail now, if the workers would later."""
        try:
            self.client.wait_for_workers(1, timeout=_FIRST_WORKER_SECONDS)
        except TimeoutError:
            raise RunError(
                f"The Dask scheduler has no workers. Start some with: dask worker {self.address}"
            ) from None
        self._on_every_worker(
            partial(exec, "import fspipe.study.cluster.worker", {}), f"Run there: {_INSTALL}"
        )
        trial = Payload((plan.chain, plan.model), self.software)
        self._on_every_worker(partial(trial.check, trial.arrays), "Install what it lacks.")

    def _workers(self) -> int:
        """None of this machine's are started."""
        return 0

    def map(
        self, function: Callable[[S, T, int], R], shared: S, items: Sequence[T]
    ) -> Generator[R, None, None]:
        if not items:
            return
        payload, submit = Payload((function, shared), self.software), partial(self.client.submit, pure=False)
        with self._explained():
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                for array in (array for array in payload.arrays if id(array) not in self._sent):
                    self._sent[id(array)] = array, submit(np.asarray, array, key=_key("data"))
                there = submit(pickle.loads, pickle.dumps(payload), key=_key("plan"))
            arrays = [self._sent[id(array)][1] for array in payload.arrays]
            futures = [submit(operator.call, there, item, *arrays, key=_key("fit")) for item in items]
            while futures:
                yield self._result(futures.pop(0))

    def _on_every_worker(self, call: Callable[[], Any], advice: str) -> None:
        with self._explained():
            answers = self.client.run(operator.call, call, on_error="return")
        for worker, answer in answers.items():
            if isinstance(answer, RunError):
                raise answer
            if isinstance(answer, Exception) and not isinstance(answer, OSError):  # else it has just left
                raise RunError(f"The Dask worker at {worker} cannot run this study: {answer}. {advice}")

    def _result(self, future: Any) -> Any:
        had_workers = monotonic()
        while not future.done():
            try:
                future.exception(timeout=1)  # waits, and raises only for the timeout
            except TimeoutError:
                if self.client.nthreads():
                    had_workers = monotonic()
                elif monotonic() - had_workers > _NO_WORKERS_SECONDS:
                    raise RunError(f"The Dask cluster has lost all its workers. {_RESUME}") from None
        return future.result()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        from distributed import KilledWorker
        from distributed.comm import CommClosedError

        try:
            yield
        except KilledWorker:
            raise RunError(
                f"One fit has killed several Dask workers, perhaps for lack of memory. See their logs. {_RESUME}"
            ) from None
        except Exception as error:
            if isinstance(error, CancelledError | CommClosedError) or self.client.status != "running":
                raise RunError(f"The Dask scheduler at {self.address} was lost. {_RESUME}") from None
            raise


def _key(what: str) -> str:
    return f"fspipe-{what}-{uuid.uuid4().hex}"
