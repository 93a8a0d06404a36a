"""Names from statsmodels, scikit-learn, R and the course get an error that says what to write."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from steepest._fitted.robust import KINDS

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

# Each key lists the names that share a pointer. That of an attribute begins with a member of Model.
_ATTRIBUTES = {
    "params coefficients": "coef and .intercept, or .table() for both with their names",
    "coef_": "coef",
    "intercept_": "intercept",
    "fit": "summary() or .predict(X): it is fitted already",
    "bse se std_errors": "stderr and .intercept_stderr",
    "resid": "residuals(X, y)",
    "fittedvalues fitted_values": "predict(X)",
    "rsquared r_squared": "r2",
    "rsquared_adj": "adjusted_r2",
    "nobs": "n_rows",
    "df_resid": "df_residual",
    "ssr": "rss",
    "llf": "loglik",
    "confint": "conf_int()",
    "cov_params vcov": "cov(intercept=True)",
    "tidy": "table()",
    "f_test t_test wald_test": "test(hypothesis)",
    "get_prediction": "predict_interval(X)",
    "get_influence": "influence(X, y)",
    "get_robustcov_results": "robust(X, y)",
    "feature_names_in_": "feature_names",
    "n_features_in_": "n_columns",
    "n_iter_": "n_iter",
}
_KEYWORDS = {
    "data formula": "pass the formula and then the table by position, as in ('y ~ x', df)",
    "cluster": "errors are clustered after the fit: write model.robust(X, y, cluster=...)",
    "vcov cov_type cov_kwds": (
        "errors are made robust after the fit: write model.robust(X, y, 'HC1'), or give it "
        "cluster= or lags="
    ),
    "alpha": (
        "for a penalty write ridge= or lasso=, and for a step size "
        "fit(X, y, method='descent', learning_rate=...)"
    ),
    "num_iters": "write fit(X, y, method='descent', max_iter=...)",
    "fit_intercept": "write intercept=",
    "sample_weight": "write weights=",
    "cv": "write cross_validate(..., folds=...)",
    "groups groupby": "write fit_groups(..., by=...), or cross_validate(..., folds=...)",
    "min_periods min_nobs": "write fit_rolling(..., min_rows=...)",
    "loss": (
        "steepest minimises squared errors only; for another loss, use scikit-learn's "
        "HuberRegressor or QuantileRegressor"
    ),
    "device": "steepest runs on the CPU only, so leave it out; steepest.config sets the threads",
}
_ROBUST_ROWS = (
    "robust needs the data that were fitted, since a model keeps no copy of them; write "
    "model.robust(X, y, {0}), or model.robust(df, {0}) after a fit by formula or by name"
)


def _pointer(table: dict[str, str], name: str) -> str | None:
    return next((pointer for names, pointer in table.items() if name in names.split()), None)


def missing_attribute(result: object, name: str, model: type, way_to_model: str) -> Any:
    """The `__getattr__` of a Model, or of a result that holds one, as in "fits[key]"."""
    kind, pointer = type(result), _pointer(_ATTRIBUTES, name)
    if not name.startswith("_") and hasattr(model, name) and not hasattr(kind, name):
        pointer = name
    if pointer is None:
        return object.__getattribute__(result, name)  # Python's own error, or that of a property
    member = pointer.replace("(", " ").split()[0]
    owner = kind.__name__.lower() if hasattr(kind, member) else way_to_model
    message = f"{kind.__name__!r} object has no attribute {name!r}; write {owner}.{pointer}"
    raise AttributeError(message, name=None)  # given a name, Python adds a guess of its own


def points_keywords(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """The keywords stay out of the signature, so that type checkers refuse them too."""

    @functools.wraps(function)
    def call(*args: Arguments.args, **keywords: Arguments.kwargs) -> Returned:
        try:
            return function(*args, **keywords)
        except TypeError:
            for name in keywords:
                pointer = _pointer(_KEYWORDS, name)
                if pointer and name not in inspect.signature(function).parameters:
                    raise TypeError(
                        f"{function.__qualname__}() has no {name}=; {pointer}"
                    ) from None
            raise

    return call


def points_to_rows(robust: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Elsewhere a model keeps its rows, so users give `Model.robust` only the kind of errors."""

    @functools.wraps(robust)
    def call(*args: Arguments.args, **keywords: Arguments.kwargs) -> Returned:
        try:
            return robust(*args, **keywords)
        except (TypeError, ValueError):
            given = dict(zip(["self", "X", "y"], args, strict=False)) | keywords
            if (request := _request_without_rows(given)) is None:
                raise
            raise TypeError(_ROBUST_ROWS.format(request)) from None

    return call


def _request_without_rows(given: dict[str, Any]) -> str | None:
    """Its keywords as they should be written, if it lacks X or has a kind in the place of y."""
    X, y, kind = given.get("X"), given.get("y"), given.get("kind")
    if X is None or isinstance(X, str):
        kind = X or kind
    elif isinstance(y, str) and y in KINDS and y not in given["self"].target_names:
        kind = y
    else:
        return None
    if kind == "cluster" or given.get("cluster") is not None:
        return "cluster=..."
    if kind == "HAC" or given.get("lags") is not None:
        return "lags=..."
    return f"kind={kind if kind in KINDS else 'HC3'!r}"
