"""Resident memory and reference counts stay flat over a million small calls."""

import resource
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np

import steepest

assert steepest.backend_info().backend == "native"
rng = np.random.default_rng(0)
X, y, w = rng.normal(size=(100, 4)), rng.normal(size=100), np.ones(4)
bad = np.where(X > 2, np.nan, X)


def refused():
    with suppress(ValueError):
        steepest.compute_cost(bad, y, w, 0)


def configured():
    with steepest.config(threads=2):
        steepest.predict(X[0], w, 0)


CALLS = {
    "gradient_step": (400_000, lambda: steepest.gradient_step(X, y, w, 0, 0.1)),
    "predict": (200_000, lambda: steepest.predict(X, w, 0)),
    "config": (100_000, configured),
    "an error": (100_000, refused),
    "z-score": (100_000, lambda: steepest.zscore_normalize_features(X)),
    "descent": (50_000, lambda: steepest.gradient_descent(X, y, w, 0, num_iters=50, verbose=False)),
    "fit": (50_000, lambda: steepest.fit(X, y, degree=2)),
}


def usage():
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    return np.array([resident, sum(map(sys.getrefcount, (X, y, w, bad)))])


leaked = False
for name, (count, call) in CALLS.items():
    for _ in range(5000):
        call()
    before = usage()
    for _ in range(count):
        call()
    growth, references = usage() - before
    print(f"{name:14} {count:7,} calls: {growth:+9,} bytes, {references:+} references")
    # The smallest allocation is 16 bytes.
    leaked |= growth > 8 * count or references != 0
sys.exit(int(leaked))
