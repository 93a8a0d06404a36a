"""`LinearRegression` and `Ridge`."""

from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn import linear_model

from steepest._backend import Array, Numbers, backend
from steepest._cached import cached_property
from steepest._inputs.arrays import as_nonnegative, as_numbers
from steepest._inputs.dataset import Dataset
from steepest._inputs.values import is_sparse
from steepest._solvers.direct.spectrum import fit_with_spectrum
from steepest._solvers.least_squares import least_squares, theta_per_target
from steepest._solvers.options import SolverOptions
from steepest.sklearn._regressor import FastPredict, record_fit, warn_of_cut
from steepest.sklearn._validation import (
    FLOAT32,
    Samples,
    are_flags,
    attempt,
    is_integer_or_none,
    is_nonnegative,
    is_seed,
    read_samples,
)


class _Unranked(NamedTuple):
    """A fit whose rank would take far longer than its coefficients did."""

    data: Dataset  # the caller's own arrays
    options: SolverOptions
    mean: Array  # of the columns, which shows whether they have changed

    def rank(self) -> int | None:
        X, _, weights = self.data.ordinary.arrays
        if not np.allclose(backend().statistics(X, weights, False)[1], self.mean[: X.cols], atol=0):
            return None
        return least_squares(self.data, self.options).rank


class LinearRegression(FastPredict, linear_model.LinearRegression):  # type: ignore[misc]
    """Ordinary least squares, as `sklearn.linear_model.LinearRegression`.

    Parameters
    ----------
    fit_intercept : bool, default True
    copy_X : bool, default True
        X is neither copied nor changed, whatever this says.
    tol : float, default 1e-6
        Directions whose singular value is below this share of the largest are cut, with the
        columns scaled to unit norm first. Up to the default, a direction that explains a
        significant part of y is kept all the same. 0 cuts rounding noise only.
    n_jobs : int, optional
    positive : bool, default False
        Whether no coefficient may be negative. Then `tol` has no effect, and there is no `rank_`.

    Attributes
    ----------
    coef_ : ndarray of shape (n,) or (k, n)
    intercept_ : float or ndarray of shape (k,)
    rank_ : int
        For large sparse X with many redundant columns, it is computed on first use, from a
        reference to X. It is None if X is too wide for that or has changed since, and in a pickle
        or a copy that was made before that use.
    singular_ : ndarray of shape (min(m, n),)
        Of X centred and weighted. Computed on first use, and only for dense X.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n,)

    Warns
    -----
    steepest.RankWarning
        If `tol` cut more than rounding noise.

    Examples
    --------
    >>> from steepest.sklearn import LinearRegression
    >>> model = LinearRegression().fit([[1, 1], [2, 0], [3, 5], [4, 2]], [4, 8, 6, 12])
    >>> model.coef_, model.predict([[5, 1]])
    (array([ 3., -1.]), array([16.]))
    """

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        super().__init__(
            fit_intercept=fit_intercept, copy_X=copy_X, n_jobs=n_jobs, positive=positive
        )
        self.tol = tol  # the parent has it from version 1.7 on

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X of shape (m, n), y of shape (m,) or (m, k), and weights of shape (m,)."""
        recognised = (
            are_flags(self.fit_intercept, self.copy_X, self.positive)
            and is_nonnegative(self.tol)
            and is_integer_or_none(self.n_jobs)
        )
        data = attempt(read_samples, self, X, y, sample_weight, True) if recognised else None
        if not data:
            self._forget_rank()
            super().fit(X, y, sample_weight)
            as_nonnegative(self.tol, "tol")  # which the parent ignores before version 1.7
            return self
        # On wide data the answer is not unique, so it is the parent's. That refuses sparse X.
        if self.positive and _is_wide(data) and not is_sparse(X):
            self._forget_rank()
            with suppress(RuntimeError):  # it runs out of steps if X is ill conditioned
                super().fit(X, y, sample_weight)
                return self
        if self.positive:
            theta = _fit_positive(self, data, np.zeros(1))
            self._forget_rank()
            record_fit(self, data, theta, data.Y.ndim == 1)
            return self
        options = SolverOptions(
            intercept=bool(self.fit_intercept),
            tol=float(self.tol),
            to_float32=data.dtype == FLOAT32,
            residual_norms=False,
        )
        self._forget_rank()
        with data:
            if is_sparse(X):
                solution = least_squares(data, options, coef_only=True)
            else:
                solution, self._spectrum = fit_with_spectrum(data, options)
        record_fit(self, data, solution.theta, data.Y.ndim == 1)
        if solution.rank is None:
            self._unranked = _Unranked(data, options, solution.mean)
        else:
            self.rank_ = solution.rank
        warn_of_cut(solution, self.tol)
        return self

    def _forget_rank(self) -> None:
        for stale in ("_spectrum", "singular_", "_unranked", "rank_"):
            self.__dict__.pop(stale, None)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True  # with positive=True too
        return tags

    @cached_property
    def rank_(self) -> int | None:
        if "_unranked" not in vars(self):
            raise AttributeError("rank_ is set by a fit without positive=True")
        return self._unranked.rank()

    @cached_property
    def singular_(self) -> Numbers:
        if "_spectrum" not in vars(self):
            raise AttributeError("singular_ is set by a fit to dense X without positive=True")
        return self._spectrum.values().astype(np.result_type(np.asarray(self.coef_), np.float32))

    def __getstate__(self) -> dict[str, Any]:
        """The rows stay behind. So does the n × n factor, but for its singular values."""
        state = dict(super().__getstate__())
        if state.pop("_unranked", None) is not None:
            state.setdefault("rank_", None)
        if state.pop("_spectrum", None) is not None:
            state["singular_"] = self.singular_
        return state


class Ridge(FastPredict, linear_model.Ridge):  # type: ignore[misc]
    """Least squares plus ``alpha * sum(coef**2)``, as `sklearn.linear_model.Ridge`.

    Parameters
    ----------
    alpha : float or array_like of shape (k,), default 1
    fit_intercept : bool, default True
    solver : str, default "auto"
        "auto", "cholesky" and "svd" all get the exact answer. For sparse X or with `positive`,
        "auto" does. The other solvers are scikit-learn's.
    copy_X, max_iter, tol, positive, random_state
        As in scikit-learn.

    Attributes
    ----------
    coef_ : ndarray of shape (n,) or (k, n)
    intercept_ : float or ndarray of shape (k,)
    n_iter_, solver_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from steepest.sklearn import Ridge
    >>> Ridge(alpha=2).fit([[0], [1], [2]], [0, 4, 8]).coef_
    array([2.])
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X of shape (m, n), y of shape (m,) or (m, k), and weights of shape (m,)."""
        recognised = (
            self.solver in ("auto", "cholesky", "svd")
            and are_flags(self.fit_intercept, self.copy_X, self.positive)
            and is_nonnegative(self.tol)
            and is_integer_or_none(self.max_iter, least=1)
            and is_seed(self.random_state)
            and (self.solver == "auto" or not self.positive)
        )
        sparse = self.solver == "auto" and is_sparse(X)
        data = attempt(read_samples, self, X, y, sample_weight, sparse) if recognised else None
        alphas = attempt(read_alphas, self.alpha)
        if not data or alphas is None or len(alphas) not in (1, data.targets):
            super().fit(X, y, sample_weight)
            return self
        # The names of the solvers are the parent's for its choice.
        if self.positive:
            theta, solver = _fit_positive(self, data, alphas), "lbfgs"
        else:
            with data:
                theta = theta_per_target(
                    data, alphas, bool(self.fit_intercept), to_float32=data.dtype == FLOAT32
                )
            solver = "sparse_cg" if sparse else "svd" if self.solver == "svd" else "cholesky"
        record_ridge_fit(self, data, theta, data.Y.ndim == 1)
        self.n_iter_, self.solver_ = None, solver
        return self


def _is_wide(data: Dataset) -> bool:
    return data.X.cols > data.rows


def nonnegative(data: Dataset) -> tuple[Array, Array]:
    """The bounds that `positive=True` stands for."""
    return np.zeros(data.X.cols), np.full(data.X.cols, np.inf)


def _fit_positive(estimator: Any, data: Samples, ridges: Array) -> Array:
    """(k, n + 1) coefficients, for one penalty or for one per target."""
    with data:
        return theta_per_target(data, ridges, bool(estimator.fit_intercept), nonnegative(data))


def read_alphas(alphas: Any) -> Array:
    """One penalty or a list of them, 1-D."""
    if is_nonnegative(alphas):
        return np.array([float(alphas)])
    array = as_numbers(alphas, "alpha").astype(np.float64)
    if array.ndim != 1 or not 0 <= array.min() <= array.max() < np.inf:
        raise ValueError("alpha must be finite and not negative")
    return array


def record_ridge_fit(estimator: Any, data: Samples, theta: Array, flat: bool) -> None:
    """Unlike `LinearRegression`, the ridges flatten `coef_` for a y of one column too."""
    record_fit(estimator, data, theta, flat)
    if len(theta) == 1 and not flat:
        estimator.coef_ = estimator.coef_.ravel()
