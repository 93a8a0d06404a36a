// Stochastic gradient descent, one row to a step.
#pragma once

#include "tiles/view.hpp"

namespace steepest {

// Rows in the order of their steps, padded with zeros to `width`, a multiple of the lanes.
// One more row after the last may be read.
struct Samples {
  const double *x, *y, *weights, *rates;
  Index rows, width;
};

// The penalty is l1 |w|_1 + l2 |w|^2 / 2, and a step clips its row's error to +-max_error.
struct StepRule {
  double l1, l2, max_error;
  bool fit_intercept;
};

// What one stochastic step hands to the next. Vectors are padded like the rows.
struct StochasticState {
  double *w, *l1_paid;
  double b, l1_owed = 0;
  // |w|^2 and |w|_1 after the last step that was not zero, before its L1 penalty, and decayed
  // since.
  double squares = 0, magnitudes = 0;
  double loss = 0, penalty = 0;  // summed over the steps, each as it began
};

struct StochasticPlan {
  StepRule rule;
  double rate, time, power;
  bool shuffle;
  std::uint32_t seed;
  Index max_epochs;
  double tol;
  Index patience;
  bool cost_has_penalty;
  double min_rate, rate_divisor;
};

// Moves theta, which has n + 1 entries, and returns the number of epochs.
// To be shuffled, X must be one part of fewer than 2^31 rows, as they are stored.
Index descend_stochastic(Context&, const View& X, const double* y, const double* weights,
                         const StochasticPlan&, double* theta);

struct StochasticKernels {
  // Takes one step for each row, in order.
  void (*stochastic_steps)(Samples, StepRule, StochasticState&);

  static const StochasticKernels baseline, avx2, avx512;
};

}  // namespace steepest
