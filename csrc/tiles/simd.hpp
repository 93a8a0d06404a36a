// The only file that knows which instruction set it is compiled for.
// Everything in the kernels has internal linkage, so no wide code can leak into shared symbols.
#pragma once

#include <utility>  // integer_sequence: types only

#include "tiles/tile.hpp"

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define INLINE inline __attribute__((always_inline))
#define INLINED __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

namespace steepest {
namespace {

// The lanes of a vector of doubles.
#if defined(__AVX512F__)
constexpr int W = 8;
#elif defined(__AVX2__)
constexpr int W = 4;
#else
constexpr int W = 2;
#endif

using Vec = double __attribute__((vector_size(W * 8)));
using Floats = float __attribute__((vector_size(W * 4)));
using Bits = decltype(Vec{} < Vec{});
using Lanes = std::make_integer_sequence<int, W>;

// std::min would be a shared symbol.
INLINE Index min_index(Index a, Index b) { return a < b ? a : b; }
INLINE Vec splat(double x) { return x - Vec{}; }

INLINE Vec magnitude(Vec v) { return Vec(Bits(v) & ~Bits(splat(-0.0))); }

INLINE Vec load(const double* p) {
  Vec v;
  __builtin_memcpy(&v, p, sizeof v);
  return v;
}

INLINE void store(double* p, Vec v) { __builtin_memcpy(p, &v, sizeof v); }

// The first `count` lanes, 0 <= count <= W. The others load as zero and touch no memory.
// A count of `whole` compiles to the plain instruction.
struct Whole {
  constexpr operator Index() const { return W; }
};
constexpr Whole whole;

template <int... I>
INLINE Bits first_lanes(Index count, std::integer_sequence<int, I...>) {
  return Bits{I...} < Bits{} + count;
}
INLINE Bits first_lanes(Index count) { return first_lanes(count, Lanes{}); }
INLINE Vec zero_tail(Vec v, Index count) { return Vec(Bits(v) & first_lanes(count)); }
INLINE Vec zero_tail(Vec v, Whole) { return v; }
INLINE Vec load(const double* p, Whole) { return load(p); }
INLINE void store(double* p, Vec v, Whole) { store(p, v); }

#if defined(__AVX512F__)
INLINE __mmask8 mask(Index count) { return __mmask8((1u << count) - 1); }
INLINE Vec load(const double* p, Index count) { return _mm512_maskz_loadu_pd(mask(count), p); }
INLINE void store(double* p, Vec v, Index count) { _mm512_mask_storeu_pd(p, mask(count), v); }
INLINE Vec fma(Vec a, Vec b, Vec c) { return _mm512_fmadd_pd(a, b, c); }
#elif defined(__AVX2__)
INLINE __m256i mask(Index count) { return __m256i(first_lanes(count)); }
INLINE Vec load(const double* p, Index count) { return _mm256_maskload_pd(p, mask(count)); }
INLINE void store(double* p, Vec v, Index count) { _mm256_maskstore_pd(p, mask(count), v); }
INLINE Vec fma(Vec a, Vec b, Vec c) { return _mm256_fmadd_pd(a, b, c); }
#else
INLINE Vec load(const double* p, Index count) {
  return Vec{count > 0 ? p[0] : 0, count > 1 ? p[1] : 0};
}
INLINE void store(double* p, Vec v, Index count) {
  if (count > 0) p[0] = v[0];
  if (count > 1) p[1] = v[1];
}
#if defined(__aarch64__)
INLINE Vec fma(Vec a, Vec b, Vec c) {
  return Vec(vfmaq_f64(float64x2_t(c), float64x2_t(a), float64x2_t(b)));
}
#else
#define STEEPEST_NO_FMA
INLINE Vec fma(Vec a, Vec b, Vec c) { return a * b + c; }
#endif
#endif

INLINE Vec load(const float* p, Whole = whole) {
  Floats v;
  __builtin_memcpy(&v, p, sizeof v);
#if defined(__AVX512F__)
  return _mm512_maskz_cvtps_pd(0xff, v);  // GCC would convert it in halves
#elif defined(__AVX2__)
  return _mm256_cvtps_pd(v);
#else
  return __builtin_convertvector(v, Vec);
#endif
}

INLINE Vec load(const float* p, Index count) {
#if defined(__AVX512F__)
  return _mm512_maskz_cvtps_pd(0xff, _mm256_maskz_loadu_ps(mask(count), p));
#elif defined(__AVX2__)
  const __m128i lanes = _mm_cmplt_epi32(_mm_setr_epi32(0, 1, 2, 3), _mm_set1_epi32(int(count)));
  return _mm256_cvtps_pd(_mm_maskload_ps(p, lanes));
#else
  return Vec{count > 0 ? p[0] : 0, count > 1 ? p[1] : 0};
#endif
}

// Calls body(i, count) over [0, size): whole vectors, then the tail.
template <class Body>
INLINE void each_vector(Index size, Body body) {
  Index i = 0;
  for (; i + W <= size; i += W) body(i, whole);
  if (i < size) body(i, size - i);
}

// Lane i of the result is lane Pattern::at(i) of a and b laid end to end.
template <class Pattern, int... I>
INLINE Vec shuffle(Vec a, Vec b, std::integer_sequence<int, I...>) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, Pattern::at(I)...);
#else
  constexpr Bits lanes{Pattern::at(I)...};
  return __builtin_shuffle(a, b, lanes);
#endif
}

// The two halves of a butterfly, which swaps runs of S lanes between two vectors.
template <int S, bool Upper>
struct Butterfly {
  static constexpr int at(int i) { return (i & S ? W + i - S : i) + (Upper ? S : 0); }
};
template <int S>
INLINE Vec lower(Vec a, Vec b) {
  return shuffle<Butterfly<S, false>>(a, b, Lanes{});
}
template <int S>
INLINE Vec upper(Vec a, Vec b) {
  return shuffle<Butterfly<S, true>>(a, b, Lanes{});
}

template <int S = 1>
INLINE void transpose(Vec (&v)[W]) {
  if constexpr (S < W) {
    UNROLL for (int i = 0; i < W; ++i) {
      if (i & S) continue;
      const Vec a = v[i], b = v[i | S];
      v[i] = lower<S>(a, b);
      v[i | S] = upper<S>(a, b);
    }
    transpose<2 * S>(v);
  }
}

// Lane i of the result is the sum of v[i]'s lanes. Overwrites v.
template <int S = 1>
INLINE Vec sum_each(Vec (&v)[W]) {
  if constexpr (S < W) {
    UNROLL for (int i = 0; i < W; i += 2 * S) {
      v[i] = lower<S>(v[i], v[i + S]) + upper<S>(v[i], v[i + S]);
    }
    return sum_each<2 * S>(v);
  } else {
    return v[0];
  }
}

template <int S = 1>
INLINE double sum(Vec v) {
  if constexpr (S < W) {
    return sum<2 * S>(v + upper<S>(v, v));
  } else {
    return v[0];
  }
}

// Remembers whether any value was NaN or infinite: x * 0 is NaN for just those.
struct FiniteCheck {
  Bits seen{};
  INLINE void add(Vec v) { seen |= Bits(v * 0.0); }
  INLINE bool passed() const { return sum(Vec(seen)) == 0; }
};

// Asks for the next Count cache lines.
template <int Count>
INLINE void prefetch(PrefetchCursor& ahead) {
  static_assert(Count <= tuning::max_prefetch_lines);
  if (ahead.next >= ahead.end) return;
  UNROLL for (int i = 0; i < Count; ++i) {
    __builtin_prefetch(reinterpret_cast<const void*>(ahead.next[i] + ahead.offset));
  }
  ahead.next += Count;
}

// The cache lines that `vectors` vectors of T take up, rounded up.
template <class T = double>
constexpr int lines_in(int vectors) {
  return (vectors * W * int(sizeof(T)) + tuning::cache_line_bytes - 1) / tuning::cache_line_bytes;
}

template <class T = double>
INLINE const T* row_of(const RowTile& x, Index i) {
  return static_cast<const T*>(x.data) + i * x.stride;
}

template <class T = double>
INLINE const T* column_of(const ColumnTile& x, Index j) {
  return static_cast<const T*>(x.columns[j]);
}

// The distance between `runs` runs of rows that are read side by side, which keeps more of the
// memory bus busy than one run can. It is odd, lest they all fall on the same cache sets.
INLINE Index gap_between(Index runs, Index rows) { return rows < runs ? 0 : (rows / runs - 1) | 1; }

// In place of a count: W elements, `gap` apart.
struct Spaced {
  Index gap;
};

template <int... I>
INLINE Vec gather(const double* p, Index gap, std::integer_sequence<int, I...>) {
  return Vec{p[I * gap]...};
}
INLINE Vec load(const double* p, Spaced lanes) { return gather(p, lanes.gap, Lanes{}); }
INLINE void store(double* p, Vec v, Spaced lanes) {
  UNROLL for (int i = 0; i < W; ++i) p[i * lanes.gap] = v[i];
}
INLINE Vec zero_tail(Vec v, Spaced) { return v; }

// Calls body(first, rows) over [0, size): spaced groups of W rows, then what is left over.
template <class Body>
INLINE void each_row_group(Index size, Body body) {
  const Index gap = gap_between(W, size);
  for (Index i = 0; i < gap; ++i) body(i, Spaced{gap});
  for (Index i = gap * W; i < size; i += W) body(i, min_index(W, size - i));
}

// Pointers to W rows from `first` on. Past the tile's end the last row repeats.
template <class T = double>
struct RowGroup {
  const T* row[W];
  INLINE RowGroup(const RowTile& x, Index first, Index count) {
    UNROLL for (int i = 0; i < W; ++i) row[i] = row_of<T>(x, first + min_index(i, count - 1));
  }
  INLINE RowGroup(const RowTile& x, Index first, Spaced rows) {
    UNROLL for (int i = 0; i < W; ++i) row[i] = row_of<T>(x, first + i * rows.gap);
  }
};

}  // namespace
}  // namespace steepest
