// Numbers held as high + low, good to about 32 digits. Works on scalars and on vectors.
#pragma once

namespace steepest {
namespace {

template <class T>
struct TwoDouble {
  T high, low;

  // Knuth's two-sum: the rounding error of high + x moves to low.
  __attribute__((always_inline)) void add(T x) {
    const T total = high + x, part = total - high;
    low += (high - (total - part)) + (x - part);
    high = total;
  }

  __attribute__((always_inline)) void add(TwoDouble x) {
    low += x.low;
    add(x.high);
  }

  T value() const { return high + low; }
};

// (*high, *low) += x
inline void accumulate(double* high, double* low, TwoDouble<double> x) {
  x.add({*high, *low});
  *high = x.high;
  *low = x.low;
}

}  // namespace
}  // namespace steepest
