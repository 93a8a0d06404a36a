// Predictions, (X - shift) w' + b.
#pragma once

#include "tiles/view.hpp"

namespace steepest {

// w is targets x n and out is m x targets. True if all of it is finite.
bool predict(Context&, const View& X, const double* w, const double* b, Index targets, double* out,
             const double* shift = nullptr);

struct PredictKernels {
  // out[i] = f(x_i). True if all are finite.
  bool (*predict_rows)(RowTile, Linear, double* out, PrefetchCursor);
  bool (*predict_columns)(ColumnTile, Linear, double* out, PrefetchCursor);
  // Row i of `out`, at i * stride, = row i of the sums + b. It leaves the sums zero for the next
  // product. True if all are finite.
  bool (*write_sums)(Panels sums, const double* b, double* out, Index stride);

  static const PredictKernels baseline, avx2, avx512;
};

}  // namespace steepest
