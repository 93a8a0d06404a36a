"""Predictions in which each row has a fit of its own."""

from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from steepest._backend import EPS, Array, Expansion, Numbers, View
from steepest._fitted.deferred import Live, Saved
from steepest._fitted.positions import earlier_rows, group_of_rows
from steepest._fitted.subject import Subject
from steepest._inference.estimable import NullSpaces
from steepest._inputs.dataset import Dataset
from steepest._inputs.design_reader import DesignReader
from steepest._inputs.encoding import Design
from steepest._inputs.read import read
from steepest._inputs.row_groups import GroupKeys, RowGroups
from steepest._inputs.stacks import as_stack, unstacked
from steepest._inputs.structs import is_struct, predict_struct
from steepest._inputs.terms import listing
from steepest._inputs.values import check_not_empty
from steepest._solvers.batch.solutions import Solutions

_COMPARED_ROWS = 256  # if so many, evenly spread, are where they were fitted, none has moved


class Equations(NamedTuple):
    """Each fit in its own `Basis`, where predictions do not cancel."""

    theta: Array  # (g, k, p + 1)
    scale: Array | None = None  # (g, inputs)
    shift: Array | None = None
    null_spaces: NullSpaces | None = None  # of the fits of short rank
    places: Numbers | None = None  # (g,): each fit's index among those, or -1


def equations_of(subject: Subject, found: Solutions, source: Live | Saved) -> Equations:
    """The source is asked for details only if there are terms, or fits of short rank."""
    is_short = (found.rank < len(subject.design.feature_names)) & ~np.isnan(found.theta[:, 0, -1])
    is_short &= found.undetermined is not None
    if subject.design.terms is None and not is_short.any():
        return Equations(found.theta)
    detailed = source.detailed("roots")
    details = detailed.details
    assert details is not None
    theta = np.where(np.isnan(found.theta), np.nan, details.theta)
    if not is_short.any():
        return Equations(theta, details.scale, details.shift)
    spaces = NullSpaces.among(detailed, np.flatnonzero(is_short))
    places = np.where(is_short, is_short.cumsum() - 1, -1)
    return Equations(theta, details.scale, details.shift, spaces, places)


def predict(
    subject: Subject,
    equations: Equations,
    fitted: Dataset | None,
    X: Any,
    by: Any,
    lag: int,
    allow_unseen: bool,
) -> Array:
    """`Fits.predict` documents the arguments. The result has a last axis of targets.

    `fitted` are the rows that were fitted, unless the fits were loaded.
    """
    if is_struct(X):
        of_table = partial(
            predict, subject, equations, fitted, by=by, lag=lag, allow_unseen=allow_unseen
        )
        return predict_struct(of_table, X, subject.apart or equations.theta.shape[1])
    design, count, stack = subject.design, len(equations.theta) // (subject.apart or 1), as_stack(X)
    if subject.rolling and stack is not None:
        raise ValueError("a rolling fit predicts rows by position, so it takes no stack")
    if by is not None and subject.keys is None:
        raise ValueError("this rolling fit has no groups, so it takes no key")
    if lag and not subject.rolling:
        raise ValueError("only a rolling fit takes a lag")
    if stack is not None:
        if by is not None or len(stack) != count:
            raise ValueError(f"a stack needs a matrix for each of the {count:,} fits, and no key")
        X = unstacked(stack, stack.shape, "X")
    names = subject.keys.names if subject.keys is not None and stack is None else ()
    data = read(DesignReader(design), X, allow_unseen=allow_unseen, usual_groups=names, groups=by)
    columns = data.X
    check_not_empty(columns.rows, 1, "X")
    if stack is not None:
        fits = np.arange(count).repeat(stack.shape[1])
    elif subject.rolling:
        if columns.rows != count:
            raise ValueError(
                f"a rolling fit predicts row i by fit i, so X needs {count:,} rows, not "
                f"{columns.rows:,}; for later rows, use fits[-1].predict"
            )
        grouping = subject.rolling.grouping
        if subject.keys is not None and data.groups is not None:
            _check_order(subject.keys, group_of_rows(grouping), data.groups)
        is_checked = data.groups is not None and subject.rolling.times is None
        may_move = subject.keys is not None or subject.rolling.times is not None
        if may_move and not is_checked and fitted is not None and _are_reordered(fitted, columns):
            advice = "" if subject.rolling.times else ", or give their keys as `by`"
            raise ValueError(
                "a rolling fit predicts row i by fit i, but X seems to hold the fitted rows in "
                f"another order; pass them as they were fitted{advice}"
            )
        fits = earlier_rows(grouping, lag)
    else:
        assert subject.keys is not None
        fits = _by_key(subject.keys, data.groups, allow_unseen)
    for mask in (data.unseen or {}).values():
        fits[mask] = -1
    if subject.apart:
        return _predict_apart(equations, data, fits, subject.apart)
    values = _predict_each(equations, data, fits)
    return values if stack is None else values.reshape(*stack.shape[:2], -1)


def residuals(design: Design, predicted: Array, X: Any, y: Any) -> Array:
    """y less what `predict` gave for X, which is overwritten."""
    if (stack := as_stack(X)) is not None:
        if y is None:
            raise ValueError("a stack holds no target, so pass y")
        X, y = unstacked(stack, stack.shape, "X"), unstacked(y, stack.shape, "y")
    reader = DesignReader(design)
    Y, targets = reader.observed(X, y), predicted.shape[-1]
    if Y.shape[1] != targets:
        raise ValueError(f"y has {Y.shape[1]} columns, but {targets} were fitted")
    if (np.isinf(Y) if design.missing == "drop" else ~np.isfinite(Y)).any():
        reader.explain(X, y)
    with np.errstate(all="ignore"):
        return np.subtract(Y.reshape(predicted.shape), predicted, out=predicted)


def _check_order(keys: GroupKeys, groups: Numbers, new: RowGroups) -> None:
    """Rows that were sorted by key may have lost their order in time, so none are matched up."""
    moved = (keys.match(new) != groups) & (groups < keys.count)  # the others have no fit
    if moved.any():
        raise ValueError(
            f"a rolling fit predicts row i by fit i, but row {moved.argmax()} has another "
            f"{listing(keys.names)} than the row that was fitted there; pass the rows in the order "
            "in which they were fitted, and sort them afterwards"
        )


def _are_reordered(fitted: Dataset, columns: View) -> bool:
    """Whether each row that counted is among the columns' rows, though not each in its place."""
    counted = np.arange(columns.rows) if fitted.weights is None else np.flatnonzero(fitted.weights)
    some = counted[:: -(-len(counted) // _COMPARED_ROWS) or 1]
    if np.array_equal(fitted.X.take_rows(some).block(), columns.take_rows(some).block()):
        return False
    return bool(np.isin(_digests(fitted.X)[counted], _digests(columns)).all())


@np.errstate(all="ignore")
def _digests(X: View) -> Array:
    """A number for each row, whose bits do not depend on the row's place."""
    digests = np.zeros(X.rows)
    for rows, block in X.blocks():
        for j, column in enumerate(block.T):
            digests[rows] += column * np.sin(j + 1)
    return digests


def _by_key(keys: GroupKeys, new: RowGroups | None, allow_unseen: bool) -> Numbers:
    if new is None:
        raise ValueError(f"pass the rows' keys as `by`, or as columns of X: {listing(keys.names)}")
    fits = keys.match(new)
    if not allow_unseen and (unknown := (fits < 0) & (new.codes >= 0)).any():
        row = int(unknown.argmax())
        key = ", ".join(each.name_at(new.codes[row]) for each in new.keys)
        raise ValueError(
            f"row {row} has the key {key!r:.80}, which was not fitted; pass unseen='nan' to "
            "get NaN for such rows"
        )
    return fits


def _predict_apart(equations: Equations, data: Dataset, fits: Numbers, targets: int) -> Array:
    """(m, k), of targets that are held apart."""
    data.explain = cache(data.explain)  # one look at X serves them all
    values, count = np.empty((targets, len(fits))), len(equations.theta) // targets
    for j in range(targets):
        values[j] = _predict_each(equations, data, np.where(fits < 0, -1, j * count + fits))[:, 0]
    return values.T


def _predict_each(equations: Equations, data: Dataset, fits: Numbers) -> Array:
    """(m, k): row i by the fit fits[i], or NaN where that is -1."""
    design, columns = data.design, data.X
    theta, scale, shift, null_spaces, places = equations
    expansion = None if design.terms is None else Expansion(columns.cols, design.terms)
    values = np.empty((columns.rows, theta.shape[1]))
    explained, noise = False, columns.noise() if expansion is None else EPS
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
                data.explain()
                explained = True
            if not (np.isnan(given[suspect]).any(axis=1) | np.isnan(own[suspect, 0, -1])).all():
                raise OverflowError("a prediction is too large for float64")
        if null_spaces is not None and places is not None:
            at = np.flatnonzero((chosen >= 0) & (places[chosen] >= 0))
            values[rows][at[null_spaces.are_broken(block[at], places[chosen[at]], noise)]] = np.nan
    return values
