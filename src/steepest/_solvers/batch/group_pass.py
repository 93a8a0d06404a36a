"""The pass over some of the groups, such as the singular ones."""

import numpy as np

from steepest._backend import Numbers, backend
from steepest._backend.reference.groups import GroupFits, GroupLimits, GroupRuns
from steepest._backend.reference.sorting import Grouping
from steepest._inputs.dataset import Dataset


def run_pass_again(
    data: Dataset,
    groups: GroupRuns,
    which: Numbers,
    intercept: bool,
    limits: GroupLimits,
    out: GroupFits,
) -> Numbers:
    """On these groups alone, without a ridge. Returns those that it has filled in."""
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
