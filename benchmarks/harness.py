"""Timing fspipe beside its peers. Each module in ``benchmarks.cases`` registers cases with ``@case``."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from threadpoolctl import threadpool_limits


@dataclass
class Contest:
    """The same job for fspipe and for each peer, on one core."""

    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]]
    # Given our answer and a peer's: whether they agree, and in what sense.
    agree: Callable[[Any, Any], tuple[bool, str]]
    # How many times more work our call does than a peer's, where a peer is timed on a part of the job.
    work: Callable[[Any, Any], float] = lambda ours, theirs: 1.0
    beside: dict[str, Callable[[], Any]] = field(default_factory=dict)  # shown, but solve an easier problem


@dataclass
class Case:
    title: str
    must: float
    goal: float
    build: Callable[[], Contest]


CASES: dict[str, Case] = {}


def case(title: str, must: float, goal: float) -> Callable[[Callable[[], Contest]], Callable[[], Contest]]:
    def decorate(build: Callable[[], Contest]) -> Callable[[], Contest]:
        CASES[build.__name__] = Case(title, must, goal, build)
        return build

    return decorate


def timed(job: Callable[[], Any], clock: Callable[[], float]) -> tuple[float, Any]:
    """The best time of several calls, which leaves out compiling, and the answer."""
    times: list[float] = []
    with threadpool_limits(1):
        while len(times) < 2 or (len(times) < 20 and sum(times[1:]) < 1.0):
            started = clock()
            answer = job()
            times.append(clock() - started)
            if times[0] > 30:
                break
    return min(times), answer


def measure(name: str, cpu_time: bool = False) -> dict[str, Any]:
    """One row of the results: our time, the fastest peer's, their ratio and whether the answers agree."""
    clock = time.process_time if cpu_time else time.perf_counter
    found = CASES[name]
    contest = found.build()
    contest.ours()
    seconds, answer = timed(contest.ours, clock)
    peers, verdicts = {}, []
    for peer, job in contest.peers.items():
        peer_seconds, theirs = timed(job, clock)
        peers[peer] = peer_seconds * contest.work(answer, theirs)
        verdicts.append(contest.agree(answer, theirs))
    fastest = min(peers, key=lambda peer: peers[peer])
    others = {peer: t for peer, t in peers.items() if peer != fastest}
    others |= {peer: timed(job, clock)[0] for peer, job in contest.beside.items()}
    return {
        "case": found.title,
        "seconds": seconds,
        "peer": fastest,
        "peer_seconds": peers[fastest],
        "ratio": peers[fastest] / seconds,
        "must": found.must,
        "goal": found.goal,
        "agree": all(same for same, _ in verdicts),
        "answers": "; ".join(dict.fromkeys(text for _, text in verdicts)),
        "others": others,
    }
