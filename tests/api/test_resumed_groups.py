"""An accumulator with keys is saved and resumed, and Dask fits groups, for every kind of label."""

import datetime as dt
import decimal
import io
import json
import pickle
import uuid

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import steepest
import steepest.dask
from tests.api.test_edited_files import HEADER, members_of, with_array, works_or_is_refused
from tests.api.test_group_keys import LEVELS

LABELS = {kind: pd.Series(levels) for kind, levels in LEVELS.items()} | {
    "unsigned": pd.Series([1, 2**63, 2**64 - 1], dtype="uint64"),
    "float32": pd.Series([0.1, 0.2, 0.3], dtype="float32"),
    "huge": pd.Series([1, 2**70, 2**70 + 1]),
    "bytes": pd.Series([b"", b"a", b"\xff"]),
    "decimals": pd.Series(map(decimal.Decimal, ["0.10", "2", "10"])),
    "uuids": pd.Series([uuid.UUID(int=i) for i in range(3)]),
    "hours": pd.Series([dt.time(hour) for hour in range(3)]),
    "mixed": pd.Series([1, 2.5, "a"]),
    "repeated hour": pd.Series(pd.date_range("2024-10-27", periods=5, freq="h", tz="Europe/Paris")),
    "periods": pd.Series(pd.period_range("2024-11", periods=3, freq="M")),
    "intervals": pd.Series(pd.cut([1, 5, 20], [0, 2, 10, 30, 40])),
    "declared": pd.Series(pd.Categorical(["low", "mid", "high"], ["low", "no", "mid", "high"])),
}


def reloaded(thing):
    thing.save(file := io.BytesIO())
    return steepest.load(io.BytesIO(file.getvalue()))


def unpickled(thing):
    return pickle.loads(pickle.dumps(thing))


def table_of(labels, rng):
    """The first key comes only in the second half. Key i has the slope i."""
    codes = np.r_[rng.integers(1, len(labels), 40), rng.integers(len(labels), size=60)]
    x = rng.normal(size=100)
    y = codes * x + rng.normal(size=100) / 100
    return pd.DataFrame({"key": labels[codes].reset_index(drop=True), "x": x, "y": y})


def assert_same_fits(ours, theirs):
    assert ours.key_names == theirs.key_names
    assert ours.keys.dtype == theirs.keys.dtype
    assert list(map(repr, ours)) == list(map(repr, theirs))
    assert_array_equal(ours.n_rows, theirs.n_rows)
    for name in "coef", "intercept", "stderr":
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("keep", [reloaded, unpickled])
@pytest.mark.parametrize("kind", LABELS)
def test_every_kind_of_label_is_resumed(kind, keep, rng):
    table = table_of(LABELS[kind], rng)
    table.loc[3, "y"] = np.nan
    stream = steepest.Accumulator(by="key", missing="drop")
    for rows in slice(0), slice(3, 4), slice(3), slice(4, 40), slice(40, None):
        stream = keep(stream.update(table[rows], "y"))
    fits = stream.fit()
    assert_same_fits(fits, steepest.fit_groups(table, "y", by="key", missing="drop"))
    assert_allclose(fits.coef[:, 0], np.arange(len(LABELS[kind])), atol=0.03)
    assert fits[table.key[3]].n_dropped == stream.n_dropped == 1


def test_saving_loses_no_bit(rng):
    table = table_of(LABELS["text"], rng).assign(half=np.arange(100) % 2, w=rng.random(100))
    stream = steepest.Accumulator(formula="y ~ x + I(x^2)", by=["key", "half"])
    stream.update(table, weights="w").update(table[:3], weights="w")
    with pytest.warns(steepest.RankWarning):
        ours, theirs = (each.fit(min_rows=8) for each in (stream, reloaded(stream)))
    assert_array_equal(ours.coef, theirs.coef)
    assert_array_equal(ours.stderr, theirs.stderr)
    assert repr(reloaded(stream)) == repr(stream)


def edit_header(members, change):
    change(header := json.loads(members[HEADER]))
    return {HEADER: json.dumps(header)}


def set_levels(field, levels):
    return lambda members: edit_header(members, lambda h: h[field][0].update(levels=levels))


def set_field(**fields):
    return lambda members: edit_header(members, lambda header: header.update(fields))


def set_array(name, values):
    return lambda members: with_array(f"{name}.npy", np.array(values, float))


@pytest.mark.parametrize(
    "edit",
    [
        set_levels("keys", ["low", "low", "high"]),
        set_levels("keys", ["low", "mid"]),
        set_levels("orders", ["low", "mid"]),
        set_levels("orders", ["low", "mid", "high", "low"]),
        set_field(by=["x"]),
        set_field(by=[]),
        set_field(rows=99),
        set_field(orders=[]),
        set_array("bounds", [0, 4, 2, 6]),
        set_array("bounds", [0, 2, 4, 7]),
        set_array("key_rows", [0, 50, 50]),
        set_array("heaviest", [1, 1, 1e9]),
    ],
)
def test_fields_that_disagree_are_refused(edit, rng, tmp_path):
    table, path = table_of(LABELS["declared"], rng), tmp_path / "edited"
    members = members_of(steepest.Accumulator(by="key").update(table, "y"), path)
    assert not works_or_is_refused(members | edit(members), (table, "y"), path)


def test_dask_takes_the_keys_in_each_form(rng):
    table = table_of(LABELS["integers"], rng).assign(half=np.arange(100) % 2)
    frame = dd.from_pandas(table, npartitions=3)
    expected = steepest.fit_groups("y ~ x", table, by="key")
    for X, y, by in [
        ("y ~ x", frame, "key"),
        ("y ~ x", frame, frame.key),
        ("y ~ x", frame, table.key),
        ("y ~ x", frame.set_index("key"), "key"),
        ("y ~ x", dd.concat([frame[frame.x > 9], frame]), ["key"]),
        (frame[["key", "x", "y"]], "y", "key"),
        (frame[["key", "x"]], frame.y, frame.key),
    ]:
        assert_same_fits(steepest.dask.fit_groups(X, y, by), expected)
    expected = steepest.fit_groups("y ~ x", table, by=["key", "half"])
    for by in ["key", "half"], frame[["key", "half"]]:
        assert_same_fits(steepest.dask.fit_groups("y ~ x", frame, by), expected)
    x, y, key = (table[name].to_numpy() for name in ("x", "y", "key"))
    expected = steepest.fit_groups(x, y, key, ridge=2)
    for by in da.from_array(key, 17), key, key.tolist():
        assert_same_fits(steepest.dask.fit_groups(da.from_array(x, 30), y, by, ridge=2), expected)


def test_dask_refuses_bad_keys(rng):
    frame = dd.from_pandas(table_of(LABELS["integers"], rng), npartitions=3)
    for by, error, cause in [
        (None, TypeError, "column's name"),
        ([frame.key, frame.key], TypeError, "one frame"),
        ("shop", ValueError, "shop"),
        (["key", "key"], ValueError, "key"),
        (np.arange(7), ValueError, "100 rows, but by has 7"),
    ]:
        with pytest.raises(error, match=cause):
            steepest.dask.fit_groups("y ~ x", frame, by)


def test_groups_between_workers(rng):
    from distributed import Client

    table = table_of(LABELS["repeated hour"], rng).assign(g=rng.choice(["a", "b"], 100))
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with Client(
        processes=False, protocol="tcp://", n_workers=2, scheduler_kwargs=scheduler, **local
    ):
        fits = steepest.dask.fit_groups("y ~ x * g", dd.from_pandas(table, npartitions=9), "key")
    assert_same_fits(fits, steepest.fit_groups("y ~ x * g", table, "key"))
