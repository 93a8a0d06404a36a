"""The pass by codes, on numbers whose sums are exact."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import steepest
from steepest import _backend
from steepest._backend import View
from steepest._backend.reference.grouped import Preconditioner

LAYOUTS = {
    "rows": View.of,
    "columns": lambda X: View.of(np.asfortranarray(X)),
    "float32": lambda X: View.of(X.astype(np.float32)),
    "strided": lambda X: View.of(np.repeat(X, 2, axis=0)[::2]),
    "parts": lambda X: View.of(X[:, 0].astype(np.int32), *X.T[1:].copy()),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("transformed", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "shape", [(1, 1, 1, 2), (3001, 4, 1, 5), (1501, 33, 1, 3), (900, 7, 9, 40)]
)
def test_the_products_are_exact(backend, rng, shape, weighted, transformed, layout):
    m, n, k, count = shape
    p = n + k
    Z = rng.integers(-9, 9, (m, p)).astype(float)
    weights = rng.choice([0, 0.25, 4], m) if weighted else np.ones(m)
    codes = rng.integers(-1, count + 1, m, dtype=np.int32)
    shifts, offsets = rng.integers(-3, 3, (2, count, p)).astype(float)
    orders = rng.permuted(np.tile(np.arange(p), (count, 1)), axis=1)
    triangles = np.triu(rng.integers(-2, 3, (count, p, p))).astype(float)
    Z[codes < 0, 1:] = np.nan

    products, tallies = _backend.backend().grouped_products(
        LAYOUTS[layout](Z[:, :n].copy()),
        Z[:, n:],
        weights if weighted else None,
        codes,
        shifts,
        Preconditioner(offsets, orders, triangles) if transformed else None,
    )
    for c in range(count):
        z, w = Z[codes == c] - shifts[c], weights[codes == c]
        if transformed:
            z = (z - offsets[c])[:, orders[c]] @ triangles[c]
        z = np.column_stack([z, np.ones(len(z))])
        assert_array_equal(products[c], (z.T * w) @ z)
        expected = np.count_nonzero(w), np.log(w[w > 0]).sum(), w.max(initial=0)
        assert_allclose(tallies[c], expected, rtol=1e-13, atol=1e-12)


@pytest.mark.parametrize("n", [3, 30])
def test_threads_change_no_bit(rng, n):
    X, y, weights = rng.normal(size=(60_000, n)), rng.normal(size=60_000), rng.random(60_000)
    arguments = View.of(X), y, weights, rng.integers(0, 5, len(y), np.int32), np.zeros((5, n + 1))
    found = []
    for threads in (1, 2, 7, 64):
        with steepest.config(backend="native", threads=threads):
            found.append(np.concatenate(_backend.backend().grouped_products(*arguments), None))
    assert all(np.array_equal(each, found[0]) for each in found)
