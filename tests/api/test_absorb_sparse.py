"""Absorbed categories beside sparse columns and category-by-number terms, which stay sparse."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse

import steepest
from steepest._backend import within_matrix
from steepest._fitted import fixed_effects
from steepest._inference import within_scores
from steepest._solvers.absorb import plain
from tests.differential.routes import saved

pytestmark = pytest.mark.usefixtures("backend")
ROWS, FEATURES = 4000, 40  # too many numbers to be copied, or refined as a matter of course


def problem(categories=2, rows=ROWS, features=FEATURES, workers=150):
    rng = np.random.default_rng(0)
    X = sparse.csr_array(sparse.random(rows, features, 3 / features, random_state=rng))
    levels = [rng.integers(count, size=rows) for count in (workers, 12, 5)[:categories]]
    y = X @ rng.normal(size=features) + np.sin(levels[0]) + rng.normal(size=rows)
    weights = rng.uniform(0.5, 2, rows) * (np.arange(rows) % 50 > 0)
    return X, y, levels, weights


def fit_with_warnings(*arguments, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        return steepest.fit(*arguments, **options), [str(each.message) for each in caught]


@pytest.fixture
def short_runs(monkeypatch):
    monkeypatch.setattr(within_matrix, "_RUN_NUMBERS", 0)
    monkeypatch.setattr(within_matrix, "_RUN_ENTRIES", 1000)


@pytest.fixture(params=["by rows", "by entries"])
def scores_route(request, monkeypatch):
    if request.param == "by entries":
        monkeypatch.setattr(within_scores, "FEWEST_FEATURES", 0)
        monkeypatch.setattr(within_scores, "_RUN_SUMS", 0)
        monkeypatch.setattr(within_scores, "_RUN_ROWS", 700)


@pytest.mark.parametrize(("categories", "weighted"), [(1, False), (2, True), (3, False)])
def test_a_sparse_fit_is_that_with_dummies(categories, weighted, scores_route):
    X, y, levels, weights = problem(categories, workers=40)
    weights = weights + 0.25 if weighted else None
    model = saved(steepest.fit(X, y, absorb=levels, weights=weights))
    dummies = [np.eye(each.max() + 1)[each][:, j > 0 :] for j, each in enumerate(levels)]
    theirs = sm.WLS(y, np.hstack([X.toarray(), *dummies]), weights if weighted else 1.0).fit()
    assert model.df_residual == theirs.df_resid
    assert_allclose(model.coef, theirs.params[:FEATURES], rtol=1e-10)
    assert_allclose(model.stderr, theirs.bse[:FEATURES], rtol=1e-11)
    assert_allclose(model.predict(X, absorb=levels), theirs.fittedvalues, atol=1e-11)
    assert_allclose(model.score(X, y, weights, absorb=levels), theirs.rsquared, rtol=1e-12)
    robust = model.robust(X, y, weights=weights, absorb=levels)
    assert_allclose(robust.stderr, theirs.HC1_se[:FEATURES], rtol=1e-10)


@pytest.mark.parametrize("categories", [1, 2])
@pytest.mark.parametrize(
    "options",
    [{}, {"ridge": 3.0}, {"ridge": 3.0, "standardize": True}, {"lasso": 0.01}, {"bounds": (0, 1)}],
    ids=str,
)
def test_several_targets_and_penalties_are_as_with_dense_columns(categories, options, short_runs):
    X, y, levels, weights = problem(categories)
    Y = np.column_stack([y, X @ np.arange(FEATURES) + 1e-6 * y])  # the second needs refinement
    ours, dense = (
        steepest.fit(each, Y, absorb=levels, weights=weights, **options)
        for each in (X, X.toarray())
    )
    assert_allclose(ours.coef, dense.coef, rtol=1e-11, atol=1e-13)
    assert_allclose(ours.intercept, dense.intercept, rtol=1e-11, atol=1e-13)
    assert_allclose(ours.sigma, dense.sigma, rtol=1e-9)


@pytest.mark.parametrize(
    ("categories", "how"), [(2, "HC0"), (1, "worker"), (2, "other"), (2, "both"), (1, "lags")]
)
def test_robust_errors_are_as_with_dense_columns(categories, how, short_runs, scores_route):
    X, y, levels, weights = problem(categories)
    Y, other = np.column_stack([y, np.cos(y)]), np.arange(ROWS) % 70
    options = {
        "HC0": {"kind": "HC0"},
        "worker": {"cluster": levels[0]},
        "other": {"cluster": other},
        "both": {"cluster": [levels[0], other]},
        "lags": {"lags": 2, "on": np.arange(ROWS) // 70, "by": other},
    }[how]
    given = {"absorb": levels, "weights": weights}
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of clipping
        ours, dense = (
            steepest.fit(each, Y, **given).robust(each, Y, **given, **options).stderr
            for each in (X, X.toarray())
        )
    assert_allclose(ours, dense, rtol=1e-11)


def test_influence_is_as_with_dense_columns(short_runs):
    X, y, levels, weights = problem(1)
    given = {"absorb": levels, "weights": weights}
    ours, dense = (
        steepest.fit(each, y, **given).influence(each, y, **given) for each in (X, X.toarray())
    )
    for name in ("fitted", "residual", "leverage", "studentized", "cooks_distance"):
        assert_allclose(ours[name], dense[name], rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("categories", [1, 2])
@pytest.mark.parametrize("left", [0, 1e-14, 1e-9, 1e-5, 1e-2, 0.3])
def test_a_nearly_explained_column_keeps_its_digits_and_its_verdict(categories, left, short_runs):
    X, y, levels, weights = problem(categories)
    X = X.toarray()
    X[:, 5] = (levels[0] % 7 == 0) * (np.cos(levels[0]) + left * np.sin(np.arange(ROWS)))
    X[:, 20] = 1e9 * (levels[-1] % 2) + X[:, 20]
    (ours, our_warnings), (dense, dense_warnings) = (
        fit_with_warnings(each, y, absorb=levels, weights=weights)
        for each in (sparse.csr_array(X), X)
    )
    assert our_warnings == dense_warnings
    assert ours.rank == dense.rank
    assert (ours.coef[5] == 0) == (left < 1e-12)
    assert_allclose(ours.coef, dense.coef, rtol=1e-10)
    assert_allclose(ours.stderr, dense.stderr, rtol=1e-10)


@pytest.mark.parametrize("categories", [1, 2])
@pytest.mark.parametrize("gap", [0, 1e-3, 1e-6])
def test_columns_that_differ_by_an_effect_are_redundant(categories, gap):
    X, y, levels, _ = problem(categories)
    X = np.round(X.toarray() * 64)
    X[:, 3] = 0
    X[:, 7] = X[:, 8] + 8 * (levels[0] % 9 == 0) + gap * X[:, 9] ** 2 / 64
    (ours, our_warnings), (dense, dense_warnings) = (
        fit_with_warnings(each, y, absorb=levels) for each in (sparse.csr_array(X), X)
    )
    assert our_warnings == dense_warnings
    assert ours.df_residual == dense.df_residual
    assert_allclose(ours.coef, dense.coef, rtol=1e-12 / (gap or 1e-1))


@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_columns_whose_squares_are_out_of_range(scale):
    X, y, levels, _ = problem(1)
    model = steepest.fit(X * scale, y, absorb=levels)
    assert_allclose(model.coef * scale, steepest.fit(X, y, absorb=levels).coef, rtol=1e-11)


def test_robust_errors_refuse_other_data(scores_route):
    X, y, levels, _ = problem()
    model = steepest.fit(X, y, absorb=levels)
    for other in ((X * 1.01, y), (X, y[::-1])):
        with pytest.raises(ValueError, match="differ"):
            model.robust(*other, absorb=levels)
    y[9] = np.nan
    with pytest.raises(ValueError, match="row 9"):
        model.robust(X, y, absorb=levels)


def test_a_nan_is_named():
    X, y, levels, _ = problem(1)
    X.data[X.indptr[7]] = np.nan
    with pytest.raises(ValueError, match="row 7"):
        steepest.fit(X, y, absorb=levels)


def panel(rows, years, workers):
    rng = np.random.default_rng(1)
    counts = {"worker": workers, "year": years}
    d = pd.DataFrame({name: rng.integers(count, size=rows) for name, count in counts.items()})
    d["x"], d["z"] = rng.normal(size=rows) + d.worker % 3, rng.normal(size=rows)
    return d.assign(y=d.x * np.cos(d.year) + d.z + np.sin(d.worker) + rng.normal(size=rows))


@pytest.mark.parametrize(
    "formula",
    ["y ~ x * C(year) | worker", "y ~ x:C(year) + z | worker + year", "y ~ x * C(year) | year"],
)
def test_a_slope_for_each_year_is_as_with_dense_columns(formula, monkeypatch, scores_route):
    d = panel(5000, 30, 200)
    d.z += 1e6 * (d.worker % 5)

    def results():
        model, messages = fit_with_warnings(formula, d)
        clustered = saved(model).robust(d, cluster=d.worker).stderr
        return messages, [model.coef, model.stderr, clustered], model.predict(d)

    our_warnings, ours, predicted = results()
    monkeypatch.setattr(plain, "FEW_NUMBERS", np.inf)
    dense_warnings, dense, dense_predicted = results()
    assert our_warnings == dense_warnings
    for found, expected in zip(ours, dense, strict=True):
        assert_allclose(found, expected, rtol=1e-10, atol=1e-12)
    assert_allclose(predicted, dense_predicted, atol=4 * np.spacing(d.z.max()))  # z's term cancels


def peak_of(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", ["sparse", "terms", "explained terms"])
def test_no_call_holds_the_rows_of_every_feature(kind):
    rows, features = 50_000, 200
    if kind == "sparse":
        X, y, levels, _ = problem(1, rows, features)
        given, data, options = (X, y), (X, y), {"absorb": levels}
    else:
        d = panel(rows, features // 2, 150)
        absorbed = "worker" if kind == "terms" else "year"
        given, data, options = (f"y ~ x * C(year) | {absorbed}", d), (d, d.y), {}

    def use():
        model, _ = fit_with_warnings(*given, **options)
        model.robust(*data, cluster=np.arange(rows) % 300, **options)
        model.influence(*data, **options)
        model.predict(data[0], **options)
        model.score(*data, **options)

    assert peak_of(use) < 8 * rows * features / 3


def test_too_many_levels_for_the_features_are_refused(monkeypatch):
    X, y, levels, _ = problem()
    monkeypatch.setattr(fixed_effects, "memory", lambda: 1e5)
    with pytest.raises(MemoryError, match=r"150 levels of .* from 40 feature"):
        steepest.fit(X, y, absorb=levels)


@pytest.mark.parametrize("categories", [1, 2])
@pytest.mark.parametrize("kind", ["float32", "huge rows without weight", "tiny weights"])
def test_unusual_numbers_are_as_with_dense_columns(categories, kind, short_runs):
    X, y, levels, weights = problem(categories)
    weights[300:900] = 0  # a whole run
    if kind == "float32":
        X = X.astype(np.float32).tocsc()
    elif kind == "tiny weights":
        weights *= 1e-300
    else:
        X = sparse.csr_array(X * np.where(weights > 0, 1, 1e300)[:, None])
    Y = np.column_stack([y, (weights > 0) * (X @ np.ones(FEATURES)) + 1e-6 * y])
    ours, dense = (
        steepest.fit(each, Y, absorb=levels, weights=weights) for each in (X, X.toarray())
    )
    assert_allclose(ours.coef, dense.coef, rtol=1e-11)
    assert_allclose(ours.stderr, dense.stderr, rtol=1e-9)
