"""A small fit in one native call is the general solver's fit, or is left to that solver."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

import steepest
from steepest._backend import View
from steepest._backend.choice import ISAS
from steepest._inputs.dataset import Dataset
from steepest._solvers.direct.primal import solve
from steepest._solvers.direct.small_fit import solve_small
from steepest._solvers.gram_passes import form_gram
from steepest._solvers.options import SolverOptions
from steepest.sklearn import LinearRegression


@pytest.fixture(params=ISAS)
def native(request):
    if steepest.backend_info().backend != "native":
        pytest.skip("needs the extension")
    with steepest.config(isa=request.param):
        yield


def sample(m=60, n=5, k=2):
    rng = np.random.default_rng(14)
    X = (rng.normal(size=(m, n)) + rng.normal(size=(m, 1)) + 3) * np.logspace(-3, 3, n)
    return X, X @ rng.normal(size=(n, k)) + rng.normal(size=(m, k)), rng.integers(0, 4, m) / 3


@pytest.mark.parametrize("shape", [(4, 1, 1), (60, 5, 3), (700, 37, 1)])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("ridge", [0.0, 2.5])
@pytest.mark.parametrize("intercept", [False, True])
def test_it_gives_the_general_solution(native, shape, weighted, ridge, intercept):
    X, Y, weights = sample(*shape)
    data = Dataset(View.of(X), Y, weights + (len(X) < 9) if weighted else None)
    options = SolverOptions(ridge, intercept)
    found, expected = solve_small(data, options), solve(form_gram(data), options, data)
    for name in ("solver", "rank", "rows", "dependence"):
        assert getattr(found, name) == getattr(expected, name)
    for name in ("theta", "weight", "mean", "norms", "residual_norm"):
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-14)
    variances = [np.square(each.inverse_root).sum(axis=1) for each in (found, expected)]
    assert_allclose(*variances, rtol=1e-12)


@pytest.mark.parametrize("offset", [0, 1e4, 1e11])
def test_a_line_is_correctly_rounded(native, offset):
    x, y = np.random.default_rng(1).normal(size=(2, 50)) + offset
    u, v = (np.array([Fraction(value) for value in column]) for column in (x, y))
    centred = u - u.sum() / 50
    slope = centred.dot(v) / centred.dot(centred)
    found = solve_small(Dataset(View.of(x), y), SolverOptions())
    assert found.theta.tolist() == [[float(slope), float((v.sum() - slope * u.sum()) / 50)]]


DOUBTFUL_COLUMNS = {
    "constant": lambda X: 0.1,
    "repeated": lambda X: X[:, 1],
    "nearly repeated": lambda X: X[:, 1] + 1e-3 * X[:, 0],
    "within its rounding": lambda X: 1 + 2e-16 * (X[:, 2] > 3),
    "huge": lambda X: X[:, 0] * 1e150,
    "tiny": lambda X: X[:, 0] * 1e-150,
    "NaN": lambda X: np.nan,
    "infinite": lambda X: np.inf,
}


@pytest.mark.parametrize("column", DOUBTFUL_COLUMNS.values(), ids=DOUBTFUL_COLUMNS)
def test_it_declines_a_doubtful_column(native, column):
    X, Y, _ = sample()
    X[:, 0] = column(X)
    assert solve_small(Dataset(View.of(X), Y), SolverOptions()) is None


def test_it_declines_what_tol_or_float32_may_cut(native):
    X, Y, _ = sample()
    assert solve_small(Dataset(View.of(X), Y), SolverOptions(tol=0.5)) is None
    coarse = (X[:, 2] + 2e7).astype(np.float32)
    assert solve_small(Dataset(View.of(coarse), Y), SolverOptions()) is None
    assert solve_small(Dataset(View.of(coarse.astype(float)), Y), SolverOptions()) is not None


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("unit", [1, 1e60])
def test_singular_values_come_from_the_inverse_root(backend, intercept, unit):
    X, Y, weights = sample()
    model = LinearRegression(fit_intercept=intercept).fit(X, Y, weights * unit)
    rows = (X - intercept * np.average(X, 0, weights)) * np.sqrt(weights * unit)[:, None]
    assert_allclose(model.singular_, np.linalg.svd(rows, compute_uv=False), rtol=1e-9)
