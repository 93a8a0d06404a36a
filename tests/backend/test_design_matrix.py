"""Every pass over a design matrix, on both backends, against the same pass over its dense copy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import steepest
from steepest import _backend
from steepest._backend import Categorical, DesignMatrix, Expansion, Sparse, View

pytestmark = pytest.mark.usefixtures("backend")

KINDS = ["codes", "many_levels", "csr", "mixed", "nearly_full", "no_blocks"]


def csr(values, index=np.int32, kind=np.float64):
    S = sparse.csr_array(values.astype(kind))
    return Sparse(S.indptr.astype(index), S.indices.astype(index), S.data, S.shape[1])


def design(kind, rng, m=1003):
    """The matrix, and its dense copy built apart from it."""

    def category(levels, values=None, view=None):
        codes = rng.integers(-1, levels, m, dtype=np.int32)
        dummies = 1.0 * (codes[:, None] == np.arange(levels))
        copy = dummies if values is None else dummies * values[:, None]
        return Categorical(codes, levels, view), copy

    def scattered(cols, *types):
        values = rng.integers(-99, 99, (m, cols)) / 8 * (rng.random((m, cols)) < 0.2)
        return csr(values, *types), values

    x = rng.normal(3, 1, m)
    squared = View((x[:, None],), m, 1, Expansion(1, [((0, 2),)]))
    full = np.column_stack([1e7 + x, np.full(m, 0.1), x * (x > 4), np.zeros(m)])
    blocks = {
        "codes": lambda: [category(7), category(3, x, View.of(x)), category(1)],
        "many_levels": lambda: [category(520), category(510)],
        "csr": lambda: [scattered(30)],
        "mixed": lambda: [category(4, x * x, squared), scattered(9, "i8", "f4"), category(5)],
        "nearly_full": lambda: [(csr(full), full), category(3)],
        "no_blocks": list,
    }[kind]()
    dense = rng.normal(100, 1, (m, 0 if kind == "csr" else 3))
    copy = np.hstack([dense, *(copy for _, copy in blocks)])
    order = np.arange(copy.shape[1]) if kind == "codes" else rng.permutation(copy.shape[1])
    return DesignMatrix(View.of(dense), [block for block, _ in blocks], order), copy[:, order]


def results(X, Y, weights):
    passes, rng, n = _backend.backend(), np.random.default_rng(1), X.cols
    y, w, shift = Y[:, 0], rng.normal(size=(2, n + 1)), rng.normal(size=n)
    slopes = w[0, :n].copy()
    weight, centre, offset, cross, corner = passes.cross_products(X, Y, weights)
    return {
        "means": centre + offset,
        "corner": np.append(corner, weight),
        "cross": cross,
        "statistics": passes.statistics(X, weights, False),
        "gradient": np.append(*passes.gradient(X, y, slopes, 0.5, weights, shift)),
        "cost": passes.cost(X, y, slopes, 0.5, weights),
        "compensated": passes.compensated_gradient(X, Y, weights, w, w * 1e-17, shift),
    }


def assert_same(found, expected):
    for name, values in expected.items():
        if name == "cross":
            norms = np.sqrt(np.append(values.diagonal(), expected["corner"][:-1]))
            bound = 1e-13 * np.outer(norms[: len(values)], norms)
            assert (np.abs(found[name] - values) <= bound).all()
        else:
            rtol = 1e-14 if name == "compensated" else 1e-10
            assert_allclose(found[name], values, rtol=rtol, atol=1e-15, err_msg=name)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_sums_match_the_dense_copy(kind, weighted, rng):
    X, copy = design(kind, rng)
    Y = rng.normal(5, 1, (X.rows, 2))
    weights = rng.random(X.rows) * (rng.random(X.rows) < 0.9) if weighted else None
    assert_same(results(X, Y, weights), results(View.of(copy), Y, weights))


@pytest.mark.parametrize("kind", KINDS)
def test_products_and_steps_match_the_dense_copy(kind, rng):
    X, copy = design(kind, rng)
    passes, n = _backend.backend(), X.cols
    w, b, v = rng.normal(size=(2, n)), np.array([1.0, 2.0]), rng.normal(size=X.rows)
    for shift in (None, rng.normal(size=n)):
        centred = copy if shift is None else copy - shift
        assert_allclose(passes.predict(X, w, b, shift)[0], centred @ w.T + b, rtol=1e-9)
        assert_allclose(passes.rmatvec(X, v, shift), v @ centred, rtol=1e-9)
    steps = [np.hstack(passes.step(A, v, w[0], 1.0, 1e-3)) for A in (X, View.of(copy))]
    assert_allclose(*steps, rtol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_rows_and_columns(kind, rng):
    X, copy = design(kind, rng, 40)
    assert_array_equal(X.block(), copy)
    for rows in (slice(5, 17), slice(None, None, 3), np.array([7, 2, 2]), np.arange(40) % 2 == 0):
        taken = X.take_rows(rows)
        assert_array_equal(taken.block(), copy[rows])
        assert_allclose(_backend.backend().rmatvec(taken, np.ones(taken.rows)), copy[rows].sum(0))
    assert_array_equal(X.take_columns(1, 6).block(), copy[:, 1:6])


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("coded", [False, True])
def test_what_is_not_finite_shows_even_without_weight(bad, coded):
    x, weights = np.array([1, 0, bad, 2, 0.0]), np.array([1, 1, 0, 1, 1.0])
    block = Categorical(np.array([0, 0, -1, 0, 0]), 1, View.of(x)) if coded else csr(x[:, None])
    X, passes = DesignMatrix(View.of(np.arange(5.0)), [block]), _backend.backend()
    assert not passes.all_finite(X)
    assert_array_equal(passes.nan_rows(X), np.isnan(x))
    assert not passes.predict(X, np.zeros((1, 2)), np.zeros(1))[1]
    for name, values in results(X, np.ones((5, 2)), weights).items():
        assert name == "corner" or not np.isfinite(values).all(), name
    if np.isnan(bad):
        assert_allclose(passes.statistics(X, None, True)[:, 1], [4, 0.75, 0.6875, 0, 2])


def test_huge_numbers_without_weight_count_for_nothing(rng):
    weights, Y = np.append(0, rng.random(29)), rng.normal(size=(30, 2))
    x, codes = rng.normal(size=30), rng.integers(0, 2, 30)
    found = []
    for first in (1.0, 1e308):
        x[0] = Y[0] = first
        squared = View((x[:, None],), 30, 1, Expansion(1, [((0, 2),)]))
        X = DesignMatrix(View.of(x), [csr(np.abs(x)[:, None]), Categorical(codes, 2, squared)])
        found.append(results(X, Y, weights))
    assert_same(*found)


@pytest.mark.parametrize("kind", ["codes", "mixed"])
def test_threads_change_no_bit(kind, rng):
    X, copy = design(kind, rng, 60_000)
    Y, weights = rng.normal(size=(X.rows, 2)), rng.random(X.rows)
    found = []
    for threads in (1, 3):
        with steepest.config(threads=threads):
            found.append(results(X, Y, weights))
    for name in found[0]:
        assert_array_equal(found[0][name], found[1][name])
    assert_same(found[0], results(View.of(copy), Y, weights))


def test_an_index_out_of_range_is_refused():
    bad = Categorical(np.array([0, 2]), 2), Sparse(np.arange(3), np.array([0, 2]), np.ones(2), 2)
    for block in bad:
        with pytest.raises(ValueError, match="out of range"):
            _backend.backend().rmatvec(DesignMatrix(View.of(np.ones(2)), [block]), np.ones(2))


def test_passes_by_dense_runs_match_the_dense_copy(rng):
    X, copy = design("mixed", rng)
    passes, y, p = _backend.backend(), rng.normal(size=X.rows), X.cols + 1
    _, shift, offset, _, _ = passes.cross_products(X, y, None)
    arguments = y, None, shift, offset, rng.permutation(p), np.triu(rng.random((p, p)))
    found = [passes.transformed_cross_products(A, *arguments) for A in (X, View.of(copy))]
    assert_allclose(*found, rtol=1e-10)
    out = np.empty(copy.shape)
    assert passes.affine(X, out)
    assert_array_equal(out, copy)


@pytest.mark.parametrize("m", [50, 40_001])
@pytest.mark.parametrize("by_gram", [False, True])
def test_conjugate_steps_solve_the_normal_equations(m, by_gram, rng):
    values = rng.normal(1, 1, (m, 9)) * (rng.random((m, 9)) < 0.4)
    codes, weights = rng.integers(4, size=m, dtype=np.int32), rng.random(m)
    X = DesignMatrix(View.of(np.empty((m, 0))), [csr(values), Categorical(codes, 4)])
    centre, ridge, null, b = rng.random((4, 13))
    B = np.c_[values, np.eye(4)[codes]] - centre
    H = B.T @ (B * weights[:, None]) + np.diag(ridge + 13) - np.outer(null, null)
    columns = np.array([centre, ridge + 13, 1 / H.diagonal(), np.ones(13)])
    if by_gram:
        X, weights = B.T @ (B * weights[:, None]), None

    def steps(goal, flat, most):
        arguments = X, weights, columns, null[None], b, goal, flat, most
        return _backend.backend().sparse_conjugate_steps(*arguments)

    x, log = steps(1e-13, 0.0, 99)
    assert_allclose(H @ x, b, rtol=0, atol=1e-12)
    assert log[-1, 2] <= 1e-13 < log[:-1, 2].min()
    with steepest.config(threads=1):
        assert_array_equal(steps(1e-13, 0.0, 99)[0], x)
    x, log = steps(0.0, 0.0, 3)
    assert_allclose(log[2, 2], np.linalg.norm(b - H @ x))
    assert_allclose(log[:, 0] @ log[:, 1], b @ x)
    assert not steps(0.0, 99.0, 3)[0].any()
