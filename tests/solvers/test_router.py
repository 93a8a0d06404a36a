"""Every interface reaches the same solver, and gets the same answer from it."""

import tracemalloc
import warnings
from fractions import Fraction
from itertools import combinations_with_replacement

import numpy as np
import pytest
from numpy.testing import assert_allclose

import steepest
from steepest.sklearn import (
    GradientDescentRegressor,
    IncrementalLinearRegression,
    LinearRegression,
    Ridge,
    RidgeCV,
)

pytestmark = pytest.mark.usefixtures("backend")


def streamed(X, y, weights=None, size=50, ridge=0.0, **settings):
    stream = steepest.Accumulator(**settings)
    for rows in (slice(i, i + size) for i in range(0, len(y), size)):
        stream.update(X[rows], y[rows], None if weights is None else weights[rows])
    return stream.fit(ridge=ridge)


WEIGHTED = {
    "fit": lambda X, y, w, ridge: steepest.fit(X, y, weights=w, ridge=ridge).coef,
    "cg": lambda X, y, w, ridge: steepest.fit(X, y, weights=w, ridge=ridge, method="cg").coef,
    "stream": lambda X, y, w, ridge: streamed(X, y, w, 1000, ridge).coef,
    "Ridge": lambda X, y, w, ridge: Ridge(ridge).fit(X, y, w).coef_,
    "RidgeCV": lambda X, y, w, ridge: RidgeCV([ridge]).fit(X, y, w).coef_,
    "descent": lambda X, y, w, ridge: GradientDescentRegressor(alpha=ridge).fit(X, y, w).coef_,
    "partial": lambda X, y, w, ridge: IncrementalLinearRegression(ridge).fit(X, y, w).coef_,
}


@pytest.mark.parametrize("scale", [1e305, 1e-305])
@pytest.mark.parametrize("route", WEIGHTED)
def test_weights_of_any_size(route, scale, rng):
    X, weights = rng.normal(size=(3000, 3)), rng.uniform(0.1, 1, 3000)
    y, weights[1000:2000] = X @ [1, 2, 3] + rng.normal(size=3000), weights[1000:2000] * 8
    expected = steepest.fit(X, y, weights=weights, ridge=90).coef
    assert_allclose(WEIGHTED[route](X, y, weights * scale, 90 * scale), expected, rtol=1e-10)


@pytest.mark.parametrize("route", [steepest.fit, streamed])
def test_statistics_where_the_sum_of_the_weights_overflows(route, rng, tmp_path):
    X, y, weights = rng.normal(size=(900, 2)) + 5, rng.normal(size=900), rng.uniform(0.1, 1, 900)
    plain = steepest.fit(X, y, weights=weights, degree=2)
    route(X, y, weights=weights * 1e306, degree=2).save(tmp_path / "model")
    huge = steepest.load(tmp_path / "model")

    def figures(model, scale):
        w = weights * scale
        bounds = model.predict_interval(X[:2], weights=w[:2])
        robust = model.robust(X, y, weights=w).stderr
        sigma = model.sigma / scale**0.5
        return np.r_[model.stderr, model.r2, model.score(X, y, w), sigma, *bounds, robust]

    assert_allclose(figures(huge, 1e306), figures(plain, 1), rtol=1e-9)


@pytest.mark.parametrize("shape", [(40, 3), (4, 9)], ids=str)
def test_singular_values_under_extreme_weights(shape, rng):
    X, y, weights = rng.normal(size=shape), rng.normal(size=shape[0]), rng.random(shape[0])
    plain, huge = (LinearRegression().fit(X, y, weights * s) for s in (1, 1e304))
    assert_allclose(huge.coef_, plain.coef_, rtol=1e-10)
    assert_allclose(huge.singular_[:3], plain.singular_[:3] * 1e152, rtol=1e-10)


@pytest.mark.parametrize("make", [LinearRegression, IncrementalLinearRegression])
class TestDirectionsThatTheFitNeeds:
    def test_a_cubic_in_years(self, make):
        t = np.arange(2000.0, 2021)
        X, y = t[:, None] ** [1, 2, 3], (t - 2010) ** 3
        model = make().fit(X, y)
        assert model.rank_ == 3
        assert_allclose(model.coef_, [3 * 2010**2, -3 * 2010, 1], rtol=1e-8)

    def test_the_labs_thirteen_powers(self, make):
        x = np.arange(20.0)
        assert make().fit(x[:, None] ** np.arange(1, 14), np.cos(x / 2)).rank_ == 13

    def test_a_needed_direction_beside_a_rounded_copy(self, make, rng):
        t, a = np.repeat(np.arange(2000.0, 2021), 10), rng.normal(size=210)
        X = np.c_[a, t[:, None] ** [1, 2, 3], a.astype("f4")]
        y = (t - 2010) ** 3 + 200 * a + rng.normal(size=210)
        with pytest.warns(steepest.RankWarning, match="4 of 5"):
            model = make().fit(X, y)
        assert_allclose(model.coef_[[0, 3, 4]], [100, 1, 100], rtol=1e-2)

    def test_a_larger_tol_is_taken_at_its_word(self, make):
        t = np.arange(2000.0, 2021)
        with pytest.warns(steepest.RankWarning):
            assert make(tol=1e-4).fit(t[:, None] ** [1, 2, 3], (t - 2010) ** 3).rank_ == 2


def test_needed_directions_with_more_features_than_rows():
    x = np.linspace(1, 2, 16)
    X, y = x[:, None] ** np.linspace(0.5, 4, 30), np.cos(5 * x)
    with warnings.catch_warnings(action="ignore", category=steepest.RankWarning):
        cut, default = (LinearRegression(tol=tol).fit(X, y) for tol in (1.1e-6, 1e-6))
    assert 1 - default.score(X, y) < 1e-3 * (1 - cut.score(X, y))


def ridge_fitted_values(X, y, degree, ridge):
    """In rational arithmetic, from the normal equation."""
    columns = [np.array([Fraction(v) for v in column]) for column in X.T.tolist()]
    powers = (combinations_with_replacement(columns, d) for d in range(1, degree + 1))
    Z = np.array([np.prod(term, axis=0) for terms in powers for term in terms]).T
    target = np.array([Fraction(v) for v in y.tolist()])
    Z -= Z.sum(axis=0) / len(Z)
    system = np.c_[Z.T @ Z + Fraction(ridge) * np.eye(Z.shape[1], dtype=int), Z.T @ target]
    for j in range(len(system)):
        pivot = system[j] / system[j, j]
        system -= np.outer(system[:, j], pivot)
        system[j] = pivot
    return (Z @ system[:, -1] + target.sum() / len(Z)).astype(float)


@pytest.mark.parametrize("route", [steepest.fit, streamed])
@pytest.mark.parametrize("ridge", [1e-8, 1.0, 1e4])
@pytest.mark.parametrize(
    ("centre", "spread", "degree"),
    [([2010], 6, 3), ([2010], 6, 6), ([-122.25, 37.5], 2**-6, 3), ([2010, 5e5], 8, 3)],
)
def test_a_ridge_on_powers_of_offset_columns(route, ridge, centre, spread, degree, rng):
    S = rng.normal(size=(30, len(centre))).round(2)
    X = np.round((centre + spread * S) * 4096) / 4096
    y = S.sum(axis=1) + S[:, 0] ** 2 + rng.normal(size=30) / 10
    model = route(X, y, degree=degree, ridge=ridge)
    assert model.rank == len(model.coef)
    assert_allclose(model.predict(X), ridge_fitted_values(X, y, degree, ridge), atol=1e-8)
    assert model.r2 == pytest.approx(model.score(X, y), abs=1e-8)


@pytest.mark.parametrize("route", [steepest.fit, streamed])
def test_a_ridge_beyond_float64_is_refused(route, rng):
    S = rng.normal(size=(30, 2))
    with pytest.raises(ValueError, match="Centre the columns"):
        route(1.7e9 + 1e-3 * S, S.sum(axis=1) + S[:, 0] ** 2, degree=6, ridge=1e-8)


@pytest.mark.parametrize("noise", [1, 1e-9])
def test_a_stream_of_many_targets_holds_no_square_of_them(noise, rng):
    X, slopes = rng.normal(size=(200, 4)), rng.normal(size=(4, 3000))
    Y = X @ slopes + noise * rng.normal(size=(200, 3000))
    tracemalloc.start()
    model = streamed(X, Y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 3000**2 / 10
    expected, squares, *_ = np.linalg.lstsq(np.c_[X, np.ones(200)], Y, rcond=None)
    assert_allclose(model.coef, expected[:4].T, atol=1e-12)
    assert_allclose(model.sigma, np.sqrt(squares / 195), rtol=1e-5)
