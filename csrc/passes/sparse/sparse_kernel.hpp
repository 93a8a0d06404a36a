// Passes over categorical and sparse blocks.
#pragma once

#include "passes/compensated/compensated_kernel.hpp"
#include "passes/sparse/sparse.hpp"
#include "tiles/simd.hpp"

namespace steepest {
namespace {

void sparse_products(const SparseTile& tile, ColumnTile z, const double* shift,
                     const double* weights, Index stride, double* sums, double* work) {
  each_vector(tile.rows, [&](Index i, auto count) INLINED {
    const Vec weight = weights ? load(weights + i, count) : splat(1);
    for (Index first = 0; first < stride; first += W) {
      Vec square[W];
      UNROLL for (int k = 0; k < W; ++k) {
        const Index j = first + k;
        square[k] = weight;
        if (j >= z.cols) continue;
        const double* const from = static_cast<const double*>(z.columns[j]) + i;
        __builtin_prefetch(from + tile.rows);
        square[k] *= load(from, count) - shift[j];
      }
      transpose(square);
      UNROLL for (int k = 0; k < W; ++k) {
        if (k < count) store(work + (i + k) * stride + first, square[k]);
      }
    }
  });
  const auto add_rows = [&](Index width) INLINED {
    each_entry(tile, [=](Index i, Index j, double x) INLINED {
      for (Index k = 0; k < width; k += W) {
        double* const to = sums + j * width + k;
        store(to, fma(splat(x), load(work + i * width + k), load(to)));
      }
    });
  };
  // Short rows get code without the inner loop.
  if (stride == W) return add_rows(W);
  if (stride == 2 * W) return add_rows(2 * W);
  add_rows(stride);
}

// (*high, *low) += a * (b_high + b_low)
INLINE void add_product(double* high, double* low, double a, double b_high, double b_low) {
  const TwoDoubleVec product = times(splat(a), {splat(b_high), splat(b_low)});
  accumulate(high, low, {product.high[0], product.low[0]});
}

void sparse_compensated_gradient(const SparseTile& tile, ColumnTile x, Index n, const double* high,
                                 const double* low, const double* y, const double* weights,
                                 double* sums, double* work) {
  double *const r_high = work, *const r_low = work + tile.rows;
  const auto column = [&](Index j) INLINED { return static_cast<const double*>(x.columns[j]); };
  const auto add_to_sum = [&](Index j, TwoDoubleVec v)
                              INLINED { accumulate(sums + 2 * j, sums + 2 * j + 1, sum(v)); };

  for (Index i = 0; i < tile.rows; ++i) r_high[i] = high[n], r_low[i] = low[n];
  each_entry(tile, [=](Index i, Index j, double value) INLINED {
    add_product(r_high + i, r_low + i, value, high[x.cols + j], low[x.cols + j]);
  });
  TwoDoubleVec total{}, squares{};
  each_vector(tile.rows, [&](Index i, auto count) INLINED {
    TwoDoubleVec r{load(r_high + i, count), load(r_low + i, count)};
    r.add(-load(y + i, count));
    for (Index j = 0; j < x.cols; ++j) {
      __builtin_prefetch(column(j) + i + tile.rows);
      add_times(r, load(column(j) + i, count), {splat(high[j]), splat(low[j])});
    }
    TwoDoubleVec weighted{r.high, Vec{}};
    weighted.add(r.low);
    const Vec rounded = weighted.high;
    if (weights) weighted = times(load(weights + i, count), weighted);
    store(r_high + i, weighted.high, count);
    store(r_low + i, weighted.low, count);
    total.add(weighted);
    squares.add(weighted.high * rounded);
  });
  add_to_sum(n, total);
  add_to_sum(n + 1, squares);

  for (Index j = 0; j < x.cols; ++j) {
    TwoDoubleVec slope{};
    each_vector(tile.rows, [&](Index i, auto count) INLINED {
      const TwoDoubleVec r{load(r_high + i, count), load(r_low + i, count)};
      add_times(slope, load(column(j) + i, count), r);
    });
    add_to_sum(j, slope);
  }
  each_entry(tile, [=](Index i, Index j, double value) INLINED {
    double* const to = sums + 2 * (x.cols + j);
    add_product(to, to + 1, value, r_high[i], r_low[i]);
  });
}

constexpr SparseKernels sparse_kernels{sparse_products, sparse_compensated_gradient};

}  // namespace

constexpr SparseKernels SparseKernels::STEEPEST_ISA = sparse_kernels;

}  // namespace steepest
