"""The cost model behind the choice of a solver. Work counts numbers read by a pass.

The constants are ratios that differ little from one processor to another. A wrong choice near a
crossover costs little, and changes nothing but the rounding.
"""

import math
from typing import NamedTuple

import numpy as np

from steepest._backend import DesignMatrix, Sparse, View
from steepest._backend.machine import memory

_NATIVE_CALL = 300  # of a step inside a native loop
_LANCZOS_CALL = 400_000  # of the Python around a Lanczos step
_EIGENVECTOR_ENTRY = 400  # for each entry of the eigenvectors of a small matrix
_HESSIAN_CALL = 30_000
_PRODUCTS_PER_READ = 40  # pairs of columns multiplied in the time that one column is read
_CACHED_NUMBERS, _CACHE_GAIN = 1 << 20, 2.5  # so many are read that much faster the second time
_PER_HESSIAN_ENTRY = 30  # to centre, scale and copy it
_PER_STORED_NUMBER = 3  # with its index, it is gathered once and scattered once
_PER_STORED_PAIR = 5  # each product of two is added at a place of its own in a large matrix
_PASSES_FOR_RATE = 20  # to find the largest curvature
_FEWEST_VECTORS = 14
_MOST_VECTORS = 256  # beyond, steps on the tridiagonal cost more than starting afresh
_ROWS_PER_VECTOR, _FREE_NUMBERS = 32, 84_000  # a basis takes 3% of X's memory, or under 1 MB
FACTORS_PER_SPECTRUM = 12  # Cholesky factors in the time of one symmetric eigendecomposition
_FACTORS_PER_FOLD = 6  # to test a fold's Gram, add it to the others as a root, and score on it
PENALTIES_PER_PASS = 16  # of a lasso's path, whose gradients one matrix product finds
_WORKING_PASSES = 8  # for one lasso: its gradients, and the copies of the columns that enter
_PASSES_PER_STRETCH = 10  # for that product and those copies, with the tries that fail
_WORKING_CALL = 8_000_000  # of the Python around either
_READS_PER_PENALTY = 6  # of the active features' rows of a Gram, to sweep and to check
_COMPENSATED_PASS = 8  # times as long as a plain one
_SPARSE_COPY = 4  # times as long, since the columns are sifted out of every row


class Stepping(NamedTuple):
    hessian: bool  # products come from the n × n matrix, not from passes over the data
    krylov: bool  # steps are taken in a Krylov basis, not one product each


class Work(NamedTuple):
    """For m rows and n parameters."""

    m: int
    n: int
    stored: int | None = None  # the numbers in a row times m, unless the matrix is dense

    @classmethod
    def of(cls, X: View) -> "Work":
        if not isinstance(X, DesignMatrix):
            return cls(X.rows, X.cols + 1)
        counts = (np.ptp(b.indptr[[0, -1]]) if isinstance(b, Sparse) else b.rows for b in X.sparse)
        return cls(X.rows, X.cols + 1, X.rows * (X.dense.cols + 1) + int(sum(counts)))

    @property
    def reading(self) -> int:
        """Of one pass."""
        if self.stored is None:
            return self.m * self.n
        return _PER_STORED_NUMBER * (self.stored + self.n)

    @property
    def is_mostly_zeros(self) -> bool:
        return self.stored is not None and 2 * self.stored < self.m * self.n

    def product(self, hessian: bool) -> float:
        if not hessian:
            return self.reading + _NATIVE_CALL
        triangle = self.n**2 / 2
        return triangle / (_CACHE_GAIN if triangle < _CACHED_NUMBERS else 1) + _NATIVE_CALL

    @property
    def has_room(self) -> bool:
        """Whether the Hessian and the work on it fit in memory."""
        return 32 * self.n**2 < memory()

    @property
    def most_vectors(self) -> int:
        """In a Lanczos basis."""
        room = max(self.reading // self.n // _ROWS_PER_VECTOR, _FREE_NUMBERS // self.n)
        return min(max(room, _FEWEST_VECTORS), _MOST_VECTORS)

    @property
    def forming(self) -> float:
        """Of the Hessian."""
        m, n, stored = self
        if stored is None:
            products = m * (n + 8) * (1 + n / _PRODUCTS_PER_READ)
        else:
            products = self.reading + _PER_STORED_PAIR * stored * stored / m / 2
        total = products + _PER_HESSIAN_ENTRY * n * n + _HESSIAN_CALL
        return total if self.has_room else math.inf

    @property
    def passes_per_direct_solve(self) -> float:
        """How many passes over sparse X cost as much as a solve by its Gram or by its dual."""
        order = min(self.m, self.n)
        smaller = self._replace(m=max(self.m, self.n), n=order)
        factoring = order**3 / _PRODUCTS_PER_READ
        return (smaller.forming + factoring) / (self.reading + _LANCZOS_CALL)

    def fold_grams_pay(self, folds: int) -> bool:
        """Whether a Gram for each fold costs less than to form each training set's afresh."""
        saved = (folds - 1) * (self.forming - _PER_HESSIAN_ENTRY * self.n**2)
        return saved > folds * _FACTORS_PER_FOLD * self.n**3 / _PRODUCTS_PER_READ

    def working_sets_pay(self, targets: int, penalties: int) -> bool:
        """Whether lassos cost less on a few features at a time than on the Gram of all."""
        stretches = (penalties - 1) / PENALTIES_PER_PASS
        passes = _WORKING_PASSES + _PASSES_PER_STRETCH * stretches
        reading = self.reading * (1 if self.stored is None else _SPARSE_COPY)
        each = passes * reading + (1 + stretches) * _WORKING_CALL
        return _WORKING_PASSES / 2 * self.reading + targets * each < self.forming

    def passes_per_penalty(self, active: int, factors: int, penalties: int) -> float:
        """How many passes cost as much as each lasso of a path on the Gram, with its factors."""
        shared = self.forming + factors * active**3 / _PRODUCTS_PER_READ
        own = _READS_PER_PENALTY * active * self.n
        return (shared / penalties + own) / (self.reading + _LANCZOS_CALL)

    def refining_pays(self, active: int) -> bool:
        """Whether a pass in two doubles costs less than the inverse that might show it needless."""
        return _COMPENSATED_PASS * self.reading + _LANCZOS_CALL < active**3 / _PRODUCTS_PER_READ

    def hessian_pays(self, products: float) -> bool:
        return products * (self.product(False) - self.product(True)) > self.forming

    def products_per_look(self, vectors: int, hessian: bool) -> float:
        """How many Lanczos steps cost as much as the eigenvectors of the tridiagonal."""
        return (2 * _LANCZOS_CALL + _EIGENVECTOR_ENTRY * vectors**2) / (
            self.product(hessian) + _LANCZOS_CALL
        )

    def steps_per_modes(self, run: int) -> float:
        """How many steps on the Hessian, in runs of this length, repay its eigenvectors."""
        saved = self.product(True) - 4 * _NATIVE_CALL - _LANCZOS_CALL / run
        entry = _EIGENVECTOR_ENTRY + self.n / 2
        return (2 * _LANCZOS_CALL + entry * self.n**2) / saved if saved > 0 else math.inf

    def restart_pays(self, vectors: int, steps: int) -> bool:
        """Whether a full basis that served so many steps beat a pass for each."""
        return vectors * (self.product(False) + _LANCZOS_CALL) < steps * self.product(False)

    def stepping(self, steps: int, needs_rate: bool, has_hessian: bool) -> Stepping:
        """The cheapest way to take so many steps."""
        # A polynomial of degree 4 √steps matches all the steps on any stable spectrum. Clustered
        # ones need far less, and are worth trying for: the Hessian can still be formed later.
        worst = min(steps, self.m + 1, self.n, 4 * math.sqrt(steps))
        hoped = min(worst, 4 + math.sqrt(steps) / 2)

        extra = _PASSES_FOR_RATE * needs_rate
        in_basis = worst * (_LANCZOS_CALL + 2 * worst * self.n)
        in_basis += steps * (worst**2 / 2 + _NATIVE_CALL)
        forming = 0 if has_hessian else self.forming
        on_data, on_hessian = self.product(False), self.product(True)
        ways = {
            Stepping(hessian=True, krylov=False): forming + (steps + extra) * on_hessian,
            Stepping(hessian=True, krylov=True): forming + (worst + extra) * self.n**2 + in_basis,
        }
        if not has_hessian:
            ways[Stepping(hessian=False, krylov=False)] = (steps + extra) * on_data
            ways[Stepping(hessian=False, krylov=True)] = (hoped + extra) * on_data + in_basis
        return min(ways, key=lambda way: (ways[way], way.hessian))
