"""Clusters and levels so many that they are shared among threads, or summed a range at a time."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import steepest
from steepest import _backend
from steepest._backend import View
from steepest._backend.reference.effects import Levels
from steepest._inference import cluster_ranges
from steepest._inputs.lazy_targets import WithinTargets


def drawn(rng, rows, *counts):
    return [Levels(rng.integers(count, size=rows, dtype=np.int32), count) for count in counts]


def on_any_threads(call):
    """What a pass gives on one thread, once it has given the same on several."""
    found = []
    for threads in (1, 5):
        with steepest.config(threads=threads):
            found.append(call(_backend.backend()))
    for one, several in zip(*found, strict=True):
        assert_array_equal(one, several)
    return found[0]


@pytest.mark.parametrize("counts", [(30, 7), (300, 200), (3000, 200), (2**30, 2**30)])
@pytest.mark.parametrize("most", [0, 60_000])
def test_rows_share_a_code_if_they_share_a_pair(backend, rng, counts, most):
    first, second = drawn(rng, 60_000, *counts)
    codes, count, distinct = on_any_threads(lambda passes: passes.number_pairs(first, second, most))
    pairs = first.codes.astype(np.int64) << 32 | second.codes
    _, places, sizes = np.unique(pairs, return_inverse=True, return_counts=True)
    numbered = (sizes > 1) | bool(most)
    assert (count, distinct) == (numbered.sum(), len(sizes))
    assert_array_equal(codes >= 0, numbered[places])
    assert_array_equal(np.unique(codes[codes >= 0]), np.arange(count))
    of_pair = np.empty(len(sizes), np.int32)
    of_pair[places] = codes
    assert_array_equal(of_pair[places], codes)


@pytest.mark.parametrize("counts", [(40, 7), (9000, 3), (50_000, 900, 4)])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_sums_by_level_and_by_pair_of_levels(backend, rng, counts, is_sorted):
    rows = 100_000
    first, *others = categories = drawn(rng, rows, *counts)
    if is_sorted:
        first.codes.sort()
    X, weights = rng.normal(size=(rows, 5)), rng.random(rows) * (rng.random(rows) < 0.9)
    D = [sparse.csr_array((np.ones(rows), (np.arange(rows), c)), (rows, n)) for c, n in categories]
    sums, _ = on_any_threads(
        lambda passes: passes.level_sums(View.of(X), None, weights, np.zeros(5), categories, None)
    )
    assert_allclose(sums, sparse.hstack(D).T @ (weights[:, None] * X), atol=1e-11)
    expected = D[0].T @ sparse.diags_array(weights) @ sparse.hstack(D[1:])
    arrays = on_any_threads(lambda passes: passes.crosstab(first, others, weights))
    assert abs(sparse.csr_array(arrays, expected.shape) - expected).max() < 1e-11
    assert arrays[0].all()


@pytest.mark.filterwarnings("ignore:The two-way clustered covariance")
@pytest.mark.parametrize("counts", [(900,), (900, 8), (8, 900), (700, 600), (40, 30)])
@pytest.mark.parametrize("kind", ["plain", "sorted", "category", "absorbed"])
def test_ranges_of_clusters_give_the_errors_of_all_at_once(backend, monkeypatch, rng, counts, kind):
    rows = 2000
    ways = [levels.codes for levels in drawn(rng, rows, *counts)]
    if kind == "sorted":
        ways[0].sort()
    X = pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("abc"))
    Y, given = rng.normal(size=(rows, 2)), {"weights": 1 + rng.random(rows)}
    if kind == "category":
        X["d"] = rng.choice(list("uvw"), rows)
    if kind == "absorbed":
        given["absorb"] = rng.integers(50, size=rows)
    model = steepest.fit(X, Y, **given)
    whole = model.robust(X, Y, cluster=ways, **given).stderr
    monkeypatch.setattr(
        cluster_ranges, "_most_clusters", lambda *_: 250 if max(counts) > 40 else 35
    )
    monkeypatch.setattr(cluster_ranges, "_LISTED_ROWS", 100)
    found = model.robust(X, Y, cluster=ways, **given).stderr
    assert_allclose(found, whole, rtol=1e-11)
    if kind == "plain":
        groups = np.transpose(ways).squeeze().astype(np.int64)
        theirs = sm.WLS(Y[:, 0], np.c_[X, np.ones(rows)], given["weights"])
        expected = theirs.fit(cov_type="cluster", cov_kwds={"groups": groups}).bse
        assert_allclose(found[0], expected[:3], rtol=1e-9)


@pytest.mark.parametrize("noise", [1, 1e-9])
def test_absorbed_targets_are_not_written_out(monkeypatch, rng, noise):
    if steepest.backend_info().backend != "native":
        pytest.skip("numpy's passes take only arrays")
    X, levels = rng.normal(size=(5000, 3)), rng.integers(50, size=5000)
    y = X.sum(axis=1) + levels + noise * rng.normal(size=5000)
    monkeypatch.setattr(WithinTargets, "written_out", lambda _: pytest.fail("they were"))
    model = steepest.fit(X, y, absorb=levels).robust(X, y, absorb=levels, cluster=levels)
    assert_allclose(model.coef, 1, atol=0.1 * noise)
