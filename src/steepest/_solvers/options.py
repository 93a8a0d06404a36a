"""What a solver is asked to minimise: the penalty, the intercept and the cut-off for the rank."""

import sys
from typing import NamedTuple

from steepest._backend import Array


class SolverOptions(NamedTuple):
    """Minimise the weighted squared residuals plus ridge |v|² + 2 m lasso Σ|v|, within the bounds.

    m is the total weight. v is M w, times each feature's standard deviation if `standardize`.
    """

    ridge: float = 0.0
    intercept: bool = True
    M: Array | None = None  # from the fitted coefficients to the user's; None is the identity
    tol: float = 0.0  # also cut unit-scaled singular values below this share of the largest
    lasso: float = 0.0
    bounds: tuple[Array, Array] | None = None  # (n,) each, on M w; infinite where there is none
    standardize: bool = False
    drop: bool = False  # whether later redundant features get 0, in place of the shortest v
    # What the caller will keep of the answer, which decides how far it is refined.
    to_float32: bool = False
    residual_norms: bool = True
    copies: Array | None = None  # beside a lasso: how many equal features each stands for

    def ridge_scale(self, scale: Array | float) -> Array | float:
        """The ridge acts on this times w, if the lasso acts on `scale` times it."""
        return scale if self.copies is None else scale / self.copies**0.5

    def ridge_in(self, unit: float) -> float:
        """The same ridge, for weights that were divided by the square of this unit."""
        return min(self.ridge / unit / unit, sys.float_info.max)
