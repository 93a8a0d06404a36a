"""Arrays that touch an unreadable page are never over-read: that would end the process."""

from tests.host.child import posix_only, run

CODE = """
    import ctypes, itertools, mmap
    import numpy as np, steepest

    GUARD = 1 << 16
    mprotect = ctypes.CDLL(None).mprotect
    mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int

    def guarded(array, at_end):
        memory = np.frombuffer(mmap.mmap(-1, 3 * GUARD), np.uint8)
        for start in 0, 2 * GUARD:
            assert mprotect(memory.ctypes.data + start, GUARD, 0) == 0
        offset = 2 * GUARD - array.nbytes if at_end else GUARD
        copy = np.ndarray(array.shape, array.dtype, memory, offset, array.strides)
        copy[...] = array
        return copy

    def job(X, y, w, weights, out):
        model = steepest.fit(X, y, weights=weights)
        return np.concatenate([
            steepest.zscore_normalize_features(X, out=out)[0].ravel(),
            steepest.polynomial_features(X).ravel(),
            steepest.predict(X, w, 1),
            steepest.gradient_step(X, y, w, 1, 0.01)[0],
            model.coef,
            model.predict(X),
        ])

    rng, cases = np.random.default_rng(0), 0
    for isa, n, order, kind in itertools.product(
        ["baseline", "avx2", "avx512"], [*range(1, 10), 17], "CF", ["f8", "f4", "i4", "u1"]
    ):
        m = 32 + n
        X, y = rng.uniform(0, 100, (m, n)).astype(kind, order), rng.uniform(0, 9, m).astype(kind)
        arrays = X, y, rng.normal(size=n), rng.uniform(1, 2, m), np.empty((m, n), order=order)
        with steepest.config(backend="native", isa=isa):
            expected = job(*arrays)
            for at_end in False, True:
                found = job(*(guarded(array, at_end) for array in arrays))
                np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-12)
                cases += 1
    print(cases)
"""


@posix_only
def test_nothing_is_read_or_written_outside_an_array():
    assert run(CODE) == "480"
