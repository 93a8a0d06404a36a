"""A fit for each row, on a window of the rows of its group that end with it.

One pass solves the windows from their cross-products. Those that it doubts are tried again: as
singular ones and, with terms, in a basis of their neighbourhood. The general solver has the rest.
"""

import numpy as np

from steepest._backend import Numbers
from steepest._backend.reference.sorting import Grouping
from steepest._inputs.dataset import Dataset
from steepest._solvers.batch.decay import add_decay, add_decayed_errors
from steepest._solvers.batch.doubtful_windows import solve_doubtful
from steepest._solvers.batch.general import Want, empty_solutions, put, solve_one, take
from steepest._solvers.batch.solutions import CommonNull, FitStatistics, Solutions
from steepest._solvers.batch.window_attempts import WindowAttempts
from steepest._solvers.batch.window_rows import Series, Window
from steepest._solvers.options import SolverOptions
from steepest._solvers.result import Solution
from steepest._solvers.shifted_basis import Basis, basis_for
from steepest._solvers.span import Span


def window_data(data: Dataset, grouping: Grouping, window: Window, i: int) -> Dataset:
    """The rows and weights of fit i. A row in no group has none."""
    series = Series(data, grouping, window)
    if (position := series.position(i)) >= grouping.bounds[-1]:
        return series.take(slice(0, 0), 0)
    return series.window_at(position)


def solve_window(
    data: Dataset,
    span: Span | None,
    grouping: Grouping,
    window: Window,
    options: SolverOptions,
    i: int,
) -> tuple[Solution, Basis | None]:
    """Fit i, from its own rows. At least one of them must count."""
    solution, basis = solve_one(window_data(data, grouping, window, i), span, options, True)
    if window.half_life is None:
        return solution, basis
    whole = Series(data, grouping, window)
    last = whole.position(i)
    run = slice(whole.first(last), last + 1)
    own = whole.undecayed(run)
    end = np.array([own.X.rows - 1])
    series = Series(own, Grouping(np.array([0, own.X.rows]), None), window.within(run)).only(end)
    fits = empty_solutions(1, data, span, "roots")
    put(fits, 0, solution, basis, options, statistics=None)
    _describe_weights(series, end, fits)
    if not options.ridge:
        add_decay(series, span, options.intercept, end, fits)
    found, _ = take(fits, 0, span, options.intercept)
    solution.decay, solution.log_weights = found.decay, found.log_weights
    solution.uniform_weights = found.uniform_weights
    return solution, basis


def solve_windows(
    data: Dataset,
    span: Span | None,
    grouping: Grouping,
    window: Window,
    options: SolverOptions,
    statistics: FitStatistics,
    want: Want = "coef",
    only: Numbers | None = None,
    common: CommonNull | None = None,
) -> Solutions:
    """What `fit` finds on each window, or NaN where fewer than `min_rows` rows count.

    With `only`, the results are those of these positions, which are sorted.
    Raises NotFinite if the data hold NaN or infinity.
    """
    series = Series(data, grouping, window)
    series = series if only is None else series.only(only)
    decays = window.half_life is not None and not options.ridge and want in ("stderr", "details")
    rolling = WindowAttempts(series, span, options, statistics, "roots" if decays else want, only)
    has_features = rolling.fits.features > 0
    if has_features and rolling.pending.any():
        everything = range(len(rolling.pending))
        rolling.attempt(everything, None if span is None else basis_for(rolling.data, span, 0))
        if span is not None:
            rolling.attempt_terms(span)
    doubtful = np.flatnonzero(rolling.pending)
    if len(doubtful):
        rolling.check_finite()
    rolling.note_ranks(doubtful, is_plain=span is None)
    if has_features and len(doubtful) and span is None and not options.ridge:
        rolling.attempt_singular(common)
        doubtful = np.flatnonzero(rolling.pending)
    rolling.finish_details()
    solve_doubtful(series, span, options, statistics, doubtful, rolling.fits)
    if want in ("roots", "details"):
        _describe_weights(series, np.flatnonzero(rolling.wanted()), rolling.fits)
    if decays:
        positions = np.flatnonzero(rolling.wanted())
        variances = add_decay(series, span, options.intercept, positions, rolling.fits)
        add_decayed_errors(rolling.fits, variances, span, options.intercept, statistics)
    return rolling.fits


def _describe_weights(series: Series, positions: Numbers, fits: Solutions) -> None:
    assert fits.details is not None
    places, (logs, uniform) = series.places(positions), series.weight_tallies(series.counts())
    fits.details.log_weights[places] = logs[positions]
    fits.details.uniform_weights[places] = uniform[positions]
