"""The steps from a table to `Fits` that the calls for many fits share."""

from typing import Any

import numpy as np

from steepest._api.fits import Fits
from steepest._backend import Numbers
from steepest._fitted.deferred import Batch, Live, Saved
from steepest._fitted.subject import Rolling, Subject
from steepest._inputs.dataset import Dataset
from steepest._inputs.formula import column_names
from steepest._inputs.read import read
from steepest._inputs.row_groups import GroupKeys
from steepest._inputs.schema import DesignSettings
from steepest._inputs.schema_reader import SchemaReader
from steepest._inputs.values import check_distinct, is_dask, is_sparse
from steepest._jobs.grouping import GroupsJob, GroupsPart
from steepest._report.shortfalls import warn_of_groups


def check_in_memory(call: str, *arguments: Any) -> None:
    for value in arguments:
        if type(value) is np.ndarray:
            continue
        if is_dask(value):
            raise TypeError(f"{call} needs data in memory, not in Dask; call compute() on them")
        if is_sparse(value):
            raise TypeError(f"{call} needs dense columns, not a sparse matrix; pass X.toarray()")


def read_many(
    settings: DesignSettings,
    X: Any,
    y: Any,
    weights: Any,
    by: Any = None,
    own_rows: bool = False,
    on: Any = None,
) -> Dataset:
    why_no_absorb = (
        "many fits take no | in a formula; leave the category among the features, or name it in "
        "`by` for a fit to each of its levels"
    )
    reader = SchemaReader(settings, why_no_absorb=why_no_absorb, own_rows=own_rows)
    return read(reader, X, y, weights, groups=by, times=on)


def subject_of(
    data: Dataset, ridge: float, rolling: Rolling | None, dropped: Numbers | None
) -> Subject:
    keys = data.groups and GroupKeys(data.groups.names, data.groups.keys)
    intercept, one_target = data.schema.settings.intercept, data.Y.ndim == 1
    return Subject(data.design, intercept, ridge, one_target, keys, rolling, dropped)


def key_columns_named(by: Any) -> tuple[str, ...]:
    """For rows that come in chunks, beside which no labels can be given."""
    names = column_names(by)
    if not names:
        raise TypeError(f"by must be a column's name or a list of names, not {by!r:.60}")
    check_distinct(names, "by")
    return tuple(names)


def fits_of(job: GroupsJob, part: GroupsPart) -> Fits:
    subject, found = job.finish(part)
    warn_of_groups(subject, found, job.min_rows)
    return Fits(subject, found, Saved(found, subject.span, subject.intercept))


def solved(batch: Batch, subject: Subject) -> Fits:
    source = Live.of(batch)
    return Fits(subject, source.first, source)
