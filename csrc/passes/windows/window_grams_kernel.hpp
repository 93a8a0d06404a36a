// Grams that only ever grow (Chan, Golub and LeVeque), one in each lane.
// Their sums are of a type N, which is Vec or TwoDoubleVec. The means always have two doubles.
#pragma once

#include "passes/compensated/compensated_kernel.hpp"
#include "passes/small/small_kernel.hpp"
#include "passes/windows/windows.hpp"

namespace steepest {
namespace {
namespace rolling {

using steepest::fma;

INLINE TwoDoubleVec normalised(TwoDoubleVec a) {
  const Vec high = a.high + a.low;
  return {high, a.low - (high - a.high)};
}
INLINE TwoDoubleVec operator+(TwoDoubleVec a, TwoDoubleVec b) {
  a.add(b);
  return normalised(a);
}
INLINE TwoDoubleVec operator+(TwoDoubleVec a, Vec b) {
  a.add(b);
  return normalised(a);
}
INLINE TwoDoubleVec operator-(TwoDoubleVec a) { return {-a.high, -a.low}; }
INLINE TwoDoubleVec operator-(TwoDoubleVec a, TwoDoubleVec b) { return a + -b; }
INLINE TwoDoubleVec operator*(TwoDoubleVec a, Vec b) { return times(b, a); }
INLINE TwoDoubleVec operator*(TwoDoubleVec a, TwoDoubleVec b) {
  const TwoDoubleVec product = times(a.high, b);
  return {product.high, fma(a.low, b.high, product.low)};
}
INLINE TwoDoubleVec fma(TwoDoubleVec a, TwoDoubleVec b, TwoDoubleVec c) { return a * b + c; }

INLINE Vec high(Vec a) { return a; }
INLINE Vec high(TwoDoubleVec a) { return a.high; }

INLINE Vec either(Bits mask, Vec a, Vec b) { return mask ? a : b; }
INLINE TwoDoubleVec either(Bits mask, TwoDoubleVec a, TwoDoubleVec b) {
  return {either(mask, a.high, b.high), either(mask, a.low, b.low)};
}

template <class N>
constexpr bool is_precise = sizeof(N) > sizeof(Vec);

template <class N>
INLINE N number(Vec high, Vec low = Vec{}) {
  if constexpr (is_precise<N>) {
    return {high, low};
  } else {
    return high;
  }
}

// Too small to matter to any fit that is beyond doubt, and large enough to divide by.
constexpr double trace = 1e-290;

// 1 / a, or 0 for next to nothing.
template <class N>
INLINE N reciprocal(N a) {
  const Vec guess = where(high(a) > splat(trace), 1.0 / high(a));
  if constexpr (is_precise<N>) {
    return {guess, guess * (-(a * guess) + splat(1)).high};
  } else {
    return guess;
  }
}

template <class N>
struct LaneGram {
  const double* data;
  GramLayout at;

  INLINE TwoDoubleVec mean(Index j) const {
    return {load(data + j * W), load(data + (at.mean_low + j) * W)};
  }
  INLINE N sum(Index e) const {
    return number<N>(load(data + (at.sum_high + e) * W), load(data + (at.sum_low + e) * W));
  }
  INLINE N weight() const { return sum(0); }
  // Of any column i with a feature j.
  INLINE N cross(Index i, Index j) const {
    if (i >= at.n) return sum(at.of_targets + (i - at.n) * (at.n + 1) + j);
    return sum(1 + (j < i ? i * (i + 1) / 2 + j : j * (j + 1) / 2 + i));
  }
  INLINE N squares(Index i) const { return cross(i, min_index(i, at.n)); }
  INLINE N plus_sum(Index e, N other) const { return other + sum(e); }
};

// The Gram of one row.
template <class N>
struct LaneRow {
  const double* data;
  Index p;

  INLINE TwoDoubleVec mean(Index j) const { return {load(data + j * W), Vec{}}; }
  INLINE N weight() const { return number<N>(load(data + p * W)); }
  INLINE N plus_sum(Index, N other) const { return other; }
};

// A move in one double is rounded already, so the sum need be no more exact than that.
INLINE TwoDoubleVec moved(TwoDoubleVec mean, Vec move) {
  return normalised({mean.high, mean.low + move});
}
INLINE TwoDoubleVec moved(TwoDoubleVec mean, TwoDoubleVec move) { return mean + move; }

// A factor that costs nothing.
struct One {};
template <class N>
INLINE N operator*(N a, One) {
  return a;
}

// The mean moves from that of the heavier part, so a constant column's squares stay exactly zero.
// Those of any other get a trace, lest they underflow to zero.
template <class N, class Factor, class Newer>
INLINE void merge(const LaneGram<N> a, Factor factor, const Newer b, double* out) {
  const GramLayout at = a.at;
  const auto store_sum = [=](Index e, N value) INLINED {
    store(out + (at.sum_high + e) * W, high(value));
    if constexpr (is_precise<N>) store(out + (at.sum_low + e) * W, value.low);
  };
  const N a_weight = a.weight() * factor, b_weight = b.weight(), total = a_weight + b_weight;
  const Bits from_b = high(b_weight) > high(a_weight);
  const N step = either(from_b, -a_weight, b_weight) * reciprocal(total);
  const N share = step * either(from_b, -b_weight, a_weight);
  store_sum(0, total);

  N gaps[most_window_features + 1];
  Index e = 1;
  UNROLL_NARROW for (Index i = 0; i < at.p; ++i, ++e) {
    const TwoDoubleVec a_mean = a.mean(i), b_mean = b.mean(i);
    N gap;
    if constexpr (is_precise<N>) {
      gap = b_mean - a_mean;
    } else {
      gap = (b_mean.high - a_mean.high) + (b_mean.low - a_mean.low);
    }
    const Index features = min_index(i, at.n);
    gaps[features] = gap;
    const N move = gap * step, drift = gap * share;
    const TwoDoubleVec mean = moved(either(from_b, b_mean, a_mean), move);
    store(out + i * W, mean.high);
    store(out + (at.mean_low + i) * W, mean.low);
    for (Index j = 0; j < features; ++j, ++e) {
      store_sum(e, fma(drift, gaps[j], b.plus_sum(e, a.sum(e) * factor)));
    }
    const N square = fma(drift, gap, number<N>(where(high(move) != Vec{}, splat(trace))));
    store_sum(e, square + b.plus_sum(e, a.sum(e) * factor));
  }
}

INLINE void copy(const double* from, Index count, double* to) {
  _Pragma("GCC unroll 48") for (Index e = 0; e < count; ++e) store(to + e * W, load(from + e * W));
}

INLINE void clear(double* entries, Index count) {
  for (Index e = 0; e < count; ++e) store(entries + e * W, Vec{});
}

}  // namespace rolling
}  // namespace
}  // namespace steepest
