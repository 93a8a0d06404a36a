// The transposed product, (X - shift)'v.
#pragma once

#include "tiles/view.hpp"

namespace steepest {

// Writes the n numbers (X - shift)'v. The shift may be null.
void rmatvec(Context&, const View& X, const View& v, const double* shift, double* out);

struct RmatvecKernels {
  // sums += (x - shift)'v. `sums` is padded to whole vectors. A null shift is zero.
  void (*rmatvec_rows)(RowTile, const double* shift, const double* v, double* sums, PrefetchCursor);
  void (*rmatvec_columns)(ColumnTile, const double* shift, const double* v, double* sums,
                          PrefetchCursor);

  static const RmatvecKernels baseline, avx2, avx512;
};

}  // namespace steepest
