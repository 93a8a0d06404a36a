"""Whether a call keeps all the cores at work. Two cores are enough to tell."""

import time
from collections.abc import Callable, Iterable
from statistics import median
from typing import NamedTuple

from threadpoolctl import threadpool_limits

import steepest
from bench import report
from bench.case import Case
from bench.data import Problem

SETTLE = 0.001  # seconds: the system books a thread's CPU time when it stops running


class Use(NamedTuple):
    seconds: float  # for a call that follows a pause
    serial: float  # the share of that time in which one thread works alone
    back_to_back: float  # the time of a call that follows another, over `seconds`


def _clocks(run: Callable[[], object], pause: float) -> tuple[float, float]:
    """Return a call's time on the wall clock, and the CPU time of all threads."""
    time.sleep(pause)
    wall, cpu = time.perf_counter(), time.process_time()
    run()
    wall = time.perf_counter() - wall
    time.sleep(SETTLE)
    return wall, time.process_time() - cpu


def use_of_cores(run: Callable[[], object], rounds: int = 5, pause: float = 0.25) -> Use:
    """Time a call on an otherwise idle machine.

    If a share s of it runs on one thread and the rest on T, then CPU / wall = s + T (1 - s).
    BLAS is held to one thread for that, since its idle threads spin, which would pass for work.
    Any other process can only raise s, so the least of the rounds is taken.
    """
    threads = steepest.backend_info().threads
    if threads < 2:
        raise SystemExit("The use of the cores can be measured only with two threads or more.")
    run()
    paused, following, serial = [], [], []
    for _ in range(rounds):
        paused.append(_clocks(run, pause)[0])
        following.append(_clocks(run, 0)[0])
    time.sleep(pause)
    with threadpool_limits(1, user_api="blas"):
        for _ in range(rounds):
            wall, cpu = _clocks(run, 0)
            serial.append((threads - cpu / wall) / (threads - 1))
    return Use(median(paused), min(serial), median(following) / median(paused))


def table(cases: Iterable[Case], rounds: int) -> None:
    report.header("Case", "Data", "Our ms", "On one thread", "Back to back")
    for case in cases:
        use = use_of_cores(case.ours(Problem(case.data)).run, rounds)
        milliseconds = report.rounded(1000 * use.seconds)
        report.row(
            case.name, case.data, milliseconds, f"{use.serial:.1%}", f"{use.back_to_back:.2f}"
        )
