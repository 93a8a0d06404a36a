"""Runs code in a new interpreter, where it may crash, hang or change the process."""

import os
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX")

# Enough rows to wake the pool.
THREADED_PROBLEM = """
    import numpy as np, steepest
    X = np.random.default_rng(0).normal(size=(60_000, 10))
    y, w = X @ np.arange(10.0) + X[::-1, 0], np.ones(10)
"""


def run(*pieces, **variables):
    """What the code prints. It must exit cleanly, with nothing on stderr."""
    settings = ("STEEPEST_", "OMP_NUM_THREADS")
    environment = {k: v for k, v in os.environ.items() if not k.startswith(settings)}
    result = subprocess.run(
        [sys.executable, "-X", "faulthandler", "-c", "\n".join(map(dedent, pieces))],
        env=environment | variables,
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (result.returncode, result.stderr) == (0, ""), result.stdout + result.stderr
    return result.stdout.strip()
