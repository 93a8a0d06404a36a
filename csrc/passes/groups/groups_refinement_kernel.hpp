// Björck's corrected seminormal equations for a batch of groups: theta -= T T' X'(X theta - y),
// with theta and the gradient in two doubles. drivers/small.cpp does the same for a single fit.
#pragma once

#include "passes/compensated/compensated_kernel.hpp"
#include "passes/groups/groups.hpp"
#include "passes/small/small_kernel.hpp"

namespace steepest {
namespace {

class GroupRefinement {
 public:
  INLINE GroupRefinement(const GroupBatch& batch, const SmallOptions& options,
                         const GroupLimits& limits)
      : batch_(batch), options_(options), limits_(limits), n_(batch.features) {
    Vec vif_sum{};
    for (Index j = 0; j < n_; ++j) vif_sum += at(batch.solved.vif, j);
    condition_sq_ = 2.0 * (vif_sum + 1.0);  // at least (sqrt(vif_sum) + 1)^2
  }

  // The Gram's rounding moves the predictions by gram_rounding * condition * the size of the terms,
  // and a coefficient by that times the root of its variance. All is squared here.
  INLINE Bits is_exact(Index target) const {
    const double* const theta = batch_.solved.theta + target * (n_ + 1) * W;
    Vec size = squares(n_ + target), slopes{}, variances{}, leverage{}, cancelled{};
    for (Index j = 0; j < n_; ++j) {
      const Vec w = at(theta, j), mean = at(batch_.mean, j);
      Vec variance{};
      for (Index l = j; l < n_; ++l) variance = fma(T(j, l), T(j, l), variance);
      size = fma(w * w, squares(j), size);
      slopes = fma(w, w, slopes);
      variances += variance;
      leverage = fma(mean * mean, variance, leverage);
      cancelled = fma(w * mean, w * mean, cancelled);
    }
    const double rounding = limits_.gram_rounding / limits_.promised_error;
    const Vec error = rounding * rounding * condition_sq_ * size, b = at(theta, n_);
    Bits exact = error * variances <= slopes;
    if (options_.intercept) {
      const Vec of_slopes = error * (leverage * double(n_) + 1.0 / load(batch_.weight));
      exact &= of_slopes + rounding * rounding * cancelled <= slopes + b * b;
    }
    const Vec left = at(batch_.solved.squares, target);
    return exact & (size * limits_.gram_rounding <= left * limits_.squares_error);
  }

  INLINE void start() const {
    store(batch_.error, limits_.gram_rounding * root_of(condition_sq_));
    for (Index e = 0; e < batch_.targets * (n_ + 1); ++e) store(batch_.low + e * W, Vec{});
    clear_gradients();
  }

  // Each step shrinks the error in the predictions by the contraction, and measures what it was.
  INLINE Bits step() const {
    Vec largest{};
    Bits finite = ~Bits{};
    for (Index target = 0; target < batch_.targets; ++target) {
      const Vec decrease = step(target);
      const Vec change = where(decrease != Vec{}, root_of(decrease / squares(n_ + target)));
      finite &= change * 0.0 == Vec{};
      largest = change > largest ? change : largest;
    }
    clear_gradients();
    const Vec before = load(batch_.error);
    const Vec error = limits_.gram_rounding * condition_sq_ * (largest < before ? largest : before);
    store(batch_.error, error);
    const Bits accurate = error * root_of(condition_sq_) <= splat(limits_.negligible_error);
    return finite & accurate & (largest <= splat(limits_.unchecked_step));
  }

 private:
  static INLINE Vec at(const double* entries, Index e) { return load(entries + e * W); }
  INLINE Vec T(Index i, Index j) const { return at(batch_.solved.inverse_root, i * n_ + j); }

  // Of column j, as it is fitted.
  INLINE Vec squares(Index j) const {
    const Vec norm = at(batch_.norms, j), mean = at(batch_.mean, j);
    return options_.intercept ? norm * norm : fma(load(batch_.weight) * mean, mean, norm * norm);
  }

  INLINE void clear_gradients() const {
    for (Index e = 0; e < batch_.targets * (n_ + 2) * 2; ++e) {
      store(batch_.gradients + e * W, Vec{});
    }
  }

  INLINE TwoDoubleVec gradient(Index target, Index j) const {
    const Index e = 2 * (target * (n_ + 2) + j);
    const TwoDoubleVec lanes{at(batch_.gradients, e), at(batch_.gradients, e + 1)};
    if (!batch_.pooled) return lanes;
    const TwoDouble<double> total = sum(lanes);
    return {splat(total.high), splat(total.low)};
  }

  // Returns how far the objective falls.
  INLINE Vec step(Index target) const {
    double* const high = batch_.solved.theta + target * (n_ + 1) * W;
    double* const low = batch_.low + target * (n_ + 1) * W;
    double* const step = batch_.work;
    const TwoDoubleVec total = options_.intercept ? gradient(target, n_) : TwoDoubleVec{};
    const Vec residual_sum = total.high + total.low;

    for (Index j = 0; j < n_; ++j) store(step + j * W, Vec{});
    for (Index i = 0; i < n_; ++i) {
      TwoDoubleVec raw = gradient(target, i);
      add_times(raw, -at(batch_.shift, i), total);
      const Vec centred = raw.high + raw.low - residual_sum * at(batch_.offset, i);
      const Vec slope = centred + pull(high, i);
      for (Index j = i; j < n_; ++j) store(step + j * W, fma(T(i, j), slope, at(step, j)));
    }
    const Vec mean_residual = residual_sum / load(batch_.weight);
    Vec decrease = mean_residual * residual_sum, of_intercept = mean_residual, of_penalty{};
    for (Index i = 0; i < n_; ++i) {
      decrease = fma(at(step, i), at(step, i), decrease);
      Vec moved{};
      for (Index j = i; j < n_; ++j) moved = fma(T(i, j), at(step, j), moved);
      store(step + i * W, moved);
      of_intercept -= moved * at(batch_.mean, i);
      of_penalty = fma(moved, pull(high, i), of_penalty);
    }
    store(step + n_ * W, options_.intercept ? of_intercept : Vec{});

    const Vec before = gradient(target, n_ + 1).high;
    store(batch_.solved.squares + target * W, before - decrease + 2.0 * of_penalty);
    for (Index j = 0; j <= n_; ++j) {
      TwoDoubleVec moved{at(high, j), Vec{}};
      moved.add(at(low, j) - at(step, j));
      store(high + j * W, moved.high);
      store(low + j * W, moved.low);
    }
    return decrease;
  }

  // The penalty's part of the gradient.
  INLINE Vec pull(const double* w, Index i) const {
    Vec total = options_.ridge * at(w, i);
    for (Index j = 0; batch_.penalty && j < n_; ++j) {
      total = fma(at(batch_.penalty, i * n_ + j), at(w, j), total);
    }
    return total;
  }

  const GroupBatch& batch_;
  const SmallOptions& options_;
  const GroupLimits& limits_;
  const Index n_;
  Vec condition_sq_;
};

unsigned inexact_lanes(const GroupBatch& batch, const SmallOptions& options,
                       const GroupLimits& limits) {
  const GroupRefinement refinement(batch, options, limits);
  unsigned lanes = limits.promised_error > 0 ? 0 : ~0u;
  for (Index t = 0; t < batch.targets; ++t) lanes |= lane_mask(~refinement.is_exact(t));
  if (lanes) refinement.start();
  return lanes;
}

unsigned take_steps(const GroupBatch& batch, const SmallOptions& options,
                    const GroupLimits& limits) {
  return lane_mask(~GroupRefinement(batch, options, limits).step());
}

void add_gradients(const GroupBatch& batch, const GroupTile& tile) {
  const Index n = batch.features, size = tile.depth * W;
  const auto get = [](const double* high, const double* low, Index e)
                       INLINED { return TwoDoubleVec{load(high + e), load(low + e)}; };
  const auto set = [](double* high, double* low, Index e, TwoDoubleVec v) INLINED {
    store(high + e, v.high);
    store(low + e, v.low);
  };
  double *const r_high = batch.work, *const r_low = r_high + size;
  for (Index target = 0; target < batch.targets; ++target) {
    const double* const high = batch.solved.theta + target * (n + 1) * W;
    const double* const low = batch.low + target * (n + 1) * W;
    double* const sums = batch.gradients + target * (n + 2) * 2 * W;

    // r = b - y + X w, a column at a time so that the rows' sums do not wait for each other.
    for (Index i = 0; i < size; i += W) {
      TwoDoubleVec r = get(high, low, n * W);
      r.add(-load(tile.columns[n + target] + i));
      set(r_high, r_low, i, r);
    }
    for (Index j = 0; j < n; ++j) {
      const TwoDoubleVec w = get(high, low, j * W);
      const double* const x = tile.columns[j];
      for (Index i = 0; i < size; i += W) {
        TwoDoubleVec r = get(r_high, r_low, i);
        add_times(r, load(x + i), w);
        set(r_high, r_low, i, r);
      }
    }

    TwoDoubleVec total = get(sums, sums + W, 2 * n * W);
    Vec squares = load(sums + 2 * (n + 1) * W);
    for (Index i = 0; i < size; i += W) {
      // The high parts have cancelled: add the two again so that low is small beside high.
      TwoDoubleVec r{load(r_high + i), Vec{}};
      r.add(load(r_low + i));
      const TwoDoubleVec weighted = times(load(tile.weights + i), r);
      total.add(weighted);
      squares = fma(weighted.high, r.high, squares);
      set(r_high, r_low, i, weighted);
    }
    set(sums, sums + W, 2 * n * W, total);
    store(sums + 2 * (n + 1) * W, squares);

    for (Index j = 0; j < n; ++j) {
      TwoDoubleVec dot = get(sums, sums + W, 2 * j * W);
      const double* const x = tile.columns[j];
      for (Index i = 0; i < size; i += W) add_times(dot, load(x + i), get(r_high, r_low, i));
      set(sums, sums + W, 2 * j * W, dot);
    }
  }
}

}  // namespace
}  // namespace steepest
