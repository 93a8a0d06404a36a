"""The normal equations of the dummies, with the largest category eliminated.

With D₁ its dummies and D₂ all the others, C = D₁'WD₂ and B = D₂'WD₂, what is left is the Schur
complement S = B - C'(D₁'WD₁)⁻¹C. Holding some effects at zero makes it positive definite.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import scipy.linalg
from scipy import sparse
from scipy.sparse import csgraph

from steepest._backend import Array, Numbers, backend
from steepest._backend.conjugate_gradients import ConjugateGradients, dots
from steepest._backend.reference.effects import EFFECT_COLUMNS, Levels, Table
from steepest._solvers.algebra import banded_cholesky
from steepest._solvers.tolerances import (
    NULL_PROBES,
    NULL_SIZE,
    PROBE_TOL,
    SCHUR_RIDGE,
    SINGULAR_SCHUR_RIDGE,
)

# Forming and factoring S costs about so many steps of conjugate gradients, at the least.
_STEPS_BEFORE_FACTORING = 20
# S is factored at once if forming it takes at most so many products for each row of the data.
_CHEAP_PRODUCTS_PER_ROW = 2
# Likewise for the multiply-adds of its factor, which are far faster.
_CHEAP_FLOPS_PER_ROW = 20
# S and its factor may always hold so many numbers, and otherwise one for each row of the data.
_FACTOR_NUMBERS = 1 << 24
# Exact arithmetic needs a step for each level at most, and rounding delays that.
_STEPS_PER_LEVEL, _SPARE_STEPS = 10, 1000
# Each round shrinks what an ill-conditioned solve has left, and keeps what is null.
_PROBE_ROUNDS = 3
# So many probes that find nothing new leave a chance of about _NULL_SIZE⁴ that something is left.
_SPARE_PROBES = 4


def not_converged() -> ValueError:
    return ValueError(
        "the absorbed effects did not converge: their levels are too weakly connected, or the "
        "weights too far apart, for float64; absorb fewer categories, or drop the rows of "
        "negligible weight"
    )


def _crosstab(first: Levels, second: Levels, weights: Array | None) -> tuple[Table, Numbers]:
    arrays, labels = backend().crosstab(first, second, weights)
    return sparse.csr_array(arrays, (first.count, second.count)), labels


class ReducedSystem:
    """For two or more categories, the largest first. `totals` is the weight of each level."""

    def __init__(self, categories: Sequence[Levels], weights: Array | None) -> None:
        first, *others = categories
        self._rows = len(first.codes)
        starts = np.cumsum([0, *(levels.count for levels in others)])
        size = starts[-1]

        # In each connected group, a constant can move between a category and the first.
        self.free = np.ones(size, bool)
        self._groups: list[Numbers] = []  # for each of the others, the group of each level
        self._hidden_null: Array | float = 0.0  # what `hold_redundant_levels` finds besides
        tables, totals = [], []
        for levels, start in zip(others, starts, strict=False):
            table, labels = _crosstab(first, levels, weights)
            tables.append(table)
            self._groups.append(labels)
            totals.append(table.T @ np.ones(first.count))
            heaviest_first = np.argsort(-totals[-1], kind="stable")
            held = heaviest_first[np.unique(labels[heaviest_first], return_index=True)[1]]
            self.free[start + held] = False
        self._first_totals = tables[0] @ np.ones(others[0].count)
        self._totals = np.concatenate(totals)
        self.totals = np.concatenate([self._first_totals, self._totals])
        self._C = tables[0] if len(tables) == 1 else sparse.hstack(tables, format="csr")

        self._B = sparse.csr_array(sparse.dia_array((self._totals, 0), (size, size)))
        for i, j in combinations(range(len(others)), 2):
            pairs = _crosstab(others[i], others[j], weights)[0].tocoo()
            places = pairs.row + starts[i], pairs.col + starts[j]
            upper = sparse.csr_array((pairs.data, places), (size, size))
            self._B = self._B + upper + upper.T

        entries = np.diff(self._C.indptr).astype(float)
        self._products = float(np.square(entries).sum())
        self._diagonal = self._totals
        self._factor: tuple[Numbers, Array] | None = None
        self._ridge = SCHUR_RIDGE if len(others) == 1 else SINGULAR_SCHUR_RIDGE
        self._may_factor = True
        if self._products <= _CHEAP_PRODUCTS_PER_ROW * self._rows:
            self._factorise(_CHEAP_FLOPS_PER_ROW * self._rows)

    def solve(self, sums: Array, tol: float) -> Array:
        """Effects with D'WD effects = sums, for all the categories."""
        count = len(self._first_totals)
        first = sums[:count]
        right = sums[count:] - backend().eliminate(self._C, self._first_totals, first, None)
        others = self._conjugate_gradients(right, tol)
        first = backend().back_substitute(self._C, self._first_totals, first, others)
        return np.concatenate([first, others])

    def hold(self, free: Numbers) -> None:
        """Keep all effects but these at zero, which makes S positive definite."""
        self.free, self._ridge = free, SCHUR_RIDGE
        self._factorise_again()

    def _factorise_again(self) -> None:
        if self._factor is not None:
            self._factor = None
            self._factorise()

    def hold_redundant_levels(self) -> None:
        """Find the null space that three or more categories can leave, and hold it at zero.

        A random z less the solution of Sx = Sz is a random null vector. Pivoted QR on a few of
        them counts the dimensions that they span, and picks a level to hold for each.
        """
        random = np.random.default_rng(0)
        root = np.sqrt(self._totals)[:, None]
        while True:
            probes = random.standard_normal((len(root), EFFECT_COLUMNS)) / root
            probes[~self.free] = 0
            for _ in range(_PROBE_ROUNDS):
                reference = dots(probes * root, probes * root)
                if reference.max() < NULL_SIZE**2:
                    break
                probes -= self._conjugate_gradients(self._times(probes), PROBE_TOL, reference)
            R, pivots = scipy.linalg.qr((probes * root).T, mode="r", pivoting=True)
            found = np.count_nonzero(np.abs(R.diagonal()) > NULL_SIZE)
            self.free[pivots[:found]] = False
            if found:
                self._hidden_null += probes[:, :NULL_PROBES] * np.sqrt(self._rows)
            if found <= EFFECT_COLUMNS - _SPARE_PROBES:
                return self.hold(self.free)
            self._factorise_again()

    def null_effects(self, random: np.random.Generator) -> Array:
        """(all levels, NULL_PROBES): random effects that add up to zero in every row."""
        constants = [
            random.standard_normal((groups.max() + 1, NULL_PROBES))[groups]
            for groups in self._groups
        ]
        others = np.concatenate(constants) + self._hidden_null
        no_sums = np.zeros((len(self._first_totals), NULL_PROBES))
        first = backend().back_substitute(self._C, self._first_totals, no_sums, others)
        return np.concatenate([first, others])

    def _times(self, effects: Array) -> Array:
        product = self._B @ effects + backend().eliminate(
            self._C, self._first_totals, None, effects
        )
        return np.asarray(product * self.free[:, None])

    def _factorise(self, most_flops: float = np.inf) -> None:
        """Cholesky's factor of S in a band, ordered by reverse Cuthill-McKee, if there is room."""
        room = max(_FACTOR_NUMBERS, self._rows)
        kept = np.flatnonzero(self.free)
        self._may_factor = False
        if not len(kept) or min(self._products, len(self.free) ** 2) > room:
            return
        C = self._C
        shares = C.data / np.repeat(self._first_totals, np.diff(C.indptr))
        S = self._B - C.T.tocsr() @ sparse.csr_array((shares, C.indices, C.indptr), C.shape)
        self._diagonal = np.maximum(S.diagonal(), 0) + self._ridge * self._totals
        S = sparse.csr_matrix(S)[kept][:, kept]
        order = csgraph.reverse_cuthill_mckee(S, symmetric_mode=True)
        lower = sparse.tril(S[order][:, order], format="coo")
        width = int((lower.row - lower.col).max(initial=0)) + 1
        if width * len(kept) > room:
            return
        if width**2 * len(kept) > most_flops:
            self._may_factor = True
            return
        band = np.zeros((width, len(kept)), order="F")
        band[lower.row - lower.col, lower.col] = lower.data
        kept = kept[order]
        band[0] = self._diagonal[kept]
        factor = banded_cholesky(band)
        if factor is not None:
            self._factor = kept, factor

    def _precondition(self, residual: Array) -> Array:
        if self._factor is None:
            return np.asarray(residual / self._diagonal[:, None])
        kept, factor = self._factor
        out = np.zeros_like(residual)
        out[kept] = scipy.linalg.lapack.dpbtrs(factor, residual[kept], lower=True)[0]
        return out

    def _conjugate_gradients(
        self, right: Array, tol: float, reference: Array | None = None
    ) -> Array:
        """Solve S x = right, until each residual is `tol` of the first, or of √reference.

        Well-connected levels need a few steps. If those do not suffice, S is factored.
        """
        residual = right * self.free[:, None]
        cg = ConjugateGradients(self._times, self._precondition, np.zeros_like(residual), residual)
        inverse_totals = 1 / self._totals[:, None]
        if reference is None:
            reference = dots(residual, residual * inverse_totals)
        for step in range(_STEPS_PER_LEVEL * len(residual) + _SPARE_STEPS):
            solved = dots(cg.residual, cg.residual * inverse_totals) <= tol**2 * reference
            if solved.all():
                return cg.x
            if step == _STEPS_BEFORE_FACTORING and self._may_factor:
                self._factorise()
                cg.restart(cg.residual)
            if not cg.step(solved):
                break
        raise not_converged()
