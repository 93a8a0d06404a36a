"""Bounds on the coefficients, alone and with penalties."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import lsq_linear, nnls

from steepest._inputs.dataset import Dataset
from steepest._solvers.least_squares import least_squares
from steepest._solvers.options import SolverOptions
from steepest._solvers.streaming import chunk_gram
from tests.solvers.optimality import (
    HARD,
    as_sparse,
    data_of,
    hard,
    on_its_face,
    powers,
    sample,
    violation,
)

pytestmark = pytest.mark.usefixtures("backend")


def positive(n):
    return np.zeros(n), np.full(n, np.inf)


@pytest.mark.parametrize("shape", [(60, 8), (200, 50), (60, 70)])
def test_positive_coefficients_agree_with_nnls(shape):
    X, y = sample(0, *shape)
    expected, residual_norm = nnls(X, y)
    options = SolverOptions(intercept=False, bounds=positive(shape[1]))
    for source in data_of(X, y), Dataset(as_sparse(X), y), chunk_gram(data_of(X, y)):
        solution = least_squares(source, options)
        assert_allclose(solution.theta[0, :-1], expected, rtol=1e-10)
        assert_allclose(solution.residual_norm, residual_norm, rtol=1e-11)
        assert (solution.solver, solution.rank) == ("active-set", np.count_nonzero(expected))


@pytest.mark.parametrize("seed", range(4))
def test_a_box_agrees_with_lsq_linear(seed):
    X, y = sample(seed, 80, 12)
    rng = np.random.default_rng(seed)
    low, high = rng.choice([-np.inf, -0.3, 0, 0.1], 12), rng.choice([0.2, 0.7, np.inf], 12)
    box = np.append(low, -np.inf), np.append(high, np.inf)
    peer = lsq_linear(np.column_stack([X, np.ones(80)]), y, box, method="bvls", tol=1e-14)
    (theta,) = least_squares(data_of(X, y), SolverOptions(bounds=(low, high))).theta
    assert_allclose(theta, peer.x, atol=1e-12)
    assert_array_equal(1 * (theta == box[1]) - (theta == box[0]), peer.active_mask)


@pytest.mark.parametrize("kind", HARD)
@pytest.mark.parametrize(("ridge", "lasso"), [(0, 0), (0.1, 0), (0, 0.01)])
def test_the_optimality_conditions_hold_on_hard_data(kind, ridge, lasso):
    X, y = hard(kind, 2)
    rng, n = np.random.default_rng(0), X.shape[1]
    bounds = rng.choice([-np.inf, -0.3, 0, 0.1], n), rng.choice([0.1, 0.5, np.inf], n)
    options = SolverOptions(ridge, lasso=lasso, bounds=bounds, standardize=True)
    for source in data_of(X, y), chunk_gram(data_of(X, y)):
        assert violation(X, y, least_squares(source, options).theta[0, :-1], options) < 1e-14


def test_a_small_difference_of_columns_is_still_fitted():
    """Its gradient is tiny, and yet it explains nearly all of y."""
    a, b, c, noise = np.random.default_rng(1).normal(size=(4, 40))
    X, y = np.column_stack([a, 1e-10 * b - a, c]), b - c + 1e-3 * noise
    options = SolverOptions(bounds=positive(3))
    (theta,) = least_squares(data_of(X, y), options).theta
    assert theta[1] > 1e9
    assert theta[2] == 0
    assert_allclose(theta, on_its_face(X, y, theta[:-1], options).astype(float), rtol=1e-13)


@pytest.mark.parametrize("shape", [(60, 8), (20, 100)])
def test_idle_bounds_leave_the_ordinary_fit(shape):
    data, wide = data_of(*sample(2, *shape)), np.full(shape[1], 100.0)
    found = least_squares(data, SolverOptions(bounds=(-wide, wide)))
    expected = least_squares(data, SolverOptions())
    assert found.solver == expected.solver
    assert_array_equal(found.theta, expected.theta)


@pytest.mark.parametrize(("first", "degree"), [(-3, 5), (10, 6), (1990, 3), (1990, 5)])
def test_a_polynomial_is_bounded_in_the_users_units(first, degree):
    x, y = first + np.arange(30.0), np.sin(np.arange(30) / 4)
    X, M, features = powers(x, degree)
    free = M @ least_squares(Dataset(X, y), SolverOptions()).theta[0, :-1]
    low, high = np.full(degree, -np.inf), np.full(degree, np.inf)
    low[1] = free[1] + 0.3 * abs(free[1])
    options = SolverOptions(M=M, bounds=(low, high))
    solution = least_squares(Dataset(X, y), options)
    (coef,), (theta,) = solution.user_coef, solution.theta
    assert coef[1] == low[1]
    expected = on_its_face(features, y, coef, options)
    assert_allclose(coef, expected[:-1].astype(float), rtol=1e-10)
    fitted = (features @ expected[:-1] + expected[-1]).astype(float)
    assert_allclose(X.block() @ theta[:-1] + theta[-1], fitted, atol=1e-10)


@pytest.mark.parametrize("lasso", [0, 1e-12])
def test_terms_beyond_float64_are_refused(lasso):
    X, M, _ = powers(1990 + np.arange(30.0), 8)
    low, high = np.full(8, -np.inf), np.full(8, np.inf)
    low[0] = high[0] = 0
    options = SolverOptions(M=M, lasso=lasso, bounds=(low, high))
    with pytest.raises(ValueError, match="Centre the columns"):
        least_squares(Dataset(X, np.sin(np.arange(30) / 2)), options)
