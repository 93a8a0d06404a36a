// Descent on a quadratic, which needs no rows.
#pragma once

#include "passes/gradient/gradient.hpp"

namespace steepest {

// J(d) = cost + d . (slope + H d / 2), descended by d -= rates * gradient.
// Vectors are padded with zeros to a multiple of the lanes.
struct Quadratic {
  Index size;
  const double* hessian;  // size x size, symmetric
  const double *diagonal, *slope, *rates;
  double cost;
  double cancellation_tol;  // stop once J < this * (cost + sum of H_jj d_j^2): it cancels
  double grad_tol_sq;       // stop once the sum of rates * gradient^2 is at most this
  // Sets out = H d. Null: the kernel multiplies by itself.
  void (*multiply)(void* owner, const double* d, double* out);
  void* owner;
};

// Returns the number of steps taken.
Index descend_quadratic(Context&, Index size, const double* hessian, const double* slope,
                        double cost, double cancellation_tol, const Descent&);

struct QuadraticKernels {
  // out += the part of H d that comes from rows [begin, end) of H's lower triangle.
  void (*symmetric_product)(const double* H, Index size, Index begin, Index end, const double* d,
                            double* out);
  // Takes at most `steps` steps, writing the cost after each, and returns how many.
  Index (*descend_quadratic)(const Quadratic&, double* d, double* gradient, double* costs,
                             Index steps);

  static const QuadraticKernels baseline, avx2, avx512;
};

}  // namespace steepest
