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


def held_out_error(X, Y, weights, train, ridge, intercept):
    p = X.shape[1]
    Z = np.c_[X, np.full(len(X), float(intercept)), Y]
    A = oracle.cross_products(Z[train], weights[train])
    A[range(p), range(p)] += Fraction(ridge)
    oracle.sweep(A, range(p + 1))
    theta = A[: p + 1, p + 1 :]
    residuals = (oracle.exact(Y) - oracle.exact(Z[:, : p + 1]) @ theta).astype(float)
    return np.average(residuals[~train] ** 2, 0, weights[~train]).mean()


@cache
def exact_errors(index, names):
    case = CASES[index]
    matrix = oracle.named_matrix(case, list(names))[: case.counted.sum()]
    Y = case.y.reshape(case.rows, -1)[case.counted]
    weights = case.row_weights[case.counted] / case.weight_unit
    labels = labels_of(case)[case.counted]
    return [held_out_error(matrix, Y, weights, labels != j, 2, case.intercept) for j in range(3)]


def labels_of(case):
    return np.cumsum(case.counted) % 3


@pytest.fixture(params=["grams", *ROW_ROUTES])
def route(request, monkeypatch):
    """The drawn problems are so small that the plan would keep every fold as a Gram."""
    if request.param in ROW_ROUTES:
        monkeypatch.setattr(folds, "folds_by_grams", lambda *_: False)
        monkeypatch.setattr(held_out, "ridges_solver", lambda *_: ROW_ROUTES[request.param])


@pytest.mark.parametrize("index", range(len(CASES)), ids=lambda index: CASES[index].seed)
def test_held_out_errors(index, route, backend):
    case = CASES[index]
    X, y, weights = case.data()
    options = {"weights": weights, "folds": labels_of(case), "standardize": False, **case.settings}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "missing='drop'")
        found = steepest.cross_validate(X, y, ridge=[2 * case.weight_unit], **options)
    expected = exact_errors(index, tuple(found.model.feature_names))
    assert_allclose(found.errors[0], expected, rtol=1e-7, err_msg=str(case))
