"""Splitters, leave-one-out, seeds and the one-standard-error rule, against refits."""

import json
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection as ms
from sklearn.linear_model import Lasso, Ridge, RidgeCV
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import steepest
from steepest._solvers.selection import run_grams

ROWS = 40
SPLITTERS = [
    ms.TimeSeriesSplit(3),
    ms.TimeSeriesSplit(5, gap=2, max_train_size=17, test_size=4),
    ms.ShuffleSplit(3, test_size=0.2, train_size=0.6, random_state=0),
    ms.RepeatedKFold(n_splits=3, n_repeats=2, random_state=0),
    ms.KFold(3, shuffle=True, random_state=1),
    ms.PredefinedSplit(np.arange(ROWS) % 4 - 1),
    [(np.r_[:12, 22:40], range(14, 20)), ([*range(30), 5, 5], [-1, -2]), (np.r_[:30], [35])],
    [(np.arange(ROWS) < 30, np.arange(ROWS) >= 30)],
]


def sample(rows=ROWS, features=3):
    rng = np.random.default_rng(0)
    X = rng.normal(1, 1, (rows, features)) * rng.uniform(0.1, 10, features)
    return X, X[:, 0] - X[:, 1] + rng.normal(size=rows), rng.uniform(0.5, 2, rows)


def refitted(found, X, y, weights, splits, standardize=True, intercept=True):
    """scikit-learn's errors for the same candidates."""
    errors = np.empty(found.errors.shape)
    for i, (degree, ridge, lasso) in enumerate(zip(*found.grid.combinations(), strict=True)):
        Z = PolynomialFeatures(degree, include_bias=False).fit_transform(X)
        model = Ridge(ridge, solver="svd")
        model = Lasso(lasso, tol=1e-13, max_iter=100_000) if lasso else model
        model.set_params(fit_intercept=intercept)
        for j, (train, test) in enumerate(splits):
            scaler = StandardScaler().fit(Z[train], sample_weight=weights[train])
            S = Z / scaler.scale_ if standardize else Z
            residuals = model.fit(S[train], y[train], weights[train]).predict(S[test]) - y[test]
            errors[i, j] = np.average(residuals**2, 0, weights[test]).mean()
    return errors


def left_out(found, X, y, weights, **options):
    splits = list(ms.LeaveOneOut().split(X))
    return refitted(found, X, y, weights, splits, **options) * weights / weights.mean()


@pytest.mark.parametrize("folds", SPLITTERS, ids=range(len(SPLITTERS)))
@pytest.mark.parametrize("grid", [{"ridge": [0.1, 5], "degree": [1, 2]}, {"lasso": [0.05]}])
def test_splits_count_the_rows_as_given(folds, grid, backend):
    X, y, weights = sample()
    X[[3, 17], 0], y[31], weights[8] = np.nan, np.nan, 0
    found = steepest.cross_validate(X, y, folds=folds, weights=weights, missing="drop", **grid)
    rows = np.arange(ROWS)
    pairs = folds if isinstance(folds, list) else folds.split(rows)
    splits = [[rows[s][~np.isin(rows[s], [3, 8, 17, 31])] for s in pair] for pair in pairs]
    assert_allclose(found.errors, refitted(found, np.nan_to_num(X), y, weights, splits), rtol=1e-7)
    assert found.n_dropped == 3 and "dropped 3 rows" in " ".join(repr(found).split())


def test_splits_of_wide_data(backend):
    X, y, weights = sample(features=300)
    folds = SPLITTERS[1]
    found = steepest.cross_validate(X, y, ridge=[1, 50], folds=folds, weights=weights)
    assert_allclose(found.errors, refitted(found, X, y, weights, list(folds.split(X))), rtol=1e-8)


def test_walking_forward_reads_each_row_once_and_forgets_a_spike(monkeypatch):
    X, y, _ = sample(400)
    folds = ms.TimeSeriesSplit(20, gap=3, max_train_size=50, test_size=10)
    calm, read, gram = steepest.cross_validate(X, y, folds=folds), [], run_grams.chunk_gram
    monkeypatch.setattr(run_grams, "chunk_gram", lambda d: read.append(d.rows) or gram(d))
    X[150, 0], y[150] = 1e12, -1e12
    assert_allclose(steepest.cross_validate(X, y, folds=folds).errors[0, 1:], calm.errors[0, 1:])
    assert sum(read) == 400


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", ["plain", "degrees", "awkward", "wide", "lasso", "sparse"])
def test_leave_one_out(kind, standardize, intercept, backend):
    X, y, weights = sample(16, 30 if kind == "wide" else 2)
    options = {"standardize": standardize, "intercept": intercept}
    grid = {"lasso": [0.1]} if kind == "lasso" else {"ridge": [0, 0.3, 40]}
    if kind == "degrees":
        grid, y = {"degree": [1, 2], "ridge": [0, 2]}, np.c_[y, y**2]
    if kind == "awkward":  # a constant, a lone row and an outlier
        X, X[5, 0], grid = np.c_[X, np.ones(16), np.arange(16) == 2], 1e3, {"ridge": [1e-5, 3]}
    given = scipy.sparse.csr_array(X) if kind == "sparse" else X
    found = steepest.cross_validate(given, y, folds="loo", weights=weights, **grid, **options)
    compared = slice(kind == "wide", None)  # the shortest of many exact fits depends on the scale
    expected = left_out(found, X, y, weights, **options)
    assert_allclose(found.errors[compared], expected[compared], rtol=1e-7)


@pytest.mark.parametrize("degree", [1, [1, 2, 4]])
@pytest.mark.parametrize("options", [{}, {"ridge": [0, 1e-3, 9]}, {"bounds": (0, None)}])
def test_leave_one_out_is_a_label_for_each_row(degree, options):
    X, y, _ = sample()
    town = np.array(["a", "b"] * 19 + ["lone", "a"])
    table = {"year": 2000 + X[:, 0], "y": y} | ({"town": town} if degree == 1 else {})
    found, expected = (
        steepest.cross_validate(table, "y", degree=degree, folds=folds, **options)
        for folds in (ms.LeaveOneOut(), np.arange(ROWS))
    )
    assert_allclose(found.errors, expected.errors, rtol=1e-6)


@pytest.mark.parametrize("unit", [1, 1e100])
def test_leave_one_out_of_many_rows_agrees_with_ridge_cv(unit):
    X, y, weights = sample(12_000)
    ridges, weights[7] = np.array([1, 1e3, 1e5]), 0
    peer = RidgeCV(ridges, store_cv_results=True)
    peer.fit(*(np.delete(each, 7, 0) for each in (X, y, weights)))
    options = {"ridge": ridges * unit, "weights": weights * unit, "folds": "loo"}
    found = steepest.cross_validate(X, y, standardize=False, **options)
    assert found.ridge == peer.alpha_ * unit
    assert_allclose(found.table()["error"].min(), -peer.best_score_ / weights[weights > 0].mean())
    found, splits = steepest.cross_validate(X, y, **options), [(np.r_[1:12_000], [0])]
    alone = steepest.cross_validate(X, y, **options | {"folds": splits}).errors[:, 0]
    assert_allclose(found.errors[:, 0], alone * weights[0] / weights[weights > 0].mean(), 1e-10)
    with pytest.raises(ValueError, match="12,000 separate fits"):
        steepest.cross_validate(X, y, lasso="auto", folds="loo")


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ x"])
def test_a_model_of_the_mean_alone(formula):
    y = sample(1500)[1]
    table = {"y": y, "x": np.ones(1500)}
    with warnings.catch_warnings(action="ignore", category=steepest.RankWarning):
        found = steepest.cross_validate(formula, table, ridge=[0, 1, 2], folds="loo")
        split = steepest.cross_validate(formula, table, folds=[(range(9), [9]), (range(9), [10])])
    assert_allclose(found.errors, [(y - (y.sum() - y) / 1499) ** 2] * 3)
    assert_allclose(split.errors[0], (y[9:11] - y[:9].mean()) ** 2)


def test_a_column_called_loo():
    X, y, _ = sample()
    table = pd.DataFrame({"x": X[:, 0], "y": y, "loo": np.arange(ROWS) % 3})
    for given in [(table, "y"), ("y ~ x", table), (dict(table), "y")]:
        with pytest.raises(ValueError, match="could mean"):
            steepest.cross_validate(*given, folds="loo")
        assert steepest.cross_validate(*given, folds=["loo"]).errors.shape == (1, 3)


def test_splits_of_an_array_that_is_shuffled_in_place():
    def splits():
        rows, rng = np.arange(ROWS), np.random.default_rng(0)
        for _ in range(3):
            rng.shuffle(rows)
            yield rows[:30], rows[30:]

    X, y, _ = sample()
    copies = [(train.copy(), test.copy()) for train, test in splits()]
    found, expected = (steepest.cross_validate(X, y, folds=f).errors for f in (splits(), copies))
    assert_array_equal(found, expected)


def test_groups_and_strata():
    X, y, _ = sample()
    groups, table = np.arange(ROWS) % 4, {"x": X[:, 0], "y": (y > 0) * 1.0}
    found = steepest.cross_validate(X, y, folds=ms.LeaveOneGroupOut().split(X, y, groups))
    assert_allclose(found.errors, steepest.cross_validate(X, y, folds=groups).errors)
    found = steepest.cross_validate("y ~ x", table, folds=ms.StratifiedKFold(2))
    listed = list(ms.StratifiedKFold(2).split(X, table["y"]))
    assert_array_equal(found.errors, steepest.cross_validate(table, "y", folds=listed).errors)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"folds": ms.GroupKFold(2)}, ValueError, "pass their labels as folds"),
        ({"folds": ms.KFold}, TypeError, "call it"),
        ({"folds": ms.LeavePOut(4)}, ValueError, "more splits than the limit"),
        ({"folds": ms.PredefinedSplit([0, 1])}, ValueError, "test_fold of PredefinedSplit has 2"),
        ({"folds": iter([])}, ValueError, "no splits"),
        ({"folds": [([0, 1], [40])]}, IndexError, "lists row 40"),
        ({"folds": [([0, 1], [])]}, ValueError, "split 0 has no training rows or no test"),
        ({"folds": [([0.5], [1])]}, TypeError, "must list row numbers"),
        ({"folds": [([True], [1])]}, IndexError, "a mask"),
        ({"folds": [([0], [1], [2])]}, TypeError, "pair"),
        ({"folds": SPLITTERS[-1], "choose": "1se"}, ValueError, "at least two splits"),
        ({"folds": "loo", "seed": 1}, ValueError, "only if folds is a count"),
        ({"seed": -1}, ValueError, "seed must be at least 0"),
        ({"seed": 2**32}, ValueError, "seed must be below"),
        ({"seed": None}, TypeError, "seed must be an integer"),
        ({"choose": "min"}, ValueError, "'best' or '1se'"),
    ],
)
def test_refusals(options, error, message):
    with pytest.raises(error, match=message):
        steepest.cross_validate(*sample()[:2], **options)


@pytest.fixture(params=["memory", "source", "dask"])
def validate(request):
    X, y, _ = sample(200)
    table = pd.DataFrame(X, columns=list("abc")).assign(y=y)
    table.loc[5, "a"] = np.nan
    function, given = steepest.cross_validate, lambda: table
    if request.param == "source":
        given = lambda: iter([table[:90], table[90:]])  # noqa: E731
    if request.param == "dask":
        table = pytest.importorskip("dask.dataframe").from_pandas(table, 2)
        function = pytest.importorskip("steepest.dask").cross_validate
    return lambda **options: function(given(), "y", missing="drop", **options)


def test_seeds(validate):
    usual, zero, one, again = (
        validate(**o).errors for o in [{}, *({"seed": s} for s in (0, 1, 1))]
    )
    assert_array_equal(usual, zero)
    assert_array_equal(one, again)
    assert not np.allclose(np.sort(one), np.sort(zero))


@pytest.mark.parametrize("validate", ["source", "dask"], indirect=True)
def test_chunks_have_no_positions(validate):
    with pytest.raises(ValueError, match="rows in memory"):
        validate(folds="loo")
    with pytest.raises(TypeError, match="by their positions"):
        validate(folds=ms.TimeSeriesSplit())


def test_one_standard_error(validate):
    grid = {"degree": [2, 1], "lasso": np.geomspace(1e-3, 1, 15), "ridge": [1, 0]}
    found, best = validate(choose="1se", **grid), validate(**grid)
    means = found.errors.mean(axis=1)
    stderr = np.sqrt(((found.errors - means[:, None]) ** 2).mean(axis=1) / (5 - 1))  # as in glmnet
    within = means <= (means + stderr)[means.argmin()]
    degree, ridge, lasso = (values[within] for values in found.grid.combinations())
    simplest = max(zip(-degree, lasso, ridge, strict=True))
    assert (-found.degree, found.lasso, found.ridge) == simplest
    assert found.least == best.best != found.best and found.n_dropped == 1
    assert np.abs(found.model.coef).sum() < np.abs(best.model.coef).sum()
    assert repr(pickle.loads(pickle.dumps(found))) == repr(found) != repr(best)


def test_a_pickle_without_the_rule():
    state = steepest.cross_validate(*sample()[:2], ridge=[0, 1]).__getstate__()
    header = json.loads(state["header"])
    del header["choose"]
    old = object.__new__(steepest.Selection)
    old.__setstate__(state | {"header": json.dumps(header)})
    assert (old.choose, old.least, old.n_dropped) == ("best", old.best, 0)


def test_the_plot_shows_the_rule():
    axes = pytest.importorskip("matplotlib.figure").Figure().subplots()
    found = steepest.cross_validate(*sample(200)[:2], ridge="auto", folds="loo", choose="1se")
    *lines, limit = steepest.plot.selection(found, ax=axes).lines
    table = found.table()
    assert limit.get_ydata()[0] == (table["error"] + table["stderr"])[found.least]
    assert len(lines) == 4
