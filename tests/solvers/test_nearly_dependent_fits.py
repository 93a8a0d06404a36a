"""Groups and windows whose features nearly depend on each other, against rational arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

import steepest
from steepest._solvers.batch import doubtful_windows, groups
from tests.nist import digits, exact_fit

LENGTH = 24


def sample(condition, rows=3 * LENGTH):
    rng = np.random.default_rng(0)
    turn = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    X = rng.normal(0.5, size=(rows, 3)) * [1, 0.1, 1 / condition] @ turn * [1, 1e3, 1e-2]
    return X, X @ [1, 2e-3, 300] + rng.normal(size=rows), rng.uniform(0.5, 2, rows)


def exact_variances(X, weights, intercept):
    """The diagonal of the inverse of X'WX, by Gauss and Jordan."""
    exact = np.vectorize(Fraction, otypes=[object])
    Z = exact(np.c_[X, np.ones(len(X))] if intercept else X)
    n = Z.shape[1]
    A = np.hstack([Z.T * exact(weights) @ Z, exact(np.eye(n))])
    for j in range(n):
        row = A[j] / A[j, j]
        A -= np.outer(A[:, j], row)
        A[j] = row
    return A[:, n:].diagonal()[: X.shape[1]].astype(float)


def check(fits, i, X, y, weights, intercept, ridge):
    found = np.append(fits.intercept[i], fits.coef[i]) if intercept else fits.coef[i]
    # A ridge can make a fit so well conditioned that it needs no refinement for the promised 11.
    least = 11 if ridge else 14
    assert digits(found, exact_fit(X, y, intercept, ridge=ridge, weights=weights)) >= least
    alone = steepest.fit(X, y, weights=weights, intercept=intercept, ridge=ridge)
    assert_allclose(fits.r2[i], alone.r2, rtol=1e-10)
    if not ridge:
        variances = exact_variances(X, weights, intercept) * alone.rss / alone.df_residual
        assert_allclose(fits.stderr[i], np.sqrt(variances), rtol=1e-10)


@pytest.fixture
def left_over(monkeypatch):
    """The fits that the lanes have not settled."""
    seen, alone = [], groups.solve_one
    for module in groups, doubtful_windows:
        monkeypatch.setattr(module, "solve_one", lambda *a: seen.append(a) or alone(*a))
    return seen


@pytest.mark.parametrize("ridge", [0, 1e-9])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("condition", "length"), [(5e4, LENGTH), (5e5, LENGTH), (2e5, 300)])
def test_groups(backend, left_over, condition, length, intercept, ridge):
    X, y, weights = sample(condition, 3 * length)
    by = np.arange(len(X)) // length
    fits = steepest.fit_groups(X, y, by, weights=weights, intercept=intercept, ridge=ridge)
    check(fits, 1, X[by == 1], y[by == 1], weights[by == 1], intercept, ridge)
    assert not left_over or steepest.backend_info().backend == "numpy"


@pytest.mark.parametrize(("intercept", "ridge"), [(True, 0), (False, 0), (True, 1e-9)])
@pytest.mark.parametrize("condition", [5e4, 5e5])
def test_windows(backend, left_over, condition, intercept, ridge):
    X, y, weights = sample(condition)
    fits = steepest.fit_rolling(X, y, LENGTH, weights=weights, intercept=intercept, ridge=ridge)
    for last in LENGTH - 1, 60:
        rows = slice(last + 1 - LENGTH, last + 1)
        check(fits, last, X[rows], y[rows], weights[rows], intercept, ridge)
    assert not left_over or steepest.backend_info().backend == "numpy"


@pytest.mark.filterwarnings("ignore::steepest.RankWarning")
def test_a_constant_feature_beside_them_stays_idle(left_over):
    X, y, _ = sample(1e5)
    by, padded = np.arange(len(X)) // LENGTH, np.insert(X, 1, 0, axis=1)
    for fit, where in (steepest.fit_groups, by), (steepest.fit_rolling, LENGTH):
        stderr = fit(padded, y, where).stderr
        assert_allclose(stderr[:, [0, 2, 3]], fit(X, y, where).stderr, rtol=1e-10)
        assert np.isnan(stderr[:, 1]).all()
