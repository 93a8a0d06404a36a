"""The leave-one-out pass, against extended precision and against refitting without each row."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import steepest
from steepest import _backend
from steepest._backend import View
from steepest._backend.reference.leverage import RidgePath
from tests.wide import Wide

LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "strided": lambda X: np.repeat(X, 2, axis=0)[::2],
}


def problem(rng, m, n, k, fits):
    Z = 1000 + rng.integers(-64, 64, (m, n + k)) / 64
    q = max(1, n - 1)
    path = RidgePath(
        shift=np.full(n + k, 1000.0),
        offset=rng.normal(size=n + k) / 100,
        slopes=rng.normal(size=(fits, k, n)) / n,
        whitening=np.tril(rng.normal(size=(q, n)), 1) / (4 * n),
        shrink=rng.random((fits, q)),
        base_leverage=0.01,
    )
    return Z[:, :n], Z[:, n:], rng.integers(0, 3, m) / 2, path


def extended_residuals(X, Y, weights, path):
    centred = Wide(np.hstack([X, Y])) - path.shift - path.offset
    x, y = centred[:, : X.shape[1]], centred[:, X.shape[1] :]
    leverage = weights * (path.base_leverage + path.shrink @ (path.whitening @ x.T) ** 2)
    return (y - x @ path.slopes.swapaxes(1, 2)) / (1 - leverage[..., None])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", [(1, 1, 1, 1), (33, 5, 2, 7), (1501, 33, 1, 3), (200, 70, 5, 4)])
def test_the_pass_matches_extended_precision(backend, rng, shape, weighted, layout):
    m, _, k, fits = shape
    X, Y, weights, path = problem(rng, *shape)
    weights = weights if weighted else np.ones(m)
    out, places = np.zeros((fits + 1, m, k)), np.arange(fits, 0, -1)
    sums = _backend.backend().leave_one_out(
        View.of(LAYOUTS[layout](X)), Y, weights if weighted else None, path, out, places
    )
    expected = extended_residuals(X, Y, weights, path)
    assert_allclose(out[places], expected.high, rtol=0, atol=1e-14)
    assert_allclose(sums, (weights @ expected**2).high, rtol=1e-13)
    assert not out[0].any()


def test_rows_of_no_weight_add_nothing_though_they_overflow(backend, rng):
    X, Y, weights, path = problem(rng, 300, 9, 2, 3)
    expected = _backend.backend().leave_one_out(View.of(X), Y, weights, path)
    X[weights == 0], Y[weights == 0] = 1e300, -1e300
    assert_array_equal(_backend.backend().leave_one_out(View.of(X), Y, weights, path), expected)


def test_threads_change_no_bit(rng):
    X, Y, weights, path = problem(rng, 40_001, 20, 2, 5)
    found = []
    for threads in 1, 2, 7:
        with steepest.config(backend="native", threads=threads):
            found.append(_backend.backend().leave_one_out(View.of(X), Y, weights, path))
    assert_array_equal(found[1:], [found[0]] * 2)


@pytest.mark.parametrize("intercept", [False, True])
def test_errors_are_those_of_refitting_without_each_row(backend, rng, intercept):
    linear_model = pytest.importorskip("sklearn.linear_model", reason="needs scikit-learn")
    X, Y, weights = 2 + rng.normal(size=(35, 7)), rng.normal(size=(35, 2)), 9 * rng.random(35)
    weights[3] = 0
    alphas = [1e7, 1e-7, 1e8, 1.0]  # two bands, interleaved
    expected = np.empty((35, 2, 4))
    for i, a in np.ndindex(35, 4):
        others = np.arange(35) != i
        ridge = linear_model.Ridge(alphas[a], fit_intercept=intercept)
        ridge.fit(X[others], Y[others], weights[others])
        expected[i, :, a] = weights[i] * (Y[i] - ridge.predict(X[[i]])[0]) ** 2
    found = steepest.sklearn.RidgeCV(alphas, fit_intercept=intercept, store_cv_results=True)
    found.fit(X, Y, weights)
    assert_allclose(found.cv_results_, expected, rtol=1e-9)
    assert_allclose(found.best_score_, -expected.mean(axis=(0, 1)).min(), rtol=1e-12)
