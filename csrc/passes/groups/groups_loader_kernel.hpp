// Brings the rows of a batch of groups into their lanes.
#pragma once

#include "passes/gram/gram_kernel.hpp"
#include "passes/groups/groups.hpp"
#include "passes/small/small_kernel.hpp"

namespace steepest {
namespace {

INLINE Bits load_indexes(const Index* from) {
  Bits v;
  __builtin_memcpy(&v, from, sizeof v);
  return v;
}

void interleave(const double* x, Index cols, const LaneRuns& runs, const Index* places, double* out,
                const PrefetchCursor& next) {
  const Index size = runs.depth * cols;
  PacedPrefetch ahead(next, (size + W - 1) / W * (W / 4 + 1));
  const double* run[W];
  Index shortest = size;
  UNROLL for (int s = 0; s < W; ++s) {
    run[s] = x + runs.starts[s] * cols;
    shortest = min_index(shortest, runs.counts[s] * cols);
  }
  const auto move = [&](Index e, auto load_lane) INLINED {
    Vec v[W];
    UNROLL for (int s = 0; s < W; ++s) v[s] = load_lane(s);
    UNROLL for (int s = 0; s < W / 4 + 1; ++s) ahead.step();
    transpose(v);
    UNROLL for (int s = 0; s < W; ++s) store(out + places[e + s], v[s]);
  };
  Index e = 0;
  for (; e + W <= shortest; e += W) move(e, [&](int s) INLINED { return load(run[s] + e); });
  if (shortest == size && e < size) {
    return move(e, [&](int s) INLINED { return load(run[s] + e, size - e); });
  }
  for (; e < size; e += W) {
    move(e, [&](int s) INLINED {
      const Index own = runs.counts[s] * cols, done = min_index(e, own);
      return load(run[s] + done, min_index(own - done, W));
    });
  }
}

void list_rows(const LaneRuns& runs, Index* out) {
  const Bits counts = load_indexes(runs.counts), filled = counts > 0;
  const Bits first = load_indexes(runs.starts) & filled, last = (first + counts - 1) & filled;
  for (Index i = 0, depth = runs.depth; i < depth; ++i) {
    const Bits rows = first + i < last ? first + i : last;
    __builtin_memcpy(out + i * W, &rows, sizeof rows);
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

INLINE void prefetch_rows(const PickedRows& x, Index i) {
  const Index last = (x.cols - 1) * x.col_step;
  for (Index s = i; s < i + W; ++s) {
    const char* const beside = x.data + x.rows[s] * x.row_step + last + x.cols * x.col_step;
    for (Index at = 0; x.has_neighbours && at <= last; at += tuning::cache_line_bytes) {
      __builtin_prefetch(beside - at, 0, 2);
    }
    if (!x.ahead) continue;
    const char* const next = x.data + x.ahead[s] * x.row_step;
    for (Index at = 0; at < last; at += tuning::cache_line_bytes) {
      __builtin_prefetch(next + at, 0, 2);
    }
    __builtin_prefetch(next + last, 0, 2);
  }
}

// Entries j and j + 1 of every other row, from the first on.
INLINE Vec load_pairs(const double* const* row, Index j) {
#if defined(__AVX512F__)
  const auto pair = [&](int s) INLINED { return _mm_loadu_pd(row[s] + j); };
  const __m512d half = _mm512_insertf64x2(_mm512_broadcast_f64x2(pair(0)), pair(2), 1);
  return _mm512_insertf64x2(_mm512_insertf64x2(half, pair(4), 2), pair(6), 3);
#elif defined(__AVX2__)
  return _mm256_loadu2_m128d(row[2] + j, row[0] + j);
#else
  return load(row[0] + j);
#endif
}

INLINE Vec load_pairs(const float* const* row, Index j) {
  using Pairs = double __attribute__((vector_size(W * 4)));  // two floats in each
  Pairs pairs;
  UNROLL for (int s = 0; s < W; s += 2) {
    double pair;
    __builtin_memcpy(&pair, row[s] + j, sizeof pair);
    pairs[s / 2] = pair;
  }
  return load(reinterpret_cast<const float*>(&pairs));
}

// Whole vectors of a row are transposed, and the rest goes in pairs. A masked load would wait for
// the cache line beyond the row.
template <class T>
INLINE void pick_floats(const PickedRows& x, double* out, Index stride, PrefetchCursor next) {
  if (x.cols == 1 || x.col_step != sizeof(T)) return pick_columns<T>(x, out, stride);
  const Index tail = x.cols / W * W;
  PacedPrefetch ahead(next, x.count / W * ((x.cols + 1) / 2));
  for (Index i = 0; i < x.count; i += W) {
    if (x.ahead || x.has_neighbours) prefetch_rows(x, i);
    const T* row[W];
    UNROLL for (int s = 0; s < W; ++s) {
      row[s] = reinterpret_cast<const T*>(x.data + x.rows[i + s] * x.row_step);
    }
    for (Index j = 0; j < tail; j += W) {
      Vec v[W];
      UNROLL for (int s = 0; s < W; ++s) v[s] = load(row[s] + j);
      UNROLL for (int s = 0; s < W; s += 2) ahead.step();
      transpose(v);
      UNROLL for (int s = 0; s < W; ++s) store(out + (j + s) * stride + i, v[s]);
    }
    for (Index first = tail; first < x.cols; first += 2) {
      const Index j = min_index(first, x.cols - 2);
      const Vec even = load_pairs(row, j), odd = load_pairs(row + 1, j);
      ahead.step();
      store(out + j * stride + i, lower<1>(even, odd));
      store(out + (j + 1) * stride + i, upper<1>(even, odd));
    }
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

void pick_rows(const PickedRows& rows, double* out, Index stride, PrefetchCursor next) {
  const PickedRows x = rows;  // which no store can change
  switch (x.type) {
    case Type::f64:
      return pick_floats<double>(x, out, stride, next);
    case Type::f32:
      return pick_floats<float>(x, out, stride, next);
    case Type::i64:
      return pick_columns<std::int64_t>(x, out, stride);
    case Type::i32:
      return pick_columns<std::int32_t>(x, out, stride);
    case Type::u8:
      return pick_bytes(x, out, stride);
  }
}

void pad_weights(const double* weights, const Index* counts, Index depth, double* out) {
  const Bits ends = load_indexes(counts);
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
