// Coordinate descent on a Gram or on columns, and the pieces of a Cholesky solve on the active set.
#pragma once

#include "passes/coordinate/coordinate.hpp"
#include "tiles/simd.hpp"

namespace steepest {
namespace {

INLINE void subtract_multiple(const double* row, double factor, Index size, double* out) {
  const Vec minus = splat(-factor);
  each_vector(size, [&](Index i, auto count) INLINED {
    store(out + i, fma(load(row + i, count), minus, load(out + i, count)), count);
  });
}

// Moves x[j] to its minimum, unless it is within the slack of that. Returns the step.
template <class Objective>
INLINE double minimise_along(const Objective& q, Index j, double squares, double pull, double slack,
                             double* x, Index& changes) {
  const double curvature = squares + q.ridge[j], low = q.low[j], high = q.high[j];
  const double alone = pull + squares * x[j], excess = __builtin_fabs(alone) - q.lasso[j];
  double best = excess > 0 ? __builtin_copysign(excess, alone) / curvature : 0;
  best = best < low ? low : best > high ? high : best;
  const double step = best - x[j];
  if (!(__builtin_fabs(step) * curvature > slack)) return 0;
  changes += best * x[j] <= 0 || best == low || best == high || x[j] == low || x[j] == high;
  x[j] = best;
  return step;
}

Index sweep_coordinates(const PenalisedQuadratic& q, const double* slack, double* x, double* pull) {
  Index changes = 0;
  for (Index j = 0; j < q.size; ++j) {
    const double* const row = q.G + j * q.size;
    const double step = minimise_along(q, j, row[j], pull[j], slack[j], x, changes);
    if (step != 0) subtract_multiple(row, step, q.size, pull);
  }
  return changes;
}

INLINE double column_product(const PenalisedColumns& q, Index j, const double* v) {
  const Index begin = q.starts[j], end = q.starts[j + 1];
  if (!q.indices) {
    Vec total{};
    each_vector(q.rows, [&](Index i, auto count) INLINED {
      total = fma(load(q.values + begin + i, count), load(v + i, count), total);
    });
    return sum(total);
  }
  double even = 0, odd = 0;
  for (Index e = begin; e + 1 < end; e += 2) {
    even += q.values[e] * v[q.indices[e]];
    odd += q.values[e + 1] * v[q.indices[e + 1]];
  }
  if ((end - begin) % 2) even += q.values[end - 1] * v[q.indices[end - 1]];
  return even + odd;
}

INLINE void subtract_weighted_column(const PenalisedColumns& q, Index j, double step, double* v) {
  const Index begin = q.starts[j], end = q.starts[j + 1];
  if (!q.indices) {
    const Vec minus = splat(-step);
    each_vector(q.rows, [&](Index i, auto count) INLINED {
      const Vec weighted = load(q.values + begin + i, count) * load(q.weights + i, count);
      store(v + i, fma(weighted, minus, load(v + i, count)), count);
    });
    return;
  }
  for (Index e = begin; e < end; ++e) {
    v[q.indices[e]] -= q.values[e] * q.weights[q.indices[e]] * step;
  }
}

// The columns are centred by algebra, which keeps them sparse.
Index sweep_each_column(const PenalisedColumns& q, const double* slack, double* x,
                        double* residuals) {
  Index changes = 0;
  double total = 0;
  for (Index i = 0; i < q.rows; ++i) total += residuals[i];
  for (Index j = 0; j < q.size; ++j) {
    const double pull = column_product(q, j, residuals) - q.mean[j] * total;
    const double step = minimise_along(q, j, q.squares[j], pull, slack[j], x, changes);
    if (step == 0) continue;
    subtract_weighted_column(q, j, step, residuals);
    total -= step * q.mean[j] * q.weight;
  }
  return changes;
}

// Of `Vectors` vectors, the last of which has `tail` lanes. Two sums hide the latency.
template <int Vectors, class Count>
INLINE void subtract_panel(const double* matrix, Index stride, const Index* which,
                           const double* factors, Index count, Count tail, double* out) {
  constexpr int last = Vectors - 1;
  Vec even[Vectors] = {}, odd[Vectors] = {};
  const auto add = [&](Index k, Vec* sums) INLINED {
    const double* const row = matrix + which[k] * stride;
    const Vec factor = splat(factors[k]);
    UNROLL for (int v = 0; v < last; ++v) sums[v] = fma(load(row + v * W), factor, sums[v]);
    sums[last] = fma(load(row + last * W, tail), factor, sums[last]);
  };
  for (Index k = 0; k + 1 < count; k += 2) {
    add(k, even);
    add(k + 1, odd);
  }
  if (count % 2) add(count - 1, even);
  UNROLL for (int v = 0; v < last; ++v) store(out + v * W, load(out + v * W) - (even[v] + odd[v]));
  store(out + last * W, load(out + last * W, tail) - (even[last] + odd[last]), tail);
}

void subtract_rows(const double* matrix, Index stride, const Index* which, const double* factors,
                   Index count, Index size, double* out) {
  for (; size > 4 * W; size -= 4 * W, matrix += 4 * W, out += 4 * W) {
    subtract_panel<4>(matrix, stride, which, factors, count, whole, out);
  }
  if (size > 3 * W) {
    subtract_panel<4>(matrix, stride, which, factors, count, size - 3 * W, out);
  } else if (size > 2 * W) {
    subtract_panel<3>(matrix, stride, which, factors, count, size - 2 * W, out);
  } else if (size > W) {
    subtract_panel<2>(matrix, stride, which, factors, count, size - W, out);
  } else {
    subtract_panel<1>(matrix, stride, which, factors, count, size, out);
  }
}

void rotate_rows(double* a, double* b, Index size) {
  const double norm = __builtin_sqrt(a[0] * a[0] + b[0] * b[0]);
  if (norm == 0) return;
  const Vec cos = splat(a[0] / norm), sin = splat(b[0] / norm);
  each_vector(size, [&](Index i, auto count) INLINED {
    const Vec upper = load(a + i, count), lower = load(b + i, count);
    store(a + i, fma(cos, upper, sin * lower), count);
    store(b + i, fma(cos, lower, -sin * upper), count);
  });
}

// Works in whole aligned vectors: what lies outside the triangle meets zeros or spent entries.
double solve_cholesky(const Triangle& U, bool grow, double* v, double* z) {
  const Index end = (U.size + W - 1) / W * W;
  double squares = 0;
  for (Index i = 0; i < U.size; ++i) {
    z[i] = (grow ? v[i] + __builtin_copysign(1, v[i]) : v[i]) * U.inverse_diagonal[i];
    squares += z[i] * z[i];
    const Index first = i / W * W;
    subtract_multiple(U.rows + i * U.stride + first, z[i], end - first, v + first);
  }
  for (Index j = 0; j < end; j += W) store(v + j, Vec{});
  for (Index i = U.size - 1; i >= 0; --i) {
    const double* const row = U.rows + i * U.stride;
    Vec total{};
    for (Index j = end - W; j + W > i; j -= W) total = fma(load(row + j), load(v + j), total);
    v[i] = (z[i] - sum(total)) * U.inverse_diagonal[i];
  }
  return squares;
}

constexpr CoordinateKernels coordinate_kernels{
    .sweep = sweep_coordinates,
    .sweep_columns = sweep_each_column,
    .subtract_rows = subtract_rows,
    .rotate = rotate_rows,
    .solve = solve_cholesky,
};

}  // namespace

constexpr CoordinateKernels CoordinateKernels::STEEPEST_ISA = coordinate_kernels;

}  // namespace steepest
