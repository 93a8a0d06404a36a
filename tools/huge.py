"""More than 2³¹ elements, and more than 2³¹ rows, in every pass. Bytes keep the memory small."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import steepest

assert steepest.backend_info().backend == "native"
rng = np.random.default_rng(0)
PERIOD = 1000

# The rows repeat, so the answers are those of two periods, the second of which comes only once:
# at the very end, where an index that had wrapped round would miss it.
for n, order in [(1, "C"), (64, "C"), (64, "F")]:
    repeats = 2**31 // (n * PERIOD) + 2000
    small = rng.integers(0, 100, (2 * PERIOD, n + 1), np.uint8)
    small[PERIOD:] += 150
    X, y = np.empty((repeats * PERIOD, n), np.uint8, order), np.empty(repeats * PERIOD, np.uint8)
    for column, values in zip([*X.T, y], small.T, strict=True):
        column.reshape(repeats, PERIOD)[:] = values[:PERIOD]
        column[-PERIOD:] = values[PERIOD:]
    assert X.size > 2**31
    share = np.repeat([repeats - 1, 1], PERIOD) / len(X)
    A, target, w = np.c_[small[:, :n], np.ones(len(small))], small[:, n], rng.normal(size=n)

    r = A @ np.append(w, 2) - target
    db, dw = steepest.compute_gradient(X, y, w, 2)
    assert_allclose(np.append(dw, db), A.T @ (share * r), rtol=1e-10)
    assert_allclose(steepest.compute_cost(X, y, w, 2), share @ r**2 / 2, rtol=1e-10)

    theta = np.linalg.lstsq(A * np.sqrt(share)[:, None], target * np.sqrt(share), rcond=None)[0]
    for options in {}, {"method": "cg", "tol": 1e-12}:
        model = steepest.fit(X, y, **options)
        assert_allclose(np.append(model.coef, model.intercept), theta, rtol=1e-8)

    if n > 1:
        assert_allclose(steepest.predict(X, w, 2)[-2 * PERIOD :], r + target, atol=1e-9)
        out = np.empty(X.shape, np.float32, order)
        mu, sigma = steepest.zscore_normalize_features(X, out=out)[1:]
        assert_allclose(mu, share @ A[:, :n], rtol=1e-12)
        assert_array_equal(out[-2 * PERIOD :], ((A[:, :n] - mu) / sigma).astype(np.float32))
        del out
    print(f"{len(X):,} x {n}, order {order}: right", flush=True)
    del X, y, column
