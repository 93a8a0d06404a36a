"""Reduce each partition to a job's part where it lies, and add the parts in a tree."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial, reduce
from operator import add
from typing import Any, cast

import dask

from steepest._backend import backend_info, config
from steepest._inputs.formula import column_names
from steepest._jobs.job import Job, PartT, reduce_chunk
from steepest.dask._collections import (
    blocks_of,
    cut_alike,
    graph_of,
    is_frame,
    is_lazy,
    may_be_in_step,
    shuffles_in,
    sources_of,
    whole_rows,
)

_dask: Any = dask  # its annotations are partial
_BRANCHES = 4  # of the tree in which parts are added

WAYS = ("cluster", "cluster1")  # each way of clustering is cut as an argument of its own

_SHUFFLED_APART = (
    "the rows of X, y and the weights cannot be matched: they do not come from the same merge or "
    "shuffle, which orders rows differently each time. Put them in one frame, and select them from "
    "it. To take arrays or to persist, call persist() on that whole frame first"
)


def sum_of_parts(job: Job[PartT, Any], X: Any, **others: Any) -> PartT:
    """The part of all the rows. `others` are the arguments of the job's `read` beside X."""
    named = {key: value for key, value in others.items() if column_names(value)}
    data = {"X": X} | {k: v for k, v in others.items() if v is not None and k not in named}
    data = {name: whole_rows(value, name) for name, value in data.items()}
    task = partial(_reduce_blocks, job, named, list(data), required_backend())
    shuffles = [shuffles_in(graph_of(value)) for value in data.values()]
    if any(each != shuffles[0] for each in shuffles):
        # Only labels can show that rows which were shuffled apart still match.
        if not all(is_frame(value) and value.known_divisions for value in data.values()):
            raise ValueError(_SHUFFLED_APART)
        task = partial(task, unique_labels=True)
    parts = _as_one_expression(task, list(data.values()), set().union(*shuffles))
    total = _add_in_a_tree(parts) if parts else None
    if total is None:
        # Optimised one by one, each would get a shuffle of its own.
        blocks = {k: blocks_of(v, not any(shuffles)) for k, v in data.items() if is_lazy(v)}
        if not parts and may_be_in_step(data, blocks):
            total = _add_in_a_tree(list(map(_dask.delayed(task), *blocks.values())))
        if total is None:
            cut, unlabelled = cut_alike(data, blocks)
            task = partial(task, unlabelled=unlabelled)
            total = _add_in_a_tree(list(map(_dask.delayed(task), *cut)))
    return cast(PartT, total)


def _as_one_expression(task: Any, data: list[Any], shuffles: set[str]) -> list[Any] | None:
    """The part of each partition, if the data all come from one frame.

    Dask then reads their source once, and only the columns in use.
    """
    X, *others = data
    if not all(is_frame(value) and value.divisions == X.divisions for value in data):
        return None
    if len({frozenset(sources_of(value)) for value in data}) > 1:
        return None
    reduced = X.map_partitions(task, *others, meta=(None, object), enforce_metadata=False)
    parts = blocks_of(reduced, True)
    # In choosing columns early, the optimiser may have split a shuffle in two.
    return parts if len(shuffles_in(parts[0].dask)) == len(shuffles) else None


def _add_in_a_tree(parts: list[Any]) -> Any:
    while len(parts) > 1:
        branches = (parts[i : i + _BRANCHES] for i in range(0, len(parts), _BRANCHES))
        parts = [_dask.delayed(_add_parts)(*branch) for branch in branches]
    return parts[0].compute()


# What runs on the workers.


def required_backend() -> str | None:
    """A caller on numpy keeps the workers on it. Otherwise each takes the best that it has."""
    return "numpy" if backend_info().backend == "numpy" else None


@contextmanager
def as_task(backend: str | None) -> Iterator[None]:
    try:
        with config(backend=backend, threads=1, progress=False):
            yield
    except ValueError as error:
        error.add_note("Rows are counted from the start of their Dask partition.")
        raise


def _reduce_blocks(
    job: Job[PartT, Any],
    named: dict[str, Any],
    roles: list[str],
    backend: str | None,
    *data: Any,
    unique_labels: bool = False,
    unlabelled: bool | None = None,
) -> PartT | None:
    """None if the blocks turn out to be cut differently. `cut_alike` gives `unlabelled`.

    Each block has one of the `roles`. The arguments that are `named` columns of X have no blocks.
    """
    if len(set(map(len, data))) > 1:
        return None
    indexes = [block.index for block in data if hasattr(block, "iloc")]
    if unique_labels and not all(index.is_unique for index in indexes):
        raise ValueError(_SHUFFLED_APART)
    if unlabelled:
        data = tuple(b.reset_index(drop=True) if hasattr(b, "iloc") else b for b in data)
    elif unlabelled is None and not all(index.equals(indexes[0]) for index in indexes):
        return None
    arguments = named | dict(zip(roles, data, strict=True))
    if ways := [arguments.pop(role) for role in WAYS if role in arguments]:
        arguments["cluster"] = ways
    if "by" in arguments:
        arguments["groups"] = arguments.pop("by")
    with as_task(backend):
        return reduce_chunk(job, **arguments) if len(arguments["X"]) else job.empty


def _add_parts(*parts: Any) -> Any:
    """None if any of them is."""
    if any(part is None for part in parts):
        return None
    with as_task(None):
        return reduce(add, parts)
