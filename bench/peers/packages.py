"""Other packages, at their default settings."""

import ctypes
import os
import sys
from functools import partial
from importlib import import_module
from pkgutil import resolve_name
from typing import Any

import numpy as np
from scipy import linalg, optimize, sparse

from bench import machine, ours
from bench.case import Call, Contender, Peer
from bench.data import FOLDS, FRAMES, Design, Problem, Spec
from bench.peers.by_hand import linear

SKLEARN, LINEAR = "scikit-learn", "sklearn.linear_model"
ONEDAL_ISAS = ("SSE2", "SSE4.2", "AVX2", "AVX-512")  # its CPU ids are 0, 2, 4 and 6


def _predictions(p: Problem, model: Any) -> Any:
    return model.predict(p.part(0, p.head).design().X)


def held_out_errors(_: Problem, model: Any) -> Any:
    return np.sort(model.mse_path_.mean(axis=1))


def on_design(path: str, answer: Any = _predictions, **parameters: Any) -> Contender:
    """Fit an estimator to the complete rows as numbers."""

    def prepare(p: Problem) -> Call:
        model = resolve_name(path)(**ours.resolved(p, parameters))

        def run() -> Any:
            X, y, weights, _ = p.design()
            return model.fit(X, y) if weights is None else model.fit(X, y, sample_weight=weights)

        return Call(run, partial(answer, p))

    return prepare


def sklearn(name: str, iterates: bool = False, **parameters: Any) -> list[Peer]:
    return parent(on_design(f"{LINEAR}.{name}", **parameters), iterates)


def parent(prepare: Contender, iterates: bool) -> list[Peer]:
    """scikit-learn's estimator, as one of two peers: on sparse data, they all iterate."""
    return [
        Peer(SKLEARN, prepare, iterates, suits=lambda spec: not spec.is_sparse),
        Peer(SKLEARN, prepare, iterates=True, suits=lambda spec: spec.is_sparse),
    ]


def our_folds(p: Problem) -> Any:
    from sklearn.model_selection import PredefinedSplit

    return PredefinedSplit(p.folds[p.design().kept])


def _products(p: Problem) -> Call:
    """It gives a frame for a frame, as `polynomial_features` does."""
    from sklearn.preprocessing import PolynomialFeatures

    output = p.spec.container if p.spec.container in FRAMES else "default"
    model = PolynomialFeatures(include_bias=False).set_output(transform=output)
    return Call(partial(model.fit_transform, p.X))


def _has_one_target(spec: Spec) -> bool:
    return spec.targets == 1


def _skglm(p: Problem) -> Call:
    call = on_design("skglm.Lasso", alpha=ours.last_lasso)(p)
    from skglm import Lasso

    X, y, _, _ = p.part(0, p.head).design()
    Lasso(alpha=1e-9, max_iter=2, max_epochs=20).fit(X, y)  # compiles
    return call


def _adelie_path(design: Design, weights: Any, lassos: Any) -> tuple[Any, Any]:
    import adelie

    family = adelie.glm.gaussian(design.y, weights=weights / weights.sum())
    options = {"early_exit": False, "progress_bar": False, "n_threads": machine.threads()}
    state = adelie.grpnet(design.X, family, lmda_path=lassos, **options)
    return state.betas.T, state.intercepts


def _for_adelie(p: Problem) -> Design:
    X, y, weights, kept = p.design()
    X = sparse.csc_matrix(X, dtype=float) if p.spec.is_sparse else np.asfortranarray(X, float)
    return Design(X, y.astype(float), np.ones(len(y)) if weights is None else weights, kept)


def _adelie_search(p: Problem) -> Call:
    """The loop of its `cv_grpnet`, which gives held-out rows no weight, on our folds."""
    import adelie

    def run() -> Any:
        design, errors = _for_adelie(p), 0
        X = design.X
        if p.spec.is_sparse:
            design = design._replace(X=adelie.matrix.sparse(X, n_threads=machine.threads()))
        for fold in range(FOLDS):
            held = p.folds[design.kept] == fold
            coef, intercepts = _adelie_path(design, design.weights * ~held, p.lassos)
            used = np.unique(coef.indices)
            fitted = X[:, used][held] @ coef[used].toarray() + intercepts
            errors += np.average((fitted.T - design.y[held]) ** 2, 1, design.weights[held])
        _adelie_path(design, design.weights, p.lassos[: errors.argmin() + 1])
        return np.sort(errors / FOLDS)

    return Call(run)


def glum(low: float, high: float) -> Peer:
    prepare = on_design(
        "glum.GeneralizedLinearRegressor",
        alpha=0,
        lower_bounds=lambda p: np.full(p.spec.width, low),
        upper_bounds=lambda p: np.full(p.spec.width, high),
    )
    return Peer("glum", prepare, iterates=True)


def _nnls(p: Problem) -> Call:
    def run() -> Any:
        means = p.X.mean(axis=0)
        coef = optimize.nnls(p.X - means, p.y - p.y.mean())[0]
        return coef, p.y.mean() - means @ coef

    return Call(run, partial(linear, p))


def lsq_linear(low: float, high: float) -> Peer:
    def prepare(p: Problem) -> Call:
        def run() -> Any:
            X, y, weights, _ = p.design()
            root = np.ones(len(y)) if weights is None else np.sqrt(weights)
            stack = sparse.hstack if p.spec.is_sparse else np.hstack
            A = sparse.diags_array(root) @ stack([X, np.ones((len(y), 1))])
            bounds = np.array([(low, high)] * X.shape[1] + [(-np.inf, np.inf)]).T
            theta = optimize.lsq_linear(
                A, root * y, bounds, "trf" if p.spec.is_sparse else "bvls"
            ).x
            return theta[:-1], theta[-1]

        return Call(run, partial(linear, p))

    return Peer("SciPy", prepare, iterates=True, suits=_has_one_target)


def onedal_kernels() -> str:
    """Load oneDAL and name the kernels that it chose, which depends on the CPU's maker too."""
    import_module("sklearnex")
    if sys.platform != "linux":
        return "kernels unknown, and not capped"
    # MKL_ENABLE_INSTRUCTIONS caps the MKL inside it. Its own kernels answer only to its C++ API.
    library = ctypes.CDLL("libonedal_core.so.4")
    prefix = "_ZN4daal8services10interface111Environment"
    get_instance = library[prefix + "11getInstanceEv"]
    get_instance.restype = ctypes.c_void_p
    environment = ctypes.c_void_p(get_instance())
    if os.environ.get("MKL_ENABLE_INSTRUCTIONS") == "AVX2":
        library[prefix + "8setCpuIdEi"](environment, ONEDAL_ISAS.index("AVX2") * 2)
    return f"{ONEDAL_ISAS[library[prefix + '8getCpuIdEi'](environment, 0) // 2]} kernels"


def onedal(path: str, iterates: bool = False, **parameters: Any) -> Peer:
    def prepare(p: Problem) -> Call:
        onedal_kernels()
        return ours.estimator(path, **parameters)(p)

    return Peer("oneDAL", prepare, iterates)


def _tabmat(p: Problem) -> Call:
    import tabmat

    def run() -> Any:
        A = tabmat.from_pandas(p.X.assign(one=1.0), drop_first=True)
        factor = linalg.cho_factor(A.sandwich(np.ones(len(p.y))))
        return A, linalg.cho_solve(factor, A.transpose_matvec(p.y))

    return Call(run, lambda found: found[0].matvec(found[1])[: p.head])


def _dask_lstsq(p: Problem) -> Call:
    import dask.array as da

    rows = -(-p.spec.rows // 8)
    A = np.column_stack([p.X, np.ones(p.spec.rows)])
    X, y = da.from_array(A, (rows, -1), name=False), da.from_array(p.y, rows)
    return Call(lambda: da.linalg.lstsq(X, y)[0].compute(), lambda theta: A[: p.head] @ theta)


def _feols(module: str, p: Problem) -> Call:
    """It keeps the levels that have one row, as we do."""
    table, names = ours.labelled(p), list(p.X.columns)
    formula = f"y ~ {' + '.join(names[: p.spec.features])} | {' + '.join(names[p.spec.features :])}"
    options = {"vcov": {"CRV1": "g0"}, "fixef_rm": "none"}
    if p.spec.weighted:
        table, options["weights"] = table.assign(weight=p.weights), "weight"
    run = partial(import_module(module).feols, formula, table, **options)
    return Call(run, lambda found: (found.coef(), found.se()))


def _least_squares(p: Problem) -> Any:
    """Return a maker of statsmodels' model, which is given its columns for free."""
    from statsmodels.regression.linear_model import OLS, WLS

    X, y, weights, _ = p.design()
    A = np.column_stack([np.ones(len(y)), X])
    if weights is None:
        return partial(OLS, y.astype(float), A, hasconst=True)
    return partial(WLS, y.astype(float), A, weights, hasconst=True)


def _stderr(p: Problem) -> Call:
    model = _least_squares(p)
    return Call(lambda: model().fit().bse[1:])


def _fitter(p: Problem, timed: bool) -> Any:
    model = _least_squares(p)
    return ours.fitter(lambda: model().fit(), timed)


def influence(with_fit: bool) -> Peer:
    def prepare(p: Problem) -> Call:
        fitted = _fitter(p, with_fit)
        return Call(lambda: fitted().get_influence().cooks_distance[0])

    return Peer("statsmodels", prepare)


def robust(kind: str, with_fit: bool) -> Peer:
    def prepare(p: Problem) -> Call:
        fitted, clusters = _fitter(p, with_fit), np.column_stack(p.clusters)[p.design().kept]
        options = {
            "cluster": {"cov_type": "cluster", "groups": clusters[:, 0].copy()},
            "two_way": {"cov_type": "cluster", "groups": clusters},
            "newey_west": {"cov_type": "HAC", "maxlags": ours.LAGS},
        }.get(kind, {"cov_type": kind.upper()})

        def run() -> Any:
            found = fitted()
            found._cache.pop(f"cov_{kind.upper()}", None)  # or only the first call would compute it
            return found.get_robustcov_results(**options).bse[1:]

        return Call(run)

    return Peer("statsmodels", prepare)


def _is_plain(spec: Spec) -> bool:
    return spec.targets == 1 and not (spec.weighted or spec.levels or spec.gaps or spec.redundant)


def _polars_table(p: Problem) -> tuple[Any, list[str]]:
    import polars as pl

    table = pl.from_numpy(p.numbers.astype(float), orient="row")
    return table.with_columns(y=p.y.astype(float)), table.columns


def _polars_groups(p: Problem) -> Call:
    import polars_ds

    table, names = _polars_table(p)
    table = table.with_columns(key=p.groups)
    fit = polars_ds.lin_reg(*names, target="y", add_bias=True).alias("coef")
    return Call(lambda: table.group_by("key").agg(fit), lambda t: t.sort("key")["coef"].list[0])


def _polars_rolling(p: Problem) -> Call:
    import polars_ds

    (table, names), span = _polars_table(p), p.spec.span
    fit = polars_ds.rolling_lin_reg(*names, target="y", window_size=span, add_bias=True)
    run = partial(table.select, fit)
    return Call(run, lambda found: found.to_series().struct["coeffs"][span - 1 :].list[0])


def _polars_slope(p: Problem) -> Call:
    import polars as pl

    (table, (x,)), span = _polars_table(p), p.spec.span
    slope = pl.rolling_cov(x, "y", window_size=span) / pl.col(x).rolling_var(span)
    return Call(partial(table.select, slope), lambda found: found.to_series()[span - 1 :])


SKGLM = Peer("skglm", _skglm, True, True, lambda spec: _has_one_target(spec) and not spec.weighted)
ADELIE = Peer("adelie", _adelie_search, iterates=True, suits=_has_one_target)
PRODUCTS = Peer(SKLEARN, _products)
NNLS = Peer("SciPy", _nnls)
TABMAT = Peer("tabmat", _tabmat)
DASK = Peer("dask.array", _dask_lstsq)
FEREG = Peer("fereg", partial(_feols, "fereg"), iterates=True)
PYFIXEST = Peer("pyfixest", partial(_feols, "pyfixest"), iterates=True)
STDERR = Peer("statsmodels", _stderr)
POLARS_GROUPS = Peer("polars-ds", _polars_groups, suits=_is_plain)
POLARS_SLOPE = Peer("Polars", _polars_slope, suits=_is_plain)
POLARS_ROLLING = Peer("polars-ds", _polars_rolling, suits=_is_plain)
