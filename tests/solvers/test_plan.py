"""The plan for each kind of problem."""

import numpy as np
import pytest
import scipy.sparse

from steepest._backend import View
from steepest._inputs.arrays import as_features
from steepest._inputs.dataset import Dataset
from steepest._solvers.options import SolverOptions
from steepest._solvers.plan import (
    MOST_PASSES,
    Question,
    Solver,
    folds_by_grams,
    plan,
    ridges_solver,
)
from steepest._solvers.problem import Problem

TINY = Question(rows=100, features=4, memory=16e9)
TALL = TINY._replace(rows=1_000_000, features=50)
WIDE = TINY._replace(rows=500, features=20_000)
STREAM = TALL._replace(has_rows=False, has_gram=True)
CODED = TALL._replace(features=1_008, nonzeros=10_000_000)
NARROW_SPARSE = TALL._replace(features=100, nonzeros=5_000_000, sparse=True)
SPARSE = TINY._replace(rows=200_000, features=5_000, nonzeros=4_000_000, sparse=True)
WIDE_SPARSE = TINY._replace(rows=5_000, features=100_000, nonzeros=400_000, sparse=True)
HUGE_SPARSE = TINY._replace(rows=1_000_000, features=100_000, nonzeros=50_000_000, sparse=True)

PLANS = [
    (TINY, "", "SMALL GRAM"),
    (TINY, "ridge", "SMALL GRAM"),
    (TINY, "ridge standardize", "GRAM"),
    (TINY, "shifted", "SMALL GRAM"),
    (TINY, "shifted ridge", "GRAM"),
    (TINY, "absorbed has_gram", "GRAM"),
    (TINY, "iterative", "ITERATION"),
    (TINY, "lasso", "ACTIVE_SET"),
    (TINY._replace(targets=500), "", "GRAM"),
    (TINY._replace(rows=4), "", "GRAM"),
    (TINY._replace(rows=3), "", "DUAL"),
    (TINY._replace(rows=3), "lasso", "ACTIVE_SET"),
    (TINY._replace(features=0), "", "GRAM"),
    (TINY._replace(features=0), "iterative", "GRAM"),
    (TINY._replace(features=0), "lasso", "GRAM"),
    (TALL, "", "GRAM"),
    (TALL, "ridge standardize", "GRAM"),
    (TALL, "iterative ridge", "ITERATION"),
    (TALL, "lasso", "ACTIVE_SET"),
    (TALL, "bounds", "UNBOUNDED ACTIVE_SET"),
    (TALL, "bounds lasso", "ACTIVE_SET"),
    (TALL._replace(rows=3_000, features=1_000), "lasso", "WORKING_SET"),
    (TALL._replace(rows=3_000, features=1_000, penalties=100), "lasso", "ACTIVE_SET"),
    (TALL._replace(rows=3_000, features=1_000, targets=20), "lasso", "ACTIVE_SET"),
    (TALL._replace(rows=5_000, features=5_000, penalties=100), "lasso", "WORKING_SET"),
    (CODED._replace(rows=1_000, features=20_000, nonzeros=9_000), "lasso", "WORKING_SET"),
    (WIDE, "", "DUAL"),
    (WIDE, "ridge standardize", "DUAL"),
    (WIDE, "shifted", "GRAM"),
    (WIDE, "lasso", "WORKING_SET"),
    (WIDE, "lasso shifted", "ACTIVE_SET"),
    (WIDE, "bounds", "UNBOUNDED WORKING_SET"),
    (WIDE, "bounds starts_at_bounds", "BOUNDED_SET UNBOUNDED WORKING_SET"),
    (STREAM, "", "GRAM"),
    (STREAM._replace(rows=100, features=4), "", "GRAM"),
    (STREAM._replace(rows=10), "lasso", "ACTIVE_SET"),
    (CODED, "", "GRAM"),
    (CODED, "lasso", "ACTIVE_SET"),
    (NARROW_SPARSE, "ridge", "GRAM"),
    (NARROW_SPARSE, "lasso", "ACTIVE_SET"),
    (SPARSE, "", "GRAM"),
    (SPARSE._replace(statistics=False), "", "TRIAL_CG GRAM"),
    (SPARSE, "ridge", "TRIAL_CG GRAM"),
    (SPARSE._replace(intercept=False), "ridge", "GRAM"),
    (SPARSE._replace(intercept=False, statistics=False), "ridge", "TRIAL_CG GRAM"),
    (SPARSE._replace(targets=1_000), "ridge", "GRAM"),
    (SPARSE._replace(memory=1e9), "", "CG"),
    (SPARSE, "lasso", "WORKING_SET"),
    (WIDE_SPARSE, "", "DUAL CG"),
    (WIDE_SPARSE, "ridge", "TRIAL_CG DUAL CG"),
    (HUGE_SPARSE, "", "CG"),
    (HUGE_SPARSE, "ridge", "CG"),
]


def names(chosen):
    return " ".join(solver.name for solver in chosen.solvers)


@pytest.mark.parametrize(("shape", "flags", "expected"), PLANS)
def test_the_solvers_for_each_kind_of_problem(shape, flags, expected):
    assert names(plan(shape._replace(**dict.fromkeys(flags.split(), True)))) == expected


def test_a_fit_within_bounds_first_follows_the_plan_without_them():
    assert names(plan(TINY._replace(bounds=True)).unbounded) == "SMALL GRAM"
    assert names(plan(WIDE._replace(bounds=True)).unbounded) == "DUAL"


def test_a_trial_gets_fewer_passes_where_the_direct_solve_is_cheaper():
    small, large = (plan(SPARSE._replace(ridge=True, features=n)) for n in (3_000, 9_000))
    assert 0 < small.passes < large.passes <= MOST_PASSES


@pytest.mark.parametrize(
    ("shape", "by_grams"),
    [
        (TINY, True),
        (TINY._replace(rows=3), True),
        (TALL, True),
        (TALL._replace(features=500), True),
        (TALL._replace(features=500, memory=3e7), False),
        (TALL._replace(rows=1_200, features=1_000), False),
        (WIDE, False),
        (WIDE._replace(shifted=True), True),
        (SPARSE, False),
        (WIDE_SPARSE, False),
    ],
)
def test_folds_are_grams_or_row_weights(shape, by_grams):
    assert folds_by_grams(shape, 5) is by_grams


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        (TALL._replace(rows=1_200, features=1_000), Solver.GRAM),
        (WIDE, Solver.DUAL),
        (WIDE._replace(memory=1e6), None),
        (NARROW_SPARSE, Solver.GRAM),
        (WIDE_SPARSE._replace(rows=300, nonzeros=24_000), Solver.DUAL),
        (WIDE_SPARSE, None),
        (WIDE_SPARSE._replace(targets=1_000), Solver.DUAL),
        (HUGE_SPARSE, None),
    ],
)
def test_the_matrix_that_serves_the_ridges_of_row_weights(shape, expected):
    assert ridges_solver(shape, 10) is expected


def test_a_problem_describes_itself():
    X, y, weights = np.eye(6, 3), np.ones((6, 2)), np.array([1.0, 0, 1, 1, 1, 1])
    options = SolverOptions(ridge=1.0, bounds=(np.zeros(3), np.ones(3)))
    found = Problem(Dataset(View.of(X), y, weights)).question(options)
    assert found == Question(
        5, 3, 2, ridge=True, bounds=True, starts_at_bounds=True, memory=found.memory
    )
    sparse = Problem(Dataset(as_features(scipy.sparse.csr_array(X)), y)).question(options)
    assert (sparse.sparse, sparse.nonzeros) == (True, 3 + 6)
