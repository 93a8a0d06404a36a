"""A view that skips rows gives what a copy of the others gives, and never reads the skipped."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from steepest._backend import Expansion, View
from steepest._backend import backend as passes
from steepest._backend.skipping import skipping, skips_of

pytestmark = pytest.mark.usefixtures("backend")

LAYOUTS = {
    "rows": lambda X: [X],
    "columns": lambda X: [np.asfortranarray(X)],
    "float32 rows": lambda X: [X.astype("f4")],
    "float32 columns": lambda X: [np.asfortranarray(X, "f4")],
    "backwards": lambda X: [X[:, ::-2]],
    "parts": lambda X: [X[:, 0] > 0, np.nan_to_num(X[:, 1]).astype("i4"), X[:, 2], X],
}
PATTERNS = {
    "few": lambda rng, m: rng.random(m) < 0.02,
    "many": lambda rng, m: rng.random(m) < 0.4,
    "ends": lambda rng, m: abs(np.arange(m) - m / 2) > 0.4 * m,
    "middle": lambda rng, m: abs(np.arange(m) - m / 2) < 0.2 * m,
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("shape", [(9000, 3), (2500, 27), (400, 270)])
def test_passes_read_only_the_rows_kept(rng, layout, pattern, shape):
    values, dropped = rng.normal(1, 9, shape), PATTERNS[pattern](rng, shape[0])
    values[dropped] = np.nan
    whole = View.of(*LAYOUTS[layout](values))
    skipped, copied = skipping(whole, skips_of(np.flatnonzero(dropped))), whole.take_rows(~dropped)
    m, n = copied.rows, copied.cols
    w, y, weights = rng.normal(size=(1, n)), rng.normal(size=m), rng.random(m)
    terms = Expansion(n, [((0, 1),), ((0, 1), (1, 2))])

    def results(X):
        yield X.block(slice(7, m - 3))
        yield X.block(slice(None, None, -50))
        yield X.take_columns(1, 3).take_rows(np.array([0, -1, 9, 9])).block()
        yield passes().predict(X, w, np.ones(1))[0]
        yield passes().predict(X.take_rows(slice(5, m // 2)), w, np.ones(1))[0]
        yield from passes().statistics(X, weights, False)
        yield from passes().cross_products(X, y, weights)[3:]
        yield from passes().cross_products(X.of_same_parts(2, terms), y, None)[3:]
        yield from passes().gradient(X, y, w[0], 1.0, weights)

    for ours, expected in zip(results(skipped), results(copied), strict=True):
        assert_allclose(ours, expected, 0, 1e-11 * np.abs(expected).max())
    for ours, expected in zip(skipped.parts, copied.parts, strict=True):
        assert_array_equal(ours, expected, strict=True)


@pytest.mark.parametrize("rows", [0, 1, 13, 40_000])
@pytest.mark.parametrize("decades", [0, 1, 308])
def test_weights_are_tallied(rng, rows, decades):
    weights = 10 ** rng.uniform(-decades, decades, rows) * (rng.random(rows) < 0.9)
    weights[5:7] = 5e-324
    heaviest, count, logs = passes().tally_weights(weights)
    assert (heaviest, count) == (weights.max(initial=0), np.count_nonzero(weights))
    assert logs == pytest.approx(math.fsum(np.log(weights[weights > 0])), rel=1e-12)


@pytest.mark.parametrize("bad", [-5e-324, np.nan, np.inf, -np.inf])
def test_a_bad_weight_gives_no_tally(bad):
    for row in 0, 1500, 3002:
        weights = np.ones(3003)
        weights[row] = bad
        assert passes().tally_weights(weights) is None
    assert passes().tally_weights(np.array([1, -0.0])) == (1, 1, 0)
