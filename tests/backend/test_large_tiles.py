"""Shapes that are large enough for rows to be prefetched in order, or columns cut into slabs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from steepest._backend import View
from steepest._backend import backend as passes


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize(("rows", "cols"), [(60_003, 5), (8_001, 37), (1_205, 257)])
def test_products_with_long_tiles_of_rows(backend, rng, rows, cols, dtype):
    # Small integers make every sum exact. The slice leaves a gap after each row.
    X = rng.integers(-9, 10, (rows, cols + 1)).astype(dtype)[:, :cols]
    y, weights = rng.integers(1, 10, (2, rows)).astype(float)
    w, shift = rng.integers(-9, 10, (2, cols)).astype(float)
    view, r = View.of(X), (X - shift) @ w + 2 - y
    gradient, cost = passes().gradient(view, y, w, 2.0, weights, shift)
    assert_allclose(gradient, np.append(weights * r @ (X - shift), weights @ r) / rows, 1e-15)
    assert_allclose(cost, weights @ r**2 / (2 * rows), 1e-15)
    assert passes().cost(view, y, w, 2.0, weights, shift) == cost
    assert_array_equal(passes().predict(view, w[None], np.array([2.0]), shift)[0][:, 0], r + y)
    assert_array_equal(passes().rmatvec(view, y, shift), y @ (X - shift))


@pytest.mark.parametrize("order", "CF")
def test_statistics_of_slabs_that_cross_parts(backend, rng, order):
    parts = [
        np.array(100 * rng.normal(size=(29, cols)) + 900, dtype, order=order)
        for cols, dtype in [(300, "f8"), (1, "i8"), (211, "f4"), (530, "f8")]
    ]
    X, weights = np.hstack(parts), rng.random(29)
    total, mean, variance, low, high = passes().statistics(View.of(*parts), weights, False)
    assert_allclose(total, weights.sum(), 1e-14)
    assert_allclose(mean, np.average(X, 0, weights), 1e-14)
    assert_allclose(variance, np.average((X - mean) ** 2, 0, weights), 1e-13)
    assert_array_equal([low, high], [X.min(axis=0), X.max(axis=0)])
