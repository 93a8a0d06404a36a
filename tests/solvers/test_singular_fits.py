"""Groups and windows with dependent features or many targets, against numpy's SVD."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import steepest
from steepest._solvers.batch import doubtful_windows, groups

pytestmark = pytest.mark.filterwarnings("ignore::steepest.RankWarning")

ROWS, LENGTH = 360, 18
KINDS = "all dummies", "rare reference", "sum", "locally equal", "two codings"


def sample(kind, targets=1):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, 2)) + np.array([3, 0])
    dummies = np.eye(4)[rng.choice(4, ROWS, p=[0.06, 0.1, 0.4, 0.44])]
    if kind == "all dummies":
        X = np.c_[dummies, X]
    if kind == "rare reference":
        X = np.c_[X[:, 0], dummies[:, 1:], X[:, 1]]
    if kind == "sum":
        X = np.c_[X, X @ [1, 100], rng.normal(size=ROWS)]
    if kind == "locally equal":
        X[100:200, 1] = 2 * X[100:200, 0]
    if kind == "two codings":
        X = np.c_[dummies, X, dummies[:, 2] + dummies[:, 3]]
    return X, X @ rng.normal(size=(X.shape[1], targets)) + rng.normal(size=(ROWS, targets))


def null_space(X, intercept):
    _, s, Vt = np.linalg.svd(X - intercept * X.mean(axis=0))
    return Vt[np.count_nonzero(s > 1e-10 * s[0]) :].T


def check(fits, i, X, Y, rows, intercept):
    """Slopes are the shortest. One that a null vector of these rows alone moves is NaN."""
    x, y = X[rows] - intercept * X[rows].mean(axis=0), Y[rows] - intercept * Y[rows].mean(axis=0)
    own, common = null_space(X[rows], intercept), null_space(X, intercept)
    inverse, rank = np.linalg.pinv(x, rcond=1e-10), len(own) - own.shape[1]
    is_open = np.abs(own - common @ (common.T @ own)).sum(axis=1) > 1e-8
    slopes = inverse @ y
    sigma = np.linalg.norm(y - x @ slopes, axis=0) / np.sqrt(len(x) - rank - intercept)
    stderr = np.outer(sigma, np.linalg.norm(inverse, axis=1))
    assert fits.rank[i] == rank
    np.testing.assert_allclose(fits.coef[i], np.where(is_open, np.nan, slopes.T), atol=1e-10)
    is_moved = np.abs(own).sum(axis=1) > 1e-8
    np.testing.assert_allclose(fits.stderr[i], np.where(is_moved, np.nan, stderr), rtol=1e-9)
    return Y[rows] - y + x @ slopes


@pytest.fixture
def left_over(monkeypatch):
    """The fits that the lanes have not settled."""
    seen, by_svd, alone = [], groups.solve_singular, doubtful_windows.solve_one
    monkeypatch.setattr(groups, "solve_singular", lambda *a: seen.extend(a[2]) or by_svd(*a))
    monkeypatch.setattr(doubtful_windows, "solve_one", lambda *a: seen.append(a) or alone(*a))
    return seen


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_singular_groups(backend, left_over, kind, intercept):
    X, Y = sample(kind, targets=19)
    by = np.arange(ROWS) // LENGTH
    fits = steepest.fit_groups(X, Y, by, intercept=intercept)
    predicted = fits.predict(X, by)
    for i in range(ROWS // LENGTH):
        expected = check(fits, i, X, Y, by == i, intercept)
        np.testing.assert_allclose(predicted[by == i], expected, atol=1e-9)
    assert not left_over or steepest.backend_info().backend == "numpy"


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("targets", [1, 19])
@pytest.mark.parametrize("kind", KINDS)
def test_singular_windows(left_over, kind, targets, intercept):
    X, Y = sample(kind, targets)
    fits = steepest.fit_rolling(X, Y, LENGTH, intercept=intercept)
    saved, predicted = pickle.loads(pickle.dumps(fits)), fits.predict(X)
    for i in range(LENGTH - 1, ROWS, 7):
        expected = check(fits, i, X, Y, slice(i + 1 - LENGTH, i + 1), intercept)
        np.testing.assert_allclose(predicted[i], expected[-1], atol=1e-9)
        np.testing.assert_allclose(saved[i].stderr, fits.stderr[i], rtol=1e-9)
    assert not left_over or steepest.backend_info().backend == "numpy"


@pytest.mark.parametrize("streamed", [False, True])
def test_rounding_leaves_no_slope_open_beside_dependent_dummies(backend, streamed):
    rng = np.random.default_rng(0)
    rows = 300 * LENGTH
    levels = np.r_[np.zeros(9, int), rng.integers(1, 4, rows - 9)]  # one group has the reference
    X = np.c_[rng.normal(3, 1, rows), np.eye(4)[levels, 1:], rng.normal(3, 1, rows)]
    data = pd.DataFrame(X, columns=list("abcde"))
    data = data.assign(y=rng.normal(size=rows), g=np.arange(rows) // LENGTH)
    if streamed:
        fits = steepest.Accumulator(by="g").update(data, "y").fit()
    else:
        fits = steepest.fit_groups(data, "y", by="g")
    assert np.isnan(fits.coef[1:, 1:4]).all()
    assert np.isfinite([fits.coef[:, [0, 4]], fits.stderr[:, [0, 4]]]).all()


def test_a_near_dependence_is_not_cut(backend):
    X, Y = sample("plain")
    X[:, 1] = X[:, 0] + 1e-9 * X[:, 1]
    assert (steepest.fit_groups(X, Y, np.arange(ROWS) // 90).rank == 2).all()
    assert (steepest.fit_rolling(X[:40], Y[:40], 30).rank[29:] == 2).all()


def test_a_dependence_that_a_spike_makes_is_not_taken_for_common(backend):
    X, Y = sample("plain")
    X = np.c_[X, X[:, 1]][:60]
    X[0, :2] = X[0, 2] = 1e17
    fits = steepest.fit_rolling(X, Y[:60], 30)
    expected = steepest.fit(X[-30:], Y[30:60])
    np.testing.assert_allclose(fits[-1].predict(X[-30:]), expected.predict(X[-30:]))
    np.testing.assert_allclose(fits.predict(X)[-1], expected.predict(X[-1:])[0])


@pytest.mark.parametrize("options", [{"window": 150}, {"half_life": 20, "ridge": 0.5, "degree": 2}])
def test_each_of_many_targets_gets_its_own_rolling_fit(backend, options):
    X, Y = sample("plain", targets=37)
    Y[:, 20] = X @ [1, 2]  # it alone needs two doubles
    fits = steepest.fit_rolling(X, Y.astype(np.float32, order="F"), **options)
    saved = pickle.loads(pickle.dumps(fits))
    for target in 0, 12, 13, 20, 24, 26, 36:
        alone = steepest.fit_rolling(X, Y[:, target].astype(np.float32), **options)
        for name in "coef", "intercept", "r2", "stderr":
            found = getattr(fits, name)[:, target]
            np.testing.assert_allclose(found, getattr(alone, name), rtol=1e-8, atol=1e-10)
        np.testing.assert_allclose(saved[-1].r2[target], alone.r2[-1], rtol=1e-9)


def test_memory_is_linear_in_the_targets(backend):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(24, 2)), rng.normal(size=(24, 1_000))
    tracemalloc.start()
    errors = steepest.fit_rolling(X, Y, 12).stderr, steepest.fit_groups(X, Y, [0, 1] * 12).stderr
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * 1_000**2 and np.isfinite(errors[1]).all()


@pytest.mark.parametrize("formula", ["y ~ x * k", "y ~ x * k - 1", "y ~ x + u + I(u**2)"])
@pytest.mark.parametrize("length", [6, LENGTH])
def test_singular_terms_are_fitted_as_by_themselves(left_over, formula, length):
    X, Y = sample("all dummies")
    levels = pd.Categorical(X[:, :4].argmax(axis=1))
    table = pd.DataFrame({"k": levels, "x": X[:, 4], "u": 3 * X[:, 2], "y": Y[:, 0]})
    fitted = steepest.fit(formula, table).feature_names
    by = np.arange(ROWS) // length
    grouped = steepest.fit_groups(formula, table, by=by)
    rolling = steepest.fit_rolling(formula, table, length, min_rows=length)
    assert len(left_over) < ROWS / 20 or steepest.backend_info().backend == "numpy"
    for fits, step in (grouped, 1), (rolling, length):
        saved = pickle.loads(pickle.dumps(fits))
        assert (fits.rank[step - 1 :] < len(fitted)).mean() > 0.3
        for group in range(20):
            i, rows = (group + 1) * step - 1, table[by == group]
            alone = fits[i]  # by the general solver
            assert fits.rank[i] == alone.rank
            for found in fits.coef[i], saved[i].coef:
                np.testing.assert_allclose(found, alone.coef, rtol=1e-9)
            for found in fits.stderr[i], saved[i].stderr:
                np.testing.assert_allclose(found, alone.stderr, rtol=1e-8)
            np.testing.assert_allclose(saved[i].predict(rows), alone.predict(rows), atol=1e-9)
