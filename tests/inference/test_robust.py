"""Every kind of robust error, against statsmodels."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import steepest
from steepest._inference import newey_west, scores
from steepest._inference.clusters import intersection
from tests.inference.problems import CASES, ROWS, problem


def assert_as_statsmodels(found, ours, cov_type, **theirs):
    robust = found.model.robust(found.X, found.y, weights=found.weights, **ours)
    expected = [fit.get_robustcov_results(cov_type, **theirs).bse for fit in found.oracles]
    assert_allclose(found.errors(robust), np.array(expected)[:, : len(found.names)], rtol=1e-10)


@pytest.mark.parametrize("case", CASES)
def test_unequal_noise(backend, case):
    found = problem(case)
    for kind in "HC0", "HC1", "HC2", "HC3":
        if "absorbed" in case and kind > "HC1":
            with pytest.raises(ValueError, match=f"{kind} needs each row's leverage"):
                found.model.robust(found.X, found.y, kind, weights=found.weights)
        else:
            assert_as_statsmodels(found, {"kind": kind}, kind)


@pytest.mark.parametrize("run", [7, ROWS])
@pytest.mark.parametrize("case", [case for case in CASES if "absorbed" not in case])
def test_newey_west_with_windows_shorter_and_longer_than_a_run(backend, monkeypatch, case, run):
    monkeypatch.setattr(newey_west, "_RUN_SCORES", 0)
    monkeypatch.setattr(newey_west, "_MIN_RUN_ROWS", run)
    found = problem(case)
    for lags in 0, 1, 6, 7, 30, found.model.n_rows - 1:
        for times in None, np.arange(ROWS):
            assert_as_statsmodels(found, {"lags": lags, "on": times}, "HAC", maxlags=lags)


@pytest.mark.parametrize("case", [case for case in CASES if "absorbed" not in case])
def test_clusters(backend, rng, case):
    found, row = problem(case, 600), np.arange(600)
    firm = row // 20
    assert_as_statsmodels(found, {"cluster": firm}, "cluster", groups=firm[found.kept])
    # A pair of clusters has many rows, mostly one, or always one.
    for day in rng.permutation(row) % 12, rng.permutation(row) % 40, row % 20:
        groups = np.c_[firm, day][found.kept]
        fits = (fit.get_robustcov_results("cluster", groups=groups) for fit in found.oracles)
        if all(np.linalg.eigvalsh(fit.cov_params())[0] > 0 for fit in fits):
            assert_as_statsmodels(found, {"cluster": [firm, day]}, "cluster", groups=groups)
        else:
            with pytest.warns(RuntimeWarning, match="negative eigenvalues"):
                found.model.robust(found.X, found.y, cluster=[firm, day], weights=found.weights)


@pytest.mark.parametrize("count", [50, 2**30])
def test_pairs_of_clusters_are_numbered_however_many_could_occur(rng, count):
    first, second = rng.integers(count - 20, count, (2, 300), np.int32)
    codes, found = intersection((first, count), (second, count))
    assert found == len(np.unique(np.c_[first, second], axis=0))
    assert found == len(np.unique(np.c_[first, second, codes], axis=0))
    assert_array_equal(np.unique(codes), np.arange(found))


@pytest.mark.parametrize("case", ["category", "weights missing category targets"])
def test_categories_that_stay_codes(backend, monkeypatch, case):
    monkeypatch.setattr(scores, "_DUMMY_RUN", 20_000)
    found = problem(case, 20_000)
    assert_as_statsmodels(found, {}, "HC3")
    assert_as_statsmodels(found, {"lags": 3}, "HAC", maxlags=3)


def test_newey_west_on_sparse_data(backend, rng):
    X, y = rng.normal(size=(200, 4)) * (rng.random((200, 4)) < 0.3), rng.normal(size=200)
    sparse = scipy.sparse.csr_array(X)
    expected = sm.OLS(y, sm.add_constant(X)).fit(cov_type="HAC", cov_kwds={"maxlags": 4}).bse
    assert_allclose(steepest.fit(sparse, y).robust(sparse, y, lags=4).stderr, expected[1:], 1e-10)


def test_newey_west_ignores_an_offset_and_the_thread_count(rng):
    X, y = rng.integers(-99, 99, (60_000, 12)).astype(float), rng.normal(size=60_000)
    expected = sm.OLS(y, sm.add_constant(X)).fit(cov_type="HAC", cov_kwds={"maxlags": 9}).bse
    X += 1e12
    model, errors = steepest.fit(X, y), []
    for threads in 1, 3:
        with steepest.config(threads=threads):
            errors.append(model.robust(X, y, lags=9).stderr)
    assert_array_equal(*errors)
    assert_allclose(errors[0], expected[1:], rtol=1e-10)


@pytest.mark.parametrize("lags", [5, 299_999])
def test_newey_west_holds_no_matrix_of_scores(rng, lags):
    X, y = rng.random((300_000, 16)), rng.random(300_000)
    model = steepest.fit(X, y)
    tracemalloc.start()
    model.robust(X, y, lags=lags)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4


def test_newey_west_is_undefined_where_it_rests_on_a_lone_row(backend, rng):
    X, y = np.c_[rng.normal(size=40), np.arange(40) == 9], rng.normal(size=40)
    errors = steepest.fit(X, y).robust(X, y, lags=2).stderr
    expected = sm.OLS(y, sm.add_constant(X)).fit(cov_type="HAC", cov_kwds={"maxlags": 2}).bse
    assert_allclose(errors, [expected[1], np.nan], rtol=1e-10)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"kind": "HC4"}, ValueError, "kind must be one of"),
        ({"kind": "HAC"}, ValueError, "needs lags="),
        ({"kind": "HC1", "lags": 2}, ValueError, "give lags or kind"),
        ({"cluster": "a", "lags": 2}, ValueError, "give cluster or lags"),
        ({"lags": -1}, ValueError, "lags must be at least 0"),
        ({"lags": 1.5}, TypeError, "lags must be an integer"),
        ({"lags": ROWS}, ValueError, "lags must be below the 120 fitted rows"),
    ],
)
def test_bad_arguments_are_named(options, error, message):
    model, X, y, *_ = problem("plain")
    with pytest.raises(error, match=message):
        model.robust(X, y, **options)


def test_newey_west_needs_the_fitted_rows(backend):
    model, X, y, *_ = problem("plain")
    with pytest.raises(ValueError, match="not the data that were fitted"):
        model.robust(X, y[::-1], lags=2)
    with pytest.raises(ValueError, match="NaN"):
        model.robust(X, np.append(y[1:], np.nan), lags=2)
