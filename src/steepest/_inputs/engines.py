"""How each engine is asked for its columns' names, and for some of its columns in batches.

A `Projection` says of each column of the batches, in order, whether it is read or left blank.
"""

import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import Any, NamedTuple, TypeAlias

Projection: TypeAlias = Mapping[str, bool]
Batches: TypeAlias = Generator[Any, None, None]


class Engine(NamedTuple):
    names: Callable[[Any], Sequence[str]]
    batches: Callable[[Any, Projection, int], Batches]  # of about so many rows
    is_repeatable: bool = True


def engine_of(kind: type) -> Engine | None:
    """No library is imported: whoever has one of its objects has done that."""
    for (module, name), engine in _ENGINES.items():
        if issubclass(kind, getattr(sys.modules.get(module), name, ())):
            return engine
    return None


def _polars_batches(frame: Any, projection: Projection, rows: int) -> Batches:
    polars = sys.modules["polars"]
    # Older ones end the batches in silence when the query fails.
    if tuple(map(int, polars.__version__.split(".")[:2])) < (1, 37):
        raise ImportError("a LazyFrame needs Polars 1.37 or later: pip install -U polars")
    # By place, since Polars takes some names for patterns.
    place = {name: j for j, name in enumerate(frame.collect_schema().names())}
    columns = [
        polars.nth(place[name]) if is_read else polars.lit(False).alias(name)
        for name, is_read in projection.items()
    ]
    yield from frame.select(columns).collect_batches(chunk_size=rows, engine="streaming")


def _duckdb_batches(relation: Any, projection: Projection, rows: int) -> Batches:
    # By place, since DuckDB ignores the case of names.
    place = {name: f"#{j + 1}" for j, name in enumerate(relation.columns)}
    columns = [
        f"{place[name] if is_read else 'false'} AS {_quoted(name)}"
        for name, is_read in projection.items()
    ]
    with closing(relation.project(", ".join(columns)).to_arrow_reader(rows)) as reader:
        yield from _joined(reader, rows)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _dataset_batches(dataset: Any, projection: Projection, rows: int) -> Batches:
    arrow = sys.modules["pyarrow.dataset"]
    columns = {
        name: arrow.field(name) if is_read else arrow.scalar(False)
        for name, is_read in projection.items()
    }
    # A scan on several threads runs ahead of its reader without limit, so each gets only a piece.
    if (files := _parquet_files(dataset)) is None:
        scan = dataset.to_batches(
            columns=columns, use_threads=False, batch_readahead=1, fragment_readahead=1
        )
        yield from _joined(scan, rows)
        return

    def read(groups: list[Any]) -> Any:
        piece = arrow.FileSystemDataset(groups, dataset.schema, dataset.format, dataset.filesystem)
        return piece.to_table(columns=columns, batch_size=2 * rows)

    # Each scan shares its columns among the threads.
    scans = 1 + -(-sys.modules["pyarrow"].cpu_count() // sum(projection.values()))
    yield from _read_ahead(read, _row_groups(files, rows), scans)


def _parquet_files(dataset: Any) -> Iterable[Any] | None:
    """None unless the dataset is just those."""
    if not isinstance(
        getattr(dataset, "format", None), sys.modules["pyarrow.dataset"].ParquetFileFormat
    ):
        return None
    try:
        files: Iterable[Any] = dataset.get_fragments()
    except ValueError:  # it has a filter, which it does not disclose
        return None
    return files


def _row_groups(files: Iterable[Any], rows: int) -> Iterator[list[Any]]:
    groups = (group for file in files for group in file.split_by_row_group())
    return _runs(groups, lambda group: group.row_groups[0].num_rows, rows)


def _read_ahead(read: Callable[[Any], Any], pieces: Iterable[Any], most: int) -> Batches:
    started: deque[Future[Any]] = deque()
    with ThreadPoolExecutor(most, "steepest") as threads:
        for piece in pieces:
            started.append(threads.submit(read, piece))
            if len(started) == most:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()


def _scanner_batches(scanner: Any, projection: Projection, rows: int) -> Batches:
    """Its maker has chosen what it reads."""
    yield from _joined(scanner.to_batches(), rows)


def _reader_batches(reader: Any, projection: Projection, rows: int) -> Batches:
    yield from _joined(reader, rows)


def _joined(batches: Iterable[Any], rows: int) -> Batches:
    """Record batches as tables, with no copy. Short ones go together, as each table has a cost."""
    yield from map(sys.modules["pyarrow"].Table.from_batches, _runs(batches, len, rows))


def _runs(items: Iterable[Any], size: Callable[[Any], int], rows: int) -> Iterator[list[Any]]:
    """Neighbours that together have over half so many rows."""
    run, count = [], 0
    for item in items:
        run.append(item)
        count += size(item)
        if 2 * count > rows:
            yield run
            run, count = [], 0
    if run:
        yield run


_ENGINES = {
    ("polars", "LazyFrame"): Engine(lambda frame: frame.collect_schema().names(), _polars_batches),
    ("duckdb", "DuckDBPyRelation"): Engine(lambda relation: relation.columns, _duckdb_batches),
    ("pyarrow.dataset", "Dataset"): Engine(lambda dataset: dataset.schema.names, _dataset_batches),
    ("pyarrow.dataset", "Scanner"): Engine(lambda s: s.projected_schema.names, _scanner_batches),
    ("pyarrow", "RecordBatchReader"): Engine(lambda r: r.schema.names, _reader_batches, False),
}
