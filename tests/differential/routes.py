"""Every way from data to a fitted model. To add one, write a function and decorate it."""

import functools
import math
import pickle
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import dask
import dask.array
import dask.dataframe
import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import scipy.sparse

import steepest
import steepest.dask
import steepest.sklearn
from steepest._solvers.plan import Plan, Solver, plan
from tests.differential.cases import CONTAINERS


@dataclass
class Route:
    send: Callable  # from a case to a Model, or from (case, X, y, weights) to an estimator
    on_matrix: bool = False  # it takes the oracle's matrix in place of the table
    iterative: bool = False
    one_pass: bool = False  # it cannot read the rows again to refine its answer
    worst_condition: float = math.inf  # beyond this, it would take too many steps
    takes: Callable = lambda case: True


ROUTES = {}


def route(**traits):
    def register(send):
        ROUTES[send.__name__] = Route(send, **traits)
        return send

    return register


def saved(thing):
    with tempfile.TemporaryDirectory() as folder:
        thing.save(path := Path(folder, "saved.steepest"))
        return steepest.load(path)


def pickled(thing):
    return pickle.loads(pickle.dumps(thing))


def accumulator(case):
    return steepest.Accumulator(formula=case.formula, **case.settings)


def accumulated(case, keep=lambda stream: stream):
    """Every other chunk has its columns reversed, once the first rows have set their order."""
    stream = accumulator(case)
    for i, rows in enumerate(case.chunks):
        stream = keep(stream.update(*case.data(rows, -1 if i % 2 and stream.n_rows else 1)))
    return stream.fit(case.ridge, **case.penalty)


@route()
def fit(case, **options):
    X, y, weights = case.data()
    options |= case.penalty
    X, y = case.spelled(X, y)
    return steepest.fit(X, y, weights=weights, ridge=case.ridge, **case.settings, **options)


@route(iterative=True)
def cg(case):
    return fit(case, method="cg")


@route(iterative=True, worst_condition=10)
def descent(case):
    return fit(case, method="descent")


@route()
def saved_model(case):
    return saved(fit(case))


@route()
def pickled_model(case):
    return pickled(fit(case))


@route(one_pass=True)
def stream(case):
    return accumulated(case)


@route(one_pass=True)
def saved_stream(case):
    return accumulated(case, saved)


@route(one_pass=True)
def merged_pickles(case):
    streams = [accumulator(case).update(*case.data(c)) for c in case.chunks]
    rng = np.random.default_rng(case.seed)
    while len(streams) > 1:
        rng.shuffle(streams)
        streams.append(streams.pop().merge(pickled(streams.pop())))
    return saved(streams[0].fit(case.ridge, **case.penalty))


@route(one_pass=True)
def on_dask(case):
    parts = len(case.chunks)
    if case.container == "array":
        X = dask.array.from_array(case.held(case.table), chunks=(case.rows // parts, 2))
    else:
        table = case.table.assign(**case.target_columns) if case.formula else case.table
        X = dask.dataframe.from_pandas(case.typed(table), npartitions=parts)
    X, y = case.spelled(X, dask.array.from_array(case.y, chunks=case.rows // 2))
    with dask.config.set(scheduler="synchronous"):  # in this thread, so on the chosen backend
        return steepest.dask.fit(
            X, y, weights=case.weights, ridge=case.ridge, **case.settings, **case.penalty
        )


def from_source(case, lazy):
    """`lazy` makes the source from the chunks, in which y and the weights are columns."""
    targets = case.target_columns
    weights = {} if case.weights is None else {"weight": case.weights}
    table = case.table.assign(**targets, **weights)
    source = lazy([table[rows] for rows in case.chunks])
    return steepest.fit(
        *case.spelled(source, list(targets) if case.targets else "y0"),
        weights="weight" if weights else None,
        ridge=case.ridge,
        **case.settings,
        **case.penalty,
    )


@route(one_pass=True, takes=lambda case: case.container == "polars")
def lazy_frame(case):
    return from_source(case, lambda chunks: pl.concat(case.held(each).lazy() for each in chunks))


@route(one_pass=True, takes=lambda case: case.container == "arrow")
def arrow_dataset(case):
    return from_source(case, lambda chunks: pyarrow.dataset.dataset(list(map(case.held, chunks))))


@route(one_pass=True, takes=lambda case: case.container in ("pandas", "dict"))
def iterator(case):
    return from_source(case, lambda chunks: map(case.held, chunks))


def suits_sql(case):
    """DuckDB reads Arrow's dictionaries as plain values."""
    return case.container != "array" and not {"declared", "integers"} & {*case.kinds.values()}


@route(one_pass=True, takes=suits_sql)
def duckdb_relation(case):
    def relation(chunks):
        return duckdb.from_arrow(pa.concat_tables(map(CONTAINERS["arrow"], chunks)))

    return from_source(case, relation)


estimator_route = functools.partial(route, on_matrix=True)


@estimator_route(takes=lambda case: not case.ridge)
def linear_regression(case, *data):
    return steepest.sklearn.LinearRegression(fit_intercept=case.intercept).fit(*data)


@estimator_route()
def ridge(case, *data):
    return steepest.sklearn.Ridge(case.ridge, fit_intercept=case.intercept).fit(*data)


@estimator_route(takes=lambda case: not case.ridge)
def sparse_linear_regression(case, X, *rest):
    return linear_regression(case, scipy.sparse.csr_array(X), *rest)


@estimator_route()
def sparse_ridge(case, X, *rest):
    return ridge(case, scipy.sparse.csc_matrix(X), *rest)


@estimator_route(worst_condition=1e3)
def sparse_without_room(case, X, *rest):
    """With no memory for a Gram, conjugate gradients must get the answer."""
    with mock.patch("steepest._solvers.problem.memory", lambda: 0):
        return sparse_ridge(case, X, *rest)


@estimator_route(takes=lambda case: not case.ridge)
def sparse_iterating_first(case, X, *rest):
    """As on large data. Conjugate gradients must get the answer, or else decline."""

    def with_trial(question):
        return Plan((Solver.TRIAL_CG, *plan(question).solvers), 1000)

    with mock.patch("steepest._solvers.least_squares.plan", with_trial):
        return sparse_linear_regression(case, X, *rest)


@estimator_route(one_pass=True)
def sparse_incremental(case, X, *rest):
    return incremental(case, scipy.sparse.csr_array(X), *rest)


@estimator_route(one_pass=True)
def incremental(case, *data):
    estimator = steepest.sklearn.IncrementalLinearRegression(
        alpha=case.ridge, fit_intercept=case.intercept
    )
    for rows in case.chunks:
        estimator.partial_fit(*(None if each is None else each[rows] for each in data))
    return pickled(estimator)


@estimator_route(iterative=True, worst_condition=10)
def gradient_descent_regressor(case, *data):
    return steepest.sklearn.GradientDescentRegressor(
        alpha=case.ridge, fit_intercept=case.intercept
    ).fit(*data)
