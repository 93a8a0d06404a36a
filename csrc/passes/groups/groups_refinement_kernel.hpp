// Which fits of a batch of groups need refinement, and their gradients in two doubles.
#pragma once

#include "passes/compensated/compensated_kernel.hpp"
#include "passes/groups/groups.hpp"
#include "passes/small/small_kernel.hpp"

namespace steepest {
namespace {

// The Gram's rounding moves the predictions by gram_rounding * condition * the size of the terms,
// and a coefficient by that times the root of its variance. All is squared here.
INLINE Bits is_exact(const GroupBatch& batch, Index target, Vec condition_sq, bool intercept,
                     const GroupLimits& limits) {
  const Index n = batch.features;
  const Entries theta = Entries{batch.solved.theta}.from(target * (n + 1));
  const Entries means{batch.mean}, norms{batch.norms};
  const InverseRoot root{{batch.solved.inverse_root}, n};
  const auto squares_as_fitted = [&](Index j) INLINED {
    const Vec centred = norms[j] * norms[j];
    return intercept ? centred : fma(load(batch.weight) * means[j], means[j], centred);
  };

  Vec size = squares_as_fitted(n + target), slopes{}, variances{}, leverage{}, cancelled{};
  for (Index j = 0; j < n; ++j) {
    const Vec w = theta[j], mean = means[j], variance = root.variance(j);
    size = fma(w * w, squares_as_fitted(j), size);
    slopes = fma(w, w, slopes);
    variances += variance;
    leverage = fma(mean * mean, variance, leverage);
    cancelled = fma(w * mean, w * mean, cancelled);
  }
  const double gram_rounding = limits.refinement.gram_rounding;
  const double rounding = gram_rounding / limits.promised_error;
  const Vec error = rounding * rounding * condition_sq * size, b = theta[n];
  Bits exact = error * variances <= slopes;
  if (intercept) {
    const Vec of_slopes = error * (leverage * double(n) + 1.0 / load(batch.weight));
    exact &= of_slopes + rounding * rounding * cancelled <= slopes + b * b;
  }
  const Vec left = load(batch.solved.squares + target * W);
  return exact & (size * gram_rounding <= left * limits.squares_error);
}

unsigned inexact_lanes(const GroupBatch& batch, const SmallOptions& options,
                       const GroupLimits& limits) {
  if (!(limits.promised_error > 0)) return ~0u;
  const Vec condition_sq = Conditioning(batch.solved.vif, batch.features).squared();
  unsigned lanes = 0;
  for (Index t = 0; t < batch.targets; ++t) {
    lanes |= lane_mask(~is_exact(batch, t, condition_sq, options.intercept, limits));
  }
  return lanes;
}

// The shift comes off while the sums still have two doubles, since it cancels their leading digits.
void centre_gradients(const GroupBatch& batch, bool intercept, double* out) {
  const Index n = batch.features;
  for (Index target = 0; target < batch.targets; ++target) {
    const Entries parts = Entries{batch.gradients}.from(2 * target * (n + 2));
    const auto gradient = [&](Index j) INLINED {
      const TwoDoubleVec lanes{parts[2 * j], parts[2 * j + 1]};
      if (!batch.pooled) return lanes;
      const TwoDouble<double> total = sum(lanes);
      return TwoDoubleVec{splat(total.high), splat(total.low)};
    };
    const Entries sums = Entries{out}.from(target * (n + 2));
    const TwoDoubleVec total = intercept ? gradient(n) : TwoDoubleVec{};
    for (Index j = 0; j < n; ++j) {
      TwoDoubleVec centred = gradient(j);
      add_times(centred, -load(batch.shift + j * W), total);
      sums.set(j, centred.high + centred.low);
    }
    sums.set(n, total.high + total.low);
    sums.set(n + 1, gradient(n + 1).high);
  }
}

void add_gradients(const GroupBatch& batch, const GroupTile& tile, bool first) {
  const Index n = batch.features, size = tile.depth * W;
  for (Index e = 0; first && e < batch.targets * (n + 2) * 2; ++e)
    store(batch.gradients + e * W, Vec{});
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
