"""The effects of two or more categories, and the rank of their dummies.

Some effects add up to zero in every row. Holding one level at zero for each such direction makes
the rest unique. Exact elimination finds those directions, unless the levels are so well mixed that
it fills in. Conjugate gradients are quick on just such levels, and then probe for them instead.
"""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy import sparse

from steepest._backend import Array, Numbers, View, backend
from steepest._backend.conjugate_gradients import ConjugateGradients, dots
from steepest._backend.reference.effects import EFFECT_COLUMNS, Levels, Table
from steepest._solvers.absorb.complement import Schur, diagonal_table
from steepest._solvers.absorb.products import products_of
from steepest._solvers.algebra import pivoted_qr
from steepest._solvers.tolerances import (
    NULL_PROBES,
    NULL_SIZE,
    PROBE_TOL,
    SCHUR_RIDGE,
    SINGULAR_SCHUR_RIDGE,
)

# Exact arithmetic needs a step for each level at most, and rounding delays that.
_STEPS_PER_LEVEL, _SPARE_STEPS = 10, 1000
# The rate of a solve foretells its length, but is believed only up to so many times the work done.
_FORESIGHT = 16
# Elimination may first cost as much as the steps of a quick probe.
_PROBE_STEPS = 10
# The work of one of its multiplications, which are modular and scattered.
_ELIMINATING = 3
# Each round shrinks what an ill-conditioned solve has left, and keeps what is null.
_PROBE_ROUNDS = 3
# What is left of a probe exceeds its residual, by little if the levels are well mixed.
_PROBE_MARGIN = 0.1
# So many probes that find nothing new leave a chance of about NULL_SIZE⁴ that something is left.
_SPARE_PROBES = 4
# numpy sums so many in the time that a pass takes to start.
_FEW_NUMBERS = 1 << 12


def not_converged() -> ValueError:
    return ValueError(
        "the absorbed effects did not converge: their levels are too weakly connected, or the "
        "weights too far apart, for float64; absorb fewer categories, or drop the rows of "
        "negligible weight"
    )


def weighted_squares(values: Array, weights: Array) -> Array:
    """For each column, Σ weight value², on the pool unless there are few."""
    if values.size <= _FEW_NUMBERS:
        return np.asarray(np.einsum("i,ij,ij->j", weights, values, values))
    weight, mean, variance = backend().statistics(View.of(values), weights, False)[:3]
    return np.asarray(weight * (variance + mean * mean))


class ReducedSystem:
    """The largest category comes first. `totals` is the weight of each level."""

    def __init__(self, categories: Sequence[Levels], weights: Array | None) -> None:
        self._S = S = Schur(products_of(categories, weights))
        self.totals = np.concatenate([S.products.first_totals, S.totals])
        # The heaviest levels are the ones to hold, since the rounding of the others ends up there.
        ranks = np.empty(S.size, np.int32)
        ranks[np.argsort(-S.totals, kind="stable")] = np.arange(S.size)[::-1]
        self._probed_null: Array | float = 0.0

        work = _PROBE_STEPS * S.step_work if len(categories) > 2 else math.inf
        if (basis := _null_basis(categories, weights, ranks, work)) is not None:
            self._solver = _HeldSolver(S, basis)
        else:
            self._probe(categories, weights, ranks, work)
        self.rank = int(np.count_nonzero(self._solver.free))  # beyond the first category's

    def solve(self, sums: Array, tol: float) -> Array:
        """Overwrites `sums` with the effects e that have D'WD e = sums. Returns each e'D'WD e."""
        products, totals = self._S.products, self._S.products.first_totals
        first, others = sums[: len(totals)], sums[len(totals) :]
        right = others - products.reduce(first)
        others[:] = self._solver.solve(right, tol)
        squares = weighted_squares(first, 1 / totals) + np.abs(dots(others, right))
        products.back_substitute(first, others)
        return np.asarray(squares)

    def null_effects(self, random: np.random.Generator) -> Array:
        """(all levels, NULL_PROBES): random effects that add up to zero in every row."""
        products, basis = self._S.products, self._solver.basis
        others = basis @ random.standard_normal((basis.shape[1], NULL_PROBES)) + self._probed_null
        no_sums = np.zeros((len(products.first_totals), NULL_PROBES))
        return np.concatenate([products.back_substitute(no_sums, others), others])

    def _probe(
        self, categories: Sequence[Levels], weights: Array | None, ranks: Numbers, work: float
    ) -> None:
        """Find the null space a few directions at a time, beyond what pairs of categories show.

        If it proves large, elimination is tried again for as long as the probes have taken.
        """
        rows = len(categories[0].codes)
        basis = _null_basis_of_pairs(categories, weights, ranks)
        # The rank depends only on which rows count, and is clearest when they count alike.
        even = self._S if weights is None else Schur(self._S.products.evenly())
        solver, random = _HeldSolver(even, basis), np.random.default_rng(0)
        width = _SPARE_PROBES
        while True:
            solver.hold(solver.held, SINGULAR_SCHUR_RIDGE)
            probes, found = solver.probe(random, width)
            solver.held[found] = True
            if len(found):
                self._probed_null += probes[:, :NULL_PROBES] * math.sqrt(rows)
            if len(found) <= width - _SPARE_PROBES:
                break
            width = EFFECT_COLUMNS if len(found) == width else _SPARE_PROBES
            if solver.spent > 2 * work:
                work = solver.spent
                if (whole := _null_basis(categories, weights, ranks, work)) is not None:
                    basis, solver.held[:], self._probed_null = whole, False, 0.0
                    break
        self._solver = _HeldSolver(self._S, basis)
        self._solver.hold(solver.held, SCHUR_RIDGE)


def _null_basis(
    categories: Sequence[Levels], weights: Array | None, ranks: Numbers, most_work: float
) -> Table | None:
    arrays = backend().null_basis(categories, weights, ranks, most_work / _ELIMINATING)
    return None if arrays is None else sparse.csr_array(arrays, (len(ranks), len(ranks)))


def _null_basis_of_pairs(
    categories: Sequence[Levels], weights: Array | None, ranks: Numbers
) -> Table:
    """The null effects that need only two categories, which are constant in each connected group.

    The pairs of most groups go first. A later group is taken if it has no open level so far, since
    it is then surely new.
    """
    pairs = combinations(range(len(categories)), 2)
    each = [_connected_groups(categories, i, j, weights, ranks) for i, j in pairs]
    each.sort(key=lambda groups: -groups.trace())
    basis = each[0]
    for groups in each[1:]:
        is_new = abs(groups).T @ basis.diagonal() == 0
        new = groups @ diagonal_table(is_new.astype(float))
        basis = basis + new - new @ basis  # the old columns must be zero at the new open levels
    return basis


def _connected_groups(
    categories: Sequence[Levels], i: int, j: int, weights: Array | None, ranks: Numbers
) -> Table:
    """A column for each group: 1 on its levels of category j, and -1 on those of an earlier i.

    As in every basis, the first category's levels are left out.
    """
    larger, smaller = categories[i], categories[j]
    starts = np.cumsum([0, 0, *(levels.count for levels in categories[1:])])
    basis = _null_basis([larger, smaller], weights, ranks[starts[j] : starts[j + 1]], math.inf)
    assert basis is not None
    leaders = basis.indices + starts[j]  # each row has a single entry
    values, levels = np.ones(smaller.count), np.arange(starts[j], starts[j + 1])
    if i > 0 and basis.trace() > 1:  # a single group is only the two constants
        kept = slice(None) if weights is None else weights > 0
        partners = np.empty(larger.count, np.int32)
        partners[larger.codes[kept]] = smaller.codes[kept]
        leaders = np.append(leaders, leaders[partners])
        values = np.append(values, -np.ones(larger.count))
        levels = np.append(levels, np.arange(starts[i], starts[i + 1]))
    return sparse.csr_array((values, (levels, leaders)), (len(ranks), len(ranks)))


class _HeldSolver:
    """Solves with S, where only the `free` levels may have an effect.

    `basis` is a `null_basis`, N, whose open levels are held. Merely dropping them would leave a
    slow direction for each. So the preconditioner M acts on all the levels, and its result is moved
    along the null space until they are zero: (I - N) M⁻¹ (I - N)'. Levels that probes found have no
    column in N. If any are `held`, all are merely dropped.
    """

    def __init__(self, S: Schur, basis: Table) -> None:
        self._S, self.basis, self._transposed = S, basis, basis.T
        self._closed = basis.diagonal() == 0
        self.free, self.held = self._closed, np.zeros(S.size, bool)
        self.spent = 0.0  # on steps

    def hold(self, held: Numbers, ridge: float) -> None:
        self.free, self.held = self._closed & ~held, held
        self._S.precondition_without(~self.free if held.any() else held, ridge)

    def _precondition(self, residual: Array) -> Array:
        if self.held.any():
            return np.asarray(self._S.precondition(residual) * self.free[:, None])
        effects = self._S.precondition(residual - self._transposed @ residual)
        return np.asarray(effects - self.basis @ effects)

    def _times(self, effects: Array) -> Array:
        return np.asarray(self._S.times(effects) * self.free[:, None])

    def solve(self, right: Array, tol: float, reference: Array | None = None) -> Array:
        """S x = right, until each residual is `tol` of the first, or of √reference."""
        residual = right * self.free[:, None]
        cg = ConjugateGradients(self._times, self._precondition, np.zeros_like(residual), residual)
        inverse_totals, before = 1 / self._S.totals[:, None], math.inf
        for step in range(_STEPS_PER_LEVEL * len(residual) + _SPARE_STEPS):
            squares = dots(cg.residual, cg.residual * inverse_totals)
            reference = squares if reference is None else reference
            solved = squares <= tol**2 * reference
            if solved.all():
                return cg.x
            gap = float(np.log(squares[~solved] / reference[~solved] / tol**2).max())
            # The steps ahead, at the last one's rate. Refining the answer takes as many again.
            ahead = gap / (before - gap) * self._S.step_work if gap < before else math.inf
            if step > 1 and self._S.improve(min(ahead, _FORESIGHT * self.spent)):
                cg.restart(cg.residual)
            before = gap
            self.spent += self._S.step_work
            if not cg.step(solved):
                break
        raise not_converged()

    def probe(self, random: np.random.Generator, width: int) -> tuple[Array, Numbers]:
        """Random null vectors, and a level to hold for each dimension that they span.

        A random z less the solution of Sx = Sz is null. Pivoted QR counts the dimensions.
        """
        root = np.sqrt(self._S.totals)[:, None]
        probes = random.standard_normal((len(root), width)) / root
        probes[~self.free] = 0
        # To show that nothing is null, the probes need only shrink below NULL_SIZE.
        enough = _PROBE_MARGIN * NULL_SIZE / math.sqrt(len(root))
        for tol in (enough, *[PROBE_TOL] * _PROBE_ROUNDS):
            reference = dots(probes * root, probes * root)
            if reference.max() < NULL_SIZE**2:
                break
            probes -= self.solve(self._times(probes), tol, reference)
        R, _, pivots = pivoted_qr((probes * root).T, None)
        return probes, pivots[: np.count_nonzero(np.abs(R.diagonal()) > NULL_SIZE)]
