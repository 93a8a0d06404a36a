"""The backend's quick way through a path of penalties, on the cross-products."""

import numpy as np

from steepest._backend import Array, Numbers, backend
from steepest._backend.reference.coordinate import PathLimits, PenalisedQuadratic
from steepest._solvers.active_set.face import power_of_two
from steepest._solvers.algebra import column_norms, product
from steepest._solvers.penalties import UserSystem
from steepest._solvers.tolerances import GRADIENT_ROUNDING, PATH_VIF

# A warm start takes a round or two, and a cold one about ten. More are a sign of dependence.
LIMITS = PathLimits(GRADIENT_ROUNDING, PATH_VIF, most_rounds=30, most_sweeps=4)


def descend(
    system: UserSystem, ridges: Array, lassos: Array, start: Array
) -> tuple[Array, Numbers]:
    """The user's coefficients (L, k, n), and a mask (L, k) of the exact ones."""
    unit, target_norms = power_of_two(system.norms), column_norms(system.B)
    A, sizes = system.A / unit, power_of_two(target_norms)
    G, cross = np.ascontiguousarray(product(A.T, A).T), product((system.B / sizes).T, A)
    coef = np.empty((len(ridges), *start.shape))
    exact = np.empty(coef.shape[:2], bool)
    with np.errstate(over="ignore", invalid="ignore"):
        scale = system.scale / unit
        for target, size in enumerate(sizes):
            low, high, x = (v * unit / size for v in (system.low, system.high, start[target]))
            lasso, norm = system.root.weight * scale / size, target_norms[target] / size
            q = PenalisedQuadratic(G, cross[target].copy(), scale**2, lasso, low, high, norm)
            points, exact[:, target] = backend().descend_coordinates(q, ridges, lassos, LIMITS, x)
            coef[:, target] = points * size / unit
    finite = np.isfinite(coef).all(axis=2)
    coef[~finite] = system.origin
    return coef, exact & finite
