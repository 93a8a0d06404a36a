"""Columns that are no features, and rows that one target costs another, on every route."""

import io

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest

import steepest
import steepest.dask


def lazily(value):
    return dd.from_pandas(value, npartitions=3) if hasattr(value, "iloc") else value


def streamed(X, y, weights=None, **options):
    formula, X, y = (X, y, None) if isinstance(X, str) else (None, X, y)
    stream = steepest.Accumulator(formula=formula, **options)
    for rows in (slice(0, 1), slice(1, 20), slice(20, None)):
        stream.update(*(a[rows] if hasattr(a, "shape") else a for a in (X, y, weights)))
    return stream.fit()


def in_dask(call, X, y, **options):
    return call(lazily(X), lazily(y), **{name: lazily(value) for name, value in options.items()})


ROUTES = {
    "fit": steepest.fit,
    "stream": streamed,
    "dask": lambda *data, **options: in_dask(steepest.dask.fit, *data, **options),
    "folds": lambda *data, **options: steepest.cross_validate(*data, ridge=[1], **options).model,
    "dask folds": lambda *data, **options: (
        in_dask(steepest.dask.cross_validate, *data, ridge=[1], **options).model
    ),
    "groups": lambda *data, **options: steepest.fit_groups(*data, by=np.arange(60) % 2, **options),
    "rolling": lambda *data, **options: steepest.fit_rolling(*data, window=30, **options),
}


@pytest.fixture(params=ROUTES)
def fit(request):
    return ROUTES[request.param]


@pytest.fixture
def df():
    return pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (60, 3)), columns=["x", "w", "y"])


def test_the_column_of_the_weights_is_no_feature(fit, df):
    for data in [(df, "y"), (df[["x", "w"]], df.y), ("y ~ .", df)]:
        assert fit(*data, weights=df["w"]).feature_names == ("x",)
    assert fit("y ~ x + w", df, weights=df["w"]).feature_names == ("x", "w")
    assert fit(df, "y", weights=1 / df["w"]).feature_names == ("x", "w")


@pytest.mark.parametrize("route", ["folds", "dask folds"])
def test_the_column_of_the_folds_is_no_feature(route, df):
    df["fold"] = np.arange(60) % 3
    for data in [(df, "y"), ("y ~ .", df)]:
        assert ROUTES[route](*data, folds=df["fold"]).feature_names == ("x", "w")


def test_the_target_is_no_feature_however_it_is_given(fit, df):
    for y in (df.y.to_numpy(), df.y.rename("t"), np.c_[df.x * df.w, df.y]):
        with pytest.raises(ValueError, match="column 'y' of X is y itself"):
            fit(df, y)
    with pytest.warns(UserWarning, match="column 'y' of X has the name of y"):
        fit(df, np.log(df.y))


def test_positions_are_no_names(df):
    assert steepest.fit(pd.DataFrame(df.to_numpy()), np.log(df.y).rename(0)).coef.shape == (3,)


def test_row_numbers_are_a_feature_only_by_name(fit, df):
    df = pd.read_csv(io.StringIO(df.to_csv()))
    for data in [(df, "y"), (df.drop(columns="y"), df.y), ("y ~ .", df)]:
        with pytest.raises(ValueError, match="'Unnamed: 0' holds the row numbers"):
            fit(*data)
    assert fit("y ~ . - `Unnamed: 0`", df).feature_names == ("x", "w")
    assert fit("y ~ `Unnamed: 0` + .", df).feature_names == ("Unnamed: 0", "x", "w")
    assert fit(df, "y", terms=["Unnamed: 0"]).feature_names == ("Unnamed: 0",)


def test_row_numbers_in_polars_and_arrow(df):
    shuffled = df.sample(frac=0.9, random_state=0)
    file = shuffled.to_csv().encode()
    for table in (pl.read_csv(file), pyarrow.csv.read_csv(io.BytesIO(file)), pa.table(shuffled)):
        for data in [(table, "y"), ("y ~ .", table)]:
            with pytest.raises(ValueError, match="holds the row numbers"):
                steepest.fit(*data)
    for values in (df.x, np.arange(60) % 4):
        assert steepest.fit({"": values, "y": df.y}, "y").feature_names == ("",)


@pytest.mark.parametrize("route", [name for name in ROUTES if name != "rolling"])
def test_targets_with_different_gaps_are_warned_of(route, df):
    """A rolling fit gives each target its own rows, and so loses none."""
    fit = ROUTES[route]
    df.loc[[3, 30], ["w", "y"]] = np.nan
    df.loc[4, ["x", "y"]] = np.nan
    fit("w + y ~ x", df, missing="drop")  # no target loses a row that it could have used
    df.loc[[5, 25], "y"] = df.loc[45, "w"] = np.nan
    with pytest.warns(UserWarning, match="left out 3 rows for every target.*'y' lacks 5.*targets"):
        fit("w + y ~ x", df, missing="drop")


def test_a_target_without_values_is_named(fit, df):
    df["y"] = np.nan
    several = [] if fit is ROUTES["rolling"] else [(df, ["w", "y"])]  # which fits the other
    for data in [(df, "y"), *several, (df[["x"]], df.y), ("y ~ x", df)]:
        with pytest.raises(ValueError, match="the target 'y' is empty"):
            fit(*data, missing="drop")
        with pytest.raises(ValueError, match="'y'"):
            fit(*data)


@pytest.mark.parametrize("kind", [pl.DataFrame, pa.table, dict])
def test_every_kind_of_table_gives_up_the_column_of_the_weights(df, kind):
    table = kind(df.to_dict("list"))
    assert steepest.fit(table, "y", weights=table["w"]).feature_names == ("x",)


def test_levels_that_print_alike_are_warned_of(df):
    df["town"] = np.resize(["S\u00e3o", "Sa\u0303o", "Ayr"], len(df))
    with pytest.warns(UserWarning, match="differ only in case, spaces or encoding"):
        steepest.fit("y ~ town", df)
