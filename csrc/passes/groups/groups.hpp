// A whole small fit for each group of rows.
//
// The kernels work on a batch, whose arrays are interleaved as in passes/small/small.hpp. Either
// each lane holds a group of its own, or the batch is pooled: the lanes share out the rows of one
// long group, and all end up with its answer.
#pragma once

#include "passes/small/small.hpp"
#include "tiles/view.hpp"

namespace steepest {

// Some rows of a batch. Each column of [X Y] is `depth` vectors. Padding has weight 0.
struct GroupTile {
  const double* const* columns;
  const double* weights;
  Index depth;
  bool unit_weights;  // all are 0 or 1
};

// When refinement starts and ends. _solvers/tolerances.py gives the reasons for the values.
struct GroupLimits {
  RefinementLimits refinement;
  double promised_error, squares_error;
  double refined_vif = 0;       // from `most_vif` up to here, the inverse root is refined too
  bool spares_factors = false;  // whether certain fits of full rank need no moments or roots
};

// With n features, k targets and p = n + k.
struct GroupBatch {
  Index features, targets;
  bool pooled;
  double *shift, *offset;  // p each: the mean is their sum
  double* sums;            // the lower triangle of the products of [X - shift, Y - shift, 1]
  double* varies;          // p: above 0 if some weighted x - shift is not zero
  double *rows, *weight;   // 1 each
  double *mean, *norms;    // p each
  double* cross;           // p x p, centred
  const double* penalty;   // n x n, or null: w' penalty w joins the squares
  SmallSolutions solved;
  double* low;        // k x (n + 1): theta's low parts
  double* gradients;  // k x (n + 2) x 2: of weights r [x 1 r], as high and low parts
  double* work;       // (p + 1) x the greatest depth
};

struct GroupSummary {
  double* rank;                // 1
  double *residual_norm, *r2;  // k each
  double* errors;              // k x (n + 1), or null
};

// Lane s has counts[s] rows, from starts[s] on. The depth is the greatest count, and at least 1.
struct LaneRuns {
  static constexpr Index most_lanes = tuning::cache_line_bytes / sizeof(double);
  Index starts[most_lanes], counts[most_lanes], depth;
};

// Some rows of an array, in any order. Steps are in bytes.
struct PickedRows {
  const char* data;
  Type type;
  Index cols, row_step, col_step;
  const Index* rows;
  Index count;          // a multiple of the lanes
  const Index* ahead;   // as many rows to prefetch, or null
  bool has_neighbours;  // whether to prefetch as many columns beside these, too
};

// The first rows of some columns of an array. Steps are in bytes.
struct PickedTargets {
  const char* data;
  Type type;
  Index row_step, col_step, rows;
  const Index* columns;  // rising
  Index count;
};

// Each mask has bit s set for lane s.
struct GroupsKernels {
  // x has rows of `cols` doubles with no gaps. Entry e of the runs, padded with zeros, goes to
  // out + places[e]. It writes depth * cols vectors, rounded up to a multiple of the lanes.
  void (*interleave)(const double* x, Index cols, const LaneRuns&, const Index* places, double* out,
                     const PrefetchCursor&);
  // The runs' rows, interleaved. A run is padded with its last row, and an empty one with row 0.
  void (*list_rows)(const LaneRuns&, Index* out);
  // Column j of the rows goes to out + j * stride.
  void (*pick)(const PickedRows&, double* out, Index stride, PrefetchCursor);
  // Lane s gets counts[s] of the weights, or ones if those are null, and then zeros.
  void (*pad_weights)(const double* weights, const Index* counts, Index depth, double* out);
  // out = x * scale - shift, by lanes, but 1 for a finite x of weight 0.
  void (*rescale)(const double* x, const double* weights, Index depth, const double* scale,
                  const double* shift, double* out);
  // Batch b of the targets goes to out + b * stride. The last target fills the spare lanes.
  void (*pick_targets)(const PickedTargets&, double* out, Index stride);
  // Each lane gets the rows' weights, or ones if those are null. Where y is NaN, both become 0. The
  // result is whether any y is present.
  bool (*weigh_gaps)(const double* y, const double* weights, Index depth, double* y_out,
                     double* weights_out);
  // Each lane gets x.
  void (*spread)(const double* x, Index depth, double* out);

  // Sets the shift to the tile's means. Unless it is the first, only in lanes with no `rows` yet.
  void (*find_shift)(const GroupBatch&, const GroupTile&, bool first);
  // Adds to `sums`, `varies` and `rows`, or sets them if the tile is the first.
  void (*add_products)(const GroupBatch&, const GroupTile&, bool first, const PrefetchCursor&);
  // Finds the means and the Gram, penalty and all. The result is the lanes whose shift was too far
  // from the mean, and has now moved there.
  unsigned (*centre)(const GroupBatch&, double max_offset_sq_ratio);

  // The lanes whose solution may have fewer digits than promised.
  unsigned (*inexact)(const GroupBatch&, const SmallOptions&, const GroupLimits&);
  // Adds to `gradients`, or sets them if the tile is the first.
  void (*add_gradients)(const GroupBatch&, const GroupTile&, bool first);
  // Rounds `gradients` to those of a `SmallRefinement`.
  void (*centre_gradients)(const GroupBatch&, bool intercept, double* out);

  // R^2 is about the mean, and NaN for a constant target.
  void (*sum_up)(const GroupBatch&, bool intercept, const GroupSummary&);

  static const GroupsKernels baseline, avx2, avx512;
};

// Group i has the rows order[bounds[i]] to order[bounds[i + 1] - 1].
struct GroupRuns {
  Index count;
  const Index *bounds, *order;  // a null order is that of the data
  const double *scale, *shift;  // count x inputs: each group's own, if X has an expansion
  const double* penalty;        // count x n x n, or null: w' penalty w joins the squares
  // Unless this is null, group i has all the rows, and column targets[i] of the table stands in for
  // the data's one target. Its NaN have no weight. The indexes rise.
  const Index* targets = nullptr;
  Part table{};
};

// Of the p columns of [X Y] in each group, one after another.
struct GroupMoments {
  double* weight;        // null if none of the three is wanted
  double *mean, *norms;  // p; the norms are centred
};

// The fits of k targets on n features, one after another. Of a doubtful fit, only the rows mean
// anything.
struct GroupFits {
  std::uint8_t* certain;
  Index *rows, *rank;
  double* theta;               // k x (n + 1), the intercepts last
  double *residual_norm, *r2;  // k. R^2 is about the mean, and NaN for a constant target.
  double* roots;               // n x n, or null: the inverse root, then the null vectors
  double* errors;  // as theta, or null: the standard errors, if the rank is full and the ridge 0
};

// `columns` has the inputs of X, then a part for the targets, and perhaps one for the weights. The
// expansion is that of X.
struct GroupData {
  View columns;
  Expansion expansion;
  Index features, targets;
  bool weighted;
};

void fit_groups(Context&, const GroupData&, const GroupRuns&, const SmallOptions&,
                const GroupLimits&, const GroupMoments&, const GroupFits&);

void group_moments(Context&, const GroupData&, const GroupRuns&, const GroupMoments&);

}  // namespace steepest
