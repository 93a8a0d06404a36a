"""The optimality conditions of a lasso with bounds in exact arithmetic, and hard data."""

from fractions import Fraction

import numpy as np
import scipy.sparse

from steepest._backend import DesignMatrix, Sparse, View
from steepest._inputs.dataset import Dataset
from steepest._solvers.shifted_basis import choose_basis
from steepest._solvers.span import Span

exact = np.vectorize(Fraction, otypes=[object])


def data_of(X, y, weights=None):
    return Dataset(View.of(X), y, weights)


def sample(seed, m=60, n=8, correlation=0.5):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(m, n)) + correlation * rng.normal(size=(m, 1)) + rng.normal(size=n)
    w = rng.normal(size=n) * (rng.random(n) < 0.6)
    return X, X @ w + 3 + rng.normal(size=m)


def hard(kind, seed):
    X, y = sample(seed, *{"wide": (8, 14), "very wide": (4, 70)}.get(kind, (16, 8)))
    rng = np.random.default_rng(seed + 100)
    if kind == "offset":
        X += 10.0 ** np.arange(2, 10)
    elif kind == "duplicated":
        X[:, 1], X[:, 2], X[:, 3] = X[:, 0], -X[:, 0], 2 * X[:, 4]
    elif kind == "nearly dependent":
        X[:, 1:4] = X[:, :1] + rng.normal(size=(16, 3)) * [1e-5, 1e-8, 1e-10]
    elif kind == "dummies":
        X[:, :4] = np.eye(4)[rng.integers(4, size=16)]
        X[:, 4], X[:, 5] = 0.1, 0
    elif kind == "units":
        X *= 10.0 ** np.arange(-12, 12, 3)
    elif kind == "perfect":
        y = X[:, :3] @ [1.0, 2, 3]
    return X, y


HARD = ["offset", "duplicated", "nearly dependent", "dummies", "units", "perfect", "wide"]
HARD += ["very wide"]


def violation(X, y, coef, options, weights=None):
    """The steepest feasible descent, over the column's norm and the size of the fit's terms."""
    weights = np.ones(len(y)) if weights is None else weights
    X, y, v, weights = (a if a.dtype == object else exact(a) for a in (X, y, coef, weights))
    total = weights.sum()
    centred = X - weights @ X / total
    deviation = np.sqrt((weights @ centred**2 / total).astype(float))
    scale = np.where((deviation > 0) & options.standardize, deviation, 1)
    if options.intercept:
        X, y = centred, y - weights @ y / total
    ridge = exact(options.ridge * scale**2)
    gradient = (weights * (X @ v - y)) @ X + ridge * v
    lasso = exact(options.lasso * scale) * total
    low, high = options.bounds or (-np.inf, np.inf)
    assert ((low <= coef) & (coef <= high)).all()
    up = np.where(coef < high, -gradient - np.where(coef < 0, -lasso, lasso), 0)
    down = np.where(coef > low, gradient - np.where(coef > 0, -lasso, lasso), 0)
    norms = np.sqrt((weights @ X**2 + ridge).astype(float))
    size = float(weights @ y**2) ** 0.5 + norms @ np.abs(coef)
    return (np.maximum(up, down).astype(float) / np.where(norms > 0, norms, 1)).max() / size


def on_its_face(X, y, coef, options):
    """The exact θ that keeps the zeros, bounds and signs of `coef`. With an intercept."""
    X, y, v = (a if a.dtype == object else exact(a) for a in (X, y, coef))
    m, (low, high) = len(y), options.bounds or (-np.inf, np.inf)
    free = np.flatnonzero((low < coef) & (coef < high) & (coef != 0))
    centred = X - X.sum(axis=0) / m
    v[free] = 0
    H = centred[:, free].T @ centred[:, free] + exact(options.ridge * np.eye(len(free) + 1))[1:, 1:]
    slopes = exact(options.lasso * np.sign(coef))[free] * m
    system = np.column_stack([H, (y - centred @ v) @ centred[:, free] - slopes])
    for i in range(len(free)):
        pivot = system[i] / system[i, i]
        system -= np.outer(system[:, i], pivot)
        system[i] = pivot
    v[free] = system[:, -1]
    return np.append(v, (y - X @ v).sum() / m)


def powers(x, degree):
    """The data and M as a fit has them, and the user's features in exact arithmetic."""
    terms = Span(tuple(((0, e),) for e in range(1, degree + 1)), True)
    basis = choose_basis(View.of(x), terms, None)
    features = np.column_stack([exact(x) ** e for e in range(1, degree + 1)])
    return basis.expand_to_fit(View.of(x)), basis.to_user[:-1, :-1], features


def as_sparse(X):
    S = scipy.sparse.csr_array(X)
    block = Sparse(S.indptr, S.indices, S.data, X.shape[1])
    return DesignMatrix(View.of(np.empty((len(X), 0))), [block])
