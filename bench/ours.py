"""Our calls, by public names only. Each turns a `Problem` into a `Call`."""

import subprocess
import sys
from functools import partial
from pkgutil import resolve_name
from typing import Any

import numpy as np

import steepest
from bench.case import Call, Contender
from bench.data import Problem, Spec

STEPS = 1000
RIDGES = np.logspace(-1, 5, 10)
LAGS = 20


def predictions(p: Problem, model: Any) -> Any:
    """The answer of a fit: coefficients need not agree where the data barely determine them."""
    return model.predict(p.X[: p.head])


def resolved(p: Problem, options: dict[str, Any]) -> dict[str, Any]:
    """An option that depends on the data is given as a function of the problem."""
    return {name: value(p) if callable(value) else value for name, value in options.items()}


def last_lasso(p: Problem) -> float:
    return float(p.lassos[-1])


def _missing(p: Problem) -> str:
    return "drop" if p.spec.gaps else "raise"


def _bound(function: Any, p: Problem, **options: Any) -> Any:
    return partial(function, p.X, p.y, weights=p.weights, missing=_missing(p), **options)


def peer_steps(spec: Spec) -> int:
    """Return how many steps of a descent a peer is timed on."""
    return min(STEPS, max(3, 200_000_000 // (spec.rows * spec.features)))


def step(p: Problem) -> Call:
    return Call(partial(steepest.gradient_step, p.X, p.y, *p.start))


def descent(p: Problem) -> Call:
    w, b, alpha = p.start
    run = partial(steepest.gradient_descent, p.X, p.y, w, b, None, None, alpha, STEPS)
    return Call(partial(run, verbose=False), lambda out: out[2][: peer_steps(p.spec)])


def zscore(p: Problem) -> Call:
    return Call(partial(steepest.zscore_normalize_features, p.X))


def products(p: Problem) -> Call:
    return Call(partial(steepest.polynomial_features, p.X, 2))


def fit(**options: Any) -> Contender:
    return lambda p: Call(_bound(steepest.fit, p, **resolved(p, options)), partial(predictions, p))


def fit_numbers(p: Problem) -> Call:
    """Fit without the categories."""
    X = p.X[p.X.columns[: p.spec.features]]
    return Call(partial(steepest.fit, X, p.y))


def predict(p: Problem) -> Call:
    model = _bound(steepest.fit, p, ridge=1.0)()
    return Call(partial(model.predict, p.X))


def stream(p: Problem) -> Call:
    chunks = p.chunks()

    def run() -> Any:
        accumulator = steepest.Accumulator(missing=_missing(p))
        for chunk in chunks:
            accumulator.update(chunk.X, chunk.y, chunk.weights)
        return accumulator.fit()

    return Call(run, partial(predictions, p))


def long_stream(p: Problem) -> Call:
    """Feed the same chunk until 40 GB have passed. The point is the peak memory."""

    def run() -> Any:
        accumulator = steepest.Accumulator()
        for _ in range(round(40e9 / p.numbers.nbytes)):
            accumulator.update(p.X, p.y)
        return accumulator.fit()

    return Call(run, partial(predictions, p))


def dask_fit(p: Problem) -> Call:
    import dask.array as da

    from steepest.dask import fit

    rows = -(-p.spec.rows // 8)
    X, y = da.from_array(p.X, (rows, -1), name=False), da.from_array(p.y, rows)
    return Call(partial(fit, X, y), partial(predictions, p))


def lasso_search(p: Problem) -> Call:
    """The answer is the mean held-out error of each penalty, in rising order."""
    run = _bound(steepest.cross_validate, p, lasso=p.lassos, folds=p.folds, standardize=False)
    return Call(run, lambda found: np.sort(found.errors.mean(axis=1)))


def ridge_search(p: Problem) -> Call:
    run = _bound(steepest.cross_validate, p, ridge=RIDGES, folds=p.folds, standardize=False)
    return Call(run, lambda found: predictions(p, found.model))


def absorb(p: Problem) -> Call:
    """Absorb every category, and cluster by the first. Their labels are plain integers."""
    table = labelled(p)
    X, y, names = table.drop(columns="y"), p.y, [f"g{j}" for j in range(len(p.codes))]

    def run() -> Any:
        model = steepest.fit(X, y, absorb=names, weights=p.weights, missing=_missing(p))
        return model.robust(X, y, cluster="g0", weights=p.weights)

    return Call(run, lambda model: (model.coef, model.stderr))


def labelled(p: Problem) -> Any:
    """Return the pandas frame with its target, and with integers for its categories."""
    return p.X.assign(y=p.y, **{f"g{j}": code for j, code in enumerate(p.codes)})


def stderr(p: Problem) -> Call:
    run = _bound(steepest.fit, p)
    return Call(lambda: run().stderr)


def fitter(fit: Any, timed: bool) -> Any:
    """Return a function that gives a model, which is fitted now unless that is to be timed."""
    if timed:
        return fit
    model = fit()
    return lambda: model


def robust(kind: str, with_fit: bool = False) -> Contender:
    def prepare(p: Problem) -> Call:
        options = {
            "cluster": {"cluster": p.clusters[0]},
            "two_way": {"cluster": p.clusters},
            "newey_west": {"lags": LAGS},
        }.get(kind, {"kind": kind.upper()})
        model = fitter(_bound(steepest.fit, p), with_fit)
        return Call(lambda: model().robust(p.X, p.y, weights=p.weights, **options).stderr)

    return prepare


def influence(with_fit: bool) -> Contender:
    def prepare(p: Problem) -> Call:
        model = fitter(partial(steepest.fit, p.X, p.y), with_fit)
        return Call(lambda: model().influence(p.X, p.y)["cooks_distance"])

    return prepare


def groups(p: Problem) -> Call:
    """The answer of many fits is each one's first coefficient, which its rows always determine."""
    return Call(_bound(steepest.fit_groups, p, by=p.groups), lambda fits: fits.coef[..., 0])


def rolling(p: Problem) -> Call:
    run = _bound(steepest.fit_rolling, p, window=p.spec.span, min_rows=p.spec.span // 2)
    return Call(run, lambda fits: fits.coef[p.spec.span - 1 :, ..., 0])


# The rest also serve the peers, which have the same interface in another module.


def estimator(path: str, answer: Any = predictions, **parameters: Any) -> Contender:
    def prepare(p: Problem) -> Call:
        model = resolve_name(path)(**resolved(p, parameters))
        weights = {"sample_weight": p.weights} if p.spec.weighted else {}
        return Call(partial(model.fit, p.X, p.y, **weights), partial(answer, p))

    return prepare


def predictor(path: str) -> Contender:
    """Predict with a linear estimator whose coefficients are drawn at random."""

    def prepare(p: Problem) -> Call:
        model = resolve_name(path)().fit(p.X[:10], p.y[:10])
        coef = np.random.default_rng(0).normal(size=model.coef_.shape)
        model.coef_ = coef.astype(model.coef_.dtype)
        model.intercept_ = np.ones_like(model.intercept_)
        return Call(partial(model.predict, p.X))

    return prepare


def transformer(path: str, **parameters: Any) -> Contender:
    def prepare(p: Problem) -> Call:
        return Call(partial(resolve_name(path)(**resolved(p, parameters)).fit_transform, p.X))

    return prepare


def lasso_path(path: str) -> Contender:
    """A path has no intercept, so the data are centred beforehand."""

    def prepare(p: Problem) -> Call:
        X, y = p.X - p.X.mean(axis=0), p.y - p.y.mean()
        return Call(partial(resolve_name(path).path, X, y, alphas=p.lassos), lambda out: out[1])

    return prepare


def importer(module: str) -> Contender:
    """Import a module in a new interpreter, whose own start is not counted."""
    code = f"from time import perf_counter as now; t = now(); import {module}; print(now() - t)"

    def run() -> float:
        return float(subprocess.check_output([sys.executable, "-c", code]))

    return lambda _: Call(run, self_timed=True)
