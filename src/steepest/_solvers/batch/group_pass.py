"""How the pass over groups is called: its limits, its room, and a second try at singular fits."""

import numpy as np

from steepest._backend import Array, Numbers, backend
from steepest._backend.reference.groups import GroupFits, GroupLimits, GroupRuns
from steepest._backend.reference.sorting import Grouping
from steepest._inputs.dataset import Dataset
from steepest._solvers import tolerances
from steepest._solvers.batch.general import dependence_of
from steepest._solvers.batch.solutions import Factors, Solutions
from steepest._solvers.direct.small_fit import LIMITS

# Beyond so many features, the Grams of a vector of groups leave the cache.
MOST_FEATURES = 128

_LIMITS = GroupLimits(
    LIMITS._replace(most_vif=tolerances.GROUP_VIF),
    tolerances.PROMISED_ERROR,
    tolerances.GROUP_SQUARES_ERROR,
)
# At two digits a step, even the most inflated fit is done within these steps.
FOR_FEATURES = _LIMITS._replace(
    small=_LIMITS.small._replace(most_steps=16), refined_vif=tolerances.REFINED_VIF
)
# The way back to the user's coefficients cancels, and so needs every digit.
FOR_TERMS = _LIMITS._replace(promised_error=0)
# No refinement mends the rounding of M'M.
FOR_PENALTIES = FOR_TERMS._replace(small=LIMITS)


def room_for_the_pass(fits: Solutions, factors: Factors | None) -> GroupFits:
    room = GroupFits(
        rows=fits.rows,
        rank=fits.rank,
        theta=fits.theta,
        residual_norm=fits.residual_norm,
        r2=fits.r2,
        stderr=fits.stderr,
    )
    if factors is None:
        return room
    return room._replace(
        weight=factors.weight, mean=factors.mean, norms=factors.norms, roots=factors.roots
    )


def with_penalty(groups: GroupRuns, ridge: float, M: Array) -> GroupRuns:
    """For a ridge on the user's slopes, to which M leads from each group's own basis."""
    of_slopes = M[:, :-1, :-1]
    return groups._replace(penalty=ridge * (of_slopes.swapaxes(1, 2) @ of_slopes))


def run_pass_again(
    data: Dataset,
    groups: GroupRuns,
    which: Numbers,
    intercept: bool,
    common: Array | None,
    out: GroupFits,
) -> Numbers:
    """On these groups alone, as singular fits without a ridge. Returns those that it fills in.

    `common` holds the null vectors of all the rows, if they are known.
    """
    limits = _LIMITS._replace(promised_error=0, dependence=dependence_of(common))
    room = GroupFits._make(
        None if whole is None else np.empty((len(which), *whole.shape[1:]), whole.dtype)
        for whole in out
    )
    if groups.targets is None:
        some = GroupRuns(*some_groups(Grouping(groups.bounds, groups.order), which))
    else:
        some = GroupRuns(groups.bounds[: len(which) + 1], targets=groups.targets[which])
    if groups.scale is not None and groups.shift is not None:
        some = some._replace(scale=groups.scale[which], shift=groups.shift[which])
    certain = backend().fit_groups(*data.arrays, some, 0, intercept, limits, room)
    done: Numbers = which[certain]
    for whole, part in zip(out, room, strict=True):
        if whole is not None and part is not None:
            whole[done] = part[certain]
    return done


def some_groups(grouping: Grouping, which: Numbers) -> Grouping:
    """`which` is sorted."""
    bounds, order = grouping
    if len(which) == len(bounds) - 1:
        return grouping
    lengths = bounds[which + 1] - bounds[which]
    own = np.append(0, lengths.cumsum())
    rows = np.arange(own[-1]) + np.repeat(bounds[which] - own[:-1], lengths)
    return Grouping(own, rows if order is None else order[rows])
