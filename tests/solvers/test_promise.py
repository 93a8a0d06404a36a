"""On large data, a fit reads the rows again only where its promise of digits needs that."""

import numpy as np
import pytest
from scipy.linalg import cho_solve

import steepest
from steepest._solvers import refinement
from steepest._solvers.refinement import Iterate
from steepest.sklearn import Ridge
from tests.wide import Wide

pytestmark = pytest.mark.usefixtures("backend")


def draw(seed):
    """Correlated, offset and unevenly scaled columns, some repeated, sorted or rounded."""
    rng = np.random.default_rng(seed)
    n = int(rng.choice([2, 5, 20, 60]))
    m = 150_000 // n + 1
    X = rng.normal(size=(m, n)) + rng.choice([0, 1, 5, 30]) * rng.normal(size=(m, 1))
    X = (X + rng.choice([0, 3, 100]) * rng.normal(size=n)) * 10 ** rng.uniform(-2, 2, n)
    w = rng.normal(size=n) * 10 ** rng.uniform(rng.choice([0, -6]), 0, n) / X.std(axis=0)
    y = X @ w + rng.choice([0, 3]) + rng.choice([0.03, 1, 10]) * rng.normal(size=m)
    rows = [np.arange(m), np.arange(m) % (3 * n + 7), np.argsort(X[:, 0])][seed % 3]
    return np.asarray(X[rows], order="CF"[seed % 2]), y[rows]


def shares_of_the_promise(seed, monkeypatch):
    X, y = draw(seed)
    found = steepest.fit(X, y)
    with monkeypatch.context() as patch:
        patch.setattr(refinement, "CHEAP_PASS", X.size)  # refines to the last digit
        exact = steepest.fit(X, y)
    spread = np.append(X.std(axis=0), 1)
    terms = np.abs(np.append(exact.coef, exact.intercept)) * spread
    errors = np.abs(np.append(found.coef - exact.coef, found.intercept - exact.intercept)) * spread
    largest = max(terms[:-1].max(), exact.residuals(X, y).std())
    return errors / np.maximum(1e-11 * terms, 1e-13 * largest)


@pytest.mark.parametrize("seed", range(30))
def test_the_promise_is_kept(seed, monkeypatch):
    assert shares_of_the_promise(seed, monkeypatch).max() <= 1


@pytest.mark.parametrize(("noise", "passes"), [(1, False), (1e-6, True)])
def test_ordinary_data_are_read_once(noise, passes, rng, monkeypatch):
    calls, measure = [], Iterate.measure
    monkeypatch.setattr(Iterate, "measure", lambda *given: calls.append(1) or measure(*given))
    X = rng.normal(size=(5000, 50)) + rng.normal(size=(5000, 1)) + rng.normal(size=50)
    steepest.fit(X, X @ rng.normal(size=(50, 20)) / 5 + 3 + noise * rng.normal(size=(5000, 20)))
    assert bool(calls) == passes


def exact_fits(X, Y, weights, ridges, intercept):
    """[w b] for each target, with its residual norm, by refinement in about 100 bits."""
    A = np.column_stack([X, np.ones(len(X))]) if intercept else X
    is_slope = np.arange(A.shape[1])[:, None] < X.shape[1]
    roots = np.sqrt(weights)[:, None]
    R = np.linalg.qr(A * roots, mode="r")
    factors = [np.linalg.qr(np.vstack([R, np.diag(is_slope[:, 0] * r**0.5)]), "r") for r in ridges]
    theta = Wide(np.zeros((A.shape[1], Y.shape[1])))
    for _ in range(5):
        residuals = Wide(Y) - Wide(A) @ theta
        downhill = (Wide(A.T) @ (residuals * weights[:, None]) - theta * (is_slope * ridges)).high
        steps = [cho_solve((U, False), g) for U, g in zip(factors, downhill.T, strict=True)]
        theta = theta + np.transpose(steps)
    return theta.high.T, np.linalg.norm(residuals.high * roots, axis=0)


def draw_targets(seed, m, n, k):
    """Targets from pure noise to nearly exact, on offset columns. Some draws repeat their rows."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(m, n)) + [0, 1, 4][seed % 3] * rng.normal(size=(m, 1))
    X = (X + 3 * rng.normal(size=n)) * 10 ** rng.uniform(-1, 1, n)
    w = rng.normal(size=(n, k)) * 10 ** rng.uniform(-4, 0, (n, k)) / X.std(axis=0)[:, None]
    noise = rng.permutation(np.geomspace(1e-8, 1e3, k))
    Y = X @ w + noise * rng.normal(size=(m, k)) + rng.choice([0, 5], k)
    rows = np.arange(m) % (3 * n + 7 if seed % 4 == 3 else m)
    weights = rng.random(m) * (np.arange(m) % 9 != 4) if seed % 2 else np.ones(m)
    return X[rows], np.asarray(Y[rows], order="CF"[seed // 2 % 2]), weights


def expect_the_promise(coef, b, X, Y, weights, ridges, intercept=True, error=1e-11):
    """Returns the exact residual norms."""
    exact, residual_norm = exact_fits(X, Y, weights, ridges + np.zeros(Y.shape[1]), intercept)
    centred = X - np.average(X, axis=0, weights=weights) * intercept
    norms = np.sqrt(np.append(weights @ centred**2, weights.sum()))[: exact.shape[1]]
    found = np.column_stack([coef, b]) if intercept else coef
    terms = np.abs(exact) * norms
    largest = np.maximum(terms[:, : X.shape[1]].max(axis=1), residual_norm)[:, None]
    assert (np.abs(found - exact) * norms <= error * np.maximum(terms, largest / 100)).all()
    return residual_norm


@pytest.mark.parametrize("seed", range(8))
def test_many_targets_keep_the_promise(seed):
    m, n, k = [(500, 10, 300), (1500, 60, 40)][seed // 4]
    X, Y, weights = draw_targets(seed, m, n, k)
    ridge, intercept = [0, 0, 3][seed % 3], seed != 4
    model = steepest.fit(X, Y, weights=weights, ridge=ridge, intercept=intercept)
    norms = expect_the_promise(model.coef, model.intercept, X, Y, weights, ridge, intercept)
    if not ridge:
        np.testing.assert_allclose(model.sigma * np.sqrt(model.df_residual), norms, rtol=1e-11)


@pytest.mark.parametrize(("m", "n", "k"), [(60, 4, 9), (700, 8, 300), (1500, 90, 20)])
@pytest.mark.parametrize("intercept", [True, False])
def test_a_ridge_for_each_target_keeps_the_promise(m, n, k, intercept):
    X, Y, weights = draw_targets(1, m, n, k)
    alphas = np.append(0, np.geomspace(1e-3, 1e5, k - 1))
    model = Ridge(alphas, fit_intercept=intercept).fit(X, Y, weights)
    expect_the_promise(model.coef_, model.intercept_, X, Y, weights, alphas, intercept)


@pytest.mark.parametrize("shape", [(40, 6), (30, 70)])
@pytest.mark.parametrize("scale", [1, 1e9])  # which is too much for an eigendecomposition
def test_a_ridge_for_each_target_is_a_fit_of_each(shape, scale, rng):
    X, Y = rng.normal(size=shape) + 2, rng.normal(size=(shape[0], 14))
    X[:, 0], X[:, 1] = 7, X[:, 1] * scale
    alphas, weights = np.geomspace(1e-2, 1e3, 14), rng.random(len(X))
    model = Ridge(alphas).fit(X, Y, weights)
    each = [Ridge(alpha).fit(X, y, weights).coef_ for alpha, y in zip(alphas, Y.T, strict=True)]
    np.testing.assert_allclose(model.coef_, each, rtol=1e-9)


def test_float32_has_all_its_digits():
    X, Y, weights = (each.astype(np.float32) for each in draw_targets(1, 700, 8, 300))
    model = Ridge(2).fit(X, Y, weights)
    wide = [each.astype(float) for each in (X, Y, weights)]
    expect_the_promise(model.coef_, model.intercept_, *wide, 2, error=2.0**-24 + 1e-8)
    assert (model.predict(X) == X @ model.coef_.T + model.intercept_).all()


@pytest.mark.parametrize(("noise", "passes"), [(1e6, []), (1e-3, ["measure_plainly"])])
def test_many_targets_take_the_cheapest_pass_that_will_do(noise, passes, rng, monkeypatch):
    calls = []
    for name in "measure", "measure_plainly":
        real = getattr(Iterate, name)
        monkeypatch.setattr(Iterate, name, lambda *a, f=real: calls.append(f.__name__) or f(*a))
    X = rng.normal(size=(500, 10))
    steepest.fit(X, X @ rng.normal(size=(10, 2000)) + noise * rng.normal(size=(500, 2000)))
    assert calls == passes
