// A small fit in one call: a batch in which every lane holds the same system.
#include "passes/small/small.hpp"

#include <cmath>
#include <utility>

#include "passes/compensated/compensated.hpp"
#include "passes/gram/gram.hpp"
#include "runtime/buffer.hpp"

namespace steepest {
namespace {

// Interleaved arrays, all cut from one allocation.
class SameInEachLane {
 public:
  SameInEachLane(Index entries, Index lanes) : lanes_(lanes), memory_(entries * lanes) {}

  double* room(Index size) { return memory_.data() + std::exchange(used_, used_ + size) * lanes_; }
  double* holding(const double* values, Index size) { return spread(values, size, room(size)); }

  double* spread(const double* values, Index size, double* batch) const {
    for (Index e = 0; e < size; ++e) std::fill_n(batch + e * lanes_, lanes_, values[e]);
    return batch;
  }
  void read(const double* batch, Index size, double* values) const {
    for (Index e = 0; e < size; ++e) values[e] = batch[e * lanes_];
  }

 private:
  const Index lanes_;
  const Buffer memory_;
  Index used_ = 0;
};

}  // namespace

bool fit_small(Context& context, const View& X, const View& Y, const double* weights,
               const SmallOptions& options, const RefinementLimits& limits, SmallFit& fit) {
  const Index n = X.cols, k = Y.cols, p = n + k;
  const Index coefficients = k * (n + 1), gradient_sums = k * (n + 2);
  const Buffer shift(p), offset(p), cross(p * p);
  fit.weight = cross_products(context, X, Y, weights, shift.data(), offset.data(), cross.data());
  for (Index j = 0; j < p; ++j) {
    fit.mean[j] = shift[j] + offset[j];
    fit.norms[j] = std::sqrt(cross[j * (p + 1)]);
  }
  if (!options.intercept) std::fill_n(shift.data(), p, 0.0);

  const Index of_grams = 1 + p + p * p, of_solutions = n * n + n + coefficients + k;
  const Index of_refinement = n + gradient_sums + coefficients + 1 + (n + 1);
  SameInEachLane batch(of_grams + of_solutions + of_refinement, context.kernels->lanes);
  const SmallRefinement state{
      .grams = {.features = n,
                .targets = k,
                .weight = batch.holding(&fit.weight, 1),
                .mean = batch.holding(fit.mean, p),
                .cross = batch.holding(cross.data(), p * p)},
      .solved = {.inverse_root = batch.room(n * n),
                 .vif = batch.room(n),
                 .theta = batch.room(coefficients),
                 .squares = batch.room(k)},
      .limits = limits,
      .offset = batch.holding(offset.data(), n),
      .penalty = nullptr,
      .gradients = batch.room(gradient_sums),
      .low = batch.room(coefficients),
      .error = batch.room(1),
      .step = batch.room(n + 1),
  };
  const SmallSystemKernels& kernels = context.kernels->of<SmallSystemKernels>();
  if (!kernels.solve(state.grams, options, state.solved)) return false;

  const Buffer low(coefficients), sums(gradient_sums);
  kernels.start_refinement(state, options);
  bool inexact = true;
  for (Index steps = 0; inexact && steps < limits.most_steps; ++steps) {
    batch.read(state.solved.theta, coefficients, fit.theta);
    batch.read(state.low, coefficients, low.data());
    compensated_gradient(context, X, Y, weights, fit.theta, low.data(), shift.data(), sums.data());
    batch.spread(sums.data(), gradient_sums, state.gradients);
    inexact = kernels.take_step(state, options);
  }
  if (inexact) return false;

  batch.read(state.solved.theta, coefficients, fit.theta);
  batch.read(state.solved.inverse_root, n * n, fit.inverse_root);
  for (Index t = 0; t < k; ++t) {
    const double squares = state.solved.squares[t * context.kernels->lanes];
    fit.residual_norm[t] = std::sqrt(std::max(squares, 0.0));
  }
  return true;
}

}  // namespace steepest
