"""The lasso, the elastic net and standardised penalties, for one fit and along a path."""

import _thread
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import ElasticNet, Ridge

from steepest._backend import Categorical, DesignMatrix, View
from steepest._inputs.dataset import Dataset
from steepest._solvers import algebra
from steepest._solvers.active_set import working_set
from steepest._solvers.active_set.column_descent import ColumnDescent
from steepest._solvers.active_set.face import Face
from steepest._solvers.cost import Work
from steepest._solvers.gram_passes import form_gram
from steepest._solvers.least_squares import least_squares
from steepest._solvers.options import SolverOptions
from steepest._solvers.selection.path import largest_lasso, penalty_path
from steepest._solvers.streaming import chunk_gram
from tests.solvers.optimality import (
    HARD,
    as_sparse,
    data_of,
    exact,
    hard,
    on_its_face,
    powers,
    sample,
    violation,
)

pytestmark = pytest.mark.usefixtures("backend")

ROUNDING = 1e-14


def by_scikit_learn(X, y, options, weights=None):
    total = len(y) if weights is None else weights.sum()
    scale = np.sqrt(np.cov(X.T, aweights=weights, ddof=0).diagonal()) if options.standardize else 1
    scale = np.where(scale > 1e-12, scale, 1)
    alpha, intercept = options.lasso + options.ridge / total, options.intercept
    peer = Ridge(options.ridge, fit_intercept=intercept, solver="svd")
    if options.lasso:
        share = options.lasso / alpha
        peer = ElasticNet(alpha, l1_ratio=share, fit_intercept=intercept, tol=1e-14, max_iter=10**5)
    peer.fit(X / scale, y, sample_weight=weights)
    return np.append(peer.coef_ / scale, peer.intercept_)


@pytest.mark.parametrize("shape", [(60, 8), (15, 70)])
@pytest.mark.parametrize(("ridge", "lasso"), [(0, 0.2), (5, 0.1), (5, 0)])
@pytest.mark.parametrize(("intercept", "standardize"), [(True, False), (True, True), (False, True)])
def test_every_route_agrees_with_scikit_learn(shape, ridge, lasso, intercept, standardize):
    X, y = sample(1, *shape)
    X[X < 0], X[:, 2] = 0, 0.5
    weights = np.random.default_rng(0).random(len(y)) * (np.arange(len(y)) != 3)
    options = SolverOptions(ridge, intercept, lasso=lasso, standardize=standardize)
    expected = by_scikit_learn(X, y, options, weights)
    residual_norm = np.sqrt(weights @ (X @ expected[:-1] + expected[-1] - y) ** 2)
    data = data_of(X, y, weights)
    for source in data, data.with_features(as_sparse(X)), chunk_gram(data):
        solution = least_squares(source, options)
        assert_allclose(solution.theta[0], expected, atol=1e-9)
        assert_allclose(solution.residual_norm, residual_norm, rtol=1e-9)
        assert (solution.solver == "active-set") == bool(lasso)
        if lasso:
            assert_array_equal(solution.theta[0] == 0, expected == 0)
        along = penalty_path(source, options, np.array([1.0, ridge]), np.array([1.0, lasso]))
        assert_allclose(along[1, 0], expected, atol=1e-9)


@pytest.mark.parametrize("kind", HARD)
@pytest.mark.parametrize(("ridge", "lasso"), [(0, 1e-9), (0, 0.1), (1e-6, 1e-3)])
def test_the_optimality_conditions_hold_on_hard_data(kind, ridge, lasso):
    X, y = hard(kind, 0)
    options, data = SolverOptions(ridge, lasso=lasso), data_of(X, y)
    along = penalty_path(chunk_gram(data), options, np.array([1, ridge]), np.array([1, lasso]))
    for theta in least_squares(data, options).theta, along[1]:
        assert violation(X, y, theta[0, :-1], options) < ROUNDING


@pytest.mark.parametrize("kind", ["offset", "nearly dependent", "units", "perfect"])
def test_the_digits_are_those_of_the_exact_answer(kind):
    X, y = hard(kind, 1)
    options = SolverOptions(lasso=2.0**-40)
    solution = least_squares(data_of(X, y), options)
    expected = on_its_face(X, y, solution.theta[0, :-1], options)
    assert_allclose(solution.theta[0], expected.astype(float), rtol=1e-13, atol=1e-25)
    residuals = (exact(X) @ expected[:-1] + expected[-1] - exact(y)).astype(float)
    assert_allclose(solution.residual_norm, np.linalg.norm(residuals), rtol=1e-7)


def test_a_close_fit_to_large_data_keeps_its_residual():
    X, noise = sample(2, 20_000, 8)
    y = X[:, 0] + 1e-7 * noise
    solution = least_squares(data_of(X, y), SolverOptions(lasso=1e-8))
    residuals = X @ solution.theta[0, :-1] + solution.theta[0, -1] - y
    assert_allclose(solution.residual_norm, np.linalg.norm(residuals), rtol=1e-7)


@pytest.mark.parametrize(("first", "degree"), [(-3, 6), (5, 6), (1990, 4)])
@pytest.mark.parametrize("standardize", [False, True])
def test_a_polynomial_is_penalised_in_the_users_units(first, degree, standardize):
    x = first + np.arange(30) / 2
    y = np.sin(np.arange(30) / 6)
    X, M, features = powers(x, degree)
    options = SolverOptions(M=M, lasso=1e-3, standardize=standardize)
    for source in Dataset(X, y), chunk_gram(Dataset(X, y)):
        solution = least_squares(source, options)
        (coef,), (w,) = solution.user_coef, solution.theta[:, :-1]
        assert violation(features, y, coef, options) < ROUNDING
        assert (np.abs(M @ w - coef) <= 1e-12 * (np.abs(M) @ np.abs(w))).all()
        along = penalty_path(source, options, np.zeros(1), np.array([1e-3]))
        assert_allclose(along[0], solution.theta, atol=1e-8)


def test_a_standardised_ridge_on_a_polynomial():
    x, y = np.arange(3.0, 20), np.sin(np.arange(17))
    X, M, features = powers(x, 3)
    options = SolverOptions(0.5, M=M, standardize=True)
    expected = by_scikit_learn(features.astype(float), y, options)[:-1]
    assert_allclose(M @ least_squares(Dataset(X, y), options).theta[0, :-1], expected, rtol=1e-10)
    along = penalty_path(Dataset(X, y), options, np.array([0.5]), np.zeros(1))
    assert_allclose(M @ along[0, 0, :-1], expected, rtol=1e-10)


def test_categories_as_codes():
    X, y = sample(3, 60, 3)
    codes = np.arange(60) % 5
    y += codes
    design = DesignMatrix(View.of(X), [Categorical(codes, 5)])
    options = SolverOptions(lasso=0.02, standardize=True)
    coef = least_squares(Dataset(design, y), options).theta[0, :-1]
    assert violation(design.block(), y, coef, options) < ROUNDING


@pytest.mark.parametrize("shape", [(60, 8), (20, 100)])
def test_each_target_is_fitted_as_if_alone(shape):
    X, y = sample(4, *shape)
    Y, options = np.column_stack([y, 5 * X[:, 1], np.ones(len(y))]), SolverOptions(1.0, lasso=0.3)
    alone = [least_squares(data_of(X, each), options).theta[0] for each in Y.T]
    assert_allclose(least_squares(data_of(X, Y), options).theta, alone, atol=1e-12)
    along = penalty_path(data_of(X, Y), options, np.ones(1), np.array([0.3]))
    assert_allclose(along[0], alone, atol=1e-11)


@pytest.mark.parametrize("shape", [(60, 8), (20, 100)])
@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_numbers_of_any_size(shape, size):
    X, y = sample(5, *shape)
    options = SolverOptions(2.0, lasso=0.1, standardize=True)
    (expected,) = least_squares(data_of(X, y), options).theta
    heavy, heavier = data_of(X, y, np.full(len(y), size)), options._replace(ridge=2 * size)
    assert_allclose(least_squares(heavy, heavier).theta[0], expected, rtol=1e-10)
    along = penalty_path(heavy, options, np.array([2 * size]), np.array([0.1]))
    assert_allclose(along[0, 0], expected, rtol=1e-10)
    (theta,) = least_squares(data_of(X * size, y), options).theta
    assert_allclose(theta[:-1] * size, expected[:-1], rtol=1e-10)
    (theta,) = least_squares(data_of(X, y * size), options._replace(lasso=0.1 * size)).theta
    assert_allclose(theta / size, expected, rtol=1e-10)


def test_penalties_of_any_size():
    X, y = sample(6)
    data = data_of(X, y)
    assert not least_squares(data, SolverOptions(lasso=1e308)).theta[0, :-1].any()
    pull = (y - y.mean()) @ X
    shrunk = np.sign(pull) * np.maximum(np.abs(pull) - 60, 0) / 1e200
    assert_allclose(least_squares(data, SolverOptions(1e200, lasso=1.0)).theta[0, :-1], shrunk)


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_a_path_is_its_fits(share):
    X, y = sample(7, 200, 20, correlation=3)
    gram = form_gram(data_of(X[:90], y[:90])) + form_gram(data_of(X[90:], y[90:]))
    sizes = np.append(np.geomspace(30, 1e-3, 20), [0, 1])
    ridges, lassos = (1 - share) * 200 * sizes, share * sizes
    thetas = penalty_path(gram, SolverOptions(), ridges, lassos)
    for theta, ridge, lasso in zip(thetas, ridges, lassos, strict=True):
        expected = least_squares(data_of(X, y), SolverOptions(ridge, lasso=lasso)).theta
        assert_allclose(theta, expected, atol=1e-11)
        assert_array_equal(theta == 0, expected == 0)


@pytest.mark.parametrize("shape", [(60, 8), (20, 100)])
@pytest.mark.parametrize("limits", [(-np.inf, np.inf), (0, np.inf), (-np.inf, 0), (0.1, 2)])
def test_the_largest_lasso_is_where_the_first_coefficient_moves(shape, limits):
    data, bounds = (
        data_of(*sample(9, *shape, 0)),
        tuple(np.full(shape[1], float(b)) for b in limits),
    )
    options, rest = SolverOptions(bounds=bounds, standardize=True), np.clip(0, *limits)
    lassos = largest_lasso(data, options) * np.array([1, 1 - 1e-9])
    fits = [least_squares(data, options._replace(lasso=lasso)).theta for lasso in lassos]
    for thetas in np.array(fits), penalty_path(data, options, np.zeros(2), lassos):
        assert (thetas[:, 0, :-1] != rest).sum(axis=1).tolist() == [0, 1]


def test_wide_data_need_no_gram_of_all_features(monkeypatch):
    monkeypatch.setattr(algebra, "memory", lambda: 96 * 200**2)
    X, y = sample(10, 20, 3000)
    coef = least_squares(data_of(X, y), SolverOptions(lasso=0.5)).theta[0, :-1]
    assert 0 < np.count_nonzero(coef) < 20
    assert np.abs((y - X @ coef) @ (X - X.mean(axis=0)) / 20).max() == pytest.approx(0.5, 1e-11)
    options = SolverOptions(100.0, lasso=1e-6)
    with pytest.raises(MemoryError, match="larger lasso"):  # too large for descent's plain sums
        least_squares(data_of(X * 1e150, y), options._replace(standardize=True))


@pytest.mark.parametrize("form", ["dense", "sparse", "coded"])
@pytest.mark.parametrize(("ridge", "intercept", "low"), [(0, True, -np.inf), (9, False, 0)])
def test_an_active_set_too_large_to_factor(form, ridge, intercept, low, monkeypatch):
    rng = np.random.default_rng(12)
    numbers = rng.random((150, 160)) * (rng.random((150, 160)) < 0.2)
    coded = DesignMatrix(View.of(numbers), [Categorical(rng.integers(9, size=150), 9)])
    X, weights = coded.block(), rng.random(150) * (np.arange(150) != 3)
    y = X @ rng.normal(size=169) + rng.normal(size=150)
    view = {"dense": View.of(X), "sparse": as_sparse(X), "coded": coded}[form]
    bounds = np.full(169, float(low)), np.full(169, 2.0)
    options = SolverOptions(ridge, intercept, lasso=0.02, bounds=bounds)
    expected = least_squares(chunk_gram(data_of(X, y, weights)), options)
    monkeypatch.setattr(algebra, "memory", lambda: 0)
    found = least_squares(Dataset(view, y, weights), options)
    assert_allclose(found.theta, expected.theta, atol=1e-11)
    assert_array_equal(found.theta == 0, expected.theta == 0)
    assert_allclose(found.residual_norm, expected.residual_norm, rtol=1e-11)


def words(seed, m, n, copies=0):
    """Sparse columns, of which the last few copy the first, and a y that needs most of them."""
    rng = np.random.default_rng(seed)
    X = rng.random((m, n)) * (rng.random((m, n)) < 0.02)
    X[:, 0] = rng.random(m) * (rng.random(m) < 0.1)
    y = X @ np.append(3, rng.normal(size=n - 1)) + rng.normal(size=m) / 10
    X[:, n - copies :] = X[:, :1]
    return X, y


def steepest_descent_left(X, y, theta, options):
    """Of the optimality conditions in long doubles, as a share of the lasso."""
    X, y, w, b = (np.asarray(a, np.longdouble) for a in (X, y, theta[:-1], theta[-1]))
    pulls = ((y - X @ w - b) @ X - options.ridge * w) / len(y) / options.lasso
    low, high = options.bounds or (-np.inf, np.inf)
    up = np.where(w < high, pulls - np.where(w < 0, -1, 1), 0)
    down = np.where(w > low, -pulls - np.where(w > 0, -1, 1), 0)
    return np.maximum(up, down).max()


@pytest.mark.parametrize("low", [-np.inf, 0])
@pytest.mark.parametrize("route", ["gram", "columns"])
def test_a_ridge_frees_many_like_features_at_once(route, low, backend, monkeypatch):
    X, y = words(15, 300, 260, copies=200)
    X[:, -100:] *= 1 + 1e-9 * np.arange(100)
    bounds = np.full(260, float(low)), np.full(260, np.inf)
    options, sweeps = SolverOptions(0.01, lasso=1e-4, bounds=bounds), []
    if route == "gram" and backend == "native":
        monkeypatch.delattr(Face, "minimise")  # which frees one at a time
    if route == "columns":
        monkeypatch.setattr(algebra, "memory", lambda: 0)
        sweep = ColumnDescent._sweep
        monkeypatch.setattr(ColumnDescent, "_sweep", lambda self: sweeps.append(sweep(self)))
        working = working_set.WorkingSet(Dataset(as_sparse(X), y, None), options)
        theta = working.solve(options.ridge, options.lasso).theta[0]
    else:
        theta = least_squares(data_of(X, y), options).theta[0]
    assert steepest_descent_left(X, y, theta, options) < 1e-10
    assert_allclose(theta[-200:-1], theta[0], rtol=1e-3)
    assert theta[0] > 0 and len(sweeps) < 25


@pytest.mark.parametrize("ridge", [0, 0.5])
def test_sparse_features_that_nearly_all_enter_take_two_sets_and_no_large_gram(ridge, monkeypatch):
    X, y = words(16, 2000, 900)
    X[:, 5] = 0
    sizes, grams = [], []
    select, form = working_set.select_columns, working_set.form_gram
    monkeypatch.setattr(
        working_set, "select_columns", lambda X, own: sizes.append(len(own)) or select(X, own)
    )
    monkeypatch.setattr(working_set, "form_gram", lambda d: grams.append(d.X.cols) or form(d))
    options = SolverOptions(ridge, lasso=1e-4)
    theta = least_squares(Dataset(as_sparse(X), y, None), options).theta[0]
    assert (sizes, grams) == ([64, 899], [64])
    assert steepest_descent_left(X, y, theta, options) < 1e-10
    assert_allclose(theta, by_scikit_learn(X, y, options), atol=1e-10)


def test_a_sparse_set_that_descent_cannot_take_grows_by_steps(monkeypatch):
    X, y = words(18, 600, 1500)
    X[:, 1] = 1e6 + y / 10 + np.cos(np.arange(600))  # too far from zero to centre by algebra
    sizes, select = [], working_set.select_columns
    monkeypatch.setattr(
        working_set, "select_columns", lambda X, own: sizes.append(len(own)) or select(X, own)
    )
    least_squares(Dataset(as_sparse(X), y, None), SolverOptions(1.0, lasso=5e-3))
    assert 64 == sizes[0] < sizes[1] <= 128 < sizes[2] <= 256


def test_descent_does_not_creep_where_more_features_are_in_use_than_rows(monkeypatch):
    rng = np.random.default_rng(19)
    X, y = rng.random((150, 450)) * (rng.random((150, 450)) < 0.02), rng.normal(size=150)
    monkeypatch.setattr(algebra, "memory", lambda: 0)
    monkeypatch.setattr(working_set, "MOST_PASSES", 2500)
    options = SolverOptions(0.003, lasso=1e-4)
    theta = least_squares(Dataset(as_sparse(X), y, None), options).theta[0]
    assert steepest_descent_left(X, y, theta, options) < 1e-10


@pytest.mark.parametrize(
    ("ridge", "standardize", "low", "passes"),
    [(0, False, -np.inf, 0), (0.3, False, 0, 0), (30, True, -np.inf, 1e4), (3, False, -0.01, 0)],
)
def test_copies_are_fitted_as_one(ridge, standardize, low, passes, monkeypatch):
    X, y = words(20, 100, 200, copies=60)
    X[:, 100:130] = X[:, 1:4].repeat(10, axis=1)
    X[X[:, 0].argmax(), 150] *= 1 + 1e-12  # no copy
    weights = np.arange(100) % 4 * 1.0
    weights[X[:, 0].argmax()] = 1
    Y, bounds = np.column_stack([y, -y]), (np.full(200, float(low)), np.full(200, np.inf))
    data = Dataset(as_sparse(X), Y, weights)
    options = SolverOptions(ridge, lasso=2e-3, bounds=bounds, standardize=standardize)
    monkeypatch.setattr(Work, "passes_per_penalty", lambda *_: passes)
    monkeypatch.setattr("steepest._solvers.active_set.copies._FEWEST_NUMBERS", 0)
    _, copies = working_set.WorkingSet(data, options).merged()
    assert copies is None if low == -0.01 else copies.first[[149, 150, 151]].tolist() == [0, 150, 0]

    found = least_squares(data, options)
    expected = least_squares(chunk_gram(data_of(X, Y, weights)), options)
    path = penalty_path(data, options, np.array([1.0, ridge]), np.array([0.01, 2e-3]))
    for theta in found.theta, path[1]:
        if ridge:
            assert_allclose(theta, expected.theta, atol=1e-9)
        assert violation(X, -y, theta[1, :-1], options, weights) < 1e-13
    assert_allclose(found.residual_norm, expected.residual_norm, rtol=1e-9)
    if low != -0.01:
        assert found.rank == expected.rank if ridge else not found.theta[:, 151:-1].any()


def test_a_gram_goes_on_from_where_descent_gave_up(monkeypatch):
    X, y = words(17, 80, 150)
    data, options = Dataset(as_sparse(X), y, None), SolverOptions()
    penalties = np.full(6, 0.1), largest_lasso(data, options) * np.geomspace(0.5, 0.05, 6)
    minimise, answers = ColumnDescent.minimise, iter([True, True])
    monkeypatch.setattr(Work, "passes_per_penalty", lambda *_: 1e5)
    monkeypatch.setattr(ColumnDescent, "minimise", lambda *a: minimise(*a) and next(answers, False))
    for lasso, theta in zip(penalties[1], penalty_path(data, options, *penalties), strict=True):
        assert steepest_descent_left(X, y, theta[0], SolverOptions(0.1, lasso=lasso)) < 1e-10
    assert next(answers, None) is None


def test_descent_is_tried_again_once_it_may_take_twice_the_passes(monkeypatch):
    X, y = words(17, 80, 150)
    working = working_set.WorkingSet(Dataset(as_sparse(X), y, None), SolverOptions())
    tried = []
    monkeypatch.setattr(ColumnDescent, "minimise", lambda *arguments: tried.append(arguments[-1]))
    for passes in 200, 399, 400, 500, 900:
        monkeypatch.setattr(Work, "passes_per_penalty", lambda *_, passes=passes: passes)
        subset = working_set.Subset(working, 0, np.arange(150) < 10, 1, 10)
        subset.follow(np.array([0.1]), np.array([0.01]), np.zeros(10), roughly=False)
    assert tried == [200, 400, 900]


@pytest.mark.parametrize("offset", [0, 1e6])
def test_a_long_path_on_wide_data_is_that_of_the_gram(offset):
    X, y = sample(13, 25, 120)
    data, options = data_of(X + offset, y, np.arange(25) % 5 * 1.0), SolverOptions()
    penalties = np.zeros(40), largest_lasso(data, options) * np.geomspace(1, 1e-3, 40)
    expected = penalty_path(chunk_gram(data), options, *penalties)[..., :-1]
    assert_allclose(penalty_path(data, options, *penalties)[..., :-1], expected, atol=1e-8)


@pytest.mark.parametrize("low", [-np.inf, 0])
def test_hundreds_of_features_enter_and_leave(low):
    X, y = sample(14, 260, 300, correlation=0)
    options = SolverOptions(bounds=(np.full(300, float(low)), np.full(300, np.inf)))
    lassos = largest_lasso(data_of(X, y), options) * np.geomspace(1, 1e-4, 20)
    thetas = penalty_path(data_of(X, y), options, 0 * lassos, lassos)[:, 0]
    coef = thetas[:, :-1]
    pulls = (y - coef @ X.T - thetas[:, -1:]) @ X / 260 / lassos[:, None]
    assert np.count_nonzero(coef[-1]) > 100
    assert_allclose(pulls[coef != 0], np.sign(coef[coef != 0]), atol=1e-8)
    assert (np.abs(pulls) if low else pulls).max() < 1 + 1e-8


def test_an_ill_conditioned_target_leaves_the_others_as_they_are():
    X, _ = sample(15)
    X[:, 1] = X[:, 0] + 1e-6 * X[:, 1]
    Y = np.column_stack([X[:, 2], 1e6 * (X[:, 0] - X[:, 1]), X[:, 3] - X[:, 4]])
    X, options = X - X.mean(axis=0), SolverOptions(lasso=1e-9)
    alone = [least_squares(data_of(X, each), options).theta[0] for each in Y.T]
    assert_allclose(least_squares(data_of(X, Y), options).theta, alone, rtol=1e-9, atol=1e-12)


@pytest.mark.usefixtures("ctrl_c_raises")
def test_ctrl_c_stops_a_long_path():
    gram, sizes = form_gram(data_of(*sample(11, 600, 400))), np.linspace(2e-3, 1e-3, 5000)
    timer = threading.Timer(0.1, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        penalty_path(gram, SolverOptions(), sizes, sizes)
    timer.join()
