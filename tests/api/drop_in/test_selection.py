"""The lassos, `positive=True` and `RidgeCV` on folds, beside parents that are run to the end."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import nnls
from sklearn import linear_model, model_selection
from sklearn.exceptions import ConvergenceWarning

from steepest import sklearn as ours
from steepest._backend import View
from steepest._inputs.dataset import Dataset
from steepest._solvers.gram_passes import form_gram
from steepest._solvers.options import SolverOptions
from steepest.sklearn._elastic_net import duality_gaps
from tests.api.drop_in.compare import COUNT, assert_same, pair

pytestmark = pytest.mark.usefixtures("backend")

ROWS = 43
TIGHT = {"tol": 1e-14, "max_iter": 100_000}
ALPHAS = [0.03, 3.0, 0.3]


def problem(rng, targets=(), m=ROWS, n=5):
    X = rng.normal(size=(m, n)) + rng.normal(size=(m, 1)) / 2 + 0.5
    signal = X[:, :3] @ [1.0, -2, 0.5]
    return X, (signal + 3 + rng.normal(size=(*targets, m))).T


def fitted_without_parent(model, *arguments, **metadata):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(model).__bases__[-1], "fit", None)
        patch.setattr(ours.RidgeCV, "_search", None)
        return model.fit(*arguments, **metadata)


def assert_same_answer(model, stock, rtol=1e-9):
    """Each attribute has the parent's type and shape, and but for the effort, its value."""
    names = {name for name in vars(stock) if name.endswith("_")}
    assert {name for name in vars(model) if name.endswith("_")} == names
    for name in names - {"n_iter_", "dual_gap_"}:
        assert_same(getattr(model, name), getattr(stock, name), name, rtol)
    assert_array_equal(model.coef_ == 0, stock.coef_ == 0)
    if "dual_gap_" in names:
        assert type(model.n_iter_) is type(stock.n_iter_)
        assert np.shape(model.n_iter_) == np.shape(model.dual_gap_) == np.shape(stock.dual_gap_)
        assert model.dual_gap_.dtype == stock.dual_gap_.dtype
        assert np.all((model.dual_gap_ >= 0) & (model.dual_gap_ < 1e-12))


@pytest.mark.parametrize("targets", [(), (1,), (3,)], ids=str)
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize(
    ("name", "parameters", "weighted"),
    [
        ("Lasso", {}, False),
        ("Lasso", {"positive": True}, True),
        ("ElasticNet", {}, True),
        ("ElasticNet", {"fit_intercept": False, "l1_ratio": 0.9}, False),
    ],
    ids=str,
)
def test_one_fit(name, parameters, weighted, form, targets, rng):
    X, y = problem(rng, targets)
    X, weights = form(X), rng.integers(4, size=ROWS) if weighted else None
    model, stock = pair(name, alpha=0.2, **parameters, **TIGHT)
    assert_same_answer(fitted_without_parent(model, X, y, weights), stock.fit(X, y, weights))
    assert_same(model.predict(X), stock.predict(X))
    assert_same(model.sparse_coef_.toarray(), stock.sparse_coef_.toarray())


@pytest.mark.parametrize("name", ["Lasso", "ElasticNetCV"])
def test_float32_stays(name, rng):
    X, y = (each.astype(np.float32) for each in problem(rng))
    model, stock = pair(name, tol=1e-6, **({} if name == "Lasso" else {COUNT: 4}))
    assert_same_answer(model.fit(X, y), stock.fit(X, y), 1e-3)


@pytest.mark.parametrize("name", ["ElasticNet", "ElasticNetCV"])
@pytest.mark.parametrize("size", [1e-300, 1e300])
def test_the_size_of_the_weights_is_immaterial(name, size, rng):
    (X, y), weights = problem(rng), rng.uniform(1, 2, ROWS)
    kind = getattr(ours, name)
    assert_allclose(kind().fit(X, y, size * weights).coef_, kind().fit(X, y, weights).coef_, 1e-12)


def test_extreme_columns_are_fitted_or_refused(rng):
    X, y = problem(rng)
    model = ours.Lasso(0.2e200).fit(1e200 * X, y)
    assert_allclose(1e200 * model.coef_, ours.Lasso(0.2).fit(X, y).coef_, 1e-12)
    assert model.dual_gap_ < 1e-12
    with pytest.raises(ValueError, match="too large for float64"):
        model.fit(1e308 * rng.random(X.shape), y)


@pytest.mark.parametrize("root", [False, True])
@pytest.mark.parametrize("intercept", [False, True])
def test_the_gap_of_a_rough_answer_is_the_parent_s(intercept, root, rng):
    X, y = problem(rng)
    with pytest.warns(ConvergenceWarning):
        rough = linear_model.ElasticNet(0.2, fit_intercept=intercept, max_iter=2).fit(X, y)
    gram, options = form_gram(Dataset(View.of(X), y)), SolverOptions(intercept=intercept)
    theta = np.append(rough.coef_, rough.intercept_)[None]
    for source in gram.as_root() if root else gram, Dataset(View.of(X), y):
        assert_allclose(duality_gaps(source, options, theta, 0.1, 0.1), rough.dual_gap_, 1e-9)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("LassoCV", {COUNT: 6}),
        ("LassoCV", {COUNT: 6, "positive": True, "eps": 0.01}),
        ("LassoCV", {"alphas": [0.1], "fit_intercept": False}),
        ("ElasticNetCV", {COUNT: 4, "l1_ratio": [0.2, 1], "fit_intercept": False}),
        ("ElasticNetCV", {"alphas": ALPHAS, "l1_ratio": [0.2, 0.7]}),
    ],
    ids=str,
)
def test_a_search(name, parameters, weighted, rng):
    X, y = problem(rng)
    weights = rng.uniform(0.1, 3, ROWS) if weighted else None
    model, stock = pair(name, cv=3, **parameters, **TIGHT)
    assert_same_answer(fitted_without_parent(model, X, y, weights), stock.fit(X, y, weights))


def splitters():
    rows, rng = np.arange(ROWS), np.random.default_rng(0)
    yield model_selection.KFold(3, shuffle=True, random_state=0)
    yield model_selection.PredefinedSplit(rows % 3 - 1)
    yield model_selection.TimeSeriesSplit(2)
    yield model_selection.ShuffleSplit(2, test_size=0.2, train_size=0.5, random_state=0)
    yield [(rng.integers(ROWS, size=ROWS), rows[:9]), (rows[9:], rows[5:])]  # repeats, overlaps
    yield [(rows[20:], rows[:20]), (rows[:15], rows[20:])]  # only the tests partition the rows
    yield [(rows < 30, rows >= 30)]


@pytest.mark.parametrize("cv", list(splitters()), ids=lambda cv: type(cv).__name__)
@pytest.mark.parametrize("name", ["LassoCV", "RidgeCV"])
def test_any_splits(name, cv, rng):
    X, y = problem(rng)
    model, stock = pair(name, alphas=ALPHAS, cv=cv, **(TIGHT if name == "LassoCV" else {}))
    assert_same_answer(fitted_without_parent(model, X, y), stock.fit(X, y))
    if isinstance(cv, list):
        assert_same_answer(model.set_params(cv=iter(cv)).fit(scipy.sparse.csc_array(X), y), stock)


def test_groups_are_routed_to_the_splitter(rng):
    X, y = problem(rng)
    metadata = {"groups": np.arange(ROWS) % 5, "sample_weight": rng.uniform(0.1, 3, ROWS)}
    model, stock = pair("LassoCV", alphas=ALPHAS, cv=model_selection.GroupKFold(2), **TIGHT)
    with sklearn.config_context(enable_metadata_routing=True):
        fitted_without_parent(model, X, y, **metadata)
        assert_same_answer(model, stock.fit(X, y, **metadata))


def test_a_fold_without_weight_is_an_error(rng):
    with pytest.raises(ValueError, match="no test rows of any weight"):
        ours.LassoCV().fit(*problem(rng), np.arange(ROWS) > 20)


@pytest.mark.parametrize("targets", [(), (1,), (3,)], ids=str)
@pytest.mark.parametrize(
    "scoring", [None, "neg_mean_squared_error", "neg_root_mean_squared_error", "neg_max_error"]
)
def test_ridge_scores(scoring, targets, rng):
    X, y = problem(rng, () if scoring == "neg_max_error" else targets)
    weights = None if scoring == "neg_max_error" else rng.uniform(0.1, 3, ROWS)
    model, stock = pair("RidgeCV", alphas=[30, 0, 3], cv=2, scoring=scoring)
    assert_same_answer(model.fit(X, y, weights), stock.fit(X, y, weights))


def test_a_constant_test_target_gets_the_parent_s_r2(rng):
    X, y = problem(rng)
    y[:15] = 0.5
    model, stock = pair("RidgeCV", cv=3)
    assert_same_answer(model.fit(X, y), stock.fit(X, y))


@pytest.mark.parametrize("name", ["Lasso", "LassoCV"])
@pytest.mark.parametrize("given", [{}, {"alphas": ALPHAS, "positive": True}], ids=str)
def test_path(name, given, rng):
    X, y = problem(rng)
    model, stock = pair(name)
    alphas, coef, gaps, steps = model.path(X, y, return_n_iter=True, **given)
    expected = stock.path(X, y, **given, **TIGHT)
    assert_same(alphas, expected[0])
    assert_same(coef, expected[1])
    assert gaps.shape == alphas.shape and gaps.max() < 1e-12 and set(steps) == {1}


@pytest.mark.parametrize("targets", [(), (3,)], ids=str)
@pytest.mark.parametrize("intercept", [True, False])
def test_positive(intercept, targets, rng):
    (X, y), weights = problem(rng, targets), rng.uniform(0.1, 3, ROWS)
    model, stock = pair("LinearRegression", positive=True, fit_intercept=intercept)
    stock.fit(X, y, weights)
    for form in (X, scipy.sparse.csr_array(X)):
        assert_same_answer(fitted_without_parent(model, form, y, weights), stock, 1e-12)


def test_positive_on_wide_data_is_fitted_where_the_parent_runs_out_of_steps(rng, monkeypatch):
    def give_up(*_):
        raise RuntimeError("Maximum number of iterations reached.")

    X, y = problem(rng, m=20, n=25)
    expected = linear_model.LinearRegression(positive=True).fit(X, y).predict(X)
    monkeypatch.setattr(linear_model.LinearRegression, "fit", give_up)
    model = ours.LinearRegression(positive=True).fit(X, y)
    assert model.coef_.min() == 0
    assert_allclose(model.predict(X), expected, atol=1e-10)


def test_positive_ridge_is_nnls_with_rows_for_the_penalty(rng):
    X, y = problem(rng, (3,))
    model, stock = pair("Ridge", alpha=np.array(ALPHAS), positive=True, tol=1e-12)
    assert_same_answer(fitted_without_parent(model, X, y), stock.fit(X, y), 1e-5)
    for coef, alpha, target in zip(model.coef_, ALPHAS, y.T, strict=True):
        rows = np.vstack([X - X.mean(axis=0), alpha**0.5 * np.eye(5)])
        assert_allclose(coef, nnls(rows, np.append(target, np.zeros(5)))[0], 1e-12)


@pytest.mark.parametrize("density", [1, 0.01])
def test_very_wide_data_are_fitted_exactly(density, rng):
    X, y = problem(rng, m=20, n=3000)
    if density < 1:
        X = scipy.sparse.csc_array(X * (rng.random(X.shape) < density))
    model, stock = pair("Lasso", alpha=0.3, tol=1e-14, max_iter=10**5)
    assert_allclose(model.fit(X, y).coef_, stock.fit(X, y).coef_, atol=1e-10)
    assert model.n_iter_ == 1
    assert model.dual_gap_ < 1e-12


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("Lasso", {"alpha": -1}),
        ("Lasso", {"precompute": "auto"}),
        ("ElasticNet", {"l1_ratio": 2}),
        ("LassoCV", {"alphas": [1, -1]}),
        ("LassoCV", {"cv": 1}),
        ("LassoCV", {"cv": ROWS + 1}),
        ("LassoCV", {"cv": "five"}),
        ("ElasticNetCV", {"l1_ratio": 0}),
        ("Ridge", {"positive": True, "solver": "cholesky"}),
    ],
    ids=str,
)
def test_bad_parameters_get_the_parent_s_error(name, parameters, rng):
    model, stock = pair(name, **parameters)
    with pytest.raises(ValueError) as expected:
        stock.fit(*problem(rng))
    with pytest.raises(expected.type) as found:
        model.fit(*problem(rng))
    assert len(str(found.value)) == len(str(expected.value))  # sets print in any order


@pytest.mark.parametrize("name", ["Lasso", "ElasticNet", "LassoCV", "ElasticNetCV"])
def test_export(name, rng):
    X, y = problem(rng)
    model = getattr(ours, name)().fit(X, y)
    stock = ours.to_sklearn(model)
    assert type(stock) is getattr(linear_model, name)
    assert_same(stock.predict(X), model.predict(X))
