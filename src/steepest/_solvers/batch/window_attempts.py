"""The attempts of the pass that solves windows from their cross-products."""

from collections.abc import Iterator

import numpy as np

from steepest._backend import EPS, Array, DesignMatrix, Numbers, View, backend
from steepest._backend.dummies import stored_numbers, with_dummies
from steepest._backend.reference.small import SmallDependence, bundles, move_idle_last
from steepest._backend.reference.sorting import Grouping
from steepest._backend.reference.window_solve import SolvedWindows, solved_windows
from steepest._backend.reference.windows import WindowFits, WindowLimits, Windows, WindowSystem
from steepest._cached import cached_property
from steepest._errors import NotFinite
from steepest._inputs.dataset import Dataset
from steepest._progress import Progress
from steepest._solvers import tolerances
from steepest._solvers.batch.general import Want, as_the_dual, dependence_of, empty_solutions
from steepest._solvers.batch.solutions import CommonNull, Factors, FitStatistics, Solutions
from steepest._solvers.batch.window_rows import Series
from steepest._solvers.direct.small_fit import LIMITS
from steepest._solvers.options import SolverOptions
from steepest._solvers.shifted_basis import Basis, basis_for
from steepest._solvers.span import Span

# The lengths, in windows, of the runs of fits that share a basis when the one for all has failed.
_LONG_STRETCH, _SHORT_STRETCH = 8, 1
_HALF_LIVES_PER_WINDOW = 4
_FEWEST_SHARING = 3  # fewer fits are found sooner by the general solver

_SMALL = LIMITS._replace(most_steps=0)
_LIMITS = WindowLimits(
    precise_vif=tolerances.CHOLESKY_VIF,
    rounding=tolerances.GRAM_ROUNDING,
    error=tolerances.PROMISED_ERROR,
    least_residual=tolerances.LEAST_WINDOW_RESIDUAL,
    leverage_rounding=tolerances.LEVERAGE_ROUNDINGS * EPS,
    same_data=tolerances.SAME_DATA,
    estimable=tolerances.ESTIMABLE,
)


class WindowAttempts:
    """The fits so far. `data` and `pending` are in the order of the groups."""

    def __init__(
        self,
        series: Series,
        span: Span | None,
        options: SolverOptions,
        statistics: FitStatistics,
        want: Want,
        only: Numbers | None,
    ) -> None:
        data, unit = series.data.ordinary, series.data.unit
        bounds, dense = series.grouping.bounds, _dense(data, span)
        self.series, self.unchecked = series, [*stored_numbers(dense.X), dense.Y]
        self.data = _in_order(dense, series.grouping, copied=span is not None)
        self.options = options._replace(ridge=options.ridge_in(unit))
        self.statistics = statistics
        self.only = only
        self.unfilled, few = series.unfilled(lambda: self._counts)
        self.pending = self.wanted()
        if only is None:
            self.fits = self._unwritten_fits(span, want, unit, few)
        else:
            self.fits = empty_solutions(len(only), data, span, want, unit)
            self.fits.rows[:] = self._counts[only]
        # A number that is not finite leaves its windows pending. So only rows in none need a look.
        is_whole = only is None and data.weights is None and bounds[-1] == data.X.rows > 0
        if not (is_whole and span is None and self.pending[bounds[1:] - 1].all()):
            self.check_finite()

    @cached_property
    def _counts(self) -> Numbers:
        return self.series.counts()

    def wanted(self) -> Numbers:
        wanted = np.full(self.series.grouping.bounds[-1], self.only is None)
        if self.only is not None:
            wanted[self.only] = True
        wanted[self.unfilled] = False
        return wanted

    def check_finite(self) -> None:
        if not all(backend().all_finite(View.of(part)) for part in self.unchecked):
            raise NotFinite
        self.unchecked = []

    def _unwritten_fits(
        self, span: Span | None, want: Want, unit: float, few: Numbers
    ) -> Solutions:
        """As a rule, only those that stay NaN are filled. The pass's threads touch the others."""
        series, short = self.series, self.series.places(self.unfilled)
        data, count = series.data, series.data.X.rows
        has_strays = series.grouping.bounds[-1] < count
        fits = empty_solutions(count, data, span, want, unit, filled=has_strays)
        for values in (fits.theta, fits.r2, fits.residual_norm, fits.stderr):
            if values is not None:
                values[short] = np.nan
        fits.rows[short] = few
        if self.data.weights is not None or not fits.features:
            self._count_rows(fits)
        return fits

    def _count_rows(self, fits: Solutions) -> None:
        if self.only is None:
            order, counts = self.series.grouping.order, self._counts
            fits.rows[slice(len(counts)) if order is None else order[: len(counts)]] = counts

    def note_ranks(self, doubtful: Numbers, is_plain: bool) -> None:
        """Once the pass has solved all but these."""
        fits, made = self.fits, len(self.pending) - len(self.unfilled)
        fits.full_rank = not len(doubtful) and int(fits.rank.sum()) == made * fits.features
        if not fits.full_rank:
            fits.plain = np.full(len(fits.rows), is_plain)
            fits.plain[self.series.places(doubtful)] = False

    def attempt(
        self, run: range, basis: Basis | None, dependence: SmallDependence | None = None
    ) -> None:
        """Solve the pending fits that are beyond doubt, of all rows or of a run in one group."""
        rows = slice(self.series.first(run.start), run.stop)  # all that those fits read
        X, Y, weights = self.data.arrays
        if len(run) < X.rows:
            X, Y, weights = X.take_rows(rows), Y[rows], None if weights is None else weights[rows]
        if basis is not None:
            X = _expand(X, basis)
        windows, system = self._windows(run, rows), self._system(X.cols, basis)
        if dependence is not None:
            system = system._replace(dependence=dependence)
        details, was_pending = self.fits.details, None
        if details and basis and basis.scale is not None:
            was_pending = self.pending[run.start : run.stop].copy()
        declined = not backend().fit_windows(X, Y, weights, windows, system, self._outputs())
        if declined and dependence is None:
            self.check_finite()
            if len(run) == len(self.pending):
                self._count_rows(self.fits)
            self._attempt_in_numpy(Dataset(X, Y, weights), windows, system)

        is_pending = windows.pending[run.start - rows.start :]
        if was_pending is not None and details and basis:
            assert details.scale is not None and details.shift is not None
            solved = self.series.places(run.start + np.flatnonzero(was_pending & ~is_pending))
            details.scale[solved], details.shift[solved] = basis.scale, basis.shift
        self.pending[run.start : run.stop] = is_pending

    def attempt_singular(self, common: CommonNull | None) -> None:
        """One window of full rank shows that no dependence holds in all the rows."""
        has_full_rank = self.fits.rank.max() == self.fits.features
        vectors = None if has_full_rank or common is None else common()
        self.attempt(range(len(self.pending)), None, dependence_of(vectors))

    @np.errstate(all="ignore")
    def _attempt_in_numpy(self, data: Dataset, windows: Windows, system: WindowSystem) -> None:
        (X, Y, weights), wanted = data.arrays, windows.pending.copy()
        windows.pending[:] = False
        with Progress("fitting the windows") as progress:
            for targets in bundles(X.cols, data.targets):
                own = windows._replace(pending=wanted.copy())
                some = Y.reshape(X.rows, -1)[:, targets]
                for found in solved_windows(X, some, weights, own, system, self.fits.rows):
                    self._write(found, targets, system.to_user)
                    progress.update((targets.start + found.progress * some.shape[1]) / data.targets)
                windows.pending[own.pending] = True

    def _windows(self, run: range, rows: slice) -> Windows:
        series, size = self.series, rows.stop - rows.start
        is_all = len(run) == len(self.pending)
        bounds = series.grouping.bounds if is_all else np.array([0, size])
        in_place = is_all and series.slots is None
        places = series.grouping.order if in_place else series.places(np.r_[rows])
        pending = self.pending if is_all else self.pending[rows].copy()
        pending[: run.start - rows.start] = False
        places = None if places is None else np.ascontiguousarray(places[:size], np.int64)
        return series.for_pass(rows, np.ascontiguousarray(bounds, np.int64), places, pending)

    def _write(self, found: SolvedWindows, targets: slice, to_user: Array | None) -> None:
        """What the native pass writes by itself."""
        fits, places, solved = self.fits, found.places, found.solved
        some = Solutions(
            theta=solved.theta if to_user is None else solved.theta @ to_user.T,
            rows=fits.rows[places],
            rank=solved.rank,
            r2=np.empty(solved.squares.shape),
            residual_norm=np.sqrt(solved.squares),
            weight_unit=fits.weight_unit,
        )
        fits.theta[places, targets], fits.rank[places] = some.theta, some.rank
        fits.residual_norm[places, targets] = some.residual_norm
        if (details := fits.details) is not None:
            details.theta[places, targets], n = solved.theta, some.features
            details.weight[places], details.roots[places] = found.weight, solved.inverse_root
            for whole, part in (details.mean, found.mean), (details.norms, found.norms):
                whole[places, :n], whole[:, n:][places, targets] = part[:, :n], part[:, n:]

        move_idle_last(solved.inverse_root, np.flatnonzero(some.rank < some.features))
        factors = Factors(
            weight=found.weight,
            mean=found.mean,
            norms=found.norms,
            roots=solved.inverse_root,
            weight_unit=np.full(len(places), fits.weight_unit),
        )
        M = None if to_user is None else np.broadcast_to(to_user, (len(places), *to_user.shape))
        fits.r2[places, targets] = self.statistics.r2(some, factors, M)
        if fits.stderr is not None:
            fits.stderr[places, targets] = self.statistics.stderr(some, factors, M)

    def attempt_terms(self, span: Span) -> None:
        """Once the basis of all the rows has been tried. The dearest attempt comes last."""
        self._attempt_nearby(span, _LONG_STRETCH)
        if self.pending.any() and not self.options.ridge:
            # The shortest slopes are the shortest in the user's own basis.
            inputs = self.data.X.cols
            unshifted = Basis(inputs, span, np.ones(inputs), np.zeros(inputs))
            self.attempt(range(len(self.pending)), unshifted, dependence_of(None))
        self._attempt_nearby(span, _SHORT_STRETCH)

    def _attempt_nearby(self, span: Span, stretch: int) -> None:
        """A variable that drifts, such as time, makes its powers parallel in any one basis."""
        with Progress("fitting the windows") as progress:
            for run in self._pending_runs(stretch):
                middle = self.series.window_at(int(run[len(run) // 2]))
                self.attempt(range(run[0], run[-1] + 1), basis_for(middle, span, 0))
                progress.update(run[-1] / len(self.pending))

    def _pending_runs(self, stretch: int) -> Iterator[Numbers]:
        series, positions = self.series, np.flatnonzero(self.pending)
        while len(positions):
            begin = int(positions[0])
            rows = stretch * (begin + 1 - series.first(begin))
            end = series.end_of_run(begin, rows, stretch * _HALF_LIVES_PER_WINDOW)
            count = np.searchsorted(positions, end)
            if count >= _FEWEST_SHARING:
                yield positions[:count]
            positions = positions[count:]

    def _system(self, n: int, basis: Basis | None) -> WindowSystem:
        ridge, intercept = self.options.ridge, self.options.intercept
        to_user = None if basis is None else basis.to_user
        if to_user is None:
            penalty = ridge * np.eye(n) if ridge else None
            # With a ridge and no intercept, R² needs a second root, which nothing refines.
            refines = basis is None and (intercept or not ridge)
            limits = _LIMITS._replace(refined_vif=tolerances.REFINED_VIF) if refines else _LIMITS
            return WindowSystem(intercept, penalty, None, np.ones(n), _SMALL, limits)
        M = to_user[:n, :n]
        is_alone = np.count_nonzero(M, axis=0) + np.count_nonzero(M, axis=1) == 2
        with np.errstate(all="ignore"):
            penalty = ridge * M.T @ M if ridge else None
        # No refinement mends the rounding of M'M.
        limits = _LIMITS._replace(precise_vif=_SMALL.most_vif) if ridge else _LIMITS
        return WindowSystem(
            intercept, penalty, to_user, is_alone * float(not ridge), _SMALL, limits
        )

    def _outputs(self) -> WindowFits:
        fits, details = self.fits, self.fits.details
        room = WindowFits(
            rows=fits.rows,
            theta=fits.theta,
            r2=fits.r2,
            residual_norm=fits.residual_norm,
            rank=fits.rank,
            stderr=fits.stderr,
        )
        if details is None:
            return room
        return room._replace(
            own_theta=details.theta,
            weight=details.weight,
            mean=details.mean,
            norms=details.norms,
            roots=details.roots,
        )

    def finish_details(self) -> None:
        """What the pass leaves out of the details of the fits that it has solved."""
        if (details := self.fits.details) is None:
            return
        solved = np.flatnonzero(self.wanted() & ~self.pending)
        places = self.series.places(solved)
        is_short = self.fits.rank[places] < details.roots.shape[1]
        move_idle_last(details.roots, places[is_short])
        if details.scale is None:
            as_the_dual(self.fits, details, self.options)


def _dense(data: Dataset, span: Span | None) -> Dataset:
    """Dummies take less room than their coefficients."""
    X, Y, weights = data.arrays
    if isinstance(X, DesignMatrix):
        dense = View.of(X.block()) if span is None else with_dummies(X, span.dummies)
        dense.eps, X = X.noise(), dense
    return Dataset(X, Y, weights)


def _in_order(data: Dataset, grouping: Grouping, copied: bool) -> Dataset:
    """The rows of the groups. Unless X is `copied`, the pass's threads gather it."""
    (X, Y, weights), (bounds, order) = data.arrays, grouping
    if order is None:
        return data.take_rows(slice(bounds[-1]))
    rows = order[: bounds[-1]]
    if copied:
        return data.take_rows(rows)
    return Dataset(X.rows_at(rows), Y[rows], None if weights is None else weights[rows])


def _expand(X: View, basis: Basis) -> View:
    """With noise that also keeps each window near the centre of the basis."""
    view, freedoms = basis.expand_to_fit(X), basis.terms.freedoms
    shifts = np.array([any(freedoms[j].can_shift for j, _ in term) for term in basis.terms])
    view.eps = np.maximum(view.noise(), shifts * tolerances.FOREIGN_TERM_NOISE)
    return view
