"""The tests, sigma and residuals of many fits equal those of each model and of statsmodels."""

import io
import pickle

import dask.dataframe
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.stats
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal

import steepest
from steepest._inference import statistics
from tests.api.test_archives import FILES, OLD
from tests.differential.group_routes import GROUP_ROUTES, KeyedTable

pytestmark = [
    pytest.mark.usefixtures("backend"),
    pytest.mark.filterwarnings("ignore::steepest.RankWarning"),
]

rng = np.random.default_rng(5)
DATA = pd.DataFrame(rng.normal(size=(90, 4)), columns=["a", "b", "y", "z"])
DATA = DATA.assign(y=DATA.y + DATA.a + 0.3, w=rng.uniform(0.2, 3, 90), key=np.arange(90) % 3)
DATA = DATA.assign(
    tiny=DATA.w * 1e-250,
    twice=2 * DATA.a,
    flat=np.where(DATA.key == 1, 2, DATA.b),
    exact=np.where(DATA.key == 1, 1e6 + DATA.a / 3, DATA.y),
    town=rng.choice(list("pqr"), 90),
)
# The formula, and the other arguments.
REGULAR = {
    "plain": ("y ~ a + b", {}),
    "weights": ("y ~ a + b", {"weights": "w"}),
    "tiny_weights": ("y ~ a + b", {"weights": "tiny"}),
    "no_intercept": ("y ~ 0 + a + b", {}),
    "terms": ("y ~ a + I(a**2) + a:b", {"weights": "w"}),
    "categories": ("y ~ town + a", {}),
}
CASES = REGULAR | {
    "ridge": ("y ~ a + b", {"ridge": 2.0}),
    "targets": ("y + z ~ a + b", {"weights": "w"}),
    "redundant": ("y ~ a + twice + b", {}),
    "constant": ("y ~ a + flat", {}),
    "perfect": ("exact + y ~ a", {"weights": "tiny"}),
    "no_features": ("y ~ 1", {}),
}
CALLS = {
    "groups": (steepest.fit_groups, {}),
    "window": (steepest.fit_rolling, {"window": 20}),
    "expanding": (steepest.fit_rolling, {}),
    "decay": (steepest.fit_rolling, {"half_life": 8}),
}


def agree(found, expected):
    assert np.shape(found) == np.shape(expected)
    assert_allclose(found, expected, rtol=1e-7)


def reloaded(fits):
    fits.save(file := io.BytesIO())
    return steepest.load(io.BytesIO(file.getvalue()))


def check_models(fits, places):
    keys = list(fits)
    for i in places:
        model = fits[keys[i]]
        for name in "tvalues", "pvalues", "sigma":
            agree(getattr(fits, name)[i], getattr(model, name))
        for name in "intercept_stderr", "intercept_tvalue", "intercept_pvalue":
            agree(getattr(fits, name)[i], getattr(model, name))
        agree(fits.conf_int(0.9, intercept=True)[i], model.conf_int(0.9, intercept=True))


@pytest.mark.parametrize("kind", CALLS)
@pytest.mark.parametrize("case", CASES)
def test_they_are_those_of_each_model(case, kind):
    (formula, options), (call, window) = CASES[case], CALLS[kind]
    fits = call(formula, DATA, by="key", **options, **window)
    for each in fits, reloaded(fits):
        check_models(each, [-3, -2, -1])
        residuals = each.residuals(DATA)
        for row in 87, 88, 89:
            model = each[row if each.is_rolling else row % 3]
            assert_allclose(residuals[row], model.residuals(DATA[row : row + 1])[0], atol=1e-8)
    if case == "perfect":
        assert np.isnan(fits.tvalues[-3:, :, 0]).tolist() == [[0, 0], [1, 0], [0, 0]]
    if case == "ridge":
        assert np.isnan([fits.sigma, fits.intercept_pvalue, *fits.tvalues.T]).all()


def check_statsmodels(fits, i, formula, rows, weights):
    peer = smf.wls(formula, rows, weights=rows[weights] if weights else 1).fit()
    table, names = fits.table(stderr=True, level=0.9), list(fits.feature_names)
    names = ["intercept"] * fits.has_intercept + names
    lower, upper = np.transpose(peer.conf_int(0.1).to_numpy())
    expected = dict(stderr=peer.bse, t=peer.tvalues, p=peer.pvalues, lower=lower, upper=upper)
    for kind, values in expected.items():
        agree([table[f"{kind}({name})"][i] for name in names], values)
    agree(fits.tvalues[i], peer.tvalues.drop("Intercept", errors="ignore"))
    agree(fits.pvalues[i], peer.pvalues.drop("Intercept", errors="ignore"))
    agree(fits.intercept_tvalue[i], peer.tvalues.get("Intercept", np.nan))
    agree(fits.intercept_pvalue[i], peer.pvalues.get("Intercept", np.nan))
    agree([fits.sigma[i], table["sigma"][i]], [peer.scale**0.5] * 2)
    return peer.resid.to_numpy()


@pytest.mark.parametrize("case", REGULAR)
def test_they_are_those_of_statsmodels(case):
    (formula, options), rows = REGULAR[case], DATA[DATA.key == 2]
    weights = options.get("weights")
    fits = steepest.fit_groups(formula, DATA, by="key", **options)
    agree(fits.residuals(DATA)[2::3], check_statsmodels(fits, 2, formula, rows, weights))
    fits = steepest.fit_rolling(formula, DATA, by="key", window=20, **options)
    agree(fits.residuals(DATA)[-1], check_statsmodels(fits, -1, formula, rows[-20:], weights)[-1])


@pytest.mark.parametrize("route", GROUP_ROUTES)
def test_every_route_to_groups_has_them(route):
    table = DATA[["a", "b", "y", "w", "key"]]
    fits = GROUP_ROUTES[route](KeyedTable(table, "y", "key", "w", 0, {}, (25, 60)))
    expected = check_statsmodels(fits, 1, "y ~ a + b", table[1::3], "w")
    agree(fits.residuals(table)[1::3], expected)


def test_decay_has_its_own_degrees_of_freedom():
    fits = steepest.fit_rolling("y ~ a", DATA, half_life=5)
    X, D = np.column_stack([np.ones(90), DATA.a]), np.diag(0.5 ** (np.arange(89, -1, -1) / 5))
    solver = np.linalg.solve(X.T @ D @ X, X.T @ D)
    maker = np.eye(90) - X @ solver
    form = maker.T @ D @ maker
    sigma = np.sqrt(DATA.y @ form @ DATA.y / form.trace())
    t = solver @ DATA.y / (sigma * np.linalg.norm(solver, axis=1))
    p = 2 * scipy.stats.t.sf(np.abs(t), form.trace() ** 2 / np.sum(form * form))
    agree([fits.sigma[-1], fits.intercept_pvalue[-1], fits.pvalues[-1, 0]], [sigma, *p])


@pytest.mark.parametrize("name", [name for name in FILES if "/fits-" in name])
def test_older_files_have_them(name):
    check_models(steepest.load(io.BytesIO(OLD[f"{name}.steepest"])), [-1])
    check_models(pickle.loads(OLD[f"{name}.pickle"]), [-1])


def test_fits_without_freedom_have_none():
    fits = steepest.fit_rolling("y ~ a + b", DATA[:6])
    for values in fits.sigma, fits.intercept_pvalue, fits.tvalues[:, 0]:
        assert np.isnan(values).tolist() == [True] * 3 + [False] * 3


@pytest.mark.parametrize("targets", [(), (2,)])
def test_a_stack_has_residuals_of_its_own_shape(targets):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(4, 9, 2)), rng.normal(size=(4, 9, *targets))
    fits = steepest.fit_groups(X, y)
    check_models(fits, range(4))
    agree(
        fits.residuals(X, y),
        [steepest.fit(*each).residuals(*each) for each in zip(X, y, strict=True)],
    )
    with pytest.raises(ValueError, match="pass y"):
        fits.residuals(X)


def test_residuals_take_what_predictions_take():
    rolling = steepest.fit_rolling("exp(y) ~ a", DATA, window=9, by="key")
    agree(rolling.residuals(DATA, lag=1), np.exp(DATA.y) - rolling.predict(DATA, lag=1))

    fits = steepest.fit_groups("y + z ~ a", DATA, by="key", missing="drop")
    expected = DATA[["y", "z"]].to_numpy() - fits.predict(DATA)
    for y in ["z", "y"], DATA[["z", "y"]], DATA[["y", "z"]].to_numpy():
        assert_array_equal(fits.residuals(DATA.drop(columns="key"), y, DATA.key), expected)
    new = DATA.copy()
    new.loc[0, "a"], new.loc[1, "z"], new.loc[2, "key"] = np.nan, np.nan, 7
    expected[0] = expected[1, 1] = expected[2] = np.nan
    assert_array_equal(fits.residuals(pl.from_pandas(new), unseen="nan"), expected)


def test_residuals_refuse_bad_data():
    fits = steepest.fit_groups("y ~ a", DATA, by="key")
    for X, y, error, message in [
        (DATA.assign(key=7), None, ValueError, "not fitted"),
        (DATA, DATA.y.where(DATA.index != 4), ValueError, "NaN"),
        (DATA.assign(y=np.inf), None, ValueError, "inf"),
        (DATA, DATA.y[::-1], ValueError, "index"),
        (DATA, np.ones(5), ValueError, "90 rows"),
        (DATA, ["y", "z"], ValueError, "2 columns"),
        (pl.from_pandas(DATA).lazy(), None, TypeError, "lazy source"),
        (dask.dataframe.from_pandas(DATA, npartitions=2), None, TypeError, "compute"),
    ]:
        with pytest.raises(error, match=message):
            fits.residuals(X, y)


def test_threads_change_no_bit(monkeypatch):
    def results():
        fits = steepest.fit_rolling("y + z ~ a + b", DATA, half_life=9)
        return np.append(fits.pvalues, fits.conf_int())

    expected = results()
    monkeypatch.setattr(statistics, "_RUN_VALUES", 16)
    with steepest.config(threads=3):
        assert_array_equal(results(), expected)
