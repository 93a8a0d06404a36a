"""Any route may run a job: its parts travel, add in any grouping, and never change."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import steepest
from steepest._api.cross_validate import selection_of
from steepest._api.fit import model_of
from steepest._api.robust_in_parts import robust_in_parts
from steepest._fitted.penalty import Penalty
from steepest._inputs.schema import DesignSettings
from steepest._jobs.candidates import Candidates
from steepest._jobs.cross_validation import CrossValidationJob
from steepest._jobs.fitting import FitJob, for_chunks
from steepest._jobs.job import reduce_chunk

FORMULA = "y ~ x * town"
SETTINGS = for_chunks(DesignSettings.checked(1, None, True, "drop"), FORMULA)


@pytest.fixture
def table(rng):
    """Its first rows all have a gap, and the towns come one after another."""
    x, y = rng.normal(size=(2, 90))
    x[:5] = np.nan
    town, shop = np.repeat(list("cab"), 30), rng.integers(6, size=90)
    return pd.DataFrame({"x": x, "y": y, "town": town, "shop": shop})


def sent(value):
    return pickle.loads(pickle.dumps(value))


def total(job, table, **keys):
    spans = [(0, 5), (5, 25), (25, 70), (70, 90)]
    a, b, c, d = (sent(reduce_chunk(sent(job), table[i:j], **keys)) for i, j in spans)
    job.empty + a + b + c + d  # a task that was lost must leave no trace
    return sent(d + a) + (c + job.empty + b)


def test_a_fit(table):
    job = FitJob(SETTINGS)
    found = model_of(job.finish(total(job, table)))
    assert_allclose(found.coef, steepest.fit(FORMULA, table, missing="drop").coef, rtol=1e-11)
    assert found.n_dropped == 5


def test_cross_validation(table):
    candidates = Candidates.checked(1, [0, 3], None)
    job = CrossValidationJob(SETTINGS, candidates, None, Penalty(standardize=True))
    found = selection_of(job.finish(total(job, table, folds="shop")))
    expected = steepest.cross_validate(FORMULA, table, ridge=[0, 3], folds="shop", missing="drop")
    assert_allclose(found.errors, expected.errors, rtol=1e-11)
    assert found.model.n_dropped == 5


@pytest.mark.parametrize("cluster", [None, "shop"])
def test_robust_errors(table, cluster):
    model = steepest.fit(FORMULA, table, missing="drop")
    found = robust_in_parts(
        model, lambda job: total(job, table, cluster=cluster), None, cluster, None
    )
    assert_allclose(found.stderr, model.robust(table, cluster=cluster).stderr, rtol=1e-11)
