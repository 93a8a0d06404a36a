"""`LassoCV` and `ElasticNetCV`: a path for every fold."""

from typing import Any, Self

import numpy as np
from sklearn import get_config, linear_model
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.validation import column_or_1d

from steepest._backend import Array
from steepest._solvers.selection.folds import Folds
from steepest.sklearn._elastic_net import (
    alpha_grid,
    fit_and_record,
    has_plain_settings,
    plain_options,
    read_grid,
    read_unless_rejected,
    result_type,
)
from steepest.sklearn._lasso import enet_path, lasso_path
from steepest.sklearn._linear import read_alphas
from steepest.sklearn._regressor import FastPredict
from steepest.sklearn._splitters import folds_of, read_splitter
from steepest.sklearn._validation import (
    Samples,
    are_flags,
    attempt,
    is_integer_or_none,
    is_nonnegative,
    is_one_of,
)


class _PathSearch(FastPredict):
    """`fit` for both classes. Only `ElasticNetCV` has an `l1_ratio`."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit to X of shape (m, n), y of shape (m,), and weights. `params` are routed."""
        routing = get_config()["enable_metadata_routing"]
        grid = _recognised_grid(self) if routing or not params else None
        data = None if grid is None else read_unless_rejected(self, X, y, sample_weight)
        one_target = data and data.targets == 1
        splitter = attempt(read_splitter, vars(self)["cv"]) if one_target else None
        if not data or splitter is None:
            super().fit(X, y, sample_weight, **params)  # type: ignore[misc]
            return self
        if data.Y.ndim > 1:
            data = data.with_targets(column_or_1d(data.Y, warn=True))
        if routing:
            routed = process_routing(self, "fit", sample_weight=sample_weight, **params)
            params = routed.splitter.split
        with data:
            _search(self, data, folds_of(data, splitter, X, data.Y, params), grid)
        return self


def _recognised_grid(model: Any) -> int | Array | None:
    """As `read_grid`, and None if any other parameter is for the parent to judge."""
    grid = read_grid(getattr(model, "n_alphas", "deprecated"), model.alphas, counts_since=(1, 7))
    ratios = attempt(read_alphas, getattr(model, "l1_ratio", 1))
    precompute = model.precompute
    recognised = (
        has_plain_settings(model)
        and (are_flags(precompute) or is_one_of(precompute, "auto"))
        and is_nonnegative(model.eps)
        and model.eps > 0
        and is_integer_or_none(model.n_jobs)
        and isinstance(model.verbose, int)
        and not model.verbose
        and ratios is not None
        and ratios.max() <= 1
        and (ratios.all() or not isinstance(grid, int))
    )
    return grid if recognised else None


def _search(model: Any, data: Samples, folds: Folds, grid: Any) -> None:
    ratios = np.atleast_1d(getattr(model, "l1_ratio", 1))
    options = plain_options(data, model.fit_intercept, model.positive)
    if isinstance(grid, int):
        grids = np.array([alpha_grid(folds.whole, options, r, model.eps, grid) for r in ratios])
    else:
        grids = np.tile(grid, (len(ratios), 1))

    by_split = []
    for fold in folds:
        if fold.is_empty:
            raise ValueError("a split of cv has no training rows or no test rows of any weight")
        pairs = zip(grids.astype(np.float64), ratios.tolist(), strict=True)
        weight = fold.root_weight**2  # with which the ridge of an elastic net grows
        by_split.append([fold.errors(options, a * (1 - r) * weight, a * r)[:, 0] for a, r in pairs])
    errors = np.stack(by_split, axis=-1)  # (ratios, alphas, splits)
    best = np.unravel_index(errors.mean(axis=-1).argmin(), grids.shape)

    fit_and_record(model, data, folds.whole, float(grids[best]), float(ratios[best[0]]))
    model.alpha_ = grids[best]
    model.alphas_ = grids if isinstance(grid, int) and len(grids) > 1 else grids[0]
    model.mse_path_ = np.squeeze(errors).astype(result_type(data))
    if hasattr(model, "l1_ratio"):
        model.l1_ratio_ = ratios[best[0]]


class LassoCV(_PathSearch, linear_model.LassoCV):  # type: ignore[misc]
    """`Lasso` with `alpha` chosen by cross-validation, as `sklearn.linear_model.LassoCV`.

    Parameters
    ----------
    eps : float, default 1e-3
        The smallest alpha of the automatic grid, as a share of the largest.
    alphas : int or array_like, default 100
        How many to try, or which. On scikit-learn 1.6 the count is `n_alphas`.
    cv : int, splitter or iterable, default 5
        On tall X, folds that partition the rows take one pass, for all the alphas together.
    fit_intercept : bool, default True
    positive : bool, default False
    precompute, max_iter, tol, copy_X, verbose, n_jobs, random_state, selection
        They matter only where scikit-learn fits: with `verbose`, or with a matrix as `precompute`.

    Attributes
    ----------
    alpha_ : float
    alphas_ : ndarray of shape (a,)
    mse_path_ : ndarray of shape (a, splits)
    coef_, intercept_, dual_gap_, n_iter_, n_features_in_, feature_names_in_
        Of the `Lasso` with `alpha_`, fitted to all the rows.

    Examples
    --------
    >>> from steepest.sklearn import LassoCV
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [0, 2, 1, 4, 3, 6]
    >>> float(LassoCV(alphas=[0.1, 1, 10], cv=3).fit(X, y).alpha_)
    0.1
    """

    path = staticmethod(lasso_path)


class ElasticNetCV(_PathSearch, linear_model.ElasticNetCV):  # type: ignore[misc]
    """`ElasticNet` tuned by cross-validation, as `sklearn.linear_model.ElasticNetCV`.

    It has the parameters and attributes of `LassoCV`, and these.

    Parameters
    ----------
    l1_ratio : float or array_like of shape (r,), default 0.5
        The lasso's shares of the penalty to try. With several, `mse_path_` and an automatic
        `alphas_` gain a first axis of length r.

    Attributes
    ----------
    l1_ratio_ : float

    Examples
    --------
    >>> from steepest.sklearn import ElasticNetCV
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [0, 2, 1, 4, 3, 6]
    >>> ElasticNetCV(l1_ratio=[0.5, 1], cv=3).fit(X, y).mse_path_.shape
    (2, 100, 3)
    """

    path = staticmethod(enet_path)
