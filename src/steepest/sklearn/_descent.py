"""`GradientDescentRegressor`. Pickles of version 0.1 name this module, so it keeps its name."""

from typing import Any, Self

from sklearn.exceptions import ConvergenceWarning

from steepest._errors import warn
from steepest._fitted.iteration import iteration_settings
from steepest._inputs.arrays import as_nonnegative
from steepest._solvers.least_squares import least_squares
from steepest._solvers.options import SolverOptions
from steepest.sklearn._regressor import Regressor, check_flag, record_fit
from steepest.sklearn._validation import read_samples


class GradientDescentRegressor(Regressor):
    """Least squares by batch gradient descent, on features that it standardises internally.

    Parameters
    ----------
    learning_rate : float, optional
        On the standardised features. By default, half the largest stable rate.
    max_iter : int, default 100,000
    tol : float, default 1e-12
        It stops when the standardised gradient is this share of its first size.
    alpha : float, default 0
        The ridge penalty, as in `Ridge`.
    fit_intercept : bool, default True

    Attributes
    ----------
    coef_ : ndarray of shape (n,) or (k, n)
        In the units of X. If features are redundant, the shortest that fit, as in
        `LinearRegression`.
    intercept_ : float or ndarray of shape (k,)
    n_iter_ : int
    cost_history_ : ndarray of shape (``n_iter_``,)
        The cost after each step, summed over the targets.
    converged_ : bool
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n,)

    Warns
    -----
    sklearn.exceptions.ConvergenceWarning
        If it runs out of steps.

    Examples
    --------
    >>> from steepest.sklearn import GradientDescentRegressor
    >>> model = GradientDescentRegressor().fit([[20], [40], [70]], [110, 120, 135])
    >>> model.coef_.round(6), model.converged_
    (array([0.5]), True)
    """

    def __init__(
        self,
        *,
        learning_rate: float | None = None,
        max_iter: int = 100_000,
        tol: float = 1e-12,
        alpha: float = 0.0,
        fit_intercept: bool = True,
    ) -> None:
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.tol = tol
        self.alpha = alpha
        self.fit_intercept = fit_intercept

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X of shape (m, n), y of shape (m,) or (m, k), and weights of shape (m,)."""
        iteration = iteration_settings("descent", self.max_iter, self.tol, self.learning_rate, None)
        assert iteration is not None
        ridge = as_nonnegative(self.alpha, "alpha")
        intercept = check_flag(self.fit_intercept, "fit_intercept")
        data = read_samples(self, X, y, sample_weight, sparse=True)
        with data:
            solution = least_squares(data, SolverOptions(ridge, intercept), iteration)
        assert solution.history is not None
        record_fit(self, data, solution.theta, data.Y.ndim == 1)
        self.cost_history_, self.n_iter_ = solution.history, len(solution.history)
        self.converged_ = bool(solution.converged)
        if not self.converged_:
            warn(
                f"descent did not converge in {self.n_iter_:,} steps; raise max_iter, or use "
                "LinearRegression or Ridge, which are exact",
                ConvergenceWarning,
            )
        return self
