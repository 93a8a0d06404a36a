// The search for NaN and infinity, by sums that are NaN exactly when they have met one.
#pragma once

#include "passes/scan/scan.hpp"
#include "tiles/linear_kernel.hpp"

namespace steepest {
namespace {

// x * x is NaN only for a NaN, and never negative, so infinities cannot cancel to a NaN.
// x * 0 is NaN for an infinity too.
template <Sought sought>
INLINE Vec add_marks(Vec marks, Vec x) {
  return fma(x, sought == Sought::nan ? x : Vec{}, marks);
}

template <class T, Sought sought>
bool scan_rows_of(RowTile x, double* out, PrefetchCursor ahead) {
  Vec any{};
  each_row_group(x.rows, [&](Index first, auto rows) INLINED {
    const RowGroup<T> group(x, first, rows);
    Vec marks[W] = {};
    each_vector(x.cols, [&](Index j, auto cols) INLINED {
      prefetch<lines_in<T>(W)>(ahead);
      UNROLL for (int i = 0; i < W; ++i) {
        marks[i] = add_marks<sought>(marks[i], load(group.row[i] + j, cols));
      }
    });
    const Vec per_row = sum_each(marks);
    any += per_row;
    store(out + first, per_row, rows);
  });
  return __builtin_isnan(sum(any));
}

template <class T, Sought sought>
bool scan_columns_of(ColumnTile x, double* out, PrefetchCursor ahead) {
  Vec any{};
  each_column_group(x.cols, [&](Index j, auto count) INLINED {
    constexpr int N = decltype(count)::value;
    const ColumnGroup<T, N, false> group(x, j, nullptr);
    each_vector(x.rows, [&](Index i, auto rows) INLINED {
      prefetch<lines_in<T>(N)>(ahead);
      Vec marks = j == 0 ? Vec{} : load(out + i, rows);
      UNROLL for (int k = 0; k < N; ++k) marks = add_marks<sought>(marks, group.at(i, k, rows));
      any += marks;
      store(out + i, marks, rows);
    });
  });
  return __builtin_isnan(sum(any));
}

// The instance of a scan for this tile's type and for what is sought.
#define SCAN(kernel, x, sought)                                                    \
  (sought == Sought::nan                                                           \
       ? (x.is_float32 ? kernel<float, Sought::nan> : kernel<double, Sought::nan>) \
       : (x.is_float32 ? kernel<float, Sought::non_finite> : kernel<double, Sought::non_finite>))

bool scan_rows(RowTile x, Sought sought, double* out, PrefetchCursor ahead) {
  return SCAN(scan_rows_of, x, sought)(x, out, ahead);
}

bool scan_columns(ColumnTile x, Sought sought, double* out, PrefetchCursor ahead) {
  return SCAN(scan_columns_of, x, sought)(x, out, ahead);
}

void flag_marked(const double* __restrict marks, Index rows, std::uint8_t* __restrict flags) {
  for (Index i = 0; i < rows; ++i) flags[i] |= marks[i] != marks[i];
}

TileTally tally(const double* weights, Index rows) {
  constexpr int fraction_bits = 52, bias = 1023, lift = 64;
  const Bits fraction = Bits{} + ((std::int64_t{1} << fraction_bits) - 1), one = Bits(splat(1));
  Bits valid{}, positive{}, exponents{};
  Vec heaviest{}, mantissas = splat(1);
  Index lanes = 0;
  each_vector(rows, [&](Index i, auto count) INLINED {
    const Vec w = load(weights + i, count);
    const Bits counts = w > 0, is_small = w < 1;
    lanes += W;
    valid -= (w >= 0) & (w < __builtin_inf());
    positive -= counts;
    heaviest = w > heaviest ? w : heaviest;
    // A subnormal number has no mantissa of the usual form until it is lifted.
    const Bits normal = Bits(is_small ? w * 0x1p64 : w);
    exponents += counts & ((normal >> fraction_bits) - bias - (is_small & lift));
    mantissas *= Vec((normal & fraction) | one);
  });
  TileTally total{double(lanes), 0, 0, 1, 0};
  for (int k = 0; k < W; ++k) {
    total.invalid -= double(valid[k]);
    total.heaviest = heaviest[k] > total.heaviest ? heaviest[k] : total.heaviest;
    total.positive += double(positive[k]);
    total.mantissa *= mantissas[k];
    total.exponent += double(exponents[k]);
  }
  return total;
}

constexpr ScanKernels scan_kernels{
    .scan_rows = scan_rows,
    .scan_columns = scan_columns,
    .flag_marked = flag_marked,
    .tally = tally,
};

}  // namespace

constexpr ScanKernels ScanKernels::STEEPEST_ISA = scan_kernels;

}  // namespace steepest
