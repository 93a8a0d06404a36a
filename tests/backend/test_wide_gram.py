"""The cross-products of wide data, whose tiles the threads share."""

import numpy as np
import pytest

import steepest
from steepest._backend import View, backend
from tests.backend.test_contract import AVAILABLE, LAYOUTS, close


def both_passes(view, Y, weights):
    _, shift, offset, cross, corner = backend().cross_products(view, Y, weights)
    rng = np.random.default_rng(1)
    order, T = rng.permutation(len(shift)), np.triu(rng.normal(size=(len(shift), len(shift))))
    transformed = backend().transformed_cross_products(view, Y, weights, shift, offset, order, T)
    return shift + offset, cross, transformed, corner


def expect_numpys_values(found, view, Y, weights):
    with steepest.config(backend="numpy"):
        for ours, expected in zip(found, both_passes(view, Y, weights), strict=True):
            close(ours, expected, tolerance=1e-13)


@pytest.mark.parametrize("isa", AVAILABLE)
@pytest.mark.parametrize(
    ("layout", "m", "n"), [*((name, 1301, 283) for name in LAYOUTS), ("C", 17_001, 256)]
)
def test_any_view_on_any_threads(rng, isa, layout, m, n):
    view, Y = LAYOUTS[layout](rng.normal(size=(m, n)) + 2), rng.normal(size=(m, 3))
    weights = rng.random(m) * (np.arange(m) % 5 != 1)
    results = []
    for threads in 1, 2, 64:
        with steepest.config(backend="native", isa=isa, threads=threads):
            results.append(both_passes(view, Y, weights))
    for one, two, many in zip(*results, strict=True):
        assert one.tobytes() == two.tobytes() == many.tobytes()
    expect_numpys_values(results[0], view, Y, weights)


@pytest.mark.parametrize("isa", AVAILABLE)
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("layout", "m", "n", "k"),
    [
        *((name, 277, 13, 251) for name in LAYOUTS),
        ("C", 35, 2, 1601),
        ("F", 2100, 9, 9),
        ("C", 523, 261, 101),
    ],
)
def test_many_targets_on_any_threads(rng, isa, order, layout, m, n, k):
    view = LAYOUTS[layout](rng.normal(size=(m, n)) + 2)
    Y = np.array(rng.normal(size=(m, k)) + 3, np.float32 if n == 2 else float, order=order)
    weights = rng.random(m) * (np.arange(m) % 5 != 1)
    theta, shift = rng.normal(size=(k, n + 1)), rng.normal(size=n + k)

    def passes(**settings):
        with steepest.config(**settings):
            _, start, offset, cross, corner = backend().cross_products(view, Y, weights)
            residuals = backend().residual_products(view, Y, weights, shift, theta)
            values, _ = backend().predict(view, theta[:, :n].copy(), shift[n:], shift[:n])
        return start + offset, cross, corner, residuals[:-1], residuals[-1], values

    results = [passes(backend="native", isa=isa, threads=threads) for threads in (1, 2, 64)]
    for one, two, many, expected in zip(*results, passes(backend="numpy"), strict=True):
        assert one.tobytes() == two.tobytes() == many.tobytes()
        close(one, expected, tolerance=1e-13)


def test_many_targets_skip_a_weightless_row_but_report_a_gap(rng, backend):
    X, Y, weights = rng.normal(size=(300, 12)), rng.normal(size=(300, 400)), np.ones(300)
    Y += 1e3 * X @ rng.normal(size=(12, 400))
    expected = steepest.fit(X[1:], Y[1:])
    X[0], Y[0], weights[0] = 1e308, -1e308, 0
    close(steepest.fit(X, Y, weights=weights).coef, expected.coef, tolerance=1e-13)
    X[0, 5] = np.inf
    with pytest.raises(ValueError, match="row 0"):
        expected.predict(X)


@pytest.mark.parametrize("order", "CF")
def test_a_weightless_row_that_overflows_adds_nothing(rng, order):
    X, y, weights = (
        np.array(rng.normal(size=(600, 300)), order=order),
        rng.random(600),
        np.ones(600),
    )
    X[:, 0] = -1e308
    X[300, 0], weights[300] = 1e308, 0
    with steepest.config(backend="native"):
        _, cross, transformed, _ = both_passes(View.of(X), y, weights)
    X[:, 0] = 0
    with steepest.config(backend="numpy"):
        _, *expected = both_passes(View.of(X), y, weights)
    close(cross, expected[0], tolerance=1e-13)
    close(transformed, expected[1], tolerance=1e-13)


def test_a_first_shift_far_from_the_mean_is_replaced(rng):
    X, y, weights = rng.normal(size=(600, 300)), rng.normal(size=600), np.full(600, 1e-30)
    X[10:] += 1e9
    weights[:10] = 1
    with steepest.config(backend="native"):
        cross = backend().cross_products(View.of(X), y, weights)[3]
    close(cross, 10 * np.cov(np.column_stack([X, y])[:10].T, bias=True)[:-1], tolerance=1e-9)


def test_a_wide_polynomial(rng):
    X = rng.normal(size=(1500, 23))
    model = steepest.fit(X, 2 + X[:, 0] * X[:, 22], degree=2)
    close(model.predict(X[::-1] * 2), 2 + 4 * X[::-1, 0] * X[::-1, 22], tolerance=1e-13)
