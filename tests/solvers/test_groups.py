"""Fits by groups, against a loop of `fit`."""

import warnings

import numpy as np
import pandas as pd
import pytest

import steepest
from steepest._backend import View, backend
from steepest._backend.reference.groups import GroupRuns
from steepest._backend.reference.sorting import Grouping
from steepest._errors import NotFinite
from steepest._inference.inference import Inference
from steepest._inference.many_statistics import ManyStatistics
from steepest._inputs.read import read
from steepest._inputs.schema import DesignSettings
from steepest._inputs.schema_reader import SchemaReader
from steepest._solvers.batch import groups
from steepest._solvers.batch.general import take
from steepest._solvers.options import SolverOptions
from steepest._solvers.span import shared_span

SIZES = [30, 0, 9, 1, 50, 12, 256, 7, 20, 33, 257, 8, 700, 40, 0]


def sample(sizes=SIZES, n=3, noise=1.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(sum(sizes), n))
    return X, X @ np.arange(1.0, n + 1) + 2 + noise * rng.normal(size=len(X))


def solve(X, y, sizes, want="details", order=None, min_rows=1, **named):
    intercept = named.get("intercept", True)
    settings = DesignSettings.checked(
        named.get("degree", 1), named.get("terms"), intercept, "raise"
    )
    data = read(SchemaReader(settings), X, y, named.get("weights"))
    design = data.design
    span = design.terms and shared_span(design.terms, intercept, design.dummies)
    options = SolverOptions(named.get("ridge", 0.0), intercept)
    grouping = Grouping(np.cumsum([0, *sizes]), order)
    statistics = ManyStatistics(intercept, options.ridge)
    return groups.solve_groups(data, span, grouping, options, statistics, want, min_rows), span


def check(X, y, sizes=SIZES, order=None, **named):
    found, span = solve(X, y, sizes, order=order, **named)
    errors, _ = solve(X, y, sizes, "stderr", order, **named)
    np.testing.assert_array_equal(errors.stderr, found.stderr)
    plain, _ = solve(X, y, sizes, "coef", order, **named)
    np.testing.assert_array_equal(plain.theta, found.theta)
    np.testing.assert_array_equal(plain.r2, found.r2)
    weights = named.pop("weights", None)
    every = np.arange(len(y)) if order is None else order
    for i, rows in enumerate(np.split(every, np.cumsum(sizes)[:-1])):
        w = None if weights is None else weights[rows]
        assert found.rows[i] == (len(rows) if w is None else np.count_nonzero(w))
        if not found.rows[i]:
            assert np.isnan([found.theta[i], found.stderr[i]]).all() and not found.rank[i]
            assert np.isnan(found.r2[i]).all()
            continue
        with warnings.catch_warnings(action="ignore"):
            own = X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]
            model = steepest.fit(own, y[rows], weights=w, **named)
        expected = model._fitted.inference
        assert found.rank[i] == model.rank
        error = np.hypot.reduce(found.theta[i] - expected.theta, axis=1)
        assert (error <= 1e-11 * np.hypot.reduce(expected.theta, axis=1)).all()
        rebuilt = Inference(
            *take(found, i, span, model.has_intercept), model.has_intercept, model.ridge
        )
        np.testing.assert_array_equal(rebuilt.redundant, expected.redundant)
        assert rebuilt.solution.log_weights == pytest.approx(expected.solution.log_weights)
        assert rebuilt.solution.uniform_weights == expected.solution.uniform_weights
        floor = np.where(expected.perfect.any(), 1e-14 * np.abs(expected.theta).max(), 0)
        for r2, stderr in (found.r2[i], found.stderr[i]), (rebuilt.r2, rebuilt.stderr):
            np.testing.assert_allclose(r2, expected.r2, atol=1e-11, rtol=1e-11)
            np.testing.assert_allclose(stderr, expected.stderr, rtol=1e-9, atol=floor)


@pytest.fixture
def general(monkeypatch):
    """The row counts of the groups that went to the general solver."""
    seen, solve_one = set(), groups.solve_one
    monkeypatch.setattr(groups, "solve_one", lambda d, *a: seen.add(d.rows) or solve_one(d, *a))
    return seen


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("ridge", [0, 0.5])
@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("weighted", [False, True])
def test_options(backend, intercept, ridge, degree, weighted):
    X, y = sample()
    weights = np.random.default_rng(1).integers(0, 4, len(y)) / 3 if weighted else None
    check(X + 1, y, intercept=intercept, ridge=ridge, degree=degree, weights=weights)


@pytest.mark.parametrize("layout", ["rows", "columns", "gaps", "float32", "shuffled"])
@pytest.mark.parametrize("n", [2, 5, 11])
def test_uneven_groups_are_batched_by_length(backend, layout, n):
    rng = np.random.default_rng(2)
    sizes = rng.permutation([*rng.integers(n + 3, 70, 16), 0, 256, 257]).tolist()
    X, y = sample(sizes, n)
    X[: sizes[0], 0] = 3  # so that one batch has a short rank, and the others have not
    X = {
        "columns": np.asfortranarray(X),
        "gaps": np.column_stack([X, y])[:, :n],
        "float32": X.astype(np.float32),
    }.get(layout, X)
    check(X, y, sizes, rng.permutation(len(y)) if layout == "shuffled" else None)


@pytest.mark.parametrize("noise", [1, 1e-6, 0])
def test_timestamps_constants_and_close_fits_are_not_doubtful(backend, general, noise):
    X, y = sample(n=4, noise=noise)
    X[:, 0] = 1.7e9 + 60 * np.arange(len(y))
    X[:, 1] += 1e6
    X[:90, 2], X[90:, 3] = 0.1, 0
    y = X @ [1e-3, 2, 3, 4] + noise * y
    y[:30] = 0.3
    check(X, y)
    assert not general


def test_powers_of_years_are_not_doubtful(backend, general):
    sizes = [30, 12, 300, 9]
    X, y = sample(sizes, n=1)
    check(2000 + 5 * X + np.repeat([0, 500, -900, 1e4], sizes)[:, None], y, sizes, degree=3)
    assert not general


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("terms", [None, ["x", "town", {"x": 1, "town": 1}]])
def test_categories_with_absent_levels(backend, general, monkeypatch, intercept, terms):
    monkeypatch.setattr("steepest._inputs.encoding.FEW_DUMMIES", 0)
    sizes = [40, 50, 300, 60]
    X, y = sample(sizes)
    codes = np.arange(len(y)) % np.repeat([3, 2, 2, 3], sizes)
    frame = pd.DataFrame({"town": pd.Categorical.from_codes(codes, list("abc")), "x": X[:, 0] + 5})
    found, _ = solve(frame, y, sizes, intercept=intercept, terms=terms)
    dummies = np.eye(3)[codes][:, intercept:]
    for i, rows in enumerate(np.split(np.arange(len(y)), np.cumsum(sizes)[:-1])):
        x = frame.x.to_numpy()[rows, None]
        A = np.c_[x, dummies[rows], x * (codes[rows, None] == [1, 2])[:, : 2 * bool(terms)]]
        A = np.c_[A, np.ones(len(A))] if intercept else A
        assert found.rank[i] + intercept == np.linalg.matrix_rank(A)
        squares = np.square(A @ np.linalg.lstsq(A, y[rows], rcond=None)[0] - y[rows]).sum()
        assert found.residual_norm[i, 0] ** 2 == pytest.approx(squares, rel=1e-11)
    # Without an intercept, the shift of x ties the absent level to the others.
    assert not general or (terms and not intercept)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("ridge", [0, 0.1])
def test_short_and_singular_groups(backend, intercept, ridge):
    sizes = [1, 2, 3, 4, 5, 6, 20, 20, 20, 3, 4, 2]
    X, y = sample(sizes, n=5)
    X[21:41, 1] = 2 * X[21:41, 0]
    X[41:61, 4] = 3
    X[61:81, :2] = np.eye(2)[np.arange(20) % 2]
    X[82], X[84:88, 2:] = X[81], 1
    check(X, y, sizes, intercept=intercept, ridge=ridge)


@pytest.mark.parametrize("intercept", [True, False])
def test_most_singular_groups_are_solved_together(backend, monkeypatch, intercept):
    rng = np.random.default_rng(3)
    sizes = rng.integers(1, 14, 120).tolist()
    X, y = sample(sizes, n=6)
    X[:, :3] = np.eye(3)[rng.integers(0, 3, len(y))]
    X[:, 3] += 10
    X[:, 5] = 2 * X[:, 4]
    weights = rng.integers(0, 8, len(y)) / 3
    check(X, np.c_[y, X[:, 3] ** 2], sizes, intercept=intercept, weights=weights)
    calls, solve_one = [], groups.solve_one
    monkeypatch.setattr(groups, "solve_one", lambda *a: calls.append(a) or solve_one(*a))
    solve(X, y, sizes, intercept=intercept)
    assert len(calls) < len(sizes) / 8


def test_the_thread_count_changes_no_bit():
    sizes = np.random.default_rng(4).integers(0, 400, 1000).tolist()
    X, y = sample(sizes, noise=1e-2)
    found = []
    for threads in 1, 2, 5:
        with steepest.config(threads=threads):
            found.append(solve(X, y, sizes, "coef")[0].theta)
    np.testing.assert_array_equal(found[1:], [found[0]] * 2)


def test_weights_of_different_groups_may_be_far_apart(backend):
    check(*sample([9, 9, 9]), [9, 9, 9], weights=np.repeat([1e-200, 1, 1e200], 9))


@pytest.mark.parametrize("scale", [1e-170, 1e-60, 1e160])
def test_extreme_sizes(backend, scale):
    sizes = [10, 10, 300]
    X, y = sample(sizes)
    X[:10, 0] = np.tile([scale, -scale], 5)
    check(X, y, sizes)
    check(X[::-1, 1:], y, sizes, weights=np.linspace(1, 2, len(y)) * scale)


def test_huge_numbers_in_rows_of_no_weight(backend):
    X, y = sample()
    weights = np.arange(len(y)) % 10 * 1.0
    X[weights == 0] = 1e300
    check(X, y, weights=weights)
    check(X[:, :1], y, weights=weights, degree=2)


@pytest.mark.parametrize(
    "layout",
    [
        np.asfortranarray,
        np.float32,
        lambda X: np.int32(9 * X),
        lambda X: X[::-1, ::-1],
        pd.DataFrame,
    ],
)
def test_layouts_shuffled_rows_and_several_targets(backend, layout):
    X, y = sample()
    Y = np.c_[y, X[:, 0] ** 2]
    check(layout(X), Y)
    check(layout(X), Y, order=np.random.default_rng(2).permutation(len(y)))


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_giant_group_and_short_runs(backend, general, monkeypatch, shuffled):
    monkeypatch.setattr(groups, "_GIANT_NUMBERS", 2000)
    monkeypatch.setattr(groups, "_GRAM_NUMBERS", 150)
    X, y = sample()
    order = np.random.default_rng(2).permutation(len(y)) if shuffled else None
    check(X, y, order=order, weights=1 + np.arange(len(y)) % 2.0)
    assert general == {700}


@pytest.mark.parametrize("n", [0, 20, 90])
def test_widths(backend, n):
    check(*sample([120, 400, 100], n), [120, 400, 100])


def test_too_few_rows_give_nan(backend):
    found, _ = solve(*sample(), SIZES, min_rows=10)
    np.testing.assert_array_equal(found.rows, SIZES)
    for values in found.theta[:, 0, 0], found.r2[:, 0], found.stderr[:, 0, 0]:
        np.testing.assert_array_equal(np.isnan(values), found.rows < 10)


@pytest.mark.parametrize("row", [0, 39, 1000])
@pytest.mark.parametrize("degree", [1, 2])
def test_numbers_that_are_not_finite(backend, row, degree):
    X, y = sample()
    X[row, 1] = np.inf
    with pytest.raises(NotFinite):
        solve(X, y, SIZES, min_rows=2, degree=degree)


@pytest.mark.parametrize("name", ["native", "numpy"])
def test_the_moments_of_each_group(name):
    sizes = [size for size in SIZES if size]
    X, y = sample(sizes)
    weights, bounds = np.random.default_rng(1).random(len(y)), np.cumsum([0, *sizes])
    with steepest.config(backend=name):
        weight, mean, norms = backend().group_moments(View.of(X), y, weights, GroupRuns(bounds))
    for i, rows in enumerate(np.split(np.arange(len(y)), bounds[1:-1])):
        Z, w = np.column_stack([X, y])[rows], weights[rows]
        centre = np.average(Z, axis=0, weights=w)
        assert weight[i] == pytest.approx(w.sum(), rel=1e-14)
        np.testing.assert_allclose(mean[i], centre, atol=1e-14)
        np.testing.assert_allclose(norms[i], np.sqrt(w @ (Z - centre) ** 2), atol=1e-12)
