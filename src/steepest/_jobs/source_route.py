"""The route of a source: the caller reads each batch while a thread works on the one before.

The reading stays with the caller, since Ctrl-C reaches only that thread, and since an iterator
may hold a connection that no other thread can use.
"""

import re
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from contextvars import copy_context
from typing import Any

import numpy as np

from steepest import _progress
from steepest._backend import Numbers
from steepest._inputs.content_folds import check_even, dealt_folds, first_batches, hashed_folds
from steepest._inputs.engines import Batches
from steepest._inputs.in_use import InUse, columns_in_use
from steepest._inputs.schema import DesignSettings
from steepest._inputs.sources import LazySource, check_named, rows_in
from steepest._jobs.cross_validation import CrossValidationJob, FoldPart
from steepest._jobs.job import Job, PartT, reduce_chunk
from steepest._solvers.selection.folds import check_rows_suffice

# A row's number, or else quoted text, which is the user's own: a level may be called "row 7".
_ROW_OR_QUOTED = re.compile(r"""(?<=\brow )(?P<row>\d+)|\B(['"])(?:\\.|(?!\2)[^\\])*\2\B""")


def open_source(
    given: Any, settings: DesignSettings, y: Any, weights: Any, **keys: Any
) -> tuple[LazySource, InUse]:
    """For a fit, with the columns that it needs. y is None if the settings have a formula."""
    if y is None and settings.formula is None:
        raise TypeError("pass a source and its target's name, or a formula and a source")
    check_named(y=y, weights=weights, **keys)
    source = LazySource(given)
    columns = columns_in_use(source.names, settings.formula, settings.terms, y, weights, **keys)
    return source, columns


def sum_over_source(
    job: Job[PartT, Any], source: LazySource, columns: InUse | None = None, **named: Any
) -> PartT:
    """The part of all the rows. The arguments of the job's `read` beside X are `named` columns."""
    check_named(**named)
    total = job.empty

    def add(batch: Any) -> None:
        nonlocal total
        total = total + reduce_chunk(job, batch, **named)

    for_each_batch(add, source.batches(columns))
    return total


def sum_over_folds(
    job: CrossValidationJob, source: LazySource, columns: InUse, count: int, **named: Any
) -> FoldPart:
    """The rows get labels for so many folds, which do not depend on the rows' order."""
    total = job.empty

    def add(batch: Any) -> None:
        nonlocal total
        folds = dealt.pop(0) if are_few else hashed_folds(batch, columns.read, count, job.seed)
        total = total + reduce_chunk(job, batch, folds=folds, **named)

    with closing(source.batches(columns)) as batches:
        head, are_few = first_batches(batches)
        if are_few:
            dealt = dealt_folds(head, _counted(job, head, named), columns.read, count, job.seed)
        for_each_batch(add, _chained(head, batches))
    if total.states:
        check_rows_suffice(count, total.rows)
        check_even([state.gram.rows for state in total.states], count)
    return total


def _counted(job: CrossValidationJob, batches: list[Any], named: dict[str, Any]) -> list[Numbers]:
    """A mask of the rows of each batch that are complete and have weight."""
    masks = []

    def note(batch: Any) -> None:
        data = job.read(batch, **named)
        mask = np.ones(rows_in(batch), bool) if data.kept is None else data.kept.copy()
        if data.weights is not None:
            mask[mask.copy()] = data.weights > 0
        masks.append(mask)

    for_each_batch(note, (batch for batch in batches))
    return masks


def _chained(head: list[Any], rest: Batches) -> Batches:
    """It lets go of each batch that it has given."""
    while head:
        yield head.pop(0)
    yield from rest


def for_each_batch(work: Callable[[Any], object], batches: Batches) -> None:
    """In their order, one at a time. It leaves nothing running, however it ends."""
    context, rows = copy_context(), 0  # the context has the settings of `config`
    context.run(_progress.enabled.set, False)
    running: Future[None] | None = None
    with (
        closing(batches),
        ThreadPoolExecutor(1, "steepest") as worker,
        _progress.Progress("Reading") as progress,
    ):
        for batch in batches:
            if running is not None:
                running.result()
            running = worker.submit(context.run, _work_from_row, work, batch, rows)
            rows += rows_in(batch)
            progress.count(rows)
        if running is not None:
            running.result()


def _work_from_row(work: Callable[[Any], object], batch: Any, first: int) -> None:
    """An error counts rows from the start of the source, and not from that of the batch."""

    def shifted(found: re.Match[str]) -> str:
        return str(first + int(found["row"])) if found["row"] else found[0]

    try:
        work(batch)
    except (ValueError, TypeError, OverflowError) as error:
        if len(error.args) == 1 and isinstance(message := error.args[0], str):
            error.args = (_ROW_OR_QUOTED.sub(shifted, message),)
        raise
