"""The fits for many ridges, from one reduction of the Gram's root."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal, lapack, svd

from steepest._backend import Array, Numbers
from steepest._solvers.algebra import bidiagonalize, product
from steepest._solvers.penalties import UserSystem
from steepest._solvers.plan import MOST_SMALL_COLUMNS
from steepest._solvers.tolerances import RIDGE_PATH_CONDITION

# An SVD takes as long as so many tridiagonal solves for each feature, and Python around those
# solves as long as the SVD of so many features.
_SOLVES_PER_FEATURE, _FREE_FEATURES = 4, 32


def singular_vectors_pay(features: int, fits: int) -> bool:
    """Only on small matrices, for which LAPACK's plain SVD starts no threads."""
    is_small = 0 < features < MOST_SMALL_COLUMNS
    return is_small and fits > _SOLVES_PER_FEATURE * (features - _FREE_FEATURES)


class RidgeSpectrum(NamedTuple):
    """With A = U S V', the user's coefficients under a ridge are V diag(gains) U'B."""

    safe: Numbers  # the indexes of the ridges that are well conditioned
    V: Array  # (n, n), with the penalty's scale undone
    gains: Array  # (safe, n): S / (S² + ridge)
    rotated: Array  # (n, k): U'B

    @classmethod
    def of(cls, system: UserSystem, ridges: Array) -> "RidgeSpectrum":
        A = system.A / system.scale
        U, S, Vt = svd(A, full_matrices=False, check_finite=False, lapack_driver="gesvd")
        sizes = np.hypot(S, np.sqrt(ridges)[:, None])
        safe = np.flatnonzero(sizes[:, -1] > S[0] / RIDGE_PATH_CONDITION)
        V = (Vt / system.scale * (system.norms > 0)).T
        return cls(safe, V, S / sizes[safe] / sizes[safe], product(U.T, system.B))

    def times(self, rows: Array) -> Array:
        """(r, safe, k): r rows times each ridge's coefficients, which are never formed."""
        n, k = self.rotated.shape
        shrunk = (self.gains.T[:, :, None] * self.rotated[:, None]).reshape(n, -1)
        return product(product(rows, self.V), shrunk).reshape(len(rows), len(self.safe), k)


def ridge_path(system: UserSystem, ridges: Array, wanted: list[int]) -> dict[int, Array]:
    """One reduction A = U D V' to a bidiagonal serves each ridge that is well conditioned.

    Then scale * v = V z, where [[root, D], [D', -root]] [r; z] = [U'B; 0] and root = √ridge.
    With z and r interleaved that matrix is tridiagonal, with eigenvalues ±hypot(S, root) for A's
    singular values S. For few features and many fits, it is quicker to go on to the SVD.
    """
    n, k = system.A.shape[1], system.B.shape[1]
    if singular_vectors_pay(n, len(wanted) * k):
        found = RidgeSpectrum.of(system, ridges[wanted])
        thetas = system.theta(found.times(np.eye(n)).transpose(1, 2, 0))
        return {wanted[i]: theta for i, theta in zip(found.safe, thetas, strict=True)}
    d, e, C, V = bidiagonalize(system.A / system.scale, system.B)
    beside, right = np.empty(2 * n - 1), np.zeros((2 * n, k))
    beside[::2], beside[1::2], right[1::2] = d, e, C
    least, most = _extreme_singular_values(beside)
    roots, signs = np.sqrt(ridges), np.tile([-1.0, 1.0], n)
    safe = [i for i in wanted if np.hypot(least, roots[i]) > most / RIDGE_PATH_CONDITION]
    z = np.empty((len(safe), k, n))
    for each, root in zip(z, roots[safe], strict=True):
        each[:] = lapack.dgtsv(beside, root * signs, beside, right)[3][::2].T
    coef = product(z.reshape(-1, n), V.T).reshape(z.shape) / system.scale * (system.norms > 0)
    return dict(zip(safe, system.theta(coef), strict=True))


def _extreme_singular_values(beside: Array) -> tuple[float, float]:
    """Of a bidiagonal, from its diagonal and superdiagonal interleaved."""
    size, unit = len(beside) + 1, np.abs(beside).max() or 1.0
    least, most = (
        eigvalsh_tridiagonal(np.zeros(size), beside / unit, "i", (i, i))[0] * unit
        for i in (size // 2, size - 1)
    )
    return least, most
