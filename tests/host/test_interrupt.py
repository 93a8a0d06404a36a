"""Ctrl-C cuts each long call short, and the library works afterwards.

Each call would outlast the test by far, so its KeyboardInterrupt cannot have waited for the end.
tools/interrupts.py measures how soon it comes.
"""

import signal
import threading
from functools import partial

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import steepest
from steepest._backend import View, backend
from tests.host.child import run


def endless_calls():
    rng = np.random.default_rng(0)
    m, n = 10**13, 6
    w, ones = np.ones(n), np.ones(n + 1)
    X, y = np.broadcast_to(np.arange(1.0, n + 1), (m, n)), np.broadcast_to(1.0, m)
    wide = np.broadcast_to(rng.normal(size=10**4), (10**8, 10**4))
    small, target = rng.normal(size=(50, n)), rng.normal(size=50)
    descend = partial(steepest.gradient_descent, num_iters=10**13, alpha=1e-12, verbose=False)
    view, one_row = View.of(X), as_strided(np.empty(n), (m, n), (0, 8))
    return {
        "compute_cost": partial(steepest.compute_cost, X, y, w, 0),
        "compute_gradient": partial(steepest.compute_gradient, X, y, w, 0),
        "gradient_step": partial(steepest.gradient_step, X, y, w, 0, 0.1),
        "gradient_descent, many rows": partial(descend, X, y, w, 0),
        "gradient_descent, many steps": partial(descend, small, target, w, 0),
        "predict": partial(steepest.predict, wide, wide[0], 0),
        "fit": partial(steepest.fit, X, y),
        "fit, polynomial": partial(steepest.fit, X, y, degree=2),
        "fit, cg": partial(steepest.fit, X, y, method="cg"),
        "fit, descent": partial(
            steepest.fit, small, target, method="descent", learning_rate=1e-12, max_iter=10**13
        ),
        "Accumulator": partial(steepest.Accumulator().update, X, y),
        # The passes that come second in a call, and those whose results would fill the memory.
        "statistics": partial(backend().statistics, view, None, False),
        "affine": partial(backend().affine, view, one_row, w, w),
        "compensated_gradient": partial(
            backend().compensated_gradient, view, y, None, ones[None], ones[None], w
        ),
        "transformed_cross_products": partial(
            backend().transformed_cross_products,
            *(view, y, None, ones, ones, np.arange(n + 1), np.eye(n + 1)),
        ),
    }


def interrupt_each_call():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    X = np.random.default_rng(1).normal(size=(30_000, 8))
    expected = steepest.fit(X[:, 1:], X[:, 0]).coef
    for name, call in endless_calls().items():
        print(name, flush=True)
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
            call()
        np.testing.assert_array_equal(steepest.fit(X[:, 1:], X[:, 0]).coef, expected)


@pytest.mark.parametrize(("name", "threads"), [("native", "1"), ("native", "3"), ("numpy", "1")])
def test_ctrl_c_stops_each_long_call(name, threads):
    code = "from tests.host.test_interrupt import *; interrupt_each_call()"
    said = run(code, STEEPEST_BACKEND=name, STEEPEST_NUM_THREADS=threads)
    assert said.splitlines() == list(endless_calls())
