"""The pass over the groups, for any number of targets, and again for the singular groups."""

import numpy as np

from steepest._backend import Numbers, backend
from steepest._backend.reference.groups import GroupFits, GroupLimits, GroupRuns
from steepest._backend.reference.sorting import Grouping
from steepest._inputs.dataset import Dataset
from steepest._solvers.batch.solutions import bundles


def run_pass(
    data: Dataset,
    groups: GroupRuns,
    ridge: float,
    intercept: bool,
    limits: GroupLimits,
    out: GroupFits,
) -> Numbers:
    """The backend's `fit_groups`, on a bundle of targets at a time."""
    (X, Y, weights), n = data.arrays, data.X.cols
    if len(each := bundles(n, data.targets)) == 1:
        return backend().fit_groups(X, Y, weights, groups, ridge, intercept, limits, out)
    count = len(out.rows)
    certain = np.ones(count, bool)
    for targets in each:
        k = targets.stop - targets.start
        room = out._replace(
            theta=np.empty((count, k, n + 1)),
            residual_norm=np.empty((count, k)),
            r2=np.empty((count, k)),
        )
        if out.mean is not None:
            room = room._replace(mean=np.empty((count, n + k)), norms=np.empty((count, n + k)))
        some = Y[:, targets]
        certain &= backend().fit_groups(X, some, weights, groups, ridge, intercept, limits, room)
        out.theta[:, targets], out.r2[:, targets] = room.theta, room.r2
        out.residual_norm[:, targets] = room.residual_norm
        for whole, part in (out.mean, room.mean), (out.norms, room.norms):
            if whole is not None and part is not None:
                whole[:, :n], whole[:, n:][:, targets] = part[:, :n], part[:, n:]
    return certain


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
    some = GroupRuns(*some_groups(Grouping(groups.bounds, groups.order), which))
    if groups.scale is not None and groups.shift is not None:
        some = some._replace(scale=groups.scale[which], shift=groups.shift[which])
    certain = run_pass(data, some, 0, intercept, limits, room)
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
