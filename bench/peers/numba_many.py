"""Hand-written peers for many fits: raw normal equations of [X 1 y], solved by Cholesky.

`features` is a tuple with an item for each column, so that their number is known when compiling.
"""

import numpy as np
from numba import carray, float64, njit, prange, types
from numba.core import cgutils
from numba.extending import intrinsic

from bench.peers.numba_kernels import parallel

inline = njit(fastmath=True, inline="always", error_model="numpy")

GROUP_TASKS = 64  # each has scratch of its own
ROLLING_TASKS = 8  # each starts by summing a whole window
FEW_COLUMNS = 8  # up to here the sums stay in registers


@intrinsic
def _stack(_, features):
    """Room for a Gram. Nothing aliases the stack, so the compiler may keep it in registers."""

    def generate(context, builder, signature, arguments):
        size = (len(features) + 2) ** 2
        return cgutils.alloca_once(builder, context.get_data_type(float64), size)

    return types.CPointer(float64)(features), generate


@inline
def _clear(p, gram):
    for j in range(p + 1):
        for k in range(p):
            gram[j, k] = 0


@inline
def _add_row(X, y, n, i, sign, gram):
    for j in range(n):
        x = sign * X[i, j]
        for k in range(j + 1):
            gram[j, k] += x * X[i, k]
        gram[n, j] += x
        gram[n + 1, j] += x * y[i]
    gram[n, n] += sign
    gram[n + 1, n] += sign * y[i]


@inline
def _solve(p, gram, L, out, row):
    """The factor's last row is the forward substitution. Its diagonal is kept inverted."""
    for j in range(p + 1):
        for k in range(min(j + 1, p)):
            rest = gram[j, k]
            for c in range(k):
                rest -= L[j, c] * L[k, c]
            L[j, k] = 1 / np.sqrt(rest) if j == k else rest * L[k, k]
    for j in range(p - 1, -1, -1):
        rest = L[p, j]
        for k in range(j + 1, p):
            rest -= L[k, j] * out[row, k]
        out[row, j] = rest * L[j, j]


@inline
def _sum_rows(X, y, n, begin, end, columns, gram):
    """Dot products of columns vectorise, so the rows are transposed a few at a time."""
    step = columns.shape[1]
    for start in range(begin, end, step):
        rows = min(step, end - start)
        for i in range(rows):
            for j in range(n):
                columns[j, i] = X[start + i, j]
            columns[n + 1, i] = y[start + i]
        for j in range(n + 2):
            for k in range(min(j, n) + 1):
                total = 0.0
                for i in range(rows):
                    total += columns[j, i] * columns[k, i]
                gram[j, k] += total


@parallel
def _fit_narrow_groups(X, y, bounds, features):
    groups = len(bounds) - 1
    out = np.empty((groups, len(features) + 1))
    for task in prange(GROUP_TASKS):
        p = len(features) + 1
        gram, L = carray(_stack(features), (p + 1, p)), carray(_stack(features), (p + 1, p))
        for g in range(groups * task // GROUP_TASKS, groups * (task + 1) // GROUP_TASKS):
            _clear(p, gram)
            for i in range(bounds[g], bounds[g + 1]):
                _add_row(X, y, p - 1, np.uint64(i), 1.0, gram)
            _solve(p, gram, L, out, g)
    return out


@parallel
def _fit_wide_groups(X, y, bounds):
    groups, p = len(bounds) - 1, X.shape[1] + 1
    out = np.empty((groups, p))
    for task in prange(GROUP_TASKS):
        gram, L, columns = np.empty((p + 1, p)), np.empty((p + 1, p)), np.ones((p + 1, 128))
        for g in range(groups * task // GROUP_TASKS, groups * (task + 1) // GROUP_TASKS):
            _clear(p, gram)
            _sum_rows(X, y, p - 1, bounds[g], bounds[g + 1], columns, gram)
            _solve(p, gram, L, out, g)
    return out


def fit_groups(X, y, bounds, features):
    if len(features) <= FEW_COLUMNS:
        return _fit_narrow_groups(X, y, bounds, features)
    return _fit_wide_groups(X, y, bounds)


@parallel
def fit_rolling(X, y, window, features):
    """Each step adds a row and drops one."""
    m = len(y)
    out = np.empty((m, len(features) + 1))
    out[: window - 1] = np.nan
    fits = m - window + 1
    for task in prange(ROLLING_TASKS):
        p = len(features) + 1
        gram, L = carray(_stack(features), (p + 1, p)), carray(_stack(features), (p + 1, p))
        _clear(p, gram)
        begin, end = fits * task // ROLLING_TASKS, fits * (task + 1) // ROLLING_TASKS
        for i in range(begin, begin + window - 1):
            _add_row(X, y, p - 1, i, 1.0, gram)
        for first in range(begin, end):
            _add_row(X, y, p - 1, first + window - 1, 1.0, gram)
            _solve(p, gram, L, out, first + window - 1)
            _add_row(X, y, p - 1, first, -1.0, gram)
    return out
