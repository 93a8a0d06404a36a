"""A fit to Parquet files through each engine, beside only reading the same batches."""

import atexit
from collections import deque
from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path
from shutil import rmtree
from tempfile import mkdtemp
from typing import Any

import steepest
from bench.case import Call, Case, Yardstick
from bench.data import PLAIN, Problem, Spec

SPEC = Spec(10_000_000, 8, "pandas", levels=(50,), **PLAIN)
GROUP_ROWS = 250_000


@lru_cache(maxsize=1)
def _file(spec: Spec) -> str:
    """With the category as text."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    p, folder = Problem(spec), mkdtemp()
    atexit.register(rmtree, folder)
    towns = pa.array([f"town {level}" for level in range(spec.levels[0])]).take(p.codes[0])
    table = pa.table(p.X.drop(columns="g0").assign(y=p.y)).append_column("town", towns)
    path = str(Path(folder, "rows.parquet"))
    pq.write_table(table, path, row_group_size=GROUP_ROWS)
    return path


def _polars(path: str) -> Any:
    import polars as pl

    return pl.scan_parquet(path)


def _duckdb(path: str) -> Any:
    import duckdb

    return duckdb.read_parquet(path)


def _pyarrow(path: str) -> Any:
    import pyarrow.dataset as ds

    return ds.dataset(path)


def _case(name: str, scan: Callable[[str], Any], batches: Callable[[Any], Iterable[Any]]) -> Case:
    def fit(p: Problem) -> Call:
        path = _file(p.spec)
        return Call(lambda: steepest.fit(scan(path), "y"), lambda model: model.coef)

    def read(p: Problem) -> Call:
        path = _file(p.spec)
        return Call(lambda: deque(batches(scan(path)), maxlen=0))

    return Case(f"source.{name}", SPEC, fit, [Yardstick("reading its batches", read, within=1.4)])


CASES = [
    _case("polars", _polars, lambda frame: frame.collect_batches()),
    _case("duckdb", _duckdb, lambda relation: relation.to_arrow_reader(GROUP_ROWS)),
    _case("pyarrow", _pyarrow, lambda dataset: dataset.to_batches()),
]
