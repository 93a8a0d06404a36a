"""Exact dependencies among many rows are settled by the Gram and one look at the rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import steepest

pytestmark = pytest.mark.usefixtures("backend")


def design(kind, rng, m=5000):
    Z = rng.normal(3, 1, (m, 20))
    if kind == "low rank":
        return Z @ rng.normal(size=(20, 90))
    if kind == "copies":
        return np.c_[Z, 7 * Z[:, :9], np.zeros(m)]
    return np.c_[Z, np.eye(12)[rng.integers(12, size=m)], np.eye(5)[rng.integers(5, size=m)]]


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", ["low rank", "copies", "dummies"])
def test_exact_dependencies_need_no_qr(kind, intercept, rng, monkeypatch):
    monkeypatch.setattr("steepest._solvers.direct.primal.root_from_rows", None)
    X = design(kind, rng)
    y, weights = X[:, 0] + rng.normal(size=len(X)), rng.random(len(X))
    with pytest.warns(steepest.RankWarning):
        model = steepest.fit(X, y, weights=weights, intercept=intercept)
    B = (X - intercept * np.average(X, axis=0, weights=weights)) * np.sqrt(weights)[:, None]
    shortest, _, rank, _ = np.linalg.lstsq(B, y * np.sqrt(weights), rcond=1e-10)
    assert model.rank == rank
    assert_allclose(model.coef, shortest, rtol=0, atol=1e-12)


def test_a_near_dependence_beside_exact_ones_is_kept(rng):
    X = design("copies", rng)
    X[:, 20] += 1e-9 * rng.normal(size=len(X))
    with pytest.warns(steepest.RankWarning):
        assert steepest.fit(X, X[:, 0]).rank == 21
