"""The passes that group rows, against numpy's stable sort."""

import numpy as np
import pytest

from steepest._backend import backend as passes


@pytest.mark.parametrize("rows", [0, 1, 65, 140_000])
@pytest.mark.parametrize("span", [1, 3, 1024, 1025, 100_000, "all"])
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("kind", ["sorted", "shuffled", "one giant", "last is least"])
def test_group_rows(backend, rng, rows, span, dtype, kind):
    span = 2 ** np.iinfo(dtype).bits if span == "all" else span
    keys = rng.integers(-(span // 2), span - span // 2, rows, dtype)
    if kind == "one giant":
        keys[rng.random(rows) < 0.9] = 0
    elif kind != "shuffled":
        keys = np.roll(np.sort(keys), 0 if kind == "sorted" else -1)
    bounds, order = passes().group_rows(keys)
    expected = keys.argsort(kind="stable")
    assert np.array_equal(bounds, np.append(0, np.unique(keys, return_counts=True)[1].cumsum()))
    if np.array_equal(expected, np.arange(rows)):
        assert order is None
    else:
        assert np.array_equal(order, expected)


@pytest.mark.parametrize("kind", ["S3", "S8", "S9", "U1", "U7", "i8"])
@pytest.mark.parametrize("rows", [0, 9000])
def test_factorize(backend, rng, kind, rows):
    items = rng.integers(10**8, 10**8 + 4000, 2 * rows).astype(kind)[::2]
    items[::3] = rng.integers(999, size=rows // 3).astype(kind)
    codes, distinct = passes().factorize(items)
    assert np.array_equal(distinct[codes], items)
    assert len(distinct) == len(set(items.tolist()))
