"""The subspace in which a descent stays, so that a few dozen products serve all of its steps.

With A the scaled Hessian, k steps move θ by -f(A) g, where f(λ) = (1 - (1 - αλ)ᵏ) / λ. That lies in
the Krylov space of the first gradient g. In its Lanczos basis the same steps run on the small
tridiagonal T. A step from coordinates c then misses only α β c_last, which bounds the error.
"""

import math

import numpy as np

from steepest._backend import Array
from steepest._solvers import tolerances
from steepest._solvers.iterative.lanczos import Lanczos, norm
from steepest._solvers.iterative.modes import moved_by
from steepest._solvers.iterative.objective import Objective

_SETTLED = 6  # vectors, after which the rate of convergence says something of the future
_SAMPLED_STEPS = 8  # the error varies smoothly with the logarithm of the step number


class KrylovSpace:
    """All vectors here are in scaled coordinates: θ / scale, and the gradient times scale."""

    def __init__(
        self, objective: Objective, scale: Array, alpha: float, theta: Array, gradient: Array
    ) -> None:
        self._objective, self._alpha, self._start_norm = objective, alpha, norm(theta)
        self._most = objective.work.most_vectors
        self.basis = Lanczos(lambda v: scale * objective.hessp(scale * v), gradient, self._most)
        self._covered = 0.0  # steps
        self.to_come = 0.0  # once it has stopped growing: the products that it would still need

    def cover(self, steps: int) -> int:
        """Grow the basis until it serves so many steps from its start. Returns how many it does."""
        if steps > self._covered and not self.to_come:
            # Steps that are asked for one at a time must not each cost a look at the error.
            with np.errstate(all="ignore"):
                self._grow(max(steps, int(1.25 * self._covered)))
        return int(min(steps, self._covered))

    def holds(self, gradient: Array) -> bool:
        """Whether a gradient from a later pass still lies in the space."""
        outside = gradient - self.basis.expand(self.basis.project(gradient))
        return norm(outside) <= tolerances.KRYLOV_LEAK * norm(gradient)

    def _grow(self, steps: int) -> None:
        basis, excess, batch = self.basis, math.inf, 1
        if not basis.size:
            basis.extend()
        while basis.size < steps and 0 < basis.beta < math.inf:
            counts = np.geomspace(basis.size + 1, steps, _SAMPLED_STEPS).round()
            errors = self._error_over_tolerance(counts)
            if (errors <= 1).all():
                break
            # At the latest rate of convergence, so many products are still to come.
            before, excess = excess, math.log(errors.max())
            rate = (before - excess) / batch
            to_come = excess / rate if rate > 0 else math.inf
            to_come = min(to_come, steps if basis.size >= _SETTLED else basis.size)
            if basis.size == self._most or self._objective.hessian_pays(to_come):
                good = counts[: np.argmax(errors > 1)]
                self._covered = max(self._covered, good.max(initial=basis.size))
                self.to_come = to_come
                return
            # A look at the error is not free, so cheap products go in longer batches.
            work, has_hessian = self._objective.work, self._objective.hessian is not None
            wanted = max(to_come / 4, work.products_per_look(basis.size, has_hessian), 1)
            batch = min(int(wanted), basis.size, self._most - basis.size)
            for _ in range(batch):
                if 0 < basis.beta < math.inf:
                    basis.extend()
        self._covered = steps if basis.beta else math.inf

    def _error_over_tolerance(self, counts: Array) -> Array:
        """For each number of steps k. The error is at most k α β |c_last|."""
        basis, alpha = self.basis, self._alpha
        values, vectors = np.linalg.eigh(basis.tridiagonal())
        c = (moved_by(counts[:, None], alpha * values) * vectors[0]) @ vectors.T
        length = np.abs(c).max(axis=1)
        start = self._start_norm / (alpha * basis.start_norm)
        tolerance = tolerances.KRYLOV_ERROR * length + tolerances.KRYLOV_START_ERROR * start
        allowed = np.maximum(
            tolerance / (counts * alpha * basis.beta), tolerances.EIGENVECTOR_ROUNDING * length
        )
        # Steps that overflow are never taken.
        ratios: Array = np.nan_to_num(np.abs(c[:, -1]) / allowed, nan=0.0, posinf=0.0)
        return ratios
