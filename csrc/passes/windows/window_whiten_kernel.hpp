// The Gram of a window in each lane, in the whitened coordinates of a fit that is already known.
#pragma once

#include "passes/windows/window_solve_kernel.hpp"

namespace steepest {
namespace {
namespace rolling {

// With z = [(x - centre) T, 1 / sqrt(fit's weight)], the moments are T' cross T + weight m m',
// where m is the z of the Gram's mean.
class WindowWhitener {
 public:
  INLINE WindowWhitener(Index features, const WindowMoments& fits, double* scratch)
      : fits_(fits),
        n_(features),
        T_{scratch},
        moments_(T_.from(n_ * n_)),
        mean_(moments_.from(q_ * q_)),
        errors_(mean_.from(q_)),
        gap_(errors_.from(q_)),
        norms_(gap_.from(n_)),
        centre_(norms_.from(n_)),
        column_(centre_.from(n_)),
        summary_(column_.from(q_)),
        variances_(summary_.from(summary_entries)) {}

  INLINE void whiten(const LaneGram<Vec> gram, unsigned lanes, const Index* places) const {
    read_fits(lanes, places);
    const Vec weight = gram.weight(), root_weight = root_of(weight);
    for (Index i = 0; i < n_; ++i) {
      gap_.set(i, (gram.mean(i).high - centre_[i]) + gram.mean(i).low);
      norms_.set(i, root_of(fma(weight * gap_[i], gap_[i], gram.cross(i, i))));
    }
    for (Index j = 0; j < n_; ++j) {
      Vec mean{}, reach{}, of_centre{};
      for (Index i = 0; i < n_; ++i) {
        const Vec entry = T_[i * n_ + j];
        mean = fma(gap_[i], entry, mean);
        reach = fma(norms_[i], magnitude(entry), reach);
        of_centre += magnitude(centre_[i] * entry);
      }
      mean_.set(j, mean);
      errors_.set(j, (reach * fits_.rounding + of_centre * root_weight * __DBL_EPSILON__) * reach);
    }
    errors_.set(n_, weight * mean_[n_] * mean_[n_] * fits_.rounding);

    for (Index j = 0; j < q_; ++j) {
      for (Index i = 0; j < n_ && i < n_; ++i) column_.set(i, cross_times_root(gram, i, j));
      for (Index l = 0; l <= j; ++l) {
        Vec total = weight * mean_[j] * mean_[l];
        for (Index i = 0; j < n_ && i < n_; ++i) total = fma(T_[i * n_ + l], column_[i], total);
        moments_.set(j * q_ + l, total), moments_.set(l * q_ + j, total);
      }
    }
    summarise();
    scatter(summary_, summary_entries, lanes, places, fits_.summaries, summary_entries);
    if (!fits_.moments) return;
    find_variances();
    scatter(moments_, q_ * q_, lanes, places, fits_.moments, q_ * q_);
    scatter(variances_, q_, lanes, places, fits_.variances, q_);
  }

 private:
  static constexpr Index summary_entries = 4;

  INLINE void summarise() const {
    Vec trace{}, squares{}, error{}, worst{};
    for (Index j = 0; j < q_; ++j) {
      const Entries row = moments_.from(j * q_);
      trace += row[j], squares += row.dot(row, q_), error += errors_[j];
      worst = larger(errors_[j] / larger(row[j], Vec{}), worst);
    }
    summary_.set(0, trace), summary_.set(1, squares);
    summary_.set(2, error), summary_.set(3, worst);
  }

  // b' moments b, where b takes the whitened coefficients to a slope or to the intercept.
  INLINE void find_variances() const {
    const auto form = [this](Entries b, Index size) INLINED {
      Vec total{};
      for (Index j = 0; j < size; ++j) total = fma(b[j], moments_.from(j * q_).dot(b, size), total);
      return total;
    };
    for (Index j = 0; j < n_; ++j) {
      variances_.set(j, form(T_.from(j * n_), n_));
      Vec total{};
      for (Index i = 0; i < n_; ++i) total = fma(centre_[i], T_[i * n_ + j], total);
      column_.set(j, -total);
    }
    column_.set(n_, mean_[n_]);
    variances_.set(n_, form(column_, q_));
  }

  // T, the centre and the last entry of z, for the weights as they are given.
  INLINE void read_fits(unsigned lanes, const Index* places) const {
    clear(T_.data, n_ * n_), clear(centre_.data, n_), mean_.set(n_, Vec{});
    for (int s = 0; s < W; ++s) {
      if (!(lanes >> s & 1)) continue;
      const Index fit = places[s], rank = min_index(fits_.rank[fit], n_);
      const double* const roots = fits_.roots + fit * n_ * n_;
      const double scale = 1 / fits_.weight_unit[fit];
      for (Index i = 0; i < n_; ++i) {
        for (Index j = 0; j < rank; ++j) T_.data[(i * n_ + j) * W + s] = roots[i * n_ + j] * scale;
        if (fits_.intercept) centre_.data[i * W + s] = fits_.mean[fit * fits_.means + i];
      }
      if (fits_.intercept) mean_.data[n_ * W + s] = scale / __builtin_sqrt(fits_.weight[fit]);
    }
  }

  // Entry (i, j) of cross T.
  INLINE Vec cross_times_root(const LaneGram<Vec> gram, Index i, Index j) const {
    Vec total{};
    for (Index l = 0; l < n_; ++l) {
      total = fma(gram.cross(i, l), T_[l * n_ + j], total);
    }
    return total;
  }

  const WindowMoments fits_;
  const Index n_, q_ = n_ + 1;
  const Entries T_, moments_, mean_, errors_, gap_, norms_, centre_, column_, summary_, variances_;
};

// For windows that decay, which have no tail.
INLINE void whiten_runs_of(GramLayout at, const WindowRuns& runs, const WindowMoments& fits,
                           double* scratch) {
  const Index p = at.p;
  const WindowWhitener whitener(at.n, fits, scratch + at.size * W);
  for (Index t = 0; t < runs.fits; ++t) {
    const LaneRow<Vec> row{runs.head + t * (p + 1) * W, p};
    merge<Vec>({t ? scratch : runs.core, at}, load(runs.decays + t * W), row, scratch);
    if (runs.pending[t]) whitener.whiten({scratch, at}, runs.pending[t], runs.places + t * W);
  }
}

}  // namespace rolling
}  // namespace
}  // namespace steepest
