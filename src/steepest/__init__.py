"""Fast, accurate multiple linear regression.

Start with ``model = steepest.fit(X, y)`` or ``steepest.fit("price ~ size + town", df)``, and then
``model.summary()`` and ``model.predict(new)``. Each name below has its own help, with an example.

One model
    `fit` gives a `Model`. `cross_validate` chooses its degree and penalties, in a `Selection`.
    `compare` and `tabulate` set models side by side, in a `Table`. `load` reads a saved one.
Many models
    `fit_groups`, `fit_rolling` and `fit_targets` give `Fits`.
Rows that come in chunks
    `Accumulator`.
The course's lab
    `compute_cost`, `compute_gradient`, `gradient_step`, `gradient_descent` and `predict`.
Features
    `zscore_normalize_features`, `mean_normalize_features`, `minmax_normalize_features`,
    `max_normalize_features` and `polynomial_features`.
Threads and the backend
    `config` and `backend_info`.
Modules
    `steepest.sklearn` has scikit-learn's estimators, `steepest.plot` draws, `steepest.dask` fits
    on Dask, and `steepest.course` has the course's other spellings.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from steepest._api.lab import (
    compute_cost,
    compute_gradient,
    gradient_descent,
    gradient_step,
    predict,
)
from steepest._backend import BackendInfo, backend_info, config
from steepest._errors import ConvergenceWarning, DivergenceError, DivergenceWarning, RankWarning
from steepest._io import retired as _retired

if TYPE_CHECKING:
    from steepest import course as course
    from steepest import dask as dask
    from steepest import plot as plot
    from steepest import sklearn as sklearn
    from steepest._api.accumulator import Accumulator
    from steepest._api.compare import compare
    from steepest._api.cross_validate import cross_validate
    from steepest._api.fit import fit
    from steepest._api.fit_groups import fit_groups
    from steepest._api.fit_rolling import fit_rolling
    from steepest._api.fit_targets import fit_targets
    from steepest._api.fits import Fits
    from steepest._api.load import load
    from steepest._api.model import Model
    from steepest._api.polynomial_features import polynomial_features
    from steepest._api.scaling import (
        max_normalize_features,
        mean_normalize_features,
        minmax_normalize_features,
        zscore_normalize_features,
    )
    from steepest._api.selection import Selection
    from steepest._api.tabulate import tabulate
    from steepest._report.table import Table

__version__ = "0.3.0"

_retired.install()  # so that old pickles load

__all__ = [
    "Accumulator",
    "BackendInfo",
    "ConvergenceWarning",
    "DivergenceError",
    "DivergenceWarning",
    "Fits",
    "Model",
    "RankWarning",
    "Selection",
    "Table",
    "backend_info",
    "compare",
    "compute_cost",
    "compute_gradient",
    "config",
    "cross_validate",
    "fit",
    "fit_groups",
    "fit_rolling",
    "fit_targets",
    "gradient_descent",
    "gradient_step",
    "load",
    "max_normalize_features",
    "mean_normalize_features",
    "minmax_normalize_features",
    "polynomial_features",
    "predict",
    "tabulate",
    "zscore_normalize_features",
]

# Loaded on first use, which keeps SciPy and the extras out of `import steepest`.
_HOMES = {
    "Accumulator": "_api.accumulator",
    "Fits": "_api.fits",
    "Model": "_api.model",
    "Selection": "_api.selection",
    "Table": "_report.table",
    "compare": "_api.compare",
    "cross_validate": "_api.cross_validate",
    "fit": "_api.fit",
    "fit_groups": "_api.fit_groups",
    "fit_rolling": "_api.fit_rolling",
    "fit_targets": "_api.fit_targets",
    "load": "_api.load",
    "max_normalize_features": "_api.scaling",
    "mean_normalize_features": "_api.scaling",
    "minmax_normalize_features": "_api.scaling",
    "zscore_normalize_features": "_api.scaling",
    "polynomial_features": "_api.polynomial_features",
    "tabulate": "_api.tabulate",
    # What `test`, `table` and `summary` return. Their pickles use these names.
    "FTest": "_report.hypotheses",
    "CoefficientTable": "_report.coefficients",
    "Report": "_report.table",
}
_SUBMODULES = ("course", "dask", "plot", "sklearn")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _SUBMODULES:
            return import_module(f"steepest.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'steepest' has no attribute {name!r}")
        module = import_module(f"steepest.{_HOMES[name]}")
        value = getattr(module, name)
        globals()[name] = value
        return value


def __dir__() -> list[str]:
    """A submodule is listed once it is loaded, or else `help` would import every extra."""
    return [*__all__, *(name for name in _SUBMODULES if name in globals()), "__version__"]
