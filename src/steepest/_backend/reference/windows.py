"""A whole small fit for each window of rows."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from steepest._backend.matrix import Array, Numbers, View
from steepest._backend.reference.small import SmallDependence, SmallLimits


class Windows(NamedTuple):
    """Group g has the rows bounds[g] : bounds[g + 1], and each is the last of a window."""

    bounds: Numbers  # int64, from 0 to the number of rows
    reach: int  # the most rows in a window
    half_life: float | None  # with one, a window may reach a little further
    places: Numbers | None  # int64: each row's index in `WindowFits`, if that is not its own
    pending: Numbers  # bool: whether its fit is wanted. Cleared once that is written.
    # int64: the rows of each window, in place of `reach`. None starts before an earlier one.
    lengths: Numbers | None = None
    times: Numbers | None = None  # int64, in the unit of `half_life`; by default 0, 1, 2, ...


class WindowLimits(NamedTuple):
    """When a fit is doubtful. _solvers/tolerances.py gives the reasons for the values."""

    precise_vif: float
    rounding: float
    error: float
    least_residual: float
    leverage_rounding: float
    same_data: float
    estimable: float
    # A backend may go on from `precise_vif` up to here, if it refines the inverse root too.
    refined_vif: float = 0.0


class WindowSystem(NamedTuple):
    """What the fits have in common."""

    intercept: bool
    penalty: Array | None  # P, (n, n)
    to_user: Array | None  # (n + 1, n + 1): from [w b] to the user's coefficients
    may_be_constant: Array  # (n,): 1 where the least norm gives a constant feature 0, and else 0
    small: SmallLimits
    limits: WindowLimits
    dependence: SmallDependence | None = None  # with no penalty, and a `to_user` that is I or None


class WindowFits(NamedTuple):
    """Arrays as in `Solutions` and its `Details`. Those from `own_theta` on come all or none."""

    rows: Numbers  # read if there are weights, and otherwise written for the pending fits
    theta: Array
    r2: Array
    residual_norm: Array
    rank: Numbers
    stderr: Array | None = None
    own_theta: Array | None = None
    weight: Array | None = None
    mean: Array | None = None
    norms: Array | None = None
    roots: Array | None = None  # as `move_idle_last` takes them


class WindowMoments(NamedTuple):
    """Fits as `Solutions` and its `Details` hold them, and room for the moments of their rows."""

    intercept: bool
    rounding: float  # of an entry of a Gram, relative to its columns' norms
    rank: Numbers
    roots: Array
    mean: Array
    weight: Array
    weight_unit: Array
    moments: Array | None  # (g, n + 1, n + 1): S = Σ weight z z'
    # (g, n + 1), with the moments: the diagonal of B S B', where B takes the coefficients of z to
    # the slopes and the intercept.
    variances: Array | None
    # (g, 4): tr S, tr S², a bound on the rounding of tr S, and the largest such bound for an entry
    # of the diagonal, relative to that entry.
    summaries: Array

    def axes(self, places: Numbers) -> tuple[Array, Array]:
        """These fits' V and centres, with z = [x - centre, 1] V for the weights as given."""
        n = self.roots.shape[1]
        V = np.zeros((len(places), n + 1, n + 1))
        V[:, :n, :n] = np.where(np.arange(n) < self.rank[places, None, None], self.roots[places], 0)
        V[:, n, n] = self.intercept / np.sqrt(self.weight[places])
        return V / self.weight_unit[places, None, None], self.mean[places, :n] * self.intercept


def window_lengths(times: Numbers, bounds: Numbers, oldest: int) -> Numbers:
    """For each row, how many of its group, up to itself, are at most `oldest` earlier in time.

    The times are int64, and never fall within a group. `oldest` is below 2⁶⁴.
    """
    lengths = np.empty(bounds[-1], np.int64)
    for begin, end in pairwise(bounds.tolist()):
        own = times[begin:end]
        elapsed = (own - own[:1]).view(np.uint64)
        earliest = elapsed - np.minimum(elapsed, np.uint64(oldest))
        lengths[begin:end] = np.arange(1, len(own) + 1) - elapsed.searchsorted(earliest)
    return lengths


def ages(times: Numbers | None, rows: Numbers | int, later: Numbers | int) -> Array:
    """Of rows, at later rows of their groups. Times may be 2⁶³ or more apart."""
    if times is None:
        return np.asarray(np.subtract(later, rows), np.float64)
    return np.asarray(np.subtract(times[later], times[rows])).view(np.uint64).astype(np.float64)


def fit_windows(
    X: View,
    Y: Numbers,
    weights: Array | None,
    windows: Windows,
    system: WindowSystem,
    fits: WindowFits,
) -> bool:
    """Minimise sum(weights r²) + w'Pw in each pending window, and write what is beyond doubt.

    X is dense. False if the backend declines, which leaves the caller `solved_windows`.
    """
    # Declines: in numpy the statistics are the caller's, who has them for any fit.
    return False


def whiten_windows(
    X: View, Y: Numbers, weights: Array | None, windows: Windows, fits: WindowMoments
) -> bool:
    """Write the moments of each pending window, which has a half-life and stays pending.

    X is dense. False if the backend declines, which leaves the caller window_grams.py.
    """
    return False
