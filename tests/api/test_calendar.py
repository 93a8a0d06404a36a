"""Rolling fits whose windows and half-lives are lengths of time."""

import datetime as dt
import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import steepest
from steepest._backend import backend

pytestmark = pytest.mark.filterwarnings("ignore::steepest.RankWarning")


@pytest.fixture(params=["native", "numpy"])
def either(request):
    with steepest.config(backend=request.param):
        yield


def sample(rows=400, kind="irregular"):
    rng = np.random.default_rng(0)
    hours = rng.exponential(24, rows)
    if kind == "tied":
        hours = 24 * rng.poisson(0.4, rows)
    if kind == "bursts":
        hours *= np.where(np.arange(rows) % 1000 < 600, 0.001, 1)
        hours[::777] = 5000
    date = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.cumsum(hours * 3600).round(), "s")
    x = rng.normal(size=rows)
    shop = rng.choice(list("ab"), rows)
    return pd.DataFrame({"date": date, "x": x, "y": 2 * x + rng.normal(size=rows), "shop": shop})


@pytest.mark.parametrize("kind", ["irregular", "tied", "bursts"])
@pytest.mark.parametrize("window", ["12D", "100D", "700D"])
def test_windows_are_those_of_pandas(either, kind, window):
    data = sample(3000, kind)
    fits = steepest.fit_rolling("y ~ x", data, window, on="date", min_rows=4)
    indexed = data.set_index("date")
    rolling = indexed.x.rolling(window, min_periods=4)
    assert_array_equal(fits.n_rows, indexed.x.rolling(window).count())
    assert_allclose(fits.coef[:, 0], rolling.cov(indexed.y) / rolling.var(), rtol=1e-8)


@pytest.mark.parametrize("kind", ["irregular", "tied"])
@pytest.mark.parametrize("half_life", ["36h", "50D"])
def test_decay_is_that_of_pandas(either, kind, half_life):
    data = sample(3000, kind)
    fits = steepest.fit_rolling("y ~ x", data, half_life=half_life, on="date")
    products = data[["x", "y"]].assign(xx=data.x**2, xy=data.x * data.y)
    mean = products.ewm(halflife=half_life, times=data.date).mean()[5:]
    slope = (mean.xy - mean.x * mean.y) / (mean.xx - mean.x**2)
    assert_allclose(fits.coef[5:, 0], slope, rtol=1e-8)


def test_shuffled_groups_with_gaps_agree_with_statsmodels(either):
    data = sample(300, "tied").sample(frac=1, random_state=0).reset_index(drop=True)
    data["w"] = np.random.default_rng(1).uniform(0.5, 2, 300)
    data.loc[::17, "y"], data.loc[5::40, "date"] = np.nan, pd.NaT
    options = {"on": "date", "by": "shop", "weights": "w", "missing": "drop", "min_rows": 4}
    fits = steepest.fit_rolling("y ~ x", data, "40D", **options)
    forecasts = fits.predict(data, lag=1)
    assert np.isnan(fits.coef[5::40]).all() and np.isnan(forecasts[5::40]).all()
    for _, rows in data.dropna(subset="date").sort_values("date", kind="stable").groupby("shop"):
        for end in range(12, len(rows) - 1, 9):
            i, following, past = rows.index[end], rows.index[end + 1], rows.iloc[: end + 1]
            past = past[past.date > data.date[i] - pd.Timedelta("40D")]
            own = past.dropna()
            expected = sm.WLS(own.y, sm.add_constant(own.x), own.w).fit()
            assert_allclose([fits.intercept[i], *fits.coef[i]], expected.params, rtol=1e-9)
            assert_allclose([fits.stderr[i, 0], fits[i].stderr[0]], expected.bse["x"], rtol=1e-9)
            assert fits[i].n_dropped == len(past) - len(own)
            assert_allclose(forecasts[following], expected.params @ [1, data.x[following]])


@pytest.mark.parametrize("length", [{"window": 20}, {"half_life": 9}, {}])
@pytest.mark.parametrize("on", ["date", "number", "period", "label"])
def test_on_orders_the_rows_of_other_windows(length, on):
    data = sample(100)
    data["number"], data["period"] = np.arange(100) - 50.5, pd.period_range("2001", None, 100, "M")
    names = [f"t{i}" for i in range(100)]
    data["label"] = pd.Categorical(names, names, ordered=True)
    shuffled = data.sample(frac=1, random_state=0)
    fits = steepest.fit_rolling("y ~ x", shuffled, on=on, **length)
    assert_allclose(fits.coef, steepest.fit_rolling("y ~ x", data, **length).coef[shuffled.index])


def test_every_spelling_of_times_and_lengths():
    data = sample(60, "tied")
    days = data.date.to_numpy().astype("M8[D]")
    expected = steepest.fit_rolling(data.x, data.y, "14D", on=days).coef
    arrow = pa.Table.from_pandas(data).set_column(0, "date", pa.array(days))
    for table in (data, data.set_index(["shop", "date"]), arrow, pl.from_arrow(arrow)):
        assert_array_equal(steepest.fit_rolling("y ~ x", table, "14D", on="date").coef, expected)
    indexed = data.set_index("date")
    assert_array_equal(steepest.fit_rolling("y ~ x", indexed, "14D").coef, expected)
    assert_array_equal(steepest.fit_rolling(indexed.x, indexed.y, "14D").coef, expected)
    named = steepest.fit_rolling(data[["date", "x", "y"]], "y", "14D", on="date")
    assert_array_equal(named.coef, expected)
    units = [days.astype(f"M8[{unit}]") for unit in ("h", "10s", "ms", "ns")]
    for on in (*units, days.tolist(), list(data.date), days - days[0], pl.Series(units[2])):
        assert_array_equal(steepest.fit_rolling(data.x, data.y, "14D", on=on).coef, expected)
    texts = "2W", "14 days", "13.5d", "13D1ns", "1w 168h"
    deltas = dt.timedelta(14), np.timedelta64(2, "W"), pd.Timedelta(days=13, nanoseconds=1)
    for window in (*texts, *deltas, pd.offsets.Day(14)):
        assert_array_equal(steepest.fit_rolling(data.x, data.y, window, on=days).coef, expected)


def test_a_day_is_24_hours_when_the_clocks_change():
    times = pd.date_range("2024-10-25", periods=100, freq="h", tz="Europe/Paris")
    data = sample(100).assign(date=times)
    expected = data.rolling("1D", on="date").x.count()
    for table in (data, pl.from_pandas(data), pa.Table.from_pandas(data)):
        fits = steepest.fit_rolling("y ~ x", table, "1D", on="date")
        assert_array_equal(fits.n_rows, expected)
        assert pd.DataFrame(fits.table()).date.tolist() == times.tolist()


def test_lengths_for_times_as_far_apart_as_can_be(either):
    rng = np.random.default_rng(0)
    bounds = np.array([0, 0, 1, 3, 9000, 20_000])
    times = rng.integers(-(2**63) + 1, 2**63, bounds[-1])
    groups = np.repeat(np.arange(5), np.diff(bounds))
    times = times[np.lexsort([times, groups])]
    for oldest in (0, 2**55, 2**63 + 5, 2**64 - 1):
        lengths = backend().window_lengths(times, bounds, oldest)
        for i in range(0, len(times), 499):
            first = bounds[groups[i]]
            is_old = int(times[i]) - times[first:i].astype(object) > oldest
            assert lengths[i] == i + 1 - first - is_old.sum()


@pytest.mark.parametrize("window", ["20D", "400D"])
def test_a_spike_leaves_no_trace(either, window):
    data = sample(1000)
    spiked = data.copy()
    spiked.loc[100, ["x", "y"]] = 1e150, -1e140
    clean, fits = (steepest.fit_rolling("y ~ x", d, window, on="date") for d in (data, spiked))
    later = data.date >= data.date[100] + pd.Timedelta(window)
    assert_array_equal(fits.coef[later], clean.coef[later])


@pytest.mark.parametrize("halvings", [60, 1000, 1070, 1e5])
def test_a_long_gap_starts_the_decay_afresh(either, halvings):
    data = sample(500).astype({"date": "datetime64[s]"})
    data.loc[200:, "date"] += pd.Timedelta(days=1).as_unit("s") * int(5 * halvings)
    fits, fresh = (
        steepest.fit_rolling("y ~ x", rows, half_life="5D", on="date")
        for rows in (data, data[200:])
    )
    assert_allclose(fits.coef[201:], fresh.coef[1:], rtol=1e-9)
    assert_allclose(fits.stderr[203:], fresh.stderr[3:], rtol=1e-8)
    assert_allclose(fits[210].stderr, fresh.stderr[10], rtol=1e-8)


def test_errors_under_decay_follow_their_formula_and_cover(either):
    data, rng = sample(150), np.random.default_rng(1)
    Y = rng.normal(size=(150, 2000))
    fits = steepest.fit_rolling(data.x, Y[:, 0], half_life="4D", on=data.date)
    for i in (8, 70, 149):
        d = 0.5 ** ((data.date[i] - data.date[: i + 1]) / pd.Timedelta("4D")).to_numpy()
        A = sm.add_constant(data.x[: i + 1].to_numpy())
        to_coef = np.linalg.solve(A.T * d @ A, A.T * d)
        to_residuals = np.eye(i + 1) - A @ to_coef
        variance = d @ (to_residuals @ Y[: i + 1, 0]) ** 2 / (d @ to_residuals**2).sum()
        expected = np.sqrt(variance * to_coef[1] @ to_coef[1])
        assert_allclose([fits.stderr[i, 0], fits[i].stderr[0]], expected, rtol=1e-9)
    many = steepest.fit_rolling(data.x[:40], Y[:40], half_life="4D", on=data.date[:40])
    low, high = many.conf_int()[-1, :, 0].T
    assert 0.935 < np.mean((low < 0) & (high > 0)) < 0.97


@pytest.mark.parametrize("length", [{"window": "30D"}, {"half_life": "36h"}, {"window": 9}])
def test_saved_fits_keep_their_times(length):
    data = sample(80).sample(frac=1, random_state=0)
    data["date"] = data.date.dt.as_unit("ns").dt.tz_localize("Asia/Tokyo") + pd.Timedelta(1)
    data.loc[7, "date"] = pd.NaT
    fits = steepest.fit_rolling("y ~ x", data, on="date", by="shop", missing="drop", **length)
    fits.save(file := io.BytesIO())
    for again in (steepest.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(fits))):
        assert repr(again) == repr(fits)
        assert_array_equal(again.predict(data, lag=1), fits.predict(data, lag=1))
        assert pd.DataFrame(again.table()).date.tolist() == data.date.tolist()


@pytest.mark.parametrize("length", [{"window": "20D"}, {"half_life": "9D"}])
def test_targets_with_their_own_gaps(length):
    data = sample(90).sample(frac=1, random_state=0)
    data["z"] = (data.y - data.x).where(np.arange(90) % 5 > 0)
    options = {"on": data.date, "missing": "drop", **length}
    both = steepest.fit_rolling(data.x, data[["y", "z"]], **options)
    again = pickle.loads(pickle.dumps(both))
    for j, name in enumerate("yz"):
        assert_allclose(again.coef[:, j], steepest.fit_rolling(data.x, data[name], **options).coef)
    assert pd.DataFrame(again.table()).date.tolist() == 2 * data.date.tolist()


def test_the_heading_names_the_length_and_a_warning_the_thin_windows():
    data = sample(200)
    with pytest.warns(steepest.RankWarning, match="fewer than 2 rows"):
        assert "in windows of 2 days" in repr(steepest.fit_rolling("y ~ x", data, "48h", on="date"))
    fits = steepest.fit_rolling("y ~ x", data, half_life="1.5D", on="date")
    assert "with a half-life of 36 hours" in repr(fits)
    with pytest.raises(ValueError, match="another order"):
        fits.predict(data[::-1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"window": w}, "no fixed length") for w in ("3M", "1mo", "2 years", "5B", "1MS")),
        ({"half_life": np.timedelta64(1, "M")}, "no fixed length"),
        ({"window": pd.offsets.MonthEnd(2)}, "no fixed length"),
        *(({"window": w}, "above 0") for w in ("0D", "-1D", "60", "", dt.timedelta(-1))),
        ({"window": "3 fortnights"}, "unknown unit"),
        ({"window": np.timedelta64("NaT", "D")}, "with a unit"),
        ({"on": None}, "pass on="),
        ({"on": "x"}, "needs dates"),
        ({"on": "shop"}, "convert them to dates"),
        ({"on": "day"}, "names the column 'day'"),
        ({"on": ["date", "x"]}, "one column"),
        ({"on": np.array(["2020", "NaT"] * 5, "M8[D]")}, "missing value in row 1"),
    ],
)
def test_refusals(options, message):
    window = {} if "half_life" in options else {"window": "9D"}
    with pytest.raises(ValueError, match=message):
        steepest.fit_rolling("y ~ x", sample(10), **({"on": "date"} | window | options))


@pytest.mark.parametrize("length", [{"window": "900D"}, {"half_life": "20D"}])
@pytest.mark.parametrize("kind", ["terms", "nearly dependent"])
def test_hard_windows_agree_with_their_own_fits(length, kind):
    data = sample(700, "bursts")
    X, options = np.arange(700.0) + 1e4, {"degree": 3}
    if kind == "nearly dependent":
        X, options = np.column_stack([data.x, data.x + 1e-8 * np.sin(X)]), {}
    fits = steepest.fit_rolling(X, data.y, on=data.date, **length, **options)
    fitted = fits.predict(X)
    for i in range(300, 700, 57):
        assert_allclose(fitted[i], fits[i].predict(X[i : i + 1])[0], atol=1e-5)
        assert_allclose(fits.stderr[i], fits[i].stderr, rtol=1e-4)


def test_the_plot_runs_along_the_dates():
    from matplotlib.figure import Figure

    data = sample(50)
    fits = steepest.fit_rolling("y ~ x", data[::-1], "20D", on="date")
    (ax,) = steepest.plot.coefficients(fits, ax=Figure().subplots())
    assert ax.get_xlabel() == "date"
    assert_array_equal(ax.lines[0].get_xdata()[::2], data.date)
