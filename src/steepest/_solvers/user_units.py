"""A solution's coefficients as the user reads them."""

import numpy as np

from steepest._backend import Array
from steepest._solvers.result import Solution
from steepest._solvers.shifted_basis import Basis


def user_theta(solution: Solution, basis: Basis | None) -> Array:
    """(k, n + 1), the intercepts last. A lasso's zeros and active bounds stay exact."""
    theta = solution.theta
    if basis is not None:
        theta = basis.in_user_units(theta)
        if solution.user_coef is not None:
            theta[:, :-1] = solution.user_coef
    if solution.undetermined is not None:
        theta = np.where(solution.undetermined, np.nan, theta)
    return theta
