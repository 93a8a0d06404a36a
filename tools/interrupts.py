"""Measures how long Ctrl-C waits in each long call, on both backends. The limit is 0.2 s.

A timer ticks every few milliseconds. Python can run its handler just when it could raise
KeyboardInterrupt, so the longest gap between two runs is the worst wait at any moment of the call.
"""

import signal
import sys
import warnings
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np

import steepest

LIMIT = 0.2


def longest_wait(call):
    """The wait in seconds, and the line at which it ended."""
    last, worst = perf_counter(), (0.0, "")

    def tick(_, frame):
        nonlocal last, worst
        now = perf_counter()
        if now - last > worst[0]:
            worst = now - last, f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"
        last = now

    signal.signal(signal.SIGALRM, tick)
    signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
    call()
    signal.setitimer(signal.ITIMER_REAL, 0)
    return worst


def calls(m, n):
    rng = np.random.default_rng(0)
    X, y, w = rng.random((m, n)), rng.random(m), np.zeros(n)
    yield "z-score", partial(steepest.zscore_normalize_features, X)
    yield "gradient_step", partial(steepest.gradient_step, X, y, w, 0, 1e-6)
    yield "gradient_descent", partial(steepest.gradient_descent, X, y, w, 0, verbose=False)
    yield "predict", partial(steepest.predict, X, w, 0)
    yield "fit", partial(steepest.fit, X, y)
    yield "fit, cg", partial(steepest.fit, X, y, method="cg", tol=1e-3)
    if n < 100:
        yield "Accumulator", partial(steepest.Accumulator().update, X, y)
        yield "polynomial_features", partial(steepest.polynomial_features, X[:, :4])
        yield "fit, polynomial", partial(steepest.fit, X[:, :4], y, degree=3)
        yield "fit, weighted", partial(steepest.fit, X, y, weights=y)
        X[:, 0] = X[:, 1] + 1e-9 * X[:, 0]
        yield "fit, ill-conditioned", partial(steepest.fit, X, y)


missed = False
warnings.simplefilter("ignore", steepest.RankWarning)
for shape in sys.argv[1:] or ["10000000x8", "20000x2000", "1000x20000"]:
    for name, call in calls(*map(int, shape.split("x"))):
        for backend in "native", "numpy":
            with steepest.config(backend=backend, progress=False):
                wait, place = longest_wait(call)
            note = f"  MISSED at {place}" if wait > LIMIT else ""
            print(f"{shape:12} {name:21} {backend:7} {wait:.3f} s{note}", flush=True)
            missed |= wait > LIMIT
sys.exit(int(missed))
