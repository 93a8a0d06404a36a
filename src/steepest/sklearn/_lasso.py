"""`Lasso` and `ElasticNet`, and their `path`."""

from typing import Any, Self

from sklearn import linear_model

from steepest._solvers.problem import Problem
from steepest.sklearn._elastic_net import (
    alpha_grid,
    duality_gaps,
    fit_and_record,
    fit_path,
    has_plain_settings,
    plain_options,
    read_grid,
    read_unless_rejected,
    result_type,
)
from steepest.sklearn._regressor import FastPredict
from steepest.sklearn._validation import (
    VERSION,
    Samples,
    are_flags,
    attempt,
    is_count,
    is_nonnegative,
    is_share,
)

# The arguments that `path` recognises, with the parent's defaults.
_PATH_DEFAULTS: dict[str, Any] = {
    "l1_ratio": 0.5,
    "eps": 1e-3,
    "n_alphas": 100 if VERSION < (1, 9) else "deprecated",
    "alphas": None if VERSION < (1, 9) else 100,
    "positive": False,
    "return_n_iter": False,
    "copy_X": True,
    "tol": 1e-4,
    "max_iter": 1000,
}


def enet_path(X: Any, y: Any, **params: Any) -> Any:
    """The alphas, coefficients (n, alphas) and gaps, as `sklearn.linear_model.enet_path`."""
    return _exact_path(X, y, params) or linear_model.enet_path(X, y, **params)


def lasso_path(X: Any, y: Any, **params: Any) -> Any:
    """The alphas, coefficients (n, alphas) and gaps, as `sklearn.linear_model.lasso_path`."""
    path = None if "l1_ratio" in params else _exact_path(X, y, params | {"l1_ratio": 1})
    return path or linear_model.lasso_path(X, y, **params)


def _exact_path(X: Any, y: Any, params: dict[str, Any]) -> tuple[Any, ...] | None:
    """None if the call is the parent's, as are those that the parent's own `fit` makes."""
    given = _PATH_DEFAULTS | params
    grid = read_grid(given["n_alphas"], given["alphas"], counts_since=(1, 9))
    recognised = (
        len(given) == len(_PATH_DEFAULTS)
        and are_flags(given["positive"], given["return_n_iter"], given["copy_X"])
        and is_share(given["l1_ratio"])
        and is_nonnegative(given["eps"])
        and given["eps"] > 0
        and is_nonnegative(given["tol"])
        and is_count(given["max_iter"])
        and (given["l1_ratio"] > 0 or not isinstance(grid, int))
    )
    data = read_unless_rejected(None, X, y, None) if recognised else None
    if grid is None or not data or data.Y.ndim > 1:  # several targets share their zeros
        return None
    if (path := attempt(_solve_path, data, grid, float(given["l1_ratio"]), given)) is None:
        return None  # the parent says what is wrong with the data
    return (*path, [1] * len(path[0])) if given["return_n_iter"] else path


def _solve_path(
    data: Samples, grid: Any, l1_ratio: float, given: dict[str, Any]
) -> tuple[Any, ...]:
    problem, options = Problem(data), plain_options(data, False, given["positive"])
    count = grid if isinstance(grid, int) else len(grid)
    if not problem.without_gram(options, count):
        problem = Problem(data, problem.gram)
    if isinstance(grid, int):
        grid = alpha_grid(problem, options, l1_ratio, given["eps"], grid)
    theta = fit_path(problem, options, grid, l1_ratio)[:, 0]
    gaps = duality_gaps(problem, options, theta, grid * l1_ratio, grid * (1 - l1_ratio))
    return grid, theta[:, :-1].T.astype(result_type(data), order="C"), gaps


class ElasticNet(FastPredict, linear_model.ElasticNet):  # type: ignore[misc]
    """A lasso and a ridge together, as `sklearn.linear_model.ElasticNet`, but exact.

    Parameters
    ----------
    alpha : float, default 1
    l1_ratio : float, default 0.5
        The lasso's share of the penalty.
    fit_intercept : bool, default True
    positive : bool, default False
    precompute, max_iter, copy_X, tol, warm_start, random_state, selection
        They matter only where scikit-learn fits: with `alpha` 0, or with a matrix as `precompute`.

    Attributes
    ----------
    coef_ : ndarray of shape (n,) or (k, n)
    intercept_ : float or ndarray of shape (k,)
    dual_gap_ : float or ndarray of shape (k,)
        A bound on how far the objective is above its minimum. Here it is rounding noise.
    n_iter_ : int or list of int
        1 for an exact solve.
    sparse_coef_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from steepest.sklearn import ElasticNet
    >>> ElasticNet(alpha=2).fit([[-1, 1], [1, 1], [-1, -1], [1, -1]], [-4, 6, -5, 5]).coef_
    array([2., 0.])
    """

    path = staticmethod(enet_path)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit to X of shape (m, n), y of shape (m,) or (m, k), and weights of shape (m,)."""
        recognised = (
            has_plain_settings(self)
            and are_flags(self.precompute, self.warm_start)
            and is_nonnegative(self.alpha)
            and self.alpha > 0
            and is_share(self.l1_ratio)
        )
        if not (recognised and (data := read_unless_rejected(self, X, y, sample_weight))):
            super().fit(X, y, sample_weight, check_input)
            return self
        with data:
            fit_and_record(self, data, Problem(data), float(self.alpha), float(self.l1_ratio))
        return self


class Lasso(ElasticNet, linear_model.Lasso):  # type: ignore[misc]
    """Least squares with a lasso penalty, as `sklearn.linear_model.Lasso`, but exact.

    It minimises half the mean squared error plus ``alpha * sum(abs(coef))``. That is `ElasticNet`
    with `l1_ratio` 1, and its other parameters and its attributes are the same.

    Examples
    --------
    >>> from steepest.sklearn import Lasso
    >>> Lasso(alpha=2).fit([[-1, 1], [1, 1], [-1, -1], [1, -1]], [-4, 6, -5, 5]).coef_
    array([3., 0.])
    """
