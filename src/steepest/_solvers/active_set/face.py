"""The primal active-set method (Lawson and Hanson), for a lasso and bounds together.

Each coefficient is held, as a rule at zero or at a bound, or else is free within a segment on which
the penalty is linear. The free columns are kept independent, with a QR that is updated.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from steepest._backend import Array, Numbers
from steepest._solvers.algebra import pivoted_qr, power_of_two, product
from steepest._solvers.penalties import UserSystem
from steepest._solvers.tolerances import GRADIENT_ROUNDING, RANK_FLOOR, SEMINORMAL_PIVOT


def descents(gradient: Array, v: Array, lasso: Array, low: Array, high: Array) -> Array:
    """(2, n): how fast the objective falls as each coefficient rises or drops, if it may."""
    up = np.where(v < high, -gradient - np.where(v < 0, -lasso, lasso), -np.inf)
    down = np.where(v > low, gradient - np.where(v > 0, -lasso, lasso), -np.inf)
    return np.array([up, down])


def segments(sign: Array, lasso: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """How far coefficients of these signs can go while their penalties stay smooth."""
    side = sign * (lasso > 0)
    return np.where((side > 0) & (low < 0), 0, low), np.where((side < 0) & (high > 0), 0, high)


class Program(NamedTuple):
    """Minimise |A x - b|² / 2 + Σ lasso |x| within the bounds. Columns have norms near 1."""

    A: Array  # the data's rows, and then any of the ridge
    b: Array
    ridge_root: Array  # the diagonal of those rows
    lasso: Array
    low: Array
    high: Array
    cutoff: Array  # a direction u is null if |A u| <= Σ cutoff |u|
    share: Array  # the norm of the data's part of each column
    unit: Array  # x = v * unit / size
    size: float

    @classmethod
    def of(cls, system: UserSystem, target: int, ridge: float, lasso: float) -> "Program":
        ridge_root = np.sqrt(ridge) * system.ridge_scale
        unit = power_of_two(np.hypot(system.norms, ridge_root))
        A, b = system.A / unit, system.B[:, target]
        size = float(power_of_two(np.abs(b).max(initial=0)))
        if ridge:
            A, b = np.vstack([A, np.diag(ridge_root / unit)]), np.append(b, np.zeros(len(unit)))
        with np.errstate(over="ignore"):
            slopes = lasso / size * system.root.weight * (system.scale / unit)
            low, high = system.low * unit / size, system.high * unit / size
        # A penalty keeps the coefficients from fitting the rounding of the features.
        cutoff = np.maximum(system.noise * (not ridge and not lasso), RANK_FLOOR)
        share = system.norms / unit
        return cls(A, b / size, ridge_root / unit, slopes, low, high, cutoff, share, unit, size)


class Face:
    """A feasible point x, its free coefficients, and the QR of their columns."""

    def __init__(self, program: Program, start: Array) -> None:
        """`start` is in the user's units. Of its inner coefficients, independent ones are freed."""
        self.program = p = program
        self.x = x = np.clip(start * p.unit / p.size, p.low, p.high)
        self.sign = np.sign(x)
        inner = np.flatnonzero((p.low < x) & (x < p.high) & ((x != 0) | (p.lasso == 0)))
        self.free: Numbers = inner
        self.undecided: Numbers = inner[:0]  # at the minimum, those that nothing holds firmly
        self.Q, self.R = np.zeros((len(p.b), 0)), np.zeros((0, 0))
        if len(inner):
            R, Qt, order = pivoted_qr(p.A[:, inner])
            resolved = np.abs(R.diagonal()) > p.cutoff[inner].sum()
            rank = int(np.append(resolved, False).argmin())
            self.free, self.Q, self.R = inner[order[:rank]], Qt[:rank].T, R[:rank, :rank]

    @property
    def coef(self) -> Array:
        """In the user's units."""
        return self.x * self.program.size / self.program.unit

    @property
    def slopes(self) -> Array:
        """The lasso's gradient on the free coefficients."""
        slopes: Array = self.program.lasso[self.free] * self.sign[self.free]
        return slopes

    def minimise(self) -> "Face":
        """Free the coefficient that most breaks the optimality conditions, until none does.

        Only rounding could lead back to a face. No coefficient is freed from one face twice, so the
        steps end even then.
        """
        p = self.program
        tried: dict[int, list[int]] = {}
        while True:
            gradient, rounding = self._settle()
            falls = descents(gradient, self.x, p.lasso, p.low, p.high)
            excess = falls.max(axis=0) - rounding
            state = 2 * np.sign(self.x) + (self.x == p.high) + 8 * (self.x == p.low)
            state[self.free] += 16
            spent = tried.setdefault(hash(state.astype(np.int8).tobytes()), [])
            excess[self.free] = excess[spent] = 0
            for j in np.argsort(-excess)[: np.count_nonzero(excess > 0)].tolist():
                spent.append(j)
                if self._release(j, 1.0 if falls[0, j] > falls[1, j] else -1.0):
                    break
            else:
                self.undecided = np.flatnonzero(falls.max(axis=0) > -rounding)
                return self

    def solve(self, g: Array, transposed: bool = False) -> Array:
        """R⁻¹ g, or R'⁻¹ g."""
        found: Array = lapack.dtrtrs(self.R, g, trans=transposed)[0] if len(g) else g
        return found

    def advance(self, step: Array) -> float:
        """Move the free coefficients, and hold one that ends its segment. The share of the step."""
        share, blocked = self._move(self.free, step, 1.0)
        if blocked is not None:
            self._hold(blocked)
        return share

    def _settle(self) -> tuple[Array, Array]:
        """Go to the minimum of this face or of one of its sides. The gradient, and its rounding."""
        p = self.program
        while True:
            free, held = self.free, self.x.copy()
            held[free] = 0
            rest = p.b - product(held[None], p.A.T)[0]
            if np.abs(self.R.diagonal()).min(initial=1) > SEMINORMAL_PIVOT:
                # This keeps the digits of a coefficient that a ridge all but removes.
                z = self.solve(product(rest[None], p.A)[0, free] - self.slopes, transposed=True)
            else:
                z = product(rest[None], self.Q)[0] - self.solve(self.slopes, transposed=True)
            best = self.solve(z)
            self.advance(best - self.x[free])
            if len(self.free) == len(free):
                self.x[free] = np.clip(best, *self._segments(free))
                residual = product(z[None], self.Q.T) - rest
                size = np.linalg.norm(p.b) + np.linalg.norm(held * p.share)
                return product(residual, p.A)[0], GRADIENT_ROUNDING * size * p.share

    def _release(self, j: int, direction: float) -> bool:
        """Free coefficient j, or trade it against those that it depends on. False if to no gain."""
        p, moved = self.program, False
        self.sign[j] = np.sign(self.x[j]) or direction
        while True:
            inside, outside = self._project(p.A[:, j])
            pivot = float(np.linalg.norm(outside))
            members = np.append(self.free, j)
            null = direction * np.append(-self.solve(inside), 1)
            if pivot > p.cutoff[members] @ np.abs(null):
                R = np.zeros((len(members), len(members)), order="F")
                R[:-1, :-1], R[:-1, -1], R[-1, -1] = self.R, inside, pivot
                self.free, self.Q, self.R = members, np.vstack([self.Q.T, outside / pivot]).T, R
                return True
            # Along `null` the fit stays as it is, and only the lasso can fall.
            terms = p.lasso[members] * self.sign[members] * null
            if not terms.sum() < -RANK_FLOOR * np.abs(terms).sum():
                return moved
            _, blocked = self._move(members, null, np.inf)
            if blocked is None or members[blocked] == j:
                return True
            self._hold(blocked)
            moved = True

    def _project(self, column: Array) -> tuple[Array, Array]:
        """Q'a and a - Q Q'a, by Gram-Schmidt twice."""
        first = product(column[None], self.Q)
        outside = column - product(first, self.Q.T)
        second = product(outside, self.Q)
        return (first + second)[0], (outside - product(second, self.Q.T))[0]

    def _segments(self, members: Numbers) -> tuple[Array, Array]:
        p = self.program
        return segments(self.sign[members], p.lasso[members], p.low[members], p.high[members])

    def _move(self, members: Numbers, step: Array, most: float) -> tuple[float, int | None]:
        """The multiple of the step that was taken, and the place of a member that stopped it."""
        x, (low, high) = self.x[members], self._segments(members)
        ends = np.where(step > 0, high, low)
        with np.errstate(over="ignore"):
            room = np.divide(ends - x, step, out=np.full(len(x), np.inf), where=step != 0)
        length = float(room.min(initial=most))
        self.x[members] = np.clip(x + length * step, low, high)
        if not (room <= length).any():
            return length, None
        first = int(room.argmin())
        self.x[members[first]] = ends[first]
        return length, first

    def _hold(self, place: int) -> None:
        self.free = np.delete(self.free, place)
        count = len(self.free)
        Q, R = scipy.linalg.qr_delete(self.Q, self.R, place, which="col", check_finite=False)
        self.Q, self.R = Q[:, :count], np.asfortranarray(R[:count])
