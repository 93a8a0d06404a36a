"""The roots of groups of rows, against cross-products in extended precision."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from steepest._backend import View, backend
from steepest._backend.reference.group_roots import GroupRoots
from steepest._backend.reference.groups import GroupRuns
from tests.wide import Wide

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
    check_roots(found, Z, n, weights, groups, centred)


@pytest.mark.parametrize(("n", "k"), [(0, 1), (1, 1), (3, 1), (12, 3)])
def test_merged_roots_have_the_cross_products_of_all_the_rows(n, k):
    rng = np.random.default_rng(n)
    lengths = np.append(LENGTHS, rng.integers(1, 30, 60))
    keys = np.arange(len(lengths)).repeat(lengths)
    Z, weights = rng.normal(size=(len(keys), n + k)) + 1e6, rng.uniform(0.1, 2, len(keys))
    Z[:, 1:2] = 0.1
    is_first, sides = rng.random(len(keys)) < rng.uniform(-0.2, 1.2, len(lengths))[keys], []
    for rows in np.flatnonzero(is_first), np.flatnonzero(~is_first):
        present, starts = np.unique(keys[rows], return_index=True)
        groups = GroupRuns(np.append(starts, len(rows)), rows)
        found = backend().group_roots(View.of(Z[:, :n]), Z[:, n:], weights, groups, True)
        places = np.full(len(lengths), -1)
        places[present] = np.arange(len(present))
        sides += GroupRoots(*found), places
    groups = GroupRuns(np.append(0, lengths.cumsum()), np.arange(len(keys)))
    check_roots(backend().merge_roots(n, *sides), Z, n, weights, groups, centred=True)


def check_roots(found, Z, n, weights, groups, centred):
    (bounds, root, root_weights, shift, offset), weighted = found, weights is not None
    assert_array_equal(np.diff(bounds), np.minimum(np.diff(groups.bounds) - centred, n + 1))
    for i, rows in enumerate(np.split(groups.order, groups.bounds[1:-1])):
        z, w = Wide(Z[rows]), weights[rows] if weighted else np.ones(len(rows))
        own = root[bounds[i] : bounds[i + 1]]
        if centred:
            z -= shift[i]
            mean = (z.T * w).sum() / Wide(w).sum()
            z -= mean
            assert_allclose(offset[i], mean.high, atol=1e-14)
            assert_allclose(root_weights[i] ** 2, w.sum(), rtol=1e-13)
            assert not own[:, 1:2].any()
        cross = ((z.T * w) @ z).high
        assert_allclose(own[:, :n].T @ own, cross[:n], atol=2e-14 * cross.max(), rtol=0)
        assert_allclose(np.square(own).sum(axis=0), cross.diagonal(), rtol=1e-13)
