"""`predict` inside a lazy query of Polars."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import steepest

rng = np.random.default_rng(0)
DATA = pl.DataFrame(
    {"town": rng.choice(list("abc"), 60), **{name: rng.normal(size=60) for name in "xyz"}}
)
GAPS = DATA.with_columns(
    x=pl.when(pl.col("y") < 1).then("x"), town=pl.when(pl.col("z") < 1).then("town")
)
FITS = {
    "category": lambda: steepest.fit("y ~ x * town", DATA, missing="drop"),
    "absorbed": lambda: steepest.fit("y ~ x | town", DATA, missing="drop"),
    "groups": lambda: steepest.fit_groups("y ~ x", DATA, by="town", missing="drop"),
    "two targets": lambda: steepest.fit("y + z ~ x + town", DATA, missing="drop"),
}


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
@pytest.mark.parametrize("kind", FITS)
def test_a_query_predicts_as_a_table_does(kind, engine):
    model = FITS[kind]()
    expected = model.predict(GAPS)
    dtype = pl.Float64 if expected.ndim == 1 else pl.Array(pl.Float64, 2)
    column = pl.struct("town", "x").map_batches(model.predict, dtype, is_elementwise=True)
    query = pl.concat([GAPS[:20].lazy(), GAPS[:0].lazy(), GAPS[20:].lazy()])
    found = query.select(column).collect(engine=engine).to_series()
    assert np.isnan(expected).any()
    assert_allclose(found.to_numpy(), expected, rtol=1e-13)
    assert model.predict(GAPS[:0].to_struct()).shape == expected[:0].shape


def test_null_structs_are_incomplete_rows():
    nulls = pl.Series([None, None], dtype=pl.Struct({"x": pl.Float64, "town": pl.String}))
    assert np.isnan(FITS["category"]().predict(nulls)).all()
    with pytest.raises(ValueError, match="missing='drop'"):
        steepest.fit("y ~ x", DATA).predict(nulls)


def test_numbers_need_no_return_type():
    model = steepest.fit("y ~ x + z", DATA)
    found = DATA.lazy().select(pl.struct("z", "x").map_batches(model.predict)).collect()
    assert_allclose(found.to_series(), model.predict(DATA), rtol=1e-13)


def test_rows_that_polars_makes_up_get_advice():
    made_up = pl.DataFrame({"x": [1.0, 1.0], "town": ["", ""]}).to_struct()
    with pytest.raises(ValueError, match=r"return_dtype=pl\.Float64"):
        FITS["category"]().predict(made_up)
