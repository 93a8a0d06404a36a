"""The uncertainty of fits whose rows decay.

A row's decay d says how much it matters, and its weight w how precise it is. Let z be the rows in
a fit's whitened coordinates, so that Σ d w z z' = I, and let Sₖ = Σ dᵏ w z z'. Then

    the whitened coefficients have the covariance σ² S₂,
    the residual squares have the mean σ² (Σ d - tr S₂), whose last factor is the divisor,
    and the variance 2 σ⁴ (Σ d² - 2 tr S₃ + tr S₂²).

The degrees of freedom are those of the χ² with that mean and variance (Satterthwaite). The powers
of d are the decays of a half and a third of the half-life, so the windows' Grams give S₂ and S₃.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from steepest._backend import Array, DesignMatrix, Numbers, View, backend
from steepest._backend.reference.window_grams import whiten_windows
from steepest._backend.reference.windows import WindowMoments
from steepest._progress import Progress
from steepest._solvers import tolerances
from steepest._solvers.batch.general import in_runs
from steepest._solvers.batch.solutions import FitStatistics, Solutions
from steepest._solvers.batch.window_rows import Series
from steepest._solvers.shifted_basis import Basis
from steepest._solvers.span import Span

_RUN_ROWS = 64  # the fits that end within so many rows share a root of the rows before them
_ROOT_NUMBERS = 1 << 16  # that join such a root at a time
_CHECKED_FITS = 1 << 14  # at a time, so that their sums stay in the cache


@np.errstate(all="ignore")
def add_decay(
    series: Series, span: Span | None, intercept: bool, positions: Numbers, fits: Solutions
) -> Array:
    """Give `meat` and `decay_counts` to the details of the fits that end at these positions.

    Returns the variances of their own coefficients per σ², where the pass has found them.
    """
    details = fits.details
    assert details is not None
    count, _, size = fits.theta.shape
    details.meat, variances = np.empty((count, size, size)), np.empty((count, size))
    others = np.ones(count, bool)
    others[series.places(positions)] = False
    details.meat[others] = variances[others] = np.nan
    details.decay_counts = np.full((count, 3), np.nan)
    room = WindowMoments(
        intercept=intercept,
        rounding=tolerances.GRAM_ROUNDING,
        rank=fits.rank,
        roots=details.roots,
        mean=details.mean,
        weight=details.weight,
        weight_unit=details.weight_unit,
        moments=details.meat,
        variances=variances,
        summaries=np.empty((count, 4)),
    )
    job = _DecayJob(
        series=series,
        fits=room,
        meat=details.meat,
        rows=fits.rows,
        counts=details.decay_counts,
        decays=series.decayed_counts(1),
        squared_decays=series.decayed_counts(2),
    )
    with Progress("finding the errors") as progress:
        for alike, basis in _by_basis(series, span, positions, fits):
            if size > 1:
                alike = job.from_grams(alike, basis)
            variances[series.places(alike)] = np.nan
            for done in job.from_rows(alike, basis):
                progress.update(done / series.data.X.rows)
    return variances


@np.errstate(all="ignore")
def add_decayed_errors(
    fits: Solutions, variances: Array, span: Span | None, intercept: bool, statistics: FitStatistics
) -> None:
    """The variances serve the fits of full rank and ordinary size that have no terms."""
    assert fits.details is not None and fits.details.decay_counts is not None
    _, divisor, df = fits.details.decay_counts.T
    fits.stderr, fits.df, fits.divisor = np.empty(fits.theta.shape), df.copy(), divisor.copy()
    least, most = tolerances.SMALLEST_NORM**2, tolerances.LARGEST_NORM**2
    for run, some, details, M in in_runs(fits, span):
        own, errors = variances[run], fits.stderr[run]
        sigma = some.residual_norm * (fits.weight_unit / np.sqrt(divisor[run, None]))
        np.multiply(sigma[:, :, None], np.sqrt(own)[:, None], out=errors)
        left = (some.rank < fits.features) | (span is not None)
        if not intercept:
            own, errors[..., -1] = own[:, :-1], np.nan
        left[np.flatnonzero(~((own > least) & (own < most))) // max(own.shape[1], 1)] = True
        if (left := left & ~np.isnan(divisor[run])).any():
            errors[left] = statistics.stderr(some, details, M)[left]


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


class _DecayJob(NamedTuple):
    series: Series
    fits: WindowMoments
    meat: Array  # their moments, which are S₂
    rows: Numbers  # that count in each fit
    counts: Array  # the `decay_counts` to fill in
    decays: Array  # Σ d at each position
    squared_decays: Array

    def _write_counts(
        self, positions: Numbers, traces: tuple[Array, Array, Array], rounding: Array
    ) -> None:
        """From the traces of S₂, S₂² and S₃, and their rounding relative to the sums of decays."""
        places, most = self.series.places(positions), self._spare_rows(positions)
        trace_of_S2, trace_of_square, trace_of_S3 = traces
        rows, squares = self.decays[positions], self.squared_decays[positions]
        divisor = rows - trace_of_S2
        known = (most > 0) & (divisor * tolerances.DECAY_DIVISOR_ERROR > rounding * rows)
        divisor = np.where(known & (squares > tolerances.SMALLEST_NORM**2), divisor, np.nan)
        spread = squares - 2 * trace_of_S3 + trace_of_square
        df = np.clip(divisor**2 / np.maximum(spread, rounding * squares), 1, most)
        for column, values in zip(self.counts.T, (rows, divisor, df), strict=True):
            column[places] = values

    def from_grams(self, positions: Numbers, basis: Basis | None) -> Numbers:
        """Returns the positions at which the rounding of the Grams would show."""
        series, fits, half_life = self.series, self.fits, self.series.window.half_life
        assert half_life is not None
        begin, end = series.first(positions[0]), positions[-1] + 1
        X, Y, weights = series.undecayed(slice(begin, end)).arrays
        X = X if basis is None else basis.expand(X)
        X = View.of(X.block()) if isinstance(X, DesignMatrix) else X
        pending = np.zeros(end - begin, bool)
        pending[positions - begin] = True
        bounds = np.unique(series.grouping.bounds.clip(begin, end)) - begin
        places = series.places(np.arange(begin, end, dtype=np.int64))

        own = series.for_pass(slice(begin, end), bounds, places, pending)

        def whiten(power: int, fits: WindowMoments) -> None:
            windows = own._replace(half_life=half_life / power)
            if not backend().whiten_windows(
                X, Y if Y.ndim == 1 else Y[:, 0], weights, windows, fits
            ):
                whiten_windows(X, weights, windows, fits)

        whiten(3, fits._replace(moments=None, variances=None))
        traces = fits.summaries[:, 0][series.places(positions)]
        whiten(2, fits)
        runs = [slice(i, i + _CHECKED_FITS) for i in range(0, len(positions), _CHECKED_FITS)]
        return np.concatenate([self._count_or_doubt(positions[run], traces[run]) for run in runs])

    def _count_or_doubt(self, positions: Numbers, trace_of_S3: Array) -> Numbers:
        fits, places, decays = self.fits, self.series.places(positions), self.decays[positions]
        trace, trace_of_square, error, worst = fits.summaries.take(places, axis=0).T
        self._write_counts(positions, (trace, trace_of_square, trace_of_S3), error / decays)
        divisor = decays - trace
        good = worst <= tolerances.DECAY_ERROR
        good &= error < tolerances.DECAY_ERROR * divisor * np.fmin(divisor, 1)
        least_weight = fits.weight[places] * (fits.weight_unit[places] * np.fmin(decays, 1)) ** 2
        good &= least_weight > tolerances.SMALLEST_NORM
        doubtful: Numbers = positions[~good & (self._spare_rows(positions) > 0)]
        return doubtful

    def from_rows(self, positions: Numbers, basis: Basis | None) -> Iterator[int]:
        """By roots, which lose half the digits that Grams do. Yields the position reached."""
        series, past = self.series, None
        while len(positions):
            begin = int(positions[0])
            stop = min(begin + _RUN_ROWS, series.group(begin).stop)
            run, positions = np.split(positions, [np.searchsorted(positions, stop)])
            V, centres = self.fits.axes(series.places(run))
            if past is None or past.end <= series.first(begin):
                none = np.zeros((3, 0, V.shape[1]))
                past = _Past(none, centres[0], series.first(begin))
            past = self._extended(past, centres[0], begin + 1, basis)

            # The root's rows are as old as the last row in it.
            recent = self._rows(slice(begin + 1, run[-1] + 1), centres[0], basis)
            ends = np.append(np.full(past.roots.shape[1], begin), np.arange(begin, run[-1]) + 1)
            decay = self._root_decay(np.minimum(ends, run[:, None]), run[:, None])
            root_decay = np.where(ends > run[:, None], 0, decay)[..., None]
            first, second, third = (
                np.vstack([root, recent]) * root_decay**k for k, root in enumerate(past.roots, 1)
            )
            if self.fits.intercept:  # each fit's own centre, to more digits than it has kept
                sums = np.einsum("gi,gij->gj", first[..., -1] * V[:, -1:, -1], first)
                V[:, -1, :-1] = -np.einsum("gi,gij->gj", sums / sums[:, -1:], V[..., :-1])
            z = second @ V
            trace = np.square(third @ V).sum(axis=(1, 2))
            # The fit's own factor is rounded too, as its distance from Σ d w z z' = I shows.
            unity = np.square(first @ V).sum(axis=1)
            off = np.abs(unity - (unity > 0)).max(axis=1)
            rounding = off + tolerances.GRAM_ROUNDING
            self.meat[series.places(run)] = S2 = z.swapaxes(1, 2) @ z
            traces = np.einsum("gjj->g", S2), np.einsum("gij,gij->g", S2, S2), trace
            self._write_counts(run, traces, rounding)
            yield begin

    def _spare_rows(self, positions: Numbers) -> Numbers:
        places = self.series.places(positions)
        spare: Numbers = self.rows[places] - self.fits.rank[places] - self.fits.intercept
        return spare

    def _root_decay(self, positions: Numbers, later: Numbers | int) -> Array:
        found: Array = np.exp2(-self.series.halvings(positions, later) / 2)
        return found

    def _rows(self, positions: slice, centre: Array, basis: Basis | None) -> Array:
        """√w [x - centre, 1]."""
        if positions.start == positions.stop:
            return np.empty((0, len(centre) + 1))
        X, _, weights = self.series.undecayed(positions).arrays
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
            last = begin + len(rows) - 1
            newest_first = np.arange(last, begin - 2, -1).clip(self.series.group(last).start)
            decay = self._root_decay(newest_first, last)[:, None] ** powers
            # The heaviest rows go first, so that the lightest keep their digits.
            both = np.concatenate([rows[::-1] * decay[:, :-1], roots * decay[:, -1:]], axis=1)
            roots = np.asarray(np.linalg.qr(both, mode="r"))
        return _Past(roots, centre, end)


class _Past(NamedTuple):
    """The rows before the position `end`."""

    roots: Array  # for k = 1, 2 and 3, R with R'R = Σ dᵏ w r r', where r = [x - centre, 1]
    centre: Array
    end: int
