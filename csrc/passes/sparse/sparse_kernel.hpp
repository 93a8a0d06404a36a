// Passes over categorical and sparse blocks.
#pragma once

#include "passes/compensated/compensated_kernel.hpp"
#include "passes/sparse/sparse.hpp"
#include "tiles/simd.hpp"

namespace steepest {
namespace {

// sums[j] += x * factor(i) * row(i, ·) for each entry, where row(i, k) is the vector from column k.
template <class Row, class Factor>
INLINE void scatter(const SparseTile& tile, Index stride, Row row, Factor factor, double* sums) {
  const auto add_rows = [&](Index width) INLINED {
    each_entry(tile, [=](Index i, Index j, double x) INLINED {
      const Vec scale = splat(x * factor(i));
      for (Index k = 0; k < width; k += W) {
        double* const to = sums + j * width + k;
        store(to, fma(scale, row(i, k), load(to)));
      }
    });
  };
  // Short rows get code without the inner loop.
  if (stride == W) return add_rows(W);
  if (stride == 2 * W) return add_rows(2 * W);
  add_rows(stride);
}

void packed_products(const SparseTile& tile, Panels z, const double* roots, double* sums) {
  const auto row = [=](Index i, Index k) INLINED {
    return load(z.data + Index(std::uint64_t(k) / W) * z.stride + i * W);
  };
  const Index stride = (z.cols + W - 1) / W * W;
  if (roots) return scatter(tile, stride, row, [=](Index i) INLINED { return roots[i]; }, sums);
  scatter(tile, stride, row, [](Index) INLINED { return 1.0; }, sums);
}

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
  const auto row = [=](Index i, Index k) INLINED { return load(work + i * stride + k); };
  scatter(tile, stride, row, [](Index) INLINED { return 1.0; }, sums);
}

// (*high, *low) += a * (b_high + b_low)
INLINE void add_product(double* high, double* low, double a, double b_high, double b_low) {
  const TwoDoubleVec product = times(splat(a), {splat(b_high), splat(b_low)});
  accumulate(high, low, {product.high[0], product.low[0]});
}

INLINE void add_product(double* high, double* low, One, double b_high, double b_low) {
  accumulate(high, low, {b_high, b_low});
}

// The blocks start the residuals, and the dense kernel finishes them.
void sparse_compensated_gradient(const SparseTile& tile, ColumnTile x, Index n, const double* high,
                                 const double* low, const double* y, const double* weights,
                                 double* sums, double* work, PrefetchCursor ahead) {
  double *const r_high = work, *const r_low = work + tile.rows;
  for (Index i = 0; i < 2 * tile.rows; ++i) work[i] = 0;
  const double *const w_high = high + x.cols, *const w_low = low + x.cols;
  const auto add = [=](Index i, Index j, auto value)
                       INLINED { add_product(r_high + i, r_low + i, value, w_high[j], w_low[j]); };
  each_entry(tile, 0, [=](Index i, Index j, auto value) INLINED {
    if constexpr (!std::is_same_v<decltype(value), One>) return add(i, j, value);
    r_high[i] = w_high[j], r_low[i] = w_low[j];  // a row's first term needs no sum
  });
  for (Index b = 1; b < tile.count; ++b) each_entry(tile, b, add);
  const TwoDoubleVec intercept{splat(high[n]), splat(low[n])};
  const auto start = [=](Index i, auto rows) INLINED {
    __builtin_prefetch(y + i + 2 * x.rows);
    TwoDoubleVec r{load(r_high + i, rows), load(r_low + i, rows)};
    r.add(intercept);
    return r;
  };
  double* const weighted = work + 2 * tile.rows;
  add_compensated_sums(x, {high, low}, start, y, weights, sums, sums + 2 * n, weighted, ahead);
  each_entry(tile, [=](Index i, Index j, auto value) INLINED {
    const double* const r = weighted + i + (i & -W);
    double* const to = sums + 2 * (x.cols + j);
    add_product(to, to + 1, value, r[0], r[W]);
  });
}

constexpr SparseKernels sparse_kernels{sparse_products, packed_products,
                                       sparse_compensated_gradient};

}  // namespace

constexpr SparseKernels SparseKernels::STEEPEST_ISA = sparse_kernels;

}  // namespace steepest
