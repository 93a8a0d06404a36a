"""The pass that evaluates piecewise polynomials, against numpy's polynomials."""

import numpy as np
import pytest

from steepest._backend import backend as passes


@pytest.mark.parametrize("rows", [0, 7, 70_001])
@pytest.mark.parametrize(("count", "powers"), [(2, 2), (5, 4), (16, 6)])
def test_evaluate_pieces(backend, rng, rows, count, powers):
    points = np.sort(rng.normal(size=count))
    columns = np.array([rng.permutation(6)[:3] for _ in range(count + 1)], np.int32)
    coefficients = rng.uniform(size=(count + 1, 3, powers))
    x = np.where(
        rng.random(2 * rows) < 0.2, rng.choice(points, 2 * rows), rng.normal(size=2 * rows)
    )
    x = x[::2]
    expected = np.zeros((6, rows))
    for k in range(count + 1):
        (inside,) = np.nonzero((points[:, None] <= x).sum(axis=0) == k)
        u = (x[inside] - points[max(k - 1, 0)]) / np.ptp(points)
        values = np.polynomial.polynomial.polyval(u, coefficients[k].T)
        expected[np.ix_(columns[k], inside)] = values
    x[:3] = expected[:, :3] = [np.nan, np.inf, -np.inf][:rows]
    found = passes().evaluate_pieces(x, points, columns, coefficients, 6)
    np.testing.assert_allclose(found, expected, rtol=1e-13, atol=1e-15)
