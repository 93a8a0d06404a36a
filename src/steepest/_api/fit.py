"""`fit`: from a table to a `Model`."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from steepest._api.habits import points_keywords
from steepest._api.model import Model
from steepest._api.signatures import DataLike, short_signature
from steepest._backend import Array
from steepest._fitted.fitted import Fitted
from steepest._fitted.iteration import iteration_settings
from steepest._fitted.penalty import Bounds, Penalty, Redundant
from steepest._inputs.read import read
from steepest._inputs.schema import DesignSettings
from steepest._inputs.schema_reader import SchemaReader
from steepest._inputs.sources import Lazy
from steepest._inputs.values import is_source, split_formula
from steepest._jobs.fitting import FitJob, for_chunks
from steepest._jobs.source_route import open_source, sum_over_source
from steepest._report.fit_warnings import warn_of_dependence, warn_unless_converged


@short_signature
@points_keywords
def fit(
    X: DataLike | Lazy,
    y: DataLike | Lazy,
    *,
    method: Literal["exact", "descent", "cg"] = "exact",
    degree: int = 1,
    terms: Sequence[Any] | None = None,
    ridge: float = 0.0,
    lasso: float = 0.0,
    bounds: Bounds = None,
    standardize: bool = False,
    weights: DataLike | None = None,
    intercept: bool = True,
    missing: Literal["raise", "drop"] = "raise",
    redundant: Redundant = "shortest",
    absorb: Any = None,
    max_iter: int | None = None,
    tol: float | None = None,
    learning_rate: float | None = None,
    callback: Callable[[int, Array, float, float], object] | None = None,
) -> Model:
    """Fit a linear model by least squares.

    The data are spelled ``fit(X, y)``, ``fit(df, "price")`` or ``fit("price ~ size + town", df)``.

    Parameters
    ----------
    X : array_like, data frame, dict or sparse matrix of shape (m, n) or (m,), or a formula
        Text and categorical columns of a frame become dummies against their first level. In place
        of a frame may stand a Polars LazyFrame, a DuckDB relation, a pyarrow Dataset or an iterator
        of tables. It is read a batch at a time, and y and the weights must then name its columns.
    y : array_like of shape (m,) or (m, k), a name or a list of names, or a formula's table
        If it names columns of X, the other columns are the features.
    method : {"exact", "descent", "cg"}, default "exact"
        The normal equation, batch gradient descent, or conjugate gradients. The last two scale
        the features internally and need no n × n matrix.
    degree : int, default 1
        Fit every product of the columns up to this degree.
    terms : list, optional
        Fit these products of powers in place of the plain columns, keyed by name or index:
        ``["age", {"frontage": 1, "depth": 1}, {"size": 0.5}]``.
    ridge : float, default 0
        Adds ``ridge * sum(coef**2)`` to the sum of squares, as scikit-learn's `alpha` does.
    lasso : float, default 0
        Adds ``lasso * sum(abs(coef))`` to half the mean square, as the `alpha` of scikit-learn's
        `Lasso` does. The coefficients that it removes are exactly zero.
    bounds : pair or dict, optional
        ``(low, high)`` for the coefficients, each None, a number or one for each feature. Or such
        a pair for some features by name: ``{"size": (0, None)}``. The intercept is free.
    standardize : bool, default False
        Whether the penalties act on z-scored features. `coef` stays in the user's units.
    weights : array_like of shape (m,) or a column's name, optional
        Precision weights. Rows of weight zero count for nothing.
    intercept : bool, default True
    missing : {"raise", "drop"}, default "raise"
        "drop" leaves out rows with a missing value; `Model.n_dropped` says how many.
    redundant : {"shortest", "drop"}, default "shortest"
        What to do if features depend on each other. "shortest" gives the shortest coefficients
        that fit, and those features have no statistics. With "drop", a feature that the earlier
        ones explain gets 0, as in R, and all the others have their statistics. It needs
        ``method="exact"``, and no penalty or bounds.
    absorb : str, array_like or a list of those, optional
        Categories to fit as fixed effects, by column name or as a label for each row. They may
        have millions of levels. `Model.effects` has their effects, and summaries leave them out.
        A column of X that is named or passed here is no feature.
    max_iter : int, optional
        Iterative methods only. 100,000 for "descent" and 10,000 for "cg".
    tol : float, optional
        Iterative methods only. They stop when the standardised gradient is this share of its
        first size, 1e-12 by default, and the curvature shows the minimum to be near.
    learning_rate : float, optional
        "descent" only, on the standardised features. By default, half the largest stable rate.
    callback : callable, optional
        Iterative methods only. Called as ``callback(step, coef, intercept, cost)`` after each
        step, for one target after another. Returning True stops the fit.

    Returns
    -------
    Model

    Warns
    -----
    RankWarning
        If features depend on each other, unless `redundant` is "drop".
    ConvergenceWarning
        If an iterative method runs out of steps.

    Examples
    --------
    >>> import steepest
    >>> model = steepest.fit([[1, 1], [2, 0], [3, 5], [4, 2]], [4, 8, 6, 12])
    >>> model.coef, float(model.intercept)
    (array([ 3., -1.]), 2.0)
    >>> curve = steepest.fit([0, 1, 2, 3], [1, 2, 5, 10], degree=2)
    >>> curve.feature_names, curve.predict([4]).round(6)
    (('x0', 'x0^2'), array([17.]))
    >>> table = {"size": [1, 2, 4, 8], "price": [3, 12, 48, 192]}
    >>> steepest.fit("log(price) ~ log(size)", table).coef.round(9)
    array([2.])
    """
    penalty = Penalty.checked(ridge, lasso, bounds, standardize, redundant)
    iteration = iteration_settings(method, max_iter, tol, learning_rate, callback)
    if iteration is not None and not penalty.is_plain:
        raise ValueError("lasso, bounds and a standardized ridge need method='exact'")
    if iteration is not None and penalty.drop:
        raise ValueError("redundant='drop' needs method='exact', which finds every dependence")
    settings = DesignSettings.checked(degree, terms, intercept, missing)
    if is_source(y if isinstance(X, str) else X):
        if iteration is not None:
            raise ValueError("a lazy source is read only once, and so needs method='exact'")
        return _fit_source(X, y, weights, absorb, settings, penalty)
    why_no_absorb = None if iteration is None else "absorb needs method='exact'"
    reader = SchemaReader(settings, why_no_absorb=why_no_absorb)
    with read(reader, X, y, weights, absorb=absorb) as data:
        fitted = FitJob(settings, penalty, iteration, callback).finish(data)
    model = model_of(fitted)
    if iteration is not None and (fitted.solution.stalled or model.n_iter == iteration.max_iter):
        warn_unless_converged(fitted.solution, iteration)
    return model


def _fit_source(
    X: Any, y: Any, weights: Any, absorb: Any, settings: DesignSettings, penalty: Penalty
) -> Model:
    formula, X, y = split_formula(X, y)
    job = FitJob(for_chunks(settings, formula, absorb), penalty)
    source, columns = open_source(X, job.settings, y, weights)
    return model_of(job.finish(sum_over_source(job, source, columns, y=y, weights=weights)))


def model_of(fitted: Fitted) -> Model:
    """Every route's fit becomes a `Model` here, with its warnings."""
    warn_of_dependence(fitted)
    return Model(fitted)
