"""Rolling fits by the general solver, in a time that the length of the window hardly changes."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from steepest._backend import Numbers
from steepest._inputs.dataset import Dataset
from steepest._progress import Progress
from steepest._solvers.batch.general import put, solve_one
from steepest._solvers.batch.solutions import FitStatistics, Solutions
from steepest._solvers.batch.window_rows import Series
from steepest._solvers.gram import Gram
from steepest._solvers.least_squares import least_squares
from steepest._solvers.options import SolverOptions
from steepest._solvers.result import Solution
from steepest._solvers.shifted_basis import Basis, basis_for
from steepest._solvers.span import Span
from steepest._solvers.streaming import chunk_gram
from steepest._solvers.tolerances import CHEAP_PASS

_FEWEST_SHARING = 4  # fewer fits read their rows sooner than they make a root of them


def solve_doubtful(
    series: Series,
    span: Span | None,
    options: SolverOptions,
    statistics: FitStatistics,
    positions: Numbers,
    fits: Solutions,
) -> None:
    """Fill in the fits that end at these positions, which are sorted."""
    done = 0
    with Progress("fitting the windows") as progress:
        while done < len(positions):
            run = positions[done : np.searchsorted(positions, _end_of_run(series, positions[done]))]
            solve = _from_rows if len(run) < _FEWEST_SHARING else _from_shared_gram
            each = solve(series, span, options, run.tolist(), fits.details is not None)
            for place, found in zip(series.places(run).tolist(), each, strict=True):
                put(fits, place, *found, options, statistics)
                done += 1
                progress.update(done / len(positions))


def _end_of_run(series: Series, begin: int) -> int:
    """A long window shares most of its rows with the next √length. A short one stands alone."""
    length, columns = begin + 1 - series.first(begin), series.data.X.cols
    if length * columns <= CHEAP_PASS or length <= 2 * columns:
        return begin + 1
    return series.end_of_run(begin, min(2 * math.isqrt(length), length // 2), halvings=1)


def _from_rows(
    series: Series, span: Span | None, options: SolverOptions, run: list[int], with_null: bool
) -> Iterator[tuple[Solution, Basis | None]]:
    return (solve_one(series.window_at(last), span, options, with_null) for last in run)


def _from_shared_gram(
    series: Series, span: Span | None, options: SolverOptions, run: list[int], with_null: bool
) -> Iterator[tuple[Solution, Basis | None]]:
    """The rows that all these windows have are read once. Each then adds its two ends."""
    begin, end = series.first(run[-1]), run[0] + 1
    shared = series.take(slice(begin, end), run[-1])
    if not shared.rows:
        yield from _from_rows(series, span, options, run, with_null)
        return
    basis = None if span is None else basis_for(shared, span, options.ridge)
    if basis is not None and basis.to_user is not None:
        options = options._replace(M=basis.to_user[:-1, :-1])

    def gram(data: Dataset) -> Gram:
        return chunk_gram(data if basis is None else basis.expand_rows(data))

    middle = gram(shared).as_root()
    for last in run:
        total = middle
        if series.window.half_life is not None:
            total = _reweighted(middle, 2 ** float(series.halvings(last, run[-1])))
        ends = series.take(np.r_[series.first(last) : begin, end : last + 1], last)
        yield least_squares(total + gram(ends) if ends.rows else total, options), basis


def _reweighted(root: Gram, factor: float) -> Gram:
    """With every weight times a factor near 1."""
    return replace(
        root,
        weight=root.weight * factor,
        matrix=root.matrix * math.sqrt(factor),
        corner=root.corner * math.sqrt(factor),
        log_weights=root.log_weights + root.rows * math.log(factor),
    )
