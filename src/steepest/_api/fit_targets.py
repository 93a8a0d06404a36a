"""`fit_targets`: a fit for each target, on the rows where it is present."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from steepest._api.fits import Fits
from steepest._api.habits import points_keywords
from steepest._api.many import check_in_memory, solved
from steepest._api.signatures import DataLike, short_signature
from steepest._backend import backend_info
from steepest._fitted.subject import Subject
from steepest._fitted.target_batch import TargetBatch
from steepest._inputs.arrays import as_count, as_nonnegative
from steepest._inputs.dataset import Dataset
from steepest._inputs.gappy_targets import TargetsReader
from steepest._inputs.read import read
from steepest._inputs.schema import DesignSettings
from steepest._inputs.values import refuse_source
from steepest._report.shortfalls import warn_of_groups
from steepest._solvers.batch.targets import one_column_each
from steepest._solvers.options import SolverOptions

_WHY_NO_ABSORB = "fit_targets takes no | in a formula; leave the category among the features"


@short_signature
@points_keywords
def fit_targets(
    X: DataLike,
    Y: DataLike,
    *,
    min_rows: int = 1,
    degree: int = 1,
    terms: Sequence[Any] | None = None,
    ridge: float = 0.0,
    weights: DataLike | None = None,
    intercept: bool = True,
    missing: Literal["raise", "drop"] = "raise",
) -> Fits:
    """Fit each of many targets to the same features, on the rows where that target is present.

    The data are spelled ``fit_targets(X, Y)``, ``fit_targets(df, ["a", "b"])`` or
    ``fit_targets("a + b ~ x", df)``.

    Parameters
    ----------
    X : array_like or data frame of shape (m, n) or (m,), or a formula
        As in `fit`, but in memory.
    Y : array_like of shape (m, ...), a data frame, a list of names, or a formula's table
        A NaN, a null or a masked value is a gap in that target alone. The rows of an xarray
        DataArray lie along the dimension that the rows of X name, or else along its first.
    min_rows : int, default 1
        A target with fewer rows that count gets NaN.
    degree, terms, ridge, weights, intercept
        As in `fit`. Categories are coded once, so all targets have the same features.
    missing : {"raise", "drop"}, default "raise"
        What a gap in X or in the weights does. "drop" leaves its row out for every target.

    Returns
    -------
    Fits
        One for each target, in the order of Y. The keys are the targets' names, or else their
        positions in C order, so that ``fits.coef.reshape(*Y.shape[1:], -1)`` lies as Y does.

    Warns
    -----
    RankWarning
        Once, if any targets have too few rows, or features that depend on each other. A
        coefficient that a target's rows do not determine is NaN.

    Examples
    --------
    >>> import steepest
    >>> table = {"x": [0, 1, 2, 3], "a": [1, 3, None, 7], "b": [None, 4, 3, 2]}
    >>> fits = steepest.fit_targets(table, ["a", "b"])
    >>> fits.keys.tolist(), fits.coef.round(9).tolist(), fits.n_rows.tolist()
    (['a', 'b'], [[2.0], [-1.0]], [3, 3])
    """
    settings = DesignSettings.checked(degree, terms, intercept, missing)
    ridge, min_rows = as_nonnegative(ridge, "ridge"), as_count(min_rows, "min_rows", least=1)
    refuse_source(X, "X")
    refuse_source(Y, "the table" if isinstance(X, str) else "Y")
    check_in_memory("fit_targets", X, Y, weights)
    reader = TargetsReader(settings, why_no_absorb=_WHY_NO_ABSORB)
    with read(reader, X, Y, weights) as data:
        values, keys = reader.targets.values, reader.targets.keys()
        dropped = None
        if data.kept is not None:
            dropped = np.count_nonzero(~np.isnan(values[~data.kept]), axis=0)
            values = values[data.kept]
        intercept = data.schema.settings.intercept
        subject = Subject(data.design, intercept, ridge, True, keys, None, dropped, of_targets=True)
        batch = TargetBatch(
            data=Dataset(*data.arrays),
            span=subject.span,
            grouping=one_column_each(keys.count),
            options=SolverOptions(ridge, intercept),
            window=None,
            min_rows=min_rows,
            backend=backend_info(),
            Y=values,
        )
        fits = solved(batch, subject)
    warn_of_groups(subject, fits._found, min_rows)
    return fits
