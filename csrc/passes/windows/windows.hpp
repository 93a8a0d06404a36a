// A whole small fit for each window of rows.
//
// Each lane has a run of consecutive fits, and batches are interleaved as in
// passes/small/small.hpp. A row is p = features + targets numbers and then its weight. One of
// weight zero holds zeros.
#pragma once

#include "passes/small/bundles.hpp"
#include "passes/small/small.hpp"
#include "tiles/view.hpp"

namespace steepest {

using tuning::most_window_features;

// Where a Gram keeps its numbers, each as high + low. All zeros is the Gram of no rows.
// The sums are the weight and then the centred cross-products, by rows: the lower triangle of the
// n features', and then for each target those with the features and with itself.
struct GramLayout {
  Index n, p;
  Index of_targets = 1 + n * (n + 1) / 2, sums = of_targets + (p - n) * (n + 1);
  Index mean_low = p, sum_high = 2 * p, sum_low = 2 * p + sums, size = 2 * (p + sums);
};

// What the fits have in common. _backend/reference/windows.py describes it. Nothing here is
// interleaved.
struct WindowSystem {
  Index features, targets;
  SmallOptions options;           // its ridge is not read
  const double* penalty;          // features x features, or null
  const double* to_user;          // (features + 1)^2, or null
  const double* may_be_constant;  // features, each 0 or 1
  double precise_vif, rounding, error, least_residual;
  double leverage_rounding, same_data, estimable;
  double refined_vif = 0;  // from `precise_vif` up to here, the inverse root is refined too
};

// Arrays with a leading axis of fits. `stderrs` may be null, and so may all that follow it.
struct WindowFits {
  Index* rows;  // read if there are weights, and otherwise written for the pending fits
  double *theta, *r2, *residual_norm;
  Index* rank;
  double* stderrs;
  double *own_theta, *weight, *mean, *norms, *roots;
};

// Fits that are known, and room for their windows' moments. _backend/reference/windows.py describes
// them.
struct WindowMoments {
  Index features, means;  // `mean` has so many entries for each fit
  bool intercept;
  double rounding;
  const Index* rank;
  const double *roots, *mean, *weight, *weight_unit;
  double *moments, *variances;  // both may be null
  double* summaries;
};

// Fit t has the rows of `tail` from its start on, those in `core`, and those of `head` up to t.
struct WindowRuns {
  Bundle bundle;
  Index fits, tail_rows;
  const double *tail, *core, *head;
  const Index* starts;   // fits entries, each at most `tail_rows`; null: fit t starts at t
  const double* decays;  // likewise: of the earlier weights, at each row of `head`
  const Index* places;   // fits entries: the index of each in `WindowFits`
  const double* rows;    // likewise: the rows that count in each
  unsigned* pending;     // for each t, a bit per lane. It is cleared if the fit is beyond doubt.
  PrefetchCursor ahead;
};

// The entries of scratch for the fit at hand: three Grams and its system.
static constexpr Index solver_scratch(GramLayout at) {
  return 3 * at.size + 4 * (at.p + 3) * (at.p + 3);
}

// Those that any kernel needs, with a Gram for each of so many starts.
static constexpr Index window_scratch(GramLayout at, Index starts) {
  return (starts + 1) * at.size + solver_scratch(at);
}

// The rows of one lane: `skipped` that have no weight, `count` of the data, and more with none.
struct LaneRows {
  Index skipped, count;
  RowTile x_rows;  // or else:
  ColumnTile x_columns;
  ColumnTile y;
  const double* weights;
};

struct LaneBatch {
  const LaneRows* lanes;
  Index rows;
  bool by_rows, weighted;
};

struct WindowsKernels {
  // The rows that it writes are rounded up to the lanes.
  void (*interleave)(GramLayout, const LaneBatch&, double* rows);
  // The Gram of these rows, once it has multiplied their weights by the decays of those that
  // follow.
  void (*sum)(GramLayout, double* rows, Index count, const double* decays, double* gram,
              double* scratch, PrefetchCursor);
  // Each of so many entries, which are not negative, becomes 2^-entry.
  void (*halve)(double* entries, Index count);
  // The Gram of both, with the weights of `older` times a factor per lane. `out` may be either.
  void (*merge)(GramLayout, const double* older, const double* factors, const double* newer,
                double* out);
  // Tries the pending fits in doubles, and then in two doubles if that could help.
  void (*fit)(const WindowSystem&, const WindowRuns&, const WindowFits&, double* scratch);
  // Writes the moments of the pending fits, which stay pending.
  void (*whiten)(const WindowRuns&, const WindowMoments&, double* scratch);

  static const WindowsKernels baseline, avx2, avx512;
};

// Group g has the rows from bounds[g] to bounds[g + 1], and each is the last of a window.
struct Windows {
  const Index* bounds;
  Index groups;
  Index reach;            // the most rows in a window
  double half_life;       // 0 for none. With one, a window may reach a little further.
  const Index* places;    // each row's index in `WindowFits`; null: its own
  std::uint8_t* pending;  // per row: whether its fit is wanted. Cleared if it is beyond doubt.
  // The rows of each window, in place of `reach`. None starts before an earlier one.
  const Index* lengths = nullptr;
  // Each row's time, in the unit of `half_life`; null: its index. They never fall within a group.
  const Index* times = nullptr;
};

// For each row, how many of its group, up to itself, are at most `oldest` earlier in time.
void window_lengths(Context&, const Index* times, const Index* bounds, Index groups,
                    std::uint64_t oldest, Index* lengths);

// X has at most `most_window_features`, and Y is one part. The weights may be null.
void fit_windows(Context&, const View& X, const View& Y, const double* weights, const Windows&,
                 const WindowSystem&, const WindowFits&);

// The same limit holds, though no moment is of Y. The windows must have a half-life.
void whiten_windows(Context&, const View& X, const View& Y, const double* weights, const Windows&,
                    const WindowMoments&);

}  // namespace steepest
