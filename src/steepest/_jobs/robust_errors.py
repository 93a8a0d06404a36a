"""The job of robust errors. A part is the sums of the scores of some of the fitted rows.

Absorbed categories and lags tie rows together, and so need all of them in memory.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from steepest._backend import Array, Numbers
from steepest._backend.reference.scores import WhitenedFit
from steepest._fitted.fitted import Fitted
from steepest._fitted.predictor import Predictor, rows_that_count
from steepest._fitted.robust import KINDS, Robust, classical, fitted_data, refuse_dask
from steepest._inference.absorbed import Singletons, nested_rank, singletons
from steepest._inference.clusters import (
    Coded,
    count_clusters,
    count_without,
    intersection,
    shared_pairs,
    without_rows,
)
from steepest._inference.inference import Inference
from steepest._inference.newey_west import Timeline
from steepest._inference.outer_products import outer_products
from steepest._inference.sandwich import POWERS, by_lags, of_cluster_sums, of_row_sums
from steepest._inference.scores import (
    OtherData,
    Scores,
    check_size,
    checked,
    in_batches,
    read_scores,
    size_of,
)
from steepest._inputs.arrays import as_count
from steepest._inputs.dataset import Dataset
from steepest._inputs.key import Key, joined
from steepest._inputs.row_times import in_order_of_time


@dataclass(frozen=True, slots=True)
class Cells:
    """The sets of rows that share a cluster in every way."""

    keys: list[Key]  # for each way, the cluster of each cell
    sums: Array  # (cells, k, q): of the scores

    @classmethod
    def of(cls, keys: Sequence[Key], cells: Coded, sums: Array) -> "Cells":
        """From the clusters and the cell of each row."""
        codes, count = cells
        members = np.empty(count, np.intp)
        members[codes] = np.arange(len(codes))
        return cls([key.take_rows(members) for key in keys], sums)

    def __add__(self, other: "Cells") -> "Cells":
        keys = list(map(joined, self.keys, other.keys))
        cells = _cells(keys)
        return Cells.of(keys, cells, _add_up(np.concatenate([self.sums, other.sums]), cells))

    def by_cluster(self) -> tuple[Array, ...]:
        """As `ScoreSums` has it. The cells are the intersection of two ways."""
        if len(self.keys) == 1:
            return (self.sums,)
        return (*(_add_up(self.sums, key.coded) for key in self.keys), self.sums)


def _cells(keys: Sequence[Key]) -> Coded:
    return reduce(intersection, [key.coded for key in keys])


def _add_up(rows: Array, way: Coded) -> Array:
    from scipy.sparse import csc_array

    (codes, count), m = way, len(rows)
    members = csc_array((np.ones(m), codes, np.arange(m + 1)), (count, m))
    totals: Array = members @ rows.reshape(m, -1)
    return totals.reshape(count, *rows.shape[1:])


@dataclass(frozen=True, slots=True)
class ScorePart:
    rows: int = 0
    weight: float = 0.0
    scores: Scores | None = None  # with no sums by cluster; None until a row counts
    cells: Cells | None = None

    def __add__(self, other: "ScorePart") -> "ScorePart":
        ours, theirs = self.scores, other.scores
        if ours is None or theirs is None:
            return other if ours is None else self
        scores = Scores(ours.sums + theirs.sums, np.hstack([ours.lone, theirs.lone]))
        cells = self.cells + other.cells if self.cells and other.cells else None
        return ScorePart(self.rows + other.rows, self.weight + other.weight, scores, cells)


class ScoreJob(NamedTuple):
    predictor: Predictor
    whitened: WhitenedFit
    power: int | None

    @property
    def empty(self) -> ScorePart:
        return ScorePart()

    def read(self, X: Any, y: Any = None, weights: Any = None, **keys: Any) -> Dataset:
        weights = self.predictor.design.weights_name if weights is None else weights
        with np.errstate(all="ignore"):
            return self.predictor.read(X, y, weights, **keys)

    @np.errstate(all="ignore")
    def reduce(self, data: Dataset) -> ScorePart:
        if not data.rows:
            return self.empty
        given = rows_that_count(data, len(self.predictor.solution.theta))
        rows = self.predictor.as_fitted(given, [])
        keys = _cluster_keys(given) if "cluster" in given.keys else []
        ways = [_cells(keys)] if keys else []
        sums, lone, *_ = read_scores(self.whitened, rows, self.power, ways, is_part=True)
        if not np.isfinite(sums.centred).all():
            given.fail()
        cells = Cells.of(keys, ways[0], sums.by_cluster[0]) if keys else None
        return ScorePart(*size_of(rows), Scores(replace(sums, by_cluster=()), lone), cells)

    def finish(self, part: ScorePart) -> Scores:
        if part.scores is None:
            raise OtherData("they have no rows that count")
        check_size(self.predictor.solution, part.rows, part.weight)
        by_cluster = part.cells.by_cluster() if part.cells else ()
        sums = replace(part.scores.sums, by_cluster=by_cluster)
        return Scores(sums, part.scores.lone, cluster_meats=tuple(map(outer_products, by_cluster)))


# Sums the parts of all the rows. It is called again if the stored means prove too coarse.
ScoreRoute = Callable[[ScoreJob], ScorePart]


def _of_scores(
    fit: Inference,
    kind: str,
    read_all: Callable[[WhitenedFit], Scores],
    counts: Sequence[int] = (),
    nested: int = 0,
    alone: int = 0,
) -> Robust:
    """Where every route ends. `counts` are of the clusters, if not every one has a sum."""
    with np.errstate(all="ignore"):  # as a decorator, it would be blamed for the warnings
        found = checked(fit.whitening, fit.sigma, read_all)
        if kind != "cluster":
            return Robust(kind, of_row_sums(fit, found, kind, alone))
        counts = tuple(counts or map(len, found.sums.by_cluster))
        return Robust(kind, of_cluster_sums(fit, found, counts, nested, alone), counts[:2])


def measure_in_parts(
    fitted: Fitted, route: ScoreRoute, kind: str | None, cluster: Any, lags: int | None
) -> Robust:
    fit = fitted.inference
    kind = _robust_kind(kind, cluster, fit.absorbed is not None, lags)
    if lags is not None:
        raise ValueError(
            "Newey-West errors pair rows across partitions, which are read apart. Compute the "
            "data and call Model.robust, or cluster by long spans of time"
        )
    if fit.absorbed is not None:
        raise ValueError("a model that absorbed categories needs its data in memory: Model.robust")
    fit, power = classical(fit, "robust errors are"), POWERS.get(kind)
    names = None  # of the clusters, which only the parts know

    def read_all(whitened: WhitenedFit) -> Scores:
        nonlocal names
        job = ScoreJob(fitted.predictor, whitened, power)
        part = route(job)
        names = _names(part.cells.keys) if part.cells else None
        return job.finish(part)

    with fitted_data():
        found = _of_scores(fit, kind, read_all)
    return found._replace(cluster_names=names)


def _names(keys: Sequence[Key]) -> tuple[str, ...]:
    return tuple([key.name for key in keys])


def checked_request(
    fit: Inference, kind: str | None, cluster: Any, lags: int | None, on: Any, by: Any
) -> tuple[Inference, str, int | None]:
    """The classical statistics, the kind of errors and the lags, before any row is read."""
    kind = _robust_kind(kind, cluster, fit.absorbed is not None, lags)
    lags = None if lags is None else as_count(lags, "lags")
    fit = classical(fit, "robust errors are")
    _check_time_arguments(lags, on, by, fit.absorbed is not None)
    return fit, kind, lags


def measure(
    predictor: Predictor,
    fit: Inference,
    X: Any,
    y: Any,
    kind: str | None = None,
    cluster: Any = None,
    lags: int | None = None,
    weights: Any = None,
    absorb: Any = None,
    on: Any = None,
    by: Any = None,
) -> Robust:
    """From all the rows, in memory."""
    refuse_dask("use steepest.dask.robust(model, X, y)", X, y, weights, cluster, on, by)
    fit, kind, lags = checked_request(fit, kind, cluster, lags, on, by)
    given = predictor.read_observed(X, y, weights, absorb, cluster=cluster, on=on, by=by)
    with given, fitted_data():
        codes = predictor.codes(given)
        data = predictor.as_fitted(given, codes)
        check_size(fit.solution, *size_of(data))
        categories = list(zip(codes, fit.absorbed.counts, strict=True)) if fit.absorbed else []
        lone = singletons(categories) if categories and kind != "HC0" else None
        alone = None if lone is None else lone.mask
        if alone is not None and alone.all():
            raise OtherData("each of their rows has a level to itself")
        if lags is not None:
            timeline = None if on is None else _timeline(given, lags, alone)
            is_panel = by is not None or fit.absorbed is not None
            periods = timeline.periods if timeline and is_panel else None
            return Robust(kind, by_lags(fit, data, lags, timeline, is_panel), None, lags, periods)
        if cluster is None:
            return by_rows(fit, data, kind, _count(alone))
        keys = _cluster_keys(given)
        found = _clustered(fit, data, [key.coded for key in keys], categories, lone)
        return found._replace(cluster_names=_names(keys))


def _count(mask: Numbers | None) -> int:
    return 0 if mask is None else int(np.count_nonzero(mask))


def _clustered(
    fit: Inference,
    data: Dataset,
    clusters: list[Coded],
    categories: list[Coded],
    lone: Singletons | None,
) -> Robust:
    """The singleton rows count for nothing. Their scores are zero, so they may stay in the sums."""
    if not fit.absorbed:
        return by_clusters(fit, data, clusters)
    if lone is None:
        return by_clusters(
            fit, data, clusters, nested_rank(categories, clusters, fit.absorbed.rank)
        )
    left = [(codes, n) for (codes, _), n in zip(categories, lone.levels_left, strict=True)]
    counted = []
    for way in clusters:  # as a rule, each is one of the categories
        same = (each for each in left if np.array_equal(each[0], way[0]))
        counted.append(next(same, None) or (way[0], count_without(way, lone.mask)))
    rows = _count(lone.mask)
    nested = nested_rank(left, counted, fit.absorbed.rank - rows, lone.mask)
    return by_clusters(fit, data, clusters, nested, rows, [count for _, count in counted])


def by_rows(fit: Inference, data: Dataset, kind: str, alone: int = 0) -> Robust:
    if POWERS[kind] and fit.absorbed:
        raise ValueError(
            f"{kind} needs each row's leverage on the absorbed categories, which is not computed. "
            "Use kind='HC1' or cluster=, or fit the categories as features"
        )
    read_all = partial(in_batches, partial(read_scores, power=POWERS[kind]), data=data)
    return _of_scores(fit, kind, read_all, alone=alone)


def by_clusters(
    fit: Inference,
    data: Dataset,
    clusters: Sequence[Coded],
    nested: int = 0,
    alone: int = 0,
    counted: Sequence[int] = (),
) -> Robust:
    """`nested` is how much of the absorbed rank the correction leaves out.

    `counted` is how many clusters count each way, if not all do.
    """
    ways, counts, power = list(clusters), count_clusters(clusters, data.weights), None
    if len(ways) > 1:
        pairs, count = shared_pairs(ways[0], ways[1], data.weights)
        ways, counts = [*ways, pairs], (*counts, count)
        power = 0 if pairs[1] < count else None  # for the rows that are a pair by themselves
    read_all = partial(in_batches, partial(read_scores, power=power, clusters=ways), data=data)
    return _of_scores(fit, "cluster", read_all, (*counted, *counts[len(counted) :]), nested, alone)


def _check_time_arguments(lags: int | None, on: Any, by: Any, absorbed: bool) -> None:
    if lags is None and (on is not None or by is not None):
        raise ValueError("on and by are for Newey-West errors, which need lags= too")
    if on is None and by is not None:
        raise ValueError("by needs on=, the time of each row within its unit")
    if lags is not None and on is None and absorbed:
        raise ValueError(
            "with absorbed categories, lags needs on=, the time of each row. In a panel, also "
            "pass by=, its unit, so that no lag runs from one unit into the next"
        )


def _timeline(data: Dataset, lags: int, alone: Numbers | None) -> Timeline:
    """Of the rows that are not `alone`."""
    time, *others = _complete_keys(data, "on", "a time")
    if others:
        raise ValueError(f"on must give one column of times, not {1 + len(others)}")
    ranks, periods = without_rows(in_order_of_time(time).coded, alone)
    if periods < max(2, lags + 1):
        raise ValueError(
            f"Newey-West errors need more distinct times than lags, and at least two. There are "
            f"{periods:,} in {time.name!r}, and lags is {lags:,}"
        )
    units: Numbers | int = 0
    if has_units := "by" in data.keys:
        ways = [key.coded for key in _complete_keys(data, "by", "a unit")]
        units, _ = without_rows(reduce(intersection, ways), alone)
    timeline = Timeline.of((ranks, periods), units, lags)
    if alone is not None:
        timeline = timeline._replace(rows=np.flatnonzero(~alone)[timeline.rows])
    if (repeats := np.diff(timeline.places) == 0).any():
        repeated = time.name_at(timeline.rows[repeats.argmax()])
        advice = (
            ". In a panel, pass by=, each row's unit" if not has_units else " in one unit of by"
        )
        raise ValueError(f"the time {repeated} occurs more than once in {time.name!r}{advice}")
    return timeline


def _robust_kind(kind: str | None, cluster: Any, absorbed: bool, lags: int | None) -> str:
    if kind not in (None, *KINDS):
        raise ValueError(f"kind must be one of {', '.join(map(repr, KINDS))}, not {kind!r}")
    if cluster is not None and lags is not None:
        raise ValueError("give cluster or lags, not both")
    if cluster is None and kind == "cluster":
        raise ValueError("kind='cluster' needs cluster=, a column's name or a label for each row")
    if lags is None and kind == "HAC":
        raise ValueError("kind='HAC' needs lags=, the most rows apart that noise is correlated")
    for name, value, implied in (("cluster", cluster, "cluster"), ("lags", lags, "HAC")):
        if value is not None:
            if kind not in (None, implied):
                raise ValueError(f"give {name} or kind={kind!r}, not both")
            return implied
    return kind or ("HC1" if absorbed else "HC3")


def _cluster_keys(data: Dataset) -> list[Key]:
    """The clusters of the rows, each way."""
    keys = _complete_keys(data, "cluster", "a cluster")
    if len(keys) > 2:
        raise ValueError(f"errors can be clustered one or two ways, not {len(keys)}")
    return keys


def _complete_keys(data: Dataset, argument: str, what: str) -> list[Key]:
    """The labels of the rows, of which none may be missing."""
    keys, kept = data.keys[argument], data.kept
    for key in keys:
        if key.codes.min(initial=0) < 0:
            lacking = (key.codes < 0) & (True if kept is None else kept)
            if lacking.any():
                raise ValueError(
                    f"{argument} has a missing value in row {lacking.argmax()}, column "
                    f"{key.name!r}; every fitted row needs {what}"
                )
    return [key.take_rows(kept).compact() for key in keys]
