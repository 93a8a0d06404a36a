// Residuals and leverages from whitened rows.
#pragma once

#include "passes/leverage/leverage.hpp"
#include "tiles/simd.hpp"

namespace steepest {
namespace {

// A panel's sums for one strip take 24 of AVX-512's 32 registers, and 12 of 16 elsewhere.
constexpr int strip_vectors = W == 8 ? 4 : 2;
constexpr int strip_rows = strip_vectors * W;

// The strip of column j that starts at row i.
INLINE double* strip_at(const Strips& x, Index i, Index j = 0) {
  return x.data + i / strip_rows * x.step + j * strip_rows;
}

// Zero where the weight is, even if the value has overflowed.
INLINE Vec where_weighted(Vec value, Vec weight) { return Vec(Bits(value) & (weight > Vec{})); }

void centre_strips(ColumnTile x, const double* shift, const double* offset, Strips out) {
  for (Index j = 0; j < x.cols; ++j) {
    const double* const column = column_of(x, j);
    const Vec first = splat(shift[j]), second = splat(offset[j]);
    double* to = strip_at(out, 0, j);
    Index i = 0;
    for (; i + strip_rows <= x.rows; i += strip_rows, to += out.step) {
      UNROLL for (int v = 0; v < strip_rows; v += W) {
        store(to + v, load(column + i + v) - first - second);
      }
    }
    if (i == x.rows) continue;
    UNROLL for (int v = 0; v < strip_rows; v += W) store(to + v, Vec{});
    each_vector(x.rows - i, [&](Index v, auto count) INLINED {
      store(to + v, zero_tail(load(column + i + v, count) - first - second, count));
    });
  }
}

template <int Outputs = map_panel_outputs>
void map_strips(Strips in, const double* M, Strips out, bool squared, PrefetchCursor* cursor) {
  if constexpr (Outputs > 1) {
    if (out.cols < Outputs) return map_strips<Outputs - 1>(in, M, out, squared, cursor);
  }
  PrefetchCursor ahead = *cursor;
  for (Index i = 0; i < in.rows; i += strip_rows) {
    Vec sums[Outputs][strip_vectors];
    UNROLL for (int j = 0; j < Outputs; ++j) {
      UNROLL for (int v = 0; v < strip_vectors; ++v) sums[j][v] = Vec{};
    }
    const double* from = strip_at(in, i);
    for (Index k = 0; k < in.cols; ++k, from += strip_rows) {
      prefetch<1>(ahead);
      Vec x[strip_vectors];
      UNROLL for (int v = 0; v < strip_vectors; ++v) x[v] = load(from + v * W);
      UNROLL for (int j = 0; j < Outputs; ++j) {
        const Vec factor = splat(M[k * Outputs + j]);
        UNROLL for (int v = 0; v < strip_vectors; ++v) sums[j][v] = fma(x[v], factor, sums[j][v]);
      }
    }
    double* const to = strip_at(out, i);
    UNROLL for (int j = 0; j < Outputs; ++j) {
      UNROLL for (int v = 0; v < strip_vectors; ++v) {
        store(to + j * strip_rows + v * W, squared ? sums[j][v] * sums[j][v] : sums[j][v]);
      }
    }
  }
  *cursor = ahead;
}

void inflation(Strips h, double base, const double* weights) {
  for (Index i = 0; i < h.rows; i += strip_rows) {
    for (Index j = 0; j < h.cols; ++j) {
      double* const at = strip_at(h, i, j);
      UNROLL for (int v = 0; v < strip_rows; v += W) {
        const Vec weight = load(weights + i + v);
        store(at + v, 1.0 / (1.0 - where_weighted(weight * (load(at + v) + base), weight)));
      }
    }
  }
}

double inflated_residuals(Strips y, Strips fitted, Strips inflation, const double* weights,
                          double* residuals) {
  Vec squares{};
  for (Index i = 0; i < y.rows; i += strip_rows) {
    const double* const observed = strip_at(y, i);
    const double* const predicted = strip_at(fitted, i);
    const double* const factor = strip_at(inflation, i);
    UNROLL for (int v = 0; v < strip_rows; v += W) {
      const Vec weight = load(weights + i + v);
      const Vec residual = (load(observed + v) - load(predicted + v)) * load(factor + v);
      store(residuals + i + v, residual);
      squares += where_weighted(weight * residual * residual, weight);
    }
  }
  return sum(squares);
}

constexpr LeverageKernels leverage_kernels{
    .strip_rows = strip_rows,
    .centre = centre_strips,
    .map = map_strips<>,
    .inflation = inflation,
    .inflated_residuals = inflated_residuals,
};

}  // namespace

constexpr LeverageKernels LeverageKernels::STEEPEST_ISA = leverage_kernels;

}  // namespace steepest
