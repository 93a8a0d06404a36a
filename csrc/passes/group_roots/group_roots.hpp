// The rows of each group, reduced to at most n + 1 rows that have the same cross-products.
//
// Batches are interleaved as in passes/groups/groups.hpp, whose loader this pass shares.
#pragma once

#include "passes/groups/groups.hpp"

namespace steepest {

// The rows of a batch that are still to be reduced. Column j starts at `entries + j * stride`.
struct RootRows {
  double* entries;
  Index stride, columns;
};

struct GroupRootsKernels {
  // Writes sqrt(weight) [1, z - shift] from row `top` on. Without a shift, sqrt(weight) z.
  void (*append)(const RootRows&, Index top, const GroupTile&, const double* shift);
  // Householder's reflections clear the first `pivots` columns below the diagonal. Beyond
  // row `pivots`, those columns are left with no meaning.
  void (*reflect)(const RootRows&, Index depth, Index pivots);
  // From column `first` on, row `first` takes the norm of itself and all the rows below.
  void (*gather_norms)(const RootRows&, Index depth, Index first);

  static const GroupRootsKernels baseline, avx2, avx512;
};

// Of the p columns of [X Y]. Group i has the rows of `root` from bounds[i] to bounds[i + 1].
struct GroupRoots {
  const Index* bounds;
  double* root;            // p to a row
  double* root_weights;    // null if the rows are not to be centred
  double *shift, *offset;  // p each: the mean is their sum
};

// No weight may be zero.
void group_roots(Context&, const GroupData&, const GroupRuns&, const GroupRoots&);

// Centred `GroupRoots` that are to be merged. Group i of the result is group places[i] here, or is
// absent if that is -1.
struct PlacedRoots {
  const Index *places, *bounds;
  const double *root, *root_weights, *shift, *offset;

  Index rows_of(Index i) const {
    return places[i] < 0 ? 0 : bounds[places[i] + 1] - bounds[places[i]];
  }
};

// Each of the groups is in a, in b, or in both.
struct RootPairs {
  Index count, features, targets;
  PlacedRoots a, b;

  bool is_shared(Index i) const { return a.places[i] >= 0 && b.places[i] >= 0; }
  // Those of both, and one for the distance between their means.
  Index rows_of(Index i) const { return a.rows_of(i) + b.rows_of(i) + is_shared(i); }
};

// The count + 1 bounds of the merged roots.
void bound_merged_roots(const RootPairs&, Index* bounds);

void merge_roots(Context&, const RootPairs&, const GroupRoots&);

}  // namespace steepest
