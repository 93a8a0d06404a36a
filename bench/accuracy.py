"""Count the correct digits in the worst coefficient of NIST's least-squares sets.

Wampler 1 and 2 need no files, and Longley comes with statsmodels. For all eleven sets,
STEEPEST_REFERENCE_DATA names a folder whose `nist` holds the .dat files. The limit is the exact
solution for the data as rounded to float64. A solver has its default settings unless its row names
another. A package that is not installed has no row.
"""

import os
import warnings
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any

import numpy as np

import steepest
from bench import report
from tests import nist


def _parameters(data: nist.Regression, intercept: Any, coef: Any) -> Any:
    return np.r_[intercept, coef] if data.intercept else coef


def ours(backend: str, data: nist.Regression) -> Any:
    with steepest.config(backend=backend):
        model = steepest.fit(data.X, data.y, intercept=data.intercept)
    return _parameters(data, model.intercept, model.coef)


def estimator(package: str, data: nist.Regression, **settings: float) -> Any:
    regressor = resolve_name(f"{package}.linear_model.LinearRegression")
    model = regressor(fit_intercept=data.intercept, **settings).fit(data.X, data.y)
    return _parameters(data, model.intercept_, model.coef_)


def statsmodels_qr(data: nist.Regression) -> Any:
    from statsmodels.regression.linear_model import OLS

    X = np.insert(data.X, 0, 1, axis=1) if data.intercept else data.X
    return OLS(data.y, X).fit(method="qr").params


def installed_solvers() -> dict[str, Callable[[nist.Regression], Any]]:
    solvers = {"limit": lambda data: nist.exact_fit(data.X, data.y, data.intercept)}
    if steepest.backend_info().backend == "native":
        solvers["steepest, native"] = partial(ours, "native")
    solvers["steepest, numpy"] = partial(ours, "numpy")
    if find_spec("sklearn"):
        name = f"scikit-learn {version('scikit-learn')}"
        solvers[name] = partial(estimator, "sklearn")
        if "tol" in resolve_name("sklearn.linear_model.LinearRegression")().get_params():
            solvers[f"{name}, tol=0"] = partial(estimator, "sklearn", tol=0)
    if find_spec("statsmodels"):
        solvers[f"statsmodels {version('statsmodels')}, QR"] = statsmodels_qr
    if find_spec("sklearnex"):
        solvers[f"oneDAL {version('scikit-learn-intelex')}"] = partial(estimator, "sklearnex")
    return solvers


def available_sets() -> list[str]:
    names = nist.REGRESSION if os.environ.get("STEEPEST_REFERENCE_DATA") else nist.WITHOUT_FILES
    return [name for name in names if name != "Longley" or find_spec("statsmodels")]


def main() -> None:
    names = available_sets()
    sets = [nist.load(name) for name in names]
    report.header("", *names)
    for name, solve in installed_solvers().items():
        with warnings.catch_warnings(action="ignore"):
            report.row(name, *(f"{nist.digits(solve(data), data.coef):.1f}" for data in sets))
