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

from steepest import _progress
from steepest._inputs.engines import Batches
from steepest._inputs.in_use import InUse
from steepest._inputs.sources import LazySource, check_named, rows_in
from steepest._jobs.job import Job, PartT, reduce_chunk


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
    try:
        work(batch)
    except (ValueError, TypeError, OverflowError) as error:
        if len(error.args) == 1 and isinstance(message := error.args[0], str):
            error.args = (re.sub(r"(?<=\brow )\d+", lambda row: str(first + int(row[0])), message),)
        raise
