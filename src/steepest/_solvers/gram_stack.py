"""A `Gram` for each key, all in a few arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from steepest._backend import Array, Numbers, View, backend
from steepest._backend.double_double import two_sum
from steepest._backend.reference.groups import GroupRuns
from steepest._cached import cached_property
from steepest._errors import NotFinite
from steepest._inputs.dataset import Dataset, weight_unit
from steepest._inputs.row_groups import GroupKeys
from steepest._solvers.algebra import column_norms, product, reduce_rows
from steepest._solvers.batch.groups import written_out
from steepest._solvers.gram import Gram
from steepest._solvers.shifted_basis import Basis

_CACHED_NUMBERS = 1 << 13  # in each of the arrays of a merge, which then stay in the cache


class _Means(NamedTuple):
    root_weights: Array  # (g, 1)
    shift: Array
    offset: Array


@dataclass(frozen=True, eq=False)
class GramStack:
    """The moments of n features and k targets in the rows of each of g keys, about its own means.

    A key's *root* is a few rows that have its centred X'[X Y] and the diagonal of its Y'Y. They
    come from a QR, so they need no test of their condition. There are about n + 1 of them, and
    fewer than the key had, so a stack is never much larger than its data.

    Every key has a row that counts. The sums are in the weights that the user gave.
    """

    keys: GroupKeys
    features: int
    rows: Numbers  # (g,)
    root_weights: Array  # (g,): the root of the sum of the weights, which cannot overflow
    heaviest: Array  # (g,): the largest weight
    log_weights: Array  # (g,)
    shift: Array  # (g, n + k): each mean is `shift + offset`
    offset: Array
    bounds: Numbers  # (g + 1,): key i has root[bounds[i] : bounds[i + 1]]
    root: Array  # (bounds[g], n + k)
    eps: Array | float = 0.0  # as in `Gram`

    @classmethod
    def of(
        cls, data: Dataset, keys: GroupKeys, groups: GroupRuns, basis: Basis | None
    ) -> "GramStack":
        """The groups list only rows that count, and none is empty. `data.X` is not expanded."""
        X, rows = written_out(data.X), np.diff(groups.bounds)
        if basis is not None:
            X = Basis(X.cols, basis.terms).expand(X)
            scale, shift = (np.tile(each, (len(rows), 1)) for each in (basis.scale, basis.shift))
            groups = groups._replace(scale=scale, shift=shift)
        found = backend().group_roots(X, data.Y, data.weights, groups, True)
        bounds, root, root_weights, shift, offset = found
        if not (np.isfinite(root).all() and np.isfinite(offset).all()):
            raise NotFinite
        heaviest, logs = np.ones(len(rows)), np.zeros(len(rows))
        if (weights := data.weights) is not None:
            weights = weights if groups.order is None else weights[groups.order]
            heaviest = np.maximum.reduceat(weights, groups.bounds[:-1])
            logs = np.add.reduceat(np.log(weights), groups.bounds[:-1])
        return cls(keys, X.cols, rows, root_weights, heaviest, logs, shift, offset, bounds, root)

    @property
    def size(self) -> int:
        """The numbers that a merge must move."""
        return self.root.size + self.shift.size + self.offset.size

    @cached_property
    def root_weight(self) -> float:
        """Of all the keys together."""
        return float(column_norms(self.root_weights))

    def weights(self, unit: Array | float, which: slice) -> Array:
        """Their sums, over the square of a unit. Those of unweighted rows are exact."""
        are_ones = (self.heaviest[which] == 1) & (self.log_weights[which] == 0)
        roots = self.root_weights[which] / unit
        return np.where(are_ones, self.rows[which] / unit / unit, roots * roots)

    def gram(self, i: int) -> Gram:
        n, heaviest = self.features, float(self.heaviest[i])
        unit = weight_unit(heaviest)
        with np.errstate(all="ignore"):
            weight = float(self.weights(unit, slice(i, i + 1))[0])
        root = reduce_rows(self.root[self.bounds[i] : self.bounds[i + 1]] / unit, n)
        moments = int(self.rows[i]), weight, self.shift[i], self.offset[i], *root
        return Gram(n, *moments, True, self.eps, heaviest, log_weights=float(self.log_weights[i]))

    def __add__(self, other: "GramStack") -> "GramStack":
        """The roots of a key that is in both are folded together, with the drift of their means."""
        keys, ours, theirs = self.keys.union(other.keys)
        count, p = keys.count, self.root.shape[1]
        a, b = np.full((2, count), -1)  # each key's place in either stack
        a[ours], b[theirs] = np.arange(len(ours)), np.arange(len(theirs))
        is_shared = (a >= 0) & (b >= 0)

        shift, offset = np.empty((count, p)), np.empty((count, p))
        pieces, step = [self.root, other.root], max(1, _CACHED_NUMBERS // p)
        for run in (slice(begin, begin + step) for begin in range(0, count, step)):
            shift[run], offset[run], drift = _merged(self._means(a[run]), other._means(b[run]))
            pieces.append(drift.compress(is_shared[run], axis=0))
        shared = np.flatnonzero(is_shared)
        owners = (ours, self.bounds), (theirs, other.bounds), (shared, np.arange(len(shared) + 1))
        return GramStack(
            keys,
            self.features,
            _at(self.rows, a) + _at(other.rows, b),
            np.hypot(_at(self.root_weights, a), _at(other.root_weights, b)),
            np.maximum(_at(self.heaviest, a), _at(other.heaviest, b)),
            _at(self.log_weights, a) + _at(other.log_weights, b),
            shift,
            offset,
            *self._folded(np.concatenate(pieces), _interleaved(owners, count)),
        )

    def _means(self, places: Numbers) -> _Means:
        shift, offset = self.shift.take(places, axis=0), self.offset.take(places, axis=0)
        return _Means(_at(self.root_weights, places)[:, None], shift, offset)

    def _folded(self, rows: Array, groups: GroupRuns) -> tuple[Numbers, Array]:
        """The bounds and the roots of these groups of rows."""
        if not len(rows):
            return groups.bounds, rows
        n = self.features
        X, Y = View.of(rows[:, :n]), rows[:, n:]
        bounds, root, *_ = backend().group_roots(X, Y, None, groups, False)
        if not np.isfinite(root).all():
            raise OverflowError("X or y is too large for float64; scale the data first")
        return bounds, root

    def pooled(self) -> "GramStack":
        """A stack of one, for the rows of all the keys. It goes by the label of the heaviest."""
        n, heavy = self.features, self.root_weights.argmax(keepdims=True)
        shares = np.square(self.root_weights / self.root_weight)
        gaps = (self.shift - self.shift[heavy]) + (self.offset - self.offset[heavy])
        step = shares @ gaps
        rows = np.concatenate([self.root, (gaps - step) * self.root_weights[:, None]])
        return GramStack(
            self.keys.take(heavy),
            n,
            self.rows.sum(keepdims=True),
            np.array([self.root_weight]),
            self.heaviest.max(keepdims=True),
            self.log_weights.sum(keepdims=True),
            *two_sum(self.shift[heavy], self.offset[heavy] + step),
            *self._folded(rows, GroupRuns(np.array([0, len(rows)]))),
            self.eps,
        )

    def transform(self, L: Array, constant: Array | float = 0.0) -> "GramStack":
        """With X L + constant as the features. `eps` is left for the caller to set."""
        n, features = L.shape
        shift, offset, root = (
            np.hstack([product(each[:, :n], L), each[:, n:]])
            for each in (self.shift, self.offset, self.root)
        )
        shift[:, :features] += constant
        return replace(self, features=features, shift=shift, offset=offset, root=root, eps=0.0)

    def select(
        self, features: Sequence[int | None] | None = None, targets: Sequence[int] | None = None
    ) -> "GramStack":
        """As `Gram.select`."""
        if features is None and targets is None:
            return self
        n, p = self.features, self.root.shape[1]
        features = range(n) if features is None else features
        of_targets = range(n, p) if targets is None else [n + j for j in targets]
        columns = [*(j or 0 for j in features), *of_targets]
        shift, offset, root = (
            each.take(columns, axis=1) for each in (self.shift, self.offset, self.root)
        )
        for each in shift, offset, root:
            each[:, [place for place, j in enumerate(features) if j is None]] = 0
        return replace(self, features=len(features), shift=shift, offset=offset, root=root, eps=0.0)

    def mean(self) -> Array:
        """Of all the keys together, roughly."""
        return np.square(self.root_weights / self.root_weight) @ self.shift

    def flattened(self, floor: Array) -> "GramStack":
        """As `Gram.flattened`, for each key."""
        sizes = np.diff(self.bounds)
        varies = np.abs(self.root) >= floor * self.root_weights.repeat(sizes)[:, None]
        filled, constant = np.flatnonzero(sizes), np.ones(self.shift.shape, bool)
        constant[filled] = ~np.logical_or.reduceat(varies, self.bounds[filled])
        zero = constant & (np.abs(self.shift) < floor)
        root = self.root * ~constant.repeat(sizes, axis=0)
        return replace(self, shift=self.shift * ~zero, offset=self.offset * ~zero, root=root)


def _at(values: Numbers, places: Numbers) -> Numbers:
    """Zero where the place is -1."""
    return np.where(places < 0, 0, values[places])


@np.errstate(all="ignore")
def _merged(a: _Means, b: _Means) -> tuple[Array, Array, Array]:
    """The shift, the offset and the drift of `merge_terms`, from the roots of the weights."""
    total = np.hypot(a.root_weights, b.root_weights)
    root_share_a, root_share_b = a.root_weights / total, b.root_weights / total
    gap = (b.shift - a.shift) + (b.offset - a.offset)
    from_a = root_share_a >= root_share_b  # the step from the heavier mean rounds least
    step = np.where(from_a, root_share_b**2, -(root_share_a**2)) * gap
    shift, offset = np.where(from_a, a.shift, b.shift), np.where(from_a, a.offset, b.offset)
    return *two_sum(shift, offset + step), a.root_weights * root_share_b * gap


def _interleaved(lists: Sequence[tuple[Numbers, Numbers]], count: int) -> GroupRuns:
    """The rows of each key, from consecutive lists of rows, each with its keys and their bounds."""
    sizes = np.zeros(count, np.int64)
    for keys, bounds in lists:
        sizes[keys] += np.diff(bounds)
    joint = np.append(0, sizes.cumsum())
    order, free, first = np.empty(joint[-1], np.int64), joint[:-1].copy(), 0
    for keys, bounds in lists:
        rows = np.arange(bounds[-1])
        order[(free[keys] - bounds[:-1]).repeat(np.diff(bounds)) + rows] = first + rows
        free[keys] += np.diff(bounds)
        first += len(rows)
    return GroupRuns(joint, order)
