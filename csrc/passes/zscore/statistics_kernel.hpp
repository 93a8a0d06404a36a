// Column statistics: sums of w, w d and w d^2 with d = x - shift, and the extremes of x.
// A few values are summed plainly and that sum is added in two doubles, so no digit drifts.
#pragma once

#include "passes/compensated/compensated_kernel.hpp"
#include "passes/zscore/zscore.hpp"

namespace steepest {
namespace {

constexpr int unroll = tuning::moments_unroll;

struct VecMoments {
  TwoDoubleVec weight, sum, squares;
  Vec min, max;

  // Adds value(k), k < Size. The Unweighted form has unit weights and leaves their total to the
  // caller.
  template <bool Unweighted, int Size, class Value, class Weight>
  INLINE void add(Vec shift, bool skip_nan, Value value, Weight weight_of) {
    Vec w_sum{}, d_sum{}, d_squares{};
    UNROLL for (int k = 0; k < Size; ++k) {
      Vec x = value(k), d = x - shift, weighted = d;
      if constexpr (!Unweighted) {
        Vec w = weight_of(k);
        if (skip_nan) {
          w = x == x ? w : Vec{};
          d = x == x ? d : Vec{};
        }
        x = w > 0 ? x : splat(__builtin_nan(""));  // loses both comparisons below
        w_sum += w;
        weighted = w * d;
      }
      d_sum += weighted;
      d_squares = fma(weighted, d, d_squares);
      min = x < min ? x : min;
      max = x > max ? x : max;
    }
    if constexpr (!Unweighted) weight.add(w_sum);
    sum.add(d_sum);
    squares.add(d_squares);
  }
};

// Adds Size rows, `gap` apart, to the moments in memory, which are padded to whole vectors.
template <class T, bool Unweighted, int Size>
INLINE void add_rows(const RowTile& x, Index first, Index gap, const double* shift,
                     const double* weights, bool skip_nan, const Moments& to,
                     PrefetchCursor& ahead) {
  const T* const rows = row_of<T>(x, first);
  each_vector(x.cols, [&](Index j, auto cols) INLINED {
    prefetch<lines_in<T>(Size)>(ahead);
    VecMoments m{{load(to.weight + j), load(to.weight_low + j)},
                 {load(to.sum + j), load(to.sum_low + j)},
                 {load(to.squares + j), load(to.squares_low + j)},
                 load(to.min + j),
                 load(to.max + j)};
    m.add<Unweighted, Size>(
        load(shift + j, cols), skip_nan,
        [&](int k) INLINED { return load(rows + k * gap * x.stride + j, cols); },
        [&](int k) INLINED { return splat(weights ? weights[first + k * gap] : 1); });
    store(to.weight + j, Unweighted ? m.weight.high + double(Size) : m.weight.high);
    if constexpr (!Unweighted) store(to.weight_low + j, m.weight.low);
    store(to.sum + j, m.sum.high);
    store(to.sum_low + j, m.sum.low);
    store(to.squares + j, m.squares.high);
    store(to.squares_low + j, m.squares.low);
    store(to.min + j, m.min);
    store(to.max + j, m.max);
  });
}

template <class T>
void moments_of_rows(RowTile x, const double* shift, const double* weights, bool skip_nan,
                     Moments to, PrefetchCursor ahead) {
  const Index gap = gap_between(unroll, x.rows);
  for (Index i = 0; i < gap; ++i) {
    if (weights || skip_nan) {
      add_rows<T, false, unroll>(x, i, gap, shift, weights, skip_nan, to, ahead);
    } else {
      add_rows<T, true, unroll>(x, i, gap, shift, nullptr, false, to, ahead);
    }
  }
  Index i = unroll * gap;
  for (; i + unroll <= x.rows; i += unroll)
    add_rows<T, false, unroll>(x, i, 1, shift, weights, skip_nan, to, ahead);
  for (; i < x.rows; ++i) add_rows<T, false, 1>(x, i, 1, shift, weights, skip_nan, to, ahead);
}

template <class T>
void moments_of_columns(ColumnTile x, const double* shift, const double* weights, bool skip_nan,
                        Moments to, PrefetchCursor ahead) {
  constexpr Index lead = tuning::moments_prefetch_rows;
  constexpr int lines = lines_in<T>(unroll);
  for (Index j = 0; j < x.cols; ++j) {
    const T* const column = column_of<T>(x, j);
    const T* const next = column_of<T>(x, min_index(j + 1, x.cols - 1));
    const Vec centre = splat(shift[j]);
    VecMoments m{{}, {}, {}, splat(to.min[j]), splat(to.max[j])};
    Index i = 0;
    const auto value = [&](int k) INLINED { return load(column + i + k * W); };
    const auto weight = [&](int k)
                            INLINED { return weights ? load(weights + i + k * W) : splat(1); };
    for (; i + unroll * W <= x.rows; i += unroll * W) {
      prefetch<lines>(ahead);
      // One stream of loads does not keep the memory busy. Near its end, start on the next column.
      const T* const later = i + lead < x.rows ? column + i + lead : next + (i + lead - x.rows);
      UNROLL for (int k = 0; k < lines; ++k)
          __builtin_prefetch(later + k * tuning::cache_line_bytes / sizeof(T));
      if (weights || skip_nan) {
        m.add<false, unroll>(centre, skip_nan, value, weight);
      } else {
        m.add<true, unroll>(centre, false, value, weight);
        m.weight.high += double(unroll);
      }
    }
    for (; i < x.rows; i += W) {
      const Index rows = min_index(W, x.rows - i);
      m.add<false, 1>(
          centre, skip_nan, [&](int) INLINED { return load(column + i, rows); },
          [&](int)
              INLINED { return weights ? load(weights + i, rows) : zero_tail(splat(1), rows); });
    }
    accumulate(to.weight + j, to.weight_low + j, sum(m.weight));
    accumulate(to.sum + j, to.sum_low + j, sum(m.sum));
    accumulate(to.squares + j, to.squares_low + j, sum(m.squares));
    UNROLL for (int k = 0; k < W; ++k) {
      to.min[j] = m.min[k] < to.min[j] ? m.min[k] : to.min[j];
      to.max[j] = m.max[k] > to.max[j] ? m.max[k] : to.max[j];
    }
  }
}

void moments_rows(RowTile x, const double* shift, const double* weights, bool skip_nan, Moments to,
                  PrefetchCursor ahead) {
  const auto kernel = x.is_float32 ? moments_of_rows<float> : moments_of_rows<double>;
  kernel(x, shift, weights, skip_nan, to, ahead);
}

void moments_columns(ColumnTile x, const double* shift, const double* weights, bool skip_nan,
                     Moments to, PrefetchCursor ahead) {
  const auto kernel = x.is_float32 ? moments_of_columns<float> : moments_of_columns<double>;
  kernel(x, shift, weights, skip_nan, to, ahead);
}

constexpr StatisticsKernels statistics_kernels{
    .moments_rows = moments_rows,
    .moments_columns = moments_columns,
};

}  // namespace

constexpr StatisticsKernels StatisticsKernels::STEEPEST_ISA = statistics_kernels;

}  // namespace steepest
