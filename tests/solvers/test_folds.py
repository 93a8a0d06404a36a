"""The Grams of folds, against the rows themselves and against exact arithmetic."""

import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from steepest._backend import Categorical, DesignMatrix, Expansion, Sparse, View
from steepest._errors import NotFinite
from steepest._inputs.dataset import Dataset, weight_unit
from steepest._solvers.grams_by_code import grams_by_code
from steepest._solvers.selection.folds import training_grams
from steepest._solvers.selection.held_out import held_out_errors

M = 3000
exact = np.vectorize(Fraction, otypes=[object])


def design_matrix(X):
    rng = np.random.default_rng(1)
    S = sparse.csr_array(rng.normal(size=(M, 3)) * (rng.random((M, 3)) < 0.2))
    blocks = Categorical(rng.integers(0, 4, M), 4), Sparse(S.indptr, S.indices, S.data, 3)
    return DesignMatrix(View.of(X), blocks)


VIEWS = {
    "rows": View.of,
    "columns": lambda X: View.of(np.asfortranarray(X)),
    "parts": lambda X: View.of(X[:, 0].astype(np.float32), X[:, 1:]),
    "terms": lambda X: View((X,), M, 2, Expansion(4, [((0, 2),), ((1, 1), (3, 1))])),
    "constants": lambda X: View.of(X, np.zeros(M), np.full(M, 0.1)),
    "duplicated": lambda X: View.of(X, X),
    "no features": lambda X: View.of(X[:, :0]),
    "blocks": design_matrix,
}
# Each gives the codes and their count. The last code has no rows.
CODES = {
    "shuffled": lambda rng: (rng.integers(-1, 3, M), 4),
    "runs": lambda rng: (np.repeat([2, -1, 0, 1, -1], M // 5), 4),
    "uneven": lambda rng: (rng.choice(3, M, p=[0.8, 0.198, 0.002]), 4),
    "many": lambda rng: (rng.integers(-1, 20, M), 21),
}


def assert_is_gram_of(gram, Z, weights):
    assert gram.rows == np.count_nonzero(weights)
    if not gram.rows:
        return
    assert gram.heaviest == weights.max()
    assert_allclose(gram.log_weights, np.log(weights[weights > 0]).sum(), rtol=1e-12)
    weights = weights / weight_unit(gram.heaviest) / weight_unit(gram.heaviest)
    assert_allclose(gram.weight, weights.sum(), rtol=1e-13)
    mean = np.average(Z, axis=0, weights=weights)
    assert_allclose(gram.shift + gram.offset, mean, rtol=1e-13, atol=1e-13)
    n, cross, root = gram.features, ((Z - mean).T * weights) @ (Z - mean), gram.as_root()
    assert_allclose(root.matrix[:, :n].T @ root.matrix, cross[:n], atol=1e-12 * cross.max())
    assert_allclose(gram.norms()[n:] ** 2, cross.diagonal()[n:], rtol=1e-12)


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("split", CODES)
@pytest.mark.parametrize("weighted", [False, True])
def test_folds_and_their_complements_match_their_rows(backend, rng, view, split, weighted):
    X, Y = VIEWS[view](rng.normal(size=(M, 4)) + 3), rng.normal(size=(M, 2))
    weights = rng.integers(0, 9, M) / 3 if weighted else np.ones(M)
    (codes, count), Z = CODES[split](rng), np.column_stack([X.block(), Y])
    folds = grams_by_code(Dataset(X, Y, weights if weighted else None), codes, count)
    training, total = training_grams(folds)
    assert len(folds) == len(training) == count
    assert_is_gram_of(total, Z, weights * (codes >= 0))
    thetas = rng.normal(size=(3, 2, X.cols + 1))
    squares = (thetas[..., :-1] @ X.block().T + thetas[..., -1:] - Y.T) ** 2
    for code in (0, 1, 2, count - 1):
        own = weights * (codes == code)
        assert_is_gram_of(folds[code], Z, own)
        assert_is_gram_of(training[code], Z, weights * (codes >= 0) - own)
        expected = squares @ own / own.sum() if own.any() else np.nan
        assert_allclose(held_out_errors(folds[code], thetas), expected, rtol=1e-12)


@pytest.mark.parametrize("split", ["shuffled", "runs"])
@pytest.mark.parametrize("hard", ["close fit", "offset", "apart", "collinear"])
def test_errors_do_not_cancel(backend, rng, split, hard):
    (codes, count), X = CODES[split](rng), rng.normal(size=(M, 3))
    theta, noise = np.array([1.1, -2.3, 0.7, 0.3]), 1e-7 if hard == "close fit" else 1
    if hard in ("offset", "apart"):
        X[:, 0] += 1.7e12 + (1e9 * codes if hard == "apart" else 0)
        theta[-1] -= 1.7e12 * theta[0]
    if hard == "collinear":
        X[:, 1] = X[:, 0] + 1e-7 * X[:, 1]
        theta[:2] = 1e7, -1e7
    y = X @ theta[:-1] + theta[-1] + noise * rng.normal(size=M)
    fold = grams_by_code(Dataset(View.of(X), y), codes, count)[1]
    residuals = exact(X[codes == 1]) @ exact(theta[:-1]) + exact(theta[-1]) - exact(y[codes == 1])
    # Seven digits cancel in each residual of those two, and fourteen would in cross-products.
    rtol = 1e-8 if hard in ("close fit", "collinear") else 1e-13
    assert_allclose(held_out_errors(fold, theta[None, None]), float(np.mean(residuals**2)), rtol)


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_numbers_of_extreme_size(backend, rng, scale):
    Z, (codes, count) = rng.normal(size=(M, 4)), CODES["shuffled"](rng)
    weights = rng.random(M) * np.where(codes == 1, scale, 1)
    for code, fold in enumerate(
        grams_by_code(Dataset(View.of(Z[:, :3]), Z[:, 3], weights), codes, count)
    ):
        assert_is_gram_of(fold, Z, weights * (codes == code))
    fold = grams_by_code(Dataset(View.of(Z[:, :3] * scale), Z[:, 3]), codes, count)[0]
    assert_allclose(fold.norms()[:3] / scale, Z[codes == 0, :3].std(axis=0) * fold.rows**0.5, 1e-12)


@pytest.mark.parametrize("split", CODES)
@pytest.mark.parametrize("weight", [0, 1])
def test_only_rows_that_are_left_out_may_be_nan(backend, rng, split, weight):
    X, y, (codes, count) = rng.normal(size=(M, 4)), rng.normal(size=M), CODES[split](rng)
    data = Dataset(View.of(X), y, np.ones(M))
    X[codes < 0] = np.nan
    assert np.isfinite(training_grams(grams_by_code(data, codes, count))[1].matrix).all()
    row = np.flatnonzero(codes == 1)[5]
    X[row, 2], data.weights[row] = np.inf, weight
    with pytest.raises(NotFinite):
        grams_by_code(data, codes, count)


def test_a_few_heavy_rows_far_from_the_rest_are_centred(backend, rng):
    Z, (codes, count) = rng.normal(size=(M, 4)), CODES["shuffled"](rng)
    weights = np.where(np.arange(M) < 60, 1, 1e-20)
    Z[60:] += 1e6
    fold = grams_by_code(Dataset(View.of(Z[:, :3]), Z[:, 3], weights), codes, count)[0]
    assert_is_gram_of(fold, Z, weights * (codes == 0))


def test_wide_data(backend, rng):
    Z, codes = rng.normal(size=(2400, 301)), rng.integers(0, 3, 2400)
    for code, fold in enumerate(grams_by_code(Dataset(View.of(Z[:, :-1]), Z[:, -1]), codes, 3)):
        assert_is_gram_of(fold, Z, 1.0 * (codes == code))


@pytest.mark.parametrize("count", [2, 200])
def test_the_data_are_not_copied(rng, count):
    X, y = rng.random((100_000, 30)), rng.random(100_000)
    codes = rng.integers(0, count, len(y), np.int32)
    tracemalloc.start()
    grams_by_code(Dataset(View.of(X), y), codes, count)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 5
