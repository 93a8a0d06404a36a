"""Linear combinations of the coefficients, with their standard errors.

In whitened coordinates each is z'g. Its error is σ|z|, or σ|S'z| if the covariance is robust.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from steepest._backend import Array, Numbers
from steepest._inference.inference import Inference
from steepest._inference.outer_products import times
from steepest._inference.statistics import row_norms
from steepest._inference.wald import Restriction, Wald, are_moved


class Estimates(NamedTuple):
    """Each is (k, m). A value that the data do not determine is NaN."""

    value: Array
    stderr: Array

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(np.hstack, zip(*parts, strict=True)))


def _combine(fit: Inference, C: Array, sizes: Array, may_move: Numbers | bool = True) -> Estimates:
    """C, (m, n + 1), acts on the solver's slopes and on its value at the centre.

    `sizes` are those of the terms that each entry of C is a sum of, which bound its rounding.
    `may_move` masks the rows that null directions can leave undetermined.
    """
    whitening, found, n = fit.whitening, fit.solution, fit.features
    used = np.flatnonzero(sizes[:, :n].any(axis=0))
    of_slopes, of_centre = C[:, used], C[:, n]
    value = found.theta[:, used] @ of_slopes.T + np.outer(whitening.centre[n:], of_centre)
    value[:, are_moved(C, sizes, whitening.null) & may_move] = np.nan
    if fit.why_no_stderr:
        return Estimates(value, np.full(value.shape, np.nan))
    z = np.column_stack([of_slopes @ whitening.slopes_root[used], of_centre / found.weight**0.5])
    stderr = fit.sigma[:, None] * _spreads(fit, z[:, : whitening.size])
    return Estimates(value, np.where(np.isnan(value), np.nan, stderr))


def _spreads(fit: Inference, z: Array) -> Array:
    """(1 or k, m): the errors in units of σ."""
    classical, robust = row_norms(z), fit.robust
    if robust is None:
        return classical[None]
    spreads = row_norms(times(z, robust.roots))
    spreads[spreads < fit.least_error * classical] = np.nan
    if robust.lone.size:
        spreads[:, robust.rests_on_lone_rows(z.T, fit.whitening.leverage_error)] = np.nan
    return spreads


def of_coefficients(fit: Inference, sums: Sequence[Restriction]) -> Estimates:
    """Each sum of the user's coefficients, less its `value`."""
    may_move = np.array([fit.whitening.null_for(each.factors).size > 0 for each in sums])
    value, stderr = _combine(fit, *Wald(fit).in_fitted_basis(sums), may_move)
    return Estimates(value - [each.value for each in sums], stderr)


def at_rows(fit: Inference, rows: Array) -> Estimates:
    """The fitted mean at each of the rows, (m, n), which are in the fitted basis."""
    centre, of_centre = fit.whitening.centre[: fit.features], np.ones(len(rows))
    C = np.column_stack([rows - centre, of_centre])
    return _combine(fit, C, np.column_stack([np.abs(rows) + np.abs(centre), of_centre]))


def between_rows(fit: Inference, rows: Array) -> Estimates:
    """Each row's mean less each later one's. That may be determined where neither mean is."""
    rows = np.pad(rows, ((0, 0), (0, 1)))
    differences = (rows[i] - rows[i + 1 :] for i in range(len(rows) - 1))
    return Estimates.joined(_combine(fit, C, np.abs(C)) for C in differences)
