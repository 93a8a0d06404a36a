"""Grams of chunks keep the digits that a QR of all the rows would."""

import copy
from functools import reduce
from operator import add

import numpy as np
import pytest

import steepest
from steepest._backend import View
from steepest._errors import NotFinite
from steepest._inputs.dataset import Dataset
from steepest._solvers.least_squares import least_squares
from steepest._solvers.options import SolverOptions
from steepest._solvers.streaming import chunk_gram

pytestmark = pytest.mark.usefixtures("backend")


def grams(X, y, size):
    cuts = range(0, len(y), size)
    return [chunk_gram(Dataset(View.of(X[i : i + size]), y[i : i + size])) for i in cuts]


def check(X, y, size, rtol):
    gram = reduce(add, grams(X, y, size))
    found = least_squares(gram, SolverOptions())
    expected = least_squares(Dataset(View.of(X), y), SolverOptions())
    np.testing.assert_allclose(found.theta[:, :-1], expected.theta[:, :-1], rtol=rtol)
    np.testing.assert_allclose(found.residual_norm, expected.residual_norm, rtol=rtol)
    return gram


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_timestamps(rng, size):
    t = 1.7e12 + np.arange(2000.0)
    X = np.column_stack([t, rng.normal(size=2000)])
    check(X, (t - t[0]) / 500 + X[:, 1] + rng.normal(size=2000), size, 1e-12)


def test_well_conditioned_chunks_stay_cross_products(rng):
    X = rng.normal(size=(4000, 3)) + 100
    X[:, 2] = np.arange(4000) // 1000  # constant within each chunk
    assert not check(X, X.sum(axis=1) + rng.normal(size=4000), 1000, 1e-12).is_root


def test_ill_conditioned_chunks(rng):
    X = rng.normal(size=(4000, 1)) + 1e-6 * rng.normal(size=(4000, 3))
    check(X, X @ [1, 2, 3] + 1e-6 * rng.normal(size=4000), 1000, 1e-8)


@pytest.mark.parametrize("gap", [1, 1e-4, 0])
def test_one_close_pair_among_many_columns(rng, gap):
    X = rng.normal(size=(1000, 130)) * 10 ** rng.uniform(-3, 3, 130)
    X[:, 70] = X[:, 3] * (1 + gap * rng.normal(size=1000))
    (gram,) = grams(X, rng.normal(size=1000), 1000)
    assert gram.is_root == (gap < 1)


def test_a_close_fit_keeps_its_residual(rng):
    X = rng.normal(size=(4000, 3))
    check(X, X @ [1, 2, 3] + 1e-8 * rng.normal(size=4000), 1000, 1e-7)


def test_means_that_drift_together(rng):
    X = rng.normal(size=(8000, 3)) + 1e6 * (np.arange(8000) // 1000)[:, None]
    y = X @ [1, 2, 3] + rng.normal(size=8000)
    assert not any(gram.is_root for gram in grams(X, y, 1000))
    check(X, y, 1000, 1e-8)


def test_a_light_outlier_is_not_kept_as_the_shift(rng):
    X, y = rng.normal(size=(50, 1)), rng.normal(size=50)
    outlier = chunk_gram(Dataset(View.of(np.array([1e15])), np.zeros(1), np.array([1e-60])))
    gram = reduce(add, grams(X, y, 1), outlier)
    assert gram.shift[0] + gram.offset[0] == pytest.approx(X.mean(), rel=1e-13)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
@pytest.mark.parametrize("size", [3, 1000])
def test_numbers_whose_squares_are_out_of_range(rng, scale, size):
    X = np.column_stack([rng.normal(size=3000), np.arange(3000) // 1000])
    y = X @ [1, 2] + rng.normal(size=3000)
    check(X * [1, scale], y, size, 1e-12)


@pytest.mark.parametrize("size", [5, 1000])
def test_merge_changes_neither_argument(rng, size):
    parts = grams(rng.normal(size=(2 * size, 3)), rng.normal(size=2 * size), size)
    before = copy.deepcopy(parts)
    add(*parts)
    for now, then in zip(parts, before, strict=True):
        for field in ("shift", "offset", "matrix", "corner"):
            np.testing.assert_array_equal(getattr(now, field), getattr(then, field))


def test_chunks_without_weight_are_skipped_but_checked(rng):
    X, y = rng.normal(size=(9, 2)), rng.normal(size=9)
    (whole,) = grams(X, y, 9)
    assert add(chunk_gram(Dataset(View.of(X[:0]), y[:0])), whole) is whole
    assert add(whole, chunk_gram(Dataset(View.of(X), y, np.zeros(9)))) is whole
    X[3, 1] = np.nan
    with pytest.raises(NotFinite):
        chunk_gram(Dataset(View.of(X), y, np.zeros(9)))


@pytest.mark.parametrize(("x_size", "y_size"), [(1, 0), (0, 1)])
def test_a_chunk_that_takes_a_norm_out_of_range_is_refused(backend, x_size, y_size):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 2)), rng.normal(size=30)

    def scaled(size):
        return X * size**x_size, y * size**y_size

    with pytest.raises(OverflowError, match="too large for float64"):
        steepest.Accumulator().update(*scaled(5e307))

    stream = steepest.Accumulator().update(*scaled(3e307))
    before = stream.fit().coef
    with pytest.raises(OverflowError, match="too large for float64"):
        stream.update(*scaled(3e307))
    np.testing.assert_array_equal(stream.fit().coef, before)


@pytest.mark.parametrize("numbers", [0, 3])
@pytest.mark.parametrize("near", [None, "feature", "target"])
def test_condition_beside_many_levels(rng, numbers, near):
    """The category is taken out by algebra. A column that its levels nearly give needs a root."""
    m, levels = 4000, 80
    g, h = rng.integers(levels - 1, size=m), rng.integers(3, size=m)  # the last level is absent
    X, y = rng.normal(size=(m, numbers)), rng.normal(size=m)
    if near == "feature" and numbers:
        X[:, 0] = np.sin(g) + 1e-4 * X[:, 0]
    elif near:
        y = np.sin(g) + 1e-4 * y
    columns = [X, np.eye(levels)[g], np.eye(3)[h]][: 3 if numbers else 2]
    blocks = np.repeat(np.arange(len(columns)), [each.shape[1] for each in columns])
    null = np.array([blocks == k for k in range(1, len(columns))], float)
    gram = chunk_gram(Dataset(View.of(*columns), y, rng.uniform(0.5, 2, m)), null)
    assert gram.is_root == (near is not None)
