"""All that least squares needs to know of the data, in n (n + k) numbers for k targets."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from steepest._backend import EPS, Array, Numbers
from steepest._backend.double_double import two_sum
from steepest._inputs.dataset import weight_unit
from steepest._solvers.algebra import (
    can_multiply,
    certain_cholesky,
    check_memory,
    column_norms,
    fold_rows,
    product,
    reduce_rows,
    root_of_cross_products,
)
from steepest._solvers.moments import merge_terms
from steepest._solvers.tolerances import KNOWN_NULL_PIVOT, LARGEST_NORM, STEADY_DRIFT, STREAM_VIF

_MANY_LEVELS = 64  # fewer dummies are factored as quickly as they are taken out


@dataclass(slots=True)
class Gram:
    """The weighted moments of n features X and k targets Y, about their means.

    As cross-products, `matrix` is X'[X Y] and `corner` the diagonal of Y'Y. They hold
    16 - 2 log10(condition) digits. As a root, `matrix` is Q'[X Y] for an orthonormal Q that spans
    X, and `corner` the norm of each target outside that span. They hold 16 - log10(condition).

    Each mean is `shift + offset`: one float64 would lose a timestamp's low digits.
    No operation changes its arguments.
    All sums are in the weights of `Dataset.ordinary`.
    """

    features: int
    rows: int
    weight: float
    shift: Array  # (n + k,)
    offset: Array  # (n + k,)
    matrix: Array  # (n, n + k)
    corner: Array  # (k,)
    is_root: bool
    eps: Array | float  # the features' relative rounding noise; infinite if that is all one is
    heaviest: float = 1.0  # the largest weight, as the user gave it
    null: Array | None = None  # (d, n): sums of features that are constant by construction
    log_weights: float = 0.0  # Σ log w over the rows that count, of the weights as given

    @property
    def root_weight(self) -> float:
        """The root of the sum of the weights that the user gave, which cannot overflow."""
        return math.sqrt(self.weight) * weight_unit(self.heaviest)

    def holding(self, matrix: Array, corner: Array, is_root: bool) -> "Gram":
        """A new Gram of the same rows. `replace` would take much of a small chunk's time."""
        rows = self.features, self.rows, self.weight, self.shift, self.offset
        rest = self.eps, self.heaviest, self.null, self.log_weights
        return Gram(*rows, matrix, corner, is_root, *rest)

    def squares(self) -> Array:
        """(n + k,): the diagonal of the cross-products."""
        return np.concatenate([self.matrix.diagonal(), self.corner])

    def norms(self) -> Array:
        """(n + k,): the centred columns' Euclidean norms."""
        if not self.is_root:
            return np.sqrt(np.maximum(self.squares(), 0))
        norms = column_norms(self.matrix)
        norms[self.features :] = np.hypot(norms[self.features :], self.corner)
        return norms

    def has_finite_norms(self) -> bool:
        """For a root, whose entries may all be in range though a column's norm is not."""
        if np.abs(self.matrix).max(initial=self.corner.max()) < LARGEST_NORM:
            return True
        with np.errstate(all="ignore"):
            return bool(np.isfinite(self.norms()).all())

    def as_root(self) -> "Gram":
        if self.is_root:
            return self
        n = self.features
        unit, norms = self.unit_scaled()
        squares = self.corner / norms[n:] / norms[n:]
        least_pivot = EPS if self.null is None else KNOWN_NULL_PIVOT
        root, outside = root_of_cross_products(unit, squares, least_pivot)
        return self.holding(root * norms, outside * norms[n:], is_root=True)

    def is_well_conditioned(self) -> bool:
        """Whether no feature or target is nearly explained by other features. Not for a root.

        What is `null` by construction does not count, since no digits are needed to know it.
        """
        matrix, squares, null, between, level_means = _without_largest_category(self)
        n = len(matrix)
        A = matrix[:, :n]
        if null is not None and len(null):
            # This adds 1 to the unit-scaled cross-products along each null vector.
            rows = null * np.maximum(squares, 0)
            lengths = np.sqrt(np.einsum("ij,ij->i", rows, null))
            rows /= np.where(lengths > 0, lengths, 1)[:, None]
            A = A + product(rows.T, rows)
        diagonal = A.diagonal() + (squares == 0)  # a constant column has no digits to lose
        factor = certain_cholesky(A.T, squares, STREAM_VIF, diagonal=diagonal)
        if factor is None:
            return False
        explained = np.square(product(matrix[:, n:].T, factor.inverse_root)).sum(axis=1)
        if level_means is not None:
            explained += between
            dummy_vif = 1 + np.square(product(level_means, factor.inverse_root)).sum(axis=1)
            if not dummy_vif.max() < STREAM_VIF:
                return False
        return bool((explained <= self.corner * (1 - 1 / STREAM_VIF)).all())

    @np.errstate(over="ignore", invalid="ignore")
    def merge(self, other: "Gram", keep_digits: bool = True) -> "Gram":
        """The Gram of both sets of rows, by `merge_terms`. One without rows is skipped.

        Cross-products are kept while they are well conditioned, and otherwise a triangular root.
        Without `keep_digits` they are kept regardless, as `form_gram` would give them.
        """
        if not (self.rows and other.rows):
            return self if self.rows else other
        heaviest = max(self.heaviest, other.heaviest)
        a, b = _reweighted(self, heaviest), _reweighted(other, heaviest)
        if a.weight < b.weight:
            a, b = b, a
        gap = (b.shift - a.shift) + (b.offset - a.offset)
        step, drift = merge_terms(a.weight, b.weight, gap)
        shift, offset = two_sum(a.shift, a.offset + step)
        total = _add_cross_products(a, b, drift, keep_digits) or _add_roots(a, b, drift)
        total.rows, total.weight = a.rows + b.rows, a.weight + b.weight
        total.log_weights = a.log_weights + b.log_weights
        total.shift, total.offset, total.eps = shift, offset, np.maximum(a.eps, b.eps)
        return total

    __add__ = merge

    def transform(self, L: Array, constant: Array | float = 0.0) -> "Gram":
        """The Gram with X L + constant as its features. `eps` is left for the caller to set."""
        n, features = L.shape
        root = self.as_root()
        rows = np.hstack([product(root.matrix[:, :n], L), root.matrix[:, n:]])
        matrix, outside = reduce_rows(rows, features)
        return replace(
            root,
            features=features,
            shift=np.append(root.shift[:n] @ L + constant, root.shift[n:]),
            offset=np.append(root.offset[:n] @ L, root.offset[n:]),
            matrix=matrix,
            corner=np.hypot(root.corner, outside),
            eps=0.0,
            null=None,
        )

    def select(
        self, features: Sequence[int | None] | None = None, targets: Sequence[int] | None = None
    ) -> "Gram":
        """These features and these targets, by index, in this order. The default is all of them.

        A feature of None is a column of zeros. Selecting features leaves `eps` for the caller.
        """
        gram = self if targets is None else self._with_targets(np.array(targets))
        if features is None:
            return gram
        check_memory(len(features))
        n = self.features
        picks = [n if j is None else j for j in features]
        if gram.is_root:
            return gram.transform(np.eye(n, n + 1)[:, picks])
        columns = [*picks, *range(n + 1, len(gram.shift) + 1)]
        shift, offset = (np.insert(each, n, 0)[columns] for each in (gram.shift, gram.offset))
        padded = np.insert(np.insert(gram.matrix, n, 0, axis=0), n, 0, axis=1)
        matrix = padded[np.ix_(picks, columns)]
        return replace(
            gram, features=len(picks), shift=shift, offset=offset, matrix=matrix, eps=0.0, null=None
        )

    def _with_targets(self, targets: Numbers) -> "Gram":
        kept = np.append(np.arange(self.features), self.features + targets)
        return replace(
            self,
            shift=self.shift[kept],
            offset=self.offset[kept],
            matrix=self.matrix[:, kept],
            corner=self.corner[targets],
        )

    def unit_scaled(self) -> tuple[Array, Array]:
        """The cross-products of columns of unit norm, and the scale of each column."""
        norms = self.norms()
        norms[norms == 0] = 1
        return self.matrix / norms / norms[: self.features, None], norms


def from_square(matrix: Array, features: int, is_root: bool) -> tuple[Array, Array]:
    """A Gram's `matrix` and `corner` from the whole cross-products of [X Y], or their root."""
    if is_root:
        return reduce_rows(matrix, features)
    return matrix[:features], matrix.diagonal()[features:].copy()


def _without_largest_category(
    gram: Gram,
) -> tuple[Array, Array, Array | None, Array | None, Array | None]:
    """The other columns' products within its levels, which spares factoring its dummies.

    Also the other features' squares and null vectors, the targets' squares between the levels, and
    each level's mean features times the root of its weight. Without a category those two are None.
    """
    matrix, squares, null, n = gram.matrix, gram.matrix.diagonal(), gram.null, gram.features
    if null is None or n < _MANY_LEVELS:
        return matrix, squares, null, None, None
    # A null vector of ones lists dummies of which each row has exactly one.
    is_shared = np.count_nonzero(null, axis=0) > 1
    sizes = null.sum(axis=1) * ((null == 0) | ((null == 1) & ~is_shared)).all(axis=1)
    if sizes.max(initial=0) < _MANY_LEVELS:
        return matrix, squares, null, None, None
    largest = sizes.argmax()
    levels, others = np.flatnonzero(null[largest]), np.flatnonzero(null[largest] == 0)
    columns = np.append(others, np.arange(n, len(gram.shift)))
    level_weights = gram.weight * (gram.shift + gram.offset)[levels]
    roots = np.sqrt(np.where(level_weights > 0, level_weights, np.inf))
    means = matrix[levels[:, None], columns] / roots[:, None]
    of_features, of_targets = means[:, : len(others)], means[:, len(others) :]
    within = matrix[others[:, None], columns] - product(of_features.T, means)
    null = np.delete(null, largest, axis=0)[:, others]
    return within, squares[others], null, np.square(of_targets).sum(axis=0), of_features


def _reweighted(gram: Gram, heaviest: float) -> Gram:
    """In the unit of weight that goes with a heavier row."""
    if heaviest == gram.heaviest:
        return gram
    ratio = weight_unit(gram.heaviest) / weight_unit(heaviest)
    if ratio != 1:
        root = gram.as_root()
        weight = root.weight * ratio * ratio
        gram = replace(root, weight=weight, matrix=root.matrix * ratio, corner=root.corner * ratio)
    return replace(gram, heaviest=heaviest)


def _add_cross_products(a: Gram, b: Gram, drift: Array, keep_digits: bool) -> Gram | None:
    """None if either is a root, or if the drift of the means would cost the sum its digits."""
    if a.is_root or b.is_root or not can_multiply(np.abs(drift)):
        return None
    n = a.features
    matrix = drift[:n, None] * drift
    matrix += a.matrix
    matrix += b.matrix
    total = a.holding(matrix, drift[n:] ** 2 + a.corner + b.corner, is_root=False)
    # A sum is no worse conditioned than its parts, but for the drift.
    share = b.weight / (a.weight + b.weight)
    steady = (drift * drift <= share * STEADY_DRIFT * total.squares()).all()
    return total if steady or not keep_digits or total.is_well_conditioned() else None


def _add_roots(a: Gram, b: Gram, drift: Array) -> Gram:
    """Fold b's rows into a's triangle, at O(n (n + k)) a row."""
    n = a.features
    a, b = a.as_root(), b.as_root()
    R, outside = a.matrix, np.hypot(a.corner, b.corner)
    places = np.arange(n)
    if np.count_nonzero(R[:, :n][places[:, None] > places]):  # it is no triangle yet
        R, _ = reduce_rows(R, n)
    rows = np.concatenate([b.matrix[b.matrix.any(axis=1)], drift[None]])
    if n:
        R, rows = fold_rows(R, rows)
    total = a.holding(R, np.hypot(outside, column_norms(rows)), is_root=True)
    if not total.has_finite_norms():
        raise OverflowError("X or y is too large for float64; scale the data first")
    return total
