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

}  // namespace steepest
