"""`cross_validate`: choose a degree and penalties from one pass over the data."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from numpy.typing import ArrayLike

from steepest._api.fit import model_of
from steepest._api.selection import Selection
from steepest._fitted.penalty import Bounds, Penalty
from steepest._inputs.formula.parsing import parse
from steepest._inputs.read import read
from steepest._inputs.schema import DesignSettings
from steepest._inputs.schema_reader import SchemaReader
from steepest._inputs.sources import Lazy
from steepest._inputs.values import is_dask, is_source
from steepest._jobs.candidates import Candidates
from steepest._jobs.cross_validation import Choice, CrossValidationJob
from steepest._jobs.fitting import for_chunks
from steepest._jobs.source_route import open_source, sum_over_folds, sum_over_source
from steepest._solvers.selection.folds import fold_count

Penalties: TypeAlias = ArrayLike | Literal["auto"] | None

NO_ABSORB = (
    "cross_validate takes no absorb and no | in a formula, since absorbed effects would have to be "
    "found again for each fold; leave the category among the features"
)


def cross_validate(
    X: ArrayLike | str | Lazy,
    y: ArrayLike | str | Sequence[str] | Lazy,
    *,
    ridge: Penalties = None,
    lasso: Penalties = None,
    degree: int | Sequence[int] = 1,
    folds: int | ArrayLike | str = 5,
    standardize: bool = True,
    terms: Sequence[Any] | None = None,
    weights: ArrayLike | str | None = None,
    intercept: bool = True,
    missing: Literal["raise", "drop"] = "raise",
    bounds: Bounds = None,
    absorb: None = None,
) -> Selection:
    """Choose the degree and the penalties that best predict rows that were held out.

    Each candidate is fitted to all the folds but one, and scored on that one. The candidate with
    the least mean error is then fitted to all the rows. A tie goes to the simpler model.

    Parameters
    ----------
    X, y
        As in `fit`, in any of its three spellings. For Dask, see `steepest.dask.cross_validate`.
    ridge, lasso : float, list of float or "auto", optional
        The penalties to try, each as in `fit`. "auto" spans the useful range.
    degree : int or list of int, default 1
        Every combination of a degree, a ridge and a lasso is a candidate, up to 100,000.
    folds : int, array_like of shape (m,) or a column's name, default 5
        A count, among which the rows are shuffled with a fixed seed. Or a label for each row:
        rows with the same label are held out together. With a lazy source, labels must be one of
        its columns, and for a count each row's values choose its fold, whatever the rows' order.
    standardize : bool, default True
        Penalise the coefficients of z-scored features. Only the training rows set the scale.
    terms, weights, intercept, missing, bounds
        As in `fit`. The weights also weigh each fold's error. Bounds are for the features of the
        highest degree, and hold at any lower degree that has those features.
    absorb : None
        Any other value is refused.

    Returns
    -------
    Selection

    Examples
    --------
    >>> import numpy as np
    >>> import steepest
    >>> x = np.linspace(-2, 2, 40)
    >>> selection = steepest.cross_validate(x, 1 + x**2, degree=[1, 2, 3, 4])
    >>> selection.degree, selection.errors.shape
    (2, (4, 5))
    >>> selection.model.predict([3]).round(9)
    array([10.])
    """
    candidates, count = Candidates.checked(degree, ridge, lasso), fold_count(folds)
    penalty = Penalty.checked(0, 0, bounds, standardize)
    settings = DesignSettings.checked(max(candidates.degree), terms, intercept, missing)
    if is_dask(X) or is_dask(y):
        raise TypeError("for Dask arrays and frames, call steepest.dask.cross_validate")
    if is_source(y if isinstance(X, str) else X):
        job = CrossValidationJob(settings, candidates, None, penalty)
        return selection_of(_choose_on_source(job, X, y, weights, folds, absorb))
    reader = SchemaReader(settings, why_no_absorb=NO_ABSORB)
    with read(reader, X, y, weights, absorb=absorb, folds=None if count else folds) as data:
        choice = CrossValidationJob(settings, candidates, count, penalty).finish(data)
    return selection_of(choice)


def _choose_on_source(
    job: CrossValidationJob, X: Any, y: Any, weights: Any, folds: Any, absorb: Any
) -> Choice:
    formula, X, y = (X, y, None) if isinstance(X, str) else (None, X, y)
    check_no_absorb(formula, absorb)
    job, count = job._replace(settings=for_chunks(job.settings, formula)), fold_count(folds)
    source, columns = open_source(X, job.settings, y, weights, folds=None if count else folds)
    if count:
        return job.finish(sum_over_folds(job, source, columns, count, y=y, weights=weights))
    return job.finish(sum_over_source(job, source, columns, y=y, weights=weights, folds=folds))


def check_no_absorb(formula: str | None, absorb: Any) -> None:
    if absorb is not None or (formula is not None and parse(formula).absorbed):
        raise ValueError(NO_ABSORB)


def selection_of(choice: Choice) -> Selection:
    """Every route's choice becomes a `Selection` here."""
    fitted, grid, errors, best, path, deviations = choice
    return Selection(model_of(fitted), grid, errors, best, path, deviations)
