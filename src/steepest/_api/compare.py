"""`compare`, for models of the same rows."""

from steepest._api.model import Model
from steepest._api.signatures import short_signature
from steepest._fitted.comparison import compare_fits
from steepest._report.hypotheses import F_STYLES
from steepest._report.table import Style, Table


@short_signature
def compare(*models: Model) -> Table:
    """Compare models of the same rows and target: by F tests where nested, and by AIC and BIC.

    Parameters
    ----------
    *models : Model
        Two or more, usually from the smallest to the largest. Each is tested against the one
        before it.

    Returns
    -------
    Table
        The columns "model" (counted from 1), "df_residual", "rss", "df", "F", "p", "aic" and
        "bic", after "target" if y was 2-D. If each model is nested in the next, the largest gives
        the noise for all the tests. Where the larger of two has robust errors, F is Wald's with
        its covariance. Where they are not nested, F is NaN and the table says so.

    Raises
    ------
    ValueError
        If the models differ in their rows, weights or targets.

    Examples
    --------
    >>> import steepest
    >>> x, y = [0, 1, 2, 3, 4, 5], [1, 1, 4, 8, 17, 25]
    >>> steepest.compare(steepest.fit(x, y), steepest.fit(x, y, degree=2))
    model  df_residual     rss  df      F       p    aic    bic
    1                4  50.705   0    n/a     n/a  33.83  33.42
    2                3  1.9429   1  75.29  0.0032  16.26  15.64
    """
    for model in models:
        if not isinstance(model, Model):
            raise TypeError(f"compare takes models, one by one, not a {type(model).__name__}")
        if model._fitted.solution.decay is not None:
            raise ValueError("fits with a half-life cannot be compared; use the larger's `test`")
    if len(models) < 2:
        raise ValueError(f"compare needs at least two models, not {len(models)}")
    columns, notes = compare_fits([model._fitted for model in models])
    styles: dict[str, Style] = {**F_STYLES, "aic": "hundredths", "bic": "hundredths"}
    return Table(models[0]._targets.stack(columns), notes, styles)
