"""The scalers and `PolynomialFeatures`."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from steepest import mean_normalize_features
from steepest.sklearn import (
    LinearRegression,
    MaxAbsScaler,
    MeanNormalizer,
    MinMaxScaler,
    PolynomialFeatures,
    StandardScaler,
)
from tests import nist
from tests.api.drop_in.compare import assert_same, assert_same_fit, pair

TIMESTAMPS = 1.7e9 + np.random.default_rng(0).uniform(0, 0.1, (10**6, 1))

pytestmark = pytest.mark.usefixtures("backend")

SCALERS = [StandardScaler, MinMaxScaler, MaxAbsScaler, MeanNormalizer]


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int32])
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("StandardScaler", {}),
        ("StandardScaler", {"with_mean": False}),
        ("StandardScaler", {"with_std": False}),
        ("MinMaxScaler", {}),
        ("MinMaxScaler", {"feature_range": (-2, 5), "clip": True}),
        ("MaxAbsScaler", {}),
    ],
    ids=str,
)
def test_scalers_match(name, parameters, dtype, rng):
    X = (rng.normal(size=(60, 4)) * [50, 9, 0, 0] + [0, 20, 3, 0]).astype(dtype)
    if dtype != np.int32:
        X[::7, 1] = np.nan
    scaler, stock = pair(name, **parameters)
    for chunk in (X[:20], X[20:]):
        assert_same_fit(scaler.partial_fit(chunk), stock.partial_fit(chunk), 1e-6)
    assert_same(scaler.transform(2 * X), stock.transform(2 * X))
    assert_same(scaler.inverse_transform(X), stock.inverse_transform(X))


def test_weighted_chunks_may_alternate_with_sparse_ones(rng):
    X, weights = rng.normal(size=(30, 3)), rng.random(30)
    scaler, stock = pair("StandardScaler", with_mean=False)
    for rows, kind in zip(
        np.split(np.arange(30), 3), [np.array, scipy.sparse.csr_array, np.array], strict=True
    ):
        scaler.partial_fit(kind(X[rows]), sample_weight=weights[rows])
    assert_same_fit(scaler, stock.fit(X, sample_weight=weights))


@pytest.mark.parametrize("size", [1, 1e-170, 1e170])
@pytest.mark.parametrize("kind", SCALERS)
def test_chunks_give_the_same_scaler(kind, size, rng):
    X = rng.normal(size=(30, 3)) * size
    X[:10, 0] = X[10:20, 1] = np.nan
    scaler = kind()
    for chunk in np.split(X, [1, 10, 20]):
        scaler.partial_fit(chunk)
    assert_allclose(scaler.transform(X), kind().fit_transform(X), 1e-12)
    assert_array_equal(np.isnan(scaler.transform(X)), np.isnan(X))


def test_known_answers():
    def scaled(kind, column):
        return kind().fit_transform(np.array(column)[:, None])[:, 0]

    assert_allclose(scaled(StandardScaler, np.arange(5.0) * 1e-20)[[0, 4]], [-(2**0.5), 2**0.5])
    assert scaled(MinMaxScaler, np.arange(5.0) * 1e-20)[[0, 4]].tolist() == [0, 1]
    assert scaled(MaxAbsScaler, [-2e-20, 1e-20]).tolist() == [-1, 0.5]
    assert_allclose(scaled(StandardScaler, [1e200, 3e200]), [-1, 1])
    for kind in (StandardScaler, MinMaxScaler, MeanNormalizer):
        assert not scaled(kind, [0.1] * 99).any()
        assert kind().fit([[0.1]] * 99).scale_ == 1
    assert_allclose(scaled(StandardScaler, 1.7e18 + 1e7 * (np.arange(100_000) % 2))[0], -1)
    cubes = PolynomialFeatures(3).fit_transform(np.int32([[1000], [2000], [3000]]))[:, 3]
    assert cubes.tolist() == [1e9, 8e9, 2.7e10]
    x = np.arange(10)[:, None] % 2
    model = make_pipeline(PolynomialFeatures(3), LinearRegression()).fit(x, 3 * x[:, 0])
    assert_allclose(model[-1].coef_, [0, 1, 1, 1])


@pytest.mark.parametrize("order", "CF")
def test_min_max_hits_both_ends_exactly(order, rng):
    X = np.array(rng.normal(size=(50, 200)) + 1e3 * rng.normal(size=200), order=order)
    result = MinMaxScaler().fit_transform(X)
    assert (result.min(axis=0) == 0).all() and (result.max(axis=0) == 1).all()
    assert result.flags[order]


@pytest.mark.usefixtures("reference_data")
@pytest.mark.parametrize("name", nist.UNIVARIATE)
def test_nist(name):
    values, *certified = nist.load_univariate(name)
    scaler, m = StandardScaler().fit(values[:, None]), len(values)
    found = scaler.mean_, scaler.scale_ * np.sqrt(m / (m - 1))
    for ours, exact, truth in zip(found, nist.exact_moments(values), certified, strict=True):
        assert nist.digits(ours, truth) >= nist.digits(exact, truth) - 0.5


def test_attributes_set_by_hand_define_the_map():
    scaler = MinMaxScaler().fit([[0.0], [4.0]])
    scaler.scale_, scaler.min_ = np.array([2.0]), np.array([1.0])
    assert scaler.transform([[3.0]]) == 7
    scaler = StandardScaler()
    scaler.mean_, scaler.scale_ = np.array([1.0]), np.array([2.0])
    assert scaler.transform([[7.0]]) == 3


@pytest.mark.parametrize("kind", SCALERS[:3])
def test_copy_false_works_in_place(kind, rng):
    X = rng.normal(size=(9, 2))
    expected = kind().fit_transform(X)
    assert kind(copy=False).fit_transform(X) is X
    assert_allclose(X, expected, atol=1e-15)


def test_mean_normalizer(rng):
    X = rng.normal(size=(20, 3)) + 5
    scaler = MeanNormalizer().fit(X)
    assert_allclose(scaler.transform(X), mean_normalize_features(X)[0])
    assert_allclose(scaler.inverse_transform(scaler.transform(X)), X)


@pytest.mark.parametrize("degree", [1, 3, (2, 3), (0, 2), (5, 5)], ids=str)
@pytest.mark.parametrize("interaction_only", [False, True])
@pytest.mark.parametrize(("bias", "order", "dtype"), [(True, "C", "f8"), (False, "F", "f4")])
def test_polynomial_features_match(degree, interaction_only, bias, order, dtype, rng):
    X = rng.normal(size=(20, 5)).astype(dtype)
    options = {"interaction_only": interaction_only, "include_bias": bias, "order": order}
    expander, stock = pair("PolynomialFeatures", degree=degree, **options)
    result = expander.fit_transform(X)
    assert_same(result, stock.fit_transform(X), rtol=1e-14)
    assert result.flags[order]
    assert_same_fit(expander, stock)


@pytest.mark.skipif(not hasattr(StandardScaler, "set_callbacks"), reason="needs scikit-learn 1.9")
def test_callbacks_are_called_and_change_no_result():
    from sklearn.callback import FitCallback

    class Recorder(FitCallback):
        def setup(self, estimator, context):
            calls.append(estimator)

        teardown = on_fit_task_begin = on_fit_task_end = setup

    calls = []
    scaler = clone(StandardScaler().set_callbacks(Recorder())).fit(TIMESTAMPS)
    assert calls == [scaler] * 4
    assert_allclose(scaler.scale_, TIMESTAMPS.std(), rtol=1e-9)


@pytest.mark.parametrize("method", ["fit", "partial_fit", "fit_transform"])
@pytest.mark.parametrize(
    ("kind", "X", "spread"),
    [
        (StandardScaler, TIMESTAMPS, TIMESTAMPS.std()),
        (MinMaxScaler, np.c_[[0, 1e-20]], 1e20),
        (MaxAbsScaler, np.c_[[0, 1e-20]], 1e-20),
    ],
    ids=["standard", "minmax", "maxabs"],
)
def test_every_method_scales_what_the_parent_takes_for_constant(kind, X, spread, method):
    scaler = kind() if method == "partial_fit" else kind().fit([[1, 2], [3, 5]])
    getattr(scaler, method)(X)
    assert_allclose(scaler.scale_, [spread], rtol=1e-9)


@pytest.mark.parametrize("kind", [StandardScaler, MinMaxScaler, MaxAbsScaler])
def test_a_rejected_fit_changes_nothing(kind):
    scaler = kind().fit([[1], [3]])
    with pytest.raises(ValueError, match="infinity"):
        scaler.fit([[np.inf, 1]])
    assert_array_equal(scaler.transform([[3]]), [[1]])


@pytest.mark.parametrize("kind", [StandardScaler, MeanNormalizer, PolynomialFeatures])
def test_fit_transform_converts_once_and_remembers_nothing(kind):
    class Rows:
        values, conversions = np.array([[1.0], [3.0]]), 0

        def __array__(self, dtype=None, copy=None):
            self.conversions += 1
            return self.values

    X, model = Rows(), kind()
    model.fit(X)
    each = X.conversions
    model.fit_transform(X)
    assert X.conversions == 2 * each
    X.values = np.array([[5.0], [9.0]])
    assert np.array_equal(model.transform(X), model.transform(X.values))
