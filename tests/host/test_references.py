"""The extension keeps the counts of the constants, which Python 3.11 frees when they reach zero."""

import sys

import numpy as np
import pytest
import scipy.sparse

import steepest

CALLS = 200


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="the constants are immortal")
@pytest.mark.usefixtures("backend")
def test_no_call_takes_a_reference_from_a_constant():
    X = scipy.sparse.random(300, 20, 0.1, "csr", np.float32, random_state=0)
    y = np.arange(300.0)

    def counts_after(calls):
        for _ in range(calls):
            steepest.fit(X, y, ridge=1, method="cg")
        return np.array([sys.getrefcount(constant) for constant in (None, True, False)])

    before = counts_after(1)
    assert (before - counts_after(CALLS) < CALLS / 2).all()
