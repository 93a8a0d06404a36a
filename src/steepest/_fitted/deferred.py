"""Where `Fits` gets what it was not given at once: from the rows again, or from a saved file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from steepest._backend import Array, BackendInfo, Numbers, config
from steepest._backend.machine import memory
from steepest._backend.reference.sorting import Grouping
from steepest._cached import cached_property
from steepest._errors import NotFinite
from steepest._inference.estimable import common_moves, undetermined
from steepest._inference.many_statistics import ManyStatistics, perfect_fits
from steepest._inference.statistics import is_perfect_fit
from steepest._inputs.dataset import Dataset
from steepest._solvers.batch.general import Want, solve_one, take
from steepest._solvers.batch.group_pass import some_groups
from steepest._solvers.batch.groups import solve_groups
from steepest._solvers.batch.redundancy import Redundancy
from steepest._solvers.batch.solutions import Solutions
from steepest._solvers.batch.window_rows import Window
from steepest._solvers.batch.windows import solve_window, solve_windows, window_data
from steepest._solvers.options import SolverOptions
from steepest._solvers.result import Solution
from steepest._solvers.shifted_basis import Basis, user_theta
from steepest._solvers.span import Span
from steepest._solvers.tolerances import PERFECT_FIT, SAME_FIT

_CHANGED = (
    "the data have changed since they were fitted, and Fits reads them again for standard errors, "
    "whole models, some predictions, and saving; fit again, or fit a copy of the data"
)
_SHORT_NUMBERS = 1 << 23  # in the details of the fits that are examined together
_SAMPLED_ROWS = 64


def check_room(fits: int, features: int, targets: int, want: Want, decays: bool = False) -> None:
    """Refuse `Solutions` that would not fit in memory."""
    thetas = {"coef": 1, "stderr": 2, "roots": 2, "details": 3}[want]
    numbers = targets * (thetas * (features + 1) + 2) + 2
    if want in ("roots", "details") or (decays and want == "stderr"):
        numbers += features * (features + 4) + 2 * targets + 3 + decays * (features + 2) ** 2
    if (needed := 8 * fits * numbers) > memory():
        raise MemoryError(
            f"the results of {fits:,} fits of {features:,} features need about "
            f"{needed / 1e9:,.0f} GB, and this machine has {memory() / 1e9:,.0f} GB; fit a part "
            "of the data at a time"
        )


def largest_in_columns(Y: Numbers) -> Array:
    """The largest magnitude in each, without its NaN."""
    highest, lowest = (end.reduce(Y, initial=0).astype(float) for end in (np.fmax, np.fmin))
    largest: Array = np.fmax(highest, -lowest)
    return largest


@dataclass(frozen=True)
class Batch:
    """The fits to make: one for each group or, with a `window`, one for each row."""

    data: Dataset
    span: Span | None
    grouping: Grouping
    options: SolverOptions
    window: Window | None
    min_rows: int
    backend: BackendInfo  # of the first solve, since the last bits depend on it
    unfitted: Numbers | None = None  # indexes of rows that get no fit, whatever their window holds

    @property
    def features(self) -> int:
        return self.data.X.cols if self.span is None else len(self.span)

    @property
    def statistics(self) -> ManyStatistics:
        return ManyStatistics(self.options.intercept, self.options.ridge)

    @cached_property
    def redundancy(self) -> Redundancy:
        return Redundancy(self.data, self.span, self.options)

    def _solve(
        self, grouping: Grouping, want: Want, may_be_redundant: bool, only: Numbers | None = None
    ) -> Solutions:
        data, span, options, statistics = self.data, self.span, self.options, self.statistics
        common = (lambda: self.redundancy.null_vectors()) if may_be_redundant else None
        if (window := self.window) is None:
            return solve_groups(
                data, span, grouping, options, statistics, want, self.min_rows, common
            )
        return solve_windows(data, span, grouping, window, options, statistics, want, only, common)

    def solve(self, want: Want) -> Solutions:
        data, grouping = self.data, self.grouping
        count = len(grouping.bounds) - 1 if self.window is None else data.X.rows
        decays = self.window is not None and self.window.half_life is not None
        check_room(count, self.features, data.targets, want, decays)
        found = self._solve(grouping, want, may_be_redundant=True)
        if self.unfitted is not None:
            found.rank[self.unfitted] = 0
            for values in (found.theta, found.r2, found.residual_norm, found.stderr):
                if values is not None:
                    values[self.unfitted] = np.nan
        return found

    def solve_fit(self, i: int) -> tuple[Solution, Basis | None]:
        """From that fit's rows alone."""
        if self.window is None:
            return solve_one(self.rows_of(i), self.span, self.options, with_null=True)
        return solve_window(self.data, self.span, self.grouping, self.window, self.options, i)

    def undetermined(self, found: Solutions) -> Numbers | None:
        """(g, p + 1). Only the fits of short rank are solved again, for their null spaces."""
        if self.options.ridge:  # it settles every coefficient
            return None
        p, rank = self.features, found.rank
        mask, common = np.zeros((len(rank), p + 1), bool), np.zeros((p + 1, 0))
        short = np.flatnonzero(rank < p)
        short = short[~np.isnan(found.theta[short, 0, -1])]
        if not len(short):
            return mask
        if rank.max() < p and (whole := self.redundancy.whole) is not None:
            common = common_moves(whole, self.span, self.options.intercept)
            short = short[rank[short] < p - common.shape[1]]
        if found.plain is not None and not common.size:
            # A pass gives each constant a slope of exactly 0. Seldom does another feature have one.
            zeros = (found.theta[short, :, :-1] == 0).all(axis=1)
            explained = found.plain[short] & (np.count_nonzero(zeros, axis=1) == p - rank[short])
            mask[short[explained]] = self._open_by_constants(short[explained], zeros[explained])
            short = short[~explained]
        for which, fits in self._in_runs(short, common.size > 0):
            mask[which] = undetermined(fits, self.span, self.options.intercept, common)
        return mask

    def perfect(self, found: Solutions) -> Numbers:
        """(g, k). A bound on the targets' norms clears most fits. The others are solved again."""
        root_weight = np.sqrt(found.rows) * (self.data.heaviest**0.5 / found.weight_unit)
        with np.errstate(over="ignore", invalid="ignore"):
            bound = root_weight[:, None] * self._largest_targets()
        mask = is_perfect_fit(found.residual_norm, bound)
        in_doubt = (mask & (found.residual_norm > 0)).any(axis=1)
        for which, fits in self._in_runs(np.flatnonzero(in_doubt), is_redundant=True):
            mask[which] = perfect_fits(fits)
        return mask

    def _largest_targets(self) -> Array:
        """(g, k), or (k,) if it is the same for all the fits."""
        return largest_in_columns(self.data.Y.reshape(self.data.X.rows, -1))

    def _in_runs(self, which: Numbers, is_redundant: bool) -> Iterator[tuple[Numbers, Solutions]]:
        """These fits with their roots, a run at a time."""
        step = max(
            1, _SHORT_NUMBERS // ((self.features + 2) * (self.features + 1 + self.data.targets))
        )
        for begin in range(0, len(which), step):
            yield self._with_roots(which[begin : begin + step], is_redundant)

    def _open_by_constants(self, which: Numbers, constant: Numbers) -> Numbers:
        """The slopes of these constant features, and the intercept unless they all are zero."""
        of_intercept = np.zeros(len(which), bool)
        if self.options.intercept and len(which):
            values = self.data.X.take_rows(self._last_rows(which)).block()
            of_intercept = (constant & (values != 0)).any(axis=1)
        return np.column_stack([constant, of_intercept])

    def _last_rows(self, which: Numbers) -> Numbers:
        """The last row that counts in each of these fits."""
        weights, (bounds, order) = self.data.weights, self.grouping
        positions = bounds[which + 1] - 1 if self.window is None else which
        if self.window is not None and order is not None:
            positions = np.empty_like(order)
            positions[order] = np.arange(len(order))
            positions = positions[which]
        if weights is not None:
            counted = np.flatnonzero(weights if order is None else weights[order])
            positions = counted[counted.searchsorted(positions, "right") - 1]
        return positions if order is None else order[positions]

    def _with_roots(self, which: Numbers, is_redundant: bool) -> tuple[Numbers, Solutions]:
        """These fits, in the order of the first result."""
        if self.window is None:
            return which, self._solve(some_groups(self.grouping, which), "roots", is_redundant)
        order = self.grouping.order
        only = which if order is None else np.flatnonzero(np.isin(order, which, kind="table"))
        fits = self._solve(self.grouping, "roots", is_redundant, only)
        return only if order is None else order[only], fits

    def sample(self) -> bytes:
        """Some rows, evenly spread. They show a change to a whole column, whatever it cancels."""
        X, Y, weights = self.data.arrays
        rows = slice(0, X.rows, -(-X.rows // _SAMPLED_ROWS) or 1)
        indexes = np.r_[rows]
        parts = X.take_rows(indexes).block(), Y[rows], *([] if weights is None else [weights[rows]])
        return b"".join(part.tobytes() for part in parts)

    def rows_of(self, i: int) -> Dataset:
        if self.window is not None:
            return window_data(self.data, self.grouping, self.window, i)
        bounds, order = self.grouping
        run = slice(bounds[i], bounds[i + 1])
        rows = run if order is None else order[run]
        return self.data.take_rows(rows)


def _with_errors(first: Solutions, again: Solutions) -> Solutions:
    """The first solutions, and of the others only what the tests need."""
    assert again.stderr is not None
    stderr = where_determined(again.stderr, first)
    return replace(first, stderr=stderr, df=again.df, divisor=again.divisor)


def where_determined(values: Array, found: Solutions) -> Array:
    """Values shaped like `theta`, with NaN for the coefficients that the rows leave open."""
    if found.undetermined is None or not found.undetermined.any():
        return values
    return np.where(found.undetermined[:, None], np.nan, values)


@dataclass(frozen=True)
class Live:
    """A reference to the rows, which their owner may overwrite."""

    batch: Batch
    first: Solutions
    sample: bytes  # of the rows as they were fitted

    @classmethod
    def of(cls, batch: Batch) -> "Live":
        first = batch.solve("coef")
        first.undetermined = batch.undetermined(first)
        return cls(batch, first, batch.sample())

    def _check_sample(self) -> None:
        if self.batch.sample() != self.sample:
            raise RuntimeError(_CHANGED)

    @contextmanager
    def _as_fitted(self) -> Iterator[Batch]:
        self._check_sample()
        pinned = self.batch.backend
        try:
            with config(backend=pinned.backend, isa=pinned.isa):
                yield self.batch
        except NotFinite:
            raise RuntimeError(_CHANGED) from None

    def _again(self, want: Want) -> Solutions:
        with self._as_fitted() as batch:
            found, first = batch.solve(want), self.first
        for name in "theta", "residual_norm", "r2", "rows", "weight_unit":
            if not np.array_equal(getattr(found, name), getattr(first, name), equal_nan=True):
                raise RuntimeError(_CHANGED)
        found.undetermined = first.undetermined
        return found

    @cached_property
    def errors(self) -> Solutions:
        return _with_errors(self.first, self._again("stderr"))

    @cached_property
    def perfect(self) -> Numbers:
        with self._as_fitted() as batch:
            return batch.perfect(self.first)

    def detailed(self, want: Want = "details") -> Solutions:
        return self._again(want)

    def one(self, i: int) -> tuple[Solution, Basis | None]:
        """From that fit's rows alone. Only if it then differs are all the others solved again."""
        self._check_sample()
        first = self.first
        try:
            if self.batch.data.weights is not None and self.batch.rows_of(i).rows != first.rows[i]:
                raise RuntimeError(_CHANGED)
            solution, basis = self.batch.solve_fit(i)
        except NotFinite:
            raise RuntimeError(_CHANGED) from None
        residual_norm = solution.residual_norm * (solution.weight_unit / first.weight_unit)
        now = np.append(user_theta(solution, basis), residual_norm)
        then = np.append(first.theta[i], first.residual_norm[i])
        # The residuals of a perfect fit are rounding, which differs from one solver to the next.
        rounding = PERFECT_FIT * np.hypot(solution.norms, solution.weight**0.5 * solution.mean)
        rounding = rounding[-len(residual_norm) :] * (solution.weight_unit / first.weight_unit)
        allowed = SAME_FIT * np.abs(then) + np.append(np.zeros(solution.theta.size), rounding)
        if not (np.abs(now - then) <= allowed).all():
            self._again("coef")
        if first.undetermined is not None:
            solution.undetermined = first.undetermined[i].copy()
        return solution, basis


@dataclass(frozen=True)
class Saved:
    """Solutions that have their errors and their `Details`."""

    found: Solutions
    span: Span | None
    intercept: bool

    @cached_property
    def errors(self) -> Solutions:
        return _with_errors(self.found, self.found)

    @cached_property
    def perfect(self) -> Numbers:
        return perfect_fits(self.found)

    def detailed(self, want: Want = "details") -> Solutions:
        return self.found

    def one(self, i: int) -> tuple[Solution, Basis | None]:
        return take(self.found, i, self.span, self.intercept)
