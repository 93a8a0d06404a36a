"""Predictions from sparse matrices that are not sorted into rows."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from steepest import fit
from steepest.sklearn import Ridge

pytestmark = pytest.mark.usefixtures("backend")


def unsorted(X):
    """Each row runs backwards, and each number is stored as two halves."""
    m, n = X.shape
    halves = np.tile(X[:, ::-1] / 2, 2).ravel()
    return sp.csr_array((halves, np.tile(np.arange(n)[::-1], 2 * m), 2 * n * np.arange(m + 1)))


@pytest.mark.parametrize("targets", [(), (3,)])
@pytest.mark.parametrize("store", [sp.csc_array, sp.csc_matrix, unsorted])
@pytest.mark.parametrize("fitter", [fit, lambda X, y: Ridge().fit(X, y)])
def test_the_order_of_storage_changes_nothing(rng, fitter, store, targets):
    X = rng.normal(size=(20, 4))
    model, stored = fitter(X, rng.normal(size=(20, *targets))), store(X)
    indices = stored.indices.copy()
    predicted = model.predict(stored)
    assert predicted.shape == (20, *targets) and predicted.dtype == float
    assert_allclose(predicted, model.predict(X), atol=1e-14)
    assert_array_equal(stored.indices, indices)

    with pytest.raises(ValueError, match=r"3 (columns|features)"):
        model.predict(store(X[:, :3]))
    X[7, 2] = np.inf
    with pytest.raises(ValueError, match="row 7, column 2"):
        model.predict(store(X))


def test_an_index_outside_the_matrix_is_refused(rng):
    X = rng.normal(size=(20, 4))
    stored = unsorted(X)
    stored.indices[5] = 4
    with pytest.raises(ValueError, match="4"):
        fit(X, X[:, 0]).predict(stored)
