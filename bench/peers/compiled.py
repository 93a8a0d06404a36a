"""Loops written by hand in Numba, for many fits and for a sparse ridge."""

from functools import partial
from typing import Any

import numpy as np
from scipy import linalg

from bench import machine
from bench.case import Call, Peer
from bench.data import Problem
from bench.peers.by_hand import linear


def _compiled(run: Any, answer: Any) -> Call:
    run()
    return Call(run, answer)


def _groups(p: Problem) -> Call:
    """It is given its rows sorted, and their bounds."""
    from bench.peers.numba_many import fit_groups

    order, bounds = np.argsort(p.groups), np.arange(0, p.spec.rows + 1, p.spec.span)
    run = partial(fit_groups, p.numbers[order], p.y[order], bounds, (0,) * p.spec.features)
    return _compiled(run, lambda theta: theta[:, 0])


def _rolling(p: Problem) -> Call:
    from bench.peers.numba_many import fit_rolling

    run = partial(fit_rolling, p.numbers, p.y, p.spec.span, (0,) * p.spec.features)
    return _compiled(run, lambda theta: theta[p.spec.span - 1 :, 0])


def _sparse_ridge(p: Problem) -> Call:
    from bench.peers.numba_kernels import sparse_grams

    X, y, (m, n) = p.X, p.y, p.X.shape

    def run() -> Any:
        gram = sparse_grams(X.indptr, X.indices, X.data, n, machine.threads()).sum(axis=0)
        means = X.T @ np.ones(m) / m
        gram -= np.outer(m * means, means)
        gram[np.diag_indices(n)] += 1
        coef = linalg.cho_solve(linalg.cho_factor(gram), X.T @ (y - y.mean()))
        return coef, y.mean() - means @ coef

    return _compiled(run, partial(linear, p))


GROUPS = Peer("Numba", _groups, compiles=True)
ROLLING = Peer("Numba", _rolling, compiles=True)
SPARSE_RIDGE = Peer("Numba", _sparse_ridge, compiles=True)
