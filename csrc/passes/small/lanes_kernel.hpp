// What every fit in vector lanes is built from: its arrays, its inverse root, and its statistics.
#pragma once

#include "passes/small/small.hpp"
#include "tiles/simd.hpp"

// For an outer loop over columns, whose number may be a small constant.
#define UNROLL_NARROW _Pragma("GCC unroll 7")

namespace steepest {
namespace {

INLINE Vec where(Bits lanes, Vec v) { return Vec(Bits(v) & lanes); }

INLINE Vec root_of(Vec v) {
  UNROLL for (int s = 0; s < W; ++s) v[s] = __builtin_sqrt(v[s]);
  return v;
}

// Bit s is set if lane s is.
INLINE unsigned lane_mask(Bits lanes) {
#if defined(__AVX512F__)
  return _mm512_movepi64_mask(__m512i(lanes));
#elif defined(__AVX2__)
  return _mm256_movemask_pd(Vec(lanes));
#else
  return (lanes[0] & 1) | (lanes[1] & 2);
#endif
}

// An interleaved array of a batch.
template <class Double>
struct Interleaved {
  Double* data;

  INLINE Vec operator[](Index e) const { return load(data + e * W); }
  INLINE void set(Index e, Vec v) const { store(data + e * W, v); }
  INLINE Interleaved from(Index e) const { return {data + e * W}; }

  template <class Other>
  INLINE Vec dot(Other other, Index size) const {
    Vec total{};
    for (Index e = 0; e < size; ++e) total = fma((*this)[e], other[e], total);
    return total;
  }
};
using Entries = Interleaved<double>;
using ConstEntries = Interleaved<const double>;

// T, which is upper triangular: T T' inverts the Gram. Every product works in place.
struct InverseRoot {
  Entries T;
  Index n;

  // out = T'v.
  template <class Vector>
  INLINE void whiten(Vector v, Entries out) const {
    for (Index j = n - 1; j >= 0; --j) {
      Vec total{};
      for (Index i = 0; i <= j; ++i) total = fma(T[i * n + j], v[i], total);
      out.set(j, total);
    }
  }

  // out = T v.
  INLINE void colour(Entries v, Entries out) const {
    for (Index i = 0; i < n; ++i) out.set(i, from_diagonal(i).dot(v.from(i), n - i));
  }

  // A gradient g becomes Newton's step T T'g. Returns how far that step lowers the objective.
  INLINE Vec to_step(Entries gradient) const {
    whiten(gradient, gradient);
    const Vec decrease = gradient.dot(gradient, n);
    colour(gradient, gradient);
    return decrease;
  }

  // A step of Gram and Schmidt in the inner product of the Gram G, whose factor has lost the digits
  // of the VIF. `image` is G times column j, found in two doubles. Only its first j + 1 entries
  // count. After this step for each column in turn, T has those digits back in these lanes.
  INLINE void refine_column(Index j, Entries image, Bits lanes) const {
    for (Index i = j + 1; i < n; ++i) image.set(i, Vec{});
    whiten(image, image);
    const Vec squares = image[j] - image.dot(image, j), scale = 1.0 / root_of(squares);
    lanes &= squares > Vec{};  // an idle feature keeps its zeros
    for (Index i = 0; i <= j; ++i) {
      const Vec old = T[i * n + j], shared = from_diagonal(i).dot(image.from(i), j - i);
      T.set(i * n + j, lanes ? (old - shared) * scale : old);
    }
  }

  // Of slope j, for residuals of variance 1.
  INLINE Vec variance(Index j) const { return from_diagonal(j).dot(from_diagonal(j), n - j); }

  INLINE Entries from_diagonal(Index i) const { return T.from(i * (n + 1)); }
};

// An idle feature has a variance inflation factor of 0.
struct Conditioning {
  Vec rank{}, vif_sum{};

  INLINE Conditioning(const double* vif, Index n) {
    for (Index j = 0; j < n; ++j) {
      rank += where(load(vif + j * W) > Vec{}, splat(1));
      vif_sum += load(vif + j * W);
    }
  }

  // At least (sqrt(vif_sum) + 1)^2, the square of the condition number with the intercept.
  INLINE Vec squared() const { return 2.0 * (vif_sum + 1.0); }
};

// The lanes in which some variance inflation factor reaches a limit.
INLINE Bits inflated(const double* vif, Index n, double limit) {
  Bits lanes{};
  for (Index j = 0; j < n; ++j) lanes |= load(vif + j * W) >= splat(limit);
  return lanes;
}

// How well one target is fitted, as _inference/statistics.py has it.
struct Goodness {
  Vec residual_norm, r2;

  // From sums of squares: the residuals', what there is to explain, and the target's mean's.
  INLINE Goodness(Vec residual, Vec total, Vec of_mean) {
    const Vec left = where(residual > Vec{}, residual);
    const Bits varies = total > of_mean * (__DBL_EPSILON__ * __DBL_EPSILON__);
    residual_norm = root_of(left);
    r2 = varies ? 1.0 - left / total : splat(__builtin_nan(""));
  }
};

}  // namespace
}  // namespace steepest
