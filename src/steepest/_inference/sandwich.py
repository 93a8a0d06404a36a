"""The robust estimators and their small-sample corrections. Each gives a stored `Sandwich`.

They take the fitted rows or their scores, with X expanded in the fitted basis and less any
absorbed effects. `singletons` have scores of zero, and no correction counts them, as in fixest.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from steepest._backend import Array
from steepest._errors import warn
from steepest._inference.covariance import Sandwich, clustered, heteroskedastic
from steepest._inference.inference import CLIPPED_NOTE, Inference
from steepest._inference.newey_west import Timeline, read_with_lags
from steepest._inference.scores import Scores, check_size, checked, in_batches, size_of
from steepest._inputs.dataset import Dataset

# Of the 1 - h that divides a squared residual (MacKinnon and White).
POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}


def of_row_sums(fit: Inference, found: Scores, kind: str, singletons: int = 0) -> Array:
    assert fit.df_residual
    rows = fit.solution.rows - singletons
    return heteroskedastic(found, rows / fit.df_residual if kind == "HC1" else 1)


@np.errstate(all="ignore")
def by_lags(
    fit: Inference,
    data: Dataset,
    lags: int,
    timeline: Timeline | None = None,
    is_panel: bool = False,
) -> Array:
    """Newey and West's estimator. Only a panel gets a correction for small samples: fixest's."""
    check_size(fit.solution, *size_of(data))
    if timeline is None and lags >= data.rows:
        raise ValueError(f"lags must be below the {data.rows:,} fitted rows, but is {lags:,}")
    read = partial(read_with_lags, lags=lags, timeline=timeline)
    found = checked(fit.whitening, fit.sigma, partial(in_batches, read, data=data))
    if timeline is None or not is_panel:
        return heteroskedastic(found, 1)
    assert fit.df_residual
    for_rows = (len(timeline.rows) - 1) / fit.df_residual
    return heteroskedastic(found, for_rows * timeline.periods / (timeline.periods - 1))


def of_cluster_sums(
    fit: Inference, found: Scores, counts: Sequence[int], nested: int = 0, singletons: int = 0
) -> Array:
    """`nested` is how much of the absorbed rank the correction leaves out."""
    assert fit.df_residual
    if (fewest := min(counts)) < 2:
        raise ValueError(f"clustered errors need at least 2 clusters, not {fewest}")
    if fit.absorbed:  # fixest corrects every way by the fewest; statsmodels, each by its own
        counts = [fewest] * len(counts)
    for_rows = (fit.solution.rows - singletons - 1) / (fit.df_residual + nested)
    stored = clustered(found, [for_rows * count / (count - 1) for count in counts])
    if len(counts) > 1 and Sandwich.of(stored).is_clipped:
        warn(CLIPPED_NOTE, RuntimeWarning)
    return stored
