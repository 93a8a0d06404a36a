"""Robust and clustered errors on Dask, against statsmodels and against those in memory."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import steepest
import steepest.dask
from steepest._inputs.key import Key, joined
from tests.inference.problems import problem

ROWS = 600
FIRM, DAY = np.arange(ROWS) % 31, np.arange(ROWS) // 25


def lazy(array, rows=170):
    return None if array is None else da.from_array(array, rows)


@pytest.mark.parametrize("case", ["polynomial", "weights redundant missing category targets"])
@pytest.mark.parametrize(
    ("ours", "cov_type", "groups"),
    [
        ({"kind": "HC1"}, "HC1", None),
        ({"kind": "HC2"}, "HC2", None),
        ({}, "HC3", None),
        ({"cluster": lazy(FIRM, 250)}, "cluster", FIRM),
        ({"cluster": [f"firm {j}" for j in FIRM]}, "cluster", FIRM),
        ({"cluster": [lazy(FIRM), DAY]}, "cluster", np.c_[FIRM, DAY]),
    ],
)
@pytest.mark.filterwarnings("ignore:The two-way clustered")
@pytest.mark.filterwarnings("ignore:missing='drop' left out 1 row for every target")
def test_errors_are_those_of_statsmodels(backend, case, ours, cov_type, groups):
    found = problem(case, ROWS)
    model, X, y, weights, kept, oracles, names = found
    robust = steepest.dask.robust(model, dd.from_pandas(X, 3), lazy(y), weights=weights, **ours)
    theirs = {} if groups is None else {"groups": groups[kept]}
    fits = [fit.get_robustcov_results(cov_type, use_t=True, **theirs) for fit in oracles]
    if all(np.linalg.eigvalsh(fit.cov_params())[0] > 0 for fit in fits):
        assert_allclose(found.errors(robust), [fit.bse[: len(names)] for fit in fits], rtol=1e-10)
    given = {name: np.asarray(value) for name, value in ours.items() if name == "cluster"}
    given = {name: value.T for name, value in given.items()}
    in_memory = model.robust(X, y, ours.get("kind"), weights=weights, **given)
    assert_allclose(robust.stderr, in_memory.stderr, rtol=1e-10)
    assert_allclose(robust.pvalues, in_memory.pvalues, rtol=1e-7)


@pytest.fixture
def table(rng):
    x = rng.integers(-99, 99, ROWS) + 1e12
    firm = [f"firm {j}" for j in FIRM]
    y = np.exp(rng.normal(size=ROWS) + FIRM / 9 + DAY / 9)
    return pd.DataFrame({"x": x, "y": y, "w": rng.random(ROWS), "firm": firm, "day": DAY})


@pytest.mark.parametrize("cluster", [None, "firm", ["firm", "day"]])
@pytest.mark.filterwarnings("ignore:The two-way clustered")
def test_names_offsets_and_partitions_with_no_row_that_counts(backend, table, cluster):
    table.loc[100:199, "y"], table.loc[200:299, "w"] = np.nan, 0
    frame = dd.from_pandas(table, 6)
    frame, table = frame[frame.day < 20], table[table.day < 20]
    model = steepest.dask.fit("log(y) ~ x", frame, weights="w", missing="drop")
    robust = steepest.dask.robust(model, frame, cluster=cluster)
    expected = model.robust(table, None, cluster=cluster, weights="w")
    assert_allclose(robust.stderr, expected.stderr, rtol=1e-10)
    assert str(pickle.loads(pickle.dumps(robust)).summary()) == str(expected.summary())


def test_a_lone_row_is_found_in_its_partition(backend, rng):
    X, y = np.c_[rng.normal(size=ROWS), np.arange(ROWS) == 400], rng.normal(size=ROWS)
    model = steepest.fit(X, y)
    errors = steepest.dask.robust(model, lazy(X), lazy(y)).stderr
    assert_allclose(errors, [model.robust(X, y).stderr[0], np.nan], rtol=1e-10)


def test_labels_match_whatever_type_a_partition_gives_them():
    codes = np.array([0, 1], np.int32)
    both = joined(Key("id", np.array([7, 8]), codes), Key("id", np.array([8.0, 9.5]), codes))
    assert both.levels[both.codes].tolist() == [7, 8, 8, 9.5]
    assert len(both.levels) == 3


def test_refusals(table):
    model, frame = steepest.fit(table[["x"]], table.y), dd.from_pandas(table, 3)
    for X, options, message in [
        (frame, {"lags": 2}, "Newey-West errors pair rows across partitions"),
        (frame, {"cluster": ["firm", "day", "w"]}, "one or two ways"),
        (frame.assign(one=1), {"cluster": "one"}, "at least 2 clusters"),
        (frame.assign(day=frame.day.where(frame.day > 0)), {"cluster": "day"}, "missing value"),
        (frame[frame.day > 0], {}, "not the data that were fitted"),
        (frame[frame.day < 0], {}, "not the data that were fitted"),
        (frame.assign(x=frame.x.where(frame.day != 20)), {}, "X contains NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            steepest.dask.robust(model, X, X.y, **options)
    absorbed = steepest.fit(table[["x", "firm"]], table.y, absorb="firm")
    with pytest.raises(ValueError, match="absorbed categories"):
        steepest.dask.robust(absorbed, frame, frame.y)
    for method in model.robust, model.residuals, model.influence:
        with pytest.raises(TypeError, match="whole Dask collection"):
            method(frame, frame.y)
