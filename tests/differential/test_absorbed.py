"""Drawn problems with absorbed categories, against statsmodels on the matrix with dummies."""

import warnings

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import steepest
from steepest._solvers.absorb import plain
from tests.differential import oracle
from tests.differential.cases import draw
from tests.differential.routes import saved
from tests.differential.test_differential import SEEDS

CASES = [case for case in map(draw, SEEDS) if not (case.flaw or case.ridge) and case.rows > 25]


@pytest.mark.parametrize("case", CASES, ids=lambda case: str(case.seed))
def test_absorbing_is_fitting_dummies(case, backend):
    rng = np.random.default_rng(case.seed)
    levels = [rng.integers(count, size=case.rows) for count in (6, 3, 2)[: case.seed % 3 + 1]]
    X, y, weights = case.data()
    with warnings.catch_warnings(action="ignore"):
        model = saved(steepest.fit(X, y, weights=weights, absorb=levels, **case.settings))

    counted = case.counted
    features = oracle.named_matrix(case, model.feature_names)[: counted.sum()]
    spread = np.where(np.ptp(features, axis=0) > 0, features.std(axis=0), np.inf)
    dummies = [np.eye(6)[each[counted]] for each in levels]
    matrix = np.hstack([(features - features.mean(axis=0)) / spread, *dummies])
    singular = np.linalg.svd(matrix, compute_uv=False)
    if ((singular > 1e-12) & (singular < 1e-3)).any():
        pytest.skip("float64 is no oracle for these offset powers")
    Q = np.linalg.svd(matrix, full_matrices=False)[0][:, singular > 1e-3]
    target = case.y[counted].reshape(len(Q), -1)[:, 0]
    theirs = sm.WLS(target, Q, case.row_weights[counted] / case.weight_unit).fit()

    predicted = model.predict(case.data(counted)[0], absorb=[each[counted] for each in levels])
    assert model.df_residual == theirs.df_resid
    assert_allclose(predicted.reshape(len(Q), -1)[:, 0], theirs.fittedvalues, rtol=1e-8)
    if theirs.df_resid:
        sigma = np.ravel(model.sigma)[0] / case.weight_unit**0.5
        assert_allclose(sigma, theirs.scale**0.5, rtol=1e-7)


@pytest.mark.parametrize(
    "case", [case for case in CASES if case.container != "array"], ids=lambda case: str(case.seed)
)
def test_terms_that_stay_sparse_are_as_those_written_out(case, backend, monkeypatch):
    rng = np.random.default_rng(case.seed)
    levels = [rng.integers(count, size=case.rows) for count in (6, 3, 2)[: case.seed % 3 + 1]]
    X, y, weights = case.data()

    def fit():
        with warnings.catch_warnings(action="ignore"):
            return steepest.fit(X, y, weights=weights, absorb=levels, **case.settings)

    written = fit()
    monkeypatch.setattr(plain, "FEW_NUMBERS", 0)
    monkeypatch.setattr("steepest._inputs.encoding.FEW_DUMMIES", 0)
    model = fit()
    assert model.df_residual == written.df_residual
    rows, theirs = case.data(case.counted)[0], [each[case.counted] for each in levels]
    predicted, expected = (each.predict(rows, absorb=theirs) for each in (model, written))
    assert_allclose(predicted, expected, rtol=1e-8)
    assert_allclose(model.stderr, written.stderr, rtol=1e-8)
