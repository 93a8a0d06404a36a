"""In a rolling fit, each target with gaps of its own must get the fits that it gets alone."""

import io
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import steepest

pytestmark = pytest.mark.filterwarnings(
    "ignore::steepest.RankWarning", "ignore:.* most of the rows"
)

ROWS, STOCKS = 90, ["late", "gone", "holes", "twin", "whole"]
ARRAYS = ["coef", "intercept", "stderr", "tvalues", "pvalues", "sigma", "r2", "n_rows", "rank"]
WINDOWS = [
    {"window": 15},
    {"window": 15, "min_rows": 6},
    {},
    {"half_life": 8},
    {"window": "30D", "on": "day"},
    {"half_life": "12D", "on": "day"},
]
OPTIONS = [
    {},
    {"by": "desk"},
    {"weights": "weight"},
    {"terms": ["a", "b", {"a": 2}]},
    {"ridge": 0.5, "intercept": False},
    {"by": "desk", "weights": "weight", "ridge": 2.0},
]


def market(seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal([3, 0], size=(ROWS, 2)), columns=["a", "b"])
    for name in STOCKS:
        table[name] = table[["a", "b"]] @ rng.normal(size=2) + rng.normal(size=ROWS)
    table.loc[:29, "late"] = table.loc[55:, "gone"] = np.nan
    table.loc[rng.random(ROWS) < 0.15, ["holes", "twin"]] = np.nan
    table.loc[[0, 40], "b"] = table.loc[20, STOCKS] = np.nan
    table["desk"] = rng.choice(["x", "y"], ROWS)
    table["weight"] = rng.uniform(0.5, 2, ROWS) * (rng.random(ROWS) > 0.05)
    days = np.arange(ROWS) * 3 // 2 + rng.integers(4, size=ROWS)  # with ties, and out of order
    table["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    return table


def rolling(table, y, features=("a", "b"), **options):
    keys = [options[role] for role in ("by", "weights", "on") if role in options]
    columns = [*features, *keys, *([y] if isinstance(y, str) else y)]
    return steepest.fit_rolling(table[columns], y, missing="drop", **options)


def agree(found, expected, name=""):
    assert_allclose(found, expected, rtol=1e-7, atol=1e-9, err_msg=name)


def check_alone(table, stocks=STOCKS, **options):
    fits = rolling(table, stocks, **options)
    singles = [rolling(table, stock, **options) for stock in stocks]
    for each in fits, pickle.loads(pickle.dumps(fits)):
        forecasts, residuals, ends = (
            each.predict(table, lag=1),
            each.residuals(table),
            each.conf_int(),
        )
        for j, (stock, alone) in enumerate(zip(stocks, singles, strict=True)):
            for name in ARRAYS:
                agree(getattr(each, name)[:, j], getattr(alone, name), name)
            agree(ends[:, j], alone.conf_int())
            agree(forecasts[:, j], alone.predict(table, lag=1))
            agree(residuals[:, j], alone.residuals(table))
            row = np.flatnonzero(~np.isnan(alone.r2))[-1]
            model, expected = each[row, stock], alone[row]
            for name in "coef", "stderr", "r2", "n_rows", "n_dropped":
                agree(getattr(model, name), getattr(expected, name), name)
            agree(model.residuals(table), expected.residuals(table))
    return fits


@pytest.mark.parametrize("options", OPTIONS, ids="-".join)
@pytest.mark.parametrize("window", WINDOWS, ids="-".join)
def test_each_target_gets_the_fits_that_it_gets_alone(window, options):
    check_alone(market(), **window, **options)


@pytest.mark.parametrize("window", WINDOWS, ids="-".join)
def test_so_it_does_in_numpy(window):
    with steepest.config(backend="numpy"):
        check_alone(market(1), by="desk", weights="weight", **window)


def test_a_dependence_is_judged_on_the_rows_of_each_target():
    table = market()
    table["c"] = np.where(table.index < 55, table.a - table.b, table.a**2)
    table["event"] = 1.0 * (table.index % 25 == 3)
    check_alone(table, features=("a", "b", "c"), window=15)
    check_alone(table, features=("a", "event"), window=15)


def test_a_level_that_a_target_never_meets_has_no_coefficient():
    table = market()
    table["era"] = np.where(table.index < 25, "early", np.where(table.index % 2, "odd", "even"))
    table.loc[70:, "era"] = "recent"
    check_alone(table, ["holes", "whole"], features=("a", "era"), window=30)
    fits = rolling(table, ["late", "gone", "whole"], features=("a", "era"))
    assert np.isnan(fits.coef[-1]).tolist() == [[0, 1, 1, 1], [0, 0, 0, 1], [0, 0, 0, 0]]
    for j, stock in enumerate(["late", "gone"]):
        own = table[stock].notna()
        alone = rolling(table[own], stock, features=("a", "era"))
        agree(fits.coef[own, j, 0][10:], alone.coef[10:, 0])
        agree(fits.predict(table)[own, j][10:], alone.predict(table[own])[10:])


def test_perfect_fits_and_huge_weights_belong_to_their_own_targets():
    table = market()
    table["late"] = table.late * 0 + 2 * table.a
    table["weight"] *= np.where(table.index < 55, 1, 1e40)
    check_alone(table, window=12)
    check_alone(table, ["gone", "whole"], window=12, min_rows=10, weights="weight", ridge=1.0)


def test_they_agree_with_statsmodels():
    RollingOLS = pytest.importorskip("statsmodels.regression.rolling").RollingOLS
    table = market()
    fits = rolling(table, STOCKS, window=20)
    for j, stock in enumerate(STOCKS):
        X = table[["a", "b"]].assign(one=1.0)
        with warnings.catch_warnings(action="ignore"):
            theirs = RollingOLS(table[stock], X, 20, min_nobs=5).fit(use_t=True, reset=1)
            expected = theirs.params, theirs.bse, theirs.pvalues, np.sqrt(theirs.mse_resid)
        theta, stderr, p, sigma = map(np.asarray, expected)
        rows = ~np.isnan(theta[:, 0])
        assert rows.sum() > 40
        agree(fits.coef[rows, j], theta[rows, :2])
        agree(fits.intercept[rows, j], theta[rows, 2])
        agree(fits.stderr[rows, j], stderr[rows, :2])
        agree(fits.pvalues[rows, j], p[rows, :2])
        agree(fits.sigma[rows, j], sigma[rows])


@pytest.mark.parametrize("window", [{"window": 15}, {}, {"half_life": 8}], ids="-".join)
def test_betas_agree_with_pandas(window):
    table = market()
    Y = table[STOCKS]
    x = (Y * 0).add(table.a, axis=0)

    def moving(values):
        if "half_life" in window:
            return values.ewm(halflife=8, min_periods=4)
        return values.rolling(window.get("window", ROWS), min_periods=4)

    fits = steepest.fit_rolling(table.a, Y, min_rows=4, missing="drop", **window)
    agree(fits.coef[..., 0], moving(Y).cov(x) / moving(x).var())


@pytest.mark.parametrize("stocks", [["holes", "twin"], ["whole"], ["late", "gone"]], ids="-".join)
def test_shapes_do_not_depend_on_the_gaps(stocks):
    table = market()
    fits = check_alone(table, stocks, window=15)
    assert len(fits) == ROWS and fits.target_names == tuple(stocks)
    assert fits.n_rows.shape == fits.rank.shape == (ROWS, len(stocks))
    complete = table.dropna()
    assert rolling(complete, stocks).n_rows.shape == (len(complete), len(stocks))
    assert steepest.fit_rolling(complete.a, complete[stocks]).n_rows.shape == (len(complete),)


def test_one_model_holds_the_targets_only_if_they_share_their_rows():
    table = market()
    assert rolling(table, ["holes", "twin"])[-1].coef.shape == (2, 2)
    fits = rolling(table, STOCKS, window=15)
    assert_array_equal(fits[-1, -1].coef, fits[ROWS - 1, "whole"].coef)
    with pytest.raises(ValueError, match=r"as in fits\[-1, 'late'\]"):
        fits[-1]
    with pytest.raises(KeyError, match="no target 'lost'"):
        fits[-1, "lost"]
    with pytest.raises(ValueError, match="had only 0 rows"):
        fits[-1, "gone"]


def test_the_table_and_the_file_have_every_target():
    table = market()
    fits = steepest.fit_rolling(
        "late + gone ~ a + b", pl.DataFrame(table), by="desk", on="day", missing="drop"
    )
    fits.save(file := io.BytesIO())
    file.seek(0)
    for each in fits, steepest.load(file):
        listed = pd.DataFrame(each.table(stderr=True))
        for stock in "late", "gone":
            own = listed[listed.target == stock].drop(columns="target").reset_index(drop=True)
            alone = rolling(table, stock, by="desk", on="day").table(stderr=True)
            pd.testing.assert_frame_equal(own, pd.DataFrame(alone))
        assert repr(each).startswith("90 fits of late, gone")


def test_a_plot_shows_the_chosen_target():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    table = market()
    axes = steepest.plot.coefficients(rolling(table, STOCKS, window=15), target=1)
    expected = steepest.plot.coefficients(rolling(table, "gone", window=15))
    agree(axes[0].lines[0].get_ydata(), expected[0].lines[0].get_ydata())
    pyplot.close("all")


def test_one_warning_tells_of_the_windows_that_fall_short():
    table = market().assign(never=np.nan)
    with warnings.catch_warnings(action="error"):
        rolling(table, ["late", "holes", "whole"], window=15)
    with pytest.warns(steepest.RankWarning, match="first: row 67 of target 'gone'") as caught:
        rolling(table, ["late", "gone"], window=15)
    assert len(caught) == 1
    with pytest.warns(steepest.RankWarning, match=r"90 \(first: row 0 of target 'never'"):
        fits = rolling(table, ["whole", "never"], half_life=9)
    assert not fits.n_rows[:, 1].any() and np.isnan(fits.pvalues[:, 1]).all()


def test_bad_and_overwritten_values_are_refused():
    table = market()
    X, Y = table[["a"]].to_numpy(), table[STOCKS].drop(index=20).reset_index(drop=True)
    X, Y = X[1:], Y.to_numpy(copy=True)
    with pytest.raises(ValueError, match="missing='drop'"):
        steepest.fit_rolling(X, Y, 15)
    fits = steepest.fit_rolling(X, Y, 15, missing="drop")
    Y[33, 4] = np.nan
    with pytest.raises(RuntimeError, match="have changed"):
        _ = fits.stderr
    Y[5, 1] = np.inf
    with pytest.raises(ValueError, match="row 5"):
        steepest.fit_rolling(X, Y, 15, missing="drop")


@pytest.mark.parametrize("backend", ["native", "numpy"])
@pytest.mark.parametrize("options", [{"window": 12}, {"half_life": 5, "degree": 2}], ids="-".join)
def test_the_features_in_a_gap_leave_no_trace(backend, options):
    X, Y = np.split(np.random.default_rng(2).normal(size=(60, 4)), 2, axis=1)
    Y[[0, 17, 18]] = Y[30, 0] = np.nan
    wild = X.copy()
    wild[[0, 17, 18, 30]] = 1e300
    with steepest.config(backend=backend):
        expected = steepest.fit_rolling(X, Y[:, 0], missing="drop", **options)
        alone = steepest.fit_rolling(wild.copy(), Y[:, 0], missing="drop", **options)
        wild[30] = 1e6  # the other target has this row
        together = steepest.fit_rolling(wild, Y, missing="drop", **options)
        for name in "coef", "stderr":
            agree(getattr(alone, name), getattr(expected, name))
            agree(getattr(together, name)[:, 0], getattr(expected, name))
