"""A fitted model's methods on lazy sources, against the same rows in memory."""

from fractions import Fraction

import duckdb
import numpy as np
import polars as pl
import pyarrow.dataset as ds
import pytest
from numpy.testing import assert_allclose

import steepest
import steepest.plot
import steepest.sklearn

ROWS = 300
rng = np.random.default_rng(0)
DATA = pl.DataFrame(
    {
        "day": rng.permutation(ROWS),
        "town": rng.choice(list("abc"), ROWS),
        "shop": rng.integers(12, size=ROWS),
        "w": rng.integers(4, size=ROWS) / 2,
        **{name: rng.uniform(1, 3, ROWS) for name in "xyz"},
    }
).with_columns(x=pl.when(pl.col("day") % 17 > 0).then("x"))
SOURCES = {
    "polars": lambda table: table.lazy(),
    "duckdb": lambda table: duckdb.connect().from_arrow(table.to_arrow()),
    "dataset": lambda table: ds.dataset(table.to_arrow().to_batches(50)),
    "iterator": lambda table: table.iter_slices(70),
}
MODELS = {
    "formula": lambda: steepest.fit("log(y) ~ x * town", DATA, weights="w", missing="drop"),
    "columns": lambda: steepest.fit(DATA["x", "town", "y", "z"], ["y", "z"], missing="drop"),
    "absorbed": lambda: steepest.fit("y ~ x | shop", DATA, missing="drop"),
}


@pytest.fixture(autouse=True)
def short_batches(monkeypatch):
    monkeypatch.setattr("steepest._inputs.sources._MOST_ROWS", 64)


@pytest.fixture(params=SOURCES)
def lazy(request):
    return SOURCES[request.param]


@pytest.mark.parametrize("kind", MODELS)
def test_predictions_and_scores_are_those_of_the_table(lazy, kind):
    model = MODELS[kind]()
    assert_allclose(model.predict(lazy(DATA)), model.predict(DATA), rtol=1e-13)
    for weights in None, "w":
        expected = model.score(DATA, weights=weights)
        assert model.score(lazy(DATA), weights=weights) == pytest.approx(expected, abs=1e-13)


@pytest.mark.parametrize("options", [{}, {"kind": "HC1"}, {"cluster": ["shop", "town"]}])
def test_robust_errors_take_the_rows_in_any_order(lazy, options):
    model = steepest.fit("y ~ x + z", DATA, weights="w", missing="drop")
    found = model.robust(lazy(DATA.reverse()), **options)
    assert_allclose(found.stderr, model.robust(DATA, **options).stderr, rtol=1e-10)


@pytest.mark.parametrize("engine", ["polars", "duckdb", "dataset"])
@pytest.mark.parametrize(
    ("kind", "options"), [("formula", {"lags": 3, "on": "day"}), ("absorbed", {"cluster": "shop"})]
)
def test_errors_that_tie_rows_together(engine, kind, options, monkeypatch):
    model, source = MODELS[kind](), SOURCES[engine](DATA.reverse())
    expected = model.robust(DATA, **options).stderr
    assert_allclose(model.robust(source, **options).stderr, expected, rtol=1e-10)
    with pytest.raises(TypeError, match="join the iterator's tables"):
        model.robust(DATA.iter_slices(70), **options)
    monkeypatch.setattr("steepest._jobs.on_sources.memory", lambda: 10_000)
    with pytest.raises(MemoryError, match="too many rows"):
        model.robust(source, **options)


def test_groups_predict_a_source_and_windows_do_not(lazy):
    fits = steepest.fit_groups("y ~ x", DATA, by="town", missing="drop")
    assert_allclose(fits.predict(lazy(DATA)), fits.predict(DATA), rtol=1e-13)
    with pytest.raises(TypeError, match="takes no lazy source"):
        steepest.fit_rolling("y ~ z", DATA, window=9).predict(lazy(DATA))


def test_other_rows_and_unnamed_arguments_are_refused(lazy):
    model = MODELS["formula"]()
    for other in DATA[:200], DATA.with_columns(pl.col("y").reverse()):
        with pytest.raises(ValueError, match="not the data that were fitted"):
            model.robust(lazy(other))
    with pytest.raises(ValueError, match="lags needs on="):
        model.robust(lazy(DATA), lags=2)
    with pytest.raises(TypeError, match="cluster must name its columns"):
        model.robust(lazy(DATA), cluster=DATA["shop"])
    with pytest.raises(TypeError, match="y must name its columns"):
        model.score(lazy(DATA), DATA["y"])
    with pytest.raises(ValueError, match="lacks 'town'"):
        model.predict(lazy(DATA.drop("town")))


def test_only_the_columns_in_use_are_read():
    source = DATA.lazy().with_columns(unreadable=pl.col("town").cast(pl.Float64))
    for model in MODELS["formula"](), MODELS["columns"]():
        assert len(model.predict(source)) == ROWS
        assert model.score(source) == pytest.approx(model.score(DATA))
        assert_allclose(model.robust(source).stderr, model.robust(DATA).stderr)


@pytest.mark.parametrize("unseen", ["nan", "average"])
def test_a_batch_may_hold_only_unseen_levels(unseen):
    model = steepest.fit("y ~ z + town", DATA.filter(pl.col("town") != "a"))
    found = model.score(DATA.sort("town").iter_slices(20), unseen=unseen)
    assert found == pytest.approx(model.score(DATA, unseen=unseen), abs=1e-13)
    with pytest.raises(ValueError, match="no row to score"):
        model.score(DATA.filter(town="a").lazy(), unseen="nan")


@pytest.mark.parametrize("unit", [1.0, 2.0**-1000, 2.0**1000])
def test_scores_merge_under_an_offset_and_extreme_weights(unit):
    table = DATA.sort("z").with_columns(
        y=1e12 + pl.col("z") + pl.col("y"), w=pl.col("z") ** 20 * 2.0**-32 * unit
    )
    model = steepest.fit("y ~ z", table)
    w, y, fitted = (
        np.array([*map(Fraction, values)])
        for values in (table["w"], table["y"], model.predict(table))
    )
    exact = 1 - w @ (y - fitted) ** 2 / (w @ (y - w @ y / w.sum()) ** 2)
    found = model.score(table.iter_slices(7), weights="w")
    assert found == pytest.approx(float(exact), abs=1e-13)


def test_a_constant_target_scores_as_in_memory():
    table = DATA.with_columns(y=0.1)
    model = steepest.fit("y ~ z", table)
    assert model.score(table.iter_slices(7)) == 1
    assert model.score(table.with_columns(y=0.3).iter_slices(7)) == 0


def test_a_second_pass_is_checked_too():
    """Under this offset, the stored means are too coarse for one pass."""
    table = DATA.with_columns(pl.col("y", "z") + 1e9)
    model, passes = steepest.fit("y ~ z", table), []
    expected = model.robust(table).stderr
    assert_allclose(model.robust(table.lazy()).stderr, expected, rtol=1e-9)
    with pytest.raises(ValueError, match="two passes"):
        model.robust(table.iter_slices(70))

    def shrinking(rows):
        passes.append(rows)
        return rows[len(passes) - 1 :]

    with pytest.raises(ValueError, match="299 rows that count, not 300"):
        model.robust(table.lazy().map_batches(shrinking, projection_pushdown=False))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    for i, rows in enumerate(DATA.iter_slices(40)):
        rows.write_parquet(folder / f"{i}.parquet", row_group_size=15)
    return folder


def test_queries_that_keep_their_order_are_predicted(files):
    model, scan = MODELS["formula"](), pl.scan_parquet(files)
    for query in (
        scan.rename({"z": "JOIN.unique("}).drop_nulls().with_row_index().head(200),
        pl.concat([scan.filter(pl.col("z") > 2), DATA.lazy()]).with_columns(x=pl.col("z") * 2),
        scan.sort("town", maintain_order=True),
    ):
        assert_allclose(model.predict(query), model.predict(query.collect()), rtol=1e-13)
    relation = duckdb.connect().sql(f"FROM '{files}/*.parquet' WHERE z > 2")
    assert_allclose(model.predict(relation), model.predict(DATA.filter(pl.col("z") > 2)))
    assert_allclose(model.predict(ds.dataset(files)), model.predict(DATA))


def test_queries_that_may_not_are_refused(files):
    model, scan = MODELS["formula"](), pl.scan_parquet(files)
    rows = duckdb.connect().sql(f"FROM '{files}/*.parquet'")
    loose = duckdb.connect(config={"preserve_insertion_order": False})
    for query in (
        scan.join(scan.select("day"), on="day"),
        scan.group_by("town").first(),
        scan.unique(),
        scan.sort("town"),
        scan.select(pl.all().shuffle()),
        rows.distinct().pl(lazy=True),
        rows.distinct(),
        rows.order("town"),
        rows.join(rows.project("day").set_alias("other"), "day"),
        loose.sql(f"FROM '{files}/*.parquet'"),
    ):
        with pytest.raises(ValueError, match="another order each time"):
            model.predict(query)


IN_MEMORY_ONLY = {
    "residuals": lambda X: MODELS["formula"]().residuals(X),
    "influence": lambda X: MODELS["formula"]().influence(X),
    "interval": lambda X: MODELS["formula"]().predict_interval(X),
    "rolling": lambda X: steepest.fit_rolling("y ~ z", X, window=9),
    "stream": lambda X: steepest.Accumulator().update(X, "y"),
    "lab": steepest.zscore_normalize_features,
    "plot": lambda X: steepest.plot.residuals(MODELS["formula"](), X),
    "estimator": lambda X: steepest.sklearn.Ridge().fit(X, DATA["y"]),
    "scaler": lambda X: steepest.sklearn.StandardScaler().fit(X),
    "weights": lambda weights: steepest.fit("y ~ z", DATA, weights=weights),
    "key": lambda key: steepest.fit_groups("y ~ z", DATA, by=key),
}


@pytest.mark.parametrize("call", IN_MEMORY_ONLY)
def test_other_calls_say_how_to_load_a_source(lazy, call):
    with pytest.raises(TypeError, match=r"needed in memory here\. (Call its|Join its)"):
        IN_MEMORY_ONLY[call](lazy(DATA))
