"""Folds that are row weights, against a fit to each training set by numpy's SVD."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import steepest
from tests.wide import Wide

M = 40


def sample(n, m=M, kind="plain"):
    rng = np.random.default_rng(n)
    X = rng.normal(size=(m, n))
    if kind == "sparse":
        X[:, 1:] *= rng.random((m, n - 1)) < 0.2
        X[:, 0] += 100
    elif kind == "offset":
        X += 1e4
    elif kind == "graded":
        X[:, 0] *= 1e5
    elif kind == "repeated":
        X[5:10], X[:, 3] = X[:5], 0.1
    return X, X[:, 4:7] @ rng.normal(size=(3, 2)) + rng.normal(size=(m, 2)) + 3


def ridge_fit(X, Y, weights, ridge, intercept=True, standardize=False):
    """The coefficients and the intercepts.

    Without an intercept, an offset costs the SVD half its digits. A step in two doubles mends that.
    """
    x, y = (np.average(Z, axis=0, weights=weights) for Z in (X, Y))
    scale = np.sqrt(np.average((X - x) ** 2, axis=0, weights=weights))
    scale = np.where((scale > 1e-9) & standardize, scale, 1)
    x, y, roots = x * intercept, y * intercept, np.sqrt(weights)[:, None]
    A, B = (X - x) * roots / scale, (Y - y) * roots
    U, S, Vt = np.linalg.svd(A, full_matrices=False)
    coef = Vt.T * (S / (S**2 + ridge)) @ (U.T @ B)
    gradient = (A.T @ (B - Wide(A) @ coef) - ridge * coef).high
    coef = (coef + Vt.T / (S**2 + ridge) @ (Vt @ gradient)) / scale[:, None]
    return coef, y - x @ coef


def some_weights(m):
    return np.random.default_rng(0).uniform(0.5, 2, m) * (np.arange(m) % 7 > 0)


@pytest.mark.parametrize("kind", ["plain", "sparse", "offset", "graded", "repeated"])
@pytest.mark.parametrize(("m", "n"), [(M, 100), (100, 90), (240, 90)])
@pytest.mark.parametrize(("intercept", "standardize"), [(True, True), (True, False), (False, True)])
def test_ridges(backend, kind, m, n, intercept, standardize):
    (X, Y), labels = sample(n, m, kind), np.arange(m) % 3
    weights = some_weights(m) if intercept else np.ones(m)
    ridges = np.geomspace(0.1, 1e3, 14 if standardize else 3)
    settings = {"intercept": intercept, "standardize": standardize}
    given = sparse.csr_array(X) if kind == "sparse" else X
    found = steepest.cross_validate(
        given, Y, ridge=ridges, folds=labels, weights=weights, **settings
    )
    for i in (0, -1):
        for fold in range(3):
            test = labels == fold
            coef, b = ridge_fit(X, Y, weights * ~test, ridges[i], **settings)
            expected = np.average(((X @ coef + b - Y) ** 2).mean(axis=1), weights=weights * test)
            assert_allclose(found.errors[i, fold], expected, rtol=1e-8)
        coef, _ = ridge_fit(X, Y, weights, ridges[i], **settings)
        assert_allclose(found.path[i], coef.T, atol=1e-8 * np.abs(coef).max())


@pytest.mark.parametrize(("n", "k"), [(5, 1), (5, 40), (60, 1), (60, 40), (90, 3)])
@pytest.mark.parametrize("intercept", [True, False])
def test_close_fits_on_folds_that_drift_apart(backend, n, k, intercept):
    """The narrow folds are Grams, whose ridges come from an SVD or from a bidiagonal.

    The others are row weights, whose fits come from cross-products and promise 10 digits.
    """
    rng, labels, ridges = np.random.default_rng(n), np.arange(240) // 60, [1e-6, 0.1, 100]
    X = rng.normal(size=(240, n)) + 5 * rng.normal(size=(4, n))[labels] + 100
    Y = X @ rng.normal(size=(n, k)) + 1e-3 * rng.normal(size=(240, k))
    settings = {"intercept": intercept, "standardize": False}
    found = steepest.cross_validate(X, Y, ridge=ridges, folds=labels, **settings)
    slack = 1e-10 * Y.std() if n == 90 else 0
    for errors, ridge in zip(found.errors, ridges, strict=True):
        for fold, error in enumerate(errors):
            coef, b = ridge_fit(X, Y, 1.0 * (labels != fold), ridge, **settings)
            residuals = (Wide(X) @ coef + b - Y).high[labels == fold]
            assert_allclose(error**0.5, np.mean(residuals**2) ** 0.5, rtol=5e-9, atol=slack)


@pytest.mark.parametrize("shape", [(160, 90), (160, 200), (300, 90)])
@pytest.mark.parametrize(("intercept", "standardize"), [(True, True), (True, False), (False, True)])
def test_ridges_in_a_krylov_basis(backend, monkeypatch, shape, intercept, standardize):
    m, n = shape
    (X, Y), weights = sample(n, m, "sparse"), some_weights(m)
    settings = {"ridge": [0.1, 10], "weights": weights}
    settings |= {"intercept": intercept, "standardize": standardize}
    expected = steepest.cross_validate(X, Y, **settings)
    monkeypatch.setattr("steepest._solvers.selection.held_out.ridges_solver", lambda *_: None)
    found = steepest.cross_validate(sparse.csr_array(X), Y, **settings)
    assert_allclose(found.errors, expected.errors, rtol=1e-9)
    assert_allclose(found.path, expected.path, atol=1e-9)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("m", "n"), [(M, 100), (240, 90)])
@pytest.mark.parametrize(
    "penalties",
    [
        {"lasso": [0.05, 0.5]},
        {"lasso": [0.1, 0.0], "ridge": [2.0]},
        {"ridge": [1.0, 30.0], "bounds": (0, None)},
        {"ridge": [0.0, 1.0]},
    ],
)
@pytest.mark.filterwarnings("ignore::steepest.RankWarning")
def test_each_candidate_is_its_own_fit(backend, container, m, n, penalties):
    (X, Y), labels, weights = sample(n, m), np.arange(m) % 2, some_weights(m)
    found = steepest.cross_validate(container(X), Y, folds=labels, weights=weights, **penalties)
    _, ridges, lassos = found.grid.combinations()
    for errors, ridge, lasso in zip(found.errors, ridges, lassos, strict=True):
        settings = penalties | {"ridge": ridge, "lasso": lasso, "standardize": True}
        model = steepest.fit(X, Y, weights=weights * labels, **settings)
        squares = ((model.predict(X) - Y) ** 2).mean(axis=1)
        assert_allclose(errors[0], np.average(squares, weights=weights * (1 - labels)), rtol=1e-8)


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_weights_of_any_size(size):
    (X, Y), weights, ridges = sample(100), some_weights(M), np.array([0.0, 1.0, 50.0])
    expected = steepest.cross_validate(X, Y, ridge=ridges, weights=weights)
    found = steepest.cross_validate(X, Y, ridge=ridges * size, weights=weights * size)
    assert_allclose(found.errors, expected.errors, rtol=1e-10)


def test_a_gap_is_named():
    X, Y = sample(100)
    X[3, 7] = np.nan
    with pytest.raises(ValueError, match="row 3"):
        steepest.cross_validate(X, Y, ridge=[1, 2])


@pytest.mark.parametrize(("m", "n", "k"), [(30, 20_000, 1), (60, 3, 4_000)])
def test_memory_is_not_square_in_features_or_targets(m, n, k):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(m, n)), rng.normal(size=(m, k))
    tracemalloc.start()
    try:
        steepest.cross_validate(X, Y, ridge=[1, 2])
        assert tracemalloc.get_traced_memory()[1] < 40e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", ["plain", "sparse", "offset", "graded", "repeated"])
@pytest.mark.parametrize(("m", "n"), [(M, 20), (M, 39), (M, 100), (120, 90)])
@pytest.mark.parametrize(("intercept", "count"), [(True, 2), (True, 14), (False, 2)])
def test_leave_one_out(backend, kind, m, n, intercept, count):
    estimators = pytest.importorskip("steepest.sklearn")
    (X, Y), weights, alphas = sample(n, m, kind), some_weights(m), np.geomspace(0.01, 30, count)
    model = estimators.RidgeCV(
        alphas, fit_intercept=intercept, scoring="neg_mean_squared_error", store_cv_results=True
    )
    model.fit(sparse.csr_array(X) if kind == "sparse" else X, Y, weights)
    for row in (0, 1, 6):
        for a in (0, -1):
            coef, b = ridge_fit(X, Y, weights * (np.arange(m) != row), alphas[a], intercept)
            residuals = model.cv_results_[row, :, a] - Y[row]
            assert_allclose(residuals, X[row] @ coef + b - Y[row], rtol=1e-8, atol=1e-9)
    coef, b = ridge_fit(X, Y, weights, model.alpha_, intercept)
    assert_allclose(X @ model.coef_.T + model.intercept_, X @ coef + b, atol=1e-7)


@pytest.mark.parametrize("n", [100, 400])
def test_splits_that_repeat_and_skip_rows(backend, n):
    estimators = pytest.importorskip("steepest.sklearn")
    (X, Y), rng = sample(n, 150), np.random.default_rng(0)
    splits = [(rng.integers(0, m, m), rng.integers(0, m, 20)) for m in (30, 150, 150)]
    model = estimators.RidgeCV([5.0], cv=splits, scoring="neg_mean_squared_error").fit(X, Y)
    errors = []
    for training, test in splits:
        coef, b = ridge_fit(X[training], Y[training], np.ones(len(training)), 5.0)
        errors.append(np.mean((X[test] @ coef + b - Y[test]) ** 2))
    assert_allclose(-model.best_score_, np.mean(errors), rtol=1e-10)
