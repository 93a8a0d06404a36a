"""Absorbed categories and clustered errors, against dense dummies, statsmodels and pyfixest."""

import pickle
import tracemalloc
import warnings
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal

import steepest
import steepest.dask

pytestmark = pytest.mark.usefixtures("backend")
SAVED = Path(__file__).parent / "saved"


def panel(rows=400, seed=0):
    """Two disconnected groups of workers and firms, and some workers who are seen once."""
    rng = np.random.default_rng(seed)
    worker = np.r_[rng.integers(40, size=rows - 5), 40:45]
    firm = rng.integers(4, size=rows) + 4 * (worker % 2)
    d = pd.DataFrame({"worker": 1000 + 7 * worker, "firm": np.array(list("abcdefgh"))[firm]})
    d["year"] = 2000 + rng.integers(5, size=rows)
    d["x"], d["z"] = rng.normal(size=rows) + worker / 20, rng.normal(size=rows) + firm
    d["y"] = 2 * d.x - d.z + np.sin(worker) + firm / 3 + rng.normal(size=rows) * (1 + d.x**2 / 4)
    return d.assign(w=rng.uniform(0.5, 2, rows))


def fit(d, absorb, **options):
    return steepest.fit(d[["x", "z", *absorb]], d.y, absorb=absorb, **options)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("absorb", [["worker"], ["worker", "firm"], ["year", "worker", "firm"]])
def test_the_fit_is_that_with_dummies(absorb, weighted):
    d = panel()
    weights = d.w if weighted else None
    model = fit(d, absorb, weights=weights)
    formula = "y ~ x + z + " + " + ".join(f"C({name})" for name in absorb)
    # Each disconnected group needs a reference firm. statsmodels cannot be trusted to find that.
    full_rank = d.assign(firm=d.firm.replace("e", "a"))
    with warnings.catch_warnings(action="ignore"):
        dummies = smf.wls(formula, full_rank, weights=d.w if weighted else 1.0).fit()
    assert model.feature_names == ("x", "z")
    assert model.df_residual == dummies.df_resid
    assert_allclose(model.coef, dummies.params[["x", "z"]], rtol=1e-10)
    assert_allclose(model.stderr, dummies.bse[["x", "z"]], rtol=1e-10)
    assert_allclose(model.pvalues, dummies.pvalues[["x", "z"]], rtol=1e-7)
    assert_allclose([model.r2, model.adjusted_r2], [dummies.rsquared, dummies.rsquared_adj])
    assert_allclose(model.predict(d), dummies.fittedvalues, atol=1e-10)
    assert_allclose(model.score(d, d.y, weights), dummies.rsquared)
    total = model.intercept + d[["x", "z"]] @ model.coef
    for name, table in model.effects.items():
        effects = d[name].map(pd.DataFrame(table).set_index("level").effect)
        assert np.average(effects, weights=weights) == pytest.approx(0, abs=1e-12)
        total += effects
    assert_allclose(total, dummies.fittedvalues, atol=1e-10)


@pytest.mark.parametrize("cluster", ["worker", "year", ["worker", "year"]], ids=str)
@pytest.mark.parametrize("weights", [None, "w"])
def test_clustered_errors_are_pyfixests(cluster, weights):
    with warnings.catch_warnings(action="ignore"):
        import pyfixest

        d = panel()[:-5]
        d = d.assign(firm=np.random.default_rng(1).integers(8, size=len(d)))
        vcov = {"CRV1": "+".join(np.atleast_1d(cluster))}
        theirs = pyfixest.feols("y ~ x + z | worker + firm", d, vcov=vcov, weights=weights)
    given = weights and d[weights]
    ours = fit(d, ["worker", "firm"], weights=given).robust(d, d.y, cluster=cluster, weights=given)
    assert_allclose(ours.stderr, theirs.se(), rtol=1e-5)  # it stops demeaning at 1e-6 or so
    assert_allclose(ours.pvalues, theirs.pvalue(), rtol=1e-3, atol=1e-15)  # its p is 1 - cdf
    assert ours.within_r2 == pytest.approx(theirs._r2_within, rel=1e-5)


def test_clusters_without_absorbing():
    d = panel()
    theirs = smf.ols("y ~ x + z", d).fit(
        cov_type="cluster", cov_kwds={"groups": d.worker}, use_t=True
    )
    model = steepest.fit(d[["x", "z"]], d.y)
    for cluster in "worker", d.worker, d.worker.tolist(), d.worker.astype(str).to_numpy():
        ours = model.robust(d, d.y, cluster=cluster)
        assert_allclose(ours.conf_int(), theirs.conf_int()[1:], rtol=1e-10)
    with pytest.raises(ValueError, match="missing value in row 3, column 'worker'"):
        model.robust(d, d.y, cluster=d.worker.where(d.index != 3))
    with pytest.raises(ValueError, match="not both"):
        model.robust(d, d.y, "HC3", cluster="worker")


HOLDERS = {
    "text": lambda d: d.assign(worker=d.worker.astype(str)),
    "categorical": lambda d: d.astype({"worker": "category", "firm": "category"}),
    "floats": lambda d: d.assign(worker=d.worker / 4),
    "negative": lambda d: d.assign(worker=1100 - d.worker),
    "huge": lambda d: d.assign(worker=d.worker + 2**62),
    "dates": lambda d: d.assign(worker=pd.to_datetime(d.worker, unit="D")),
    "Polars": pl.from_pandas,
    "Arrow": pa.Table.from_pandas,
    "dict": lambda d: d.to_dict("list"),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_levels_of_any_type_survive_saving(holder, tmp_path):
    d = panel()
    expected = fit(d, ["worker", "firm"])
    X = HOLDERS[holder](d[["x", "z", "worker", "firm"]])
    model = steepest.fit(X, d.y, absorb=["worker", "firm"]).robust(X, d.y, cluster="worker")
    model.save(tmp_path / "model")
    for each in model, steepest.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_allclose(each.predict(X), expected.predict(d), atol=1e-10)
        assert_allclose(each.pvalues, expected.robust(d, d.y, cluster="worker").pvalues, rtol=1e-8)
        assert_array_equal(each.effects["worker"]["level"], model.effects["worker"]["level"])
        assert str(each.summary()) == str(model.summary())


def test_a_saved_version_2_model():
    d = panel()
    old = steepest.load(SAVED / "absorbed-v2.steepest")
    model = fit(d, ["worker", "firm"]).robust(d, d.y, cluster="worker")
    assert_allclose(old.predict(d), model.predict(d), atol=1e-10)
    # It keeps the errors that it had, which counted the five singletons as clusters.
    assert_allclose(old.pvalues, [2.367096836432e-19, 1.298711466124e-15], rtol=1e-8)


def test_arrays_take_their_levels_as_an_argument():
    d = panel()
    X, y, levels = (
        d[["x", "z"]].to_numpy(),
        d.y.to_numpy(),
        [d.worker.to_numpy(), d.firm.to_numpy()],
    )
    model = steepest.fit(X, y, absorb=levels)
    assert_allclose(model.predict(X, absorb=levels), fit(d, ["worker", "firm"]).predict(d))
    with pytest.raises(ValueError, match="needs each row's levels"):
        model.predict(X)
    with pytest.raises(ValueError, match="level '5' in row 0, which the fit did not see"):
        model.predict(X[:1], absorb=[np.array([5]), np.array(["a"])])
    with pytest.raises(ValueError, match="X has 400 rows, but absorb has 399"):
        steepest.fit(X, y, absorb=levels[0][1:])


def test_missing_and_weightless_rows():
    d = panel()
    gaps = d.assign(firm=d.firm.where(d.index % 9 != 0), x=d.x.where(d.index % 13 != 0))
    weights = d.w.where(d.worker != 1007, 0)
    with pytest.raises(ValueError, match="absorb has a missing value in row 0, column 'firm'"):
        fit(gaps.assign(x=d.x), ["worker", "firm"])
    model = fit(gaps, ["worker", "firm"], weights=weights, missing="drop")
    rest = gaps.dropna().query("worker != 1007")
    expected = fit(rest, ["worker", "firm"], weights=rest.w)
    assert (model.n_dropped, model.df_residual) == (400 - len(gaps.dropna()), expected.df_residual)
    assert 1007 not in model.effects["worker"]["level"]
    ours = model.robust(gaps, d.y, cluster="year", weights=weights)
    assert_allclose(
        ours.stderr, expected.robust(rest, rest.y, cluster="year", weights=rest.w).stderr
    )
    others = gaps.query("worker != 1007")
    assert_array_equal(np.isnan(model.predict(others)), others.isna().any(axis=1))


@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_a_feature_that_the_effects_explain_is_named(offset):
    d = panel()
    X = d[["x", "z", "worker", "year"]].assign(age=d.year - 0.013 * d.worker + offset)
    with pytest.warns(steepest.RankWarning, match="'age' is explained by the absorbed"):
        model = steepest.fit(X, d.y, absorb=["worker", "year"])
    expected = fit(d, ["worker", "year"])
    assert_allclose(model.coef, [*expected.coef, 0], rtol=1e-10)
    assert_allclose(model.stderr, [*expected.stderr, np.nan], rtol=1e-10)


@pytest.mark.parametrize("ridge", [0, 30.0])
def test_terms_categories_targets_and_a_ridge(ridge):
    d = panel().astype({"year": "category"})
    Y, terms = d[["y", "w"]], ["x", {"x": 2}, "year", {"z": 1, "year": 1}]
    model = steepest.fit(d.drop(columns=["y", "w"]), Y, terms=terms, absorb="worker", ridge=ridge)
    years = pd.get_dummies(d.year).to_numpy(float)
    Z = np.c_[d.x, d.x**2, years[:, 1:], years * d.z.to_numpy()[:, None]]
    D = pd.get_dummies(d.worker).to_numpy(float)
    penalty = np.c_[np.sqrt(ridge) * np.eye(11), np.zeros((11, D.shape[1]))]
    theta = np.linalg.lstsq(np.r_[np.c_[Z, D], penalty], np.r_[Y, np.zeros((11, 2))], rcond=None)[0]
    assert_allclose(model.coef, theta[:11].T, atol=1e-10)
    assert_allclose(model.predict(d), np.c_[Z, D] @ theta, atol=1e-10)


def test_effects_alone():
    d = panel()
    model = steepest.fit(d[["worker"]], d.y, absorb="worker")
    assert_allclose(model.predict(d), d.groupby("worker").y.transform("mean"))
    assert "worker" in str(model.summary())


def test_what_cannot_absorb_says_so():
    d = panel()
    with pytest.raises(ValueError, match="absorb needs method='exact'"):
        fit(d, ["worker"], method="cg")
    with pytest.raises(ValueError, match=r"every row at once.*steepest\.fit"):
        steepest.Accumulator(absorb="worker")
    lazy = dd.from_pandas(d, npartitions=2)
    with pytest.raises(ValueError, match="every row at once"):
        steepest.dask.fit(lazy[["x", "worker"]], lazy.y, absorb="worker")
    model = fit(d, ["worker"])
    assert_allclose(steepest.dask.predict(model, lazy).compute(), model.predict(d))
    with pytest.raises(ValueError, match="HC3"):
        model.robust(d, d.y, "HC3")


@pytest.mark.parametrize("terms", [None, ["x", "year", {"x": 2}, "firm", "z"]])
def test_categories_among_the_features_are_their_dummies(terms):
    d = panel().astype({"year": "category"})
    d = d.assign(firm=np.random.default_rng(1).permutation(d.firm), w=d.w * (d.index % 9 > 0))
    X = d[["x", "year", "firm", "z", "worker"]]
    year, firm = (pd.get_dummies(d[name]).to_numpy(float)[:, 1:] for name in ("year", "firm"))
    Z = np.c_[d.x, year, firm, d.z] if terms is None else np.c_[d.x, year, d.x**2, firm, d.z]
    model = steepest.fit(X, d.y, terms=terms, absorb="worker", weights=d.w)
    model = model.robust(X, d.y, cluster="worker", weights=d.w)
    dense = steepest.fit(Z, d.y, absorb=d.worker, weights=d.w)
    dense = dense.robust(Z, d.y, cluster=d.worker, weights=d.w, absorb=d.worker)
    assert_allclose(model.coef, dense.coef, rtol=1e-11)
    assert_allclose(model.stderr, dense.stderr, rtol=1e-11)


def test_categories_among_the_features_are_not_written_out():
    rng, rows, levels = np.random.default_rng(0), 100_000, 80
    X = pd.DataFrame({"x": rng.normal(size=rows), "worker": rng.integers(50, size=rows)})
    X["region"], y = pd.Categorical(rng.integers(levels, size=rows)), rng.normal(size=rows)
    tracemalloc.start()
    try:
        steepest.fit(X, y, absorb="worker").robust(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < rows * levels * 8 / 2
