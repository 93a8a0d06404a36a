"""A sparse matrix gets the answer of its dense copy, on every route."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import steepest
from steepest._inputs.arrays import as_features
from steepest._inputs.dataset import Dataset
from steepest._solvers.iterative.refined import solve_refined
from steepest._solvers.options import SolverOptions
from steepest._solvers.plan import Plan, Solver, plan
from steepest.sklearn import GradientDescentRegressor, LinearRegression, Ridge

pytestmark = pytest.mark.usefixtures("backend")


@pytest.fixture
def no_room(monkeypatch):
    monkeypatch.setattr("steepest._solvers.problem.memory", lambda: 0)


def problem(rng, m=120, n=12, decades=0):
    X = rng.normal(1, 1, (m, n)) * (rng.random((m, n)) < 0.3)
    y = X @ rng.normal(size=n) + rng.normal(size=m) + 3
    return X * np.logspace(0, decades, n), y


def assert_same_fit(found, expected, tol=1e-11):
    size = np.abs(expected.coef).max()
    assert_allclose(found.coef, expected.coef, rtol=tol, atol=tol * size / 100)
    assert_allclose(found.intercept, expected.intercept, rtol=100 * tol)
    assert_allclose(found.r2, expected.r2, rtol=100 * tol)


@pytest.mark.parametrize("kind", ["matrix", "array"])
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
def test_every_format(form, kind, rng):
    X, y = problem(rng, 40, 5)
    S = getattr(sp, f"{form}_{kind}")(X)
    model = steepest.fit(S, y)
    assert_same_fit(model, steepest.fit(X, y))
    assert_allclose(model.predict(S), model.predict(X))


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i8", "f4", "g"])
def test_every_type(dtype, rng):
    X, y = problem(rng)
    X = np.abs(9 * X).astype(dtype)
    assert_same_fit(steepest.fit(sp.csr_array(X), y), steepest.fit(X, y))


def test_duplicates_and_unsorted_indices_are_left_as_they_are(rng):
    arrays = rng.normal(size=200), rng.integers(6, size=200), np.arange(0, 201, 5)
    S, y = sp.csr_array(tuple(a.copy() for a in arrays), (40, 6)), rng.normal(size=40)
    assert_same_fit(steepest.fit(S, y), steepest.fit(S.toarray(), y))
    for after, before in zip((S.data, S.indices, S.indptr), arrays, strict=True):
        assert_array_equal(after, before)


@pytest.mark.parametrize("room", [True, False])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("n", "ridge"), [(12, 0), (12, 2), (12, 1e-6), (150, 2)])
def test_options(n, ridge, intercept, room, rng, request):
    X, y = problem(rng, n=n, decades=3 if n == 12 else 1)
    X[:, 1] += 1e3  # a column that centring nearly cancels
    Y, weights = np.c_[y, rng.normal(size=120)], rng.random(120) * (np.arange(120) > 5)
    options = {"ridge": ridge, "intercept": intercept, "weights": weights}
    expected = steepest.fit(X, Y, **options)
    if not room:
        request.getfixturevalue("no_room")
    found = steepest.fit(sp.csr_array(X), Y, **options)
    assert (found.solver == "cg") != room
    assert found.rank == expected.rank
    assert_same_fit(found, expected, 1e-11 if n == 12 else 1e-9)
    assert_same_fit(pickle.loads(pickle.dumps(found)), found, 0)
    assert found.summary()


@pytest.mark.parametrize("room", [True, False])
@pytest.mark.parametrize("n", [12, 150])
def test_redundant_columns_get_the_minimum_norm(n, room, rng, request):
    X, y = problem(rng, n=n)
    X[:, 0], X[:, 1], X[0] = 0, 30 * X[:, 2], X[1]
    with pytest.warns(steepest.RankWarning):
        expected = steepest.fit(X, y)
    if not room:
        request.getfixturevalue("no_room")
    with pytest.warns(steepest.RankWarning):
        assert_same_fit(steepest.fit(sp.csr_array(X), y), expected, 1e-9)


def test_an_empty_column_is_named_without_a_gram(no_room, rng):
    X, y = problem(rng)
    X[:, 3] = 0
    with pytest.warns(steepest.RankWarning, match=r"'x3' is constant.*11 of 12"):
        model = steepest.fit(sp.csr_array(X), y)
    assert pickle.loads(pickle.dumps(model)).coef[3] == 0


def test_nothing_stored_and_nothing_to_explain(no_room, rng):
    X, y = problem(rng)
    assert_allclose(Ridge().fit(sp.csr_array(X.shape), y).intercept_, y.mean())
    assert not Ridge().fit(sp.csr_array(X), np.full(120, 2.0)).coef_.any()


@pytest.mark.parametrize("fit", [steepest.fit, LinearRegression().fit, Ridge().fit])
def test_every_route_warns_if_the_steps_run_out(fit, no_room, monkeypatch, rng):
    monkeypatch.setattr("steepest._solvers.least_squares.MOST_PASSES", 3)
    X, y = problem(rng)
    with pytest.warns(steepest.ConvergenceWarning, match="too wide"):
        fit(sp.csr_array(X), y)


def test_statistics_and_streams(rng):
    X, y = problem(rng)
    S, weights = sp.csr_array(X), rng.random(120) * (np.arange(120) > 5)
    found, expected = steepest.fit(S, y), steepest.fit(X, y)
    assert_allclose(found.stderr, expected.stderr)
    assert_allclose(found.robust(S, y).stderr, expected.robust(X, y).stderr)
    assert_allclose(found.score(S, y, weights=weights), expected.score(X, y, weights=weights))
    assert_allclose(found.predict_interval(S), expected.predict_interval(X))
    assert_allclose(found.predict(sp.coo_array(X[0])), expected.predict(X[0]))
    stream = steepest.Accumulator().update(S[:5], y[:5]).update(X[5:50], y[5:50])
    assert_same_fit(stream.update(S[50:], y[50:]).fit(), expected)


def test_missing_values(rng):
    X, y = problem(rng)
    X[7, 4] = np.nan
    S = sp.csc_array(X)
    for call in steepest.fit, Ridge().fit, lambda *a: steepest.compute_cost(*a, np.ones(12), 0):
        with pytest.raises(ValueError, match="NaN in row 7, column 4"):
            call(S, y)
    found = steepest.fit(S, y, missing="drop")
    assert_same_fit(found, steepest.fit(X, y, missing="drop"))
    assert np.flatnonzero(np.isnan(found.predict(S))).tolist() == [7]


def test_descents(rng):
    X, y = problem(rng)
    S, w = sp.csr_array(X), rng.normal(size=12)
    for call in (
        lambda X: [steepest.compute_cost(X, y, w, 1), steepest.predict(X, w, 1)],
        lambda X: steepest.compute_gradient(X, y, w, 1),
        lambda X: steepest.gradient_step(X, y, w, 1, 0.1),
        lambda X: steepest.gradient_descent(X, y, w, 1, verbose=False),
        lambda X: [steepest.fit(X, y, method="cg").coef, steepest.fit(X, y, method="descent").coef],
        lambda X: [steepest.fit(X * 1e-200, y, method="cg").coef],
        lambda X: [GradientDescentRegressor().fit(X, y).predict(X)],
    ):
        assert_allclose(np.hstack(call(S)), np.hstack(call(X)), rtol=1e-8)


def test_what_needs_dense_columns_is_refused(rng):
    X, y = problem(rng)
    S = sp.csr_array(X)
    for call in (
        lambda: steepest.fit(S, y, degree=2),
        lambda: steepest.fit(S, y, terms=[0, 2]),
        lambda: steepest.Accumulator(degree=2).update(S, y),
        lambda: steepest.polynomial_features(S),
        lambda: steepest.zscore_normalize_features(S),
    ):
        with pytest.raises(TypeError, match=r"sparse matrix.*toarray"):
            call()


def test_bad_matrices_are_refused():
    with pytest.raises(ValueError, match="outside"):
        steepest.fit(sp.csr_array(([1.0, 2.0], [0, 5], [0, 1, 2]), (2, 2)), [1, 2])
    with pytest.raises(TypeError, match="real numbers"):
        steepest.fit(sp.csr_array([[1j], [2]]), [1, 2])


def test_one_hot_pipeline_is_exact(rng):
    codes = np.minimum(rng.zipf(1.5, (2000, 3)), 60)
    y = np.log(codes).sum(axis=1) + rng.normal(size=2000)
    sparse, dense = (
        make_pipeline(OneHotEncoder(sparse_output=flag), Ridge(1e-3)).fit(codes, y)[-1]
        for flag in (True, False)
    )
    assert_allclose(sparse.coef_, dense.coef_, rtol=1e-10)


@pytest.mark.parametrize(("m", "n"), [(20_000, 20_000), (300, 200_000)])
def test_a_large_matrix_is_never_densified(m, n, rng):
    S = sp.coo_array(
        (rng.normal(size=5 * m), (np.arange(5 * m) // 5, rng.integers(n, size=5 * m))), (m, n)
    )
    y = rng.normal(size=m)
    tracemalloc.start()
    try:
        model = Ridge().fit(S, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < m * n  # an eighth of the dense copy
    assert_allclose(S.T @ (y - model.predict(S)), model.coef_, atol=1e-11)


def redundant_design(kind, rng, m=3000):
    """Dummies for 400, 30 and 4 levels, with more dependencies than their own."""
    codes = [rng.permutation(m) % levels for levels in (400, 30, 4)]
    if kind in ("few parents", "many parents"):
        codes.append(codes[0] % (3 if kind == "few parents" else 50))
    X = np.hstack([np.eye(each.max() + 1)[each] for each in codes])
    y = X @ rng.normal(size=X.shape[1]) + rng.normal(size=m)
    return X[:, rng.permutation(X.shape[1])] if kind == "shuffled" else X, y


@pytest.fixture
def iterating(monkeypatch):
    """Conjugate gradients go first, and no direct solver may follow."""
    trial = Plan((Solver.TRIAL_CG,))
    monkeypatch.setattr(
        "steepest._solvers.least_squares.plan", lambda q: plan(q) if q.statistics else trial
    )


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", ["plain", "shuffled", "few parents", "many parents"])
def test_iterating_on_dummies_gives_the_minimum_norm(kind, intercept, iterating, rng):
    X, y = redundant_design(kind, rng)
    B = X - intercept * X.mean(axis=0)
    eigenvalues, V = np.linalg.eigh(B.T @ B)
    eigenvalues, V = eigenvalues[eigenvalues > 1e-6], V[:, eigenvalues > 1e-6]
    for ridge in 0, 0.5:
        model = Ridge(ridge) if ridge else LinearRegression()
        model.set_params(fit_intercept=intercept).fit(sp.csr_array(X), y)
        shortest = V @ (y @ B @ V / (eigenvalues + ridge))
        assert_allclose(model.coef_, shortest, rtol=0, atol=1e-11)
        assert ridge or model.rank_ == len(eigenvalues)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("dummies", [0, 6])
def test_many_null_vectors_leave_the_other_features_preconditioned(dummies, intercept, rng):
    X = rng.random((1500, 300)) * (rng.random((1500, 300)) < 0.05)
    sizes = np.append(np.ones(40), np.geomspace(1e-2, 1e2, 260))
    redundant = [X[:, [0] * 20] * rng.uniform(0.5, 2, 20), X[:, :20] - X[:, 20:40]]
    X = np.hstack([X * sizes, *redundant, np.eye(6)[np.arange(1500) % 6, :dummies]])
    y, weights = rng.normal(size=1500), rng.uniform(0.5, 2, 1500)
    data = Dataset(as_features(sp.csr_array(X)), y, weights)
    found = solve_refined(data, SolverOptions(intercept=intercept), 250, may_decline=True)
    B, b = (a - intercept * np.average(a, axis=0, weights=weights) for a in (X, y))
    shortest = np.linalg.lstsq(B * np.sqrt(weights)[:, None], b * np.sqrt(weights), 1e-10)[0]
    assert_allclose(found.theta[0, :-1], shortest, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_wide_columns_of_many_sizes_need_no_qr(form, rng, monkeypatch):
    X = rng.random((200, 260)) * (rng.random((200, 260)) < 0.2) * np.geomspace(1e-2, 1e2, 260)
    y = rng.normal(size=200)
    monkeypatch.delattr("steepest._solvers.direct.dual._by_qr")
    model = LinearRegression(tol=1e-5).fit(form(X), y)
    shortest = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), 1e-10)[0]
    assert_allclose(model.coef_, shortest, rtol=0, atol=1e-10 * np.abs(shortest).max())
    assert model.rank_ == 199


def test_a_rank_that_is_left_until_asked_for(iterating, rng):
    X, y = redundant_design("many parents", rng)
    S = sp.csr_array(X)
    model, changed = LinearRegression().fit(S, y), LinearRegression().fit(S, y)
    assert len(pickle.dumps(model)) < S.data.nbytes / 10
    assert pickle.loads(pickle.dumps(model)).rank_ is None
    assert model.rank_ == 399 + 29 + 3 == pickle.loads(pickle.dumps(model)).rank_
    S.data *= 2
    assert changed.rank_ is None


def test_iterating_leaves_a_near_dependence_to_the_direct_solver(rng):
    X, y = problem(rng)
    X[:, 0] = X[:, 1] * (1 + 1e-9 * rng.normal(size=len(X)))
    data = Dataset(as_features(sp.csr_array(X)), y)
    assert solve_refined(data, SolverOptions(), 1000, may_decline=True) is None
