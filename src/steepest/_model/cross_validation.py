"""`cross_validate`: choose a degree and penalties from one pass over the data."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from numpy.typing import ArrayLike

from steepest._errors import NotFinite
from steepest._inputs.key_columns import missing_rows
from steepest._inputs.schema import DesignSettings
from steepest._inputs.spellings import resolve
from steepest._inputs.values import is_dask
from steepest._model.candidates import Candidates
from steepest._model.fit import read_data
from steepest._model.fold_labels import check_rows_suffice, deal, fold_count, read_labels
from steepest._model.penalty import Bounds, Penalty
from steepest._model.search import Features, check_room, search
from steepest._model.selection import Selection
from steepest._solvers.selection.folds import fold_grams
from steepest._solvers.shifted_basis import choose_basis
from steepest._solvers.span import shared_span

Penalties: TypeAlias = ArrayLike | Literal["auto"] | None

NO_ABSORB = (
    "cross_validate takes no absorb and no | in a formula, since absorbed effects would have to be "
    "found again for each fold; leave the category among the features"
)


def cross_validate(
    X: ArrayLike | str,
    y: ArrayLike | str | Sequence[str],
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
        rows with the same label are held out together.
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
    given = resolve(X, y, weights, missing=missing, folds=None if count else folds)
    if absorb is not None or given.absorbed:
        raise ValueError(NO_ABSORB)
    key = None if count else read_labels(given.X, folds)
    unlabelled = key and missing_rows([key], missing, "folds")
    design, data, intercept, _, kept, dropped = read_data(settings, given, None, unlabelled)
    if key is None:
        assert count is not None
        check_rows_suffice(count, data.rows)
        codes = deal(data.X.rows, count, data.weights)
    else:
        codes, count = key.take_rows(kept).compact(data.weights).in_order().coded
    check_room(len(design.terms or ()) or data.X.cols, data.targets, count, candidates)
    basis, expanded = None, data
    try:
        if design.terms is not None:
            span = shared_span(design.terms, intercept, design.dummies)
            basis = choose_basis(data.X, span, data.with_ordinary_weights()[0].weights)
            expanded = data._replace(X=basis.expand_to_fit(data.X))
        grams = fold_grams(expanded, codes, count)
    except NotFinite:
        design.fail(given.X, given.asked_y)
    features, one_target = Features(design, basis, intercept), data.Y.ndim == 1
    return search(
        grams, features, candidates, penalty, one_target=one_target, dropped=dropped, data=data
    )
