"""A column of X that serves as a key or as weights, given by its name or as itself."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import steepest

FRAMES = [pd.DataFrame, pl.DataFrame]


@pytest.fixture
def columns(rng):
    shop, x = np.arange(60) % 3, rng.uniform(1, 4, 60)
    return {"x": x, "shop": shop, "y": (1 + shop) * x + rng.normal(size=60)}


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("labels", [[0, 1, 2], ["a", "b", "c"]])
def test_a_key_passed_as_a_column_is_no_feature(columns, frame, labels):
    df = frame(columns | {"shop": np.array(labels)[columns["shop"]]})
    x, shop, y = columns.values()
    fits = steepest.fit_groups(df, "y", by=df["shop"])
    slopes = [np.polyfit(x[shop == j], y[shop == j], 1)[:1] for j in range(3)]
    assert_allclose(fits.coef, slopes)
    assert fits.predict(df).shape == (60,)
    assert steepest.fit_rolling(df, "y", 5, by=[df["shop"]]).feature_names == ("x",)
    assert steepest.fit("y ~ .", df, absorb=df[["shop"]]).feature_names == ("x",)
    model = steepest.fit(df[["x", "shop"]], y, absorb=df["shop"])
    assert_array_equal(model.predict(df), steepest.fit(df, "y", absorb="shop").predict(df))


def test_a_key_passed_as_a_table_is_no_feature(columns):
    table = pa.table(columns)
    assert steepest.fit(table, "y", absorb=table.select(["shop"])).feature_names == ("x",)
    assert steepest.fit(columns, "y", absorb={"shop": columns["shop"]}).feature_names == ("x",)


@pytest.mark.parametrize("frame", FRAMES)
def test_a_key_that_only_shares_a_name_leaves_the_feature(columns, frame):
    df = frame(columns)
    assert steepest.fit_groups(df, "y", by=df["x"] // 2).feature_names == ("x", "shop")


def test_folds_take_their_column_from_the_features(columns):
    df = pd.DataFrame(columns)
    assert steepest.cross_validate(df, "y", folds="shop").model.feature_names == ("x",)
    assert steepest.cross_validate(df, "y", folds=df["shop"]).model.feature_names == ("x",)


@pytest.mark.parametrize("frame", [*FRAMES, dict])
def test_an_interval_takes_weights_by_name(columns, frame):
    weights = 1.0 + columns["shop"]
    df = frame(columns | {"w": weights})
    model = steepest.fit("y ~ x", df, weights="w")
    by_name = model.predict_interval(df, weights="w")
    assert_array_equal(by_name, model.predict_interval(df, weights=weights))


def test_a_lazy_table_is_not_blamed_on_its_key(columns):
    df = pl.DataFrame(columns)
    with pytest.raises(ValueError, match="absorb needs every row at once"):
        steepest.fit(df.lazy(), "y", absorb=df["shop"])
