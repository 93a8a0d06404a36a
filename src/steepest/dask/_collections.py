"""Dask's arrays and frames: what their graphs show, and how to cut several at the same rows."""

import itertools
from typing import Any

import dask.array
import dask.core
import numpy as np

from steepest._inputs import in_use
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
    read, blank = in_use.columns_in_use(names, formula, **{str(j): o for j, o in enumerate(others)})
    X = X[[X.columns[j] for j in find_by_name("the table", read, names)]]
    for name in blank:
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


def may_be_in_step(data: dict[str, Any], blocks: dict[str, list[Any]]) -> bool:
    """Whether the data may well be cut at the same rows already."""
    as_many = len(blocks) == len(data) and len(set(map(len, blocks.values()))) == 1
    return as_many and len(set(filter(None, map(lengths_of, data.values())))) <= 1


def cut_alike(data: dict[str, Any], lazy: dict[str, list[Any]]) -> tuple[list[list[Any]], bool]:
    """The blocks of each argument, cut where X is, and whether no index among them holds labels.

    Unknown lengths cost a pass.
    """
    (surveys,) = _dask.compute(
        {
            name: [(length, True) for length in lengths_of(data[name]) or ()]
            or list(map(_dask.delayed(_survey), blocks))
            for name, blocks in lazy.items()
        }
    )
    surveys |= {name: [_survey(value)] for name, value in data.items() if name not in lazy}
    counts = {name: [length for length, _ in survey] for name, survey in surveys.items()}
    unlabelled = all(flag for survey in surveys.values() for _, flag in survey)
    spans = list(itertools.pairwise([0, *itertools.accumulate(counts["X"])]))
    columns = [lazy["X"]]
    for name, value in list(data.items())[1:]:
        starts = np.cumsum([0, *counts[name]])
        if starts[-1] != spans[-1][1]:
            raise ValueError(f"X has {spans[-1][1]} rows, but {name} has {starts[-1]}")
        if name in lazy:
            columns.append([_gather(lazy[name], starts, *span) for span in spans])
        else:
            columns.append([_dask.delayed(_rows(value, *span), traverse=False) for span in spans])
    return columns, unlabelled


def _survey(block: Any) -> tuple[int, bool]:
    return len(block), _is_unlabelled(block)


def _is_unlabelled(block: Any) -> bool:
    """Whether its index, if any, only counts rows, from 0 in each file that it was read from."""
    if not hasattr(block, "iloc") or not len(block):
        return True
    index = np.asarray(block.index)
    if index.dtype.kind != "i" or index[0] != 0:
        return False
    return bool(((np.diff(index) == 1) | (index[1:] == 0)).all())


def _gather(blocks: list[Any], starts: Any, begin: int, end: int) -> Any:
    """Rows begin to end of the blocks, which start at these rows."""
    sources = np.flatnonzero((starts[:-1] < end) & (starts[1:] > begin)).tolist() or [0]
    cut = _dask.delayed(_rows)
    pieces = [cut(blocks[j], max(0, begin - starts[j]), end - starts[j]) for j in sources]
    return pieces[0] if len(pieces) == 1 else _dask.delayed(_concatenate)(*pieces)


def _rows(block: Any, begin: int, end: int) -> Any:
    return getattr(block, "iloc", block)[begin:end]


def _concatenate(*pieces: Any) -> Any:
    if not hasattr(pieces[0], "iloc"):
        masked = any(map(np.ma.isMaskedArray, pieces))  # numpy's own would drop the mask
        return (np.ma if masked else np).concatenate(pieces)
    import pandas

    return pandas.concat(pieces)
