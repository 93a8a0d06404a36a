"""`fit` and `cross_validate` on lazy queries, files and iterators."""

import decimal
import io
import signal
import sqlite3
import threading

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import steepest
from steepest import _progress
from steepest._inputs import content_folds, sources

ENGINES = {
    "polars": lambda path: pl.scan_parquet(path),
    "duckdb": lambda path: duckdb.connect().read_parquet(
        f"{path}/**/*.parquet", hive_partitioning=True
    ),
    "dataset": lambda path: ds.dataset(path, partitioning="hive"),
    "filtered": lambda path: ds.dataset(path, partitioning="hive").filter(ds.scalar(True)),
}
ALL = ENGINES | {
    "scanner": lambda path: ENGINES["dataset"](path).scanner(),
    "reader": lambda path: ENGINES["dataset"](path).scanner().to_reader(),
    "generator": lambda path: (b.to_pandas() for b in ENGINES["dataset"](path).to_batches()),
}
each_engine = pytest.mark.parametrize("scan", ENGINES.values(), ids=ENGINES)
each_source = pytest.mark.parametrize("scan", ALL.values(), ids=ALL)


@pytest.fixture(autouse=True)
def short_batches(monkeypatch):
    monkeypatch.setattr(sources, "_MOST_ROWS", 100)


@pytest.fixture
def table(rng):
    a, b, w = rng.uniform(1, 2, (3, 300))
    town = np.repeat(["c", "b", "a"], 100)  # the reference level comes last
    y = a - 2 * b + (town == "b") + rng.normal(size=300)
    return pa.table({"a": a, "b": b, "town": town, "w": w, "k": np.arange(300) % 4, "y": y})


@pytest.fixture
def write(tmp_path):
    def to_files(table):
        for j, start in enumerate(range(0, max(len(table), 1), 100)):
            pq.write_table(table.slice(start, 100), tmp_path / f"{j}.parquet")
        return tmp_path

    return to_files


def replaced(table, name, values):
    return table.set_column(table.column_names.index(name), name, pa.array(values))


def assert_same(model, expected):
    assert model.feature_names == expected.feature_names
    assert (model.n_rows, model.n_dropped) == (expected.n_rows, expected.n_dropped)
    assert_allclose(model.coef, expected.coef, rtol=1e-8, atol=1e-10)
    assert_allclose(model.intercept, expected.intercept, rtol=1e-8)


@each_source
def test_a_fit_is_that_of_numpy(scan, table, write):
    town = np.array(table["town"])
    X = np.column_stack([table["a"], table["b"], town == "b", town == "c", np.ones(300)])
    model = steepest.fit("y ~ a + b + town", scan(write(table)))
    assert_allclose(
        [*model.coef, model.intercept], np.linalg.lstsq(X, np.array(table["y"]), rcond=None)[0]
    )


@each_source
@pytest.mark.parametrize(
    "options",
    [
        {"weights": "w", "ridge": 2, "standardize": True},
        {"degree": 2, "intercept": False},
        {"terms": [1, {"a": 2}, "town"], "weights": "w"},
        {"lasso": 0.01, "bounds": {"b": (-1, None)}},
    ],
)
def test_options_act_as_on_the_table(scan, options, table, write):
    model, expected = (steepest.fit(t, "y", **options) for t in (scan(write(table)), table))
    assert_same(model, expected)
    assert_allclose(model.predict(table), expected.predict(table), rtol=1e-7)


def test_only_the_columns_in_use_are_computed(table):
    frame = pl.from_arrow(table).lazy().with_columns(z=pl.col("town").cast(pl.Int64))
    relation = duckdb.from_arrow(table).project("*, town::INTEGER AS z")
    for source in (frame, relation):
        assert_same(steepest.fit("y ~ . - z", source), steepest.fit(table, "y"))
        assert_same(steepest.fit(source, "y", terms=["a"]), steepest.fit("y ~ a", table))


def test_a_polars_that_hides_failures_is_refused(table, monkeypatch):
    monkeypatch.setattr(pl, "__version__", "1.36.1")
    with pytest.raises(ImportError, match=r"needs Polars 1\.37"):
        steepest.fit(pl.from_arrow(table).lazy(), "y")


@each_engine
def test_a_damaged_column_matters_only_if_it_is_in_use(scan, table, write):
    path = write(table)
    start = pq.read_metadata(path / "2.parquet").row_group(0).column(1).dictionary_page_offset
    with open(path / "2.parquet", "r+b") as file:
        file.seek(start)
        file.write(b"\xff" * 64)
    assert_same(steepest.fit("y ~ . - b", scan(path)), steepest.fit("y ~ . - b", table))
    with pytest.raises((OSError, duckdb.Error, pl.exceptions.PolarsError)):
        steepest.fit(scan(path), "y")


@each_engine
def test_names_are_not_taken_for_patterns_or_code(scan, table, write):
    table = table.rename_columns(["^a.*$", 'b"; x', "*", "w.v", "k k", "y"])
    if scan is ENGINES["duckdb"]:
        table = table.drop_columns("*")
    assert_same(steepest.fit(scan(write(table)), "y"), steepest.fit(table, "y"))


@each_source
def test_decimals_flags_and_batches_of_nulls(scan, table, write):
    a, b, town = (table[name].to_pylist() for name in ("a", "b", "town"))
    table = replaced(table, "a", [decimal.Decimal(f"{value:.3f}") for value in a])
    table = replaced(table, "b", [None] * 100 + [value > 1.5 for value in b[100:]])
    table = replaced(table, "town", [None] * 100 + town[100:])
    model = steepest.fit(scan(write(table)), "y", missing="drop")
    assert_same(model, steepest.fit(table, "y", missing="drop"))


def test_enums_are_as_in_the_collected_table(table):
    frame = pl.from_arrow(table).cast({"town": pl.Enum(["b", "z", "c", "a"])})
    relation = duckdb.from_arrow(table).project("a, town::ENUM('b', 'z', 'c', 'a') AS town, y")
    for source, whole in ((frame.lazy(), frame), (relation, relation.to_arrow_table())):
        assert_same(steepest.fit("y ~ a + town", source), steepest.fit("y ~ a + town", whole))


@each_engine
def test_dictionaries_that_differ_among_files(scan, table, tmp_path):
    for j in range(3):
        part = table.slice(100 * j, 100)
        part = replaced(part, "town", part["town"].combine_chunks().dictionary_encode())
        pq.write_table(part, tmp_path / f"{j}.parquet")
    source = scan(tmp_path)
    collect = next(n for n in ("collect", "to_arrow_table", "to_table") if hasattr(type(source), n))
    assert_same(steepest.fit(source, "y"), steepest.fit(getattr(source, collect)(), "y"))


@each_engine
def test_hive_partitions_are_columns(scan, table, tmp_path):
    pq.write_to_dataset(table, tmp_path, partition_cols=["town", "k"])
    formula = "y ~ a + town + C(k)"
    assert_same(steepest.fit(formula, scan(tmp_path)), steepest.fit(formula, table))


@each_source
def test_no_rows(scan, table, write):
    with pytest.raises(ValueError, match="has no rows"):
        steepest.fit(scan(write(table.slice(0, 0))), "y")


@each_source
def test_an_error_counts_rows_from_the_start(scan, table, write):
    table = replaced(table, "b", np.where(np.arange(300) == 234, np.nan, table["b"]))
    with pytest.raises(ValueError, match="row 234, column 'b'"):
        steepest.fit(scan(write(table)), "y")


@pytest.mark.parametrize("level", ["row 7", "Ann's row 7", "'a' or \"row 7\""])
def test_an_error_leaves_the_numbers_in_labels_alone(level):
    seats = pd.DataFrame({"row 0": ["row 1", "row 2"] * 2, "y": [1.0, 2, 3, 5]})
    later = seats.replace("row 2", level)
    with pytest.raises(ValueError, match="in row 5,") as caught:
        steepest.fit(seats, "y").predict(iter([seats, later]))
    for text in "row 0", level, "row 1":
        assert repr(text) in str(caught.value)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: steepest.fit(s, np.ones(300)), "y must name its columns"),
        (lambda s: steepest.fit(s, None), "its target's name"),
        (lambda s: steepest.fit(s, "y", weights=np.ones(300)), "weights must name"),
        (lambda s: steepest.fit(s, "y", method="cg"), "method='exact'"),
        (lambda s: steepest.fit(s, "y", absorb="k"), "every row at once"),
        (lambda s: steepest.fit("y ~ a | k", s), "every row at once"),
        (lambda s: steepest.fit("y ~ poly(a, 2)", s), "every row at once"),
        (lambda s: steepest.fit("y ~ c", s), "'c'"),
        (lambda s: steepest.fit(s, "y", terms=["y"]), "is the target"),
        (lambda s: steepest.cross_validate(s, "y", folds=[0, 1] * 150), "folds must name"),
        (lambda s: steepest.cross_validate("y ~ a | k", s), "takes no absorb"),
        (lambda s: steepest.cross_validate(s, "y", folds=301), "need as many rows"),
    ],
)
def test_what_a_source_cannot_do_is_refused(call, message, table):
    with pytest.raises((TypeError, ValueError), match=message):
        call(pl.from_arrow(table).lazy())


ITERATORS = {
    "list": lambda t: iter(t.to_batches(50)),
    "generator": lambda t: (batch for batch in t.to_batches(50)),
    "csv": lambda t: pd.read_csv(io.StringIO(t.to_pandas().to_csv(index=False)), chunksize=50),
    "map": lambda t: map(pl.from_arrow, t.to_batches(50)),
    "reader": lambda t: t.to_reader(50),
}


@pytest.mark.parametrize("make", ITERATORS.values(), ids=ITERATORS)
def test_an_iterator_is_read_once(make, table):
    iterator = make(table)
    assert_same(steepest.fit(iterator, "y"), steepest.fit(table, "y"))
    with pytest.raises(ValueError, match="used up"):
        steepest.fit(iterator, "y")

    iterator = make(replaced(table, "a", [None] + [1.0] * 299))
    with pytest.raises(ValueError, match="row 0"):
        steepest.fit(iterator, "y")
    with pytest.raises(ValueError, match="used up, or partly"):
        steepest.fit(iterator, "y", missing="drop")


@pytest.mark.parametrize("kind", ["list", "generator", "csv"])
def test_an_iterator_that_its_owner_began_is_refused(kind, table):
    iterator = ITERATORS[kind](table)
    next(iterator)
    with pytest.raises(ValueError, match="used up, or partly"):
        steepest.fit(iterator, "y")


def test_an_iterator_must_give_tables():
    with pytest.raises(TypeError, match="tables with named columns, not a ndarray"):
        steepest.fit(iter([np.eye(3)]), "y")


def test_an_iterator_stays_on_its_own_thread(table):
    connection = sqlite3.connect(":memory:")
    table.to_pandas().to_sql("t", connection, index=False)
    model = steepest.fit(pd.read_sql("SELECT * FROM t", connection, chunksize=70), "y")
    connection.close()
    assert_same(model, steepest.fit(table, "y"))


@pytest.mark.usefixtures("ctrl_c_raises")
def test_ctrl_c_leaves_no_thread(table):
    def endless():
        yield from table.to_batches(50)
        signal.raise_signal(signal.SIGINT)
        while True:
            yield table

    before = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        steepest.fit(endless(), "y")
    assert set(threading.enumerate()) <= before


def test_progress_counts_rows(table, monkeypatch, capsys):
    monkeypatch.setattr(_progress, "DELAY", 0)
    monkeypatch.setattr(_progress, "_is_wanted", _progress.enabled.get)
    with steepest.config(progress=True):
        steepest.fit(iter(table.to_batches(50)), "y")
    assert "Reading 50 rows" in capsys.readouterr().err


@each_source
def test_labelled_folds_are_those_of_the_table(scan, table, write):
    options = {"folds": "k", "ridge": [0, 5], "degree": [1, 2], "weights": "w"}
    chosen = steepest.cross_validate(scan(write(table)), "y", **options)
    expected = steepest.cross_validate(table, "y", **options)
    assert_allclose(chosen.errors, expected.errors)
    assert_same(chosen.model, expected.model)


@pytest.mark.parametrize("most_dealt", [10, 1000])
def test_a_count_of_folds_ignores_the_order_of_the_rows(most_dealt, table, write, rng, monkeypatch):
    monkeypatch.setattr(content_folds, "_MOST_DEALT", most_dealt)
    first = steepest.cross_validate(iter([table]), "y", ridge=[0, 5])
    in_memory = steepest.cross_validate(table, "y", ridge=[0, 5])
    assert first.errors.shape == (2, 5)
    assert_allclose(first.errors.mean(axis=1), in_memory.errors.mean(axis=1), rtol=0.1)
    for scan in ALL.values():
        shuffled = scan(write(table.take(rng.permutation(300))))
        assert_allclose(steepest.cross_validate(shuffled, "y", ridge=[0, 5]).errors, first.errors)


def test_folds_of_a_few_rows_repeated_are_refused(monkeypatch):
    frame = pl.LazyFrame({"x": [0, 0, 1, 1] * 100, "y": [0, 1, 1, 1] * 100})
    errors = steepest.cross_validate(frame, "y").errors
    assert_allclose(errors, 0.125)  # each fold has a fifth of each kind of row
    monkeypatch.setattr(content_folds, "_MOST_DEALT", 10)
    with pytest.raises(ValueError, match="too few different rows"):
        steepest.cross_validate(frame, "y")


def test_few_rows_that_count_are_dealt_evenly():
    rows = {"x": [None] * 50 + [0, 1] * 15, "y": [0, 1] * 25 + [0, 0, 1, 1] * 5 + [9] * 10}
    frame = pl.LazyFrame(rows | {"w": [1] * 70 + [0] * 10})
    with pytest.warns(UserWarning, match="left out most"):
        chosen = steepest.cross_validate(frame, "y", weights="w", missing="drop")
    assert_allclose(chosen.errors, 0.25)  # each fold has one row of each kind


@pytest.mark.parametrize("kind", [dict, pl.DataFrame, pa.table, pa.record_batch, "pandas"])
def test_an_iterator_may_refill_its_arrays(kind, table):
    def refilled():
        arrays = {"a": np.empty(100), "y": np.empty(100)}
        for batch in table.to_batches(100):
            for name, array in arrays.items():
                array[:] = batch[name]
            yield pd.DataFrame(arrays, copy=False) if kind == "pandas" else kind(arrays)

    expected = steepest.fit("y ~ a", table)
    assert_same(steepest.fit(refilled(), "y"), expected)
    assert_same(steepest.cross_validate(refilled(), "y").model, expected)


def test_names_that_differ_only_in_case():
    relation = duckdb.sql('SELECT i AS x, i * i AS "X", 3 * i * i AS y FROM range(9) t(i)')
    assert_allclose(steepest.fit("y ~ X", relation).coef, [3])


def test_a_dataset_is_read_only_a_little_ahead(tmp_path, monkeypatch):
    pq.write_table(pa.table({"x": np.arange(5000)}), tmp_path / "x.parquet", row_group_size=100)
    monkeypatch.setattr(pa, "cpu_count", lambda: 2)
    scanned, dataset, whole = [], ds.dataset(tmp_path), ds.FileSystemDataset
    monkeypatch.setattr(ds, "FileSystemDataset", lambda *a: scanned.append(a) or whole(*a))
    batches = sources.LazySource(dataset).batches()
    next(batches)
    batches.close()
    assert len(scanned) == 3
