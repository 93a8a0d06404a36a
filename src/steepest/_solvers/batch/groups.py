"""A fit for each group of rows.

Runs of groups go to one pass of the backend, and those that may be singular go to it again. The
general solver takes the fits that are still in doubt, and any group so large that it can keep all
the threads busy by itself.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from steepest._backend import Array, DesignMatrix, Numbers, View, backend
from steepest._backend.dummies import categorical_blocks, with_dummies
from steepest._backend.reference.groups import GroupFits, GroupRuns
from steepest._backend.reference.small import bundles
from steepest._backend.reference.sorting import Grouping
from steepest._errors import NotFinite
from steepest._inputs.dataset import Dataset
from steepest._progress import Progress
from steepest._solvers import tolerances
from steepest._solvers.batch.general import (
    Want,
    as_the_dual,
    cap_ranks,
    empty_solutions,
    forget,
    of_fits,
    part,
    put,
    solve_one,
)
from steepest._solvers.batch.group_pass import (
    FOR_FEATURES,
    FOR_PENALTIES,
    FOR_TERMS,
    MOST_FEATURES,
    room_for_the_pass,
    run_pass_again,
    with_penalty,
)
from steepest._solvers.batch.singular import solve_singular
from steepest._solvers.batch.solutions import CommonNull, Details, Factors, FitStatistics, Solutions
from steepest._solvers.options import SolverOptions
from steepest._solvers.shifted_basis import Basis, choose_bases, substitution, term_noise
from steepest._solvers.span import Span

# In a group of so many numbers, the general solver's own time is a small share.
_GIANT_NUMBERS = 1 << 21
# Of a run: the numbers in its rows, those if its rows are copied, and those in its Grams. A run
# outweighs the calls on it, yet is short enough for the progress bar and small beside the data.
_RUN_NUMBERS, _COPIED_NUMBERS, _GRAM_NUMBERS = 1 << 26, 1 << 21, 1 << 20
# Where only dummies are copied, each takes a byte and not a double.
_LONGER_RUNS = 4


def solve_groups(
    data: Dataset,
    span: Span | None,
    grouping: Grouping,
    options: SolverOptions,
    statistics: FitStatistics | None,
    want: Want = "coef",
    min_rows: int = 1,
    common: CommonNull | None = None,
) -> Solutions:
    """What `fit` finds on each group, or NaN where fewer than `min_rows` rows count.

    `data.X` is not expanded. The coefficients have the same bits whatever else is wanted.
    """
    solver = GroupSolver(data, span, grouping, options, statistics, max(min_rows, 1), common)
    return solver.solve(want)


@dataclass(frozen=True)
class GroupSolver:
    data: Dataset
    span: Span | None
    grouping: Grouping
    options: SolverOptions
    statistics: FitStatistics | None
    min_rows: int
    common: CommonNull | None

    def solve(self, want: Want) -> Solutions:
        data, count = self.data, len(self.grouping.bounds) - 1
        solutions = empty_solutions(count, data, self.span, want, data.unit, filled=False)
        with Progress("fitting the groups") as progress:
            for begin, end, at_once in self.runs():
                doubtful = np.arange(end - begin)
                if at_once:
                    doubtful = self.solve_run(begin, part(solutions, slice(begin, end)))
                for i in (begin + doubtful).tolist():
                    self.solve_alone(i, solutions)
                    progress.update(i / count)
                progress.update(end / (count + 1))
        return solutions

    @property
    def reads_in_place(self) -> bool:
        """Whether the pass can take the data as they are."""
        return self.data.unit == 1 and type(self.data.X) is View

    def runs(self) -> Iterator[tuple[int, int, bool]]:
        """Each run's first group and end, and whether the pass can take it."""
        X, bounds = self.data.X, self.grouping.bounds
        count, n = len(bounds) - 1, X.cols if self.span is None else len(self.span)
        width = max(n, X.cols) + self.data.targets
        if width - self.data.targets > MOST_FEATURES or not bounds[-1]:
            yield 0, count, False
            return
        copied = not self.reads_in_place
        most_rows = (_COPIED_NUMBERS if copied else _RUN_NUMBERS) // width
        most_groups = _GRAM_NUMBERS // ((n + 2) * (n + 2 + bundles(n, self.data.targets)[0].stop))
        if self.span is None and self._copies_only_dummies():
            most_rows, most_groups = _LONGER_RUNS * most_rows, _LONGER_RUNS * most_groups
        begin = 0
        while begin < count:
            end = int(np.searchsorted(bounds, bounds[begin] + most_rows, "right")) - 1
            end = max(begin + 1, min(end, begin + most_groups))
            giant = np.diff(bounds[begin : end + 1]) > _GIANT_NUMBERS // width
            if giant.any():
                end = begin + max(1, int(giant.argmax()))
            yield begin, end, not giant[0] and bounds[end] > bounds[begin]
            begin = end

    def _copies_only_dummies(self) -> bool:
        return self.grouping.order is None and _has_only_categories(self.data.X)

    def rows(self, begin: int, end: int) -> Dataset:
        """Of these groups."""
        (X, Y, _), (bounds, order) = self.data.arrays, self.grouping
        run = slice(bounds[begin], bounds[end])
        rows = run if order is None else order[run]
        giant = (run.stop - run.start) * X.cols > _GIANT_NUMBERS
        own = X.rows_at(order[run]) if order is not None and giant else X.take_rows(rows)
        return Dataset(own, Y[rows], self._weights(begin, end))

    def rows_of(self, i: int) -> Dataset:
        return self.rows(i, i + 1)

    def solve_alone(self, i: int, solutions: Solutions) -> None:
        group = self.rows_of(i)
        solutions.rows[i] = group.rows
        if solutions.rows[i] >= self.min_rows:
            found = solve_one(group, self.span, self.options, solutions.details is not None)
            put(solutions, i, *found, self.options, self.statistics)
        else:
            _check_finite(group)
            forget(part(solutions, slice(i, i + 1)), None, np.array([0]))

    def solve_run(self, begin: int, fits: Solutions) -> Numbers:
        """Fill in the fits of the groups from `begin` on. Returns those that are left to do."""
        end = begin + len(fits.rows)
        data, groups = self._for_the_pass(begin, end)
        reads_roots = fits.stderr is not None or self.span is not None or not self.options.intercept
        factors = fits.details or (_empty_factors(fits) if reads_roots else None)

        M = None
        if self.span is None:
            certain = self._fit_features(data, groups, fits, factors)
        else:
            assert factors is not None
            groups = _with_bases(data, self.span, groups)
            M, certain = self._fit_terms(data, groups, fits, factors)
        if fits.details is not None:
            _describe(fits.details, fits.theta, groups)
            if self.data.weights is not None:
                self._describe_weights(fits.details, begin, end)
        if M is not None:
            with np.errstate(all="ignore"):
                fits.theta[:] = np.einsum("gij,gkj->gki", M, fits.theta)

        too_few = fits.rows < self.min_rows
        unsolved = np.flatnonzero(~certain | too_few)
        forget(fits, factors, unsolved)
        if factors is not None:
            self._add_statistics(fits, factors, M)
        cap_ranks(fits, self.options)

        # A fit that is beyond doubt has finite rows, and the general solver checks its own.
        unchecked = unsolved[too_few[unsolved] & ~certain[unsolved]]
        if (groups.bounds[unchecked + 1] > groups.bounds[unchecked]).any():
            self._check_groups(begin + unchecked, fits.rows[unchecked])
        return unsolved[~too_few[unsolved]]

    def _fit_features(
        self, data: Dataset, groups: GroupRuns, fits: Solutions, factors: Factors | None
    ) -> Numbers:
        """Returns the fits that are beyond doubt."""
        ridge, intercept = self.options.ridge_in(fits.weight_unit), self.options.intercept
        room = room_for_the_pass(fits, factors)
        only_errors = fits.details is None and intercept and not ridge  # would read the factors
        limits = FOR_FEATURES._replace(spares_factors=only_errors)
        certain = backend().fit_groups(*data.arrays, groups, ridge, intercept, limits, room)
        assert fits.plain is not None
        fits.plain[:] = certain
        if not ridge and data.X.cols and not certain.all():
            self._fit_singular(data, groups, certain, room)
        as_the_dual(fits, factors, self.options)
        return certain

    def _fit_singular(
        self, data: Dataset, groups: GroupRuns, certain: Numbers, room: GroupFits
    ) -> None:
        """In the lanes, and else by SVDs. The fits that they settle become `certain`."""
        wanted, intercept = room.rows >= self.min_rows, self.options.intercept
        if len(doubtful := np.flatnonzero(wanted & ~certain)):
            has_full_rank = (certain & (room.rank == data.X.cols)).any()
            common = None if has_full_rank or self.common is None else self.common()
            certain[run_pass_again(data, groups, doubtful, intercept, common, room)] = True
        if len(doubtful := doubtful[~certain[doubtful]]):
            certain[solve_singular(data, groups, doubtful, intercept, room)] = True

    @np.errstate(all="ignore")
    def _fit_terms(
        self, data: Dataset, groups: GroupRuns, fits: Solutions, factors: Factors
    ) -> tuple[Array, Numbers]:
        """Fit in each group's own basis. Returns the ways back, and the fits beyond doubt."""
        assert self.span is not None and groups.scale is not None and groups.shift is not None
        ridge, intercept = self.options.ridge_in(fits.weight_unit), self.options.intercept
        scale, shift = groups.scale, groups.shift
        M = substitution(self.span, scale, shift)
        noise = term_noise(self.span, data.X, shift)
        if ridge:
            groups = with_penalty(groups, ridge, M)

        X = Basis(data.X.cols, self.span).expand(data.X)
        X.eps = 0.0  # it depends on the basis, and is checked afterwards
        limits = FOR_PENALTIES if ridge else FOR_TERMS
        room = room_for_the_pass(fits, factors)
        terms = Dataset(X, data.Y, data.weights)
        certain = backend().fit_groups(*terms.arrays, groups, 0, intercept, limits, room)
        if not ridge:
            certain &= _have_plain_ranks(fits, factors, M, noise, intercept)
            if len(doubtful := np.flatnonzero(~certain & (fits.rows >= self.min_rows))):
                # The shortest slopes are the shortest in the user's own basis.
                scale[doubtful], shift[doubtful] = 1, 0
                M[doubtful], X.eps = np.eye(M.shape[1]), tolerances.FOREIGN_TERM_NOISE
                certain[run_pass_again(terms, groups, doubtful, intercept, None, room)] = True
        return M, certain

    def _add_statistics(self, fits: Solutions, factors: Factors, M: Array | None) -> None:
        if self.statistics is None:
            return
        if not self.options.intercept:  # the pass's R² is about the mean
            fits.r2[:] = self.statistics.r2(fits, factors, M)
        if fits.stderr is None:
            return
        assert fits.plain is not None
        # The pass has found the errors of plain fits of full rank. Fits with terms are not plain.
        done = fits.plain & (fits.rank == fits.features) & (not self.options.ridge)
        if not done.all():
            rest = np.flatnonzero(~done) if done.any() else slice(None)
            some = of_fits(fits, rest), of_fits(factors, rest)
            fits.stderr[rest] = self.statistics.stderr(*some, M)

    def _for_the_pass(self, begin: int, end: int) -> tuple[Dataset, GroupRuns]:
        bounds, order = self.grouping
        groups = GroupRuns(bounds[begin : end + 1] - bounds[begin])
        if order is not None and self.reads_in_place:
            return self.data, groups._replace(order=order[bounds[begin] : bounds[end]])
        X, Y, weights = self.rows(begin, end).arrays
        return Dataset(written_out(X), Y, self._in_unit(weights)), groups

    def _in_unit(self, weights: Array | None) -> Array | None:
        if weights is None or (unit := self.data.unit) == 1:
            return weights
        # One that underflowed would no longer count. Its group is doubtful if it matters.
        scaled: Array = np.maximum(weights / unit / unit, (weights > 0) * sys.float_info.min)
        return scaled

    def _describe_weights(self, details: Details, begin: int, end: int) -> None:
        bounds, weights = self.grouping.bounds[begin : end + 1], self._weights(begin, end)
        assert weights is not None
        describe_weights(details, bounds - bounds[0], weights)

    def _weights(self, begin: int, end: int) -> Array | None:
        weights, (bounds, order) = self.data.weights, self.grouping
        run = slice(bounds[begin], bounds[end])
        return None if weights is None else weights[run if order is None else order[run]]

    def _check_groups(self, which: Numbers, counted: Numbers) -> None:
        """Raise NotFinite, as a fit of them would. In each, so many rows have `counted`."""
        (X, Y, _), (bounds, order) = self.data.arrays, self.grouping
        lengths = bounds[which + 1] - bounds[which]
        ends = lengths.cumsum()
        step = max(1, _COPIED_NUMBERS // (X.cols + self.data.targets))
        for first in range(0, ends[-1], step):
            places = np.arange(first, min(first + step, ends[-1]))
            places += (bounds[which + 1] - ends)[np.searchsorted(ends, places, "right")]
            rows = places if order is None else order[places]
            _check_finite(Dataset(X.take_rows(rows), Y[rows]))


def _check_finite(group: Dataset) -> None:
    if group.X.rows and not all(map(backend().all_finite, [group.X, View.of(group.Y)])):
        raise NotFinite


def _has_only_categories(X: View) -> bool:
    """Whether it has blocks beside its dense columns, and none of them is sparse."""
    return isinstance(X, DesignMatrix) and 0 < len(categorical_blocks(X)) == len(X.sparse)


def written_out(X: View) -> View:
    """With dummies as bytes, and sparse rows in full."""
    if not isinstance(X, DesignMatrix):
        return X
    if not _has_only_categories(X):
        return View((X.block(),), X.rows, X.cols, eps=X.noise())
    places = np.arange(X.cols) if X.columns is None else np.argsort(X.columns)
    return with_dummies(
        X, [range(places[at.start], places[at.stop - 1] + 1) for at, _ in X.spans()]
    )


def _empty_factors(fits: Solutions) -> Factors:
    count, k, _ = fits.theta.shape
    n = fits.features
    return Factors(
        weight=np.empty(count),
        mean=np.empty((count, n + k)),
        norms=np.empty((count, n + k)),
        roots=np.empty((count, n, n)),
        weight_unit=np.broadcast_to(fits.weight_unit, count),
    )


def _with_bases(data: Dataset, span: Span, groups: GroupRuns) -> GroupRuns:
    inputs = data.X.cols
    weight, mean, norms = backend().group_moments(*data.arrays, groups)
    with np.errstate(all="ignore"):
        deviation = norms[:, :inputs] / np.sqrt(weight)[:, None]
    scale, shift = choose_bases(span, mean[:, :inputs], deviation)
    return groups._replace(scale=scale, shift=shift)


def _have_plain_ranks(
    fits: Solutions, factors: Factors, M: Array, noise: Array, intercept: bool
) -> Numbers:
    """For fits of terms, whose rounding the pass does not know."""
    n = fits.features
    mean, norms = factors.mean[:, :n], factors.norms[:, :n]
    idle = (norms == 0) & (intercept | (mean == 0))
    variance = np.einsum("gij,gij->gi", factors.roots, factors.roots) * ~idle
    squares = norms**2 + factors.weight[:, None] * mean**2
    plain: Numbers = (variance * squares * noise**2).sum(axis=1) < tolerances.MOST_NOISE**2

    # Zeros are the shortest answer only if the way back does not mix those terms with the others.
    short = np.flatnonzero(fits.rank < n)
    mixed = (M[short, :n, :n] != 0) & (idle[short, :, None] != idle[short, None])
    plain[short] &= ~mixed.any(axis=(1, 2))
    return plain


def _describe(details: Details, theta: Array, groups: GroupRuns) -> None:
    """The details that the pass leaves out, but for those of the weights."""
    details.theta[:] = theta
    if details.scale is not None and details.shift is not None:
        details.scale[:], details.shift[:] = groups.scale, groups.shift


def describe_weights(details: Details, bounds: Numbers, weights: Array) -> None:
    """`weights` are as the user gave them, one group's after another's."""
    filled = np.flatnonzero(np.diff(bounds))
    starts, counted = bounds[filled], weights > 0
    details.log_weights[filled] = np.add.reduceat(np.log(np.where(counted, weights, 1)), starts)
    lightest = np.minimum.reduceat(np.where(counted, weights, np.inf), starts)
    details.uniform_weights[filled] = np.isclose(
        lightest, np.maximum.reduceat(weights, starts), rtol=1e-9, atol=0
    )
