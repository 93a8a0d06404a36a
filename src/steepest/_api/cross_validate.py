"""`cross_validate`: choose a degree and penalties from one pass over the data."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from numpy.typing import ArrayLike

from steepest._api.fit import model_of
from steepest._api.habits import points_keywords
from steepest._api.selection import Selection
from steepest._api.signatures import DataLike, short_signature
from steepest._fitted.penalty import Bounds, Penalty
from steepest._inputs.formula.parsing import parse
from steepest._inputs.read import read
from steepest._inputs.schema import DesignSettings
from steepest._inputs.schema_reader import SchemaReader
from steepest._inputs.sources import Lazy
from steepest._inputs.splits import Splitting, check_no_loo_column, splits_of
from steepest._inputs.values import is_dask, is_source, split_formula
from steepest._jobs.candidates import Candidates, checked_rule
from steepest._jobs.cross_validation import Choice, CrossValidationJob
from steepest._jobs.fitting import for_chunks
from steepest._jobs.source_route import open_source, sum_over_folds, sum_over_source

Penalties: TypeAlias = ArrayLike | Literal["auto"] | None

NO_ABSORB = (
    "cross_validate takes no absorb and no | in a formula, since absorbed effects would have to be "
    "found again for each fold; leave the category among the features"
)


@short_signature
@points_keywords
def cross_validate(
    X: DataLike | Lazy,
    y: DataLike | Lazy,
    *,
    ridge: Penalties = None,
    lasso: Penalties = None,
    degree: int | Sequence[int] = 1,
    folds: Any = 5,
    seed: int = 0,
    choose: Literal["best", "1se"] = "best",
    standardize: bool = True,
    terms: Sequence[Any] | None = None,
    weights: DataLike | None = None,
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
    folds : int, "loo", splitter, list of pairs, array_like of shape (m,) or str, default 5
        A count, among which the rows are shuffled. Or "loo", to leave out each row in turn. Or a
        scikit-learn splitter, or its (train, test) pairs, which count the rows as they were given.
        Or a label for each row, or the name of their column: rows with the same label are held
        out together. A lazy source takes only a column's name or a count, for which each row's
        values choose its fold, whatever the rows' order.
    seed : int, default 0
        Of the shuffle, if `folds` is a count.
    choose : {"best", "1se"}, default "best"
        "1se" takes the simplest candidate whose mean error is within one standard error of the
        least: that of the lowest degree, then of the largest lasso, then of the largest ridge.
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
    candidates, splitting = Candidates.checked(degree, ridge, lasso), Splitting.checked(folds, seed)
    penalty, rule = Penalty.checked(0, 0, bounds, standardize), checked_rule(choose)
    settings = DesignSettings.checked(max(candidates.degree), terms, intercept, missing)
    job = CrossValidationJob(settings, candidates, splitting.dealt, penalty, splitting.seed, rule)
    if is_dask(X) or is_dask(y):
        raise TypeError("for Dask arrays and frames, call steepest.dask.cross_validate")
    formula, table, target = split_formula(X, y)
    if is_source(table):
        splitting.check_suits_chunks("a lazy source")
        check_no_absorb(formula, absorb)
        choice = _choose_on_source(job, formula, table, target, weights, splitting.labels)
        return selection_of(choice)
    check_no_loo_column(folds, table)
    reader = SchemaReader(settings, why_no_absorb=NO_ABSORB)
    with read(reader, X, y, weights, absorb=absorb, folds=splitting.labels) as data:
        if splitting.leaves_one_out:
            choice = job.row_by_row(data)
        elif splitting.splitter is not None:
            choice = job.on_splits(data, splits_of(splitting.splitter, data, table, target))
        else:
            choice = job.finish(data)
    return selection_of(choice)


def _choose_on_source(
    job: CrossValidationJob, formula: str | None, X: Any, y: Any, weights: Any, labels: Any
) -> Choice:
    count, job = job.dealt, job._replace(settings=for_chunks(job.settings, formula), dealt=None)
    source, columns = open_source(X, job.settings, y, weights, folds=labels)
    if count:
        return job.finish(sum_over_folds(job, source, columns, count, y=y, weights=weights))
    return job.finish(sum_over_source(job, source, columns, y=y, weights=weights, folds=labels))


def check_no_absorb(formula: str | None, absorb: Any) -> None:
    if absorb is not None or (formula is not None and parse(formula).absorbed):
        raise ValueError(NO_ABSORB)


def selection_of(choice: Choice) -> Selection:
    """Every route's choice becomes a `Selection` here."""
    fitted, grid, errors, best, path, deviations, choose = choice
    return Selection(model_of(fitted), grid, errors, best, path, deviations, choose)
