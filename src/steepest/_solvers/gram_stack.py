"""A `Gram` for each key, all in a few arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from steepest._backend import Array, Numbers, View, backend
from steepest._backend.double_double import two_sum
from steepest._backend.reference.group_roots import GroupRoots, at_places
from steepest._backend.reference.groups import GroupRuns
from steepest._cached import cached_property
from steepest._errors import NotFinite
from steepest._inputs.dataset import Dataset, weight_unit
from steepest._inputs.row_groups import GroupKeys
from steepest._solvers.algebra import column_norms, product, reduce_rows
from steepest._solvers.gram import Gram
from steepest._solvers.shifted_basis import substitution
from steepest._solvers.span import Span
from steepest._solvers.tolerances import CONSTANT_RESIDUE

_SUBSTITUTED_NUMBERS = 1 << 20  # in the matrices of the keys that change variables together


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
    eps: Array | float = 0.0  # as in `Gram`, or (g, n)

    @classmethod
    def of(cls, data: Dataset, keys: GroupKeys, groups: GroupRuns) -> "GramStack":
        """The groups list only rows that count, and none is empty. X is a plain `View`."""
        X, rows = data.X, np.diff(groups.bounds)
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

    def root_mean_squares(self) -> Array:
        """(g, n + k): of each column, about zero."""
        filled, norms = np.flatnonzero(np.diff(self.bounds)), np.zeros(self.shift.shape)
        norms[filled] = np.hypot.reduceat(self.root, self.bounds[filled])
        return np.asarray(np.hypot(norms / self.root_weights[:, None], self.shift + self.offset))

    def gram(self, i: int) -> Gram:
        n, heaviest = self.features, float(self.heaviest[i])
        unit = weight_unit(heaviest)
        with np.errstate(all="ignore"):
            weight = float(self.weights(unit, slice(i, i + 1))[0])
        root = reduce_rows(self.root[self.bounds[i] : self.bounds[i + 1]] / unit, n)
        moments = int(self.rows[i]), weight, self.shift[i], self.offset[i], *root
        eps = np.broadcast_to(self.eps, (len(self.rows), n))[i]
        return Gram(n, *moments, True, eps, heaviest, log_weights=float(self.log_weights[i]))

    def merge(
        self, other: "GramStack", keys: GroupKeys, ours: Numbers, theirs: Numbers
    ) -> "GramStack":
        """Given the `union` of their keys. A shared key's roots and drift are folded together."""
        a, b = np.full((2, keys.count), -1)  # each key's place in either stack
        a[ours], b[theirs] = np.arange(len(ours)), np.arange(len(theirs))
        merged = backend().merge_roots(self.features, self._roots, a, other._roots, b)
        bounds, root, root_weights, shift, offset = merged
        return GramStack(
            keys,
            self.features,
            at_places(self.rows, a) + at_places(other.rows, b),
            root_weights,
            np.maximum(at_places(self.heaviest, a), at_places(other.heaviest, b)),
            at_places(self.log_weights, a) + at_places(other.log_weights, b),
            shift,
            offset,
            bounds,
            _in_range(root),
        )

    @property
    def _roots(self) -> GroupRoots:
        return GroupRoots(self.bounds, self.root, self.root_weights, self.shift, self.offset)

    def pooled(self) -> "GramStack":
        """A stack of one, for the rows of all the keys. It goes by the label of the heaviest."""
        n, heavy = self.features, self.root_weights.argmax(axis=0, keepdims=True)
        shares = np.square(self.root_weights / self.root_weight)
        gaps = (self.shift - self.shift[heavy]) + (self.offset - self.offset[heavy])
        step = shares @ gaps
        rows = np.concatenate([self.root, (gaps - step) * self.root_weights[:, None]])
        together = GroupRuns(np.array([0, len(rows)]))
        bounds, root, *_ = backend().group_roots(
            View.of(rows[:, :n]), rows[:, n:], None, together, False
        )
        return GramStack(
            self.keys.take(heavy),
            n,
            self.rows.sum(keepdims=True),
            np.array([self.root_weight]),
            self.heaviest.max(keepdims=True),
            self.log_weights.sum(keepdims=True),
            *two_sum(self.shift[heavy], self.offset[heavy] + step),
            bounds,
            _in_range(root),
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

    @np.errstate(all="ignore")
    def substituted(self, terms: Span, ratio: Array, shift: Array) -> "GramStack":
        """With each key's terms in u * ratio - shift, for its variables u. Both are (g, inputs)."""
        moved = np.flatnonzero(((ratio != 1) | (shift != 0)).any(axis=1))
        if not len(moved):
            return self
        new = replace(
            self, shift=self.shift.copy(), offset=self.offset.copy(), root=self.root.copy()
        )
        step = max(1, _SUBSTITUTED_NUMBERS // (self.features + 1) ** 2)
        for begin in range(0, len(moved), step):
            which = moved[begin : begin + step]
            new._substitute(which, substitution(terms, ratio[which], shift[which]))
        return new

    def _substitute(self, which: Numbers, S: Array) -> None:
        """In place. A term that cancels to mere rounding becomes exactly constant, or zero."""
        n, sizes = self.features, self.bounds[which + 1] - self.bounds[which]
        L, constant = S[:, :n, :n], S[:, n, :n]
        owners = np.arange(len(which)).repeat(sizes)
        rows = np.arange(len(owners)) + (self.bounds[which + 1] - sizes.cumsum())[owners]
        old, new = self.root[rows, :n].T.copy(), np.zeros((n, len(rows)))
        for i, j in zip(*np.nonzero(L.any(axis=0)), strict=True):
            new[j] += old[i] * L[:, i, j][owners]

        def spreads(root: Array) -> Array:
            sums = [np.bincount(owners, np.abs(column), len(which)) for column in root]
            return np.asarray(np.column_stack(sums) / self.root_weights[which, None])

        def times(values: Array, matrices: Array) -> Array:
            return np.asarray(np.einsum("gi,gij->gj", values, matrices))

        shift, offset = self.shift[which, :n], self.offset[which, :n]
        floor = CONSTANT_RESIDUE * times(spreads(old), np.abs(L))
        varies = spreads(new) > floor
        floor += CONSTANT_RESIDUE * (times(np.abs(shift), np.abs(L)) + np.abs(constant))
        shift, offset = times(shift, L) + constant, times(offset, L)
        stays = varies | (np.abs(shift + offset) > floor)
        self.root[rows, :n] = new.T * varies[owners]
        self.shift[which, :n], self.offset[which, :n] = shift * stays, offset * stays


def _in_range(root: Array) -> Array:
    if len(root) and not backend().all_finite(View.of(root)):
        raise OverflowError("X or y is too large for float64; scale the data first")
    return root
