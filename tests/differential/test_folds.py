"""Cross-validation on drawn problems, against each fold's ridge solved in fractions."""

import os
import warnings
from fractions import Fraction
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

import steepest
from steepest._solvers.plan import Solver
from steepest._solvers.selection import folds, held_out
from tests.differential import oracle
from tests.differential.cases import draw

SPAN = range(*map(int, os.environ.get("STEEPEST_SEEDS", "0:20").split(":")))
CASES = [case for case in map(draw, SPAN) if not case.flaw and case.counted.sum() >= 9]
# What serves the ridges of a fold that is a set of row weights.
ROW_ROUTES = {"columns": Solver.GRAM, "rows": Solver.DUAL, "krylov": None}


def held_out_error(X, Y, weights, train, ridge, intercept, test=None):
    p = X.shape[1]
    Z = np.c_[X, np.full(len(X), float(intercept)), Y]
    A = oracle.cross_products(Z[train], weights[train])
    A[range(p), range(p)] += Fraction(ridge)
    oracle.sweep(A, range(p + 1))
    theta = A[: p + 1, p + 1 :]
    residuals = (oracle.exact(Y) - oracle.exact(Z[:, : p + 1]) @ theta).astype(float)
    test = ~train if test is None else test
    return np.average(residuals[test] ** 2, 0, weights[test]).mean()


def counted_rows(case, names):
    matrix = oracle.named_matrix(case, list(names))[: case.counted.sum()]
    Y = case.y.reshape(case.rows, -1)[case.counted]
    return matrix, Y, case.row_weights[case.counted] / case.weight_unit


@cache
def exact_errors(index, names):
    case = CASES[index]
    rows, labels = counted_rows(case, names), labels_of(case)[case.counted]
    return [held_out_error(*rows, labels != j, 2, case.intercept) for j in range(3)]


@cache
def exact_walk(index, names):
    case = CASES[index]
    rows, given = counted_rows(case, names), np.flatnonzero(case.counted)
    masks = [[np.isin(given, side) for side in split] for split in walk_of(case)]
    return [held_out_error(*rows, train, 2, case.intercept, test) for train, test in masks]


@cache
def exact_ends(index, names):
    """The errors of the first row and of the last, each left out."""
    case = CASES[index]
    *_, weights = rows = counted_rows(case, names)
    places = np.arange(len(weights))
    errors = [held_out_error(*rows, places != i, 2, case.intercept) for i in places[[0, -1]]]
    return errors * weights[[0, -1]] / weights.mean()


def walk_of(case):
    """Two windows that slide, with a gap before the rows that they predict."""
    given = np.flatnonzero(case.counted)
    a, b, c = given[[1, len(given) // 2, -2]]
    return [(range(b), range(given[len(given) // 2 + 1], c)), (range(a, c), range(c, case.rows))]


def labels_of(case):
    return np.cumsum(case.counted) % 3


@pytest.fixture(params=["grams", *ROW_ROUTES])
def route(request, monkeypatch):
    """The drawn problems are so small that the plan would keep every fold as a Gram."""
    if request.param in ROW_ROUTES:
        monkeypatch.setattr(folds, "folds_by_grams", lambda *_: False)
        monkeypatch.setattr(held_out, "ridges_solver", lambda *_: ROW_ROUTES[request.param])


def validated(case, folds):
    X, y, weights = case.data()
    options = {"weights": weights, "folds": folds, "standardize": False, **case.settings}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "missing='drop'")
        found = steepest.cross_validate(X, y, ridge=[2 * case.weight_unit], **options)
    return found.errors[0], tuple(found.model.feature_names)


each_case = pytest.mark.parametrize("index", range(len(CASES)), ids=lambda i: CASES[i].seed)


@each_case
def test_held_out_errors(index, route, backend):
    errors, names = validated(case := CASES[index], labels_of(case))
    assert_allclose(errors, exact_errors(index, names), rtol=1e-7, err_msg=str(case))


@each_case
def test_walking_forward(index, route, backend):
    errors, names = validated(case := CASES[index], walk_of(case))
    assert_allclose(errors, exact_walk(index, names), rtol=1e-7, err_msg=str(case))


@each_case
def test_leave_one_out(index, backend):
    errors, names = validated(case := CASES[index], "loo")
    assert_allclose(errors[[0, -1]], exact_ends(index, names), rtol=1e-7, err_msg=str(case))
