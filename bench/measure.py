"""The measuring loop: warm up, check the answers, alternate the contenders, take median ratios."""

import ctypes
import math
import re
import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from scipy import sparse

from bench.case import Call, Case, Peer, Yardstick
from bench.data import Problem

OURS, DATA = "steepest", "the data"
COMPILING = 120  # seconds beyond the limit, to make the data or to compile a peer
OUTRUN = 3  # a contender that takes so many times as long as another cannot be the fastest


@dataclass(frozen=True)
class Method:
    rounds: int = 3
    pause: float = 0.25  # seconds for the previous contender's idle threads to stop spinning
    sample: float = 0.04  # a quicker call is repeated until a sample lasts this long
    race_all: bool = True  # otherwise, only close races get every round
    slow: float = 2  # seconds: the first call of a contender that takes longer is its only sample
    seconds: float = 60  # the limit for one call
    gigabytes: float = 12  # the limit for the process


@dataclass
class Outcome:
    """What became of one contender."""

    name: str
    failure: str = ""  # why it has no time, or no ratio that counts
    seconds: float | None = None
    memory: int | None = None  # peak bytes above those at the call's start, its result included
    ratio: float | None = None  # its time over ours
    digits: float | None = None  # that it shares with our answer
    iterates: bool = False
    yardstick: bool = False
    within: float | None = None


@dataclass
class Runner:
    """A contender that has been warmed up."""

    call: Call
    answer: list[Any]
    warm: float  # seconds for its last call in the warm-up
    samples: list[float] = field(default_factory=list)


def timed(call: Call, loops: int = 1) -> tuple[float, Any]:
    """Return the seconds per call, and the last result."""
    start = time.perf_counter()
    for _ in range(loops - 1):
        call.run()
    result = call.run()
    seconds = (time.perf_counter() - start) / loops
    return result if call.self_timed else seconds, result


def resident(kind: str, process: int | str = "self") -> int:
    """Return a process's "VmRSS" or its peak "VmHWM" in bytes, or 0 where Linux does not tell."""
    with suppress(OSError, IndexError):
        status = Path(f"/proc/{process}/status").read_text()
        return 1024 * int(re.findall(rf"{kind}:\s*(\d+)", status)[0])
    return 0


def _with_peak(call: Call) -> tuple[float, Any, int | None]:
    if sys.platform != "linux":
        return *timed(call), None
    ctypes.CDLL(None).malloc_trim(0)  # or reusing freed memory would go unseen
    Path("/proc/self/clear_refs").write_text("5")  # restarts the peak
    before = resident("VmRSS")
    return *timed(call), max(0, resident("VmHWM") - before)


def _thinned(answer: Any) -> list[Any]:
    """Copy a few hundred rows of each part of an answer."""
    parts = []
    for part in answer if isinstance(answer, tuple) else (answer,):
        rows = part.tocsr() if sparse.issparse(part) else np.atleast_1d(np.asarray(part))
        rows = rows[:: 1 + rows.shape[0] // 500]
        parts.append((rows.toarray() if sparse.issparse(rows) else rows).astype(float).ravel())
    return parts


def shared_digits(ours: list[Any], theirs: list[Any]) -> float:
    """Return the digits on which the worst part agrees, by norm. NaN must be in the same places."""
    digits = 16.0
    for a, b in zip(ours, theirs, strict=True):
        known = np.isfinite(b)
        if not known.any() or not np.array_equal(np.isfinite(a), known):
            return 0.0
        error = np.linalg.norm(a[known] - b[known]) / (np.linalg.norm(b[known]) or 1)
        digits = min(digits, -math.log10(error or 1e-16))
    return max(0.0, digits)


class Overdue(BaseException):
    """Like Ctrl-C, it passes through a contender's own handlers."""


@contextmanager
def _interrupted_after(seconds: float) -> Iterator[None]:
    """Stop a call without losing the process, and with it all that the peers have compiled."""
    if sys.platform == "win32":  # it has no alarms, so the worker is stopped instead
        yield
        return

    def interrupt(*_: object) -> None:
        raise Overdue

    signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _warm_up(call: Call, outcome: Outcome, slow: float, announce: Callable[..., None]) -> Runner:
    announce(outcome.name)
    seconds, result, outcome.memory = _with_peak(call)
    answer = [] if outcome.yardstick else _thinned(call.answer(result))
    del result
    if seconds < slow:  # a first call also pays for imports and for starting threads
        announce(outcome.name)
        seconds, _, outcome.memory = _with_peak(call)
    return Runner(call, answer, seconds)


def measure(
    case: Case, method: Method, stopped: Mapping[str, str], announce: Callable[..., None]
) -> list[Outcome]:
    """Race a case's contenders, but for those `stopped` by a limit. Ours is the first outcome.

    `announce(name, extra_seconds)` says whose turn it is, and restarts the clock of the limit.
    """
    announce(DATA, COMPILING)
    problem = Problem(case.data)
    peers = [peer for peer in case.peers if peer.suits(case.data)]
    outcomes: dict[str, Outcome] = {}
    runners: dict[str, Runner] = {}
    for peer in [Peer(OURS, case.ours), *peers]:
        outcome = Outcome(peer.name, stopped.get(peer.name, ""), iterates=peer.iterates)
        outcomes[peer.name] = outcome
        if isinstance(peer, Yardstick):
            outcome.yardstick, outcome.within = True, peer.within
        if outcome.failure:
            continue
        announce(peer.name, COMPILING * peer.compiles)
        try:
            call = peer.prepare(problem)
            with _interrupted_after(method.seconds):
                runners[peer.name] = _warm_up(call, outcome, method.slow, announce)
        except Overdue:
            outcome.failure = f"over {method.seconds:g} s"
        except ModuleNotFoundError:
            outcome.failure = "not installed"
        except Exception as error:  # one failure must not cost the rest of a long run
            outcome.failure = f"raised {type(error).__name__}: {' '.join(str(error).split())[:120]}"

    ours = runners.get(OURS)
    rivals = [peer for peer in peers if peer.name in runners and not isinstance(peer, Yardstick)]
    for peer in rivals if ours else ():
        outcome = outcomes[peer.name]
        outcome.digits = shared_digits(runners[OURS].answer, runners[peer.name].answer)
        if outcome.digits < case.digits_due(peer):
            outcome.failure = "differs"

    racing = {name: runner for name, runner in runners.items() if runner.warm < method.slow}
    times = {p.name: runners[p.name].warm for p in rivals if not outcomes[p.name].failure}
    rounds = method.rounds
    if not method.race_all:
        close = {name for name in times if times[name] < OUTRUN * min(times.values())}
        racing = {name: racing[name] for name in racing if name in close or name == OURS}
        if not ours or OUTRUN * ours.warm < min(times.values(), default=math.inf):
            rounds = 1  # no noise could change who is ahead
    for _ in range(rounds):
        for name, runner in racing.items():
            announce(name, method.pause)
            time.sleep(method.pause)
            loops = 1 if runner.call.self_timed else max(1, round(method.sample / runner.warm))
            runner.samples.append(timed(runner.call, loops)[0])

    for name, runner in runners.items():
        samples = np.multiply(runner.samples or [runner.warm], runner.call.scale)
        outcomes[name].seconds = float(median(samples))
        if ours:
            outcomes[name].ratio = float(median(samples / (ours.samples or [ours.warm])))
    return list(outcomes.values())
