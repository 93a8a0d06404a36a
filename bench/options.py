"""The options that every timing command shares: they limit all contenders alike."""

import argparse
import os
import sys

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


def parse(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """Parse the command line, and start over under the limits that it asks for."""
    parser.add_argument("--threads", type=int, help="threads for every contender (default: all)")
    parser.add_argument("--isa", choices=["avx2"], help="cap every contender's instruction set")
    args = parser.parse_args()
    limits = dict(AVX2) if args.isa else {}
    if args.threads is not None:
        if args.threads < 1:
            parser.error("--threads must be at least 1")
        limits |= dict.fromkeys(THREAD_VARIABLES, str(args.threads))
        if sys.platform == "linux":  # XLA and oneDAL size their pools by affinity
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])
    if not limits.items() <= os.environ.items():  # libraries read these once, as they load
        os.execve(sys.executable, sys.orig_argv, os.environ | limits)
    return args
