"""What a fitted model does with a lazy source: predict it, score it, and find robust errors."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from steepest._backend import Array
from steepest._backend.machine import memory
from steepest._fitted.fitted import Fitted
from steepest._fitted.predictor import Predictor, Unseen, allows_unseen
from steepest._fitted.robust import Robust
from steepest._fitted.subject import Subject
from steepest._inputs.design_reader import DesignReader
from steepest._inputs.encoding import Design
from steepest._inputs.formula import column_names
from steepest._inputs.formula.variables import sources
from steepest._inputs.in_use import InUse
from steepest._inputs.row_order import why_order_may_change
from steepest._inputs.sources import LazySource, check_named
from steepest._inputs.terms import listing
from steepest._jobs.robust_errors import checked_request, measure, measure_in_parts
from steepest._jobs.scoring import RSquaredJob
from steepest._jobs.source_route import for_each_batch, sum_over_source

_GATHERED_SHARE = 1 / 4  # of the memory; the rest is for the work on those columns


def predict(predictor: Predictor, X: Any, unseen: Unseen, absorb: Any) -> Array:
    allows_unseen(unseen)
    of_table = partial(predictor.predict, unseen=unseen, absorb=absorb)
    return _in_order(of_table, X, predictor.design, absorb=_absorbed(predictor, absorb))


def predict_by_key(of_table: Callable[[Any], Array], subject: Subject, X: Any, by: Any) -> Array:
    if subject.rolling or subject.keys is None:
        raise TypeError(
            "a rolling fit predicts row i by fit i, so it takes no lazy source; pass the table "
            "that was fitted, or use fits[-1].predict for later rows"
        )
    return _in_order(of_table, X, subject.design, by=list(subject.keys.names) if by is None else by)


def _in_order(of_table: Callable[[Any], Array], X: Any, design: Design, **keys: Any) -> Array:
    """The values of each batch in turn. They are bare, so only their order ties them to rows."""
    check_named(**keys)
    if reason := why_order_may_change(X):
        raise ValueError(
            f"this query may give its rows in another order each time, as {reason}, so an array "
            "of predictions could not be matched with them. Predict each batch as you read it, "
            "or in Polars use pl.struct(...).map_batches(model.predict, pl.Float64)"
        )
    source, found = LazySource(X), []
    batches = source.batches(_columns(design, (), keys))
    for_each_batch(lambda batch: found.append(of_table(batch)), batches)
    return np.concatenate(found)


def score(predictor: Predictor, X: Any, y: Any, weights: Any, unseen: Unseen, absorb: Any) -> float:
    allows_unseen(unseen)
    named = {"weights": weights, "absorb": _absorbed(predictor, absorb)}
    columns, job = _observed(predictor.design, y, named), RSquaredJob(predictor, unseen)
    return job.finish(sum_over_source(job, LazySource(X), columns, y=y, **named))


def robust(
    fitted: Fitted,
    X: Any,
    y: Any,
    kind: str | None,
    cluster: Any,
    lags: int | None,
    weights: Any,
    absorb: Any,
    on: Any,
    by: Any,
) -> Robust:
    predictor, fit = fitted.predictor, fitted.inference
    checked_request(fit, kind, cluster, lags, on, by)
    if lags is not None and on is None:
        raise ValueError(
            "a lazy source may give its rows in any order, so lags needs on=, the column of times"
        )
    named = {"weights": weights, "cluster": cluster}
    tying = {"absorb": _absorbed(predictor, absorb), "on": on, "by": by}
    columns = _observed(predictor.design, y, named | tying)
    if lags is not None or fit.absorbed is not None:
        table = _gathered(X, columns)
        return measure(predictor, fit, table, y, kind, cluster, lags, weights, absorb, on, by)
    route = partial(sum_over_source, source=LazySource(X), columns=columns, y=y, **named)
    return measure_in_parts(fitted, route, kind, cluster, lags)


def _gathered(X: Any, columns: InUse | None) -> Any:
    """The columns in use as one table, for work that ties distant rows together."""
    import narwhals as nw

    why = "lags and absorbed categories tie rows together, so their errors need all in memory"
    if not (source := LazySource(X)).is_repeatable:
        raise TypeError(f"{why}; join the iterator's tables into one")
    tables, room = [], _GATHERED_SHARE * memory()

    def keep(batch: Any) -> None:
        nonlocal room
        tables.append(nw.from_native(batch, eager_only=True))
        room -= tables[-1].estimated_size()
        if room < 0:
            names = listing(columns.read if columns else source.names)
            raise MemoryError(f"{why}, but {names} have too many rows; cluster by spans of time")

    for_each_batch(keep, source.batches(columns))
    return nw.concat(tables).to_native()


def _absorbed(predictor: Predictor, absorb: Any) -> Any:
    """By default, the columns that the fit absorbed."""
    if absorb is None and predictor.effects is not None:
        return list(predictor.effects.absorbed.names)
    return absorb


def _observed(design: Design, y: Any, named: dict[str, Any]) -> InUse | None:
    check_named(y=y, **named)
    targets = design.spelling.targets_called(column_names(y))
    return _columns(design, sources(target.expression for target in targets), named)


def _columns(design: Design, targets: Sequence[str], named: dict[str, Any]) -> InUse | None:
    """A model that was fitted on columns without names takes them all, by position."""
    if not (design.names or design.formula):
        return None
    others = [name for given in named.values() for name in column_names(given) or ()]
    return InUse(list(dict.fromkeys([*DesignReader(design).wanted, *targets, *others])))
