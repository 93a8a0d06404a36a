"""`tabulate`, which sets models side by side."""

from steepest._api.model import Model
from steepest._api.signatures import short_signature
from steepest._report.side_by_side import side_by_side
from steepest._report.table import Table


@short_signature
def tabulate(*models: Model) -> Table:
    """Set models side by side, with each coefficient over its standard error, as in a paper.

    Parameters
    ----------
    *models : Model
        One or more. They may differ in their rows, targets and kinds of errors.

    Returns
    -------
    Table
        Of text: the column "feature", and "(1)", "(2)", ... for each target of each model, up to
        100. Features are matched by name. Below them stand each model's target, rows, R² and kind
        of errors, and any absorbed categories, weights, penalties and clusters. `Table.to_latex`
        and `Table.to_markdown` write it for a document.

    Examples
    --------
    >>> import steepest
    >>> x, y = [0, 1, 2, 3, 4, 5], [1, 1, 4, 8, 17, 25]
    >>> steepest.tabulate(steepest.fit(x, y), steepest.fit(x, y, degree=2).robust(x, y))
    feature            (1)        (2)
    (intercept)    -2.9524    0.85714
                  (2.5768)  (0.74953)
    x0              4.9143   -0.80000
                 (0.85109)   (1.0199)
    x0^2                       1.1429
                            (0.24351)
    <BLANKLINE>
    target               y          y
    rows                 6          6
    R-squared       0.8929     0.9959
    errors       classical        HC3
    <BLANKLINE>
    Standard errors are in parentheses.
    """
    for model in models:
        if not isinstance(model, Model):
            raise TypeError(f"tabulate takes models, one by one, not a {type(model).__name__}")
    if not models:
        raise ValueError("tabulate needs at least one model")
    return side_by_side([model._fitted for model in models])
