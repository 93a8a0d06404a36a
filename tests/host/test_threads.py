"""Many Python threads and tasks in the library at once."""

import asyncio
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

import steepest


def test_eight_threads_get_the_same_bits_and_keep_their_own_config(rng):
    X = rng.normal(3, 2, (40_000, 9))
    y = X @ np.arange(9.0) + rng.normal(size=len(X))

    def job():
        scaled, mu, sigma = steepest.zscore_normalize_features(X)
        w, b, costs = steepest.gradient_descent(
            scaled, y, np.zeros(9), 0.0, alpha=0.1, num_iters=50, verbose=False
        )
        _, slopes = steepest.compute_gradient(X, y, w, b)
        results = mu, sigma, w, costs, slopes, steepest.predict(scaled, w, b)
        return np.concatenate([*results, steepest.fit(X, y).coef]).tobytes()

    with steepest.config(backend="native", threads=1):
        expected = job()
    before = steepest.backend_info()
    everyone = threading.Barrier(8, timeout=60)

    def caller(threads):
        with steepest.config(backend="native", threads=threads):
            everyone.wait()
            results = {job() for _ in range(5)}
            info = steepest.backend_info()
            everyone.wait()
        return results == {expected}, info.threads

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(caller, range(1, 9))) == [(True, k) for k in range(1, 9)]
    assert steepest.backend_info() == before


def test_config_does_not_reach_a_running_thread():
    with ThreadPoolExecutor(1) as pool:
        before = pool.submit(steepest.backend_info).result()
        with steepest.config(backend="numpy"):
            assert pool.submit(steepest.backend_info).result() == before


def test_tasks_keep_their_own_config():
    async def task(name, everyone):
        with steepest.config(backend=name):
            await everyone.wait()
            found = steepest.backend_info().backend
            await everyone.wait()
        return found

    async def both():
        everyone = asyncio.Barrier(2)
        return await asyncio.gather(task("native", everyone), task("numpy", everyone))

    assert asyncio.run(both()) == ["native", "numpy"]


def test_no_fit_changes_the_threads_of_blas(backend, rng):
    """Not even for a while: the setting belongs to the whole process."""
    X, y = rng.normal(size=(300, 40)), rng.normal(size=300)
    X[:, 1] = X[:, 0]
    libraries = threadpoolctl.ThreadpoolController().select(user_api="blas")
    seen = set()

    def watch(frame, event, _):
        if event == "call":
            seen.update(library.num_threads for library in libraries.lib_controllers)

    with libraries.limit(limits=2), pytest.warns(steepest.RankWarning):
        before = {library.num_threads for library in libraries.lib_controllers}
        sys.setprofile(watch)
        try:
            steepest.fit(X, y, absorb=np.arange(300) % 7)
            steepest.cross_validate(X, y, ridge=[0.1, 1], lasso=[0, 0.1])
            steepest.Accumulator().update(X, y).update(X, y).fit()
        finally:
            sys.setprofile(None)
    assert seen == before
