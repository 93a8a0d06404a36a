"""On large data, a fit reads the rows again only where its promise of digits needs that."""

import numpy as np
import pytest

import steepest
from steepest._solvers.direct import primal
from steepest._solvers.refinement import Iterate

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
        patch.setattr(primal, "CHEAP_PASS", X.size)  # refines to the last digit
        exact = steepest.fit(X, y)
    spread = np.append(X.std(axis=0), 1)
    terms = np.abs(np.append(exact.coef, exact.intercept)) * spread
    errors = np.abs(np.append(found.coef - exact.coef, found.intercept - exact.intercept)) * spread
    return errors / np.maximum(1e-11 * terms, 1e-13 * terms[:-1].max())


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
