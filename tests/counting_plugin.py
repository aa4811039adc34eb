"""A plugin whose parts are slow, and write a line to the file $WORK_LOG whenever they work.

With KILL_AT="filter 9", the process is killed during the ninth piece of work of that kind.
"""

import os
import signal
import time

import numpy as np
from sklearn.naive_bayes import GaussianNB

import fspipe


def work(what, seconds):
    with open(os.environ["WORK_LOG"], "a") as log:
        log.write(f"{what} {os.getpid()}\n")
    kind, _, count = os.environ.get("KILL_AT", "").partition(" ")
    if count and sum(done.startswith(kind) for done, _ in logged()) == int(count):
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(seconds)


def logged():
    with open(os.environ["WORK_LOG"]) as log:
        return [line.split() for line in log]


def meet(processes):
    deadline = time.monotonic() + 120
    while len({pid for _, pid in logged()}) < processes and time.monotonic() < deadline:
        time.sleep(0.02)


@fspipe.register("slow_filter")
class SlowFilter(fspipe.RankingStage):
    """Ranks by the size of the correlation with the target."""

    seconds: float = 0.05
    asks: str = "nothing"

    def rank(self, table, run):
        work("filter", self.seconds)
        if self.asks == "model":
            table.memo("model", lambda: run.model_for(None, table))
        elif self.asks == "metric":
            assert run.metric
        elif self.asks == "clock":
            run.unrepeatable()
        return np.abs((table.y - table.y.mean()) @ table.matrix())

    def effort(self, table, run):
        return self.seconds


@fspipe.register_model("slow_model")
class SlowModel(GaussianNB):
    def __init__(self, seconds=0.03):
        super().__init__()
        self.seconds = seconds

    def fit(self, X, y):
        work(f"fit{X.shape[1]}", self.seconds)
        return super().fit(X, y)
