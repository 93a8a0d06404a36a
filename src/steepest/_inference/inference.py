"""The statistics of a fit, each computed on first use."""

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy  # which loads scipy.special on first use

from steepest._backend import Array, Numbers, View
from steepest._cached import cached_property
from steepest._inference.absorbed import Absorbed
from steepest._inference.constant import spans_all_rows
from steepest._inference.covariance import Sandwich
from steepest._inference.intervals import variances_of_mean
from steepest._inference.outer_products import times
from steepest._inference.statistics import (
    is_constant_target,
    is_perfect_fit,
    p_values,
    row_norms,
    standard_errors,
    t_quantile,
    t_values,
    unexplained_share,
)
from steepest._inference.vif import variance_inflation
from steepest._inference.whitening import Whitening
from steepest._solvers import tolerances
from steepest._solvers.result import Solution
from steepest._solvers.shifted_basis import Basis, user_theta

CLIPPED_NOTE = (
    "The two-way clustered covariance was not positive semi-definite, as is common with few "
    "clusters. Its negative eigenvalues were set to zero, which can only widen the errors."
)


@dataclass(frozen=True)
class Inference:
    """Arrays over coefficients are (k, p + 1), in the user's units, with the intercept last.

    What is undefined is NaN. `sandwich` is what `Sandwich.of` takes, and `clusters` has the
    number of clusters in each way that it was given.
    """

    solution: Solution
    basis: Basis | None
    intercept: bool
    ridge: float
    sandwich: Array | None = None
    absorbed: Absorbed | None = None
    clusters: tuple[int, ...] | None = None
    lasso: float = 0.0
    standardize: bool = False
    periods: int | None = None  # the distinct times of a panel with Newey-West errors

    @property
    def is_constrained(self) -> bool:
        """Whether a penalty or a bound keeps the fit from being that of least squares."""
        return bool(self.ridge or self.lasso) or self.solution.solver == "active-set"

    @property
    def classical(self) -> "Inference":
        """The same fit without robust errors."""
        if self.sandwich is None:
            return self
        return replace(self, sandwich=None, clusters=None, periods=None)

    @cached_property
    def whitening(self) -> Whitening:
        return Whitening(self.solution, self.basis, self.intercept)

    @property
    def features(self) -> int:
        return self.whitening.features

    @property
    def targets(self) -> int:
        return len(self.solution.theta)

    @cached_property
    def why_no_inverse(self) -> str | None:
        """Why there is no inverse of the cross-products, if there is none."""
        if self.lasso:
            return "a lasso chooses and shrinks the features, so the usual formulas do not hold"
        if self.ridge:
            return "a ridge fit is biased on purpose, so the usual formulas do not hold"
        if self.is_constrained:
            return "a coefficient is held at its bound, so the usual formulas do not hold"
        if self.solution.solver == "dual":
            return "there are more features than rows"
        if self.solution.history is not None:
            return "an iterative fit does not find them, and method='exact' does"
        return None

    @cached_property
    def why_no_stderr(self) -> str | None:
        """Why no coefficient has a standard error, if none has."""
        if self.why_no_inverse:
            return self.why_no_inverse
        if self.solution.decay is not None and math.isnan(self.solution.decay.rows):
            return "this decaying fit was saved without what they need, so it must be fitted again"
        if not self.df_residual:
            return "there are no residual degrees of freedom"
        return None

    @property
    def why_no_interval(self) -> str | None:
        """Why no prediction has an interval, if none has."""
        if self.absorbed and not self.why_no_stderr:
            return "a prediction includes absorbed effects, whose uncertainty is not estimated"
        return self.why_no_stderr

    @property
    def df_residual(self) -> float | None:
        found = self.solution
        if self.is_constrained or found.rank is None or found.history is not None:
            return None
        if found.decay is not None:
            return 0 if math.isnan(found.decay.df) else found.decay.df
        return max(0, found.rows - found.rank - self.constant_rank)

    @property
    def constant_rank(self) -> int:
        """What the intercept or the absorbed effects add to the rank of the features."""
        return self.absorbed.rank if self.absorbed else int(self.intercept)

    @property
    def _df(self) -> float:
        return self.df_residual or math.nan

    @property
    def df_tests(self) -> float | None:
        """The degrees of freedom of t, of intervals, and of F's denominator."""
        if self.periods:
            return self.periods - 1
        return min(self.clusters) - 1 if self.clusters else self.df_residual

    @property
    def _df_tests(self) -> float:
        return self.df_tests or math.nan

    @cached_property
    def _ones(self) -> Array | None:
        """The combination of the features that stands in for a missing intercept."""
        if self.intercept or self.absorbed:
            return None
        return self.whitening.constant_combination(self.ridge, self.standardize)

    @cached_property
    def has_constant(self) -> bool:
        """Whether the model can fit a constant. R² and F then measure what it adds to one."""
        if self.intercept or self.absorbed:
            return True
        # A dual fit has no factor in which to look for the constant.
        found = self.solution
        spans_all = spans_all_rows(self.features, found.rows, found.rank, self.is_constrained)
        return bool(spans_all) or self._ones is not None

    @cached_property
    def df_model(self) -> int:
        """The independent features, besides a constant."""
        if self.absorbed:
            return self.solution.rank or 0
        return max(0, (self.solution.rank or 0) + self.intercept - self.has_constant)

    @cached_property
    def robust(self) -> Sandwich | None:
        if self.solution.decay is not None and not self.why_no_stderr:
            root = self.solution.decay.root
            roots = np.broadcast_to(root, (self.targets, *root.shape))
            g = self.whitening.coefficients / self.test_sigma[:, None]
            return Sandwich(roots, g, root[:, :0])
        return None if self.sandwich is None else Sandwich.of(self.sandwich)

    @property
    def has_lone_rows(self) -> bool:
        """Whether robust errors met a row of leverage 1, whose residual is 0 whatever its noise."""
        return self.robust is not None and self.robust.lone.size > 0

    @property
    def is_clipped(self) -> bool:
        """Whether the covariance had negative eigenvalues, which only two-way clusters can give."""
        two_way = len(self.clusters or ()) == 2
        return two_way and self.robust is not None and self.robust.is_clipped

    @property
    def has_too_few_clusters(self) -> bool:
        """For F. The scores of G clusters add up to zero, so they span only G - 1 directions."""
        return bool(self.clusters) and self.df_model > self._df_tests

    @property
    def least_error(self) -> float:
        """Of the classical error. Below it, the scores have cancelled within every cluster."""
        return tolerances.SINGULAR_COVARIANCE if self.clusters else 0

    # The fit as a whole: each result is (k,).

    @cached_property
    def sigma(self) -> Array:
        return self.solution.residual_norm / math.sqrt(self._divisor)

    @property
    def _divisor(self) -> float:
        """The mean of the residual squares, in units of σ²."""
        decay = self.solution.decay
        return self._df if decay is None else decay.divisor

    @property
    def _total_divisor(self) -> float:
        """The same for a fit of nothing but the constant, if there is one."""
        found = self.solution
        if found.decay is None or self.why_no_stderr:
            return found.rows - self.has_constant
        mean = (found.mean - self.whitening.centre)[: self.features, None]
        constant = math.sqrt(found.weight) * self.whitening.whiten(mean)[:, 0] * self.has_constant
        return found.decay.rows - float(np.square(constant @ found.decay.root).sum())

    @cached_property
    def _total(self) -> Array:
        """The norm of what there is to explain."""
        if self.absorbed:
            return self.absorbed.total_norms
        return self.solution.norms[self.features :] if self.has_constant else self._raw_total

    @property
    def _raw_total(self) -> Array:
        if self.absorbed:
            of_means = math.sqrt(self.solution.weight) * self.absorbed.total_means
            return np.hypot(self.absorbed.total_norms, of_means)
        return self.whitening.raw_norms[self.features :]

    @property
    def unit_sigma(self) -> Array:
        """σ for a row of weight 1 on the user's scale."""
        return self.sigma * self.solution.weight_unit

    @cached_property
    def constant_target(self) -> Numbers:
        return is_constant_target(self._total, self._raw_total)

    @cached_property
    def perfect(self) -> Numbers:
        return is_perfect_fit(self.solution.residual_norm, self._raw_total)

    @property
    def test_sigma(self) -> Array:
        """σ for a test to divide by: NaN where it is only rounding."""
        return np.where(self.perfect, np.nan, self.sigma)

    @cached_property
    def _unexplained(self) -> Array:
        return unexplained_share(self.solution.residual_norm, self._total, self._raw_total)

    @cached_property
    def _unexplained_within(self) -> Array:
        """The same share, of what the absorbed effects leave."""
        left = self.whitening.raw_norms[self.features :]
        total = np.where(left > tolerances.PERFECT_FIT * self._raw_total, left, np.nan)
        return np.square(self.solution.residual_norm / total)

    @property
    def within_r2(self) -> Array:
        return 1 - self._unexplained_within if self.absorbed else np.full(self.targets, np.nan)

    @property
    def r2(self) -> Array:
        return 1 - self._unexplained

    @property
    def adjusted_r2(self) -> Array:
        return 1 - self._unexplained * self._total_divisor / self._divisor

    @cached_property
    def fvalue(self) -> Array:
        """Wald's statistic, over `df_model`, for adding nothing to a constant or the effects."""
        f = np.full(self.targets, np.nan)
        if (
            self.why_no_stderr
            or not self.df_model
            or self.has_lone_rows
            or self.has_too_few_clusters
        ):
            return f
        noisy = ~self.perfect
        if self.robust is None:
            unexplained = self._unexplained_within if self.absorbed else self._unexplained
            f[noisy] = np.maximum(0, 1 / unexplained[noisy] - 1) * self._df / self.df_model
            return f
        tested = np.eye(self.whitening.size, self.df_model)
        if self._ones is not None:  # the directions at right angles to the constant
            constant = self.solution.mean[: self.features] @ self.whitening.T
            tested = scipy.linalg.null_space([constant])
        f[noisy] = self.robust.walds(noisy, tested, self.least_error) / self.df_model
        return f

    @property
    def f_pvalue(self) -> Array:
        return self.f_probability(self.df_model, self.fvalue)

    def f_probability(self, df: Numbers | int, fvalue: Array) -> Array:
        """The p of an F with `df` restrictions."""
        p: Array = scipy.special.fdtrc(np.maximum(df, 1), self._df_tests, fvalue)
        return p

    # The coefficients.

    @property
    def redundant(self) -> Numbers:
        """(p + 1,): the coefficients that the data leave undetermined."""
        known = self.solution.undetermined
        known = np.zeros(self.features + 1, bool) if known is None else known
        return known if self.why_no_inverse else known | self.whitening.redundant

    @cached_property
    def stderr(self) -> Array:
        if self.why_no_stderr:
            return np.full(self.solution.theta.shape, np.nan)
        fit, robust = self.whitening, self.robust
        spreads = fit.spreads()[None] if robust is None else row_norms(times(fit.B, robust.roots))
        if self.clusters:
            spreads[spreads < self.least_error * row_norms(fit.B)] = np.nan
        spreads[:, self.redundant] = np.nan
        if robust is not None and robust.lone.size:
            spreads[:, robust.rests_on_lone_rows(fit.B.T, fit.leverage_error)] = np.nan
        return standard_errors(self.sigma, spreads, self.intercept)

    def covariance(self, with_intercept: bool) -> Array:
        """(k, p, p), or with a first row and column for the intercept."""
        order = np.arange(-bool(with_intercept), self.features)
        shape = self.targets, len(order), len(order)
        if self.why_no_stderr:  # there may be too many features for a matrix
            return np.broadcast_to(np.nan, shape)
        covariance = np.full(shape, np.nan)
        B = self.whitening.B[order]
        for target, known in enumerate(~np.isnan(self.stderr[:, order])):
            root = B[known] if self.robust is None else B[known] @ self.robust.roots[target]
            root *= self.sigma[target]
            with np.errstate(over="ignore", invalid="ignore"):
                covariance[target][np.ix_(known, known)] = root @ root.T
        return covariance

    @cached_property
    def theta(self) -> Array:
        return user_theta(self.solution, self.basis)

    @cached_property
    def tvalues(self) -> Array:
        return t_values(self.theta, self.stderr, self.perfect)

    @property
    def pvalues(self) -> Array:
        return p_values(self.tvalues, self._df_tests)

    def _quantile(self, level: float) -> float:
        return float(t_quantile(self._df_tests, level))

    def conf_int(self, level: float) -> Array:
        """(k, p + 1, 2)."""
        margin = self._quantile(level) * self.stderr
        return np.stack([self.theta - margin, self.theta + margin], axis=-1)

    @cached_property
    def vif(self) -> Array:
        if self.why_no_inverse:
            return np.full(self.features, np.nan)
        return variance_inflation(self.whitening, self._ones)

    # Passes over rows.

    @property
    def row_noise(self) -> float | None:
        """The variance of a row like the fitted ones, in units of σ². None if they differ."""
        found = self.solution
        rows = found.rows if found.decay is None else found.decay.rows
        return rows / found.weight if found.uniform_weights else None

    def interval(
        self, columns: View, predictions: Array, level: float, noise: Array | float
    ) -> tuple[Array, Array]:
        """The ends of an interval round each of the (m, k) predictions, which are overwritten.

        `noise` is each row's own variance in units of σ²: 0 for the band of the mean.
        """
        lower, upper = np.full(predictions.shape, np.nan), predictions
        if self.why_no_interval:
            return lower, lower.copy()
        X = columns if self.basis is None else self.basis.expand_to_fit(columns)  # with its eps
        factor = self._quantile(level) * self.sigma[:, None]
        noises = np.broadcast_to(noise, X.rows)
        with np.errstate(over="ignore", invalid="ignore"):
            for rows, variance in variances_of_mean(
                self.whitening, self.robust, X, self.least_error
            ):
                margin = (factor * np.sqrt(variance + noises[rows])).T
                np.subtract(upper[rows], margin, out=lower[rows])
                upper[rows] += margin
        return lower, upper
