"""A small, well-conditioned fit in one native call, where Python's own time would be most of it."""

from steepest._backend import EPS, backend
from steepest._backend.reference.small import SmallLimits
from steepest._inputs.dataset import Dataset
from steepest._solvers import tolerances
from steepest._solvers.options import SolverOptions
from steepest._solvers.result import Solution

# Within the limit on the VIF a step gains eight digits, so a fit that needs more is in doubt.
_MOST_STEPS = 4

LIMITS = SmallLimits(
    smallest_square=tolerances.SMALLEST_SQUARE,
    largest_square=tolerances.LARGEST_SQUARE,
    constant_share=EPS**2,
    most_vif=tolerances.CHOLESKY_VIF_WHEN_CHEAP,
    most_noise=tolerances.MOST_NOISE,
    gram_rounding=tolerances.GRAM_ROUNDING,
    negligible_error=tolerances.NEGLIGIBLE_ERROR,
    unchecked_step=tolerances.UNCHECKED_STEP,
    most_steps=_MOST_STEPS,
)


def solve_small(data: Dataset, options: SolverOptions) -> Solution | None:
    """What the general solver would find, or None if anything about it is doubtful."""
    X, Y, weights = data.arrays
    ridge, rows = options.ridge, data.rows
    if rows <= X.cols or (ridge and options.M is not None):
        return None
    found = backend().fit_small(X, Y, weights, ridge, options.intercept, options.tol, LIMITS)
    if found is None:
        return None
    theta, weight, mean, norms, residual_norm, T = found
    return Solution(theta, "cholesky", X.cols, rows, weight, mean, norms, residual_norm, T)
