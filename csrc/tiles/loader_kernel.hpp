// What the tile loader is made of: widening, gathering, transposing and the arithmetic of terms.
#pragma once

#include "tiles/simd.hpp"

namespace steepest {
namespace {

template <class T>
void widen_as(const char* source, Index lines, Index line_step, Index count, Index step,
              double* out, Index out_stride) {
  for (Index l = 0; l < lines; ++l, source += line_step, out += out_stride) {
    if (step == sizeof(T)) {
      const T* __restrict from = reinterpret_cast<const T*>(source);
      double* __restrict to = out;
      for (Index i = 0; i < count; ++i) to[i] = double(from[i]);
    } else {
      for (Index i = 0; i < count; ++i) {
        out[i] = double(*reinterpret_cast<const T*>(source + i * step));
      }
    }
  }
}

void widen(const char* source, Type type, Index lines, Index line_step, Index count, Index step,
           double* out, Index out_stride) {
  constexpr decltype(&widen_as<double>) by_type[] = {widen_as<double>, widen_as<float>,
                                                     widen_as<std::int64_t>, widen_as<std::int32_t>,
                                                     widen_as<std::uint8_t>};
  by_type[int(type)](source, lines, line_step, count, step, out, out_stride);
}

// Calls copy(start of row i, i) for each row, having asked for a later row.
template <bool is_one_number, class Copy>
INLINE void each_indexed_row(const IndexedTile x, Copy copy) {
  constexpr Index ahead = tuning::gather_prefetch_rows, line = tuning::cache_line_bytes;
  const Index last = (x.cols - 1) * x.col_step, span = last < 0 ? -last : last;
  const Index asked = span < tuning::gather_prefetch_bytes ? span : tuning::gather_prefetch_bytes;
  const char* const lowest = x.data + (last < 0 ? last : 0);
  for (Index i = 0; i < x.rows; ++i) {
    const char* const later = lowest + x.index[i + ahead < x.known ? i + ahead : i] * x.row_step;
    __builtin_prefetch(later, 0, 2);
    if constexpr (!is_one_number) {
      for (Index at = line; at < asked; at += line) __builtin_prefetch(later + at, 0, 2);
      __builtin_prefetch(later + asked, 0, 2);
    }
    copy(x.data + x.index[i] * x.row_step, i);
  }
}

// Copies at least N numbers, N at a time. The last move overlaps the one before, since a masked
// load would wait for the line after the row.
template <int N>
INLINE void copy_row(const char* row, Index cols, double* out) {
  constexpr Index size = sizeof(double);
  for (Index j = 0; j < cols; j += N) {
    const Index at = j + N < cols ? j : cols - N;
    __builtin_memcpy(out + at, row + at * size, N * size);
  }
}

template <class T>
void gather_as(const IndexedTile& x, double* out) {
  const Index cols = x.cols, step = x.col_step;
  const auto number = [](const char* at)
                          INLINED { return double(*reinterpret_cast<const T*>(at)); };
  if (cols == 1) {
    each_indexed_row<true>(x, [&](const char* row, Index i) INLINED { out[i] = number(row); });
  } else if (x.type == Type::f64 && step == sizeof(double) && cols >= 4) {
    each_indexed_row<false>(
        x, [&](const char* row, Index i) INLINED { copy_row<4>(row, cols, out + i * cols); });
  } else {
    each_indexed_row<false>(x, [&](const char* row, Index i) INLINED {
      for (Index j = 0; j < cols; ++j) out[i * cols + j] = number(row + j * step);
    });
  }
}

void gather(const IndexedTile& x, double* out) {
  constexpr decltype(&gather_as<double>) by_type[] = {
      gather_as<double>, gather_as<float>, gather_as<std::int64_t>, gather_as<std::int32_t>,
      gather_as<std::uint8_t>};
  by_type[int(x.type)](x, out);
}

template <class T>
void move_as(const char* source, Index step, const Move* moves, Index count, double* out) {
  if constexpr (T(0.5) > 0) {  // floats, which have a vector load
    if (step == sizeof(T)) {
      const T* const x = reinterpret_cast<const T*>(source);
      for (Index k = 0; k < count; ++k) {
        store(out + moves[k].to, load(x + moves[k].from, moves[k].count));
      }
      return;
    }
  }
  for (Index k = 0; k < count; ++k) {
    const Move next = moves[k];
    for (Index i = 0; i < next.count; ++i) {
      out[next.to + i] = double(*reinterpret_cast<const T*>(source + (next.from + i) * step));
    }
  }
}

void move(const char* source, Type type, Index step, const Move* moves, Index count, double* out) {
  constexpr decltype(&move_as<double>) by_type[] = {move_as<double>, move_as<float>,
                                                    move_as<std::int64_t>, move_as<std::int32_t>,
                                                    move_as<std::uint8_t>};
  by_type[int(type)](source, step, moves, count, out);
}

// Takes from vector K of N interleaved columns the lanes of column J, and keeps the others.
template <int N, int J, int K>
struct Pick {
  static constexpr int at(int i) {
    const int source = i * N + J;
    return source / W == K ? W + source % W : K == 1 && source < W ? source : i;
  }
};

template <int N, int J, int K = N - 1>
INLINE Vec pick_column(const Vec (&v)[N]) {
  if constexpr (K == 0) {
    return v[0];
  } else {
    return shuffle<Pick<N, J, K>>(pick_column<N, J, K - 1>(v), v[K], Lanes{});
  }
}

// Splits whole groups of rows of N contiguous columns, and returns how many rows that was.
template <int N, int... J>
Index deinterleave(RowTile x, double* out, Index stride, std::integer_sequence<int, J...>) {
  Index i = 0;
  for (; i + W <= x.rows; i += W) {
    const Vec v[N] = {load(row_of(x, i) + J * W)...};
    (store(out + J * stride + i, pick_column<N, J>(v)), ...);
  }
  return i;
}

template <int N = 2>
Index deinterleave(RowTile x, double* out, Index stride) {
  if constexpr (N > 4) {
    return 0;
  } else {
    if (x.cols != N) return deinterleave<N + 1>(x, out, stride);
    return deinterleave<N>(x, out, stride, std::make_integer_sequence<int, N>{});
  }
}

void to_columns(RowTile x, double* out, Index stride) {
  const Index done = x.stride == x.cols ? deinterleave(x, out, stride) : 0;
  each_vector(x.rows - done, [&](Index i, auto rows) INLINED {
    const RowGroup<> group(x, done + i, rows);
    each_vector(x.cols, [&](Index j, auto cols) INLINED {
      Vec v[W];
      UNROLL for (int k = 0; k < W; ++k) v[k] = load(group.row[k] + j, cols);
      transpose(v);
      UNROLL for (int k = 0; k < W; ++k) {
        if (k < cols) store(out + (j + k) * stride + done + i, v[k]);
      }
    });
  });
}

// Calls put(i, row i of columns [j, j + cols)) for each row. The other lanes are zero.
template <class Count, class Put>
INLINE void each_row(const ColumnTile& x, Index j, Count cols, Put put) {
  const double* column[W];
  UNROLL for (int k = 0; k < W; ++k) column[k] = k < cols ? column_of(x, j + k) : nullptr;
  each_vector(x.rows, [&](Index i, auto rows) INLINED {
    Vec v[W];
    UNROLL for (int k = 0; k < W; ++k) v[k] = k < cols ? load(column[k] + i, rows) : Vec{};
    transpose(v);
    UNROLL for (int k = 0; k < W; ++k) {
      if (k < rows) put(i + k, v[k]);
    }
  });
}

void to_rows(ColumnTile x, double* out, Index stride) {
  each_vector(x.cols, [&](Index j, auto cols) INLINED {
    each_row(x, j, cols, [&](Index i, Vec v) INLINED { store(out + i * stride + j, v, cols); });
  });
}

void rescale(const double* x, Index count, double scale, double shift, double* out) {
  each_vector(count,
              [&](Index i, auto n) INLINED { store(out + i, load(x + i, n) * scale - shift, n); });
}

void multiply(const double* a, const double* b, Index count, double* out) {
  each_vector(count,
              [&](Index i, auto n) INLINED { store(out + i, load(a + i, n) * load(b + i, n), n); });
}

void power(const double* x, Index count, double exponent, double* out) {
  if (exponent == 0) {
    for (Index i = 0; i < count; ++i) out[i] = 1;
  } else if (exponent == 0.5) {
    for (Index i = 0; i < count; ++i) out[i] = __builtin_sqrt(x[i]);
  } else {
    // x - x keeps an infinite input visible, which a negative exponent would turn to zero.
    for (Index i = 0; i < count; ++i) out[i] = __builtin_pow(x[i], exponent) + (x[i] - x[i]);
  }
}

constexpr Kernels loader_kernels{
    .isa = Isa::STEEPEST_ISA,
    .lanes = W,
    .widen = widen,
    .gather = gather,
    .move = move,
    .to_columns = to_columns,
    .to_rows = to_rows,
    .rescale = rescale,
    .multiply = multiply,
    .power = power,
};

}  // namespace

// constexpr, as every table is: a dynamic initialiser would run wide instructions on any CPU.
constexpr Kernels Kernels::STEEPEST_ISA = loader_kernels;

}  // namespace steepest
