// Products of packed panels, for the tiles of wide cross-products: BLIS's macro-kernel.
#pragma once

#include "passes/gram/wide_gram.hpp"
#include "tiles/simd.hpp"
#include "tuning.hpp"

namespace steepest {
namespace {
namespace wide {

constexpr int most_panels =
    W == 2 ? tuning::wide::two_lane_register_panels : tuning::wide::register_panels;

// The micro-kernel: out += a'b, for one panel a and N panels of b. It prefetches the panel `next`.
template <int N>
__attribute__((noinline)) void add_blocks(const double* a, const double* next, const double* b,
                                          Index stride, Index depth, double* out, Index across) {
  UNROLL for (int v = 0; v < N; ++v) {
    UNROLL for (int i = 0; i < W * W; i += 8) __builtin_prefetch(out + v * across + i, 1, 2);
  }
  Vec sums[W][N] = {};
  _Pragma("GCC unroll 2") for (Index k = 0; k < depth * W; k += W) {
    __builtin_prefetch(next + k, 0, 2);
    Vec row[N];
    UNROLL for (int v = 0; v < N; ++v) row[v] = load(b + v * stride + k);
    UNROLL for (int i = 0; i < W; ++i) {
      const Vec factor = splat(a[k + i]);
      UNROLL for (int v = 0; v < N; ++v) sums[i][v] = fma(factor, row[v], sums[i][v]);
    }
  }
  UNROLL for (int v = 0; v < N; ++v) {
    UNROLL for (int i = 0; i < W; ++i) {
      double* const to = out + v * across + i * W;
      store(to, load(to) + sums[i][v]);
    }
  }
}

// The blocks of row i, from column `begin` to `end`.
template <int N = most_panels>
INLINE void add_block_row(const Panels& a, const Panels& b, Index i, Index begin, Index end,
                          const Blocks& out) {
  const double* const panel = a.data + i * a.stride;
  const double* const next = (i + 1) * W < a.cols ? panel + a.stride : a.data;
  // Two pairs keep the multipliers busier than three panels and then one.
  for (; end - begin >= N && !(N == 3 && end - begin == 4); begin += N) {
    add_blocks<N>(panel, next, b.data + begin * b.stride, b.stride, a.rows,
                  out.data + i * out.down + begin * out.across, out.across);
  }
  if constexpr (N > 1) add_block_row<N - 1>(a, b, i, begin, end, out);
}

void add_product(Panels a, Panels b, bool lower, Blocks out) {
  constexpr Index cached = tuning::wide::l2_columns / W;
  const Index panels = (b.cols + W - 1) / W;
  for (Index first = 0; first < panels; first += cached) {
    const Index last = min_index(first + cached, panels);
    for (Index i = lower ? first : 0; i * W < a.cols; ++i) {
      add_block_row(a, b, i, first, lower ? min_index(last, i + 1) : last, out);
    }
  }
}

void pack_transposed(ColumnTile x, const Index* order, const double* shift,
                     const double* sqrt_weights, Panels out) {
  for (Index k = 0; k < out.rows; ++k) {
    const double* const column = column_of(x, order[k]);
    each_vector(x.rows, [&](Index i, auto rows) INLINED {
      Vec v = load(column + i, rows) - shift[order[k]];
      if (sqrt_weights) v *= load(sqrt_weights + i, rows);
      store(out.data + i / W * out.stride + k * W, zero_tail(v, rows));
    });
  }
}

}  // namespace wide

constexpr WideGramKernels wide_gram_kernels{wide::add_product, wide::pack_transposed};

}  // namespace

constexpr WideGramKernels WideGramKernels::STEEPEST_ISA = wide_gram_kernels;

}  // namespace steepest
