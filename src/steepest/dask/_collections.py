"""What can be told of Dask's arrays and frames without computing them."""

from typing import Any

import dask.array
import dask.core
import numpy as np

from steepest._inputs.formula import column_names
from steepest._inputs.formula.parsing import parse
from steepest._inputs.input_table import find_by_name

_dask: Any = dask  # its annotations are partial
# A shuffle on disk or between workers leaves rows in the order of their arrival, which differs from
# run to run. Each has tasks with one such name.
_SHUFFLE_TASKS = ("diskshuffle-", "shuffle-barrier-")


def checked(X: Any) -> Any:
    if not (is_array(X) or is_frame(X)):
        raise TypeError(
            f"X must be a Dask array or frame, not a {type(X).__name__}; steepest.fit and "
            "Model.predict take data in memory"
        )
    return X


def columns_in_use(X: Any, formula: str, *others: Any) -> Any:
    """So that Dask reads no more. The `others` are arguments that may name columns."""
    if not (is_frame(X) and X.ndim == 2):
        raise TypeError("a formula needs a Dask frame beside it, as in fit('y ~ x', df)")
    names = list(map(str, X.columns))
    parsed = parse(formula, names)
    used = [*parsed.sources, *(n for o in others for n in column_names(o) or ())]
    X = X[[X.columns[j] for j in sorted(set(find_by_name("the table", used, names)))]]
    # A column that the formula removes must be there, but its values need not be read.
    removed = sorted(set(parsed.named).intersection(names).difference(used))
    for name in removed:
        X[name] = False
    return X


def is_array(value: Any) -> bool:
    return isinstance(value, dask.array.Array)


def is_frame(value: Any) -> bool:
    return bool(_dask.is_dask_collection(value)) and hasattr(type(value), "divisions")


def is_lazy(value: Any) -> bool:
    return is_array(value) or is_frame(value)


def whole_rows(value: Any, name: str) -> Any:
    """With no chunk that holds only some of the columns."""
    if not is_array(value):
        return value
    if value.ndim not in (1, 2):
        raise ValueError(f"{name} must be 1-D or 2-D, but has shape {value.shape}")
    if value.ndim == 1 or value.numblocks[1] == 1:
        return value
    if np.isnan(value.shape[1]):
        value = value.copy().compute_chunk_sizes()
    return value.rechunk({1: -1})


def blocks_of(value: Any, optimise: bool) -> list[Any]:
    blocks = value.to_delayed(optimize_graph=optimise)
    if is_array(value):
        return list(blocks.ravel())
    # Dask joins small Parquet files as it persists them, yet goes on listing a partition for each.
    tasks = set(blocks[0].dask)
    return [block for block in blocks if block.key in tasks]


def lengths_of(value: Any) -> tuple[int, ...] | None:
    """The rows of each block, if they are known."""
    return tuple(value.chunks[0]) if is_array(value) and not np.isnan(value.shape[0]) else None


def graph_of(value: Any) -> Any:
    """Its tasks as they were written, before any optimisation."""
    return blocks_of(value, False)[0].dask if is_frame(value) else getattr(value, "dask", {})


def shuffles_in(graph: Any) -> set[str]:
    names = (key[0] if isinstance(key, tuple) else key for key in graph)
    return {name for name in names if str(name).startswith(_SHUFFLE_TASKS)}


def sources_of(value: Any) -> set[Any]:
    """The tasks that need no other, less a shuffle's scratch file, whose name is random."""
    needs, _ = _dask.core.get_deps(dict(graph_of(value)))
    return {key for key, others in needs.items() if not others and "zpartd-" not in str(key)}
