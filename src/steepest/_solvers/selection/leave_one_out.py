"""The leave-one-out errors of a ridge at many penalties, from one small matrix."""

from collections.abc import Iterator

import numpy as np
import scipy.linalg

from steepest._backend import EPS, Array, Numbers, backend
from steepest._backend.reference.leverage import RidgePath
from steepest._inputs.dataset import Dataset
from steepest._solvers.algebra import check_memory, column_norms, product
from steepest._solvers.cost import FACTORS_PER_SPECTRUM
from steepest._solvers.least_squares import least_squares, theta_per_target
from steepest._solvers.options import SolverOptions
from steepest._solvers.penalties import without_standardize
from steepest._solvers.plan import MOST_SMALL_COLUMNS
from steepest._solvers.problem import Problem
from steepest._solvers.selection.held_out import fits_on_rows
from steepest._solvers.selection.ridge_rows import RowProducts, spectrum
from steepest._solvers.tolerances import DECADES_PER_FACTOR, RIDGE_SPECTRUM_CONDITION


class LeaveOneOut:
    """Each row's residual under the ridge fit to the other rows, without refitting."""

    def __init__(self, data: Dataset, intercept: bool) -> None:
        self.problem, self.intercept = Problem(data), intercept
        self.data, self.targets = self.problem.rows, data.targets
        # With no more rows than coefficients every leverage is near 1, and 1 - h cancels.
        way = _ByLeverages if data.rows > data.X.cols + 1 else _ByRowProducts
        self._way: _ByLeverages | _ByRowProducts = way(self.problem, intercept)

    def mean_squared_errors(self, alphas: Array, each: Array | None = None) -> Array:
        """(alphas, k): the means of weight × residual², which also go to `each` if it is given."""
        (X, _, weights), unit = self.data.arrays, self.problem.unit
        errors = None if each is None else each.reshape(len(alphas), X.rows, -1)
        totals = self._way.sum_squares(alphas, errors)
        if errors is not None:
            if weights is not None:
                errors[:, weights == 0] = 0  # these may have overflowed
                errors *= np.sqrt(weights)[:, None] * unit
            np.square(errors, out=errors)
        return totals / X.rows * unit * unit

    def theta(self, alphas: Array) -> Array:
        """(k, n + 1): the fit to all the rows, under one α or under one for each target."""
        found, unit = None, self.problem.unit
        if isinstance(self._way, _ByRowProducts) and unit == 1 and len(alphas) == 1:
            found = self._way.products.refined_theta(alphas.item())
        return theta_per_target(self.problem, alphas, self.intercept) if found is None else found

    def residuals(self, alphas: Array) -> Iterator[Array]:
        """(m, k) for each α. A few are held at a time."""
        X = self.data.X
        step = max(4, min(X.rows, X.cols) // self.targets)
        for begin in range(0, len(alphas), step):
            some = alphas[begin : begin + step]
            found = np.empty((len(some), X.rows, self.targets))
            self._way.sum_squares(some, found)
            yield from found

    def predictions(self, alphas: Array) -> Iterator[Array]:
        """For each α, in Y's shape."""
        Y = self.data.Y
        return (Y - residuals.reshape(Y.shape) for residuals in self.residuals(alphas))


class _ByLeverages:
    """The residual is r / (1 - h), where h is the row's leverage."""

    def __init__(self, problem: Problem, intercept: bool) -> None:
        self.problem, self.options = problem, SolverOptions(intercept=intercept)
        self.data, self.gram = problem.rows, problem.gram

    def sum_squares(self, alphas: Array, residuals: Array | None) -> Array:
        """(alphas, k), from one pass for each band of alphas that one factor serves.

        It fills `residuals`, of shape (alphas, m, k), if that is given.
        """
        totals = np.empty((len(alphas), self.data.targets))
        for band, path in ridge_paths(self.problem, self.options, alphas):
            totals[band] = backend().leave_one_out(*self.data.arrays, path, residuals, band)
        return totals


def ridge_paths(
    problem: Problem, options: SolverOptions, alphas: Array, width: float = DECADES_PER_FACTOR
) -> Iterator[tuple[Numbers, RidgePath]]:
    """The indexes of each band of alphas that one factor serves, and their fits.

    A band spans `width` decades at most.
    """
    X, k = problem.rows.X, problem.rows.targets
    (m, n), is_ridge = (X.rows, X.cols), alphas > 0
    decades = np.log10(alphas[is_ridge])
    bands = np.full(len(alphas), -1.0)
    bands[is_ridge] = (decades - decades.min(initial=np.inf)) // width
    if n >= MOST_SMALL_COLUMNS and (len(alphas) - 1) * (m + n + k) < FACTORS_PER_SPECTRUM * n:
        bands = alphas  # a factor and a pass for each cost less than the singular values
    if options.M is not None:
        bands = alphas  # M T could cancel
    for band in (np.flatnonzero(bands == number) for number in np.unique(bands)):
        yield band, _ridge_path(problem, options, alphas[band])


def _ridge_path(problem: Problem, options: SolverOptions, alphas: Array) -> RidgePath:
    """Its whitening is B', and its shrinkage is each α's diagonal of (I + δ S²)⁻¹.

    Let the ridge act on M w, and let T T' = (A + α₀ M'M)⁻¹, where A is the centred X'X. With
    M T = U S V', B = T V and δ = α - α₀, (A + α M'M)⁻¹ = B (I + δ S²)⁻¹ B', so one pass over X B
    serves every α. T comes from a factor that ignores the columns' scales, and S matters only
    where δ S² is not small beside 1. An eigendecomposition of A would instead lose the small
    columns to the large ones' rounding.
    """
    gram, least, unit = problem.gram, float(alphas.min()), problem.unit
    options = without_standardize(gram, options._replace(ridge=least))
    start, M = least_squares(problem, options), options.M
    assert start.inverse_root is not None
    T, w = start.inverse_root, start.theta[:, : gram.features]
    delta = (alphas - least)[:, None] / unit / unit
    B, shrink, slopes = T, np.ones((len(alphas), T.shape[1])), np.tile(w, (len(alphas), 1, 1))
    if delta.any() and T.size:
        S, V = _singular_pairs(T if M is None else product(M, T), float(delta.max()))
        B, shrink = product(T, V), 1 / (1 + delta * S**2)
        # w(α) = w(α₀) - δ (A + α M'M)⁻¹ M'M w(α₀)
        pull = product(w, B) if M is None else product(product(w, M.T), product(M, B))
        steps = (delta * shrink)[:, None] * pull
        slopes -= product(steps.reshape(-1, len(S)), B.T).reshape(slopes.shape)
    return RidgePath(
        shift=gram.shift * options.intercept,
        offset=gram.offset * options.intercept,
        slopes=np.ascontiguousarray(slopes),
        whitening=np.ascontiguousarray(B.T),
        shrink=shrink,
        base_leverage=options.intercept / gram.weight,
    )


def _singular_pairs(T: Array, delta: float) -> tuple[Array, Array]:
    """S and V. The eigenvectors of T'T are quicker, and serve if δ S² is nowhere very large."""
    if column_norms(T.reshape(-1, 1))[0] < np.sqrt(RIDGE_SPECTRUM_CONDITION / max(delta, EPS)):
        squares, V = spectrum(product(T.T, T))
        return np.sqrt(np.maximum(squares, 0)), V
    _, S, Vt = scipy.linalg.svd(T, full_matrices=False)
    return S, Vt.T


class _ByRowProducts:
    """Row i's weighted residual is (G y)ᵢ / Gᵢᵢ, where G = (K + α I)⁻¹ but for the intercept.

    With K = U S² U' for the rows' products, and U centred, G = U (S² + α I)⁻¹ U'. A few α are
    quicker by a Cholesky factor each.
    """

    def __init__(self, problem: Problem, intercept: bool) -> None:
        check_memory(problem.rows.rows)
        self.problem, self.products = problem, RowProducts(problem.rows, intercept)

    def sum_squares(self, alphas: Array, residuals: Array | None) -> Array:
        """As in `_ByLeverages`."""
        B, y = self.products.B, self.products.y
        totals = np.empty((len(alphas), y.shape[1]))
        for i, weighted in enumerate(self._weighted_residuals(alphas)):
            totals[i] = np.einsum("ki,ki->k", weighted, weighted)
            if residuals is not None:
                residuals[i, B.rows] = (weighted / B.roots).T
        if residuals is not None and B.count < B.X.rows:
            self._fill_weightless(alphas, residuals)
        return totals

    def _weighted_residuals(self, alphas: Array) -> Iterator[Array]:
        """(k, rows) for each α."""
        products, y = self.products, self.products.y
        roots = np.sqrt(alphas) / self.problem.unit
        done = 0
        for root in roots.tolist() if len(roots) <= FACTORS_PER_SPECTRUM else ():
            if (factor := products.inverse_root(root * root)) is None:
                break
            T, done = factor.inverse_root, done + 1
            yield product(product(y.T, T), T.T) / np.einsum("ij,ij->i", T, T)
        if done == len(roots):
            return
        S, U = products.singular_pairs(float(roots[done:].min()))
        sizes = np.hypot(S, roots[done:, None])
        shares = np.square(sizes.min(axis=1, keepdims=True) / sizes)  # the ratio needs no scale
        rotated = product(y.T, U)
        for share, diagonal in zip(shares, product(shares, np.square(U).T), strict=True):
            yield product(rotated * share, U.T) / diagonal

    def _fill_weightless(self, alphas: Array, residuals: Array) -> None:
        """To leave out a row of no weight changes no fit."""
        data, options = self.problem.rows, SolverOptions(intercept=self.products.intercept)
        rows = np.flatnonzero(data.weights == 0)
        X, Y, _ = data.take_rows(rows).arrays
        for at, _, thetas in fits_on_rows(self.problem, options, alphas, 0 * alphas):
            for i, theta in zip(at, thetas, strict=True):
                fitted, _ = backend().predict(X, theta[:, :-1].copy(), theta[:, -1].copy())
                residuals[i, rows] = Y.reshape(fitted.shape) - fitted
