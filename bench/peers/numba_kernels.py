"""Numba code: the fused step, a sparse Gram, and the probes of the machine's limits."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import float64, njit, prange
from numba.core import cgutils
from numba.extending import intrinsic

serial = njit(fastmath=True, cache=True)
parallel = njit(fastmath=True, cache=True, parallel=True)

CHAINS = 12  # independent FMAs in flight: more than latency times ports, within 16 registers


@serial
def _add_rows(X, y, w, b, start, stop, sums):
    n = len(w)
    total = squares = 0.0
    for i in range(start, stop):
        row = X[i]
        residual = b - y[i]
        for j in range(n):
            residual += row[j] * w[j]
        for j in range(n):
            sums[j] += residual * row[j]
        total += residual
        squares += residual * residual
    sums[n] += total
    sums[n + 1] += squares


@serial
def _add_columns(columns, y, w, b, start, stop, sums):
    n = len(w)
    block = max(256, min(2048, 65536 // n))  # the second visit finds the block in cache
    for low in range(start, stop, block):
        high = min(low + block, stop)
        residual = b - y[low:high]
        for j in range(n):
            column, weight = columns[j][low:high], w[j]
            for i in range(len(column)):
                residual[i] += weight * column[i]
        for j in range(n):
            column, dot = columns[j][low:high], 0.0
            for i in range(len(column)):
                dot += residual[i] * column[i]
            sums[j] += dot
        total = squares = 0.0
        for i in range(len(residual)):
            total += residual[i]
            squares += residual[i] * residual[i]
        sums[n] += total
        sums[n + 1] += squares


@serial
def _add(A, transposed, y, w, b, start, stop, sums):
    """Add Xᵀr, Σr and Σr² over some rows to `sums`."""
    if transposed:
        _add_columns(A, y, w, b, start, stop, sums)
    else:
        _add_rows(A, y, w, b, start, stop, sums)


@parallel
def _add_threaded(A, transposed, y, w, b, threads, sums):
    m = len(y)
    partial = np.empty((threads, len(sums) + 32))  # padded: no cache line is shared
    for t in prange(threads):
        partial[t] = 0.0
        _add(A, transposed, y, w, b, m * t // threads, m * (t + 1) // threads, partial[t])
    for t in range(threads):
        for j in range(len(sums)):
            sums[j] += partial[t, j]


@serial
def descend(A, transposed, y, w, b, alpha, steps, threads):
    """Take fused steps on X, or on Xᵀ if `transposed`; return w, b and the cost before each."""
    m, n = len(y), len(w)
    w, sums, costs = w.copy(), np.empty(n + 2), np.empty(steps)
    for step in range(steps):
        sums[:] = 0.0
        if threads == 1:
            _add(A, transposed, y, w, b, 0, m, sums)
        else:
            _add_threaded(A, transposed, y, w, b, threads, sums)
        for j in range(n):
            w[j] -= alpha / m * sums[j]
        b -= alpha / m * sums[n]
        costs[step] = sums[n + 1] / (2 * m)
    return w, b, costs


@serial
def _sum_streams(values):
    """Sum four distant parts at once, which keeps more memory requests in flight."""
    size = len(values) // 4
    a, b, c, d = values, values[size:], values[2 * size :], values[3 * size :]
    total = values[4 * size :].sum()
    for i in range(size):
        total += (a[i] + b[i]) + (c[i] + d[i])
    return total


@serial
def _sum(values):
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total


@parallel
def read(X, y, threads, streams):
    """Read two flat arrays once, doing as little else as possible."""
    total = 0.0
    for t in prange(threads):
        left = X[len(X) * t // threads : len(X) * (t + 1) // threads]
        right = y[len(y) * t // threads : len(y) * (t + 1) // threads]
        total += _sum_streams(left) + _sum_streams(right) if streams else _sum(left) + _sum(right)
    return total


@parallel
def sparse_grams(indptr, indices, data, n, threads):
    """Each thread sums one triangle of the Gram of its own rows."""
    m, grams = len(indptr) - 1, np.zeros((threads, n, n))
    for t in prange(threads):
        gram = grams[t]
        for i in range(t * m // threads, (t + 1) * m // threads):
            for a in range(indptr[i], indptr[i + 1]):
                row, value = gram[indices[a]], data[a]
                for b in range(a, indptr[i + 1]):
                    row[indices[b]] += value * data[b]
    return grams


def fma_loop(lanes: int) -> Any:
    """Compile a loop of CHAINS vector FMAs, in LLVM's own terms so that the width is ours."""

    @intrinsic
    def chains(_, count, factor):
        def generate(_context, builder, _signature, args):
            vector = ir.VectorType(ir.DoubleType(), lanes)
            signature = ir.FunctionType(vector, [vector] * 3)
            fma = cgutils.get_or_insert_function(builder.module, signature, f"llvm.fma.v{lanes}f64")
            lane = [ir.IntType(32)(i) for i in range(lanes)]
            x = vector(ir.Undefined)
            for i in lane:
                x = builder.insert_element(x, args[1], i)
            starts = [vector([float(k * lanes + i) for i in range(lanes)]) for k in range(CHAINS)]
            cells = [cgutils.alloca_once_value(builder, start) for start in starts]
            with cgutils.for_range(builder, args[0]):
                for cell in cells:
                    builder.store(builder.call(fma, [builder.load(cell), x, x]), cell)
            total = args[1]
            for cell in cells:  # every lane is used, so none can be optimised away
                for i in lane:
                    total = builder.fadd(total, builder.extract_element(builder.load(cell), i))
            return total

        return float64(count, factor), generate

    return njit("float64(int64, float64)", nogil=True)(lambda count, factor: chains(count, factor))
