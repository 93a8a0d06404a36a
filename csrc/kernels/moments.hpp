// Column statistics: sums of w, w d and w d^2 with d = x - shift, and the extremes of x.
// A few values are summed plainly and that sum is added in two doubles, so no digit drifts.
#pragma once

#include "kernels/compensated.hpp"

namespace steepest {
namespace {

struct VecMoments {
  LongVec weight, sum, squares;
  Vec low, high;

  // Adds value(k), k < Size. The Plain form has unit weights and leaves their total to the caller.
  template <bool Plain, int Size, class Value, class Weight>
  INLINE void add(Vec shift, bool skip_nan, Value value, Weight weight_of) {
    Vec w_sum{}, d_sum{}, d_squares{};
    UNROLL for (int k = 0; k < Size; ++k) {
      Vec x = value(k), d = x - shift, weighted = d;
      if constexpr (!Plain) {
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
      low = x < low ? x : low;
      high = x > high ? x : high;
    }
    if constexpr (!Plain) weight.add(w_sum);
    sum.add(d_sum);
    squares.add(d_squares);
  }
};

// Adds Size rows, `gap` apart, to the moments in memory, which are padded to whole vectors.
template <class T, bool Plain, int Size>
INLINE void add_rows(const RowTile& x, Index first, Index gap, const double* shift,
                     const double* weights, bool skip_nan, const Moments& to, Lookahead& ahead) {
  const T* const rows = row_of<T>(x, first);
  each_vector(x.cols, [&](Index j, auto cols) INLINED {
    fetch<lines_in<T>(Size)>(ahead);
    VecMoments m{{load(to.weight + j), load(to.weight_low + j)},
                 {load(to.sum + j), load(to.sum_low + j)},
                 {load(to.squares + j), load(to.squares_low + j)},
                 load(to.low + j),
                 load(to.high + j)};
    m.add<Plain, Size>(
        load(shift + j, cols), skip_nan,
        [&](int k) INLINED { return load(rows + k * gap * x.stride + j, cols); },
        [&](int k) INLINED { return splat(weights ? weights[first + k * gap] : 1); });
    store(to.weight + j, Plain ? m.weight.high + double(Size) : m.weight.high);
    if constexpr (!Plain) store(to.weight_low + j, m.weight.low);
    store(to.sum + j, m.sum.high);
    store(to.sum_low + j, m.sum.low);
    store(to.squares + j, m.squares.high);
    store(to.squares_low + j, m.squares.low);
    store(to.low + j, m.low);
    store(to.high + j, m.high);
  });
}

template <class T>
void moments_of_rows(RowTile x, const double* shift, const double* weights, bool skip_nan,
                     Moments to, Lookahead ahead) {
  const Index gap = gap_between(8, x.rows);
  for (Index i = 0; i < gap; ++i) {
    if (weights || skip_nan) {
      add_rows<T, false, 8>(x, i, gap, shift, weights, skip_nan, to, ahead);
    } else {
      add_rows<T, true, 8>(x, i, gap, shift, nullptr, false, to, ahead);
    }
  }
  Index i = 8 * gap;
  for (; i + 8 <= x.rows; i += 8)
    add_rows<T, false, 8>(x, i, 1, shift, weights, skip_nan, to, ahead);
  for (; i < x.rows; ++i) add_rows<T, false, 1>(x, i, 1, shift, weights, skip_nan, to, ahead);
}

template <class T>
void moments_of_columns(ColumnTile x, const double* shift, const double* weights, bool skip_nan,
                        Moments to, Lookahead ahead) {
  constexpr Index lead = 512;
  constexpr int lines = lines_in<T>(8);
  for (Index j = 0; j < x.cols; ++j) {
    const T* const column = column_of<T>(x, j);
    const T* const next = column_of<T>(x, least(j + 1, x.cols - 1));
    const Vec centre = splat(shift[j]);
    VecMoments m{{}, {}, {}, splat(to.low[j]), splat(to.high[j])};
    Index i = 0;
    const auto value = [&](int k) INLINED { return load(column + i + k * W); };
    const auto weight = [&](int k)
                            INLINED { return weights ? load(weights + i + k * W) : splat(1); };
    for (; i + 8 * W <= x.rows; i += 8 * W) {
      fetch<lines>(ahead);
      // One stream of loads does not keep the memory busy. Near its end, start on the next column.
      const T* const later = i + lead < x.rows ? column + i + lead : next + (i + lead - x.rows);
      UNROLL for (int k = 0; k < lines; ++k) __builtin_prefetch(later + k * 64 / sizeof(T));
      if (weights || skip_nan) {
        m.add<false, 8>(centre, skip_nan, value, weight);
      } else {
        m.add<true, 8>(centre, false, value, weight);
        m.weight.high += 8.0;
      }
    }
    for (; i < x.rows; i += W) {
      const Index rows = least(W, x.rows - i);
      m.add<false, 1>(
          centre, skip_nan, [&](int) INLINED { return load(column + i, rows); },
          [&](int) INLINED { return weights ? load(weights + i, rows) : keep(splat(1), rows); });
    }
    accumulate(to.weight + j, to.weight_low + j, sum(m.weight));
    accumulate(to.sum + j, to.sum_low + j, sum(m.sum));
    accumulate(to.squares + j, to.squares_low + j, sum(m.squares));
    UNROLL for (int k = 0; k < W; ++k) {
      to.low[j] = m.low[k] < to.low[j] ? m.low[k] : to.low[j];
      to.high[j] = m.high[k] > to.high[j] ? m.high[k] : to.high[j];
    }
  }
}

void moments_rows(RowTile x, const double* shift, const double* weights, bool skip_nan, Moments to,
                  Lookahead ahead) {
  const auto kernel = x.single ? moments_of_rows<float> : moments_of_rows<double>;
  kernel(x, shift, weights, skip_nan, to, ahead);
}

void moments_columns(ColumnTile x, const double* shift, const double* weights, bool skip_nan,
                     Moments to, Lookahead ahead) {
  const auto kernel = x.single ? moments_of_columns<float> : moments_of_columns<double>;
  kernel(x, shift, weights, skip_nan, to, ahead);
}

}  // namespace
}  // namespace steepest
