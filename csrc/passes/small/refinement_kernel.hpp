// Björck's corrected seminormal equations, for a fit in each lane: theta -= T T' X'(X theta - y),
// with theta in two doubles. The caller finds the gradients from the rows.
#pragma once

#include "passes/small/lanes_kernel.hpp"
#include "tiles/two_double.hpp"

namespace steepest {
namespace {

class Refiner {
 public:
  INLINE Refiner(const SmallRefinement& state, const SmallOptions& options)
      : state_(state), options_(options), n_(state.grams.features), k_(state.grams.targets) {}

  INLINE void start() const {
    store(state_.error, state_.limits.gram_rounding * root_of(condition_sq()));
    for (Index e = 0; e < k_ * (n_ + 1); ++e) store(state_.low + e * W, Vec{});
  }

  // Each step shrinks the error in the predictions by the contraction, and measures what it was.
  // Returns the lanes that are done.
  INLINE Bits step() const {
    Vec largest{};
    Bits finite = ~Bits{};
    for (Index target = 0; target < k_; ++target) {
      const Vec decrease = step(target);
      const Vec change = where(decrease != Vec{}, root_of(decrease / squares_of(target)));
      finite &= change * 0.0 == Vec{};
      largest = change > largest ? change : largest;
    }
    const RefinementLimits& limits = state_.limits;
    const Vec before = load(state_.error), squared = condition_sq();
    const Vec error = limits.gram_rounding * squared * (largest < before ? largest : before);
    store(state_.error, error);
    const Bits accurate = error * root_of(squared) <= splat(limits.negligible_error);
    return finite & accurate & (largest <= splat(limits.unchecked_step));
  }

  // For one target, which is zeros. The gradient at a column of T is then the Gram times it.
  INLINE void refine_root(Bits lanes, FeatureRefiner find_gradient) const {
    const InverseRoot root{{state_.solved.inverse_root}, n_};
    const Entries column{state_.solved.theta}, sums{state_.gradients};
    for (Index i = 0; i <= n_; ++i) store(state_.low + i * W, Vec{});
    for (Index j = 0; j < n_; ++j) {
      for (Index i = 0; i < n_; ++i) column.set(i, root.T[i * n_ + j]);
      column.set(n_, options_.intercept ? -column.dot(ConstEntries{state_.grams.mean}, n_) : Vec{});
      find_gradient.refine(find_gradient.owner, j);
      root.refine_column(j, of_slopes(column, sums), lanes);
    }
  }

 private:
  INLINE Vec condition_sq() const { return Conditioning(state_.solved.vif, n_).squared(); }

  // As the target is fitted.
  INLINE Vec squares_of(Index target) const {
    const SmallGrams& grams = state_.grams;
    const Index y = n_ + target;
    const Vec centred = load(grams.cross + y * (n_ + k_ + 1) * W), mean = load(grams.mean + y * W);
    return options_.intercept ? centred : fma(load(grams.weight) * mean, mean, centred);
  }

  // Returns how far the objective falls.
  INLINE Vec step(Index target) const {
    const Entries high = Entries{state_.solved.theta}.from(target * (n_ + 1));
    const Entries low = Entries{state_.low}.from(target * (n_ + 1));
    const Entries sums = Entries{state_.gradients}.from(target * (n_ + 2));
    const ConstEntries mean{state_.grams.mean};
    const Entries step = of_slopes(high, sums);

    const Vec residual_sum = options_.intercept ? sums[n_] : Vec{};
    const Vec mean_residual = residual_sum / load(state_.grams.weight);
    const Vec by_slopes = InverseRoot{{state_.solved.inverse_root}, n_}.to_step(step);
    step.set(n_, options_.intercept ? mean_residual - step.dot(mean, n_) : Vec{});

    const Vec decrease = fma(mean_residual, residual_sum, by_slopes);
    Vec of_penalty{};
    for (Index i = 0; i < n_; ++i) of_penalty = fma(step[i], pull(high, i), of_penalty);
    store(state_.solved.squares + target * W, sums[n_ + 1] - decrease + 2.0 * of_penalty);

    for (Index j = 0; j <= n_; ++j) {
      TwoDouble<Vec> moved{high[j], Vec{}};
      moved.add(low[j] - step[j]);
      high.set(j, moved.high);
      low.set(j, moved.low);
    }
    return decrease;
  }

  // The objective's gradient in the slopes w, about the mean. It is written to the scratch.
  INLINE Entries of_slopes(Entries w, Entries sums) const {
    const ConstEntries offset{state_.offset};
    const Entries gradient{state_.step};
    const Vec residual_sum = options_.intercept ? sums[n_] : Vec{};
    for (Index i = 0; i < n_; ++i) gradient.set(i, sums[i] - residual_sum * offset[i] + pull(w, i));
    return gradient;
  }

  // The penalty's part of the gradient.
  INLINE Vec pull(Entries w, Index i) const {
    const Vec of_ridge = options_.ridge * w[i];
    return state_.penalty ? of_ridge + w.dot(ConstEntries{state_.penalty}.from(i * n_), n_)
                          : of_ridge;
  }

  const SmallRefinement& state_;
  const SmallOptions& options_;
  const Index n_, k_;
};

void start_refinement(const SmallRefinement& state, const SmallOptions& options) {
  Refiner(state, options).start();
}

unsigned take_refinement_step(const SmallRefinement& state, const SmallOptions& options) {
  return lane_mask(~Refiner(state, options).step());
}

void refine_inflated_roots(const SmallRefinement& state, const SmallOptions& options,
                           unsigned lanes, FeatureRefiner find_gradient) {
  const Bits rough = inflated(state.solved.vif, state.grams.features, options.limits.most_vif);
  if (lanes & lane_mask(rough)) Refiner(state, options).refine_root(rough, find_gradient);
}

}  // namespace
}  // namespace steepest
