"""Categories that stay columns of codes, against the same fits with their dummies written out."""

import tracemalloc
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import steepest
from steepest._backend import View
from steepest._backend.design_matrix import DesignMatrix, Sparse
from steepest._inputs import categories, encoding
from steepest._inputs.dataset import Dataset
from steepest._solvers import roots
from steepest._solvers.least_squares import least_squares
from steepest._solvers.options import SolverOptions

pd = pytest.importorskip("pandas")


def table(rng, rows, **levels):
    X = pd.DataFrame({"x": rng.normal(50, 3, rows), "z": rng.uniform(1, 2, rows)})
    y = 2 * X["x"].to_numpy() + rng.normal(size=rows)
    for name, count in levels.items():
        codes = rng.permutation(rows) % count
        X.insert(1, name, pd.Categorical(codes))
        y += rng.normal(size=count)[codes]
    return X, y


def streamed(X, y, weights=None, chunks=3, **settings):
    stream = steepest.Accumulator(**settings)
    for rows in np.array_split(np.arange(len(y)), chunks):
        stream.update(X.iloc[rows], y[rows], None if weights is None else weights[rows])
    return stream.fit()


def written_out(X, y, **settings):
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
        warnings.simplefilter("ignore", steepest.RankWarning)
        patch.setattr(encoding, "FEW_DUMMIES", np.inf)
        model = steepest.fit(X, y, **settings)
        return model, model.predict(X)


def forbid_dense_pass(monkeypatch):
    monkeypatch.setattr(roots, "cholesky_qr2", lambda *_: pytest.fail("took the dense pass"))


@pytest.fixture
def coded(monkeypatch):
    monkeypatch.setattr(encoding, "FEW_DUMMIES", 0)


@pytest.mark.parametrize("fit", [steepest.fit, streamed])
def test_over_a_thousand_levels(fit, rng, monkeypatch):
    X, y = table(rng, 7_500, g=1_050, h=4)
    dummies = pd.get_dummies(X, drop_first=True, dtype=float)
    expected = steepest.fit(dummies, y)
    order = [list(dummies).index(name) for name in ["x", *dummies.filter(like="h_")]]
    order += [*(list(dummies).index(name) for name in dummies.filter(like="g_")), 1]
    forbid_dense_pass(monkeypatch)
    model = fit(X, y)
    assert_allclose(model.coef, expected.coef[order], atol=1e-10)
    assert_allclose(model.stderr, expected.stderr[order], rtol=1e-9)
    assert_allclose(model.predict(X), expected.predict(dummies), rtol=1e-11)


@pytest.mark.parametrize("fit", [steepest.fit, streamed])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"degree": 2},
        {"terms": [{"g": 1, "h": 1}]},
        {"terms": ["h", {"x": 1, "g": 1}, {"x": 1, "h": 1}, {"z": 0.5, "g": 1, "h": 1}]},
    ],
)
def test_products(backend, coded, fit, intercept, settings, rng, monkeypatch):
    X, y = table(rng, 900, g=4, h=3)
    settings = {**settings, "intercept": intercept, "weights": rng.uniform(0.5, 2, len(y))}
    expected, predictions = written_out(X, y, **settings)
    model = fit(X, y, **settings)
    assert model.feature_names == expected.feature_names
    assert_allclose(model.coef, expected.coef, rtol=1e-8)
    assert_allclose(model.stderr, expected.stderr, rtol=1e-9)
    assert_allclose(model.predict(X), predictions, rtol=1e-11)


@pytest.mark.parametrize("degree", [1, 2])
def test_a_missing_category_predicts_nan(backend, coded, degree, rng):
    X, y = table(rng, 300, g=4, h=3)
    X.loc[3, "g"] = X.loc[5, "h"] = X.loc[8, "x"] = np.nan
    _, expected = written_out(X, y, degree=degree, missing="drop")
    found = steepest.fit(X, y, degree=degree, missing="drop").predict(X)
    assert np.flatnonzero(np.isnan(found)).tolist() == [3, 5, 8]
    assert_allclose(found, expected, rtol=1e-11)


@pytest.mark.parametrize("fit", [steepest.fit, streamed])
def test_nested_categories_take_no_dense_pass(backend, fit, rng, monkeypatch):
    X, y = table(rng, 6_000, town=40)
    X["region"] = pd.Categorical(X["town"].cat.codes // 10)
    expected, _ = written_out(X, y)
    forbid_dense_pass(monkeypatch)
    with pytest.warns(steepest.RankWarning, match="depend on each other"):
        model = fit(X, y)
    assert model.rank == expected.rank == 41
    assert_allclose(model.coef, expected.coef, atol=1e-10)


@pytest.mark.parametrize("fit", [steepest.fit, streamed])
def test_a_near_dependence_is_not_taken_for_an_exact_one(backend, fit, rng, monkeypatch):
    X, y = table(rng, 6_000, town=40)
    X["z"] = 1e3 + X["town"].cat.codes + 1e-7 * rng.normal(size=len(y))
    expected, _ = written_out(X, y)
    forbid_dense_pass(monkeypatch)
    with pytest.warns(steepest.RankWarning, match="nearly"):
        model = fit(X, y)
    assert model.rank == expected.rank == 41
    assert_allclose(model.coef, expected.coef, rtol=1e-5)
    assert_allclose(model.stderr, expected.stderr, rtol=1e-6)


def test_a_stream_keeps_the_digits_of_a_close_fit(backend, rng, monkeypatch):
    X, _ = table(rng, 6_000, town=40)
    X["x"] += 1e9
    y = (3 * (X["x"] - 1e9) + X["town"].cat.codes).to_numpy() + 1e-6 * rng.normal(size=len(X))
    expected, _ = written_out(X, y)
    forbid_dense_pass(monkeypatch)
    model = streamed(X, y)
    assert_allclose(model.coef, expected.coef, atol=1e-11)
    assert_allclose(model.stderr, expected.stderr, rtol=1e-7)


def test_a_stream_keeps_cross_products_and_the_digits_of_a_rare_reference(backend, rng):
    X, y = table(rng, 60_000, g=3, h=5)
    X["g"] = pd.Categorical(np.append(X["g"].cat.codes[:-1], np.int8(-1)))
    stream = steepest.Accumulator().update(X[:30_000], y[:30_000]).update(X[30_000:], y[30_000:])
    assert not stream._state.stream.gram.is_root
    assert_allclose(stream.fit().coef, steepest.fit(X, y).coef, atol=1e-11)


def test_no_dummies_are_held(rng):
    X, y = table(rng, 200_000, g=200)
    tracemalloc.start()
    steepest.fit(X, y, terms=["z", {"x": 1, "g": 1}]).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200_000 * 200 / 2


@pytest.mark.parametrize("fit", [steepest.fit, streamed])
def test_levels_beyond_the_memory_point_to_absorb(fit, rng, monkeypatch):
    X, y = table(rng, 900, g=200)
    monkeypatch.setattr(categories, "memory", lambda: 48 * 100**2)
    with pytest.raises(ValueError, match=r"'g' of X is too large.*for 100; name it in fit\(absorb"):
        fit(X, y)


@pytest.mark.parametrize("noise", [0, 1e-7])
def test_sparse_columns_that_depend_on_others_take_no_dense_pass(backend, noise, rng, monkeypatch):
    A = rng.normal(size=(9_000, 30)) * (rng.random((9_000, 30)) < 0.1)
    A[:, 0] = (A[:, 1] - 2 * A[:, 2]) * (1 + noise * rng.normal(size=len(A)))
    y, weights = A.sum(axis=1) + rng.normal(size=len(A)), rng.integers(3, size=len(A)) * 1.0
    expected = least_squares(Dataset(View.of(A), y, weights), SolverOptions(0.0, True))
    rows = sparse.csr_array(A)
    X = DesignMatrix(View.of(A[:, :0]), [Sparse(rows.indptr, rows.indices, rows.data, 30)])
    forbid_dense_pass(monkeypatch)
    found = least_squares(Dataset(X, y, weights), SolverOptions(0.0, True))
    assert found.rank == expected.rank == 29 + bool(noise)
    assert_allclose(found.theta, expected.theta, rtol=1e-9)
