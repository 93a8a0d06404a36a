"""The machine and the software that a figure was measured on."""

import os
import platform
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import threadpoolctl
from numpy.typing import NDArray

from bench.case import Call
from bench.measure import timed

PACKAGES = "steepest numpy scipy numba jax scikit-learn scikit-learn-intelex statsmodels pandas"
PACKAGES += " fereg skglm adelie"
THREAD_VARIABLES = (
    "STEEPEST_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "POLARS_MAX_THREADS",
)
AVX2 = {
    "STEEPEST_ISA": "avx2",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def level_the_field(count: int | None, isa: str | None) -> None:
    """Give every library the same threads and instructions, in the processes started after this."""
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # they can slow the peers
        os.environ.pop(name, None)
    os.environ |= dict.fromkeys(THREAD_VARIABLES, str(count or threads()))
    os.environ |= AVX2 if isa else {}
    if count and sys.platform == "linux":  # XLA and oneDAL size their pools by affinity
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:count])


def threads() -> int:
    """Return the number of threads that each contender has."""
    import joblib

    return int(os.environ.get("STEEPEST_NUM_THREADS") or joblib.cpu_count())


def _best(call: Call, tries: int) -> float:
    return min(timed(call)[0] for _ in range(tries))


def bare_read(X: NDArray[Any], y: NDArray[Any]) -> Call:
    """Return the quicker of two threaded reads of X and y: one stream per thread, or four."""
    from bench.peers.numba_kernels import read

    flat = partial(read, X.ravel("K"), y.ravel(), threads())
    calls = [Call(partial(flat, streams)) for streams in (False, True)]
    return min(calls, key=partial(_best, tries=3))


def _lanes() -> int:
    found = " ".join(np.show_config("dicts")["SIMD Extensions"].get("found", []))
    return 8 if "AVX512" in found or "X86_V4" in found else 4 if "X86_V3" in found else 2


def at_peak(flops: float) -> Call:
    """Return a loop of float64 FMAs in registers, whose time is scaled to so many operations."""
    from bench.peers.numba_kernels import CHAINS, fma_loop

    loop, count, workers = fma_loop(_lanes()), 20_000_000, threads()

    def run() -> None:
        with ThreadPoolExecutor(workers) as pool:
            list(pool.map(loop, [count] * workers, [0.5] * workers))

    return Call(run, scale=flops / (2 * _lanes() * CHAINS * count * workers))


def _probes() -> dict[str, str]:
    from bench.peers.packages import onedal_kernels

    found = {}
    with suppress(ModuleNotFoundError):
        X, gigaflop = np.ones(50_000_000), at_peak(1e9)
        found["Read bandwidth"] = f"{X.nbytes / _best(bare_read(X, X[:0]), 10) / 1e9:.0f} GB/s"
        peak = 1 / (_best(gigaflop, 5) * gigaflop.scale)
        found["FMA peak"] = f"{peak:.0f} GFLOP/s in {64 * _lanes()}-bit vectors"
    with suppress(ModuleNotFoundError):
        found["oneDAL"] = onedal_kernels()
    return found


def describe(probe: bool) -> dict[str, str]:
    """Name the CPU, our backend, the BLAS kernel and the versions, and probe the limits."""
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
    } | (_probes() if probe else {})
