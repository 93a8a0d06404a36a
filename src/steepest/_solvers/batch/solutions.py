"""The answers of many fits, as arrays with a leading axis of fits."""

from dataclasses import dataclass

from steepest._backend import Array, Numbers


@dataclass(slots=True)
class Details:
    """What a `Solution` needs beyond `Solutions`, in each fit's own basis."""

    theta: Array  # (g, k, n + 1)
    scale: Array | None  # (g, inputs): each fit's `Basis`. None without terms.
    shift: Array | None
    weight: Array  # (g,)
    log_weights: Array  # (g,)
    uniform_weights: Numbers  # (g,)
    mean: Array  # (g, n + k)
    norms: Array  # (g, n + k)
    # (g, n, n). The first `rank` columns are the inverse root. The others span the null space,
    # with a unit vector for each constant feature. The former are NaN if there is no inverse.
    roots: Array
    excess: Numbers  # (g,): the inverse root's columns beyond `rank`, which only a ridge gives
    weight_unit: Array  # (g,): that of the arrays here, as in `Solution`
    # With a half-life and no ridge, as `Decay` has them. The meat has a row and a column for each
    # of `roots`, and then for the intercept.
    meat: Array | None = None  # (g, n + 1, n + 1)
    decay_counts: Array | None = None  # (g, 3): the rows, the divisor and the degrees of freedom


@dataclass(slots=True)
class Solutions:
    """g fits of k targets on n features. A fit that has too few rows is NaN, and of rank 0."""

    theta: Array  # (g, k, n + 1) in the user's units, the intercepts last
    rows: Numbers  # (g,): those that counted
    rank: Numbers  # (g,), not counting the intercept
    r2: Array  # (g, k)
    residual_norm: Array  # (g, k)
    weight_unit: float = 1.0  # as in `Solution`
    plain: Numbers | None = None  # (g,): whether a pass solved it, so only constants lower its rank
    stderr: Array | None = None  # (g, k, n + 1), if it was asked for
    details: Details | None = None  # likewise
    df: Array | None = None  # (g,): that of `stderr`, if decay keeps it from being a count of rows
    undetermined: Numbers | None = None  # (g, n + 1): as in `Solution`; `theta` has numbers there
