"""scikit-learn's linear models and scalers on steepest's solvers: change the import only.

Any other name of `sklearn.linear_model` or `sklearn.preprocessing` is scikit-learn's own.
"""

from importlib import import_module
from typing import Any

from steepest._errors import importing_extra

with importing_extra("steepest.sklearn", "scikit-learn"):
    import sklearn.base  # noqa: F401

from steepest.sklearn._descent import GradientDescentRegressor
from steepest.sklearn._export import to_sklearn
from steepest.sklearn._incremental import IncrementalLinearRegression
from steepest.sklearn._lasso import ElasticNet, Lasso
from steepest.sklearn._lasso_cv import ElasticNetCV, LassoCV
from steepest.sklearn._linear import LinearRegression, Ridge
from steepest.sklearn._polynomial import PolynomialFeatures
from steepest.sklearn._ridge_cv import RidgeCV
from steepest.sklearn._scalers import MaxAbsScaler, MeanNormalizer, MinMaxScaler, StandardScaler
from steepest.sklearn._sgd import SGDRegressor

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "GradientDescentRegressor",
    "IncrementalLinearRegression",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "MaxAbsScaler",
    "MeanNormalizer",
    "MinMaxScaler",
    "PolynomialFeatures",
    "Ridge",
    "RidgeCV",
    "SGDRegressor",
    "StandardScaler",
    "to_sklearn",
]

# A pickle names a class by its module, and only this one is public.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__


def __getattr__(name: str) -> Any:
    if not name.startswith("_"):
        for home in ("sklearn.linear_model", "sklearn.preprocessing"):
            module = import_module(home)
            if name in module.__all__:
                return getattr(module, name)
    raise AttributeError(
        f"module 'steepest.sklearn' has no attribute {name!r}, and nor have sklearn.linear_model "
        "and sklearn.preprocessing"
    )
