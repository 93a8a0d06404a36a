"""The projection on categories, against least squares on their dense dummies."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import steepest
from steepest import _backend
from steepest._backend import Expansion, View
from steepest._backend.conjugate_gradients import ConjugateGradients
from steepest._backend.design_matrix import Categorical, DesignMatrix
from steepest._backend.reference.effects import Levels
from steepest._errors import NotFinite
from steepest._inputs.dataset import Dataset
from steepest._solvers.absorb import complement, products, reduced
from steepest._solvers.absorb.complement import Schur
from steepest._solvers.absorb.plain import within
from steepest._solvers.absorb.projection import project

M = 900


def levels(labels):
    found, codes = np.unique(labels, return_inverse=True)
    return Levels(codes.astype(np.int32), len(found))


def ring(rng, m, workers, firms):
    worker = rng.integers(workers, size=m)
    return worker, (worker + (rng.random(m) < 0.1) * rng.integers(-5, 6, m)) % firms


def panel(name, rng):
    a, b, c = (rng.integers(count, size=M) for count in (120, 30, 12))
    labels = {
        "one": [a],
        "two": [b, a],
        "constant": [a * 0, a * 0],
        "singletons": [rng.integers(M, size=M), rng.integers(300, size=M)],
        "disconnected": [a, b + 30 * (a % 7)],
        "ring": ring(rng, M, 200, 100),
        "three": [c, a, b],
        "nested": [a, b, b // 3, a // 2],
        "age, period and cohort": [b, c, b - c],
        "pairs": [a % 9 * 30 + b, a % 9 * 12 + c, b * 12 + c],
        "sparse three": [rng.integers(400, size=M) for _ in range(3)],
    }[name]
    return [levels(column) for column in labels]


def residuals(X, categories, weights=None):
    projection = project(Dataset(View.of(X[:, :-1]), X[:, -1], weights), categories)
    return within(View.of(X), categories, projection.effects).block(), projection.rank


@pytest.mark.parametrize("factored", [True, False])
@pytest.mark.parametrize("spread", [None, 1, 3])
@pytest.mark.parametrize(
    "name",
    [
        *("one", "two", "constant", "singletons", "disconnected", "ring", "three", "nested"),
        *("age, period and cohort", "pairs", "sparse three"),
    ],
)
def test_residuals_and_rank_are_those_of_dummies(backend, rng, monkeypatch, name, spread, factored):
    if not factored:
        monkeypatch.setattr(Schur, "improve", lambda *_: False)
    categories, weights = panel(name, rng), None
    if spread:
        weights = np.exp(rng.uniform(-spread, spread, M)) * (rng.random(M) < 0.9)
        for codes, _ in categories:
            weights[np.unique(codes, return_index=True)[1]] = 1
    root = np.ones((M, 1)) if weights is None else np.sqrt(weights)[:, None]
    D = np.hstack([np.eye(count)[codes] for codes, count in categories])
    X = rng.normal(size=(M, 10))
    X[:, 0] = D @ rng.normal(size=D.shape[1])
    X[:, 1] = 3
    found, rank = residuals(X, categories, weights)
    U, s, _ = np.linalg.svd(D * root, full_matrices=False)
    U = U[:, s > 1e-9]
    assert rank == U.shape[1]
    assert_allclose(found * root, X * root - U @ (U.T @ (X * root)), rtol=0, atol=1e-11)
    assert np.linalg.norm(found[:, :2] * root) < 1e-14 * np.linalg.norm(X[:, 0] * root.T)


def drawn_panel(rng, m):
    """From two to six categories, each free or made of the earlier ones."""
    row = np.arange(m)
    codes = [rng.integers(m // 4, size=m)]
    for _ in range(rng.integers(1, 6)):
        count = rng.choice([2, 7, m // 10, m // 2])
        a, b = (codes[i] for i in rng.integers(len(codes), size=2))
        moves = (rng.random(m) < 0.1) * rng.integers(-2, 3, m)
        kinds = rng.integers(count, size=m), row % count, a // 2, a + 3 * b, (a + moves) % count
        codes.append(levels([*kinds, a % 5 * 7 + b % 7][rng.integers(6)]).codes)
    return [levels(each) for each in codes]


@pytest.mark.parametrize("probed", [False, True])
def test_drawn_panels_have_the_rank_and_null_effects_of_dummies(backend, rng, monkeypatch, probed):
    monkeypatch.setattr(reduced, "_PROBE_STEPS", 0 if probed else np.inf)
    for draw in range(12):
        categories = drawn_panel(rng, 120)
        D = np.hstack([np.eye(count)[codes] for codes, count in categories])
        x, weights = D @ rng.normal(size=D.shape[1]), rng.lognormal(size=120) if draw % 2 else None
        found = project(Dataset(View.of(x), x, weights), categories)
        assert found.rank == np.linalg.matrix_rank(D)
        assert_allclose(D @ np.vstack(found.effects)[:, 0], x, rtol=0, atol=1e-11)
        if found.null:
            assert_allclose(D @ np.vstack(found.null), 0, atol=1e-6)


def test_a_null_basis_may_hold_fractions(backend):
    """As a = b + 2 c, a trend can move between them. Levels 0 and 3 of b stay open."""
    b, c = np.divmod(np.arange(36), 6)
    categories = [levels(b + 2 * c), levels(b), levels(c)]
    ranks = np.array([11, 0, 1, 10, 2, 3, 9, 4, 5, 6, 7, 8], np.int32)
    arrays = _backend.backend().null_basis(categories, None, ranks, np.inf)
    N = sparse.csr_array(arrays, (12, 12)).toarray()
    D, *others = (np.eye(count)[codes] for codes, count in categories)
    sums = np.hstack(others) @ N
    assert_allclose(D @ np.linalg.lstsq(D, sums, rcond=None)[0], sums, atol=1e-13)
    assert N.trace() == D.shape[1] + 12 - np.linalg.matrix_rank(np.hstack([D, *others]))
    assert (N % 1).any()
    assert _backend.backend().null_basis(categories, None, ranks, 3) is None


def test_the_schur_complement_is_formed_and_factored(backend, rng):
    passes, (first, *others) = _backend.backend(), panel("three", rng)
    C = sparse.csr_array(passes.crosstab(first, others, rng.random(M)), (first.count, 150))
    totals, right = C.sum(axis=1), rng.normal(size=(150, 3))
    half = sparse.csr_array(passes.shared_weights(C, totals, 150**2), (150, 150)).toarray()
    assert_allclose(half + half.T, C.T @ (C.toarray() / totals[:, None]), atol=1e-13)
    assert passes.shared_weights(C, totals, 150) is None

    links = np.triu(rng.random((150, 150)) < 0.02, 1)
    S = np.diag(1 + (links | links.T).sum(axis=0)) - 1.0 * (links | links.T)
    none, is_whole = passes.partial_factor(sparse.csr_array(S), np.zeros(150), -1)
    assert not is_whole
    assert_allclose(passes.solve_factored(none, right), right / S.diagonal()[:, None])


@pytest.mark.parametrize("work", [4000, np.inf])
@pytest.mark.parametrize("hubs", [0, 3, 150])
@pytest.mark.parametrize("density", [0, 0.01, 0.04])
def test_a_factor_has_every_entry_that_it_reaches(backend, rng, density, hubs, work):
    links = rng.random((150, 150)) < density
    links[:hubs] |= rng.random((hubs, 150)) < 0.95
    links = np.triu(links, 1) * rng.normal(size=(150, 150))
    S = links + links.T + np.diag(1 + np.abs(links + links.T).sum(axis=0))
    factor, is_whole = _backend.backend().partial_factor(sparse.csr_array(S), np.zeros(150), work)
    (values, rows, starts), order, pivots = factor
    L = np.eye(150)[:, order] + sparse.csc_array((values, rows, starts), (150, 150)).toarray()
    error = L * pivots[order] @ L.T - S
    rest = order[np.diff(starts) == 0]
    assert_allclose(error.diagonal(), 0, atol=1e-12)
    if work < np.inf and not is_whole:
        error[np.ix_(rest, rest)] = 0
    assert_allclose(error, 0, atol=1e-12)
    right = rng.normal(size=(150, 3))
    found = _backend.backend().solve_factored(factor, right)
    assert_allclose(L * pivots[order] @ L.T @ found, right, atol=1e-12)


def weak_panel(name, rng, m):
    """A ring of firms, beside categories that would fill in the factor of the whole."""
    worker, firm = ring(rng, m, m // 12, m // 60)
    other, place = ring(rng, m, m // 30, m // 70)
    moves = (rng.random(m) < 0.1) * rng.integers(-2, 3, m)
    labels = {
        "and a mixed category": [worker, firm, other],
        "under a larger category": [worker, firm, rng.integers(m // 10, size=m)],
        "and another ring": [worker, firm, other, place],
        "and a ring of the same workers": [worker, firm, rng.permutation(m)[worker] % 97 + moves],
    }[name]
    return [levels(column) for column in labels]


WEAK_PANELS = [
    *("and a mixed category", "under a larger category"),
    *("and another ring", "and a ring of the same workers"),
]


@pytest.mark.parametrize("name", WEAK_PANELS)
def test_a_ring_needs_few_steps_and_a_sparse_factor(backend, rng, monkeypatch, name):
    m, sizes, step = 24_000, [], ConjugateGradients.step

    def counted(cg, solved):
        factor = cg._precondition.__self__._S._factor
        sizes.append(len(factor[0][0]) if factor else 0)
        return step(cg, solved)

    monkeypatch.setattr(ConjugateGradients, "step", counted)
    categories = weak_panel(name, rng, m)
    x = sum(np.sin(codes * 2 * np.pi / count) for codes, count in categories)
    found = residuals(x[:, None], categories)[0]
    assert np.linalg.norm(found) < 1e-14 * np.linalg.norm(x)
    assert len(sizes) < 70
    assert 0 < max(sizes) < m


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", WEAK_PANELS)
def test_blocks_give_the_residuals_and_rank_of_dummies(backend, rng, monkeypatch, name, weighted):
    monkeypatch.setattr(complement, "_LEAST_STEPS", 0)
    m = 1800
    categories, X = weak_panel(name, rng, m), rng.normal(size=(m, 2))
    weights = rng.lognormal(size=m) if weighted else None
    root = np.sqrt(weights)[:, None] if weighted else 1
    D = np.hstack([np.eye(count)[codes] for codes, count in categories])
    effects, _, rank, _ = np.linalg.lstsq(D * root, X * root, rcond=1e-10)
    found = residuals(X, categories, weights)
    assert_allclose(found[0], X - D @ effects, rtol=0, atol=1e-11)
    assert found[1] == rank


def test_a_long_ring_explains_a_trend_along_it(backend, rng):
    worker, firm = ring(rng, 100_000, 10_000, 5000)
    x = np.sin(firm * 2 * np.pi / 5000) + rng.normal(size=10_000)[worker]
    found = residuals(x[:, None], [levels(worker), levels(firm)])[0]
    assert np.linalg.norm(found) < 1e-14 * np.linalg.norm(x)


@pytest.mark.parametrize("name", ["ring", "singletons", "three"])
def test_weights_far_apart(backend, rng, name):
    categories, weights = panel(name, rng), 10 ** rng.uniform(-6, 6, M)
    x = sum(rng.normal(size=count)[codes] for codes, count in categories)
    found = residuals(x[:, None], categories, weights)[0][:, 0]
    assert weights @ found**2 < 1e-26 * (weights @ x**2)


@pytest.mark.parametrize(("scale", "offset"), [(1, 1.7e9), (1e200, 0), (1e-200, 0)])
def test_offsets_and_units_cost_no_digits(backend, rng, scale, offset):
    categories, X = panel("ring", rng), rng.integers(100, size=(M, 2)).astype(float)
    found = residuals(X * scale + offset, categories)[0] / scale
    assert_allclose(found, residuals(X, categories)[0], rtol=0, atol=1e-12 + np.spacing(offset))


@pytest.mark.parametrize("column", [0, 1])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_what_is_not_finite_is_refused(backend, rng, column, bad):
    X = rng.normal(size=(M, 2))
    X[5, column] = bad
    with pytest.raises(NotFinite):
        residuals(X, panel("two", rng))


def test_an_unconverged_answer_is_refused(backend, rng, monkeypatch):
    monkeypatch.setattr(reduced, "_STEPS_PER_LEVEL", 0)
    monkeypatch.setattr(reduced, "_SPARE_STEPS", 2)
    with pytest.raises(ValueError, match="did not converge"):
        residuals(rng.normal(size=(M, 2)), panel("two", rng))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("expanded", [False, True])
def test_the_passes_read_a_lazy_view_as_its_copy(backend, rng, order, expanded):
    m, passes = 5000, _backend.backend()
    categories = [levels(rng.integers(count, size=m)) for count in (40, 7)]
    X, y = View.of(np.asarray(rng.normal(size=(m, 3)), order=order)), rng.normal(size=m)
    if expanded:
        X = View(X.parts, m, 3, Expansion(3, [((0, 1),), ((0, 1), (1, 1)), ((2, 2),)]))
    lazy = within(X, categories, project(Dataset(X, y), categories).effects)
    copy = lazy.block()
    assert_allclose(np.bincount(categories[1].codes, copy[:, 2]), 0, atol=1e-11)
    assert_array_equal(lazy.take_columns(1, 3).take_rows(slice(9, 99, 2)).block(), copy[9:99:2, 1:])
    out = np.empty((m, 3), order=order)
    passes.affine(lazy, out)
    assert_array_equal(out, copy)
    assert_allclose(passes.rmatvec(lazy, y), y @ copy, atol=1e-11)
    assert_allclose(passes.cross_products(lazy, y, None)[3][:, :3], copy.T @ copy, atol=1e-9)


@pytest.mark.parametrize("name", [None, "and another ring"])
def test_threads_change_no_bit(rng, name):
    m = 60_000
    categories = [levels(rng.integers(count, size=m)) for count in (900, 300, 5)]
    categories = weak_panel(name, rng, m) if name else categories
    X, weights = rng.normal(size=(m, 3)), rng.random(m)
    found = []
    for threads in (1, 5):
        with steepest.config(backend="native", threads=threads):
            found.append(residuals(X, categories, weights)[0])
    assert_array_equal(*found)


@pytest.mark.parametrize("width", range(1, 9))
def test_the_two_forms_of_the_passes_agree(rng, width):
    first, second = categories = panel("disconnected", rng)
    X, weights = View.of(rng.normal(size=(M, width))), rng.integers(4, size=M) / 2
    shift, totals = rng.normal(size=width), 1 + rng.random(first.count)
    effects = rng.normal(size=(first.count + second.count, width))
    found = []
    for name in ("native", "numpy"):
        with steepest.config(backend=name):
            passes = _backend.backend()
            arrays = passes.crosstab(first, [second], weights)
            table = sparse.csr_array(arrays, (first.count, second.count))
            system = table, totals, *np.split(effects.copy(), [first.count])
            sums = passes.level_sums(X, None, weights, shift, categories, effects)
            solves = passes.eliminate(*system), passes.back_substitute(*system)
            found.append([*sums, *solves, table.toarray()])
    for native, numpy in zip(*found, strict=True):
        assert_allclose(native, numpy, rtol=1e-13, atol=1e-13)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("counts", [(2, 9, 4), (60, 9, 4, 3), (60, 9, 4, 3, 2)])
@pytest.mark.parametrize("form", [products._ByTables, products._BySortedRows])
def test_both_forms_of_the_products_are_those_of_dummies(backend, rng, form, counts, weighted):
    categories = [levels(rng.integers(count, size=M)) for count in counts]
    weights = rng.integers(4, size=M) / 2 if weighted else None
    D = np.hstack([np.eye(count)[codes] for codes, count in categories])
    whole, n = D.T @ (D * weights[:, None] if weighted else D), counts[0]
    A, C, B = whole.diagonal()[:n, None], whole[:n, n:], whole[n:, n:]
    found = form(categories, weights)
    assert_array_equal(np.append(found.first_totals, found.totals), whole.diagonal())
    assert_array_equal(found.table(0, [2]).toarray(), C[:, 9:13])
    if weighted:
        assert_array_equal(found.evenly().totals, D[weights > 0, n:].sum(axis=0))
    for width in range(1, 9):
        sums, effects = np.split(rng.normal(size=(len(whole), width)), [n])
        assert_allclose(found.times(effects), (B - C.T @ (C / A)) @ effects, rtol=0, atol=1e-11)
        assert_allclose(found.reduce(sums), C.T @ (sums / A), rtol=0, atol=1e-13)
        expected = (sums - C @ effects) / A
        assert_allclose(found.back_substitute(sums, effects), expected, rtol=0, atol=1e-13)


def test_rows_are_sorted_unless_their_pairs_of_levels_repeat(rng):
    worker, firm = ring(rng, 60_000, 2000, 1000)
    mixed, year = rng.integers(1000, size=(2, 60_000)), rng.integers(5, size=60_000)
    for others, form in [(mixed, products._BySortedRows), ([firm, year], products._ByTables)]:
        with steepest.config(backend="native"):
            assert type(products.products_of([*map(levels, [worker, *others])], None)) is form


def test_a_design_matrix_gets_the_effects_of_its_dense_copy(backend, rng):
    categories, y = panel("two", rng), rng.normal(size=M)
    dummies = Categorical(rng.integers(-1, 9, M, dtype=np.int32), 9)
    X = DesignMatrix(View.of(rng.normal(size=(M, 2))), [dummies])
    found = within(X, categories, project(Dataset(X, y), categories).effects).block()
    expected = residuals(np.column_stack([X.block(), y]), categories)[0]
    assert_allclose(found, expected[:, :-1], rtol=0, atol=1e-13)


@pytest.mark.parametrize("weighted", [False, True])
def test_the_groups_of_any_two_categories_need_no_probes(backend, rng, monkeypatch, weighted):
    """Each of 40 industries has its own firms and years, and the workers move at random."""
    m, found, probe = 1500, [], reduced._HeldSolver.probe

    def recorded(*arguments):
        found.append(probe(*arguments))
        return found[-1]

    monkeypatch.setattr(reduced, "_PROBE_STEPS", 0)
    monkeypatch.setattr(reduced._HeldSolver, "probe", recorded)
    worker, firm, year, other = (rng.integers(count, size=m) for count in (200, 150, 3, 9))
    categories = [levels(each) for each in (worker, firm, firm % 40 * 3 + year, other)]
    weights = rng.lognormal(size=m) if weighted else None
    D = np.hstack([np.eye(count)[codes] for codes, count in categories])
    x = D @ rng.normal(size=D.shape[1])
    projection = project(Dataset(View.of(x), x, weights), categories)
    assert [len(held) for _, held in found] == [0]
    assert projection.rank == np.linalg.matrix_rank(D) == D.shape[1] - 42
    assert_allclose(D @ np.vstack(projection.effects)[:, 0], x, rtol=0, atol=1e-11)
    assert_allclose(D @ np.vstack(projection.null), 0, atol=1e-12)
