"""Gradient descent and scaling in numpy, Numba and JAX."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bench import machine
from bench.case import Call, Peer, Yardstick
from bench.data import Problem
from bench.ours import STEPS, peer_steps

NUMBA_SERIAL_BELOW = 20_000  # elements of X: waking threads would cost more than it saves


def step(X: Any, y: Any, w: Any, b: Any, alpha: Any) -> Any:
    residual, m = X @ w + b - y, len(y)
    new_w = w - alpha / m * (residual @ X)
    return new_w, b - alpha / m * residual.sum(), residual @ residual / (2 * m)


def zscore(X: Any) -> Any:
    mu, sigma = X.mean(axis=0), X.std(axis=0)
    return (X - mu) / sigma, mu, sigma


def numpy_zscore(p: Problem) -> Call:
    """It gives a frame for a frame, as we do."""

    def run() -> Any:
        scaled, mu, sigma = zscore(np.asarray(p.X))
        if p.spec.container == "pandas":
            scaled = type(p.X)(scaled, p.X.index, p.X.columns, copy=False)
        elif p.spec.container == "polars":
            scaled = type(p.X)(scaled, p.X.columns, orient="row")
        return scaled, mu, sigma

    return Call(run)


def _descent(p: Problem, prepare: Callable[[int], Callable[[], Any]]) -> Call:
    """Time a loop that returns the cost before each pass: k steps' history takes k + 1."""
    passes = peer_steps(p.spec) + 1
    return Call(prepare(passes), lambda costs: (costs[1:],), scale=(STEPS + 1) / passes)


def numpy_descent(p: Problem) -> Call:
    def run(passes: int) -> list[float]:
        X, (w, b, alpha), costs = np.asarray(p.X), p.start, []
        for _ in range(passes):
            w, b, before = step(X, p.y, w, b, alpha)
            costs.append(before)
        return costs

    return _descent(p, lambda passes: partial(run, passes))


def gram_descent(p: Problem) -> Call:
    """The best few lines of numpy: one product for XᵀX, then every step on that."""

    def run() -> tuple[Any, ...]:
        X, (m, n) = np.asarray(p.X, np.float64), p.numbers.shape
        H = np.empty((n + 1, n + 1))
        H[:n, :n] = X.T @ X / m
        H[n, :n] = H[:n, n] = np.ones(m) @ X / m
        H[n, n] = 1
        c, yy = np.append(p.y @ X, p.y.sum()) / m, p.y @ p.y / m
        w, b, alpha = p.start
        theta, history = np.append(w, b), []
        gradient = H @ theta - c
        for _ in range(STEPS):
            theta = theta - alpha * gradient
            gradient = H @ theta - c
            history.append((theta @ (gradient - c) + yy) / 2)
        return (history,)

    return Call(run, lambda out: (out[0][: peer_steps(p.spec)],))


def _numba(p: Problem) -> Callable[[int], Any]:
    from bench.peers.numba_kernels import descend

    transposed = p.numbers.flags.f_contiguous
    threads = 1 if p.numbers.size < NUMBA_SERIAL_BELOW else machine.threads()

    def run(steps: int) -> Any:
        X = np.asarray(p.X)
        return descend(X.T if transposed else X, transposed, p.y, *p.start, steps, threads)

    run(0)  # compiles
    return run


def numba_step(p: Problem) -> Call:
    return Call(partial(_numba(p), 1))


def numba_descent(p: Problem) -> Call:
    run = _numba(p)
    return _descent(p, lambda passes: lambda: run(passes)[2])


def _jax(formula: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
    """Compile a formula in float64, with its arguments already on the device."""
    import jax

    jax.config.update("jax_enable_x64", True)
    on_device = jax.block_until_ready(jax.device_put(arguments))
    compiled = jax.jit(formula).lower(*on_device).compile()
    return lambda: jax.block_until_ready(compiled(*on_device))


def jax_zscore(p: Problem) -> Call:
    return Call(_jax(zscore, p.numbers))


def jax_descent(p: Problem) -> Call:
    from jax import lax

    def scan(passes: int, X: Any, y: Any, w: Any, b: Any) -> Any:
        def body(state: Any, _: None) -> Any:
            w, b, before = step(X, y, *state, p.start[2])
            return (w, b), before

        return lax.scan(body, (w, b), length=passes)[1]

    return _descent(p, lambda passes: _jax(partial(scan, passes), p.numbers, p.y, *p.start[:2]))


STEP = [
    Peer("numpy", lambda p: Call(lambda: step(np.asarray(p.X), p.y, *p.start))),
    Peer("Numba", numba_step, compiles=True),
    Yardstick("bare read", lambda p: machine.bare_read(p.numbers, p.y), compiles=True, within=1.2),
]
DESCENT = [
    Peer("XᵀX by hand", gram_descent, suits=lambda spec: spec.features <= spec.rows),
    Peer("numpy", numpy_descent),
    Peer("Numba", numba_descent, compiles=True),
    Peer("JAX", jax_descent, compiles=True),
]
ZSCORE = [
    Peer("numpy", numpy_zscore),
    Peer("JAX", jax_zscore, compiles=True),
]
