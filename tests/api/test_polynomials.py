import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import PolynomialFeatures

from steepest import Accumulator, RankWarning, fit, polynomial_features

pytestmark = pytest.mark.usefixtures("backend")


@pytest.mark.parametrize(("n", "degree"), [(1, 1), (1, 40), (2, 5), (8, 3), (3, 2.0)])
def test_order_is_scikit_learns(rng, n, degree):
    X = rng.normal(size=(70, n))
    theirs = PolynomialFeatures(int(degree), include_bias=False).fit(X)
    assert_allclose(polynomial_features(X, degree), theirs.transform(X), rtol=1e-13)
    names = tuple(name.replace(" ", "*") for name in theirs.get_feature_names_out())
    assert fit(X, X[:, 0], degree=degree, ridge=1).feature_names == names


def test_integers_do_not_overflow():
    assert_array_equal(polynomial_features(np.int32([1000, 2000, 3000]), 3)[:, 2], [1e9, 8e9, 27e9])


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_terms_of_a_frame(make):
    frame = make({"id": ["p", "q"], "w": [2, 3], "d": [4.0, 16.0]})
    result = polynomial_features(frame, terms=["w", {"w": 1, 2: 1}, {"d": 0.5}, {-1: -1}])
    assert type(result) is type(frame)
    expected = {"w": [2, 3], "w*d": [8, 48], "sqrt(d)": [2, 4], "d^-1": [0.25, 0.0625]}
    assert pa.table(result).to_pydict() == expected


def test_a_label_comes_before_an_index():
    frame = pd.DataFrame([[2, 3, 5]], ["r"], [1, 0, 2020])
    result = polynomial_features(frame, terms=[{0: 2}, 2020])
    assert result.to_dict("index") == {"r": {"0^2": 9, "2020": 5}}


def test_with_integer_labels_an_integer_is_a_label():
    frame = pd.DataFrame([[1, 2], [3, 5]], columns=[0, 2])
    for call in (
        lambda: fit(frame, [1, 2], terms=[1]),
        lambda: Accumulator(terms=[1]).update(frame, [1, 2]),
        lambda: polynomial_features(frame, terms=[1]),
    ):
        with pytest.raises(ValueError, match="names the column 1, but X has '0', '2'"):
            call()


def test_no_terms_make_no_features():
    with pytest.raises(ValueError, match="terms is empty"):
        polynomial_features([1, 2], terms=[])


def test_no_column_is_lost_to_a_clash_of_names():
    with pytest.raises(ValueError, match=r"2 columns called 'a\^2'"):
        polynomial_features(pl.DataFrame({"a": [2], "a^2": [5]}))


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({0: 2}, "must be a list"),
        ([[0, 1]], "a column or a dict"),
        (["size"], "names the column 'size', but X has 'x0', 'x1'"),
        ([2], "names the column 2"),
        ([{0: 0}], "constant"),
        ([0, {"x0": 1}], "'x0' twice"),
        ([{0: "2"}], "power of 0"),
    ],
)
def test_bad_terms(terms, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit([[1, 2], [3, 5]], [1, 2], terms=terms)


@pytest.mark.parametrize(
    ("n", "degree", "count"),
    [(100, 4, "4,598,125"), (1, 10**12, "1,000,000,000,000"), (50_000, 1e300, "more than 1e30")],
)
def test_too_many_terms(n, degree, count):
    message = f"gives {count} terms, and the limit is 100,000"
    with pytest.raises(ValueError, match=message):
        polynomial_features(np.ones((2, n)), degree)
    with pytest.raises(ValueError, match=message):
        fit(np.ones((2, n)), [1, 2], degree=degree)


def test_a_result_too_large_for_memory():
    with pytest.raises(MemoryError, match="does not hold them"):
        polynomial_features(np.broadcast_to(1.0, (10**11, 8)), 3)


def test_undefined_powers_name_the_column():
    good, bad = pd.DataFrame({"a": 1, "size": [1, 4, 9]}), pd.DataFrame({"a": 1, "size": [0, -4]})
    root = [{"size": 0.5}]
    for call in (
        lambda: fit(bad, [1, 2], terms=root),
        lambda: fit(bad, [1, 2], terms=root, method="cg"),
        lambda: fit(good, [1, 2, 3], terms=root).predict(bad),
        lambda: fit(good, [1, 2, 3], terms=root, missing="drop").predict(bad),
        lambda: polynomial_features(bad, terms=root),
    ):
        with pytest.raises(ValueError, match="column 'size' of X is negative in row 1"):
            call()
    with pytest.raises(ValueError, match="column 'size' of X is zero in row 0"):
        fit(bad, [1, 2], terms=[{"size": -1}])


def test_overflow_and_nan_are_errors():
    with pytest.raises(OverflowError, match="too large"):
        polynomial_features([1e200, 1])
    with pytest.raises(OverflowError, match="too large"):
        fit([1e200, 1, 2], [1, 2, 3], degree=2)
    with pytest.raises(ValueError, match=r"NaN in row 1, column 0$"):
        polynomial_features([1, np.nan])


@pytest.mark.parametrize(
    ("origin", "step", "dtype"), [(2000, 1, "f8"), (2000, 1, "f4"), (1.7e18, 2.0**46, "i8")]
)
@pytest.mark.parametrize("terms", [None, [{0: k} for k in range(1, 7)]])
def test_years_and_timestamps_predict_as_well_as_centred(rng, origin, step, dtype, terms):
    t, y = np.arange(31.0), rng.normal(size=31)
    x = (origin + step * t).astype(dtype)
    model = fit(x, y, degree=1 if terms else 6, terms=terms)
    assert_allclose(model.predict(x), np.polynomial.Polynomial.fit(t, y, 6)(t), atol=1e-12)


@pytest.mark.parametrize("method", ["exact", "cg", "descent"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    "terms", [[0, {0: 1, 1: 1}], [{0: 2}, {1: 0.5}], [0, 1, {0: 1, 1: 1}], [1, {0: -1, 1: 1}]]
)
def test_fitting_terms_is_fitting_their_columns(rng, terms, intercept, method):
    X, y, weights = rng.random((50, 2)) * [3, 5] + 1, rng.normal(size=50), rng.random(50)
    ours = fit(X, y, terms=terms, intercept=intercept, weights=weights, method=method)
    plain = fit(polynomial_features(X, terms=terms), y, intercept=intercept, weights=weights)
    assert_allclose([*ours.coef, ours.intercept], [*plain.coef, plain.intercept], atol=1e-9)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_dependent_inputs_under_a_polynomial(rng, dtype):
    a = rng.random(500)
    X = np.column_stack([a, a + 7]).astype(dtype)
    with pytest.warns(RankWarning, match="rank is 3 of 9"):
        model = fit(X, a**3, degree=3)
    assert np.abs(model.coef).max() < 10
    assert_allclose(model.predict(X), a**3, atol=1e-5)


def test_a_constant_input_under_a_polynomial(rng):
    a = rng.random(50)
    with pytest.warns(RankWarning, match=r"'x1' is constant; 'x0\*x1', 'x1\^2' add nothing"):
        model = fit(np.column_stack([a, np.full(50, 2)]), 5 * a, degree=2)
    assert_allclose(model.coef, [1, 0, 0, 2, 0], atol=1e-12)


def test_float32_inputs_keep_their_rank(rng):
    X = (rng.random((2000, 2)) * 30 + 1990).astype("f4")
    y = rng.normal(size=2000)
    ours, wide = fit(X, y, degree=6), fit(X.astype("f8"), y, degree=6)
    assert ours.rank == 27
    assert_allclose(ours.predict(X), wide.predict(X), atol=1e-10)


def test_the_expanded_matrix_is_never_held(rng):
    X, y = rng.normal(size=(100_000, 5)), rng.normal(size=100_000)
    fit(X[:100], y[:100], degree=3)
    tracemalloc.start()
    try:
        model = fit(X, y, degree=3)
        model.predict(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 0.25 * 8 * len(X) * len(model.coef)


def test_fits_that_share_a_basis_keep_their_own_answers(rng):
    cases = [(centre, intercept) for centre in (0, 5, 5, -5) for intercept in (True, False)]
    data = [(centre + np.linspace(-1, 1, 30), rng.normal(size=30)) for centre, _ in cases]
    models = [fit(x, y, degree=3, intercept=c) for (x, y), (_, c) in zip(data, cases, strict=True)]
    for model, (x, y), (_, intercept) in zip(models, data, cases, strict=True):
        powers = np.vander(x, 4, increasing=True)[:, 0 if intercept else 1 :]
        assert_allclose(model.coef, np.linalg.lstsq(powers, y, rcond=None)[0][-3:], rtol=1e-7)
