"""Whether an engine gives a query's rows in the same order each time, judged by its plan.

A step that is not known to keep the order counts as one that does not.
"""

import json
import re
import sys
from collections.abc import Iterator
from typing import Any

from steepest._inputs.values import is_of

_QUOTED = re.compile(r'"[^"\n]*"')
_POLARS_IN_ORDER = re.compile(
    r"(PARQUET|CSV|IPC|NDJSON) SCAN|DF \[|(SIMPLE )?(PROJECT|π)|ESTIMATED"
    r"|SELECT|FILTER|FROM|WITH_COLUMNS|SLICE|CACHE"
    r"|ROW.INDEX|RENAME|DROP|UNNEST|EXPLODE|RECHUNK|HCONCAT|UNION$|PLAN \d|END |\["
    r"|(UNION|UNIQUE|AGGREGATE|SORT BY) ?\[[^(]*maintain_order: true",
    re.IGNORECASE,
)
_POLARS_SHUFFLES = re.compile(r"\.(unique|shuffle|sample\w*|mode|value_counts|(top|bottom)_k\w*)\(")
_DUCKDB_IN_ORDER = re.compile(
    r"(SEQ|PARQUET|PYTHON_ARROW|PANDAS|COLUMN_DATA|DUMMY)_SCAN|READ_(PARQUET|CSV|JSON|NDJSON)\w*"
    r"|RANGE|GENERATE_SERIES|EMPTY_RESULT"
    r"|PROJECTION|FILTER|(STREAMING_)?LIMIT|STREAMING_WINDOW|UNNEST|UNION"
)


def why_order_may_change(source: Any) -> str | None:
    """pyarrow scans its files in turn, and an iterator has only one order."""
    if is_of("polars", "LazyFrame", source):
        return _why_polars_may_reorder(source)
    if is_of("duckdb", "DuckDBPyRelation", source):
        return _why_duckdb_may_reorder(source)
    return None


def _why_polars_may_reorder(query: Any) -> str | None:
    plan = _QUOTED.sub('""', query.explain(optimized=False))
    if found := _POLARS_SHUFFLES.search(plan):
        return f"it calls {found[1]}"
    for step in filter(None, map(str.strip, plan.splitlines())):
        if not _POLARS_IN_ORDER.match(step):
            return f"it has the step {re.split(r'[:[]', step)[0].strip()}"
    return None


def _why_duckdb_may_reorder(relation: Any) -> str | None:
    if int(sys.modules["duckdb"].__version__.partition(".")[0]) < 2:  # it only draws its plans
        raise ImportError("to predict a relation needs DuckDB 2.0 or later: pip install -U duckdb")
    setting = relation.query("source", "SELECT current_setting('preserve_insertion_order')")
    if not setting.fetchall()[0][0]:
        return "preserve_insertion_order is off"
    for step in _steps(json.loads(relation.explain(format="json"))):
        if not _DUCKDB_IN_ORDER.fullmatch(step):
            return f"it has the step {step}"
    return None


def _steps(nodes: list[dict[str, Any]]) -> Iterator[str]:
    for node in nodes:
        yield node["name"].strip()
        yield from _steps(node["children"])
