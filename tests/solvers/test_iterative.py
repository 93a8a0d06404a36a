"""`fit` by descent and by conjugate gradients, held against the exact solver."""

import gc
import tracemalloc
import warnings
import weakref

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from steepest import ConvergenceWarning, DivergenceError, DivergenceWarning, RankWarning, fit

pytestmark = pytest.mark.usefixtures("backend")
both = pytest.mark.parametrize("method", ["descent", "cg"])
redundant = pytest.mark.filterwarnings("ignore::steepest.RankWarning")


@pytest.fixture
def data(rng):
    Z = rng.normal(size=(200, 4))
    X = (Z + Z[:, :1] / 2 + [1, 0, -1, 0.5]) * [1e3, 1, 1e-2, 7]
    return X, Z @ [1, -2, 3, 0.5] + 5 + rng.normal(size=200)


def exact(*args, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RankWarning)
        return fit(*args, **options)


def assert_agrees(X, y, method, rtol=1e-7, **options):
    model, expected = exact(X, y, method=method, **options), exact(X, y, **options)
    assert model.converged and model.rank in (None, expected.rank)
    assert_allclose(model.coef, expected.coef, rtol)
    assert_allclose(model.intercept, expected.intercept, rtol)
    return model


@both
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("ridge", [0, 30])
@pytest.mark.parametrize("weighted", [False, True])
def test_options_and_the_history(data, method, intercept, ridge, weighted, rng):
    X, y = data
    weights = rng.integers(0, 4, len(y)) if weighted else None
    model = assert_agrees(X, y, method, ridge=ridge, weights=weights, intercept=intercept)
    weights = np.ones(len(y)) if weights is None else weights
    squares = weights @ (model.predict(X) - y) ** 2 + ridge * model.coef @ model.coef
    assert_allclose(model.history[-1], squares / (2 * weights.sum()), 1e-10)
    assert len(model.history) == model.n_iter
    assert (np.diff(model.history) <= 1e-11 * model.history[-1]).all()


@both
def test_several_targets_add_their_costs(data, method):
    X, y = data
    Y = np.c_[y, 1e3 * y[::-1], np.full(len(y), 0.1)]
    model = fit(X, Y, method=method)
    assert model.converged
    assert_allclose(model.coef, exact(X, Y).coef, 1e-7, 1e-14)
    assert_allclose(model.history[-1], np.sum((model.predict(X) - Y) ** 2) / (2 * len(y)), 1e-10)


@both
def test_a_line_far_from_the_origin(method):
    x = np.linspace(20, 70, 20)
    model = fit(x, 100 + x / 2, method=method)
    assert model.converged
    assert_allclose([*model.coef, model.intercept], [0.5, 100], 1e-11)


@both
def test_timestamps_as_feature_and_as_target(method, rng):
    X = np.c_[1.7e12 + np.arange(300), rng.normal(size=300)]
    assert_agrees(X, np.arange(300) / 2 + X[:, 1] + rng.normal(size=300), method, 1e-9)
    assert_agrees(X, 2 * X[:, 0] + X[:, 1] + 1e12, method, 1e-8)


@both
def test_polynomials(method, rng):
    years = np.linspace(2000, 2020, 50)
    assert_agrees(years, np.sin(years / 3), method, degree=3)
    X = rng.normal(size=(100, 2))
    assert_agrees(X, np.exp(X[:, 0]) * X[:, 1], method, degree=2, ridge=2)


@both
@pytest.mark.parametrize("ridge", [0, 1])
def test_extreme_magnitudes(method, ridge, rng):
    Z = rng.normal(size=(50, 3))
    X, y = Z * [1e200, 1e-200, 1], Z @ [1, 2, 3]
    model = fit(X, y, method=method, ridge=ridge)
    assert_allclose(model.predict(X), exact(X, y, ridge=ridge).predict(X), 1e-8)


@both
@redundant
def test_constant_columns_get_zero(data, method):
    X, y = data
    assert fit(np.c_[X, np.full(len(y), 0.1)], y, method=method).coef[-1] == 0
    alone = fit(np.full(len(y), 0.1), y, method=method)
    assert (alone.converged, alone.n_iter, alone.coef[0]) == (True, 0, 0)
    assert_allclose(alone.intercept, y.mean())
    assert fit([[1.0, 2.0]], [3.0], method=method).intercept == 3


@both
def test_redundant_columns_get_the_exact_answer_and_warning(method, rng):
    x = rng.normal(size=50)
    with pytest.warns(RankWarning, match="'x0', 'x1' depend on each other. The rank is 1 of 2"):
        model = fit(np.c_[x, 2 * x], 5 * x, method=method)
    assert model.converged
    assert_allclose(model.coef, [1, 2])
    X, y = np.c_[np.eye(3)[rng.integers(0, 3, 50)], x], rng.normal(size=50)
    assert assert_agrees(X, y, method).rank == 3
    assert assert_agrees(np.c_[x > 0, x + 3], y, method, degree=2).rank == 4
    assert fit(x, y, method=method).rank == 1


def test_the_estimator_gives_the_shortest_answer(rng):
    from steepest.sklearn import GradientDescentRegressor

    x = rng.normal(size=50)
    assert_allclose(GradientDescentRegressor().fit(np.c_[x, 2 * x], 5 * x).coef_, [1, 2])


@redundant
@pytest.mark.filterwarnings("ignore::steepest.ConvergenceWarning")
@pytest.mark.parametrize("gap", [1, 1e-6, 1e-9])
def test_cg_on_many_features_sees_a_near_duplicate(gap, rng):
    X, w = rng.normal(size=(6000, 1500)), np.r_[5, -3, np.ones(1498)]
    X[:, 1] = X[:, 0] + gap * X[:, 1]
    model = fit(X, X @ w, method="cg", max_iter=300)
    assert model.converged or gap < 1e-6
    assert not model.converged or np.allclose(model.coef, w, atol=1e-3)


@pytest.mark.parametrize(("method", "ridge"), [("cg", 0), ("cg", 1e-6), ("descent", 1)])
@pytest.mark.parametrize("n", [60, 1200])
def test_wide_fits_agree_with_the_exact_solver(method, ridge, n, rng):
    X = rng.normal(2, 1, (15, n)) * rng.uniform(1, 30, n)
    assert_agrees(X, rng.normal(size=15), method, 1e-6, ridge=ridge)


@redundant
def test_wide_plain_descent_copes_with_any_scales():
    X, y = [[2104, 5, 1, 45], [1416, 3, 2, 40], [852, 2, 1, 35]], [460, 232, 178]
    assert_allclose(fit(X, y, method="descent").predict(X), y)


@both
def test_a_wide_fit_copies_nothing_and_holds_no_square_matrix(method, backend, rng):
    X, y = rng.normal(size=(400, 6000)), rng.normal(size=400)
    fit(X[:5, :2], y[:5], method=method)  # imports
    tracemalloc.start()
    try:
        model = fit(X, y, method=method, tol=1e-6)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < X.nbytes * (0.1 if backend == "native" else 0.9)  # numpy works in blocks of rows
    assert_allclose(model.predict(X), y, 0, 1e-4)


@both
@pytest.mark.parametrize("gap", [1e-2, 1e-5, 1e-7, 1e-9, 1e-11])
@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("tol", [None, 1e-6])
def test_converged_is_never_far_off(method, gap, noise, tol, rng):
    a, b, c, e = rng.normal(size=(4, 100))
    X = np.c_[a, a + gap * b, c]
    y = X @ [3, -1, 1] + noise * e
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warnings.simplefilter("ignore", RankWarning)
        model = fit(X, y, method=method, max_iter=1000, tol=tol)
    assert [warning.category for warning in caught] == [ConvergenceWarning] * (not model.converged)
    if model.converged:
        expected = exact(X, y).coef
        assert np.linalg.norm(model.coef - expected) < 3 * (tol or 1e-12) ** 0.5 * np.linalg.norm(
            expected
        )
    else:
        assert method == "descent" or gap < 1e-5


@both
def test_running_out_of_steps_warns(data, method):
    with pytest.warns(ConvergenceWarning, match="did not converge in 2 steps"):
        model = fit(*data, method=method, max_iter=2)
    assert (model.converged, model.n_iter) == (False, 2)


@both
def test_the_callback_sees_each_step_in_user_units_and_may_stop(data, method):
    X, y = data
    seen = []
    model = fit(X, y, method=method, callback=lambda *args: seen.append(args))
    assert [step for step, *_ in seen] == list(range(model.n_iter))
    for _, coef, intercept, cost in seen:
        assert_allclose(cost, np.mean((X @ coef + intercept - y) ** 2) / 2, 1e-9)
    stopped = fit(X, y, method=method, callback=lambda step, *_: step == 1)
    assert (stopped.converged, stopped.n_iter) == (False, 2)
    assert_allclose(stopped.coef, seen[1][1])


def test_the_learning_rate_acts_on_standardised_features(data):
    X, y = data
    with pytest.warns(ConvergenceWarning):
        model = fit(X, y, method="descent", learning_rate=0.1, max_iter=1)
    assert_allclose(model.coef, 0.1 * (y @ (X - X.mean(0))) / len(y) / X.var(0))

    limit = 2 / np.linalg.eigvalsh(np.corrcoef(X.T))[-1]
    with pytest.raises(DivergenceError, match=f"below {limit:.4g}; leave learning_rate out"):
        fit(X, y, method="descent", learning_rate=1.5 * limit)
    with pytest.warns(ConvergenceWarning), pytest.warns(DivergenceWarning, match=f"{limit:.4g}"):
        assert not fit(X, y, method="descent", learning_rate=1.5 * limit, max_iter=20).converged


@both
def test_nan_is_named(data, method):
    X, y = data
    y[7] = np.nan
    with pytest.raises(ValueError, match="y contains NaN in row 7"):
        fit(X, y, method=method)


@redundant
@given(st.integers(0, 2**32), st.integers(1, 40), st.integers(1, 12), st.booleans(), st.booleans())
def test_cg_predicts_as_the_exact_solver_does(seed, m, n, intercept, ridge):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(1, 1, (m, n)) * 10 ** rng.uniform(-2, 2, n), rng.normal(size=m)
    options = {"intercept": intercept, "ridge": float(ridge)}
    model = fit(X, y, method="cg", **options)
    assert model.converged
    assert_allclose(model.predict(X), exact(X, y, **options).predict(X), 0, 1e-7)


@pytest.mark.parametrize("method", ["exact", "descent", "cg"])
def test_a_fit_lets_go_of_the_data(rng, method):
    X = rng.normal(size=(50, 3))
    alive = weakref.ref(X)
    gc.disable()
    try:
        model = fit(X, rng.normal(size=50), method=method)
        del X
        assert alive() is None and model.converged
    finally:
        gc.enable()


def test_a_long_descent_takes_the_same_steps_in_closed_form(rng):
    X = rng.normal(size=(300, 120)) + 4 * rng.normal(size=(300, 1))
    X, y = (X - X.mean(0)) / X.std(0), rng.normal(size=300)
    with pytest.warns(ConvergenceWarning):
        model = fit(X, y, method="descent", learning_rate=0.012, max_iter=12_000)
    w, costs = np.zeros(120), []
    for _ in range(12_000):
        w -= 0.012 * (X @ w + y.mean() - y) @ X / 300
        costs.append(np.mean((X @ w + y.mean() - y) ** 2) / 2)
    assert_allclose(model.coef, w, 0, 1e-11)
    assert_allclose(model.history, costs, 1e-11)


@pytest.mark.parametrize("ridge", [0, 1])
def test_cg_on_sparse_rows_takes_the_same_steps_in_runs_as_one_by_one(ridge, rng):
    X = scipy.sparse.csr_array(rng.random((60, 3000)) * (rng.random((60, 3000)) < 0.002))
    Y, weights = rng.normal(size=(60, 2)), rng.integers(0, 4, 60)
    options = {"ridge": ridge, "weights": weights}
    model = fit(X, Y, method="cg", **options)
    assert model.converged
    assert_allclose(model.coef, exact(X, Y, **options).coef, 0, 1e-8)
    runs = fit(X, Y[:, 0], method="cg", **options)
    watched = fit(X, Y[:, 0], method="cg", callback=lambda *_: False, **options)
    assert_allclose(runs.history[:10], watched.history[:10], 1e-10)
