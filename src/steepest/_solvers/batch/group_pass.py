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
        room = _with_new_results(out, count, k)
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
    """On these groups alone, without terms or ridge. Their moments stay. Returns those done."""
    count, n = len(which), data.X.cols
    rank, roots = np.empty(count, np.int64), None if out.roots is None else np.empty((count, n, n))
    room = _with_new_results(out, count, data.targets)._replace(
        rows=np.empty(count, np.int64), rank=rank, weight=None, mean=None, norms=None, roots=roots
    )
    some = GroupRuns(*some_groups(Grouping(groups.bounds, groups.order), which))
    certain = run_pass(data, some, 0, intercept, limits, room)
    done: Numbers = which[certain]
    for name in "rank", "theta", "residual_norm", "r2", "roots":
        if (whole := getattr(out, name)) is not None:
            whole[done] = getattr(room, name)[certain]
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


def _with_new_results(room: GroupFits, count: int, targets: int) -> GroupFits:
    return room._replace(
        theta=np.empty((count, targets, room.theta.shape[2])),
        residual_norm=np.empty((count, targets)),
        r2=np.empty((count, targets)),
    )
