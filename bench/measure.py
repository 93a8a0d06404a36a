"""The method: check the answers, warm up, alternate the contenders, take the median ratio."""

import ctypes
import gc
import math
import re
import sys
import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from bench.data import Array

PAUSE = 0.25  # seconds for the previous contender's idle threads to stop spinning
SAMPLE = 0.04  # a quicker call is repeated until a sample lasts this long
SLOW = 0.5  # a peer that takes longer gets one sample


def parts(result: Any) -> tuple[Any, ...]:
    """Return a function's results as a tuple, however many there are."""
    return result if isinstance(result, tuple) else (result,)


@dataclass(frozen=True)
class Call:
    """One contender, ready to run: imports, compilation and set-up are behind it."""

    run: Callable[[], Any]
    answer: Callable[[Any], tuple[Any, ...]] = parts  # what to compare; not timed
    scale: float = 1.0  # the whole job over the share of it that `run` does
    self_timed: bool = False  # `run` returns its own duration


@dataclass
class Timing:
    """What a race found out about one contender."""

    first: float  # seconds for the first call
    answer: list[Array]
    samples: list[float] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return median(self.samples)


def timed(call: Call, loops: int = 1) -> tuple[float, Any]:
    """Return the seconds per call, and the last result."""
    run = call.run
    start = time.perf_counter()
    for _ in range(loops - 1):
        run()
    result = run()
    seconds = (time.perf_counter() - start) / loops
    return result if call.self_timed else seconds, result


def first_call(call: Call) -> Timing:
    """Warm a contender up, and keep its answer, thinned to a few hundred rows."""
    with warnings.catch_warnings(action="ignore"):
        seconds, result = timed(call)
        arrays = [np.atleast_1d(np.asarray(part)) for part in call.answer(result)]
    return Timing(seconds, [a[:: 1 + len(a) // 500].astype(np.float64) for a in arrays])


def disagreement(ours: Timing, peer: Timing) -> float:
    """Return the largest difference, relative by norm, over the parts that both answers have."""
    errors = [0.0]
    for a, b in zip(ours.answer, peer.answer, strict=False):
        if a.size != b.size:
            return math.inf
        errors.append(float(np.linalg.norm(a.ravel() - b.ravel()) / (np.linalg.norm(b) or 1)))
    return float(np.max(errors))


def race(
    entries: list[tuple[Call, Timing]], rounds: int, before: Callable[[], Any] | None = None
) -> None:
    """Add one sample per round to each timing. With `before`, a lone call follows it at once."""
    with warnings.catch_warnings(action="ignore"):
        loops = [1 if before else _loops(call, timing) for call, timing in entries]
        for _ in range(rounds):
            for (call, timing), count in zip(entries, loops, strict=True):
                time.sleep(PAUSE)
                if before:
                    before()
                timing.samples.append(timed(call, count)[0] * call.scale)


def _loops(call: Call, timing: Timing) -> int:
    if timing.first > 4 * SAMPLE or call.self_timed:
        seconds = timing.first
    else:  # a first call says little about a quick one
        seconds = min(timed(call)[0] for _ in range(2))
    return max(1, round(SAMPLE / seconds))


def compare(calls: Mapping[str, Call], rounds: int = 3) -> dict[str, Timing]:
    """Warm up and race calls that need no special treatment."""
    timings = {name: first_call(call) for name, call in calls.items()}
    race([(calls[name], timings[name]) for name in calls], rounds)
    return timings


def ratio(peer: Timing, ours: Timing) -> float:
    """Return the median over the rounds of the peer's time over ours."""
    return float(np.median(np.divide(peer.samples, ours.samples)))


def resident(kind: str) -> int:
    """Return this process's resident bytes on Linux: "VmRSS" now, or "VmHWM" at the peak."""
    return 1024 * int(re.findall(rf"{kind}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def reset_peak() -> int:
    """Hand freed memory back, lest reusing it go unseen, and restart the peak from here."""
    gc.collect(0)
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return resident("VmRSS")


def extra_memory(call: Call) -> int | None:
    """Return the peak resident bytes that a call takes beyond its result, on Linux."""
    if sys.platform != "linux":
        return None
    baseline = reset_peak()
    with warnings.catch_warnings(action="ignore"):
        result = call.run()
    peak = resident("VmHWM")
    return max(0, peak - baseline - sum(np.asarray(part).nbytes for part in parts(result)))
