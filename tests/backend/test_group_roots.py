"""The roots of groups of rows, against cross-products in extended precision."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from steepest._backend import View, backend
from steepest._backend.reference.groups import GroupRuns

pytestmark = pytest.mark.usefixtures("backend")

LENGTHS = np.array([1, 2, 700, 3, 4, 5, 6, 40, 256, 257, 1, 13, 9000, 7])


@pytest.mark.parametrize("centred", [True, False])
@pytest.mark.parametrize("layout", ["C", "F"])
@pytest.mark.parametrize(("n", "k", "weighted"), [(0, 1, False), (3, 1, False), (12, 3, True)])
def test_roots_have_the_cross_products_of_their_rows(n, k, weighted, layout, centred):
    rng, m = np.random.default_rng(n), LENGTHS.sum()
    Z = np.asarray(rng.normal(size=(m, n + k)) + 1e6 * centred, order=layout)
    Z[:, 1:2] = 0.1
    weights = rng.uniform(0.1, 2, m) if weighted else None
    groups = GroupRuns(np.append(0, LENGTHS.cumsum()), rng.permutation(m))
    found = backend().group_roots(View.of(Z[:, :n]), Z[:, n:], weights, groups, centred)
    bounds, root, root_weights, shift, offset = found
    assert_array_equal(np.diff(bounds), np.minimum(LENGTHS - centred, n + 1))
    for i, rows in enumerate(np.split(groups.order, groups.bounds[1:-1])):
        z, w = Z[rows].astype(np.longdouble), weights[rows] if weighted else np.ones(len(rows))
        own = root[bounds[i] : bounds[i + 1]]
        if centred:
            z -= shift[i]
            mean = w @ z / w.sum()
            z -= mean
            assert_allclose(offset[i], mean.astype(float), atol=1e-14)
            assert_allclose(root_weights[i] ** 2, w.sum(), rtol=1e-13)
            assert not own[:, 1:2].any()
        cross = ((z.T * w) @ z).astype(float)
        assert_allclose(own[:, :n].T @ own, cross[:n], atol=2e-14 * cross.max(), rtol=0)
        assert_allclose(np.square(own).sum(axis=0), cross.diagonal(), rtol=1e-13)
