"""Durbin and Watson's d = |D e|² / |e|², where D takes the differences of neighbouring rows.

For independent normal noise, d is distributed as Σ λ χ² / Σ χ², over the eigenvalues λ of A = D'D
on the space of the residuals. So its p depends on the features, which enter as the orthonormal Z.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy  # which loads scipy.special and scipy.linalg on first use

from steepest._backend import Array, DesignMatrix
from steepest._inference.scores import whitened_fit
from steepest._inference.split import Split, pairs_are_quicker, stored_entries
from steepest._inference.statistics import complement
from steepest._inference.whitening import Whitening
from steepest._inputs.dataset import Dataset

# From so many rows, d is taken for normal, as in R's lmtest. The eigenvalues cost rows³.
_NORMAL_ROWS = 100
# The trapezoid rule's error is about exp(-π² / 2 / step), and the integrand falls as exp(-u / 2).
_STEP, _REACH = 1 / 6, 48
_BISECTIONS = 30
_RUN_NUMBERS, _MIN_RUN_ROWS = 1 << 17, 256  # of the rows that stay sparse
_MIXED_PAIRS = 2**2 + 3**2  # a row of D Z mixes two rows, and one of A Z three


def durbin_watson(fit: Whitening, data: Dataset, e: Array) -> tuple[Array, Array]:
    """d of each column of e, which has length 1, and the chance of a d so small."""
    steps = np.diff(e, axis=0)
    d = np.einsum("ij,ij->j", steps, steps)
    if len(e) >= _NORMAL_ROWS:
        mean, variance = _moments(fit, data)
        return d, scipy.special.ndtr((d - mean) / math.sqrt(variance))
    Z = np.hstack(list(_orthonormal_blocks(fit, data))).T
    others = complement(Z)
    eigenvalues = np.square(np.linalg.svd(np.diff(others, axis=0), compute_uv=False))
    eigenvalues = np.pad(eigenvalues, (0, others.shape[1] - len(eigenvalues)))
    return d, np.array([_chance_of_negative(eigenvalues - each) for each in d])


def _orthonormal_blocks(fit: Whitening, data: Dataset) -> Iterator[Array]:
    """Z', for one run of rows after another."""
    for rows, centred in fit.centred_blocks(data.X):
        z = fit.whiten(centred)
        yield z if data.weights is None else z * np.sqrt(data.weights[rows])


def _moments(fit: Whitening, data: Dataset) -> tuple[float, float]:
    """The mean and the variance of d, from Σ λ = tr MA and Σ λ² = tr (MA)² with M = I - ZZ'."""
    X, m, q = data.X, data.X.rows, fit.size
    stays_sparse = isinstance(X, DesignMatrix) and pairs_are_quicker(X, _MIXED_PAIRS)
    ZAZ, AZ_squares = (_sparse_sums if stays_sparse else _dense_sums)(fit, data)
    total = 2 * (m - 1) - float(ZAZ.trace())
    squares = 2 * (3 * m - 4) - 2 * AZ_squares + float(np.square(ZAZ).sum())
    df = m - q
    mean = total / df
    return mean, 2 * (squares - total * mean) / (df * (df + 2))


def _dense_sums(fit: Whitening, data: Dataset) -> tuple[Array, float]:
    """Z'AZ and |AZ|²."""
    ZAZ, AZ_squares = np.zeros((fit.size, fit.size)), 0.0
    last_row, last_step = None, np.zeros((fit.size, 1))  # before the first row, Z stands still
    for z in _orthonormal_blocks(fit, data):
        steps = np.diff(z, prepend=z[:, :1] if last_row is None else last_row)
        bends = np.diff(steps, prepend=last_step)
        ZAZ += steps @ steps.T
        AZ_squares += float(np.einsum("ij,ij->", bends, bends))
        last_row, last_step = z[:, -1:], steps[:, -1:]
    return ZAZ, AZ_squares + float(np.square(last_step).sum())


def _sparse_sums(fit: Whitening, data: Dataset) -> tuple[Array, float]:
    """The same, summed over the u of a `Split` and then lifted."""
    from scipy.sparse import csr_array

    assert isinstance(data.X, DesignMatrix)
    split = Split.of(whitened_fit(fit, np.ones(len(fit.solution.theta))), data.X)
    m, c, b = data.X.rows, split.dense.size, len(split.inverse)
    run = max(_MIN_RUN_ROWS, _RUN_NUMBERS // (c + 1 + stored_entries(split.X) // m))
    sums: list[Any] = [[np.zeros((c, c)), np.zeros((b, c)), csr_array((b, b))] for _ in range(2)]
    for begin in range(0, m, run):
        near = slice(max(0, begin - 1), min(m, begin + run + 1))
        own, count = slice(begin - near.start, begin + run - near.start), near.stop - near.start
        roots = np.ones(count) if data.weights is None else np.sqrt(data.weights[near])
        places = np.arange(count)
        W = csr_array((roots, (places, places)))
        identity = csr_array((np.ones(count), (places, places)))
        D = identity[1:] - identity[:-1]
        along, s = split.parts_of_u(near)
        for total, operator in zip(sums, (D @ W, D.T @ D @ W), strict=True):
            rows = operator.tocsr()[own]
            dense, sparse = rows @ along, rows @ s
            total[0] += dense.T @ dense
            total[1] += sparse.T @ dense
            total[2] += sparse.T @ sparse
    ZAZ, ZAAZ = (split.lifted_meat(dense, mixed, sparse.toarray()) for dense, mixed, sparse in sums)
    return ZAZ, float(ZAAZ.trace())


def _chance_of_negative(a: Array) -> float:
    """P(Σ a χ² < 0), for independent χ² of one degree of freedom.

    It is the integral of exp K(s) / 2πi up any line Re s = c < 0, for
    K(s) = -Σ log(1 - 2 a s) / 2 - log(-s). Through K's saddle point little cancels, so that a tiny
    chance keeps its digits.
    """
    if a.min() >= 0 or a.max() <= 0:
        return float(a.min() < 0)
    low, high = 1 / (2 * a.min()), 0.0
    for _ in range(_BISECTIONS):
        c = (low + high) / 2
        slopes = a / (1 - 2 * a * c)
        low, high = (c, high) if slopes.sum() < 1 / c else (low, c)
    width = 1 / math.sqrt(2 * np.square(slopes).sum() + 1 / c**2)
    u = np.arange(_STEP / 2, _REACH, _STEP)
    s = c + 1j * width * np.sinh(u)
    values = np.exp(-np.log(1 - 2 * np.outer(s, a)).sum(axis=1) / 2) / -s
    return min(1.0, float(values.real @ np.cosh(u)) * width * _STEP / math.pi)
