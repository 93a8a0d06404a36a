// Many small least-squares systems, one in each lane: X'X + ridge I = L L', T = L'^-1, w = T T'X'y.
#pragma once

#include "passes/gram/gram_kernel.hpp"
#include "passes/small/lanes_kernel.hpp"
#include "passes/small/null_space_kernel.hpp"
#include "passes/small/refinement_kernel.hpp"

namespace steepest {
namespace {

class SmallBatch {
 public:
  INLINE SmallBatch(const SmallGrams& grams, const SmallOptions& options, const SmallSolutions& out)
      : grams_(grams), options_(options), out_(out), n_(grams.features), p_(n_ + grams.targets) {}

  // Leaves L below the diagonal of T, and 1 / L on it. A pivot that is not positive gives NaN or
  // infinity, which fails the test of the condition.
  INLINE void factor() const {
    UNROLL_NARROW for (Index i = 0; i < n_; ++i) {
      for (Index j = 0; j < i; ++j) {
        store(T(i, j), (cross(i, j) - dot(T(i, 0), T(j, 0), j)) * load(T(j, j)));
      }
      const Vec pivot = cross(i, i) + options_.ridge - dot(T(i, 0), T(i, 0), i);
      Bits left_out = is_idle(i);
      if (options_.dependence) left_out |= pivot * options_.limits.most_vif < cross(i, i);
      store(T(i, i), where(~left_out, 1.0 / root_of(pivot)));
    }
  }

  // Column j of T comes from row j of L, which is then cleared.
  INLINE void invert() const {
    UNROLL_NARROW for (Index j = 1; j < n_; ++j) {
      for (Index i = 0; i < j; ++i) store(T(i, j), -dot(T(i, i), T(j, i), j - i) * load(T(j, j)));
      for (Index i = 0; i < j; ++i) store(T(j, i), Vec{});
    }
  }

  INLINE void solve(Index target) const {
    const Index y = n_ + target;
    double* const w = out_.theta + target * (n_ + 1) * W;
    UNROLL_NARROW for (Index j = 0; j < n_; ++j) {  // w = T'X'y, for now
      Vec total{};
      for (Index i = 0; i <= j; ++i) total = fma(load(T(i, j)), cross(y, i), total);
      store(w + j * W, total);
    }
    const Vec objective = cross(y, y) - dot(w, w, n_);
    for (Index i = 0; i < n_; ++i) store(w + i * W, dot(T(i, i), w + i * W, n_ - i));
    store(w + n_ * W, options_.intercept ? mean(y) - dot(w, grams_.mean, n_) : Vec{});
    store(out_.squares + target * W, objective - dot(w, w, n_) * options_.ridge);
  }

  INLINE Bits has_ordinary_squares() const {
    const Vec smallest = splat(options_.limits.smallest_square);
    Bits ordinary = ~Bits{};
    UNROLL_NARROW for (Index j = 0; j < p_; ++j) {
      const Vec square = mean(j) * mean(j) * load(grams_.weight);
      const Bits ordinary_mean = (mean(j) == Vec{}) | (square > smallest);
      ordinary &= (centred(j, j) > smallest) | (is_constant(j) & ordinary_mean);
      ordinary &= uncentred(j, j) < splat(options_.limits.largest_square);
    }
    return ordinary;
  }

  // Also writes the variance inflation factors.
  INLINE Bits has_full_rank() const {
    const SmallLimits& limits = options_.limits;
    Bits full = ~Bits{};
    Vec vif_sum{}, noise_sq{};
    UNROLL_NARROW for (Index j = 0; j < n_; ++j) {
      const Vec variance = dot(T(j, j), T(j, j), n_ - j);
      const Vec vif = variance * (cross(j, j) + options_.ridge);
      store(out_.vif + j * W, vif);
      full &= vif < splat(limits.most_vif);
      full &= (cross(j, j) > uncentred(j, j) * limits.constant_share) | is_idle(j);
      vif_sum += vif;
      noise_sq += variance * uncentred(j, j) * (options_.noise[j] * options_.noise[j]);
    }
    // Of the unit-scaled singular values, sum(vif) bounds 1 / least^2 and n bounds largest^2.
    full &= vif_sum * (double(n_) * options_.tol * options_.tol) < splat(1);
    if (options_.ridge == 0) full &= noise_sq < splat(limits.most_noise * limits.most_noise);
    return full;
  }

 private:
  static INLINE Vec dot(const double* a, const double* b, Index size) {
    return ConstEntries{a}.dot(ConstEntries{b}, size);
  }

  INLINE double* T(Index i, Index j) const { return out_.inverse_root + (i * n_ + j) * W; }
  INLINE Vec mean(Index j) const { return load(grams_.mean + j * W); }
  INLINE Vec centred(Index i, Index j) const { return load(grams_.cross + (i * p_ + j) * W); }
  INLINE Vec uncentred(Index i, Index j) const {
    return fma(load(grams_.weight) * mean(i), mean(j), centred(i, j));
  }
  INLINE Vec cross(Index i, Index j) const {
    return options_.intercept ? centred(i, j) : uncentred(i, j);
  }

  INLINE Bits is_constant(Index j) const {
    return centred(j, j) == splat(options_.trusts_zeros ? 0 : __builtin_nan(""));
  }
  INLINE Bits is_idle(Index j) const {
    return is_constant(j) & (mean(j) * double(!options_.intercept) == Vec{});
  }

  const SmallGrams grams_;
  const SmallOptions options_;
  const SmallSolutions out_;
  const Index n_, p_;
};

INLINE unsigned solve_batch(const SmallGrams& grams, const SmallOptions& options,
                            const SmallSolutions& out) {
  const SmallBatch batch(grams, options, out);
  batch.factor();
  batch.invert();
  for (Index target = 0; target < grams.targets; ++target) batch.solve(target);
  return lane_mask(batch.has_ordinary_squares() & batch.has_full_rank());
}

// With few features, the loops would cost more than their arithmetic unless they were unrolled.
unsigned solve_small(const SmallGrams& grams, const SmallOptions& options,
                     const SmallSolutions& out) {
  constexpr int few = 6;
  if (grams.features < 1 || grams.features > few) return solve_batch(grams, options, out);
  unsigned certain = 0;
  with_count<few>(grams.features, [&](auto count) INLINED {
    SmallGrams known = grams;
    known.features = decltype(count)::value;
    certain = solve_batch(known, options, out);
  });
  return certain;
}

constexpr SmallSystemKernels small_kernels{
    .solve = solve_small,
    .start_refinement = start_refinement,
    .take_step = take_refinement_step,
    .refine_roots = refine_inflated_roots,
    .shorten = shorten_small,
};

}  // namespace

constexpr SmallSystemKernels SmallSystemKernels::STEEPEST_ISA = small_kernels;

}  // namespace steepest
