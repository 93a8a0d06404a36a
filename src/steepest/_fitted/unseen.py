"""Predictions for rows with a level that the fit did not see."""

from collections.abc import Iterator
from typing import Literal, TypeAlias, get_args

import numpy as np

from steepest._backend import Array, Numbers, View
from steepest._inputs.encoding import Design, column_ranges
from steepest._solvers.shifted_basis import Basis

Unseen: TypeAlias = Literal["raise", "nan", "average"]

_DENSE_RUN = 1 << 20  # numbers written out at a time


def allows_unseen(unseen: str) -> bool:
    if unseen not in get_args(Unseen):
        raise ValueError(f"unseen must be 'raise', 'nan' or 'average', not {unseen!r}")
    return unseen != "raise"


def level_shares(design: Design, basis: Basis | None, means: Array, j: int) -> Array:
    """The fitted rows' mean of each dummy of input j, from the `means` of the fitted features."""
    assert design.inputs is not None
    columns = list(column_ranges(design.inputs)[j])
    features = columns
    if design.terms is not None:
        index = {term: k for k, term in enumerate(design.terms)}
        features = [index.get(((column, 1),), -1) for column in columns]
    if -1 in features:
        raise ValueError(
            f"unseen='average' needs the levels' shares in {design.inputs[j].name!r}, which the "
            "model has only if that column is also a term by itself; use unseen='nan'"
        )
    if basis is None or basis.scale is None or basis.shift is None:
        return means[features]
    return (means[features] + basis.shift[columns]) / basis.scale[columns]


def in_any(masks: dict[int, Numbers]) -> Numbers:
    """The rows that have an unseen level of some category."""
    mask: Numbers = np.logical_or.reduce([*masks.values()])
    return mask


def averaged_rows(
    design: Design, basis: Basis | None, means: Array, columns: View, masks: dict[int, Numbers]
) -> Iterator[tuple[Numbers, View]]:
    """Runs of the masked rows, and their columns with the fitted levels' shares as dummies.

    A prediction is linear in each category's dummies, so theirs is the mean over those levels.
    """
    assert design.inputs is not None
    ranges = column_ranges(design.inputs)
    shares = {j: level_shares(design, basis, means, j) for j in masks}
    rows = np.flatnonzero(in_any(masks))
    step = max(1, _DENSE_RUN // columns.cols)
    for begin in range(0, len(rows), step):
        run = rows[begin : begin + step]
        block = np.array(columns.take_rows(run).block())
        for j, mask in masks.items():
            # 0 × the old value keeps the NaN of a row that lacks something else.
            part = block[:, ranges[j].start : ranges[j].stop]
            part[mask[run]] = 0 * part[mask[run]] + shares[j]
        yield run, View.of(block)
