"""Drawn problems with absorbed categories, against statsmodels on the matrix with dummies."""

import warnings
from dataclasses import replace

import dask
import dask.dataframe
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import steepest
import steepest.dask
from steepest._solvers.absorb import plain
from tests.differential import oracle
from tests.differential.cases import draw
from tests.differential.formula_cases import draw_formula
from tests.differential.routes import pickled, saved
from tests.differential.test_differential import SEEDS, close, observe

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


def with_pairs(seed):
    """A drawn formula, whose table also has the keys p and q, and the code of each row's pair."""
    case, rng = replace(draw_formula(seed), ridge=0.0, intercept=True), np.random.default_rng(seed)
    p, q = rng.choice(["a", "a^1", "b"], case.rows), rng.choice([1, 11], case.rows)
    codes = np.unique(np.c_[p, q][case.counted], axis=0, return_inverse=True)[1]
    return case, replace(case, table=case.table.assign(p=p, q=q)), codes.ravel()


@pytest.mark.parametrize("seed", range(0, 12, 5))
def test_absorbing_pairs_is_fitting_their_dummies(seed, backend):
    case, keyed, codes = with_pairs(seed)
    (table, _, weights), formula = keyed.data(), f"{case.formula} | p^q"
    fitted, _ = observe(lambda: steepest.fit(formula, table, weights=weights, **case.settings))
    features = oracle.named_matrix(case, fitted.feature_names)[: len(codes)]
    answer = oracle.solve(case, np.c_[features, np.eye(codes.max() + 1)[codes, 1:]])
    coef, stderr = answer.coef[: features.shape[1]], answer.stderr[: features.shape[1]]
    tolerance = 1e-8 + 1e-12 * answer.condition
    for model in fitted, saved(fitted), pickled(fitted):
        close("coef", model.coef, coef, tolerance * (abs(coef) + stderr), ~np.isnan(stderr))
        close("stderr", model.stderr, stderr, tolerance * stderr)
        predicted = model.predict(keyed.data(case.counted)[0])
        close("predictions", predicted, answer.predicted, tolerance * answer.y_size)


@pytest.mark.parametrize("seed", range(0, 12, 5))
def test_clusters_of_pairs_on_every_route(seed, backend):
    case, keyed, codes = with_pairs(seed)
    table = keyed.typed(keyed.table).assign(**case.target_columns, w=case.row_weights)
    model = saved(steepest.fit(case.formula, table, weights="w", **case.settings))
    m, matrix = len(codes), oracle.named_matrix(case, model.feature_names)
    answer, weights = oracle.solve(case, matrix), case.row_weights[case.counted] / case.weight_unit
    roots = np.sqrt(weights)[:, None]
    Q, R = np.linalg.qr(roots * (matrix[:m] - np.average(matrix[:m], 0, weights)))
    residuals = roots * (case.y[case.counted].reshape(m, -1) - answer.predicted[:m])
    dummies = np.eye(count := codes.max() + 1)[codes]
    sums = np.einsum("ji,ik,ig->jkg", np.linalg.solve(R, Q.T), residuals, dummies)
    correction = count / (count - 1) * (m - 1) / (m - len(R) - 1)
    stderr = np.sqrt(correction * np.square(sums).sum(axis=2))

    with dask.config.set(scheduler="synchronous"):
        lazy = dask.dataframe.from_pandas(table, npartitions=3)
        on_dask = steepest.dask.robust(model, lazy, cluster="p^q")
    on_source = model.robust((table[rows] for rows in case.chunks), cluster="p^q")
    for robust in saved(model.robust(keyed.held(table), cluster="p^q")), on_source, on_dask:
        close("stderr", robust.stderr, stderr, (1e-8 + 1e-12 * answer.condition) * stderr)
