"""A table in chunks or with nulls gives the answers of its plain numbers, and is not copied."""

import tracemalloc
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import steepest

pytestmark = pytest.mark.usefixtures("backend")

TYPES = {"a": "f8", "b": "f4", "c": "i8", "d": "i4", "e": "f8"}
NULLABLE = {"a": "Float64", "b": "Float32", "c": "Int64", "d": "Int32", "e": "Float64"}
HOLDERS = {
    "arrow": lambda table: table,
    "polars": lambda table: pl.DataFrame(
        [pl.concat(map(pl.Series, c.chunks), rechunk=False).alias(n) for n, c in columns(table)]
    ),
    "pandas on arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "nullable": lambda table: table.to_pandas().astype(NULLABLE),
}


def columns(table):
    return zip(table.column_names, table.columns, strict=True)


def in_chunks(rng, rows, gaps, cuts=3):
    """A table whose columns are cut in different places, the same as arrays, and a target."""
    plain, chunked = {}, {}
    for name, kind in TYPES.items():
        values = rng.normal(50, 9, rows).astype(kind)
        nulls = rng.random(rows) < (gaps if name != "e" else 0)
        plain[name] = np.where(nulls, np.nan, values) if nulls.any() else values
        values[nulls] = 10**9  # what lies under a null must never show
        bounds = [0, 0, *np.sort(rng.integers(rows, size=cuts)), rows]
        whole = pa.array(values, mask=nulls)
        chunked[name] = pa.chunked_array(whole[a:b] for a, b in pairwise(bounds))
    y = np.nan_to_num(sum(plain.values())) + rng.normal(size=rows)
    return pa.table(chunked), plain, y


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("gaps", [0, 0.02])
@pytest.mark.parametrize("cuts", [0, 3, 300])
def test_the_bits_are_those_of_the_plain_numbers(rng, holder, gaps, cuts):
    table, plain, y = in_chunks(rng, 50_003, gaps, cuts)
    table = HOLDERS[holder](table)
    ours, expected = (steepest.fit(X, y, missing="drop") for X in (table, plain))
    assert_array_equal(ours.coef, expected.coef)
    assert_array_equal(ours.predict(table), ours.predict(plain))
    assert ours.score(table, y) == ours.score(plain, y)
    ours, expected = (steepest.Accumulator(missing="drop").update(X, y) for X in (table, plain))
    assert_array_equal(ours.fit().coef, expected.fit().coef)
    A = np.column_stack([*plain.values(), np.ones(len(y))])
    kept = ~np.isnan(A).any(axis=1)
    assert_allclose(ours.fit().coef, np.linalg.lstsq(A[kept], y[kept], rcond=None)[0][:-1], 1e-10)


ROUTES = {
    "terms": lambda X: steepest.fit(X, "y", degree=2, missing="drop").predict(X),
    "formula": lambda X: steepest.fit("y ~ a * b + log(e) + C(d)", X, missing="drop").coef,
    "lasso": lambda X: steepest.fit(X, "y", lasso=0.1, missing="drop").coef,
    "cg": lambda X: steepest.fit("y ~ a + c", X, method="cg", missing="drop").coef,
    "folds": lambda X: steepest.cross_validate(X, "y", ridge=[1, 9], missing="drop").model.coef,
    "weights": lambda X: steepest.fit(X, "y", weights="c", missing="drop").coef,
    "absorb": lambda X: steepest.fit("y ~ a + b | g", X, missing="drop").coef,
    "groups": lambda X: steepest.fit_groups("y ~ a + c", X, by="g", missing="drop").coef,
    "windows": lambda X: steepest.fit_rolling("y ~ a", X, window=50, missing="drop").coef,
    "robust": lambda X: steepest.fit(X, "y", missing="drop").robust(X, kind="HC3").stderr,
    "interval": lambda X: steepest.fit(X, "y", missing="drop").predict_interval(X),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("gaps", [0, 0.02])
def test_every_route_reads_chunks(rng, route, gaps):
    table, plain, y = in_chunks(rng, 25_000, gaps, 1)
    others = {"y": y, "g": rng.choice(list("pqrst"), len(y))}
    table = pa.table(dict(columns(table)) | others)
    assert_allclose(ROUTES[route](table), ROUTES[route](plain | others), 1e-9)


def test_a_null_is_refused_by_its_row_and_column(rng):
    table, plain, y = in_chunks(rng, 50_000, 1e-4)
    row = np.isnan(plain["c"]).argmax()
    with pytest.raises(ValueError, match=f"NaN in row {row}, column 'c'"):
        steepest.fit(table.select(["e", "c"]), y)


@pytest.mark.parametrize("holder", HOLDERS)
def test_no_column_is_joined(rng, backend, holder):
    if backend == "numpy":
        pytest.skip("numpy copies chunks")
    table, _, y = in_chunks(rng, 200_000, 0.002)
    table = HOLDERS[holder](table)
    model = steepest.fit(table, y, missing="drop")
    tracemalloc.start()
    try:
        steepest.fit(table, y, missing="drop")
        model.predict(table)
        assert tracemalloc.get_traced_memory()[1] < 11 * len(y)  # y or the result takes 8 a row
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("read", [pq.read_table, pl.read_parquet])
def test_a_slice_of_a_parquet_file(rng, tmp_path, read):
    table, plain, y = in_chunks(rng, 50_000, 0.02)
    pq.write_table(table, tmp_path / "rows.parquet", row_group_size=12_345)
    ours = steepest.fit(read(tmp_path / "rows.parquet")[77:], y[77:], missing="drop")
    rest = {name: values[77:] for name, values in plain.items()}
    assert_array_equal(ours.coef, steepest.fit(rest, y[77:], missing="drop").coef)
