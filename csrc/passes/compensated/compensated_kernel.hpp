// The gradient X'(Xw + b - y) in two-double arithmetic, for iterative refinement.
// Each dot product is Ogita, Rump and Oishi's Dot2.
#pragma once

#include "passes/compensated/compensated.hpp"
#include "tiles/linear_kernel.hpp"
#include "tiles/two_double.hpp"

namespace steepest {
namespace {

using TwoDoubleVec = TwoDouble<Vec>;

// a * b with its rounding error.
INLINE TwoDoubleVec exact_product(Vec a, Vec b) {
  const Vec product = a * b;
#if defined(STEEPEST_NO_FMA)
  // Dekker: halves of 26 bits multiply without error.
  const auto top = [](Vec x) {
    const Vec spread = x * 134217729.0;  // 2^27 + 1
    return spread - (spread - x);
  };
  const Vec a1 = top(a), a2 = a - a1, b1 = top(b), b2 = b - b1;
  return {product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2};
#else
  return {product, fma(a, b, -product)};
#endif
}

INLINE TwoDoubleVec times(Vec a, TwoDoubleVec b) {
  const TwoDoubleVec product = exact_product(a, b.high);
  return {product.high, fma(a, b.low, product.low)};
}

// total += a * b.
INLINE void add_times(TwoDoubleVec& total, Vec a, TwoDoubleVec b) {
#if defined(STEEPEST_NO_FMA)
  total.add(times(a, b));
#else
  // Knuth's two-sum, in which one FMA finds what both the product and the sum lost of a * b.high.
  const Vec high = total.high + a * b.high, taken = high - total.high;
  const Vec lost = (total.high - (high - taken)) + fma(a, b.high, -taken);
  total = {high, total.low + fma(a, b.low, lost)};
#endif
}

template <int S = 1>
INLINE TwoDouble<double> sum(TwoDoubleVec v) {
  if constexpr (S < W) {
    v.add({upper<S>(v.high, v.high), upper<S>(v.low, v.low)});
    return sum<2 * S>(v);
  } else {
    return {v.high[0], v.low[0]};
  }
}

// For r = start - y + X w, adds X' weights r to `slopes`, and the sums of weights r and weights r^2
// to `totals`. `work` is left with weights r: a vector of high parts, one of low parts, and so on.
template <class Start>
INLINE void add_compensated_sums(ColumnTile x, TwoDoubleLinear f, Start start, const double* y,
                                 const double* weights, double* slopes, double* totals,
                                 double* work, PrefetchCursor ahead) {
  const Index n = x.cols;
  const auto residual = [work](Index i) INLINED {
    return TwoDoubleVec{load(work + 2 * i), load(work + 2 * i + W)};
  };
  const auto set_residual = [work](Index i, TwoDoubleVec r) INLINED {
    store(work + 2 * i, r.high);
    store(work + 2 * i + W, r.low);
  };
  const auto add_to = [](double* to, TwoDoubleVec v) INLINED { accumulate(to, to + 1, sum(v)); };

  each_vector(x.rows, [&](Index i, auto rows) INLINED {
    TwoDoubleVec r = start(i, rows);
    r.add(-load(y + i, rows));
    set_residual(i, r);
  });
  each_column_group(n, [&](Index j, auto count) INLINED {
    constexpr int N = decltype(count)::value;
    const ColumnGroup<double, N, false> group(x, j, nullptr);
    TwoDoubleVec w[N];
    UNROLL for (int k = 0; k < N; ++k) w[k] = {splat(f.high[j + k]), splat(f.low[j + k])};
    each_vector(x.rows, [&](Index i, auto rows) INLINED {
      prefetch<lines_in((N + 1) / 2)>(ahead);
      TwoDoubleVec r = residual(i);
      UNROLL for (int k = 0; k < N; ++k) add_times(r, group.at(i, k, rows), w[k]);
      set_residual(i, r);
    });
  });

  // r becomes weights r, and gives the sums of weights r and weights r^2.
  TwoDoubleVec total{}, squares{};
  each_vector(x.rows, [&](Index i, auto rows) INLINED {
    // The high parts have cancelled: add the two again so that low is small beside high.
    const TwoDoubleVec raw = residual(i);
    TwoDoubleVec r{zero_tail(raw.high, rows), Vec{}};
    r.add(zero_tail(raw.low, rows));
    const TwoDoubleVec weighted = weights ? times(load(weights + i, rows), r) : r;
    total.add(weighted);
    squares.high = fma(weighted.high, r.high, squares.high);
    set_residual(i, weighted);
  });
  add_to(totals, total);
  add_to(totals + 2, squares);

  // X'r
  each_column_group(n, [&](Index j, auto count) INLINED {
    constexpr int N = decltype(count)::value;
    const ColumnGroup<double, N, false> group(x, j, nullptr);
    TwoDoubleVec dots[N] = {};
    each_vector(x.rows, [&](Index i, auto rows) INLINED {
      prefetch<lines_in((N + 1) / 2)>(ahead);
      const TwoDoubleVec r = residual(i);
      UNROLL for (int k = 0; k < N; ++k) add_times(dots[k], group.at(i, k, rows), r);
    });
    UNROLL for (int k = 0; k < N; ++k) add_to(slopes + 2 * (j + k), dots[k]);
  });
}

void compensated_gradient(ColumnTile x, TwoDoubleLinear f, const double* y, const double* weights,
                          double* sums, double* work, PrefetchCursor ahead) {
  const TwoDoubleVec b{splat(f.high[x.cols]), splat(f.low[x.cols])};
  const auto start = [b](Index, auto) INLINED { return b; };
  add_compensated_sums(x, f, start, y, weights, sums, sums + 2 * x.cols, work, ahead);
}

constexpr CompensatedKernels compensated_kernels{
    .compensated_gradient = compensated_gradient,
};

}  // namespace

constexpr CompensatedKernels CompensatedKernels::STEEPEST_ISA = compensated_kernels;

}  // namespace steepest
