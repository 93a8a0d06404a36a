"""`Model.robust`: its arguments, the fitted rows read again, and what it leaves on a model."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from steepest._backend import Array, Numbers
from steepest._fitted.predictor import Predictor
from steepest._inference.absorbed import nested_rank, singletons
from steepest._inference.clusters import Coded, with_intersection, without_rows
from steepest._inference.inference import Inference
from steepest._inference.newey_west import Timeline
from steepest._inference.sandwich import POWERS, by_clusters, by_lags, by_rows
from steepest._inference.scores import OtherData, check_size, size_of
from steepest._inputs.arrays import as_count
from steepest._inputs.dataset import Dataset
from steepest._inputs.key import Key
from steepest._inputs.values import is_dask

KINDS = (*POWERS, "cluster", "HAC")


class Robust(NamedTuple):
    kind: str
    sandwich: Array  # as `Inference` takes it
    clusters: tuple[int, ...] | None = None  # how many there are, each way
    lags: int | None = None
    periods: int | None = None  # the distinct times, if the lags were in a panel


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
    refuse_dask("use steepest.dask.robust(model, X, y)", X, y, weights, cluster, on, by)
    kind = robust_kind(kind, cluster, fit.absorbed is not None, lags)
    lags = None if lags is None else as_count(lags, "lags")
    fit = classical(fit, "robust errors are")
    _check_time_arguments(lags, on, by, fit.absorbed is not None)
    given = predictor.read_observed(X, y, weights, absorb, cluster=cluster, on=on, by=by)
    with given, fitted_data():
        codes = predictor.codes(given)
        data = predictor.as_fitted(given, codes)
        check_size(fit.solution, *size_of(data))
        categories = list(zip(codes, fit.absorbed.counts, strict=True)) if fit.absorbed else []
        alone = singletons(categories) if categories and kind != "HC0" else None
        if alone is not None and alone.all():
            raise OtherData("each of their rows has a level to itself")
        if lags is not None:
            timeline = None if on is None else _timeline(given, lags, alone)
            is_panel = by is not None or fit.absorbed is not None
            periods = timeline.periods if timeline and is_panel else None
            return Robust(kind, by_lags(fit, data, lags, timeline, is_panel), None, lags, periods)
        if cluster is None:
            return Robust(kind, by_rows(fit, data, kind, _count(alone)))
        clusters = [key.coded for key in cluster_keys(given)]
        return _clustered(fit, data, clusters, categories, alone)


def _count(mask: Numbers | None) -> int:
    return 0 if mask is None else int(np.count_nonzero(mask))


def _clustered(
    fit: Inference,
    data: Dataset,
    clusters: list[Coded],
    categories: list[Coded],
    alone: Numbers | None,
) -> Robust:
    """The singleton rows, which `alone` masks, count for nothing."""
    clusters, nested = [without_rows(way, alone) for way in clusters], 0
    if fit.absorbed:
        categories = [without_rows(each, alone) for each in categories]
        nested = nested_rank(categories, clusters, fit.absorbed.rank - _count(alone))
    if alone is not None:  # their scores are zero, so they may join any cluster
        for j, (codes, count) in enumerate(clusters):
            clusters[j] = np.zeros(len(alone), np.int32), count
            clusters[j][0][~alone] = codes
    sandwich = by_clusters(fit, data, clusters, nested, _count(alone))
    return Robust("cluster", sandwich, tuple(count for _, count in clusters))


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
    ranks, periods = without_rows(_in_order_of_time(time), alone)
    if periods < max(2, lags + 1):
        raise ValueError(
            f"Newey-West errors need more distinct times than lags, and at least two. There are "
            f"{periods:,} in {time.name!r}, and lags is {lags:,}"
        )
    units: Numbers | int = 0
    if has_units := "by" in data.keys:
        ways = [key.coded for key in _complete_keys(data, "by", "a unit")]
        units, _ = without_rows(reduce(lambda *two: with_intersection(two)[-1], ways), alone)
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


def _in_order_of_time(time: Key) -> Coded:
    """Numbers, times and periods go by value, and text by the order that its type declares."""
    is_text = isinstance(time.levels[0], str | bytes)
    if is_text and not time.ordered:
        raise ValueError(
            f"on must hold numbers or dates, but {time.name!r} has labels such as "
            f"{str(time.levels[0])!r}, whose order in time is unknown"
        )
    return (time if is_text else time.in_order()).coded


def robust_kind(kind: str | None, cluster: Any, absorbed: bool, lags: int | None = None) -> str:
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


def refuse_dask(advice: str, *data: Any) -> None:
    if any(map(is_dask, data)):
        raise TypeError(f"this would load a whole Dask collection into memory; {advice}")


def classical(fit: Inference, what: str) -> Inference:
    """The model's statistics without any robust errors. `what` names the caller's result."""
    if fit.why_no_stderr:
        raise ValueError(f"{what} undefined: {fit.why_no_stderr}")
    if fit.solution.decay is not None:
        raise ValueError(
            f"{what} undefined for a fit with a half-life; use `fit` on its rows, with their "
            "decays as weights"
        )
    return fit.classical


@contextmanager
def fitted_data() -> Iterator[None]:
    """Where a pass shows that the rows are other ones, tell the user what to pass."""
    try:
        yield
    except OtherData as error:
        raise ValueError(
            f"these are not the data that were fitted: {error}. Pass the X, y and weights that the "
            "fit was given"
        ) from None


def cluster_keys(data: Dataset) -> list[Key]:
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
