"""The meat of Newey and West's covariance, at a cost that does not grow with the lags.

Two rows j apart lie together in lags + 1 - j windows of lags + 1 rows, counting the windows that
hang over either end. So with M the sum of the scores in a window, Bartlett's weights
1 - j / (lags + 1) give the meat Σ M M' / (lags + 1).

In a panel the units lie end to end on one line, a window apart. M changes only where a row enters
or leaves the window, so a gap of any length is one step.

M is dense even if the rows are sparse. So with categories or sparse columns, the pairs of
their entries are summed one by one instead, unless the lags are so many or the columns so few that
this would take longer.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from steepest._backend import Array, DesignMatrix, Numbers, backend
from steepest._backend.reference.scores import ScoreSums, WhitenedFit
from steepest._inference.clusters import Coded
from steepest._inference.outer_products import outer_products, sum_of_products
from steepest._inference.scores import Scores, check_room, dense_parts, lone_rows, read_scores
from steepest._inference.split import Split, mixed_products, pairs_are_quicker
from steepest._inputs.dataset import Dataset

# The scores of a run of rows stay in the last level of cache, yet repay a call on wide data.
_RUN_SCORES, _MIN_RUN_ROWS = 1 << 19, 256


class Timeline(NamedTuple):
    rows: Numbers  # by unit, and then by time
    places: Numbers  # of those rows on the line. Two are equal only if a unit repeats a time
    periods: int  # the distinct times

    @classmethod
    def of(cls, times: Coded, units: Numbers | int, lags: int) -> "Timeline":
        """From the rank of each row's time, and its unit's code."""
        ranks, periods = times
        places = np.multiply(units, periods + lags, dtype=np.int64) + ranks
        rows = np.argsort(places, kind="stable")
        return cls(rows, places[rows], periods)


def read_with_lags(fit: WhitenedFit, data: Dataset, lags: int, timeline: Timeline | None) -> Scores:
    """As `read_scores`, with that meat. Every row must have weight."""
    window, X = lags + 1, data.X
    check_room(fit)
    if isinstance(X, DesignMatrix) and pairs_are_quicker(X, window):
        split = Split.of(fit, X)
        if split.X.sparse:
            found = read_scores(fit, data, split=split)
            meat = _by_pairs(split, data, window, timeline)
            return found._replace(sums=replace(found.sums, meat=meat))
    sums = ScoreSums.zeros(fit, 0, [])
    run = max(_MIN_RUN_ROWS, _RUN_SCORES // max(1, len(fit.unit) * fit.size))
    if timeline is None:
        windows = _over_rows(fit, data, window, run, sums)
    else:
        windows = _over_time(fit, data, window, run, sums, timeline)
    for moving in windows:
        sums.meat[:] += outer_products(moving) / window
    return Scores(sums, lone_rows(fit, data, sums))


def _by_pairs(split: Split, data: Dataset, window: int, timeline: Timeline | None) -> Array:
    """The meat as U' K U, for the scores U and Bartlett's weights K."""
    fit, b = split.dense, len(split.inverse)
    k, c, count = len(fit.unit), fit.size, data.X.rows if timeline is None else len(timeline.rows)
    dense, mixed, sparse = np.zeros((k, c, c)), np.zeros((k, b, c)), np.zeros((k, b, b))
    run, spare = max(_MIN_RUN_ROWS, _RUN_SCORES // (k * (c + 1))), ScoreSums.zeros(fit, None, [])
    for begin in range(0, count, run):
        near = slice(max(0, begin - window), min(count, begin + run + window))
        own = slice(begin - near.start, min(count, begin + run) - near.start)
        rows = near if timeline is None else timeline.rows[near]
        places = np.arange(near.start, near.stop) if timeline is None else timeline.places[near]
        X, weights = split.X.take_rows(rows), None if data.weights is None else data.weights[rows]
        Y, e, scores = data.Y[rows].reshape(-1, k), np.empty((X.rows, k)), np.empty((X.rows, k, c))
        backend().add_scores(
            X.dense, Y, weights, fit, spare, residuals=e, scores=scores, blocks=split.blocks(X)
        )
        factors = np.ascontiguousarray(e.T if weights is None else e.T * np.sqrt(weights))
        for target, factor in enumerate(factors):
            each = np.ascontiguousarray(scores[:, target])
            smoothed = backend().sparse_lagged_products(
                X, factor, each, places, window, own, sparse[target]
            )
            dense[target] += sum_of_products(each[own], smoothed)
            mixed[target] += mixed_products(X.take_rows(own), smoothed, factor[own])
    return np.array(list(map(split.lifted_meat, dense, mixed, sparse + sparse.swapaxes(1, 2))))


def _over_rows(
    fit: WhitenedFit, data: Dataset, window: int, run: int, sums: ScoreSums
) -> Iterator[Array]:
    """Runs of M, (windows, k, q), for rows that follow each other in time."""
    k, q, windows = len(fit.unit), fit.size, data.X.rows + window - 1
    spare, run = ScoreSums.zeros(fit, None, []), min(windows, run)
    # The scores that leave the window lie before those that enter it, and overlap them if they can.
    gap = min(window, run)
    held, total = np.empty((gap + run, k, q)), np.zeros((k, q))
    held[:gap] = 0
    for begin in range(0, windows, run):
        count = min(run, windows - begin)
        entering, leaving = held[gap : gap + count], held[:count]
        _write_scores(fit, data, begin, entering, sums)
        if window > run:
            _write_scores(fit, data, begin - window, leaving, spare)
        backend().moving_sums(entering, leaving, total)
        yield leaving
        if window <= run:
            held[:gap] = held[count : count + gap]


def _over_time(
    fit: WhitenedFit, data: Dataset, window: int, run: int, sums: ScoreSums, timeline: Timeline
) -> Iterator[Array]:
    """Runs of M, each times the root of the number of windows that have it."""
    entries, exits = timeline.places, timeline.places + window
    steps = np.sort(np.concatenate([entries, exits]), kind="stable")  # a merge of two runs
    lengths = np.diff(steps, append=steps[-1] + 1)
    steps, lengths = steps[lengths > 0], lengths[lengths > 0]
    spare, total = ScoreSums.zeros(fit, None, []), np.zeros((len(fit.unit), fit.size))

    def scores_at(places: Numbers, among: Numbers, sums: ScoreSums) -> Array:
        chosen = slice(*np.searchsorted(places, [among[0], among[-1] + 1]))
        out = np.zeros((len(among), *total.shape))
        if (rows := timeline.rows[chosen]).size:
            out[np.searchsorted(among, places[chosen])] = _scores_of(fit, data, rows, sums)
        return out

    for begin in range(0, len(steps), run):
        among = steps[begin : begin + run]
        moving = scores_at(exits, among, spare)
        backend().moving_sums(scores_at(entries, among, sums), moving, total)
        moving *= np.sqrt(lengths[begin : begin + run])[:, None, None]
        yield moving
    if len(timeline.rows) < data.X.rows:  # the checks of the fit need the singletons too
        _scores_of(fit, data, np.delete(np.arange(data.X.rows), timeline.rows), sums)


def _scores_of(fit: WhitenedFit, data: Dataset, rows: Numbers, sums: ScoreSums) -> Array:
    out = np.empty((len(rows), len(fit.unit), fit.size))
    _write_scores(fit, data.take_rows(rows), 0, out, sums)
    return out


def _write_scores(fit: WhitenedFit, data: Dataset, first: int, out: Array, sums: ScoreSums) -> None:
    """Of the rows from `first` on. Those before the start or past the end of the data are zero."""
    begin, end = max(0, first), min(data.X.rows, first + len(out))
    if begin >= end:
        out[:] = 0
        return
    out[: begin - first] = out[end - first :] = 0
    run, out = slice(begin, end), out[begin - first : end - first]
    Y = data.Y[run].reshape(end - begin, -1)
    for rows, part in dense_parts(data.X.take_rows(run)):
        weights = None if data.weights is None else data.weights[run][rows]
        backend().add_scores(part, Y[rows], weights, fit, sums, scores=out[rows])
