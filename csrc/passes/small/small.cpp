// A small fit in one call: a batch of one for the kernel, and then Björck's corrected seminormal
// equations, theta -= T T' X'(X theta - y), with theta and the gradient in two doubles.
#include "passes/small/small.hpp"

#include <cmath>
#include <numeric>

#include "passes/compensated/compensated.hpp"
#include "passes/gram/gram.hpp"
#include "runtime/buffer.hpp"
#include "tiles/two_double.hpp"

namespace steepest {
namespace {

double dot(const double* a, const double* b, Index size) {
  return std::inner_product(a, a + size, b, 0.0);
}

class SmallSolver {
 public:
  SmallSolver(Context& context, const View& X, const View& Y, const double* weights,
              const SmallOptions& options, SmallFit& fit)
      : context_(context),
        X_(X),
        Y_(Y),
        weights_(weights),
        options_(options),
        fit_(fit),
        n_(X.cols),
        k_(Y.cols),
        p_(n_ + k_),
        shift_(p_),
        offset_(p_),
        low_(k_ * (n_ + 1)),
        step_(n_ + 1) {}

  bool solve() {
    const Buffer cross(p_ * p_);
    fit_.weight =
        cross_products(context_, X_, Y_, weights_, shift_.data(), offset_.data(), cross.data());
    for (Index j = 0; j < p_; ++j) {
      fit_.mean[j] = shift_[j] + offset_[j];
      fit_.norms[j] = std::sqrt(cross[j * (p_ + 1)]);
    }
    if (!options_.intercept) std::fill(shift_.begin(), shift_.end(), 0.0);

    // Every lane gets the same system, and the first one's answer is kept.
    const Index lanes = context_.kernels->lanes;
    const auto spread = [lanes](const double* values, Index size) {
      Buffer batch(size * lanes);
      for (Index e = 0; e < size; ++e) std::fill_n(&batch[e * lanes], lanes, values[e]);
      return batch;
    };
    const Buffer weights = spread(&fit_.weight, 1), means = spread(fit_.mean, p_);
    const Buffer crosses = spread(cross.data(), p_ * p_);
    const Buffer T(n_ * n_ * lanes), vif(n_ * lanes);
    const Buffer theta(k_ * (n_ + 1) * lanes), squares(k_ * lanes);
    const SmallGrams grams{n_, k_, weights.data(), means.data(), crosses.data()};
    const SmallSolutions out{T.data(), vif.data(), theta.data(), squares.data()};
    if (!context_.kernels->of<SmallSystemKernels>().solve(grams, options_, out)) return false;
    for (Index e = 0; e < n_ * n_; ++e) fit_.inverse_root[e] = T[e * lanes];
    for (Index e = 0; e < k_ * (n_ + 1); ++e) fit_.theta[e] = theta[e * lanes];
    for (Index j = 0; j < n_; ++j) vif_sum_ += vif[j * lanes];
    return true;
  }

  // Each step shrinks the error in the predictions by `contraction`, and measures what it was.
  bool refine(const RefinementLimits& limits) {
    const double condition = std::sqrt(vif_sum_) + 1;
    double error = limits.gram_rounding * condition;
    const double contraction = error * condition;
    const Buffer sums(k_ * (n_ + 2));
    for (Index steps = 0; steps < limits.most_steps; ++steps) {
      compensated_gradient(context_, X_, Y_, weights_, fit_.theta, low_.data(), shift_.data(),
                           sums.data());
      double largest_change = 0;
      for (Index t = 0; t < k_; ++t) {
        const double change = take_step(t, &sums[t * (n_ + 2)]) / target_size(t);
        if (!std::isfinite(change)) return false;
        largest_change = std::max(largest_change, change);
      }
      error = contraction * std::min(error, largest_change);
      const bool accurate = error * condition <= limits.negligible_error;
      if (accurate && largest_change <= limits.unchecked_step) return true;
    }
    return false;
  }

 private:
  // A Newton step from one target's `compensated_gradient`. Returns how far the predictions move.
  double take_step(Index target, double* gradient) {
    double* const high = fit_.theta + target * (n_ + 1);
    double* const low = &low_[target * (n_ + 1)];
    double* const step = step_.data();
    const double residual_sum = options_.intercept ? gradient[n_] : 0;
    for (Index j = 0; j < n_; ++j) {
      gradient[j] -= residual_sum * offset_[j];
      gradient[j] += options_.ridge * high[j];
    }

    const double* const T = fit_.inverse_root;
    std::fill_n(step, n_, 0.0);
    for (Index i = 0; i < n_; ++i) {
      for (Index j = i; j < n_; ++j) step[j] += T[i * n_ + j] * gradient[i];
    }
    const double mean_residual = residual_sum / fit_.weight;
    const double decrease = dot(step, step, n_) + mean_residual * residual_sum;
    for (Index i = 0; i < n_; ++i) step[i] = dot(T + i * n_ + i, step + i, n_ - i);
    step[n_] = options_.intercept ? mean_residual - dot(step, fit_.mean, n_) : 0;

    const double squares = gradient[n_ + 1] - decrease + 2 * (options_.ridge * dot(step, high, n_));
    fit_.residual_norm[target] = std::sqrt(std::max(squares, 0.0));
    for (Index j = 0; j <= n_; ++j) {
      TwoDouble<double> moved{high[j], 0};
      moved.add(low[j] - step[j]);
      high[j] = moved.high;
      low[j] = moved.low;
    }
    return std::sqrt(decrease);
  }

  double target_size(Index target) const {
    const double norm = fit_.norms[n_ + target], mean = fit_.mean[n_ + target];
    return options_.intercept ? norm : norm + std::sqrt(fit_.weight) * std::abs(mean);
  }

  Context& context_;
  const View &X_, &Y_;
  const double* weights_;
  const SmallOptions& options_;
  SmallFit& fit_;
  const Index n_, k_, p_;
  std::vector<double> shift_, offset_;  // the gradient is centred at the shift
  std::vector<double> low_, step_;      // theta is fit_.theta + low_
  double vif_sum_ = 0;
};

}  // namespace

bool fit_small(Context& context, const View& X, const View& Y, const double* weights,
               const SmallOptions& options, const RefinementLimits& limits, SmallFit& fit) {
  SmallSolver solver(context, X, Y, weights, options, fit);
  return solver.solve() && solver.refine(limits);
}

}  // namespace steepest
