// Brings the rows of a batch of groups into their lanes.
#pragma once

#include "passes/groups/groups.hpp"
#include "passes/small/small_kernel.hpp"

namespace steepest {
namespace {

void interleave(ColumnTile x, const Index* starts, const Index* counts, Index depth, double* out,
                Index stride) {
  for (Index i = 0; i < depth; i += W) {
    Index at[W], left[W];
    bool full = true;
    UNROLL for (int s = 0; s < W; ++s) {
      left[s] = counts[s] > i ? min_index(counts[s] - i, W) : 0;
      at[s] = left[s] ? starts[s] + i : 0;
      full &= left[s] == W;
    }
    const auto move = [&](auto count_of) INLINED {
      for (Index j = 0; j < x.cols; ++j) {
        Vec v[W];
        UNROLL for (int s = 0; s < W; ++s) v[s] = load(column_of(x, j) + at[s], count_of(s));
        transpose(v);
        UNROLL for (int s = 0; s < W; ++s) store(out + j * stride + (i + s) * W, v[s]);
      }
    };
    if (full) {
      move([](int) INLINED { return whole; });
    } else {
      move([&](int s) INLINED { return left[s]; });
    }
  }
}

template <class T>
INLINE void pick_columns(const PickedRows& x, double* out, Index stride) {
  for (Index j = 0; j < x.cols; ++j) {
    const char* const column = x.data + j * x.col_step;
    for (Index i = 0; i < x.count; ++i) {
      if (x.ahead) __builtin_prefetch(column + x.ahead[i] * x.row_step, 0, 2);
      out[j * stride + i] = double(*reinterpret_cast<const T*>(column + x.rows[i] * x.row_step));
    }
  }
}

template <class T>
INLINE void pick_floats(const PickedRows& x, double* out, Index stride) {
  if (x.cols == 1 || x.col_step != sizeof(T)) return pick_columns<T>(x, out, stride);
  const Index last = (x.cols - 1) * x.col_step;
  for (Index i = 0; i < x.count; i += W) {
    for (Index at = 0; x.run && at < W / 2 * x.row_step; at += tuning::cache_line_bytes) {
      __builtin_prefetch(x.run + i / 2 * x.row_step + at, 0, 2);
    }
    const T* row[W];
    UNROLL for (int s = 0; s < W; ++s) {
      row[s] = reinterpret_cast<const T*>(x.data + x.rows[i + s] * x.row_step);
      for (Index at = 0; x.has_neighbours && at <= last; at += tuning::cache_line_bytes) {
        __builtin_prefetch(reinterpret_cast<const char*>(row[s] + 2 * x.cols - 1) - at, 0, 2);
      }
      if (!x.ahead) continue;
      const char* const next = x.data + x.ahead[i + s] * x.row_step;
      for (Index at = 0; at < last; at += tuning::cache_line_bytes) {
        __builtin_prefetch(next + at, 0, 2);
      }
      __builtin_prefetch(next + last, 0, 2);
    }
    each_vector(x.cols, [&](Index j, auto cols) INLINED {
      Vec v[W];
      UNROLL for (int s = 0; s < W; ++s) v[s] = load(row[s] + j, cols);
      transpose(v);
      UNROLL for (int s = 0; s < W; ++s) {
        if (s < cols) store(out + (j + s) * stride + i, v[s]);
      }
    });
  }
}

// Dummies are columns of bytes. Where each lane takes consecutive rows, one word holds eight.
INLINE void pick_bytes(const PickedRows& x, double* out, Index stride) {
  constexpr int word = sizeof(Index);
  for (Index i = 0; i < x.count; i += word * W) {
    PickedRows some = x;
    some.rows += i, some.count = min_index(word * W, x.count - i);
    if (x.ahead) some.ahead += i;
    Index gaps = x.row_step != 1 || some.count < word * W;
    for (Index e = W; e < some.count; ++e) gaps |= some.rows[e] - some.rows[e - W] - 1;
    if (gaps) {
      pick_columns<std::uint8_t>(some, out + i, stride);
      continue;
    }
    for (Index j = 0; j < x.cols; ++j) {
      Bits words;
      UNROLL for (int s = 0; s < W; ++s) {
        Index bytes;
        __builtin_memcpy(&bytes, x.data + j * x.col_step + some.rows[s], word);
        words[s] = bytes;
      }
      UNROLL for (int t = 0; t < word; ++t) {
        const int place = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? t : word - 1 - t;
        store(out + j * stride + i + t * W, __builtin_convertvector(words >> 8 * place & 255, Vec));
      }
    }
  }
}

void pick_rows(const PickedRows& rows, double* out, Index stride) {
  const PickedRows x = rows;  // which no store can change
  switch (x.type) {
    case Type::f64:
      return pick_floats<double>(x, out, stride);
    case Type::f32:
      return pick_floats<float>(x, out, stride);
    case Type::i64:
      return pick_columns<std::int64_t>(x, out, stride);
    case Type::i32:
      return pick_columns<std::int32_t>(x, out, stride);
    case Type::u8:
      return pick_bytes(x, out, stride);
  }
}

void pad_weights(const double* weights, const Index* counts, Index depth, double* out) {
  Bits ends;
  __builtin_memcpy(&ends, counts, sizeof ends);
  for (Index i = 0; i < depth; ++i) {
    store(out + i * W, where(Bits{} + i < ends, weights ? load(weights + i * W) : splat(1)));
  }
}

void rescale_by_lanes(const double* x, const double* weights, Index depth, const double* scale,
                      const double* shift, double* out) {
  for (Index i = 0; i < depth * W; i += W) {
    const Vec v = load(x + i);
    store(out + i, load(weights + i) == Vec{} ? v * 0.0 + 1.0 : v * load(scale) - load(shift));
  }
}

}  // namespace
}  // namespace steepest
