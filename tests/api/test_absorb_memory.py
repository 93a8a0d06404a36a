"""What absorbed effects and clustered errors hold beyond their result, the core's scratch included.

Run as a script, this file prints those peaks. It needs a process of its own, whose allocator hands
every large block back at once.
"""

import json
import os
import platform
import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import steepest

ROWS, THREADS = 1_000_000, 16
# The features, and the levels of each category. Errors are clustered by the first.
SHAPES = {
    "few levels": (5, [10_000]),
    "two rows a level": (5, [500_000]),
    "broad": (24, [300_000]),
    "three categories": (5, [100_000, 4000, 10]),
    "four categories": (5, [70_000, 9000, 3000, 500]),
}
CODE_BYTES = 4
SCRATCH_BYTES = 6  # a row, for each key
OTHER_BYTES = 12  # a row, for each category but the first: its code, a sorted copy, and scratch
FIXED_BYTES = 4 << 20


def resident(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(field))


def peak_beyond_result(call):
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts afresh
    result = call()
    return result, resident("VmHWM") - resident("VmRSS")


def peaks(features, counts, rows):
    rng = np.random.default_rng(0)
    X, y, weights = rng.random((rows, features)), rng.random(rows), 1 + rng.random(rows)
    *keys, other = (rng.integers(count, size=rows) for count in (*counts, 5000))
    given = {"absorb": keys, "weights": weights}
    model, fit = peak_beyond_result(partial(steepest.fit, X, y, **given))
    robust = partial(model.robust, X, y, **given)
    ways = [peak_beyond_result(partial(robust, cluster=c))[1] for c in (keys[0], [keys[0], other])]
    return [fit, *ways]


@pytest.fixture(scope="module")
def measured():
    is_plain = platform.libc_ver()[0] == "glibc" and "LD_PRELOAD" not in os.environ
    if not (is_plain and os.access("/proc/self/clear_refs", os.W_OK)):
        pytest.skip("needs Linux's peak of resident memory, and glibc's allocator")
    if steepest.backend_info().backend != "native":
        pytest.skip("the limit is that of the native backend")
    settings = {"MALLOC_MMAP_THRESHOLD_": "65536", "NUMPY_MADVISE_HUGEPAGE": "0"}
    command = [sys.executable, "-P", __file__]
    return json.loads(subprocess.check_output(command, env=os.environ | settings))


def allowed(features, keys):
    return FIXED_BYTES + ROWS * (0.05 * 8 * features + keys * (CODE_BYTES + SCRATCH_BYTES))


@pytest.mark.parametrize("shape", SHAPES)
def test_a_fit_holds_no_copy_of_its_targets_and_no_table_for_each_thread(measured, shape):
    features, counts = SHAPES[shape]
    corrections = 8 * sum(counts) * min(8, features + 1)
    others = len(counts) - 1
    sorted_rows = ROWS * (others * OTHER_BYTES + 8) if others else 0  # with their weights
    assert measured[shape][0] < allowed(features, 1) + corrections + sorted_rows


@pytest.mark.parametrize("ways", [1, 2])
@pytest.mark.parametrize("shape", SHAPES)
def test_clustered_errors_hold_a_few_bytes_a_row_for_each_key(measured, shape, ways):
    features, counts = SHAPES[shape]
    keys = len(counts) + 2 * ways - 1  # the intersection of two ways is one more
    assert measured[shape][ways] < allowed(features, keys)


if __name__ == "__main__":
    with steepest.config(threads=THREADS), warnings.catch_warnings(action="ignore"):
        peaks(2, [500, 50, 5], 50_000)  # loads the modules and starts the threads
        print(json.dumps({name: peaks(*shape, ROWS) for name, shape in SHAPES.items()}))
