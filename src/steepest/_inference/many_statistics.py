"""R², ranks, standard errors and intervals of `Solutions`, by the formulas that a `Model` uses."""

import math
from typing import NamedTuple

import numpy as np
import scipy  # which loads scipy.special on first use

from steepest._backend import Array, Numbers
from steepest._inference.constant import Features, constant_combinations, spans_all_rows
from steepest._inference.dependence import redundant_coefficients
from steepest._inference.statistics import (
    coefficient_root,
    row_norms,
    standard_errors,
    unexplained_share,
)
from steepest._solvers.batch.solutions import Factors, Solutions


class ManyStatistics(NamedTuple):
    """The `FitStatistics` that the solvers of many fits are given."""

    intercept: bool
    ridge: float

    @np.errstate(all="ignore")
    def r2(self, fits: Solutions, factors: Factors, M: Array | None) -> Array:
        n = fits.features
        total = factors.norms[:, n:]
        raw_total = np.hypot(total, np.sqrt(factors.weight)[:, None] * factors.mean[:, n:])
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

    def margins(self, fits: Solutions, stderr: Array, df: Array | None, level: float) -> Array:
        """Half of each confidence interval. `df` is as in `Solutions`."""
        if df is None:
            df = fits.rows - self.rank(fits) - self.intercept
        distinct, which = np.unique(df, return_inverse=True)
        t = -scipy.special.stdtrit(np.where(distinct > 0, distinct, np.nan), (1 - level) / 2)
        margins: Array = stderr * t[which, None, None]
        return margins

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


def _residual_norm(fits: Solutions, factors: Factors) -> Array:
    """In each fit's own unit of weight."""
    return fits.residual_norm * (fits.weight_unit / factors.weight_unit)[:, None]


def _widening(unit_rows: Array, meat: Array) -> Array:
    """√(b' meat b) for each row b: the ratio of a sandwich's error to the classical one."""
    q = unit_rows.shape[2]
    ratios: Array = np.sqrt(np.einsum("gij,gij->gi", unit_rows @ meat[:, :q, :q], unit_rows))
    return ratios
