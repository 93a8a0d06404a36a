"""Rolling fits against a loop of `fit`."""

from dataclasses import astuple

import numpy as np
import pytest

import steepest
from steepest._backend import View
from steepest._backend.reference.sorting import Grouping
from steepest._errors import NotFinite
from steepest._inference.many_statistics import ManyStatistics
from steepest._inputs.dataset import Dataset
from steepest._solvers.batch import doubtful_windows, windows
from steepest._solvers.batch.general import solve_one, take
from steepest._solvers.batch.window_rows import Window
from steepest._solvers.batch.windows import solve_window, window_data
from steepest._solvers.options import SolverOptions
from steepest._solvers.span import Span

pytestmark = pytest.mark.filterwarnings("ignore::steepest.RankWarning")

ROWS = 700
SOLUTION_ARRAYS = "theta", "weight", "mean", "norms", "residual_norm", "log_weights", "inverse_root"
WINDOWS = {
    "short": Window(20, None, 8),
    "long": Window(301, None, 8),
    "expanding": Window(None, None, 8),
    "half-life": Window(None, 25.0, 8),
}


@pytest.fixture(params=["native", "numpy"])
def either(request):
    with steepest.config(backend=request.param):
        yield request.param


@pytest.fixture
def doubted(monkeypatch):
    """The positions that go to the general solver."""
    seen = []

    def spy(series, span, options, statistics, positions, fits):
        seen.extend(positions.tolist())
        doubtful_windows.solve_doubtful(series, span, options, statistics, positions, fits)

    monkeypatch.setattr(windows, "solve_doubtful", spy)
    return seen


def solve_windows(data, span, grouping, window, options, want="coef"):
    statistics = ManyStatistics(options.intercept, options.ridge)
    return windows.solve_windows(data, span, grouping, window, options, statistics, want)


def sample(kind="plain", m=ROWS):
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(m, 3)), rng.normal(size=m)
    if kind == "offset":
        X += [1e9, -1e6, 0]
    if kind == "timestamps":
        X[:, 0] = 1.7e9 + np.arange(m)
    if kind == "drift":
        X = X.cumsum(axis=0)
    if kind == "dummy":
        X[:, 1] = np.arange(m) // 90 % 2
    if kind == "spike":
        X[100, 0] = 1e12
    if kind == "close":
        noise *= 1e-7
    if kind == "dependent":
        X[200:260, 2] = X[200:260, 0]
    if kind == "float32":
        X = X.astype(np.float32, order="F")
    y = X @ [1.0, -2, 3] + 5 + noise
    if kind == "outlier":
        X[100, 0], y[350] = 1e12, -1e12
    return X, y


def one_group(m):
    return Grouping(np.array([0, m]), None)


def by_keys(keys):
    return Grouping(np.append(0, np.bincount(keys).cumsum()), keys.argsort(kind="stable"))


def powers(degree):
    return Span([((0, power),) for power in range(1, degree + 1)], True)


def decayed_errors(model, X, weights, half_life):
    """The sandwich, from each row in the whitened coordinates of a fit with those weights."""
    fit, decay = model._fitted.inference.whitening, 2 ** (-np.arange(len(X))[::-1] / half_life)
    x = (
        model._fitted.predictor.expand(View.of(X.reshape(len(X), -1))).block()
        - fit.centre[: fit.features]
    )
    if fit.intercept:
        x -= np.average(x, axis=0, weights=weights / weights.max())
    z = fit.whiten(x.T) * np.sqrt(weights) / fit.solution.weight_unit
    divisor = decay @ ((weights > 0) - np.square(z).sum(axis=0))
    norms = np.hypot.reduce(fit.B @ z * np.sqrt(decay), axis=1)
    errors = fit.solution.residual_norm[:, None] / np.sqrt(divisor) * norms
    return np.where(np.isnan(model._fitted.inference.stderr), np.nan, errors)


def check(X, y, window, weights=None, by=None, degree=1, every=41, ridge=0.0, intercept=True):
    m = len(y)
    data, options = Dataset(View.of(X), y, weights), SolverOptions(ridge, intercept)
    grouping = one_group(m) if by is None else by_keys(by)
    span = None if degree == 1 else powers(degree)
    fits = solve_windows(data, span, grouping, window, options, "stderr")
    for i in {*range(9), *range(0, m, every), m - 1}:
        rows = np.arange(i + 1) if by is None else np.flatnonzero(by[: i + 1] == by[i])
        rows = rows[-(window.rows or m) :]
        w = np.ones(len(rows)) if weights is None else weights[rows]
        if window.half_life:
            w = w * 2 ** (-np.arange(len(rows))[::-1] / window.half_life)
        assert fits.rows[i] == np.count_nonzero(w)
        if fits.rows[i] < window.min_rows:
            assert np.isnan(fits.theta[i]).all() and np.isnan(fits.r2[i]).all()
            assert fits.rank[i] == 0
            continue
        model = steepest.fit(
            X[rows], y[rows], weights=w, degree=degree, ridge=ridge, intercept=intercept
        )
        theta = np.column_stack([np.atleast_2d(model.coef), model.intercept])
        assert fits.rank[i] == model.rank, i
        error = np.linalg.norm(fits.theta[i] - theta, axis=1)
        assert (error <= 1e-11 * np.linalg.norm(theta, axis=1)).all(), i
        np.testing.assert_allclose(fits.r2[i], model.r2, rtol=1e-10, atol=1e-11)
        stderr = model._fitted.inference.stderr
        if window.half_life and not ridge:
            stderr = decayed_errors(model, X[rows], w, window.half_life)
        np.testing.assert_allclose(fits.stderr[i], stderr, rtol=1e-8)
    return fits


@pytest.mark.parametrize("name", WINDOWS)
@pytest.mark.parametrize(
    "kind",
    ["plain", "offset", "timestamps", "drift", "dummy", "spike", "outlier", "close", "float32"],
)
def test_common_data_need_no_general_solver(kind, name, either, doubted):
    check(*sample(kind), WINDOWS[name], every=53)
    assert not doubted


@pytest.mark.parametrize("kind", ["spike", "dependent"])
def test_trouble_ends_with_the_window(kind, either, doubted):
    check(*sample(kind), WINDOWS["short"], every=11)
    assert len(doubted) <= 45


@pytest.mark.parametrize("name", WINDOWS)
def test_groups_with_gaps_and_two_targets(name, either):
    rng = np.random.default_rng(1)
    X, y = sample("offset")
    weights = rng.uniform(size=ROWS) * (rng.uniform(size=ROWS) < 0.8)
    X[weights == 0] = 1e300
    by = np.where(rng.uniform(size=ROWS) < 0.7, 5, rng.integers(12, size=ROWS))
    check(X, np.column_stack([y, rng.normal(size=ROWS)]), WINDOWS[name], weights, by)


@pytest.mark.parametrize("ridge", [0.0, 3.0])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", ["plain", "dummy"])
def test_ridge_and_no_intercept(kind, intercept, ridge, either):
    check(*sample(kind, 250), Window(30, None, 2), ridge=ridge, intercept=intercept)


@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_extreme_weights_and_values(scale, either):
    X, y = sample(m=40)
    check(X, y, WINDOWS["short"], np.linspace(1, 2, 40) * scale, ridge=scale)
    check(X * [scale**0.5, 1, 1], y, WINDOWS["short"])


@pytest.mark.parametrize("name", WINDOWS)
@pytest.mark.parametrize("origin", [0, 1.7e9])
def test_a_cubic_in_time(origin, name, either, doubted):
    t = np.arange(ROWS)
    y = np.sin(t / 40) + np.random.default_rng(2).normal(size=ROWS)
    check(origin + t[:, None] * 1.0, y, WINDOWS[name], degree=3, every=37)
    assert len(doubted) < ROWS / 5


def test_a_ridge_on_terms(either):
    X, y = sample(m=200)
    check(X[:, :1] + 2, y, WINDOWS["short"], degree=2, ridge=0.5)


@pytest.mark.parametrize("name", ["long", "expanding", "half-life"])
def test_long_doubtful_windows_share_a_gram(name, monkeypatch):
    monkeypatch.setattr(doubtful_windows, "CHEAP_PASS", 300)
    X, y = sample(m=360)
    X[:, 2] = X[:, 0]
    check(X, y, WINDOWS[name])


@pytest.mark.parametrize("name", WINDOWS)
def test_details_are_those_of_the_general_solver(name, either):
    X, y = sample("dummy", 400)
    weights = np.where(np.arange(400) % 7 == 0, 0, 1.0 + np.arange(400) // 150)
    data, options = Dataset(View.of(X), y, weights), SolverOptions()
    fits = solve_windows(data, None, one_group(400), WINDOWS[name], options, "details")
    for i in range(30, 400, 41):
        found, _ = take(fits, i, None, True)
        wanted, _ = solve_one(window_data(data, one_group(400), WINDOWS[name], i), None, options)
        if name == "half-life":
            wanted, _ = solve_window(data, None, one_group(400), WINDOWS[name], options, i)
            np.testing.assert_allclose(astuple(found.decay)[1:], astuple(wanted.decay)[1:], 1e-9)
        for field in SOLUTION_ARRAYS:
            np.testing.assert_allclose(getattr(found, field), getattr(wanted, field), 1e-9, 1e-12)
        assert found.uniform_weights == wanted.uniform_weights
        assert found.dependence == wanted.dependence


@pytest.mark.parametrize("name", WINDOWS)
def test_bits_depend_on_neither_threads_nor_wants(name):
    X, y = sample("spike", 20_000)
    problem = Dataset(View.of(X), y), None, one_group(len(y)), WINDOWS[name], SolverOptions()
    found = []
    for threads, want in [(1, "coef"), (3, "stderr"), (8, "details")]:
        with steepest.config(threads=threads):
            found.append(solve_windows(*problem, want).theta.tobytes())
    assert len(set(found)) == 1


def test_a_row_in_no_group_has_no_fit(either):
    X, y = sample(m=30)
    data, grouping = Dataset(View.of(X), y), Grouping(np.array([0, 0, 15]), np.arange(0, 30, 2))
    fits = solve_windows(data, None, grouping, WINDOWS["short"], SolverOptions())
    assert np.isnan(fits.theta[1::2]).all() and not fits.rows[1::2].any()
    np.testing.assert_allclose(fits.theta[28, 0, :3], steepest.fit(X[::2], y[::2]).coef)
    assert window_data(data, grouping, WINDOWS["short"], 3).rows == 0


def test_nan_is_refused(either):
    X, y = sample(m=30)
    X[3, 1] = np.nan
    with pytest.raises(NotFinite):
        solve_windows(
            Dataset(View.of(X), y), None, one_group(30), Window(9, None, 99), SolverOptions()
        )


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ x * g"])
def test_categories_in_a_table(formula, either, monkeypatch):
    monkeypatch.setattr("steepest._inputs.encoding.FEW_DUMMIES", 0)
    X, y = sample(m=150)
    table = {"x": X[:, 0] + 50, "g": np.array(["a", "b", "a", "c"] * 20 + ["a", "b"] * 35), "y": y}
    fits = steepest.fit_rolling(formula, table, 40)
    first = steepest.fit(formula, {name: column[21:61] for name, column in table.items()})
    np.testing.assert_allclose(fits.coef[60], first.coef, rtol=1e-10)
    np.testing.assert_allclose(fits.stderr[60], first.stderr, rtol=1e-10)
    last = steepest.fit(formula, {name: column[-40:] for name, column in table.items()})
    assert fits.rank[-1] == last.rank
    np.testing.assert_allclose(fits.r2[-1], last.r2, rtol=1e-10)


@pytest.mark.parametrize("span", [{"window": 5}, {"window": 300}, {"half_life": 0.1}, {}])
@pytest.mark.parametrize("row", [0, 2, 350, 699])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_number_that_is_not_finite_is_named_wherever_it_stands(span, row, bad):
    table = np.random.default_rng(0).standard_normal((700, 3))
    table[row, row % 3] = bad
    for by in (None, np.arange(700) < 3):  # the first rows are then in no window that is fitted
        with pytest.raises(ValueError, match=f"row {row}"):
            steepest.fit_rolling(table[:, :2], table[:, 2], by=by, **span)
