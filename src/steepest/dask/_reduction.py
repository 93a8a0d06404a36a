"""Reduce each partition to an accumulator where it lies, and merge those in a tree."""

from functools import partial
from typing import Any

import dask

from steepest._api.accumulator import Accumulator
from steepest._inputs.formula import column_names
from steepest.dask._collections import (
    blocks_of,
    graph_of,
    is_frame,
    is_lazy,
    shuffles_in,
    sources_of,
    whole_rows,
)
from steepest.dask._cutting import cut_alike, may_be_in_step
from steepest.dask._tasks import (
    SHUFFLED_APART,
    accumulate_blocks,
    merge_parts,
    required_backend,
    update_copy,
)

_dask: Any = dask  # its annotations are partial
_BRANCHES = 4  # of the tree in which accumulators merge


def accumulate_all(empty: Any, X: Any, others: dict[str, Any]) -> Any:
    """An accumulator of all the rows. `others` are the arguments of its `update` beside X."""
    named = {key: value for key, value in others.items() if column_names(value)}
    data = {"X": X} | {k: v for k, v in others.items() if v is not None and k not in named}
    data = {name: whole_rows(value, name) for name, value in data.items()}
    update = partial(update_copy, empty, named, list(data))
    accumulate = partial(accumulate_blocks, update, required_backend())
    shuffles = [shuffles_in(graph_of(value)) for value in data.values()]
    if any(each != shuffles[0] for each in shuffles):
        # Only labels can show that rows which were shuffled apart still match.
        if not all(is_frame(value) and value.known_divisions for value in data.values()):
            raise ValueError(SHUFFLED_APART)
        accumulate = partial(accumulate, unique_labels=True)
    parts = _as_one_expression(accumulate, list(data.values()), set().union(*shuffles))
    total = _reduce(parts) if parts else None
    if total is None:
        # Optimised one by one, each would get a shuffle of its own.
        blocks = {k: blocks_of(v, not any(shuffles)) for k, v in data.items() if is_lazy(v)}
        if not parts and may_be_in_step(data, blocks):
            total = _reduce(list(map(_dask.delayed(accumulate), *blocks.values())))
        if total is None:
            total = _reduce(cut_alike(accumulate, data, blocks))
    return total


def _as_one_expression(accumulate: Any, data: list[Any], shuffles: set[str]) -> list[Any] | None:
    """An accumulator of each partition, if the data are parts of one frame.

    Dask then reads their source once, and only the columns in use.
    """
    X, *others = data
    if not all(is_frame(value) and value.divisions == X.divisions for value in data):
        return None
    if len({frozenset(sources_of(value)) for value in data}) > 1:
        return None
    accumulators = X.map_partitions(
        accumulate, *others, meta=(None, object), enforce_metadata=False
    )
    parts = blocks_of(accumulators, True)
    # In choosing columns early, the optimiser may have split a shuffle in two.
    return parts if len(shuffles_in(parts[0].dask)) == len(shuffles) else None


def _reduce(parts: list[Any]) -> Accumulator | None:
    merge = _dask.delayed(merge_parts)
    while len(parts) > 1:
        parts = [merge(*parts[i : i + _BRANCHES]) for i in range(0, len(parts), _BRANCHES)]
    total: Accumulator | None = parts[0].compute()
    return total
