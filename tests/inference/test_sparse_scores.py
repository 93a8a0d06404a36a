"""Robust errors, influence and intervals of categories and sparse columns, which stay sparse."""

import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import steepest
from steepest._backend import DesignMatrix
from steepest._inference import intervals, newey_west, scores, split

ROWS = 2400
FORMULAS = {
    "one": "y ~ a + b + g",
    "three": "y ~ g + a + h + two",
    "slopes": "y ~ g * a + h",
    "no numbers": "y ~ g + h",
    "no intercept": "y ~ 0 + g + a",
}


@pytest.fixture(autouse=True)
def short_runs(monkeypatch):
    monkeypatch.setattr(split, "_RUN_ENTRIES", 300)
    monkeypatch.setattr(split, "_CELLS_PER_ENTRY", 1)
    monkeypatch.setattr(newey_west, "_RUN_SCORES", 0)
    monkeypatch.setattr(split, "_DENSE_SPEED", 0)
    monkeypatch.setattr(intervals, "_PASS_WORK", 0)
    monkeypatch.setattr(intervals, "_RUN_NUMBERS", 0)
    monkeypatch.setattr(intervals, "_MIN_RUN_ROWS", 1000)


def table(rng):
    d = pd.DataFrame(rng.normal(size=(ROWS, 3)), columns=["a", "b", "y"])
    for name, levels in ("g", 30), ("h", 9), ("two", 2):
        d[name] = pd.Categorical.from_codes(rng.integers(0, levels, ROWS), range(levels))
    d["y"] = d.y * (1 + d.a.abs()) + d.a + d.g.cat.codes / 9
    return d


def assert_as_statsmodels(model, data, A, y, weights, rng):
    """A is the design with any constant first."""
    oracle = sm.WLS(y, A, 1.0 if weights is None else weights).fit()
    own = {"weights": weights}
    n, row = len(model.coef), np.arange(ROWS)
    few, many = rng.permutation(row) % 70, rng.permutation(row) % 1100
    unit, time = row % 40, row // 40
    panel = np.argsort(unit, kind="stable")
    by_unit = sm.WLS(y[panel], A[panel], 1.0 if weights is None else weights[panel]).fit()
    cases = [({"kind": kind}, oracle.get_robustcov_results(kind)) for kind in ("HC1", "HC3")]
    for ways in [few], [many], [row // 3], [row // 2, many]:
        groups = np.column_stack(ways)
        cases += [({"cluster": ways}, oracle.get_robustcov_results("cluster", groups=groups))]
    cases += [({"lags": 5}, oracle.get_robustcov_results("HAC", maxlags=5))]
    for options, expected in cases:
        found = model.robust(*data, **own, **options)
        assert_allclose(found.cov(), expected.cov_params()[-n:, -n:], rtol=1e-9, atol=1e-13)
    expected = by_unit.get_robustcov_results(
        "hac-panel", groups=unit[panel], maxlags=3, use_correction=False
    )
    found = model.robust(*data, **own, lags=3, on=time, by=unit)
    correction = (ROWS - 1) / oracle.df_resid * 60 / 59
    assert_allclose(found.stderr**2, correction * expected.bse[-n:] ** 2, rtol=1e-10)

    whitened = sm.OLS(oracle.model.wendog, oracle.model.wexog).fit().get_influence()
    influence = model.influence(*data, **own)
    assert_allclose(influence["leverage"], whitened.hat_matrix_diag, rtol=1e-11)
    assert_allclose(influence["cooks_distance"], whitened.cooks_distance[0], rtol=1e-8)
    robust = model.robust(*data, **own), oracle.get_robustcov_results("HC3", use_t=True)
    for ours, theirs in (model, oracle), robust:
        band = theirs.get_prediction(A, weights=np.ones(ROWS)).conf_int()
        assert_allclose(ours.predict_interval(data[0], kind="confidence"), band.T, atol=1e-10)


@pytest.mark.parametrize("case", FORMULAS)
def test_categories(backend, rng, monkeypatch, case):
    d = table(rng)
    weights = rng.uniform(0.5, 2, ROWS) if case in ("three", "slopes") else None
    model = steepest.fit(FORMULAS[case], d, weights=weights)
    g, h, two = (pd.get_dummies(d[name]).to_numpy(float) for name in ("g", "h", "two"))
    one, a = np.ones(ROWS), d[["a"]].to_numpy()
    A = {
        "one": [one, a, d.b, g[:, 1:]],
        "three": [one, g[:, 1:], a, h[:, 1:], two[:, 1:]],
        "slopes": [one, g[:, 1:], a, h[:, 1:], g[:, 1:] * a],
        "no numbers": [one, g[:, 1:], h[:, 1:]],
        "no intercept": [g, a],
    }[case]
    monkeypatch.delattr(DesignMatrix, "block")  # no dummy is written out
    assert_as_statsmodels(model, (d,), np.column_stack(A), d.y.to_numpy(), weights, rng)


def sparse_numbers(rng, columns=25):
    return rng.normal(size=(ROWS, columns)) * (rng.random((ROWS, columns)) < 0.15)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_sparse_columns(backend, rng, dtype):
    X, y = sparse_numbers(rng).astype(dtype), rng.normal(size=ROWS)
    X[:3] = 0
    S = scipy.sparse.csr_array(X)
    model = steepest.fit(S, y, method="exact")
    assert_as_statsmodels(model, (S, y), sm.add_constant(X.astype(float)), y, None, rng)


def awkward(rng, case):
    X = sparse_numbers(rng)
    if case == "offset":
        X[:, 3] = 1e12 + rng.integers(0, 99, ROWS)
    elif case == "only offsets":
        X = 1e9 + rng.integers(0, 99, (ROWS, 3)).astype(float)
    elif case == "nearly dependent":
        X[:, 4] = X[:, 5] + 1e-5 * X[:, 4]
        X[:, 6] = X[:, 7] + X[:, 8] + 1e-3 * X[:, 6]
    elif case == "redundant":
        X[:, 4], X[:, 9] = X[:, 5] - X[:, 6], 0
    elif case == "lone":
        X[:, :2] = 0
        X[7, 0], X[1500, 1] = 3, -1
    elif case == "magnitudes":
        X[:, :2] *= 1e170, 1e-170
    return X


@pytest.mark.parametrize(
    "case", ["offset", "only offsets", "nearly dependent", "redundant", "lone", "magnitudes"]
)
def test_awkward_sparse_columns_keep_the_digits_of_dense_ones(backend, rng, monkeypatch, case):
    X, Y = awkward(rng, case), rng.normal(size=(ROWS, 2))
    new = np.vstack([X, X[:50] * (1 + np.eye(50, X.shape[1])), X[:50] + X.max(axis=0)])
    row = np.arange(ROWS)

    def results(form):
        model = steepest.fit(form(X), Y, method="exact")
        yield model.influence(form(X), Y)["leverage"]
        yield np.subtract(*model.predict_interval(form(new), kind="confidence"))
        for options in {}, {"cluster": row % 60}, {"cluster": row // 2}, {"lags": 2}:
            robust = model.robust(form(X), Y, **options)
            yield robust.stderr
            yield np.subtract(*robust.predict_interval(form(new), kind="confidence"))

    with warnings.catch_warnings(action="ignore"):
        found = list(results(scipy.sparse.csr_array))
        monkeypatch.setattr(intervals, "_PASS_WORK", np.inf)
        for ours, dense in zip(found, results(np.asarray), strict=True):
            assert_allclose(ours, dense, rtol=1e-9)


def test_other_data_are_refused(backend, rng):
    d = table(rng)
    model = steepest.fit(FORMULAS["three"], d)
    for name in "g", "a", "y":
        with pytest.raises(ValueError, match="not the data that were fitted"):
            model.robust(d.assign(**{name: rng.permutation(d[name].array)}).astype(d.dtypes))


def test_threads_change_no_bit(rng):
    d = pd.concat([table(rng) for _ in range(25)], ignore_index=True)
    model, results = steepest.fit(FORMULAS["slopes"], d), []
    for threads in 1, 3:
        with steepest.config(backend="native", threads=threads):
            kinds = {}, {"lags": 3}, {"cluster": np.arange(len(d)) % 999}
            results.append([model.robust(d, **options).stderr for options in kinds])
    assert_array_equal(*results)


@pytest.mark.parametrize("options", [{}, {"lags": 2}, {"cluster": np.arange(90) % 3}])
def test_many_targets_get_the_errors_that_each_would_alone(backend, rng, monkeypatch, options):
    monkeypatch.setattr(scores, "_BATCH_SCORES", 20)
    X, Y = rng.normal(size=(90, 3)), rng.normal(size=(90, 12))
    together = steepest.fit(X, Y).robust(X, Y, **options)
    for target in 0, 11:
        alone = steepest.fit(X, Y[:, target]).robust(X, Y[:, target], **options)
        assert_allclose(together.stderr[target], alone.stderr, rtol=1e-11)
        assert_allclose(together.fvalue[target], alone.fvalue, rtol=1e-10)


def test_errors_that_cannot_fit_in_memory_are_refused(rng, monkeypatch):
    X, y = rng.normal(size=(900, 3)), rng.normal(size=900)
    monkeypatch.setattr(scores, "memory", lambda: 4000)
    with pytest.raises(MemoryError, match="4 coefficients in 450 clusters"):
        steepest.fit(X, y).robust(X, y, cluster=np.arange(900) // 2)


def test_dask_partitions_with_and_without_codes_add_up(rng):
    dd = pytest.importorskip("dask.dataframe")
    on_dask = pytest.importorskip("steepest.dask")

    d = pd.concat([table(rng), table(rng)], ignore_index=True)
    d = d.assign(firm=np.arange(len(d)) % 300, day=np.arange(len(d)) // 40)
    parts = dd.from_pandas(d, 1).repartition(divisions=[0, 100, 2400, len(d) - 1])
    model = steepest.fit(FORMULAS["three"], d)
    for cluster in None, "firm", ["firm", "day"]:
        with warnings.catch_warnings(action="ignore"):
            found = on_dask.robust(model, parts, cluster=cluster)
            assert_allclose(found.stderr, model.robust(d, cluster=cluster).stderr, rtol=1e-10)
