"""The fits for many ridges, from one reduction of the Gram."""

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal, lapack

from steepest._backend import Array
from steepest._solvers.algebra import bidiagonalize, product
from steepest._solvers.penalties import UserSystem
from steepest._solvers.tolerances import RIDGE_PATH_CONDITION


def ridge_path(system: UserSystem, ridges: Array, wanted: list[int]) -> dict[int, Array]:
    """One reduction A = U D V' to a bidiagonal serves each ridge that is well conditioned.

    Then scale * v = V z, where [[root, D], [D', -root]] [r; z] = [U'B; 0] and root = √ridge.
    With z and r interleaved that matrix is tridiagonal, with eigenvalues ±hypot(S, root) for A's
    singular values S.
    """
    d, e, C, V = bidiagonalize(system.A / system.scale, system.B)
    n, k = C.shape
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
