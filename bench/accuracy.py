"""Count the correct digits in the worst coefficient of NIST's least-squares sets.

Longley and Wampler 1 and 2 need no files. For all eleven sets, STEEPEST_REFERENCE_DATA names a
folder whose `nist` holds the .dat files. The limit is the exact solution for the data as rounded to
float64. A solver has its default settings unless its row names another.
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

from bench import report
from tests import nist


def _parameters(data: nist.Regression, intercept: Any, coef: Any) -> Any:
    return np.r_[intercept, coef] if data.intercept else coef


def ours(backend: str, data: nist.Regression) -> Any:
    import steepest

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


def main() -> None:
    names = nist.REGRESSION if os.environ.get("STEEPEST_REFERENCE_DATA") else nist.WITHOUT_FILES
    solvers: dict[str, Callable[[nist.Regression], Any]] = {
        "limit": lambda data: nist.exact_fit(data.X, data.y, data.intercept),
        "steepest, native": partial(ours, "native"),
        "steepest, numpy": partial(ours, "numpy"),
        f"scikit-learn {version('scikit-learn')}": partial(estimator, "sklearn"),
        f"scikit-learn {version('scikit-learn')}, tol=0": partial(estimator, "sklearn", tol=0),
        f"statsmodels {version('statsmodels')}, QR": statsmodels_qr,
    }
    if find_spec("sklearnex"):  # the bench extra has it only on x86-64 Linux
        solvers[f"oneDAL {version('scikit-learn-intelex')}"] = partial(estimator, "sklearnex")
    sets = [nist.load(name) for name in names]
    report.header("", *names)
    for name, solve in solvers.items():
        with warnings.catch_warnings(action="ignore"):
            report.row(name, *(f"{nist.digits(solve(data), data.coef):.1f}" for data in sets))
