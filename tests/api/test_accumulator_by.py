"""Fits by group from chunks, against `fit_groups` in memory and against numpy."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import steepest
from steepest import Accumulator, RankWarning

pytestmark = [
    pytest.mark.usefixtures("backend"),
    pytest.mark.filterwarnings("ignore::steepest.RankWarning"),
]


def sales(rows=900, keys=40):
    """Keys of very different sizes, of which the smallest are singular."""
    rng = np.random.default_rng(rows)
    table = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["a", "b", "c"])
    table["shop"] = (keys * rng.random(rows) ** 5).astype(int)
    table["region"] = rng.choice(["north", "south"], rows)
    table["town"] = np.where(np.arange(rows) < rows / 2, "r", rng.choice(["p", "q", "r"], rows))
    table["w"] = rng.integers(0, 4, rows) / 2
    table["twice"] = 2 * table.a
    table["size"] = table.shop * 0.1
    table["y"] = table.a * table.shop + table.b**2 + rng.normal(size=rows)
    table["z"] = rng.normal(size=rows)
    return table


def streamed(table, pieces, y=None, weights=None, **settings):
    stream = Accumulator(**settings)
    for rows in np.array_split(np.arange(len(table)), pieces):
        stream.update(table.iloc[rows], y, weights)
    return stream


def assert_same(got, expected, rtol=1e-8):
    assert_array_equal(got.keys, expected.keys)
    assert got.feature_names == expected.feature_names
    assert_array_equal(got.n_rows, expected.n_rows)
    assert_array_equal(got.rank, expected.rank)
    for name in "coef", "intercept", "r2", "stderr":
        ours, theirs = getattr(got, name), getattr(expected, name)
        assert_allclose(ours, theirs, rtol=rtol, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("ridge", [0, 0.5])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    "formula",
    [
        "y ~ a + b + c",
        "y ~ 1",
        "y ~ 0 + a + b",
        "y ~ a + size",
        "y ~ a + twice + b",
        "y ~ a + town",
        "y ~ 0 + town + a",
        "y ~ a * town",
        "y ~ a * b + I(a**2)",
        "y ~ a * b + twice",
        "y ~ a * size",
        "y + z ~ a + b",
    ],
)
def test_chunks_give_the_fits_of_all_the_rows(formula, weights, ridge):
    table = sales()
    expected = steepest.fit_groups(formula, table, by="shop", weights=weights, ridge=ridge)
    got = streamed(table, 7, weights=weights, formula=formula, by="shop").fit(ridge)
    assert_same(got, expected)
    assert_allclose(got.predict(table), expected.predict(table), rtol=1e-8, atol=1e-9)
    assert_allclose(got[0].stderr, expected[0].stderr, rtol=1e-8)
    assert_allclose(got[0].predict(table), expected[0].predict(table), rtol=1e-8, atol=1e-9)


def test_a_large_offset_costs_no_digits():
    rng = np.random.default_rng(0)
    key, x = rng.integers(0, 5, 4000), rng.integers(-99, 99, (4000, 2)).astype(float)
    y = x @ [1.5, -2] + rng.normal(size=4000)
    table = pd.DataFrame({"k": key, "t": x[:, 0] + 1e12 * (key + 1), "u": x[:, 1], "y": y})
    fits = streamed(table, 23, "y", by="k").fit()
    for k in range(5):
        own = np.column_stack([x, np.ones(4000)])[key == k]
        assert_allclose(
            fits.coef[k], np.linalg.lstsq(own, y[key == k], rcond=None)[0][:2], rtol=1e-13
        )


@pytest.mark.parametrize("formula", ["y ~ t + I(t**2) + I(t**3)", "y ~ t * b", "y ~ t * town"])
def test_terms_keep_their_digits_in_keys_that_lie_far_apart(formula):
    table = sales(600, 4).sort_values("a")
    table["t"] = table.a + 1e8 * table.shop
    stream = pickle.loads(pickle.dumps(streamed(table[:300], 9, formula=formula, by="shop")))
    got = stream.merge(streamed(table[300:], 40, formula=formula, by="shop")).fit()
    expected = steepest.fit_groups(formula, table, by="shop")
    assert_same(got, expected)
    assert_allclose(got.predict(table), expected.predict(table), atol=1e-11)


def test_a_term_that_is_zero_in_a_key_stays_so_as_its_variables_change():
    table = sales()
    table["a"], table["b"] = (table.a + 3) * (table.c > 0), (table.b + 5) * (table.c < 0)
    got = streamed(table, 60, formula="y ~ a * b", by="shop").fit()
    assert_same(got, steepest.fit_groups("y ~ a * b", table, by="shop"))


def test_levels_of_one_row_leave_open_what_they_do_in_memory():
    rng = np.random.default_rng(1)
    table = pd.DataFrame(rng.normal(size=(20_000, 2)), columns=["x", "y"])
    table["k"], table["g"] = rng.integers(0, 2000, 20_000), rng.choice(list("pqrs"), 20_000)
    got = streamed(table, 10, formula="y ~ x * g", by="k").fit()
    expected = steepest.fit_groups("y ~ x * g", table, by="k")
    assert_array_equal(got.rank, expected.rank)
    assert_allclose(got.coef, expected.coef, rtol=1e-7, atol=1e-9)


def test_a_ridge_gives_a_far_constant_no_slope():
    table = sales(200, 3)
    table["t"] = 2.0**20 + 2.5 + table.shop
    formula = "y ~ t + I(t**2) + a * town"
    got = streamed(table, 5, formula=formula, by="shop").fit(2)
    assert_same(got, steepest.fit_groups(formula, table, by="shop", ridge=2))


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_extreme_columns_and_weights(scale):
    table = sales(200, 3)[["a", "b", "w", "y", "shop"]]
    expected = steepest.fit_groups(table, "y", by="shop", weights="w")
    heavy = table.assign(w=table.w * np.where(table.shop == 1, scale, 1))
    assert_same(streamed(heavy, 3, "y", "w", by="shop").fit(), expected)
    fits = streamed(table.assign(a=table.a * scale), 3, "y", "w", by="shop").fit()
    assert_allclose(fits.coef * [scale, 1], expected.coef, rtol=1e-10)


def test_several_keys_with_gaps_merge_in_any_order_of_columns():
    table = sales()[["a", "b", "y", "shop", "region"]].astype({"shop": float})
    table.loc[::11, "a"] = table.loc[::37, "shop"] = np.nan
    table.loc[table.shop == 7, "y"] = np.nan
    settings = {"by": ["region", "shop"], "missing": "drop", "degree": 2}
    first = streamed(table[:500], 4, "y", **settings)
    first.merge(streamed(table[500:].iloc[:, ::-1], 50, "y", **settings))
    got = first.fit(min_rows=12)
    expected = steepest.fit_groups(table, "y", min_rows=12, **settings)
    assert_same(got, expected)
    assert got["south", 0].n_dropped == expected["south", 0].n_dropped > 0
    assert (first.n_rows, first.n_dropped) == (len(table.dropna()), 900 - len(table.dropna()))


def test_a_categorical_key_keeps_its_order():
    table = sales()[["a", "y", "town"]].astype({"town": pd.CategoricalDtype(["r", "x", "p", "q"])})
    fits = streamed(table, 4, "y", by="town").fit()
    assert fits.keys.tolist() == ["r", "p", "q"]
    assert_same(fits, steepest.fit_groups(table, "y", by="town"))


def test_a_small_chunk_leaves_many_keys_alone():
    many = {"k": np.arange(5000), "x": np.zeros(5000), "y": np.zeros(5000)}
    stream = Accumulator(by="k").update(many, "y")
    (large,) = stream._state.layers
    for k in range(40):
        stream.update({"k": [k], "x": [1.0], "y": [2.0 * k]}, "y")
    assert stream._state.layers[0] is large
    assert len(stream._state.layers) < 6
    with pytest.warns(RankWarning):
        fits = stream.fit()
    assert_allclose(fits.coef[:40, 0], 2.0 * np.arange(40), atol=1e-14)
    assert np.isnan(fits.coef[40:]).all()


@pytest.mark.parametrize(
    "chunk", [{"x": [np.nan]}, {"x": ["text"]}, {"k": [None]}, {"y": [np.inf]}]
)
def test_a_rejected_chunk_leaves_no_trace(chunk):
    stream = Accumulator(by="k").update({"k": [1, 2, 3], "x": [0, 1, 2], "y": [1, 2, 4]}, "y")
    with pytest.raises((ValueError, TypeError), match=r"row 0|one type"):
        stream.update({"k": [1], "x": [1.0], "y": [1.0]} | chunk, "y")
    assert repr(stream) == "Accumulator(by='k', rows=3)"


def test_what_groups_do_not_take_is_refused():
    stream = streamed(sales(), 1, formula="y ~ a", by="shop")
    for options in {"lasso": 1}, {"bounds": (0, 1)}, {"ridge": 1, "standardize": True}:
        with pytest.raises(ValueError, match="no lasso, bounds or standardize"):
            stream.fit(**options)
    with pytest.raises(ValueError, match="differ in by"):
        stream.merge(Accumulator(formula="y ~ a"))
    with pytest.raises(TypeError, match="by must be a column's name"):
        Accumulator(by=np.arange(3))
    with pytest.raises(ValueError, match="no rows to fit yet"):
        Accumulator(by="shop").update(sales()[["a", "y", "shop"]][:0], "y").fit()


def test_a_lazy_source_gives_the_fits_and_the_warning_of_its_table():
    table = pl.DataFrame(sales().to_dict("list"))
    found = []
    for rows in table, table.lazy(), iter(table.iter_slices(100)):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            fits = steepest.fit_groups("y ~ a + town", rows, by=["shop", "region"], weights="w")
        found.append((fits, [str(each.message) for each in caught]))
    for fits, messages in found[1:]:
        assert_same(fits, found[0][0])
        assert messages == found[0][1] != []
