"""Records, masks, xarray, indexes of many types, and integers too large for float64."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import steepest
from steepest import Accumulator, fit
from steepest._inputs.input_table import read_table

pytestmark = pytest.mark.usefixtures("backend")

BIG = 2**53
x = pd.Series([1.0, 2, 3, 4])


def streamed(X, y, weights=None, **settings):
    return Accumulator(**settings).update(X, y, weights).fit()


each_route = pytest.mark.parametrize("route", [fit, streamed])


@each_route
@pytest.mark.parametrize("X", [{"x": x}, {"z": [0, 1, 0, 0], "x": x}, x.to_xarray()])
def test_indexes_must_agree_in_any_container(route, X):
    backwards = (2 * x).sort_values(ascending=False)
    with pytest.raises(ValueError, match=r"indexes of X.* and y disagree"):
        route(X, backwards)
    with pytest.raises(ValueError, match=r"indexes of X.* and weights disagree"):
        route(X, [2, 4, 6, 8], weights=backwards)
    assert_allclose(route(X, 2 * x).coef[-1], 2)


NULLABLE = pd.Index([5, 6, 7, 8], dtype="Int64")
TEXT = ["a", "b", None, "d"]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (pd.RangeIndex(5, 9), NULLABLE),
        (NULLABLE.astype("int64[pyarrow]"), NULLABLE),
        (pd.Index(TEXT, dtype="string"), pd.Index(TEXT, dtype=object)),
        (pd.CategoricalIndex(TEXT), pd.CategoricalIndex(TEXT, [*"dcba"])),
        [pd.MultiIndex.from_arrays([TEXT, level]) for level in (NULLABLE, [5, 6, 7, 8])],
    ],
)
def test_equal_indexes_may_differ_in_type(ours, theirs):
    assert_allclose(fit(x.set_axis(ours), 2 * x.set_axis(theirs)).coef, [2])
    with pytest.raises(ValueError, match="disagree"):
        fit(x.set_axis(ours), x.set_axis(theirs[::-1]))


@each_route
def test_a_list_of_dicts(route):
    rows = [{"x": k, "g": g} for k, g in enumerate("abab")] + [{"g": "b", "x": 9}, {"g": "a"}]
    model = route(rows, [0, 7, 4, 11, 23, -99], missing="drop")
    assert (model.feature_names, model.n_dropped) == (("x", "g[b]"), 1)
    assert_allclose(model.predict([{"g": "b", "x": 10}, {"x": 1, "g": "a"}]), [25, 2])
    with pytest.raises(TypeError, match="row 1 is a list"):
        route([rows[0], [1, "a"]], [1, 2])


@each_route
@pytest.mark.parametrize("kind", ["f8", "f4", "i8", "O"])
def test_masked_values_are_missing(route, kind):
    X, y, weights = (
        np.ma.masked_equal(np.array(values), 99).astype(kind)
        for values in ([99, 1, 2, 3, 4, 5, 6], [0, 99, 0, 6, 8, 10, 12], [1, 1, 99, 1, 1, 1, 1])
    )
    for held in (X, {"x": X}):
        model = route(held, y, weights=weights, missing="drop")
        assert model.n_dropped == 3
        assert_allclose(model.predict(held), [np.nan, 2, 4, 6, 8, 10, 12])
    assert X.data[0] == 99


@each_route
def test_xarray(route, rng):
    X = xr.DataArray(rng.normal(size=(9, 2)), dims=["time", "feature"])
    y = X[:, 0] + 3 * X[:, 1]
    assert_allclose(route(X, y, weights=y**2).predict(X), y)
    assert_allclose(steepest.zscore_normalize_features(X)[1], X.mean("time"))
    named = X.assign_coords(feature=["a", "b"])
    model = route(named, y)
    assert model.feature_names == ("a", "b")
    assert_allclose(model.predict(named[:, ::-1]), y)
    assert_allclose(model.predict(named.to_dataset("feature")), y)


IDS = [BIG + 1, None, BIG + 2, BIG]
WITH_A_GAP = {
    "dict": {"id": IDS},
    "records": [{"id": value} for value in IDS],
    "masked": np.ma.masked_equal([value or 0 for value in IDS], 0),
    "Int64": pd.DataFrame({"id": pd.array(IDS, "Int64")}),
    "int64[pyarrow]": pd.DataFrame({"id": pd.array(IDS, "int64[pyarrow]")}),
    "polars": pl.DataFrame({"id": IDS}),
    "arrow": pa.table({"id": IDS}),
    "arrow uint64": pa.table({"id": pa.array(IDS, pa.uint64())}),
}


@pytest.mark.parametrize("form", WITH_A_GAP)
def test_large_integers_are_numbers_or_exact_levels(form):
    X, y = WITH_A_GAP[form], [1, np.nan, 2, 0]
    by_level = fit(
        pd.DataFrame({"id": pd.Categorical(BIG + np.arange(3))}), [0, 1, 2], missing="drop"
    )
    assert_allclose(by_level.predict(X), y, atol=1e-12)
    by_number = fit({"id": [0, BIG]}, [0, 1], missing="drop")
    assert_allclose(by_number.predict(X), [1, np.nan, 1, 1])


def test_a_short_frame_keeps_large_levels_apart():
    frame = pd.DataFrame({"id": BIG + np.arange(6) % 3, "x": [0.0, 0, 0, 1, 2, 4]})
    y = 10 * (np.arange(6) % 3) + frame["x"].to_numpy() + 1
    model = fit(frame.astype({"id": "category"}), y)
    for held in (frame, frame.to_dict("list"), frame.astype(np.uint64).to_numpy()):
        assert_allclose(model.predict(held), y)


@pytest.mark.skipif(pd.__version__ < "3", reason="before, drop itself copies")
@pytest.mark.parametrize("dropped", [[], ["y"], ["a"], ["b", "c"]])
def test_a_frame_less_a_column_is_read_in_place(rng, dropped):
    whole = pd.DataFrame(rng.normal(size=(10_000, 5)), columns=[*"abycd"])
    frame = whole.drop(columns=dropped)
    table = read_table(frame)
    columns = table.select(range(table.width)).columns()
    assert all(map(np.shares_memory, columns, (frame[name].to_numpy() for name in frame)))
    assert (table.unread is None) or dropped  # one array stays one part


@each_route
def test_booleans_in_records_are_dummies(route):
    rows = [{"x": i, "flag": i % 3 == 0} for i in range(9)]
    model = route(rows, np.arange(9.0) ** 3, degree=2)
    assert model.feature_names == ("x", "flag", "x^2", "x*flag")
