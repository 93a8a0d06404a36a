"""The machine and the software that a figure was measured on."""

import os
import platform
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import threadpoolctl
from numpy.typing import NDArray

from bench.measure import Call, timed

PACKAGES = "steepest numpy scipy numba jax scikit-learn scikit-learn-intelex statsmodels pandas"


def threads() -> int:
    """Return the number of threads that each contender has."""
    import joblib

    return int(os.environ.get("STEEPEST_NUM_THREADS") or joblib.cpu_count())


def _best(call: Call, tries: int) -> float:
    return min(timed(call)[0] for _ in range(tries))


def bare_read(X: NDArray[Any], y: NDArray[Any]) -> Call:
    """Return the quicker of two threaded reads of X and y: one stream per thread, or four."""
    from bench.numba_kernels import read

    flat = partial(read, X.ravel("K"), y.ravel(), threads())
    calls = [Call(partial(flat, streams), answer=lambda _: ()) for streams in (False, True)]
    return min(calls, key=partial(_best, tries=3))


def limits() -> dict[str, str]:
    """Measure the read bandwidth and the float64 FMA peak."""
    from bench.numba_kernels import CHAINS, fma_loop

    X = np.ones(50_000_000)
    bandwidth = X.nbytes / _best(bare_read(X, X[:0]), tries=10)
    found = " ".join(np.show_config("dicts")["SIMD Extensions"].get("found", []))
    lanes = 8 if "AVX512" in found or "X86_V4" in found else 4 if "X86_V3" in found else 2
    loop, count, workers = fma_loop(lanes), 20_000_000, threads()
    with ThreadPoolExecutor(workers) as pool:
        seconds = _best(Call(lambda: list(pool.map(loop, [count] * workers, [0.5] * workers))), 5)
    flops = 2 * lanes * CHAINS * count * workers / seconds
    return {
        "Read bandwidth": f"{bandwidth / 1e9:.0f} GB/s",
        "FMA peak": f"{flops / 1e9:.0f} GFLOP/s in {64 * lanes}-bit vectors",
    }


def describe() -> dict[str, str]:
    """Name the CPU, our backend, the BLAS kernel and the versions."""
    import steepest

    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    model = re.search(r"cpu family\s*: (.*)\nmodel\s*: (.*)\nmodel name\s*: (.*)", text)
    cpu = model.expand(r"\3 (family \1, model \2)") if model else platform.machine()
    info = steepest.backend_info()
    blas = {
        f"{pool['internal_api']} {pool['version']}, {pool.get('architecture')} kernel"
        for pool in threadpoolctl.threadpool_info()
        if pool["user_api"] == "blas"
    }
    versions = [
        f"{package.name} {package.version}"
        for name in PACKAGES.split()
        for package in metadata.distributions(name=name)
    ]
    return {
        "CPU": f"{cpu}, {threads()} threads, {platform.system()}",
        "steepest": f"{info.backend} backend, {info.isa}, {info.threads} threads",
        "BLAS": "; ".join(sorted(blas)),
        "Versions": ", ".join([f"Python {platform.python_version()}", *versions]),
    }
