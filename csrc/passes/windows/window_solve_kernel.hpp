// From the Gram of a window in each lane to its fit, its statistics, and the verdict on it.
#pragma once

#include "passes/small/small_kernel.hpp"
#include "passes/windows/window_grams_kernel.hpp"

namespace steepest {
namespace {
namespace rolling {

INLINE Vec larger(Vec a, Vec b) { return either(a > b, a, b); }

// A bit for each lane in which a <= b.
INLINE unsigned at_most(Vec a, Vec b) {
#if defined(__AVX512F__)
  return _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ);
#else
  return lane_mask(a <= b);
#endif
}

template <class Body>
INLINE void each_lane(unsigned lanes, Body body) {
  if (lanes == (1u << W) - 1) {
    UNROLL for (int s = 0; s < W; ++s) body(s);
    return;
  }
  UNROLL for (int s = 0; s < W; ++s) {
    if (lanes >> s & 1) body(s);
  }
}

// The entries of lane s go to row places[s] of `to`, whose rows are `stride` apart.
INLINE void scatter(Entries from, Index count, unsigned lanes, const Index* places, double* to,
                    Index stride) {
  if (count == 1)
    return each_lane(lanes, [=](int s) INLINED { to[places[s] * stride] = from.data[s]; });
  for (Index e = 0; e < count; e += W) {
    const Index left = min_index(count - e, W);
    Vec square[W];
    UNROLL for (int i = 0; i < W; ++i) square[i] = i < left ? from[e + i] : Vec{};
    transpose(square);
    each_lane(lanes, [&](int s) INLINED { store(to + places[s] * stride + e, square[s], left); });
  }
}

// Only if `Singular` may the features depend on each other, and then there is no penalty or shift.
template <class N, bool Singular>
class WindowSolver {
 public:
  INLINE WindowSolver(Index features, Bundle bundle, const WindowSystem& system,
                      const WindowFits& fits, double* scratch)
      : system_(system),
        fits_(fits),
        options_(options_of(system)),
        bundle_(bundle),
        n_(features),
        k_(bundle.size),
        weight_{scratch} {}

  // Whether two doubles might settle some fit that one has not.
  INLINE bool wants_precision() const { return wants_precision_; }

  // Writes those of the wanted fits that are beyond doubt, and returns their lanes. Each pivot of
  // the factor waits for the last, so other work is best done `meanwhile`.
  template <class Work>
  INLINE unsigned solve(const LaneGram<N> gram, unsigned wanted, Vec rows, const Index* places,
                        Work meanwhile) {
    if (!Singular) wanted &= at_most(splat(double(n_ + options_.intercept)), rows);
    if (!wanted) return meanwhile(), 0;
    const unsigned asked = wanted;
    unpack(gram);
    Vec has_constant = splat(1);
    if (!options_.intercept && system_.penalty) {
      wanted &= factor_apart(grams(), options_, solutions());
      has_constant = spans_a_constant();
    }
    if (system_.penalty || system_.to_user) wanted &= has_plain_constants();
    if (system_.penalty) add_penalty();
    batch_.factor();
    meanwhile();
    batch_.invert();
    for (Index target = 0; target < k_; ++target) batch_.solve(target);
    const unsigned solved = lane_mask(batch_.has_ordinary_squares() & batch_.has_full_rank());
    const auto [rank, vif_sum] = Conditioning(vif_.data, n_);
    const unsigned within_reach = asked & at_most(vif_sum, splat(2 * n_ * most_vif(system_)));
    wanted &= solved;
    if constexpr (is_precise<N> && !Singular) refine_root(gram, wanted);
    NullSpace null(grams(), options_, solutions(), null_space_.data);
    if constexpr (Singular) wanted = find_null_space(gram, null, wanted);
    if (wanted) wanted = finish(gram, null, wanted, rows, places, {rank, vif_sum, has_constant});
    wants_precision_ |= (within_reach & ~wanted) != 0;
    return wanted;
  }

 private:
  struct Factored {
    Vec rank, vif_sum, has_constant;
  };

  // That two doubles can settle.
  static INLINE double most_vif(const WindowSystem& system) {
    const bool refines = !Singular && system.refined_vif > system.precise_vif;
    return refines ? system.refined_vif : system.precise_vif;
  }

  static INLINE SmallOptions options_of(const WindowSystem& system) {
    SmallOptions options = system.options;
    options.ridge = options.tol = 0;
    options.trusts_zeros = true;
    if (!Singular) options.dependence = nullptr;
    if (is_precise<N>) options.limits.most_vif = most_vif(system);
    return options;
  }

  INLINE void refine_root(const LaneGram<N> gram, unsigned wanted) const {
    const Bits rough = inflated(vif_.data, n_, system_.precise_vif);
    if (!(wanted & lane_mask(rough))) return;
    for (Index j = 0; j < n_; ++j) {
      N of_means{};
      for (Index l = 0; !options_.intercept && l <= j; ++l) {
        of_means = of_means + gram.mean(l) * T_[l * n_ + j];
      }
      of_means = of_means * gram.weight();
      for (Index i = 0; i <= j; ++i) {
        N image = of_means * gram.mean(i);
        for (Index l = 0; l <= j; ++l) {
          const N entry = system_.penalty ? gram.cross(i, l) + penalty(i, l) : gram.cross(i, l);
          image = image + entry * T_[l * n_ + j];
        }
        step_.set(i, image.high);
      }
      root().refine_column(j, step_, rough);
    }
  }

  // One double cannot tell a dependence from a near one, so it takes only the common ones.
  INLINE unsigned find_null_space(const LaneGram<N> gram, NullSpace& null, unsigned wanted) const {
    const Entries regression = null.regression();
    return null.find(wanted, [&](Index j) INLINED {
      if constexpr (is_precise<N>) {
        regression.set(n_ + 1, refine(gram, j, regression));
      } else {
        regression.set(n_ + 1, unknown());
      }
    });
  }

  INLINE unsigned finish(const LaneGram<N> gram, const NullSpace& null, unsigned wanted, Vec rows,
                         const Index* places, Factored factored) const {
    auto [rank, vif_sum, has_constant] = factored;
    if (!options_.intercept && !system_.penalty) {
      has_constant = spans_a_constant() + where(rank == rows, splat(1));
    }

    find_variances(null);
    for (Index target = 0; target < k_; ++target) {
      const Entries theta = theta_.from(target * (n_ + 1));
      if constexpr (is_precise<N>) {
        squares_.set(target, refine(gram, n_ + target, theta));
      } else if (system_.penalty) {
        squares_.set(target, squares_[target] - penalty_of(theta));
      }
      const Vec size = term_squares(target);
      if constexpr (Singular) wanted &= null.shorten(target);
      to_user_units(target);
      wanted &= is_accurate(target, vif_sum, size);
      find_r2(target, has_constant);
    }
    if (!wanted) return 0;
    // Without terms, a fit of more features than rows has no errors.
    const Vec fewest = splat(system_.to_user ? 0 : double(n_));
    const Vec df = where(rows >= fewest, rows - rank - double(options_.intercept));
    if (fits_.stderrs) find_errors(df, null);
    if (Singular && fits_.roots) null.write_into_root();
    write(gram, wanted, places, rank);
    return wanted;
  }

  INLINE void unpack(const LaneGram<N> gram) const {
    const Entries mean = mean_, cross = cross_;
    const Index n = n_, p = p_;
    weight_.set(0, high(gram.weight()));
    UNROLL_NARROW for (Index i = 0, e = 1; i < p; ++i) {
      mean.set(i, gram.mean(i).high);
      for (Index j = 0; j < min_index(i, n); ++j) cross.set(i * p + j, high(gram.sum(e++)));
      cross.set(i * p + i, high(gram.sum(e++)));
    }
  }

  INLINE SmallGrams grams() const { return {n_, k_, weight_.data, mean_.data, cross_.data}; }
  INLINE SmallSolutions solutions() const {
    return {T_.data, vif_.data, theta_.data, squares_.data};
  }
  // For the rare call, which is not worth a copy for each width.
  __attribute__((noinline)) static unsigned factor_apart(SmallGrams grams, SmallOptions options,
                                                         SmallSolutions out) {
    return solve_small(grams, options, out);
  }

  INLINE Vec centred(Index j) const { return cross_[j * (p_ + 1)]; }
  INLINE Vec of_mean(Index j) const { return weight_[0] * mean_[j] * mean_[j]; }
  INLINE Vec as_solved(Index j) const {
    return options_.intercept ? centred(j) : centred(j) + of_mean(j);
  }

  // Whether each feature clearly varies, or else is exactly constant where that is allowed.
  INLINE unsigned has_plain_constants() const {
    const SmallLimits& limits = options_.limits;
    unsigned plain = ~0u;
    for (Index j = 0; j < n_; ++j) {
      const Vec least = of_mean(j) * limits.constant_share + limits.smallest_square;
      const unsigned constant = at_most(as_solved(j), Vec{});
      plain &= at_most(least, as_solved(j)) | (system_.may_be_constant[j] != 0 ? constant : 0);
    }
    return plain;
  }

  INLINE void add_penalty() const {
    for (Index i = 0; i < n_; ++i) {
      const Bits varies = as_solved(i) > Vec{};
      for (Index j = 0; j <= i; ++j) {
        cross_.set(i * p_ + j, cross_[i * p_ + j] + where(varies, penalty(i, j)));
      }
    }
  }

  INLINE Vec penalty(Index i, Index j) const { return splat(system_.penalty[i * n_ + j]); }

  INLINE Vec penalty_of(Entries w) const {
    Vec total{};
    for (Index i = 0; i < n_; ++i) {
      for (Index j = 0; j < n_; ++j) total = fma(w[i] * penalty(i, j), w[j], total);
    }
    return total;
  }

  INLINE InverseRoot root() const { return {T_, n_}; }

  // Above zero if the features can make a constant, as _inference/constant.py decides it.
  INLINE Vec spans_a_constant() const {
    root().whiten(mean_, u_);
    const Vec unexplained = 1.0 - weight_[0] * u_.dot(u_, n_);
    root().colour(u_, u_);
    Vec flat{}, vif{}, largest{}, total{};
    for (Index j = 0; j < n_; ++j) {
      flat += where(centred(j) < of_mean(j) * options_.limits.constant_share, splat(1));
      const Vec part = magnitude(u_[j]) * root_of(centred(j) * weight_[0]);
      vif = larger(vif, vif_[j]), largest = larger(largest, part), total += part;
    }
    if constexpr (is_precise<N>) vif = either(vif >= splat(system_.precise_vif), root_of(vif), vif);
    const Vec error = (vif + 1.0) * system_.leverage_rounding;
    const Vec cancels = where(2.0 * largest <= total * (1 + system_.same_data) + error, splat(1));
    return flat + where(unexplained <= error, cancels);
  }

  // Of the user's coefficients, for residuals of variance 1.
  INLINE void find_variances(const NullSpace& null) const {
    const double* const M = system_.to_user;
    UNROLL_NARROW for (Index i = 0; i <= n_; ++i) {
      Entries row = u_;
      if (M) {
        const double of_intercept = options_.intercept ? M[i * (n_ + 1) + n_] : 0;
        for (Index j = 0; j < n_; ++j) u_.set(j, M[i * (n_ + 1) + j] - of_intercept * mean_[j]);
        root().whiten(u_, u_);
      } else if (Singular && i == n_) {
        for (Index j = 0; j < n_; ++j) u_.set(j, mean_[j]);
        null.project(u_);
        root().whiten(u_, u_);
      } else if (i == n_) {
        root().whiten(mean_, u_);
      } else {
        row = T_.from(i * n_);
      }
      variance_.set(i, row.dot(row, n_));
    }
    variance_.set(n_, options_.intercept ? variance_[n_] + 1.0 / weight_[0] : Vec{});
  }

  // Iterative refinement on the normal equations. A step gains seven digits or more.
  // `theta` is the fit of column y. Returns its residual squares.
  INLINE Vec refine(const LaneGram<N> gram, Index y, Entries theta) const {
    constexpr int steps = 3;
    const auto w = [&](Index j) INLINED { return N{theta[j], low_[j]}; };
    const auto mean_residual = [&]() INLINED {
      N left = gram.mean(y);
      for (Index j = 0; j < n_; ++j) left = left - gram.mean(j) * w(j);
      return left;
    };
    // Column i times the residuals, both centred.
    const auto with_residuals = [&](Index i) INLINED {
      N left = i == y ? gram.squares(y) : gram.cross(y, i);
      for (Index j = 0; j < n_; ++j) left = left - gram.cross(i, j) * w(j);
      return left;
    };

    clear(low_.data, n_);
    for (int count = 0; count < steps; ++count) {
      const N pull = options_.intercept ? N{} : mean_residual() * gram.weight();
      for (Index i = 0; i < n_; ++i) {
        N gradient = fma(pull, gram.mean(i), with_residuals(i));
        for (Index j = 0; system_.penalty && j < n_; ++j)
          gradient = gradient - w(j) * penalty(i, j);
        step_.set(i, gradient.high);
      }
      root().to_step(step_);
      for (Index j = 0; j < n_; ++j) {
        const N moved = w(j) + step_[j];
        theta.set(j, moved.high), low_.set(j, moved.low);
      }
    }
    N squares = with_residuals(y);
    for (Index j = 0; j < n_; ++j) squares = squares - with_residuals(j) * w(j);
    const Vec left = mean_residual().high;
    theta.set(n_, options_.intercept ? left : Vec{});
    const Vec of_mean = options_.intercept ? Vec{} : left * left * weight_[0];
    return larger(Vec{}, squares.high) + of_mean;
  }

  INLINE void to_user_units(Index target) const {
    if (!system_.to_user) return;
    const Index size = n_ + 1;
    for (Index i = 0; i < size; ++i) {
      Vec total{};
      for (Index j = 0; j < size; ++j) {
        total = fma(splat(system_.to_user[i * size + j]), theta_[target * size + j], total);
      }
      user_theta_.set(target * size + i, total);
    }
  }
  INLINE Entries user_theta() const { return system_.to_user ? user_theta_ : theta_; }

  // Of y and of the terms of X w.
  INLINE Vec term_squares(Index target) const {
    const Entries w = theta_.from(target * (n_ + 1));
    Vec size = as_solved(n_ + target);
    for (Index j = 0; j < n_; ++j) size = fma(w[j] * as_solved(j), w[j], size);
    return size;
  }

  // Rounding the sums moves the predictions by about rounding * sqrt(sum(vif)) * size, where size
  // is that of those terms. All is in squares here.
  INLINE unsigned is_accurate(Index target, Vec vif_sum, Vec size) const {
    const Entries user = user_theta().from(target * (n_ + 1));
    Vec variance{};
    for (Index j = 0; j < n_; ++j) variance += variance_[j];
    const double rounding = system_.rounding * (is_precise<N> ? __DBL_EPSILON__ : 1);
    const double ratio = rounding * rounding / (system_.error * system_.error);
    const Vec moved = size * vif_sum * ratio, slopes = user.dot(user, n_);
    const Vec mean = mean_[n_ + target], all = fma(user[n_], user[n_], slopes);
    unsigned accurate = at_most(moved * (variance + variance_[n_]) + mean * mean * ratio, all);
    accurate &= at_most(all, splat(options_.limits.largest_square));
    if (is_precise<N>) return accurate;
    return accurate & at_most(moved * variance, slopes) &
           at_most(size * system_.least_residual, squares_[target]);
  }

  INLINE void find_r2(Index target, Vec has_constant) const {
    const Index y = n_ + target;
    const Vec total = centred(y) + where(has_constant == Vec{}, of_mean(y));
    const Goodness fit(squares_[target], total, of_mean(y));
    r2_.set(target, fit.r2);
    residual_.set(target, fit.residual_norm);
  }

  static INLINE Vec unknown() { return splat(__builtin_nan("")); }

  INLINE void find_errors(Vec df, const NullSpace& null) const {
    Vec per_df = system_.penalty ? unknown() : either(df > Vec{}, 1.0 / df, unknown());
    per_df = root_of(per_df);
    Vec of_intercept = options_.intercept ? variance_[n_] : unknown();
    if (Singular)
      of_intercept = either(null.moves_intercept(system_.estimable), unknown(), of_intercept);
    for (Index j = 0; j < n_; ++j) {
      variance_.set(j, either(vif_[j] > Vec{}, variance_[j], unknown()));
      if (Singular) variance_.set(j, either(null.is_moved(j), unknown(), variance_[j]));
      if (!system_.to_user) continue;
      // Among terms, a constant other than zero leaves the intercept undetermined too.
      const Vec shift = splat(system_.to_user[n_ * (n_ + 1) + j]);
      const Vec noise = (magnitude(shift) + magnitude(mean_[j])) * system_.estimable;
      const Vec moved = where(vif_[j] == Vec{}, magnitude(shift - mean_[j]));
      of_intercept = either(moved > noise, unknown(), of_intercept);
    }
    variance_.set(n_, of_intercept);
    for (Index j = 0; j <= n_; ++j) {
      const Vec factor = root_of(variance_[j]) * per_df;
      for (Index t = 0; t < k_; ++t) errors_.set(t * (n_ + 1) + j, residual_[t] * factor);
    }
  }

  INLINE void write(const LaneGram<N> gram, unsigned lanes, const Index* places, Vec rank) const {
    const WindowFits fits = fits_;
    const Index n = n_, all = system_.targets, shared = bundle_.shared;
    const Index first = bundle_.first + shared, own = k_ - shared;
    const auto of_targets = [=](Entries from, Index size, double* to) INLINED {
      scatter(from.from(shared * size), own * size, lanes, places, to + first * size, all * size);
    };
    of_targets(user_theta(), n + 1, fits.theta);
    of_targets(r2_, 1, fits.r2);
    of_targets(residual_, 1, fits.residual_norm);
    if (fits.stderrs) of_targets(errors_, n + 1, fits.stderrs);
    const Bits ranks = __builtin_convertvector(rank, Bits);
    if (first == 0) each_lane(lanes, [&](int s) INLINED { fits.rank[places[s]] = ranks[s]; });
    if (!fits.norms) return;

    const auto of_columns = [=](Entries from, double* to) INLINED {
      if (first == 0) scatter(from, n, lanes, places, to, n + all);
      scatter(from.from(n + shared), own, lanes, places, to + n + first, n + all);
    };
    for (Index j = 0; j < p_; ++j) norms_.set(j, root_of(high(gram.squares(j))));
    of_targets(theta_, n + 1, fits.own_theta);
    of_columns(mean_, fits.mean);
    of_columns(norms_, fits.norms);
    if (first != 0) return;
    scatter(weight_, 1, lanes, places, fits.weight, 1);
    scatter(T_, n * n, lanes, places, fits.roots, n * n);
  }

  const WindowSystem system_;
  const WindowFits fits_;
  const SmallOptions options_;
  const Bundle bundle_;
  const Index n_, k_, p_ = n_ + k_, coefficients_ = k_ * (n_ + 1);
  // Each array begins where the last ends.
  const Entries weight_, mean_ = weight_.from(1), cross_ = mean_.from(p_);
  const Entries norms_ = cross_.from(p_ * p_), T_ = norms_.from(p_), vif_ = T_.from(n_ * n_);
  const Entries theta_ = vif_.from(n_), squares_ = theta_.from(coefficients_);
  const Entries user_theta_ = squares_.from(k_), errors_ = user_theta_.from(coefficients_);
  const Entries r2_ = errors_.from(coefficients_), residual_ = r2_.from(k_);
  const Entries variance_ = residual_.from(k_), u_ = variance_.from(n_ + 1);
  const Entries step_ = u_.from(n_), low_ = step_.from(n_), null_space_ = low_.from(n_);
  const SmallBatch batch_{grams(), options_, solutions()};
  bool wants_precision_ = false;
};

}  // namespace rolling
}  // namespace
}  // namespace steepest
