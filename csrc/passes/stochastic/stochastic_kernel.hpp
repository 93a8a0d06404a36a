// Stochastic gradient descent: one step per row, each waiting for the one before.
#pragma once

#include "passes/stochastic/stochastic.hpp"
#include "tiles/simd.hpp"

namespace steepest {
namespace {

INLINE Vec keep(Vec v, Bits lanes) { return Vec(Bits(v) & lanes); }

// The cumulative L1 penalty of Tsuruoka, Tsujii and Ananiadou (2009). Each weight moves towards
// zero, but not past it, by what it owes: the total so far, less what it has paid. NaN stays.
INLINE Vec truncate(Vec w, Vec owed, double* paid) {
  const Vec before = load(paid);
  const Bits positive = w > 0.0, negative = w < 0.0;
  const Vec moved = w - (keep(before + owed, positive) + keep(before - owed, negative));
  const Bits crossed = (positive & (moved < 0.0)) | (negative & (moved > 0.0));
  const Vec truncated = keep(moved, ~crossed);
  store(paid, before + (truncated - w));
  return truncated;
}

template <bool HasL1>
INLINE void take_steps(const Samples samples, const StepRule rule, StochasticState& state) {
  const Index width = samples.width;
  double *const w = state.w, *const paid = state.l1_paid;
  double b = state.b, owed = state.l1_owed, squared_errors = 0;
  // The norms stay spread over the lanes, and are summed once at the end.
  Vec squares{state.squares}, magnitudes{state.magnitudes}, penalties{}, products{};
  for (Index j = 0; j < width; j += W) products = fma(load(w + j), load(samples.x + j), products);

  for (Index i = 0; i < samples.rows; ++i) {
    const double* const x = samples.x + i * width;
    const double rate = samples.rates[i];
    double error = sum(products) + (b - samples.y[i]);
    squared_errors += error * error;
    penalties += rule.l2 / 2 * squares;
    if constexpr (HasL1) penalties += rule.l1 * magnitudes;
    if (__builtin_expect(__builtin_fabs(error) > rule.max_error, false)) {
      error = __builtin_copysign(rule.max_error, error);
    }
    const double step = error * (-rate * samples.weights[i]);
    const double decay = rate * rule.l2 < 1 ? 1 - rate * rule.l2 : 0;
    if (rule.fit_intercept) b += step;
    if constexpr (HasL1) owed += rate * rule.l1;

    // One loop moves the weights and multiplies them by the next row.
    Vec new_squares{}, new_magnitudes{};
    products = Vec{};
    for (Index j = 0; j < width; j += W) {
      Vec moved = fma(splat(step), load(x + j), decay * load(w + j));
      new_squares = fma(moved, moved, new_squares);
      if constexpr (HasL1) {
        new_magnitudes += magnitude(moved);
        moved = truncate(moved, splat(owed), paid + j);
      }
      store(w + j, moved);
      products = fma(moved, load(x + width + j), products);
    }
    squares = step != 0 ? new_squares : decay * decay * squares;
    magnitudes = step != 0 ? new_magnitudes : decay * magnitudes;
  }
  state.b = b;
  state.l1_owed = owed;
  state.squares = sum(squares);
  state.magnitudes = sum(magnitudes);
  state.loss += squared_errors / 2;
  if (rule.l1 > 0 || rule.l2 > 0) state.penalty += sum(penalties);
}

void stochastic_steps(Samples samples, StepRule rule, StochasticState& state) {
  if (rule.l1 > 0) {
    take_steps<true>(samples, rule, state);
  } else {
    take_steps<false>(samples, rule, state);
  }
}

constexpr StochasticKernels stochastic_kernels{
    .stochastic_steps = stochastic_steps,
};

}  // namespace

constexpr StochasticKernels StochasticKernels::STEEPEST_ISA = stochastic_kernels;

}  // namespace steepest
