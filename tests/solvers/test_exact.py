"""The exact solver on generated problems, against rational arithmetic."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import steepest
from tests.nist import digits, exact_fit

pytestmark = [
    pytest.mark.usefixtures("backend"),
    pytest.mark.filterwarnings("ignore::steepest.RankWarning"),
]


def conditioned(rng, m, n, condition):
    """Centred columns of about unit deviation, with this condition number."""
    left = np.linalg.qr(np.column_stack([np.ones(m), rng.normal(size=(m, n))]))[0][:, 1:]
    right = np.linalg.qr(rng.normal(size=(n, n)))[0]
    X = left * np.geomspace(1, 1 / condition, n) @ right
    return X / X.std(axis=0)


def correct_digits(model, X, y, **options):
    found = np.append(model.intercept, model.coef) if model.has_intercept else model.coef
    return digits(found, exact_fit(X, y, model.has_intercept, **options))


@pytest.mark.parametrize("copies", [1, 1024])
@pytest.mark.parametrize("noise", [0, 1e-8, 1, 1e4])
@pytest.mark.parametrize("offset", [0, 1000])
@pytest.mark.parametrize("condition", [1, 1e2, 1e4, 1e6, 1e8, 1e10, 1e12])
def test_any_condition_offset_and_residual(rng, condition, offset, noise, copies):
    X = (conditioned(rng, 40, 5, condition) + offset * rng.uniform(-1, 1, 5)) * [1, 1e3, 1e-3, 7, 1]
    y = X @ (rng.uniform(1, 2, 5) / X.std(axis=0)) + 3 + noise * rng.normal(size=40)
    model = steepest.fit(np.tile(X, (copies, 1)), np.tile(y, copies))
    assert model.rank == 5
    assert correct_digits(model, X, y) >= (14.5 if copies == 1 else 11)


@pytest.mark.parametrize("copies", [1, 2048])
@pytest.mark.parametrize("offset", [1.7e9, 1.7e12])
def test_timestamp_offsets(rng, offset, copies):
    X = conditioned(rng, 50, 3, 10) * 100 + [offset, 0, -offset]
    y = (X - X[0]) @ [0.5, 2, -1] + rng.normal(size=50)
    model = steepest.fit(np.tile(X, (copies, 1)), np.tile(y, copies))
    assert correct_digits(model, X, y) >= (14.5 if copies == 1 else 11)


@pytest.mark.parametrize("copies", [1, 2048])
def test_an_outlier_in_the_first_row(rng, copies):
    X, y = rng.normal(size=(50, 3)) + 10, rng.normal(size=50)
    X[0] = 1e9, -1e7, 3
    counts = np.append(1, np.full(49, copies))
    model = steepest.fit(np.repeat(X, counts, axis=0), np.repeat(y, counts))
    assert correct_digits(model, X, y, weights=counts) >= (14.5 if copies == 1 else 11)


@given(
    seed=st.integers(0, 2**32),
    n=st.integers(1, 6),
    condition=st.sampled_from([1, 1e3, 1e7]),
    ridge=st.sampled_from([0, 1e-6, 2.5]),
    weighted=st.booleans(),
    intercept=st.booleans(),
)
def test_every_option_gives_the_rational_answer(seed, n, condition, ridge, weighted, intercept):
    rng = np.random.default_rng(seed)
    X = (conditioned(rng, 25, n, condition) + rng.normal(size=n)) * 10.0 ** rng.integers(-3, 4, n)
    y, weights = rng.normal(size=25), rng.random(25) if weighted else None
    model = steepest.fit(X, y, ridge=ridge, weights=weights, intercept=intercept)
    assert correct_digits(model, X, y, ridge=ridge, weights=weights) >= 13


@pytest.mark.parametrize("condition", [10, 1e8])
def test_several_targets_are_separate_fits(rng, condition):
    X, Y = conditioned(rng, 60, 4, condition) + 3, rng.normal(size=(60, 3))
    model = steepest.fit(X, Y)
    for coef, intercept, y in zip(model.coef, model.intercept, Y.T, strict=True):
        assert digits(np.append(intercept, coef), exact_fit(X, y)) >= 14.5


@pytest.mark.parametrize("intercept", [True, False])
def test_one_delicate_target_among_easy_ones_keeps_its_digits(rng, intercept):
    X = conditioned(rng, 40, 4, 2) + 0.1
    basis = np.linalg.qr(np.c_[np.ones(40), X])[0]
    noise = rng.normal(size=(40, 8))
    W = rng.uniform(1, 2, (4, 8))
    W[2, 5] = 1e-9
    noise[:, 5] *= 1e-6  # so close a fit is refined, and then even its small term is right
    Y = X @ W + intercept * np.arange(2, 10) + (noise - basis @ (basis.T @ noise))
    X_long, Y_long = np.tile(X, (1024, 1)), np.tile(Y, (1024, 1))
    model = steepest.fit(X_long, Y_long, intercept=intercept)
    for k, y in enumerate(Y.T):
        found = np.append(model.intercept[k], model.coef[k]) if intercept else model.coef[k]
        assert digits(found, exact_fit(X, y, intercept)) >= 11
        alone = steepest.fit(X_long, Y_long[:, k], intercept=intercept)
        assert_allclose(model.stderr[k], alone.stderr, rtol=1e-11)


@pytest.mark.parametrize("ridge", [1e-9, 3.0])
def test_ridge_on_dependent_and_constant_columns(rng, ridge):
    X = np.c_[np.eye(3)[np.arange(30) % 3], rng.normal(size=30), np.full(30, 0.1)]
    y = rng.normal(size=30)
    assert correct_digits(steepest.fit(X, y, ridge=ridge), X, y, ridge=ridge) >= 13


def test_ridge_on_a_polynomial_acts_on_the_users_coefficients(rng):
    x, y = rng.integers(20, 60, 40).astype(float), rng.normal(size=40)
    model = steepest.fit(x, y, degree=3, ridge=50)
    assert correct_digits(model, x[:, None] ** [1, 2, 3], y, ridge=50) >= 12


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("ridge", [0, 0.5])
@pytest.mark.parametrize("kind", ["plain", "repeated rows", "graded", "weighted", "timestamps"])
def test_the_dual(rng, kind, ridge, intercept):
    X, y, weights = rng.normal(size=(8, 14)) + 2, rng.normal(size=8), None
    if kind == "repeated rows":
        X[5:] = X[:3]
    elif kind == "graded":
        X *= np.geomspace(1e12, 1e-6, 14)
    elif kind == "weighted":
        weights = rng.random(8) * (np.arange(8) != 2)
    elif kind == "timestamps":
        X[:, 0] += 1.7e9
    model = steepest.fit(X, y, ridge=ridge, weights=weights, intercept=intercept)
    assert model.solver == "dual"
    # The minimum-norm answer is the limit of a vanishing ridge.
    expected = exact_fit(X, y, intercept, ridge or 1e-60, weights)[intercept:]
    assert np.linalg.norm(model.coef - expected) <= 1e-11 * np.linalg.norm(expected)


@pytest.mark.filterwarnings("ignore::steepest.RankWarning")
@pytest.mark.parametrize("gap", [0, 1e-6])
def test_the_dual_tells_dependent_rows_from_close_ones(rng, gap):
    X, y = rng.integers(-9, 10, (9, 15)).astype(float), rng.normal(size=9)
    X[6:] = X[:3] + X[3:6] - X[5] + gap * rng.normal(size=(3, 15))
    model = steepest.fit(X, y)
    assert model.rank == np.linalg.matrix_rank(X - X.mean(axis=0))
    expected = exact_fit(X, y, True, 1e-60, None)[1:]
    assert np.linalg.norm(model.coef - expected) <= (1e-7 if gap else 1e-13) * np.linalg.norm(
        expected
    )


def test_many_dependent_columns_match_the_pseudoinverse(rng):
    X = rng.normal(size=(400, 60)) @ rng.normal(size=(60, 150)) * rng.uniform(0.1, 10, 150)
    y = rng.normal(size=400)
    model = steepest.fit(X, y)
    assert model.rank == 60
    expected = np.linalg.pinv(X - X.mean(axis=0), 1e-10) @ (y - y.mean())
    assert_allclose(model.coef, expected, atol=1e-12 * np.abs(expected).max())


def test_near_dependence_is_kept_and_named(rng):
    a, b, y = rng.normal(size=(3, 50))
    with pytest.warns(steepest.RankWarning, match="'x0', 'x2' nearly depend"):
        assert steepest.fit(np.c_[a, y**2, a + 1e-9 * b], y).rank == 3


def test_a_fit_too_large_for_memory_points_to_cg():
    X = np.broadcast_to(1.0, (2_000_000, 1_000_000))
    for matrix in X, X.T:
        with pytest.raises(MemoryError, match="method='cg'"):
            steepest.fit(matrix, matrix[:, 0])


@pytest.mark.parametrize("degree", [1, 2])
def test_the_minimum_norm_never_spoils_the_fit(rng, degree):
    a, b, noise = rng.normal(size=(3, 200))
    X = np.c_[a + 1e4, 1e-6 * b, 3 * a + 0.1 * b + 7].astype("f4")
    y = a + 50 * b + noise
    model = steepest.fit(X, y, degree=degree)
    assert model.rank == (2 if degree == 1 else 5)
    assert np.linalg.norm(y - model.predict(X)) < 1.05 * np.linalg.norm(noise)


@pytest.mark.parametrize("size", [1e-250, 1e250])
def test_only_the_ratios_of_weights_matter(rng, size):
    X, y, weights = conditioned(rng, 30, 3, 1e7) + 5, rng.normal(size=30), rng.random(30)
    model = steepest.fit(X, y, weights=weights * size)
    assert correct_digits(model, X, y, weights=weights * size) >= 14.5
    assert_allclose(model.stderr, steepest.fit(X, y, weights=weights).stderr, rtol=1e-7)


def test_a_stream_keeps_a_coefficient_that_the_ridge_all_but_removes(rng):
    X, y = rng.normal(size=(30, 3)) * [1, 1e-9, 1e3], rng.normal(size=30)
    model = steepest.Accumulator().update(X, y).fit(ridge=10)
    assert correct_digits(model, X, y, ridge=10) >= 12


def test_very_many_targets_need_no_matrix_of_their_own_square(rng, monkeypatch):
    monkeypatch.setattr("steepest._solvers.algebra.memory", lambda: 5e6)
    X, Y = rng.normal(size=(20, 3)), rng.normal(size=(20, 1000))
    model = steepest.fit(X, Y)
    for k in 0, 256, 999:
        alone = steepest.fit(X, Y[:, k])
        for figure in "coef", "intercept", "stderr", "r2":
            assert_allclose(getattr(model, figure)[k], getattr(alone, figure), rtol=1e-13)


@pytest.mark.parametrize("rows", [2, 30])
def test_coefficients_beyond_the_range_are_an_error(rng, rows):
    with pytest.raises(OverflowError, match="too large"):
        steepest.fit(rng.normal(size=(rows, 3)) * 1e-200, rng.normal(size=rows) * 1e200)
