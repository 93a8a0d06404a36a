"""The uncertainty of fits whose rows decay.

A row's decay d says how much it matters, and its weight w how precise it is. Let z be the rows in
a fit's whitened coordinates, so that Σ d w z z' = I, and let Sₖ = Σ dᵏ w z z'. Then

    the whitened coefficients have the covariance σ² S₂,
    the residual squares have the mean σ² (Σ d - tr S₂), whose last factor is the divisor,
    and the variance 2 σ⁴ (Σ d² - 2 tr S₃ + tr S₂²).

The degrees of freedom are those of the χ² with that mean and variance (Satterthwaite). The powers
of d are the decays of a half and a third of the half-life, so the windows' Grams give S₂ and S₃.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from steepest._backend import EPS, Array, Numbers
from steepest._backend.window_grams import window_grams
from steepest._backend.windows import Windows
from steepest._progress import Progress
from steepest._solvers import tolerances
from steepest._solvers.many.solutions import Solutions
from steepest._solvers.many.window_rows import Series
from steepest._solvers.shifted_basis import Basis
from steepest._solvers.span import Span

_RUN_ROWS = 64  # the fits that end within so many rows share a root of the rows before them
_ROOT_NUMBERS = 1 << 16  # that join such a root at a time
_ROWS_PER_FIT = 16  # where fits lie further apart, a pass over all the rows does not pay


@np.errstate(all="ignore")
def add_decay(
    series: Series, span: Span | None, intercept: bool, positions: Numbers, fits: Solutions
) -> None:
    """Give `meat` and `decay_counts` to the details of the fits that end at these positions."""
    details = fits.details
    assert details is not None
    count, _, size = fits.theta.shape
    details.meat = np.full((count, size, size), np.nan)
    details.decay_counts = np.full((count, 3), np.nan)
    job = _Job(series, intercept, fits, series.decayed_counts(1), series.decayed_counts(2))
    with Progress("finding the errors") as progress:
        for alike, basis in _by_basis(series, span, positions, fits):
            rows = alike[-1] - series.first(alike[0])
            if size > 1 and _RUN_ROWS < rows < _ROWS_PER_FIT * len(alike):
                alike = job.from_grams(alike, basis)
            for done in job.from_rows(alike, basis):
                progress.update(done / series.data.X.rows)


def _by_basis(
    series: Series, span: Span | None, positions: Numbers, fits: Solutions
) -> Iterator[tuple[Numbers, Basis | None]]:
    details = fits.details
    if not len(positions):
        return
    if span is None or details is None or details.scale is None or details.shift is None:
        yield positions, None
        return
    bases = np.hstack([details.scale, details.shift])[series.places(positions)]
    starts = np.flatnonzero(np.append(True, (bases[1:] != bases[:-1]).any(axis=1)))
    distinct, of_run = np.unique(bases[starts], axis=0, return_inverse=True)
    codes = np.repeat(of_run.ravel(), np.diff(starts, append=len(positions)))
    each = np.split(positions[codes.argsort(kind="stable")], np.bincount(codes).cumsum()[:-1])
    for alike, basis in zip(each, distinct, strict=True):
        yield alike, Basis(len(basis) // 2, span, *np.split(basis, 2))


class _Job(NamedTuple):
    series: Series
    intercept: bool
    fits: Solutions
    decays: Array  # Σ d at each position
    squared_decays: Array

    def whitening(self, positions: Numbers) -> tuple[Array, Array, Array]:
        """Each fit's V, centre and weight unit: z = [x - centre, 1] V, for weights in that unit."""
        places, details = self.series.places(positions), self.fits.details
        assert details is not None
        n = details.roots.shape[1]
        V = np.zeros((len(places), n + 1, n + 1))
        V[:, :n, :n] = details.roots[places] * (np.arange(n) < self.fits.rank[places, None, None])
        V[:, n, n] = self.intercept / np.sqrt(details.weight[places])
        return V, details.mean[places, :n] * self.intercept, details.weight_unit[places]

    def write(self, positions: Numbers, S2: Array, trace_of_S3: Array, rounding: Array) -> None:
        """`rounding` is that of the traces, relative to the sums of decays."""
        places, details = self.series.places(positions), self.fits.details
        assert details is not None and details.meat is not None
        assert details.decay_counts is not None
        rows, squares = self.decays[positions], self.squared_decays[positions]
        most = self._spare_rows(positions)
        divisor = rows - np.einsum("gjj->g", S2)
        known = (most > 0) & (divisor * tolerances.DECAY_DIVISOR_ERROR > rounding * rows)
        divisor = np.where(known & (squares > tolerances.SMALLEST_NORM**2), divisor, np.nan)
        spread = squares - 2 * trace_of_S3 + np.einsum("gij,gij->g", S2, S2)
        df = np.clip(divisor**2 / np.maximum(spread, rounding * squares), 1, most)
        details.meat[places] = S2
        details.decay_counts[places] = np.column_stack([rows, divisor, df])

    def from_grams(self, positions: Numbers, basis: Basis | None) -> Numbers:
        """Returns the positions at which the rounding of the Grams would show."""
        series, half_life = self.series, self.series.window.half_life
        assert half_life is not None
        begin, end = series.first(positions[0]), positions[-1] + 1
        X, _, weights = series.undecayed(slice(begin, end))
        X = X if basis is None else basis.expand(X)
        bounds = np.unique(series.grouping.bounds.clip(begin, end)) - begin
        pending = np.zeros(end - begin, bool)
        pending[positions - begin] = True
        each = (Windows(bounds, series.reach, half_life / k, None, pending) for k in (2, 3))
        passes = (window_grams(X, np.empty((X.rows, 0)), weights, one, False) for one in each)
        left = []
        for (last, second), (_, third) in zip(*passes, strict=True):
            V, centre, unit = self.whitening(begin + last)
            V /= unit[:, None, None]
            G2, G3 = (_about(centre, *grams) for grams in (second, third))
            S2 = V.swapaxes(1, 2) @ G2 @ V
            # Each entry of a Gram is rounded relative to its columns' norms, and so is the centre.
            norms = np.sqrt(np.einsum("gjj->gj", G2))
            reach = np.einsum("gi,gij->gj", norms, np.abs(V))
            of_centre = np.einsum("gi,gij->gj", np.abs(centre) * norms[:, -1:], np.abs(V[:, :-1]))
            error = (tolerances.GRAM_ROUNDING * reach + EPS * of_centre) * reach
            rounding = error.sum(axis=1) / self.decays[begin + last]
            left_over = self.decays[begin + last] - np.einsum("gjj->g", S2)
            good = (error <= tolerances.DECAY_ERROR * np.einsum("gjj->gj", S2)).all(axis=1)
            good &= error.sum(axis=1) <= tolerances.DECAY_ERROR * left_over * np.fmin(left_over, 1)
            good &= (G3[:, -1, -1] > tolerances.SMALLEST_NORM) & np.isfinite(error).all(axis=1)
            good |= np.isnan(V[:, 0, 0]) | (self._spare_rows(begin + last) <= 0)
            self.write(begin + last, S2, np.einsum("gij,gij->g", G3 @ V, V), rounding)
            left.append(begin + last[~good])
        return np.sort(np.concatenate(left))

    def from_rows(self, positions: Numbers, basis: Basis | None) -> Iterator[int]:
        """By roots, which lose half the digits that Grams do. Yields the position reached."""
        series, past = self.series, None
        while len(positions):
            begin = int(positions[0])
            stop = min(begin + _RUN_ROWS, series.group(begin).stop)
            run, positions = np.split(positions, [np.searchsorted(positions, stop)])
            V, centres, unit = self.whitening(run)
            if past is None or past.end <= series.first(begin):
                none = np.zeros((3, 0, V.shape[1]))
                past = _Past(none, centres[0], series.first(begin))
            past = self._extended(past, centres[0], begin + 1, basis)

            # The root's rows are as old as the last row in it.
            recent = self._rows(slice(begin + 1, run[-1] + 1), centres[0], basis)
            ends = np.append(np.full(past.roots.shape[1], begin), np.arange(begin, run[-1]) + 1)
            ages = run[:, None] - ends
            root_decay = np.where(ages < 0, 0, self._root_decay(ages))[..., None]
            first, second, third = (
                np.vstack([root, recent]) * (root_decay**k / unit[:, None, None])
                for k, root in enumerate(past.roots, 1)
            )
            if self.intercept:  # each fit's own centre, to more digits than it has kept
                sums = np.einsum("gi,gij->gj", first[..., -1], first)
                V[:, -1, :-1] = -np.einsum("gi,gij->gj", sums / sums[:, -1:], V[..., :-1])
            z = second @ V
            trace = np.square(third @ V).sum(axis=(1, 2))
            # The fit's own factor is rounded too, as its distance from Σ d w z z' = I shows.
            unity = np.square(first @ V).sum(axis=1)
            off = np.abs(unity - (unity > 0)).max(axis=1)
            rounding = off + tolerances.GRAM_ROUNDING
            self.write(run, z.swapaxes(1, 2) @ z, trace, rounding)
            yield begin

    def _spare_rows(self, positions: Numbers) -> Numbers:
        places = self.series.places(positions)
        spare: Numbers = self.fits.rows[places] - self.fits.rank[places] - self.intercept
        return spare

    def _root_decay(self, ages: Numbers) -> Array:
        found: Array = np.exp2(-ages / (2 * (self.series.window.half_life or math.inf)))
        return found

    def _rows(self, positions: slice, centre: Array, basis: Basis | None) -> Array:
        """√w [x - centre, 1]."""
        if positions.start == positions.stop:
            return np.empty((0, len(centre) + 1))
        X, _, weights = self.series.undecayed(positions)
        x = (X if basis is None else basis.expand(X)).block()
        rows = np.column_stack([x - centre, np.ones(X.rows)])
        if weights is None:
            return rows
        return np.where(weights[:, None] > 0, np.sqrt(weights)[:, None] * rows, 0)

    def _extended(self, past: "_Past", centre: Array, end: int, basis: Basis | None) -> "_Past":
        roots, powers = past.roots.copy(), np.arange(1, 4)[:, None, None]
        roots[..., :-1] += roots[..., -1:] * (past.centre - centre)
        step = max(roots.shape[2], _ROOT_NUMBERS // roots.shape[2])
        for begin in range(past.end, end, step):
            rows = self._rows(slice(begin, min(begin + step, end)), centre, basis)
            decay = self._root_decay(np.arange(len(rows) + 1))[:, None] ** powers
            # The heaviest rows go first, so that the lightest keep their digits.
            both = np.concatenate([rows[::-1] * decay[:, :-1], roots * decay[:, -1:]], axis=1)
            roots = np.linalg.qr(both, mode="r")
        return _Past(roots, centre, end)


class _Past(NamedTuple):
    """The rows before the position `end`."""

    roots: Array  # for k = 1, 2 and 3, R with R'R = Σ dᵏ w r r', where r = [x - centre, 1]
    centre: Array
    end: int


def _about(centre: Array, weight: Array, mean: Array, cross: Array) -> Array:
    """(g, n + 1, n + 1): the cross-products of [x - centre, 1], from the parts of `Grams`."""
    gap = np.column_stack([mean[0].T - centre + mean[1].T, np.ones(len(centre))])
    G: Array = (weight[0, :, None] * gap)[:, :, None] * gap[:, None]
    G[:, :-1, :-1] += cross[0].T
    return G
