"""The best few lines of numpy and SciPy that we could write. They check nothing."""

from functools import partial
from typing import Any

import numpy as np
from scipy import linalg, optimize

import steepest
from bench.case import Call, Peer
from bench.data import FOLDS, Design, Problem, Spec
from bench.ours import RIDGES

NAME = "by hand"
CUTOFF = 1e-11  # of the largest eigenvalue, for a singular Gram


def _fits_a_gram(spec: Spec) -> bool:
    return not spec.is_sparse and spec.width < spec.rows


def linear(p: Problem, found: tuple[Any, Any]) -> Any:
    """Return the answer for coefficients in columns, and their intercepts."""
    coef, intercept = found
    return p.part(0, p.head).design().X @ coef + intercept


def _sums(design: Design, rows: Any = slice(None)) -> tuple[Any, Any]:
    """Return AᵀWA and AᵀWy for A = [X 1], without forming A."""
    X, y = np.asarray(design.X[rows], float), design.y[rows]
    root = np.ones(len(y))
    if design.weights is not None:
        root = np.sqrt(design.weights[rows])
        X, y = X * root[:, None], (y.T * root).T
    gram = np.empty((X.shape[1] + 1,) * 2)
    gram[:-1, :-1] = X.T @ X
    gram[-1] = gram[:, -1] = np.append(root @ X, root @ root)
    return gram, np.concatenate([X.T @ y, [root @ y]])


def _centred(gram: Any, moments: Any) -> tuple[Any, Any]:
    means = gram[-1, :-1] / gram[-1, -1]
    shift = np.multiply.outer(means, moments[-1])
    return gram[:-1, :-1] - np.outer(means, gram[-1, :-1]), moments[:-1] - shift


def _with_intercept(gram: Any, moments: Any, coef: Any) -> tuple[Any, Any]:
    return coef, (moments[-1] - gram[-1, :-1] @ coef) / gram[-1, -1]


def _solve(gram: Any, moments: Any, ridge: float = 0, singular: bool = False) -> tuple[Any, Any]:
    square, right = _centred(gram, moments)
    if singular and not ridge:
        coef = linalg.pinvh(square, rtol=CUTOFF) @ right
    else:
        square.flat[:: len(square) + 1] += ridge
        coef = linalg.cho_solve(linalg.cho_factor(square), right, check_finite=False)
    return _with_intercept(gram, moments, coef)


def normal_equations(ridge: float = 0) -> Peer:
    def prepare(p: Problem) -> Call:
        solve = partial(_solve, ridge=ridge, singular=p.spec.is_singular)
        return Call(lambda: solve(*_sums(p.design())), partial(linear, p))

    return Peer(NAME, prepare, suits=_fits_a_gram)


def _stream(p: Problem) -> Call:
    chunks = p.chunks()

    def run() -> Any:
        gram = moments = 0
        for chunk in chunks:
            square, right = _sums(chunk.design())
            gram, moments = gram + square, moments + right
        return _solve(gram, moments, singular=p.spec.is_singular)

    return Call(run, partial(linear, p))


def _on_ones(solve: Any) -> Any:
    """Solve with a column of ones, which is given for free."""

    def prepare(p: Problem) -> Call:
        A = np.column_stack([p.numbers, np.ones(p.spec.rows)])
        return Call(partial(solve, A, p.y), lambda theta: A[: p.head] @ theta)

    return prepare


def _predict(p: Problem) -> Call:
    model = steepest.fit(p.X, p.y, ridge=1.0)
    coef, intercept = model.coef.T, model.intercept
    return Call(lambda: p.design().X @ coef + intercept)


def bounded(low: float, high: float) -> Peer:
    def prepare(p: Problem) -> Call:
        def run() -> Any:
            sums = _sums(p.design())
            square, right = _centred(*sums)
            R = linalg.cholesky(square)
            b = linalg.solve_triangular(R, right, trans="T")
            if (low, high) == (0, np.inf):
                return _with_intercept(*sums, optimize.nnls(R, b)[0])
            return _with_intercept(*sums, optimize.lsq_linear(R, b, (low, high), "bvls").x)

        return Call(run, partial(linear, p))

    return Peer(NAME, prepare, suits=lambda s: _one_target_on_a_gram(s) and not s.is_singular)


def _one_target_on_a_gram(spec: Spec) -> bool:
    return _fits_a_gram(spec) and spec.targets == 1


def _gram_path(gram: Any, moments: Any, y: Any, lassos: Any) -> Any:
    """scikit-learn's descent on the centred sums. Of X itself it needs only the shape."""
    from sklearn.linear_model import lasso_path

    square, right = _centred(gram, moments)
    X = np.broadcast_to(0.0, (len(y), len(right)))
    y = np.asarray(y - y.mean(), float)
    lassos = np.multiply(lassos, gram[-1, -1] / len(y))
    return lasso_path(X, y, alphas=lassos, precompute=square, Xy=right, check_input=False)[1]


def _lasso(p: Problem) -> Call:
    lassos = p.lassos[-1:]

    def run() -> Any:
        design = p.design()
        sums = _sums(design)
        return _with_intercept(*sums, _gram_path(*sums, design.y, lassos)[:, 0])

    return Call(run, partial(linear, p))


def _path(p: Problem) -> Call:
    return Call(lambda: _gram_path(*_sums(p.design()), p.y, p.lassos))


def _search(p: Problem, path: Any, penalties: Any) -> tuple[Any, Any]:
    """Cross-validate on each fold's sums. `path` gives [coef; intercept] for each penalty."""
    design = p.design()
    edges = np.searchsorted(p.folds[design.kept], np.arange(FOLDS + 1))
    parts = list(map(slice, edges[:-1], edges[1:]))
    folds = [_sums(design, part) for part in parts]
    gram, moments = map(sum, zip(*folds, strict=True))
    errors = np.zeros(len(penalties))
    for (held, right), part in zip(folds, parts, strict=True):
        y = design.y[part]
        squares = np.average(y**2, 0, None if design.weights is None else design.weights[part])
        theta = path(gram - held, moments - right, np.delete(design.y, part, 0), penalties)
        right = right.reshape(len(held), -1)
        errors += squares.sum() + (theta * (held @ theta - 2 * right)).sum((1, 2)) / held[-1, -1]
    best = path(gram, moments, design.y, penalties[[errors.argmin()]])[0]
    return errors / FOLDS, (best[:-1], best[-1])


def _lassos(gram: Any, moments: Any, y: Any, lassos: Any) -> Any:
    found = _with_intercept(gram, moments, _gram_path(gram, moments, y, lassos))
    return np.vstack(found).T[:, :, None]


def _ridges(gram: Any, moments: Any, _y: Any, ridges: Any) -> Any:
    moments = moments.reshape(len(gram), -1)
    square, right = _centred(gram, moments)
    values, vectors = np.linalg.eigh(square)
    coef = vectors @ (vectors.T @ right / np.add.outer(ridges, values)[:, :, None])
    return np.concatenate([coef, _with_intercept(gram, moments, coef)[1][:, None]], axis=1)


def _lasso_search(p: Problem) -> Call:
    return Call(partial(_search, p, _lassos, p.lassos), lambda found: np.sort(found[0]))


def _ridge_search(p: Problem) -> Call:
    return Call(partial(_search, p, _ridges, RIDGES), lambda found: linear(p, found[1]))


def _rows_with_ones(p: Problem) -> tuple[Any, Any, Any]:
    """Return A = [X 1], WA and y in columns, all with zeros in place of incomplete rows."""
    design = p.design()
    A = np.zeros((p.spec.rows, design.X.shape[1] + 1))
    A[design.kept, :-1], A[design.kept, -1] = design.X, 1
    if p.spec.condition > 1:  # the offsets would cost the Gram its last digits
        A[design.kept, :-1] -= design.X.mean(axis=0)
    return A, A if p.weights is None else A * p.weights[:, None], p.y.reshape(len(A), -1)


def _first_coefficients(spec: Spec, grams: Any, moments: Any) -> Any:
    if spec.redundant or spec.levels:  # a group or a window may lack a level
        norms = np.sqrt(np.einsum("gii->i", grams) / len(grams))[:, None]
        norms[norms == 0] = 1
        inverses = np.linalg.pinv(grams / (norms * norms.T), rcond=CUTOFF, hermitian=True)
        return (inverses @ (moments / norms))[:, 0] / norms[0]
    return np.linalg.solve(grams, moments)[:, 0]


def _groups(p: Problem) -> Call:
    """The normal equations of a stack. It knows that the groups are of one size."""

    def run() -> Any:
        order = np.argsort(p.groups) if p.spec.shuffled else slice(None)
        A, WA, y = (a[order].reshape(-1, p.spec.span, a.shape[1]) for a in _rows_with_ones(p))
        return _first_coefficients(p.spec, WA.mT @ A, WA.mT @ y)

    return Call(run)


def _rolling(p: Problem) -> Call:
    """Differences of running sums."""

    def windows(left: Any, right: Any) -> Any:
        sums = np.cumsum(left[:, :, None] * right[:, None], axis=0)
        sums[p.spec.span :] -= sums[: -p.spec.span].copy()
        return sums[p.spec.span - 1 :]

    def run() -> Any:
        A, WA, y = _rows_with_ones(p)
        return _first_coefficients(p.spec, windows(WA, A), windows(WA, y))

    return Call(run)


def _mean_normalize(p: Problem) -> Call:
    def run() -> Any:
        X = np.asarray(p.X)
        return (X - X.mean(axis=0)) / np.ptp(X, axis=0)

    return Call(run)


LSTSQ = Peer("lstsq", _on_ones(lambda A, y: np.linalg.lstsq(A, y)[0]))
PINV = Peer("pinv", _on_ones(lambda A, y: np.linalg.pinv(A) @ y))
STREAM = Peer(NAME, _stream)
PREDICT = Peer(NAME, _predict)
LASSO = Peer(NAME, _lasso, iterates=True, suits=_one_target_on_a_gram)
PATH = Peer(NAME, _path, iterates=True)
LASSO_SEARCH = Peer(NAME, _lasso_search, iterates=True, suits=_one_target_on_a_gram)
RIDGE_SEARCH = Peer(NAME, _ridge_search, suits=_fits_a_gram)
GROUPS = Peer(NAME, _groups)
ROLLING = Peer(NAME, _rolling)
MEAN_NORMALIZE = Peer(NAME, _mean_normalize)
