"""Dense algebra against its definitions, on each backend and instruction set."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import steepest
from steepest._backend import backend as passes

# Around the edges of a vector, a strip, a band of pivots and a step of a product.
SIZES = [1, 2, 7, 8, 9, 24, 25, 49, 100, 259]
EPS = np.finfo(float).eps


@pytest.fixture(params=["numpy", "baseline", "avx2", "avx512"])
def algebra(request):
    if request.param != "numpy" and steepest.backend_info().backend == "numpy":
        pytest.skip("needs the extension")
    choice = {"backend": "numpy"} if request.param == "numpy" else {"isa": request.param}
    with steepest.config(**choice):
        return passes()


def layouts(a):
    spaced = np.repeat(np.repeat(a, 2, axis=0), 2, axis=1)
    return a.copy("C"), a.copy("F"), spaced[::2, ::2], a[::-1].copy()[::-1]


def with_nan_below(a):
    return np.where(np.tri(len(a), k=-1, dtype=bool), np.nan, a)


@pytest.mark.parametrize("shape", [(1, 70, 9), (9, 70, 1), (2, 1, 3), (5, 300, 60), (131, 9, 17)])
def test_products_of_integers_are_exact_in_any_layout(algebra, rng, shape):
    a, b = rng.integers(-9, 9, shape[:2]), rng.integers(-9, 9, shape[1:])
    for left in layouts(a * 1.0):
        for right in layouts(b * 1.0):
            assert_array_equal(algebra.multiply(left, right), a @ b)


@pytest.mark.parametrize("n", SIZES)
def test_triangles(algebra, rng, n):
    X, B = rng.normal(size=(3 * n, n)), rng.normal(size=(n, 27))
    A = X.T @ X
    R = np.linalg.cholesky(A).T
    for given in layouts(with_nan_below(A)):
        T, variances = algebra.inverse_cholesky(given)
        assert_allclose(variances, np.linalg.inv(A).diagonal(), rtol=1e-13)
        assert_allclose(T @ R, np.eye(n), atol=1e-14)
        assert not np.tril(T, -1).any()
    for given in layouts(A - np.diag(A.diagonal())):
        before = given.copy()
        T, _ = algebra.inverse_cholesky(given, A.diagonal().copy())
        assert_allclose(T @ R, np.eye(n), atol=1e-14)
        assert_array_equal(given, before)
    for given in layouts(R):
        assert_allclose(algebra.invert_upper(given) @ R, np.eye(n), atol=1e-14)
        assert_allclose(R.T @ algebra.solve_transposed(given, B), B, atol=1e-13)
    for place in (0, n // 2, n - 1):
        indefinite = A.copy()
        indefinite[place, place] = 0
        assert algebra.inverse_cholesky(indefinite) is None


def test_substitution_is_backward_stable_however_bad_the_condition(algebra, rng):
    U, B = np.triu(rng.normal(size=(100, 100))), rng.normal(size=(100, 3))
    x, T = algebra.solve_transposed(U, B), algebra.invert_upper(U)
    assert np.abs(x).max() > 1e16
    assert (np.abs(U.T @ x - B) <= 100 * EPS * np.abs(U.T) @ np.abs(x)).all()
    assert np.abs(T @ U - np.eye(100)).max() <= 100 * EPS * (np.abs(T) @ np.abs(U)).max()


@pytest.mark.parametrize("n", SIZES)
def test_pivoted_cholesky_finds_the_rank(algebra, rng, n):
    for rank in (0, n // 2, n):
        X = np.linalg.qr(rng.normal(size=(n, n)))[0][:rank] * rng.uniform(1, 2, n)
        A = X.T @ X
        U, order, found = algebra.pivoted_cholesky(A, 1e-10)
        assert found == rank
        assert_allclose(U.T @ U, A[np.ix_(order, order)], atol=1e-13)
        assert (np.diff(U.diagonal()) <= 0).all()
        assert not np.tril(U, -1).any()


@pytest.mark.parametrize("n", SIZES)
@pytest.mark.parametrize("unit", [1, 1e-300, 1e300])
def test_reflections_keep_the_cross_products(algebra, rng, n, unit):
    for m in (n // 2 + 1, n + 3):
        Z = rng.normal(size=(m, n + 2)) / np.sqrt(m)
        Z[:, n // 2] *= n == 1
        top, outside = (part / unit for part in algebra.reduce_rows(Z * unit, n))
        assert not np.tril(top[:, :n], -1).any()
        whole = np.vstack([top, np.pad(outside, [(0, 0), (n, 0)])])
        assert_allclose(whole.T @ whole, Z.T @ Z, atol=1e-14)

        R, Qt, order = algebra.pivoted_qr(Z[:, :n] * unit, None)
        assert_allclose(Qt.T @ (R / unit), Z[:, order], atol=1e-14)
        assert_allclose(Qt @ Qt.T, np.eye(len(Qt)), atol=1e-14)
        assert (np.diff(np.abs(R.diagonal())) <= 0).all()
        assert_allclose(algebra.pivoted_qr(Z[:, :n] * unit, Z[:, n:])[1], Qt @ Z[:, n:], atol=1e-14)

    more = rng.normal(size=(3, n + 2)) / 3
    folded, outside = (part / unit for part in algebra.fold_rows(top * unit, more * unit))
    whole = np.vstack([folded, np.pad(outside, [(0, 0), (n, 0)])])
    assert_allclose(whole.T @ whole, top.T @ top + more.T @ more, atol=1e-14)


@pytest.mark.parametrize("n", SIZES)
def test_bidiagonalize(algebra, rng, n):
    for m in (n, n + 1):
        A, B = rng.normal(size=(m, n)) / np.sqrt(m), rng.normal(size=(m, 2))
        d, e, C, V = algebra.bidiagonalize(A, B)
        reduced = (np.diag(d) + np.diag(e, 1)) @ V.T
        assert_allclose(V.T @ V, np.eye(n), atol=1e-14)
        assert_allclose(reduced.T @ reduced, A.T @ A, atol=1e-13)
        assert_allclose(reduced.T @ C, A.T @ B, atol=1e-13)


@pytest.mark.parametrize("n", [530, 1001])
def test_threads_change_no_bit(rng, n):
    X = rng.normal(size=(n + 70, n))
    A = X.T @ X
    indefinite = A - np.diag(np.arange(n) == 300) * 1e4

    def results(threads):
        with steepest.config(threads=threads):
            T, variances = passes().inverse_cholesky(A.copy())
            assert passes().inverse_cholesky(indefinite.copy()) is None
            root = passes().pivoted_cholesky(A, 0)[0]
            solved = passes().solve_transposed(T, A)
            return T, variances, root, solved, passes().invert_upper(T), passes().multiply(A, T)

    for shared, alone in zip(results(5), results(1), strict=True):
        assert_array_equal(shared, alone)


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "i4", "u1", "?"])
def test_columns_are_taken_in_their_type(rng, dtype):
    X = rng.integers(-2, 3, (3001, 90)).astype(dtype)
    for part in (X, np.asfortranarray(X), X[::-2, 1::2], X[:1], X[:0]):
        for columns in (np.arange(0), np.array([7]), rng.integers(45, size=61)):
            taken = passes().take_columns(part, columns)
            assert_array_equal(taken, part[:, columns], strict=True)
    with pytest.raises(IndexError):
        passes().take_columns(X, np.array([90]))
