// The z-score, (x - mean) / deviation, and its kin: one pass measures the columns, and one maps
// them.
#pragma once

#include "tiles/view.hpp"

namespace steepest {

// x -> (x - shift) / divisor * factor + offset, per column.
// A null factor ends the map after the division, and a null shift makes it the identity.
struct Affine {
  const double *shift, *divisor, *factor, *offset;
};

// Running sums per column, with d = x - shift. The `_low` arrays hold their rounding errors.
struct Moments {
  double *weight, *weight_low, *sum, *sum_low, *squares, *squares_low, *min, *max;
};

// out is 5 x n: total weight, mean, variance, minimum, maximum.
void statistics(Context&, const View& X, const double* weights, bool skip_nan, double* out);

// `out` is f64 or f32, with contiguous rows or contiguous columns. True if all of it is finite.
bool affine(Context&, const View& X, Affine map, const Part& out);

struct StatisticsKernels {
  // Adds the tile to the moments. With skip_nan, a NaN has no weight. Null weights are ones.
  void (*moments_rows)(RowTile, const double* shift, const double* weights, bool skip_nan, Moments,
                       PrefetchCursor);
  void (*moments_columns)(ColumnTile, const double* shift, const double* weights, bool skip_nan,
                          Moments, PrefetchCursor);

  static const StatisticsKernels baseline, avx2, avx512;
};

struct AffineKernels {
  // Writes rows, or columns, `stride` elements apart, as f64 or f32. True if all are finite.
  bool (*affine_rows)(RowTile, Affine, char* out, Type, Index stride, PrefetchCursor);
  bool (*affine_columns)(ColumnTile, Affine, char* out, Type, Index stride, PrefetchCursor);

  static const AffineKernels baseline, avx2, avx512;
};

}  // namespace steepest
