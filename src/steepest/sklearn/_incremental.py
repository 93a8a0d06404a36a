"""`IncrementalLinearRegression`."""

from typing import Any, Self

import numpy as np

from steepest._inputs.arrays import as_nonnegative
from steepest._io import pickles
from steepest._io.stream_fields import gram_fields, read_gram
from steepest._solvers.gram import Gram
from steepest._solvers.least_squares import least_squares
from steepest._solvers.options import SolverOptions
from steepest._solvers.streaming import chunk_gram
from steepest.sklearn._regressor import Regressor, check_flag, record_fit, warn_of_cut
from steepest.sklearn._validation import check_features, read_samples


class IncrementalLinearRegression(Regressor):
    """Exact least squares from chunks of rows, in any order, in O(n²) memory.

    Parameters
    ----------
    alpha : float, default 0
        The ridge penalty, as in `Ridge`, on the sum over all rows so far.
    fit_intercept : bool, default True
    tol : float, default 1e-6
        The rank cut-off when `alpha` is 0, as in `LinearRegression`.

    Attributes
    ----------
    coef_ : ndarray of shape (n,) or (k, n)
    intercept_ : float or ndarray of shape (k,)
    rank_ : int
    n_samples_seen_ : int
        The rows of non-zero weight.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n,)

    Examples
    --------
    >>> from steepest.sklearn import IncrementalLinearRegression
    >>> model = IncrementalLinearRegression().partial_fit([[1, 1], [2, 0]], [4, 8])
    >>> model.partial_fit([[3, 5], [4, 2]], [6, 12]).coef_
    array([ 3., -1.])
    """

    def __init__(
        self, alpha: float = 0.0, *, fit_intercept: bool = True, tol: float = 1e-6
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.tol = tol

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Forget all earlier rows, and fit to these."""
        return self._update(None, X, y, sample_weight)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Take in X of shape (m, n), y of shape (m,) or (m, k), and weights of shape (m,).

        A chunk that is empty, has no weight, or is rejected leaves the model as it was.
        """
        if _is_empty(X) and _is_empty(y):
            return self
        if sample_weight is not None and _is_weightless(sample_weight, y):
            return self
        return self._update(getattr(self, "_gram", None), X, y, sample_weight)

    def _update(self, earlier: Gram | None, X: Any, y: Any, sample_weight: Any) -> Self:
        ridge, tol = as_nonnegative(self.alpha, "alpha"), as_nonnegative(self.tol, "tol")
        intercept = check_flag(self.fit_intercept, "fit_intercept")
        data = read_samples(self, X, y, sample_weight, sparse=True)
        flat = data.Y.ndim == 1
        if earlier is not None:
            check_features(self, data, X)
            if data.targets != (targets := len(earlier.shift) - earlier.features):
                raise ValueError(f"y has {data.targets} columns, but had {targets} before")
            # The first chunk decides the names, type and shape of the model.
            names = getattr(self, "feature_names_in_", None)
            data.dtype, data.names = self.coef_.dtype, names if names is None else tuple(names)
            flat = self.coef_.ndim == 1
        with data:
            gram = chunk_gram(data)
        gram = gram if earlier is None else earlier + gram
        options = SolverOptions(ridge, intercept, tol=0.0 if ridge else tol)
        solution = least_squares(gram, options)
        record_fit(self, data, solution.theta, flat)
        self._gram, self.rank_, self.n_samples_seen_ = gram, solution.rank, gram.rows
        warn_of_cut(solution, tol)
        return self

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "_gram" in state:
            state["gram"] = pickles.pack(gram_fields(state.pop("_gram")))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes, gram = pickles.split_gram(state)
        super().__setstate__(attributes)
        if gram is not None:
            self._gram = read_gram(gram)


def _is_empty(values: Any) -> bool:
    shape = values.shape if hasattr(values, "shape") else np.asarray(values).shape
    return tuple(shape[:1]) == (0,)


def _is_weightless(weights: Any, y: Any) -> bool:
    array = np.asarray(weights)
    return bool((array == 0).all()) and array.shape in ((), np.asarray(y).shape[:1])
