"""R², ranks, errors, tests and intervals of `Solutions`, by the formulas that a `Model` uses."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from steepest._backend import Array, Numbers
from steepest._cached import cached_property
from steepest._inference.constant import Features, constant_combinations, spans_all_rows
from steepest._inference.dependence import redundant_coefficients
from steepest._inference.statistics import (
    coefficient_root,
    is_perfect_fit,
    p_values,
    row_norms,
    standard_errors,
    t_quantile,
    t_values,
    unexplained_share,
)
from steepest._solvers.batch.solutions import Factors, Solutions


class ManyStatistics(NamedTuple):
    """The `FitStatistics` that the solvers of many fits are given."""

    intercept: bool
    ridge: float

    @np.errstate(all="ignore")
    def r2(self, fits: Solutions, factors: Factors, M: Array | None) -> Array:
        total, raw_total = factors.norms[:, fits.features :], _raw_total(fits, factors)
        if not self.intercept:
            total = np.where(self._have_constants(fits, factors, M)[:, None], total, raw_total)
        return 1 - unexplained_share(_residual_norm(fits, factors), total, raw_total)

    @np.errstate(all="ignore")
    def stderr(self, fits: Solutions, factors: Factors, M: Array | None) -> Array:
        if self.ridge:
            return np.full(fits.theta.shape, np.nan)
        n, T = fits.features, factors.inverse_roots(fits.rank)
        B = coefficient_root(T, factors.mean, factors.weight, self.intercept, M)
        spreads = row_norms(B)
        divisor = fits.rows - fits.rank - self.intercept
        if factors.meat is not None and factors.decay_counts is not None:
            spreads *= _widening(B / spreads[:, :, None], factors.meat)
            divisor = factors.decay_counts[:, 1]

        if len(short := np.flatnonzero(fits.rank < n)):
            null = factors.null_spaces(fits.rank, short)
            centre = factors.mean[short, :n] * self.intercept
            redundant = redundant_coefficients(null, centre, None if M is None else M[short])
            spreads[short] = np.where(redundant, np.nan, spreads[short])

        root_divisor = np.sqrt(np.where(divisor > 0, divisor, np.nan))
        sigma = _residual_norm(fits, factors) / root_divisor[:, None]
        return standard_errors(sigma, spreads[:, None], self.intercept)

    def rank(self, fits: Solutions) -> Numbers:
        """Under a ridge, the solver gives that of the penalised system."""
        return np.clip(fits.rows - self.intercept, 0, fits.rank) if self.ridge else fits.rank

    def df(self, fits: Solutions) -> Array:
        """(g, 1): the residuals' degrees of freedom, or NaN if there are none."""
        df = fits.rows - fits.rank - self.intercept if fits.df is None else fits.df
        return np.where((df > 0) & (not self.ridge), df, np.nan)[:, None]

    @np.errstate(all="ignore")
    def sigma(self, fits: Solutions) -> Array:
        """(g, k), for a row of weight 1. Decaying fits must have their errors."""
        divisor = self.df(fits) if fits.divisor is None else fits.divisor[:, None]
        return fits.residual_norm / np.sqrt(divisor) * fits.weight_unit

    def _have_constants(self, fits: Solutions, factors: Factors, M: Array | None) -> Numbers:
        n = fits.features
        features = Features(
            rows=fits.rows,
            weight=factors.weight,
            mean=factors.mean[:, :n],
            norms=factors.norms[:, :n],
            T=factors.inverse_roots(fits.rank),
            by_qr=fits.rank < n,
            M=M,
            root_ridge=math.sqrt(self.ridge) / factors.weight_unit if self.ridge else None,
        )
        found, _ = constant_combinations(features)
        either: Numbers = found | spans_all_rows(n, fits.rows, fits.rank, bool(self.ridge))
        return either


@dataclass(frozen=True)
class ManyTests:
    """The t tests and the intervals of some of the coefficients, which are (g, k, q)."""

    theta: Array
    stderr: Array
    df: Array  # (g, 1)
    perfect: Callable[[], Numbers]  # gives (g, k), which may take another look at the rows

    @cached_property
    def tvalues(self) -> Array:
        with np.errstate(over="ignore"):
            return t_values(self.theta, self.stderr, self.perfect())

    @cached_property
    def pvalues(self) -> Array:
        return p_values(self.tvalues, self.df[..., None])

    def conf_int(self, level: float) -> Array:
        """(g, k, q, 2)."""
        distinct = np.unique(self.df)
        margin = self.stderr * t_quantile(distinct, level)[distinct.searchsorted(self.df), None]
        return np.stack([self.theta - margin, self.theta + margin], axis=-1)


@np.errstate(all="ignore")
def perfect_fits(fits: Solutions) -> Numbers:
    """(g, k), from their details."""
    assert fits.details is not None
    return is_perfect_fit(_residual_norm(fits, fits.details), _raw_total(fits, fits.details))


def _raw_total(fits: Solutions, factors: Factors) -> Array:
    """The norms of the targets about zero."""
    n = fits.features
    of_means = np.sqrt(factors.weight)[:, None] * factors.mean[:, n:]
    norms: Array = np.hypot(factors.norms[:, n:], of_means)
    return norms


def _residual_norm(fits: Solutions, factors: Factors) -> Array:
    """In each fit's own unit of weight."""
    return fits.residual_norm * (fits.weight_unit / factors.weight_unit)[:, None]


def _widening(unit_rows: Array, meat: Array) -> Array:
    """√(b' meat b) for each row b: the ratio of a sandwich's error to the classical one."""
    q = unit_rows.shape[2]
    ratios: Array = np.sqrt(np.einsum("gij,gij->gi", unit_rows @ meat[:, :q, :q], unit_rows))
    return ratios
