"""Cases run in a second process, so that a contender that passes a limit can be stopped.

The process serves one case after another, and so keeps what the peers have compiled. When it is
stopped, a new one takes the case again without the contender at fault.
"""

import multiprocessing
import time
import warnings
from collections.abc import Mapping
from multiprocessing.connection import Connection
from typing import Any

from bench import cases, machine
from bench.measure import COMPILING, DATA, OURS, Method, Outcome, measure, resident

WATCH = 0.1  # seconds between looks at the clock and the memory
GRACE = 5  # seconds for compiled code to return, and so to notice that it was interrupted


class Stopped(Exception):
    """Its arguments are whose turn it was, and why it ended."""


def _serve(pipe: Connection) -> None:
    import steepest.sklearn  # noqa: F401 (importing is no part of the first case's limit)

    def announce(name: str, extra_seconds: float = 0) -> None:
        pipe.send((name, extra_seconds))

    warnings.simplefilter("ignore")
    while True:
        job, arguments = pipe.recv()
        pipe.send((None, job(*arguments, announce)))


def _measure(name: str, changes: Mapping[str, Any], *arguments: Any) -> list[Outcome]:
    return measure(cases.named(name, changes), *arguments)


def _describe(probe: bool, _announce: object) -> dict[str, str]:
    return machine.describe(probe)


class Worker:
    def __init__(self, method: Method) -> None:
        self.method = method
        self.process: Any = None

    def describe(self, probe: bool) -> dict[str, str]:
        """Describe the machine as the contenders see it."""
        return self._ask(_describe, probe)

    def run(self, name: str, changes: Mapping[str, Any]) -> list[Outcome]:
        stopped: dict[str, str] = {}
        while DATA not in stopped:
            try:
                return self._ask(_measure, name, changes, self.method, stopped)
            except Stopped as stop:
                turn, why = stop.args
                stopped[turn] = why
        return [Outcome(OURS, f"no data: {stopped[DATA]}")]

    def close(self) -> None:
        if self.process:
            self.process.kill()
            self.process.join()
            self.process = None

    def _ask(self, job: Any, *arguments: Any) -> Any:
        if not self.process:
            context = multiprocessing.get_context("spawn")  # thread pools do not survive a fork
            self.pipe, far_end = context.Pipe()
            self.process = context.Process(target=_serve, args=(far_end,), daemon=True)
            self.process.start()
            far_end.close()
        self.pipe.send((job, arguments))
        turn, value = DATA, COMPILING
        while turn is not None:
            if why := self._wait(self.method.seconds + GRACE + value):
                self.close()
                raise Stopped(turn, why)
            try:
                turn, value = self.pipe.recv()
            except (EOFError, ConnectionError):
                self.close()
                raise Stopped(turn, "crashed") from None
        return value

    def _wait(self, seconds: float) -> str:
        """Wait for the next message, or name the limit that was passed."""
        deadline = time.monotonic() + seconds
        while not self.pipe.poll(WATCH):
            if time.monotonic() > deadline:
                return f"over {self.method.seconds:g} s"
            if resident("VmRSS", self.process.pid) > self.method.gigabytes * 1e9:
                return f"over {self.method.gigabytes:g} GB"
        return ""
