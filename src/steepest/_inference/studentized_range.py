"""Tukey's test: the largest |t| among the pairs of k means is a studentized range over √2.

P(range > w) = k ∫ φ(z) [Φ(z)^(k-1) - (Φ(z) - Φ(z - w))^(k-1)] dz for k standard normals. Its mean
at w = √2 t s, where s² is χ² over its degrees of freedom, is the p of t. SciPy integrates both anew
for each t, which takes milliseconds. Here the first is tabulated once. Both integrands are smooth
and vanish at their ends, so equal steps converge quickly, and small p keep their digits.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy  # which loads its modules on first use

from steepest._backend import Array
from steepest._cached import cached_property
from steepest._inference.statistics import t_quantile

_WIDEST = 52.0  # a range whose chance is about 1e-295
_NEGLIGIBLE = 45.0  # by so much the integrand's logarithm has fallen at the ends
_RUN_NUMBERS = 1 << 18


@dataclass(frozen=True)
class Tukey:
    means: float
    df: float

    def p_values(self, t: Array) -> Array:
        p = np.full(t.size, np.nan)
        known = np.flatnonzero(~np.isnan(t))
        step = 1 + _RUN_NUMBERS // len(self._offsets)
        for begin in range(0, len(known), step):
            run = known[begin : begin + step]
            p[run] = self._tail(np.abs(t.flat[run]))
        return p.reshape(t.shape)

    def quantile(self, level: float) -> float:
        """Half the width of intervals that all cover together, in standard errors."""
        alone = float(t_quantile(self.df, level))
        bonferroni = float(t_quantile(self.df, 1 - (1 - level) / self.means**2))
        return float(
            scipy.optimize.brentq(
                lambda t: self._tail(np.array([t]))[0] - (1 - level), alone / 2, 2 * bonferroni
            )
        )

    def _tail(self, t: Array) -> Array:
        peak = -np.log1p(np.square(t) / self.df) / 2  # of the integrand, over log s
        log_s = peak[:, None] + self._offsets
        w = math.sqrt(2) * t[:, None] * np.exp(log_s)
        log_tail = np.where(w < _WIDEST, self._log_range_tail(np.minimum(w, _WIDEST)), -np.inf)
        total = np.exp(self._log_density(self._offsets)).sum()
        tail: Array = np.exp(self._log_density(log_s) + log_tail).sum(axis=1) / total
        return np.minimum(tail, 1)

    def _log_density(self, log_s: Array) -> Array:
        """Up to a constant."""
        return self.df * (log_s - np.expm1(2 * log_s) / 2)

    @cached_property
    def _offsets(self) -> Array:
        """The values of log s to sum over, about the peak."""
        fall = _NEGLIGIBLE / self.df
        reach = fall + math.sqrt(fall)
        step = min(0.03, 0.4 / math.sqrt(self.df))
        return np.arange(-reach, math.log1p(2 * reach) / 2 + step, step)

    @cached_property
    def _log_range_tail(self) -> Any:
        """log P(range > w), as a spline in w."""
        step, others = 0.1, self.means - 1
        w = _WIDEST * np.linspace(0, 1, 600)[:, None] ** 2
        z = w / 2 + np.arange(-9, 9, step)  # the largest of the normals
        below = scipy.special.ndtr(z)
        with np.errstate(divide="ignore"):
            log_all_near = others * np.log1p(-np.minimum(scipy.special.ndtr(z - w) / below, 1))
        density = self.means * below**others * np.exp(-z * z / 2) / math.sqrt(2 * math.pi)
        tail = step * (density * -np.expm1(log_all_near)).sum(axis=1)
        return scipy.interpolate.make_interp_spline(w[:, 0], np.log(tail), k=5)
