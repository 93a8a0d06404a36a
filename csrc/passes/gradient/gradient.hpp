// The cost J = sum(weights r^2) / 2m, for r = (X - shift) w + b - y, its gradient, and steps down
// it. Each step reads X from memory once.
#pragma once

#include "tiles/view.hpp"

namespace steepest {

// The least-squares cost of (X - shift) w + b against one target. Weights and shift may be null.
struct Objective {
  const View *X, *y;
  const double *weights, *shift;
};

// Where a descent stands; vectors have n + 1 entries, the intercept's last.
struct Descent {
  double *position, *gradient;
  const double* rates;
  double grad_tol_sq;
  double* costs;
  Index steps;
};

// Writes dJ/dw, unless `dw` is null, and dJ/db, and returns J.
double gradient(Context&, const Objective&, const double* w, double b, double* dw, double* db);

// Writes w - rate dJ/dw, updates b likewise, and writes J. True if all of them are finite.
bool step(Context&, const Objective&, const double* w, double rate, double* new_w, double* b,
          double* cost);

// Returns the number of steps taken.
Index descend(Context&, const Objective&, const double* penalty, const Descent&);

// How many of the context's threads the pass has work for. It does not read the data.
int gradient_threads(Context&, const Objective&);

struct GradientKernels {
  // With r = f(x) - y: sums += [weights r (x - shift) if `slopes`, weights r, weights r^2].
  // `sums` has room for a vector more, and `work` for twice the rows, in whole vectors.
  void (*gradient_rows)(RowTile, Linear, const double* y, const double* weights, bool slopes,
                        double* sums, PrefetchCursor);
  void (*gradient_columns)(ColumnTile, Linear, const double* y, const double* weights, bool slopes,
                           double* sums, double* work, PrefetchCursor);

  static const GradientKernels baseline, avx2, avx512;
};

}  // namespace steepest
