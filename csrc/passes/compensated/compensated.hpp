// The gradient in two doubles, for iterative refinement.
#pragma once

#include "tiles/view.hpp"

namespace steepest {

// f(x) = x . w + b, each number the sum of a high and a low part. w[n] is b.
struct TwoDoubleLinear {
  const double *high, *low;
};

// high and low are targets x (n + 1), and out is targets x (n + 2).
void compensated_gradient(Context&, const View& X, const View& Y, const double* weights,
                          const double* high, const double* low, const double* centre, double* out);

struct CompensatedKernels {
  // The sums of GradientKernels in two doubles, as (high, low) pairs.
  void (*compensated_gradient)(ColumnTile, TwoDoubleLinear, const double* y, const double* weights,
                               double* sums, double* work, PrefetchCursor);

  static const CompensatedKernels baseline, avx2, avx512;
};

}  // namespace steepest
