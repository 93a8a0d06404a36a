"""The public functions: they validate, and hand the partitions to a reduction."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import numpy as np

from steepest._api.cross_validate import Penalties, check_no_absorb, selection_of
from steepest._api.fit import model_of
from steepest._api.fits import Fits
from steepest._api.habits import points_keywords
from steepest._api.many import fits_of, key_columns_named
from steepest._api.model import Model
from steepest._api.robust_in_parts import robust_in_parts
from steepest._api.selection import Selection
from steepest._api.signatures import short_signature
from steepest._fitted.penalty import Bounds, Penalty, Redundant
from steepest._fitted.predictor import Unseen, allows_unseen
from steepest._inputs.arrays import as_count, as_nonnegative
from steepest._inputs.formula import column_names
from steepest._inputs.schema import DesignSettings
from steepest._inputs.splits import Splitting
from steepest._inputs.values import split_formula
from steepest._jobs.candidates import Candidates, checked_rule
from steepest._jobs.cross_validation import CrossValidationJob
from steepest._jobs.fitting import FitJob, for_chunks
from steepest._jobs.grouping import GroupsJob
from steepest.dask._collections import (
    checked,
    columns_in_use,
    is_array,
    is_frame,
    is_lazy,
    whole_rows,
)
from steepest.dask._reduction import WAYS, as_task, required_backend, sum_of_parts


@short_signature
@points_keywords
def fit(
    X: Any,
    y: Any,
    *,
    degree: int = 1,
    terms: Sequence[Any] | None = None,
    ridge: float = 0.0,
    lasso: float = 0.0,
    bounds: Bounds = None,
    standardize: bool = False,
    weights: Any = None,
    intercept: bool = True,
    missing: Literal["raise", "drop"] = "raise",
    redundant: Redundant = "shortest",
    absorb: None = None,
) -> Model:
    """Fit by exact least squares, on the current Dask scheduler.

    Parameters
    ----------
    X : Dask array or frame of shape (m, n) or (m,), or a formula
        A formula is as in `steepest.Accumulator`, and y is then its Dask frame.
    y : Dask or in-memory array, series or frame of shape (m,) or (m, k), or names of X's columns
        Rows are matched by position, however they are chunked. After a merge or another shuffle,
        take X, y and the weights from the one frame that it gave.
    weights : like y, of shape (m,), or a column's name, optional
    degree, terms, ridge, lasso, bounds, standardize, intercept, missing, redundant
        As in `steepest.fit`.
    absorb : None
        Any other value is refused.

    Returns
    -------
    Model

    Examples
    --------
    >>> import dask.array as da
    >>> import steepest.dask
    >>> x = da.arange(1000, chunks=100)
    >>> steepest.dask.fit(x, 2 * x + 1).coef.round(9)
    array([2.])
    """
    penalty = Penalty.checked(ridge, lasso, bounds, standardize, redundant)
    formula, X, y = split_formula(X, y)
    settings = DesignSettings.checked(degree, terms, intercept, missing)
    job = FitJob(for_chunks(settings, formula, absorb), penalty)
    X = _features(X, formula, weights)
    return model_of(job.finish(sum_of_parts(job, X, y=y, weights=weights)))


@short_signature
@points_keywords
def fit_groups(
    X: Any,
    y: Any,
    by: Any,
    *,
    min_rows: int = 1,
    degree: int = 1,
    terms: Sequence[Any] | None = None,
    ridge: float = 0.0,
    weights: Any = None,
    intercept: bool = True,
    missing: Literal["raise", "drop"] = "raise",
) -> Fits:
    """Fit a linear model to each group of rows, as `steepest.fit_groups` does in memory.

    The data are read once and are not shuffled. A group may lie in any number of partitions.

    Parameters
    ----------
    X, y, weights
        As for `steepest.dask.fit`.
    by : a name, a list of names, or labels given like y
        The names are those of X's columns or of its index. A frame of labels is several keys.
    min_rows, degree, terms, ridge, intercept, missing
        As in `steepest.fit_groups`.

    Returns
    -------
    Fits
        One for each key, in sorted order. They are in memory, and need the data no more.

    Warns
    -----
    RankWarning
        As in `steepest.fit_groups`.

    Examples
    --------
    >>> import dask.array as da
    >>> import steepest.dask
    >>> x = da.arange(1000, chunks=100)
    >>> steepest.dask.fit_groups(x, x * (x % 3 + 1), by=x % 3).coef.round(9).tolist()
    [[1.0], [2.0], [3.0]]
    """
    ridge, min_rows = as_nonnegative(ridge, "ridge"), as_count(min_rows, "min_rows", least=1)
    formula, X, y = split_formula(X, y)
    settings = DesignSettings.checked(degree, terms, intercept, missing)
    names, labels = _names_or_labels(by)
    job = GroupsJob(for_chunks(settings, formula), names, ridge, min_rows)
    is_index = is_frame(X) and X.ndim == 2 and X.index.name not in X.columns
    columns = [name for name in names if not (is_index and name == X.index.name)]
    X = _features(X, formula, weights, columns)
    return fits_of(job, sum_of_parts(job, X, y=y, weights=weights, by=labels))


@short_signature
@points_keywords
def cross_validate(
    X: Any,
    y: Any,
    *,
    ridge: Penalties = None,
    lasso: Penalties = None,
    degree: int | Sequence[int] = 1,
    folds: Any = 5,
    seed: int = 0,
    choose: Literal["best", "1se"] = "best",
    standardize: bool = True,
    terms: Sequence[Any] | None = None,
    weights: Any = None,
    intercept: bool = True,
    missing: Literal["raise", "drop"] = "raise",
    bounds: Bounds = None,
    absorb: None = None,
) -> Selection:
    """Choose the degree and the penalties, as `steepest.cross_validate` does in memory.

    The data are read once, however many folds and candidates there are.

    Parameters
    ----------
    X, y, weights
        As for `steepest.dask.fit`.
    folds : int, a column's name, or labels given like y, default 5
        For a count, each partition's rows are shuffled among the folds. So the folds depend on the
        partitions, and are not those of the same rows in memory. Labels give the same folds.
        Splitters and "loo" need the rows in memory, and are refused.
    ridge, lasso, degree, seed, choose, standardize, terms, intercept, missing, bounds, absorb
        As in `steepest.cross_validate`.

    Returns
    -------
    Selection

    Examples
    --------
    >>> import dask.array as da
    >>> import steepest.dask
    >>> x = da.arange(1000, chunks=100)
    >>> steepest.dask.cross_validate(x, x**2, degree=[1, 2, 3]).degree
    2
    """
    candidates, splitting = Candidates.checked(degree, ridge, lasso), Splitting.checked(folds, seed)
    splitting.check_suits_chunks("a Dask collection")
    penalty, rule = Penalty.checked(0, 0, bounds, standardize), checked_rule(choose)
    formula, X, y = split_formula(X, y)
    check_no_absorb(formula, absorb)
    settings = DesignSettings.checked(max(candidates.degree), terms, intercept, missing)
    settings = for_chunks(settings, formula)
    job = CrossValidationJob(settings, candidates, splitting.dealt, penalty, splitting.seed, rule)
    labels = _as_labels(splitting.labels)
    X = _features(X, formula, weights, labels)
    return selection_of(job.finish(sum_of_parts(job, X, y=y, weights=weights, folds=labels)))


@short_signature
def robust(
    model: Model,
    X: Any,
    y: Any = None,
    kind: Literal["HC0", "HC1", "HC2", "HC3", "cluster"] | None = None,
    *,
    cluster: Any = None,
    lags: None = None,
    weights: Any = None,
) -> Model:
    """Get the same model with robust or clustered errors, as `steepest.Model.robust` does.

    Parameters
    ----------
    model : Model
    X, y, weights
        The data that were fitted, as for `steepest.dask.fit`. A model that knows its target's name
        needs no y.
    kind : {"HC3", "HC0", "HC1", "HC2", "cluster"}, optional
    cluster : a column's name, labels given like y, or a list of two of those, optional
        A cluster may lie in any number of partitions.
    lags : None
        Any other value is refused.

    Returns
    -------
    Model

    Examples
    --------
    >>> import dask.array as da
    >>> import steepest.dask
    >>> x, y = da.arange(5, chunks=2), da.from_array([1, 4, 4, 8, 9], chunks=2)
    >>> steepest.dask.robust(steepest.dask.fit(x, y), x, y, "HC1").stderr.round(3)
    array([0.163])
    """
    _check_model(model)
    ways = dict(zip(WAYS, _ways(cluster, model.n_rows), strict=False))
    route = partial(sum_of_parts, X=checked(X), y=y, weights=weights, **ways)
    return robust_in_parts(model, route, kind, cluster, lags)


@short_signature
def predict(model: Model, X: Any, *, unseen: Unseen = "raise") -> Any:
    """Predict lazily, partition by partition.

    Parameters
    ----------
    model : Model
    X : Dask array or frame of shape (m, n) or (m,)
    unseen : {"raise", "nan", "average"}, default "raise"
        As for `Model.predict`.

    Returns
    -------
    Dask array, series or frame of shape (m,) or (m, k)
        An array for an array. Else a series, or a frame for k targets, with X's index.

    Examples
    --------
    >>> import dask.array as da
    >>> import steepest.dask
    >>> model = steepest.fit([0, 1, 2], [1, 3, 5])
    >>> steepest.dask.predict(model, da.arange(4, chunks=2)).compute()
    array([1., 3., 5., 7.])
    """
    _check_model(model)
    X = whole_rows(checked(X), "X")
    allows_unseen(unseen)  # a wrong choice is refused before any work
    run = partial(_predict_block, model, unseen, required_backend())
    if not is_array(X):
        # A series would be read as one row by a model of several inputs.
        X = X.to_frame() if X.ndim == 1 and model.n_columns > 1 else X
        return X.map_partitions(run, meta=run(X._meta))
    targets = np.shape(model.intercept)
    # A 1-D block is a column, even if it is as long as a row.
    columns = X[:, None] if X.ndim == 1 else X
    chunks = (X.chunks[0], *((k,) for k in targets))
    meta = np.empty((0, *targets))
    return columns.map_blocks(run, chunks=chunks, drop_axis=[] if targets else 1, meta=meta)


def _check_model(model: Any) -> None:
    if not isinstance(model, Model):
        raise TypeError(f"model must be a steepest.Model, not a {type(model).__name__}")


def _features(X: Any, formula: str | None, *others: Any) -> Any:
    """X, less the columns that neither a formula nor the other arguments name."""
    return checked(X) if formula is None else columns_in_use(checked(X), formula, *others)


def _as_labels(given: Any) -> Any:
    """A list becomes an array, which can be cut as X is."""
    return np.array(given, object) if isinstance(given, list | tuple) else given


def _names_or_labels(by: Any) -> tuple[tuple[str, ...], Any]:
    """A list of text is of names, as it is for y."""
    if column_names(by) or not (is_lazy(by) or hasattr(by, "__len__")):
        return key_columns_named(by), None
    if isinstance(by, list | tuple) and any(is_lazy(each) or np.ndim(each) for each in by):
        raise TypeError("give several keys as a list of names, or as one frame of their labels")
    return (), _as_labels(by)


def _ways(cluster: Any, rows: int) -> list[Any]:
    """A list is of ways, unless it is long enough to have a label for each row."""
    if not isinstance(cluster, list | tuple):
        return [] if cluster is None else [cluster]
    ways = [cluster] if len(cluster) >= max(3, rows) else cluster
    if len(ways) not in (1, 2):
        raise ValueError(f"errors can be clustered one or two ways, not {len(ways)}")
    return list(map(_as_labels, ways))


def _predict_block(model: Model, unseen: Unseen, backend: str | None, X: Any) -> Any:
    with as_task(backend):
        values = (
            model.predict(X, unseen=unseen) if len(X) else np.empty((0, *np.shape(model.intercept)))
        )
    if not hasattr(X, "iloc"):
        return values
    import pandas

    return (pandas.Series if values.ndim == 1 else pandas.DataFrame)(values, index=X.index)
