"""Labels match by value, and come back in the type that they came in."""

import datetime as dt
import pickle
import tracemalloc
import uuid
from collections import namedtuple
from decimal import Decimal

import numpy as np
import pytest
from numpy.testing import assert_allclose

import steepest
from steepest import fit, fit_groups

pd, pl, pa = map(pytest.importorskip, ["pandas", "polars", "pyarrow"])

ROW = np.arange(24)
X, Y = np.sin(ROW), np.sin(ROW) * (ROW % 3) + ROW % 5
DAYS = pd.date_range("2024-03-01", periods=3, tz="Asia/Tokyo")
LEVELS = {
    "zoned": DAYS,
    "zoned nanoseconds": pd.to_datetime([1, 2, 3], utc=True).tz_convert("Asia/Tokyo"),
    "nanoseconds": pd.to_datetime([1, 2, 3]),
    "durations": pd.to_timedelta([-1, 2, 10**15]),
    "dates": [dt.date(2024, 3, day) for day in (1, 2, 3)],
    "clock": [dt.time(hour) for hour in (1, 9, 10)],
    "cut": pd.cut([1.0, 9.0, 11.0], [0, 2.5, 10, np.inf]),
    "intervals of days": pd.interval_range(DAYS[0], periods=3),
    "periods": pd.period_range("2024Q1", periods=3, freq="Q"),
    "decimals": [Decimal(text) for text in ("0.10", "2", "10.5")],
    "huge": [2**70, 2**70 + 1, 2**70 + 2],
    "uuids": [uuid.UUID(int=k) for k in range(3)],
    "mixed": [1, 2.5, "a"],
    "dates or text": [dt.date(2024, 3, 1), "later", "never"],
}


def frame_of(levels):
    return pd.DataFrame(
        {"x": X, "y": Y, "k": pd.Series(levels).iloc[ROW % 3].reset_index(drop=True)}
    )


@pytest.mark.parametrize("kind", LEVELS)
def test_labels_come_back_and_are_saved_in_their_type(kind, tmp_path):
    df, levels = frame_of(LEVELS[kind]), list(LEVELS[kind])
    fit_groups("y ~ x", df, by="k").save(tmp_path / "fits")
    fits = steepest.load(tmp_path / "fits")
    assert list(fits.keys) == levels
    assert_allclose([fits[level].coef for level in levels], fits.coef)
    merged = df.merge(pd.DataFrame(fits.table()), on="k", how="left", suffixes=("", " slope"))
    assert_allclose(merged["intercept"] + merged["x slope"] * X, fits.predict(df))

    absorbed, dummies = (
        pickle.loads(pickle.dumps(fit(f, df))) for f in ("y ~ x | k", "y ~ x + C(k)")
    )
    assert list(absorbed.effects["k"]["level"]) == levels
    assert len(dummies.feature_names) == 3
    assert_allclose(absorbed.predict(df[:2]), dummies.predict(df[:2]))


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_zoned_keys_join_back_in_polars(unit):
    df = pl.from_pandas(frame_of(DAYS)).cast({"k": pl.Datetime(unit, "Asia/Tokyo")})
    table = pl.DataFrame(fit_groups("y ~ x", df, by="k").table())
    assert df.join(table, on="k").height == 24
    gapped = df.with_columns(df["k"].shift(1))
    rolling = steepest.fit_rolling("y ~ x", gapped, by="k", missing="drop").table()
    assert pl.DataFrame(rolling)["k"].equals(gapped["k"])
    assert pa.table(rolling)["k"].to_pylist() == gapped["k"].to_list()
    assert "2024-03-01 00:00:00+09:00" in repr(rolling)


@pytest.mark.skipif(tuple(map(int, pl.__version__.split(".")[:2])) < (1, 34), reason="no export")
@pytest.mark.parametrize("zone", ["Asia/Tokyo", "+09:00", "-03:30"])
def test_zoned_keys_reach_polars_without_pyarrow(zone, monkeypatch):
    monkeypatch.setattr("steepest._inputs.times.find_spec", lambda name: None)
    table = fit_groups("y ~ x", frame_of(DAYS.tz_convert(zone)), by="k").table()
    assert pl.DataFrame(table)["k"].to_list() == list(DAYS)


def test_text_finds_a_time_on_the_clocks_of_its_zone():
    fits = fit_groups("y ~ x", frame_of(DAYS), by="k")
    for label in ("2024-03-02", "2024-03-01T15:00Z", DAYS[1].tz_convert("UTC")):
        assert_allclose(fits[label].coef, fits.coef[1])
    for label in (
        "2024-03-01 09:00",
        "2024-03-01 15:00",
        "2024-13-01",
        dt.datetime(2024, 3, 1, 15),
    ):
        assert label not in fits


@pytest.mark.parametrize("formula", ["y ~ x | k", "y ~ x + C(k)"])
def test_a_time_without_a_zone_is_no_instant(formula):
    with pytest.raises(ValueError, match="have no time zone"):
        fit(formula, frame_of(DAYS)).predict(frame_of(DAYS.tz_localize(None)), unseen="average")


@pytest.mark.parametrize("formula", ["y ~ x | k", "y ~ x + C(k)"])
def test_a_day_is_its_midnight(formula):
    days = LEVELS["dates"]
    tables = [frame_of(days), frame_of(pd.to_datetime(days)), pl.from_pandas(frame_of(days))]
    for model in (fit(formula, table) for table in tables):
        for table in tables:
            assert_allclose(model.predict(table), model.predict(tables[0]))


@pytest.mark.parametrize("holder", [list, pd.array, pl.Series, pa.array])
@pytest.mark.parametrize("start", [1_700_000_000_000_000_001, 2**63 + 1])
def test_arithmetic_rounds_no_integer(holder, start):
    kind = "UInt64" if start > 2**63 else "Int64"
    kinds = {pd.array: {"dtype": kind}, pl.Series: {"dtype": getattr(pl, kind)}}
    options = (kinds | {pa.array: {"type": kind.lower()}}).get(holder, {})
    n = holder([None, *(start + k % 6 for k in range(1, 24))], **options)
    table = {"n": n, "k": [None, *(1 + ROW[1:] % 6)], "x": X, "y": Y}
    for large, small in [
        ("C(n % 2)", "C(k % 2)"),
        ("C(n + 1)", "C(k)"),
        (f"I(n - {start})", "k"),
        (f"I(n == {start + 2})", "I(k == 3)"),
    ]:
        found, expected = (fit(f"y ~ x + {t}", table, missing="drop") for t in (large, small))
        assert_allclose(found.coef, expected.coef)


def test_lags_follow_any_labels_that_have_an_order():
    months = pd.period_range("2024-01", periods=24, freq="M")
    names = [f"month {k}" for k in ROW]
    df = pd.DataFrame({"x": X, "y": Y}).sample(frac=1, random_state=0)
    model = fit("y ~ x", df)
    expected = model.robust(df.sort_index(), lags=2).stderr
    for times in (months, months.to_timestamp().date, pd.Categorical(names, names, ordered=True)):
        assert_allclose(model.robust(df, lags=2, on=times[df.index]).stderr, expected)
    with pytest.raises(ValueError, match="whose order in time is unknown"):
        model.robust(df, lags=2, on=pd.Categorical(names))


def test_a_few_labels_are_found_among_many_in_any_order():
    names = [f"k{k}" for k in range(200)]
    rows = np.arange(600)
    for labels in (names * 3, pd.Categorical(names * 3, names[::-1]), rows % 200):
        model = fit(np.sin(rows), rows % 200, absorb=labels)
        for new in ([labels[7]], [labels[7], labels[150]], [labels[7], "other"]):
            expected = [np.nan if label == "other" else int(str(label).strip("k")) for label in new]
            assert_allclose(model.predict([0] * len(new), absorb=new, unseen="nan"), expected)


def test_a_decimal_finds_its_digits_and_its_value():
    decimals = frame_of(LEVELS["decimals"])
    for levels in (["0.10", "2", "10.5"], [0.1, 2, 10.5]):
        model = fit("y ~ x | k", frame_of(levels))
        assert_allclose(model.predict(decimals), model.predict(frame_of(levels)))


def test_arrow_labels():
    repeated = pa.DictionaryArray.from_arrays(ROW % 4, ["a", "b", "a", None])
    large = pa.array([2**62, 2**62 + 1, 2**62 + 2, None] * 6)
    null_index = pa.array(["a", "b", "a", None] * 6).dictionary_encode()
    for key, count in ((repeated, 2), (large, 3), (null_index, 2)):
        model = fit(X, Y, absorb=key, missing="drop")
        assert (len(model.effects["absorb0"]["level"]), model.n_dropped) == (count, 6)
        assert len(fit_groups(X, Y, by=key, missing="drop")) == count
        dummies = fit("y ~ x + C(k)", pa.table({"x": X, "y": Y, "k": key}), missing="drop")
        assert_allclose(dummies.coef[0], model.coef[0])


@pytest.mark.parametrize("holder", [list, pd.Series, pl.Series, pa.array])
def test_one_long_label_widens_no_other(holder):
    labels = holder([*map(str, range(5000)), "long" * 2500] * 2)
    x = np.sin(np.arange(len(labels)))
    tracemalloc.start()
    try:
        for result in (fit(x, x**2, absorb=labels), fit_groups(x, x**2, by=labels)):
            pickle.loads(pickle.dumps(result))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 20e6  # at one width they would take 200 MB


def test_a_level_of_a_pandas_index_is_a_key():
    df = frame_of(DAYS).assign(unit=ROW // 6)
    indexed = df.set_index(["unit", "k"])
    model, expected = fit("y ~ x | k", indexed), fit("y ~ x | k", df)
    assert_allclose(model.predict(indexed), expected.predict(df))
    assert_allclose(*(model.robust(t, cluster="unit").stderr for t in (indexed, df)))
    assert_allclose(*(fit_groups("y ~ x", t, by=["k"]).predict(t) for t in (indexed, df)))
    choices = (steepest.cross_validate("y ~ x", t, ridge=[1, 2], folds="k") for t in (indexed, df))
    assert_allclose(*(choice.errors for choice in choices))
    with pytest.raises(ValueError, match="X has 'x', 'y', 'unit'"):
        fit(indexed, "y", absorb="firm")


@pytest.mark.parametrize("frame", [dict, pa.table])
def test_a_key_that_is_a_column_without_a_name_is_no_feature(frame):
    table = frame({"x": X, "y": Y, "k": ROW % 3})
    assert fit(table, "y", absorb=table["k"]).feature_names == ("x",)


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ x + z + k", "y ~ x + z | k"])
def test_named_tuples_are_read_by_name(formula):
    df = frame_of(list("abc")).assign(z=np.cos(ROW))
    Row = namedtuple("Row", ["z", "k", "x"])
    rows = [Row(row.z, row.k, row.x) for row in df.itertuples()]
    for result in (fit(formula, df), fit_groups("y ~ x + z", df, by="k")):
        assert_allclose(result.predict(rows), result.predict(df))
        assert_allclose(result.predict(rows[4]), result.predict(df)[4])


@pytest.mark.parametrize("form", ["{} yrs", "{}kg", "{}.5 m²", "\u2212{}", "\u2013{}.5", "{}.00-"])
def test_numbers_in_text_are_no_category(form):
    table = {"age": [form.format(18 + k % 50) for k in range(200)], "y": np.arange(200.0)}
    with pytest.raises(TypeError, match="numbers stored as text"):
        fit(table, "y")
    assert len(fit("y ~ C(age)", table).feature_names) == 49


@pytest.mark.parametrize(
    "levels",
    [
        ["36 months", "60 months"],
        [f"{row}{seat}" for row in range(9) for seat in "ABC"],
        [f"{age}-{age + 4} yrs" for age in range(0, 100, 5)],
        [f"{k}th" for k in range(4, 21)],
    ],
)
def test_labels_with_digits_stay_a_category(levels):
    table = {"k": levels * 4, "y": np.arange(4.0 * len(levels))}
    assert len(fit(table, "y").feature_names) == len(levels) - 1
