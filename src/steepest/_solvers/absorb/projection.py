"""The effects of categories on each column.

By Frisch-Waugh-Lovell, a fit to what is left has the slopes and residuals of the fit with dummies.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from steepest._backend import EPS, Array, Numbers, View, backend, mute
from steepest._backend.reference.effects import EFFECT_COLUMNS, Levels
from steepest._errors import NotFinite
from steepest._inputs.dataset import Dataset
from steepest._solvers.absorb.plain import as_plain, level_means
from steepest._solvers.absorb.reduced import ReducedSystem, not_converged, weighted_squares
from steepest._solvers.algebra import power_of_two
from steepest._solvers.tolerances import (
    EFFECTS_ROUNDING,
    EFFECTS_SOLVE_TOL,
    EVEN_WEIGHTS,
    NULL_PROBES,
    SMALL_EFFECTS_CHANGE,
)

# Each round gains digits, or the problem is beyond float64.
_MAX_ROUNDS = 20
# The rows whose median shifts a column. They only need to land among the data.
_SAMPLE_ROWS = 15
# The rows that are compared at a time. The first show most categories not to be nested.
_NESTING_ROWS = 1 << 14
# Columns within so many powers of two of 1 need no unit of their own.
_ORDINARY_BITS = 64
# Cross-tabulations have 32-bit indices.
_MAX_ENTRIES = 2**31 - 1


class Projection(NamedTuple):
    # For each category, (levels, columns of [X Y]). The first has the constant.
    effects: list[Array]
    totals: list[Array]  # for each category, the weight of each level, in ordinary weights
    rank: int  # of all the dummies together
    # For each category, (levels, NULL_PROBES): random effects that add up to zero in every row. The
    # list is empty if only constants do, so that the rows determine every combination of levels.
    null: list[Array]
    # For each category, (levels, k): the weighted sum of the targets less their means.
    target_sums: list[Array]
    # (n, k): the part of the centred cross-products X'WY that the effects account for.
    explained: Array


def project(data: Dataset, categories: Sequence[Levels]) -> Projection:
    """The weighted least-squares effects of the categories on every column of [X Y]."""
    if data.X.rows * (len(categories) - 1) > _MAX_ENTRIES:
        most = _MAX_ENTRIES // (len(categories) - 1)
        raise ValueError(f"{len(categories)} categories can be absorbed in at most {most:,} rows")
    data = data.ordinary
    categories = [Levels(np.ascontiguousarray(codes), count) for codes, count in categories]
    needed, coarse = _needed(categories, data.weights)
    n, sums_of_targets = data.X.cols, []
    effects = [np.zeros((levels.count, data.X.cols + data.targets)) for levels in categories]
    dummies = _Dummies([categories[i] for i in needed], data.weights)
    settled = np.zeros(n + data.targets, bool)
    if len(categories) == 1:
        out = effects[0][:, :n]
        settled[:n] = level_means(data.X, categories[0], data.weights, dummies.totals, out)
    for columns, X, Y in _column_groups(data, settled):
        shift = _typical_row(X, Y, data.weights)
        found, sums = dummies.effects(X, Y, shift, max(0, n - columns.start))
        for i, values in zip(needed, dummies.split(found), strict=True):
            if values.shape == effects[i].shape:
                effects[i] = values
            else:
                effects[i][:, columns] = values
        effects[0][:, columns] += shift
        sums_of_targets.append(sums)
        del found, values  # before the next are made
    centred = np.hstack(sums_of_targets)
    sums_of_targets.clear()
    dummies.centre(centred)
    totals = dict(zip(needed, dummies.split(dummies.totals), strict=True))
    target_sums = dict(zip(needed, dummies.split(centred), strict=True))
    explained = sum(np.einsum("li,lj->ij", effects[i][:, :n], target_sums[i]) for i in needed)
    for i, (fine, group) in coarse.items():
        count = categories[i].count
        totals[i] = np.bincount(group, totals[fine], count).astype(float)
        target_sums[i] = np.transpose([np.bincount(group, s, count) for s in target_sums[fine].T])

    order = range(len(categories))
    constants_only = sum(levels.count - 1 for levels in categories) + 1 == dummies.rank
    null = {} if constants_only else _null_effects(dummies, needed, coarse)
    return Projection(
        effects,
        [totals[i] for i in order],
        dummies.rank,
        [null[i] for i in sorted(null)],
        [target_sums[i] for i in order],
        np.asarray(explained),
    )


class _Coarse(NamedTuple):
    """A category that only groups the levels of another."""

    fine: int  # the index of that other
    group: Numbers  # of each of its levels


def _null_effects(
    dummies: "_Dummies", needed: Sequence[int], coarse: Mapping[int, _Coarse]
) -> dict[int, Array]:
    assert dummies.system is not None
    random = np.random.default_rng(1)
    null = dict(zip(needed, dummies.split(dummies.system.null_effects(random)), strict=True))
    for i, (fine, group) in coarse.items():  # an effect can move from a group to its members
        null[i] = random.standard_normal((group.max() + 1, NULL_PROBES))
        null[fine] -= null[i][group]
    return null


class _Dummies:
    """D, for categories that come largest first."""

    def __init__(self, categories: Sequence[Levels], weights: Array | None) -> None:
        self.categories, self.weights = categories, weights
        self.starts = np.cumsum([0, *(levels.count for levels in categories)])
        self.even = weights is None or bool(
            weights.max() <= EVEN_WEIGHTS * weights.min(where=weights > 0, initial=np.inf)
        )
        self.rank = categories[0].count
        self.system: ReducedSystem | None = None
        if len(categories) == 1:
            self.totals = level_weights(categories[0], weights)
            return
        self.system = ReducedSystem(categories, weights)
        self.totals = self.system.totals
        self.rank += self.system.rank

    def split(self, values: Array) -> list[Array]:
        """Values for all the levels, by category."""
        return np.split(values, self.starts[1:-1])

    def centre(self, sums: Array) -> None:
        """Make columns' sums by level what they would be if the columns had a mean of zero."""
        first = slice(self.starts[1])
        means = np.einsum("ij->j", sums[first]) / self.totals[first].sum()
        sums -= self.totals[:, None] * means

    def _solve(self, sums: Array) -> Array:
        """Overwrites the sums with their effects e, and returns each column's ‖√W D e‖."""
        if self.system is not None:
            return np.sqrt(self.system.solve(sums, EFFECTS_SOLVE_TOL))
        sums /= self.totals[:, None]
        return np.sqrt(weighted_squares(sums, self.totals))

    def effects(self, X: View, Y: Numbers | None, shift: Array, first: int) -> tuple[Array, Array]:
        """Those of [X Y] - shift, and the sums by level of its columns from the `first` on.

        They are found by iterative refinement on residuals taken from the data.
        """
        weight = self.totals[: self.starts[1]].sum()
        sums_left = partial(backend().level_sums, X, Y, self.weights, shift, self.categories)
        effects, sizes = sums_left(None)
        if not np.isfinite(sizes).all():
            if backend().all_finite(X) and (Y is None or np.isfinite(Y).all()):
                raise OverflowError("the data are too large for float64; scale them first")
            raise NotFinite
        sums = effects[:, first:].copy()
        # In units of each column's mean size no square overflows, and its norm is about √weight.
        size = power_of_two(sizes / weight)
        unit = None if np.abs(np.log2(size)).max() < _ORDINARY_BITS else size
        size = size if unit is None else size / unit
        previous = self._solve(_scaled(effects, unit, np.divide))
        norm = np.sqrt(weight * size**2 + weighted_squares(effects, self.totals))
        _scaled(effects, unit, np.multiply)
        done = np.zeros(len(shift), bool)
        for _ in range(_MAX_ROUNDS):
            correction = sums_left(effects)[0]
            change = self._solve(_scaled(correction, unit, np.divide))
            effects += _scaled(correction, unit, np.multiply)
            del correction  # before the next is made
            done |= change <= (EFFECTS_ROUNDING if self.even else SMALL_EFFECTS_CHANGE) * norm
            if self.even:  # the next change would be about change² / previous
                done |= change**2 <= EPS * norm * previous
            if done.all():
                return effects, sums
            previous = change
        raise not_converged()


def _scaled(values: Array, unit: Array | None, operation: np.ufunc) -> Array:
    """In place."""
    return values if unit is None else operation(values, unit, out=values)


def level_weights(levels: Levels, weights: Array | None) -> Array:
    ones = View.of(np.broadcast_to(1.0, len(levels.codes)))
    return backend().level_sums(ones, None, weights, np.zeros(1), [levels], None)[0][:, 0]


def grouping(
    fine: Numbers, count: int, coarse: Numbers, counted: Numbers | None = None
) -> Numbers | None:
    """The coarse code of each of the `count` fine ones, or None if any has several.

    Only the rows in which `counted` is not zero are looked at.
    """
    group = np.full(count, -1, coarse.dtype)
    for begin in range(0, len(fine), _NESTING_ROWS):
        rows = slice(begin, begin + _NESTING_ROWS)
        kept = slice(None) if counted is None else counted[rows] != 0
        levels, groups = fine[rows][kept].astype(np.intp), coarse[rows][kept]
        if (is_new := (known := group.take(levels)) < 0).any():
            group[levels[is_new]] = groups[is_new]
            known = group.take(levels)
        if not np.array_equal(known, groups):
            return None
    return group


def _needed(
    categories: Sequence[Levels], weights: Array | None
) -> tuple[list[int], dict[int, _Coarse]]:
    """The categories to solve for, largest first, and those that only group one of these."""
    codes = [levels.codes for levels in categories]
    needed: list[int] = []
    coarse: dict[int, _Coarse] = {}
    for i in sorted(range(len(categories)), key=lambda i: -categories[i].count):
        # Grouping the largest needs no search: each level is then a connected group of its own.
        for j in needed[1:]:
            if (group := grouping(codes[j], categories[j].count, codes[i], weights)) is not None:
                coarse[i] = _Coarse(j, group)
                break
        else:
            needed.append(i)
    return needed, coarse


def _column_groups(data: Dataset, settled: Numbers) -> Iterator[tuple[slice, View, Numbers | None]]:
    """The columns of [X Y], as many at a time as a pass takes, unless all those are settled."""
    n, Y = data.X.cols, data.Y.reshape(data.X.rows, data.targets)
    for begin in range(0, n + data.targets, EFFECT_COLUMNS):
        end = begin + EFFECT_COLUMNS
        if settled[begin:end].all():
            continue
        targets = Y[:, max(begin - n, 0) : max(end - n, 0)]
        if begin >= n:
            yield slice(begin, end), View.of(targets).muted(data.weights), None
        else:
            X = as_plain(data.X.take_columns(begin, min(end, n))).muted(data.weights)
            yield slice(begin, end), X, mute(targets, data.weights) if targets.size else None


def _typical_row(X: View, Y: Numbers | None, weights: Array | None) -> Array:
    """For each column, one of its middle values."""
    rows = np.linspace(0, X.rows - 1, _SAMPLE_ROWS).astype(np.intp)
    if weights is not None:
        # Rows of little weight may lie anywhere.
        heaviest = weights.argmax()
        rows = np.append(rows[weights[rows] > weights[heaviest] / _SAMPLE_ROWS], heaviest)
    sample = X.take_rows(rows).block()
    if Y is not None:
        sample = np.column_stack([sample, Y[rows]])
    return np.ascontiguousarray(np.sort(sample, axis=0)[len(rows) // 2])
