// Residuals and leverages from whitened rows. _backend/reference/leverage.py gives the formulas.
#pragma once

#include "tiles/view.hpp"

namespace steepest {

// The outputs of a linear map that are summed in registers together, for one strip of rows.
constexpr int map_panel_outputs = 6;

// A tile in strips of s = strip_rows rows. Element (i, j) is data[i / s * step + j * s + i % s].
// Vectors run along the rows, so no width wastes a lane. The last strip is read and written whole.
struct Strips {
  double* data;
  Index rows, cols, step;
};

struct LeverageKernels {
  Index strip_rows;

  // out = x - shift - offset, and zeros to the end of the last strip.
  void (*centre)(ColumnTile x, const double* shift, const double* offset, Strips out);
  // out = in M, or its squares. M is in.cols x out.cols, by rows, and at most one panel wide.
  void (*map)(Strips in, const double* M, Strips out, bool squared, PrefetchCursor*);

  // Here `weights` and `residuals` are plain arrays of whole strips, with zero weights at the end.
  // Turns each h into 1 / (1 - weight (base + h)), or into 1 where the weight is zero.
  void (*inflation)(Strips h, double base, const double* weights);
  // Of single columns: residuals = (y - fitted) inflation. Returns the sum of weight residual^2.
  double (*inflated_residuals)(Strips y, Strips fitted, Strips inflation, const double* weights,
                               double* residuals);

  static const LeverageKernels baseline, avx2, avx512;
};

// Fits whose leverages all follow from one whitening. Matrices are stored by rows.
struct RidgePath {
  Index fits, scores;
  const double *shift, *offset;  // of [X Y]
  const double* slopes;          // fits x targets x n
  const double* whitening;       // scores x n
  const double* shrink;          // fits x scores
  double base_leverage;
};

// `sums` is fits x targets. Unless `out` is null, fit a writes its m x targets residuals to
// out + places[a] * m * targets.
void leave_one_out(Context&, const View& X, const View& Y, const double* weights, const RidgePath&,
                   double* sums, double* out, const Index* places);

}  // namespace steepest
