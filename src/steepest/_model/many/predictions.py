"""Predictions in which each row has a fit of its own."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from steepest._backend import Array, Expansion, Numbers, View
from steepest._inputs.encoding import Design
from steepest._inputs.groups import GroupKeys, read_groups
from steepest._inputs.key_columns import key_names
from steepest._inputs.table import read_table
from steepest._inputs.terms import listing
from steepest._inputs.values import check_not_empty
from steepest._model.many.positions import earlier_rows
from steepest._model.many.stacks import as_stack, unstacked
from steepest._model.many.subject import Subject


class Equations(NamedTuple):
    """Each fit in its own `Basis`, where predictions do not cancel."""

    theta: Array  # (g, k, p + 1)
    scale: Array | None = None  # (g, inputs)
    shift: Array | None = None


def predict(
    subject: Subject, equations: Equations, X: Any, by: Any, lag: int, allow_unseen: bool
) -> Array:
    """`Fits.predict` documents the arguments. The result has a last axis of targets."""
    design, count, stack = subject.design, len(equations.theta), as_stack(X)
    if subject.rolling and (by is not None or stack is not None):
        raise ValueError("a rolling fit predicts rows by position, so it takes no key or stack")
    if lag and not subject.rolling:
        raise ValueError("only a rolling fit takes a lag")
    if stack is not None:
        if by is not None or len(stack) != count:
            raise ValueError(f"a stack needs a matrix for each of the {count:,} fits, and no key")
        X = unstacked(stack, stack.shape, "X")
    unseen: dict[int, Numbers] = {}
    columns = design.encode(X, unseen if allow_unseen else None)
    check_not_empty(columns.rows, 1, "X")
    if stack is not None:
        fits = np.arange(count).repeat(stack.shape[1])
    elif subject.rolling:
        if columns.rows != count:
            raise ValueError(
                f"a rolling fit predicts row i by fit i, so X needs {count:,} rows, not "
                f"{columns.rows:,}; for later rows, use fits[-1].predict"
            )
        fits = earlier_rows(subject.rolling.grouping, lag)
    else:
        assert subject.keys is not None
        fits = _by_key(subject.keys, X, by, columns.rows, design.missing, allow_unseen)
    for mask in unseen.values():
        fits[mask] = -1
    values = _predict_each(design, equations, columns, fits, X)
    return values if stack is None else values.reshape(*stack.shape[:2], -1)


def _by_key(
    keys: GroupKeys, X: Any, by: Any, rows: int, missing: str, allow_unseen: bool
) -> Numbers:
    is_bare = isinstance(X, np.ndarray) or (
        isinstance(X, list | tuple) and not isinstance(X[0], Mapping)
    )
    if is_bare or read_table(X).rows != rows:  # it has no columns by name, or is a single row
        X = np.empty((rows, 1))
    if by is None and not set(keys.names) <= set(key_names(X)):
        raise ValueError(f"pass the rows' keys as `by`, or as columns of X: {listing(keys.names)}")
    fits = keys.find_rows(X, by)
    if (unknown := fits < 0).any():
        new = read_groups(X, list(keys.names) if by is None else by, missing)
        if not allow_unseen and (unknown := unknown & (new.codes >= 0)).any():
            row = int(unknown.argmax())
            key = ", ".join(each.name_at(new.codes[row]) for each in new.keys)
            raise ValueError(
                f"row {row} has the key {key!r:.80}, which was not fitted; pass unseen='nan' to "
                "get NaN for such rows"
            )
    return fits


def _predict_each(
    design: Design, equations: Equations, columns: View, fits: Numbers, X: Any
) -> Array:
    """(m, k): row i by the fit fits[i], or NaN where that is -1. X serves to explain a NaN."""
    theta, scale, shift = equations
    expansion = None if design.terms is None else Expansion(columns.cols, design.terms)
    values = np.empty((columns.rows, theta.shape[1]))
    explained = False
    for rows, given in columns.blocks():
        chosen, block = fits[rows], given
        own = theta.take(chosen, axis=0)
        own[chosen < 0] = np.nan
        with np.errstate(all="ignore"):
            if scale is not None and shift is not None:
                block = block * scale[chosen] - shift[chosen]
            if expansion is not None:
                block = expansion.apply(block)
            values[rows] = np.einsum("ij,ikj->ik", block, own[:, :, :-1]) + own[:, :, -1]
        if (suspect := ~np.isfinite(values[rows]).all(axis=1)).any():
            if not explained:
                design.explain(X)
                explained = True
            if not (np.isnan(given[suspect]).any(axis=1) | np.isnan(own[suspect, 0, -1])).all():
                raise OverflowError("a prediction is too large for float64")
    return values
