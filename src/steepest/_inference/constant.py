"""Whether features that were fitted with no intercept hold one all the same."""

from typing import Any, NamedTuple

import numpy as np

from steepest._backend import EPS, Array, Numbers
from steepest._inference.statistics import leverage_error
from steepest._solvers import tolerances


class Features(NamedTuple):
    """The n features of each of g fits, as the solver saw them."""

    rows: Numbers  # (g,)
    weight: Array  # (g,)
    mean: Array  # (g, n)
    norms: Array  # (g, n), centred
    T: Array | None  # (g, n, r): the inverse roots, filled up with columns of zeros
    by_qr: Numbers  # (g,)
    M: Array | None  # (g, n + 1, n + 1): to the user's coefficients
    root_ridge: Array | None  # (g,), in the unit of the weights


def spans_all_rows(features: int, rows: Any, rank: Any, penalised: bool) -> Any:
    """Whether the features can fit any target, for one fit or many. A penalty hides the rank."""
    return features > rows if penalised else rank == rows


def constant_combinations(fits: Features) -> tuple[Numbers, Array]:
    """Whether each fit has a c with X c = 1, and that c. With no T, only a column is found."""
    root_weight = np.sqrt(fits.weight)[:, None]
    deviation = fits.norms / root_weight
    found, combinations = np.zeros(len(deviation), bool), np.zeros(deviation.shape)
    flat = deviation < EPS * np.abs(fits.mean)
    if np.count_nonzero(flat):  # the first such column serves alone
        at = np.flatnonzero(flat.any(axis=1))
        column = flat[at].argmax(axis=1)
        found[at], combinations[at, column] = True, 1 / fits.mean[at, column]
    if fits.T is not None:
        (at,) = (_come_close(fits, fits.T, root_weight) & ~found).nonzero()
        if len(at):
            close = Features._make(None if each is None else each[at] for each in fits)
            found[at], combinations[at] = _regress_one(close, deviation[at])
    return found, combinations


def _come_close(fits: Features, T: Array, root_weight: Array) -> Numbers:
    """A bound on the share of 1 that the features explain, which rules out most fits."""
    u = np.einsum("gi,gij->gj", fits.mean * root_weight, T)
    penalty = _whitened_penalty(fits, T)
    unpenalised = 1 if penalty is None else 1 - np.einsum("gij,gij->g", penalty, penalty)
    close: Numbers = np.einsum("gj,gj->g", u, u) > unpenalised / 2
    return close


@np.errstate(all="ignore")
def _regress_one(fits: Features, deviation: Array) -> tuple[Numbers, Array]:
    """Regress 1 on the features. Returns whether nothing is left, and the coefficients."""
    assert fits.T is not None
    T, root_weight = fits.T, np.sqrt(fits.weight)[:, None]
    raw_norms = np.hypot(fits.norms, root_weight * fits.mean)
    error = leverage_error(T, raw_norms, fits.rows, fits.by_qr)
    if (penalty := _whitened_penalty(fits, T)) is not None:
        T, error = _without_penalty(T, penalty, error)

    T = T * root_weight[:, None]
    u = np.einsum("gi,gij->gj", fits.mean, T)
    c = np.einsum("gij,gj->gi", T, u)
    explains_all = 1 - np.square(u).sum(axis=1) <= error
    # A timestamp alone explains nearly all. So the columns' variations must also be able to cancel.
    parts = np.abs(c) * deviation
    room = (1 + tolerances.SAME_DATA) * parts.sum(axis=1) + error
    cancels = 2 * parts.max(axis=1, initial=0) <= room
    return explains_all & cancels, c


def _whitened_penalty(fits: Features, T: Array) -> Array | None:
    """P with T'X'X T + P'P = I."""
    if fits.root_ridge is None:
        return None
    return fits.root_ridge[:, None, None] * (T if fits.M is None else fits.M[:, :-1, :-1] @ T)


def _without_penalty(T: Array, penalty: Array, error: Array) -> tuple[Array, Array]:
    """The inverse root of X'X alone, and the error of a leverage that comes from it."""
    penalty = np.nan_to_num(penalty)
    shares, V = np.linalg.eigh(np.eye(T.shape[2]) - penalty.swapaxes(1, 2) @ penalty)
    shares = np.where(shares > 10 * error[:, None], shares, np.inf)  # which drops the others
    return T @ V / np.sqrt(shares)[:, None], error / shares.min(axis=1, initial=1)
