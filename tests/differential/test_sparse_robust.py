"""Robust errors of drawn sparse problems, against statsmodels on the dense matrix."""

import numpy as np
import pytest
import scipy.sparse
import statsmodels.api as sm
from numpy.testing import assert_allclose

import steepest
from tests.differential.cases import pick
from tests.differential.routes import saved


def draw(seed):
    """Scattered numbers of many sizes, dummies, and a full column that lies far from zero."""
    rng = np.random.default_rng(seed)
    rows, columns = pick(rng, (200, 6), (900, 40), (3000, 90))
    scattered = rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < 0.08)
    dummies = np.eye(5)[rng.integers(5, size=rows), 1:]
    full = rng.normal(pick(rng, 0, 300), size=rows)
    X = np.c_[scattered * 4.0 ** rng.integers(-3, 4, columns), dummies, full]
    noise = rng.normal(size=(rows, pick(rng, 1, 3))) * (1 + 3 * dummies[:, :1])
    Y = (X / X.std(axis=0)) @ rng.normal(size=(X.shape[1], noise.shape[1])) + noise
    weights = pick(rng, None, rng.uniform(0.2, 5, rows), rng.integers(0, 6, rows) / 2)
    return X, Y, weights, rng.integers(rows // 8, size=rows)


@pytest.mark.parametrize("seed", range(9))
def test_sparse_robust_errors_are_those_of_statsmodels(seed, backend):
    X, Y, weights, firms = draw(seed)
    intercept = seed % 4 != 3
    sparse = (scipy.sparse.csr_array, scipy.sparse.csc_array, scipy.sparse.coo_matrix)[seed % 3](X)
    model = steepest.fit(sparse, Y, weights=weights, intercept=intercept)

    w = np.ones(len(X)) if weights is None else weights
    counted, root = w > 0, np.sqrt(w[w > 0])
    # Centred columns have the same slopes, and spare statsmodels the offset.
    design = np.c_[X - X.mean(axis=0), np.ones(len(X))] if intercept else X
    theirs = sm.OLS(root * Y[counted, -1], root[:, None] * design[counted])
    kinds = [({"kind": kind}, kind, None) for kind in ("HC0", "HC1", "HC2", "HC3")]
    kinds.append(({"cluster": firms}, "cluster", {"groups": firms[counted]}))
    if counted.all():
        kinds.append(({"lags": 3}, "HAC", {"maxlags": 3, "use_correction": False}))
    for ours, kind, options in kinds:
        expected = theirs.fit(cov_type=kind, cov_kwds=options).bse[: X.shape[1]]
        robust = model.robust(sparse, Y, weights=weights, **ours)
        assert_allclose(robust.stderr[-1], expected, rtol=1e-8, err_msg=kind)
    assert_allclose(saved(robust).stderr[-1], expected, rtol=1e-8)
