// Coordinate descent on a Gram or on columns, which finds the active set of a lasso or of bounds.
#pragma once

#include "tiles/view.hpp"

namespace steepest {

// Minimise x'G x / 2 - c'x + sum(ridge x^2 / 2 + lasso |x|), with low <= x <= high.
struct PenalisedQuadratic {
  Index size;
  const double *G, *c, *ridge, *lasso, *low, *high;
};

// The same objective with G = Z'W Z, for Z = X - mean. Column j of X has the entries from
// starts[j] to starts[j + 1], in the rows `indices`, or in every row if that is null.
struct PenalisedColumns {
  Index rows, size;
  const Index* starts;
  const std::int32_t* indices;
  const double *values, *weights, *mean, *squares, *ridge, *lasso, *low, *high;
  double weight;  // of all the rows
};

// The upper Cholesky factor U. Rows are padded to whole cache lines, and hold finite numbers
// outside the triangle.
struct Triangle {
  const double* rows;
  const double* inverse_diagonal;
  Index size, stride;
};

struct CoordinateKernels {
  // Minimises along each coordinate that is more than its `slack` from optimal, and keeps
  // pull = c - G x. Returns how many came to or left a bound or zero.
  Index (*sweep)(const PenalisedQuadratic&, const double* slack, double* x, double* pull);
  // The same on columns. It keeps the weighted residuals, but for a multiple of the weights.
  Index (*sweep_columns)(const PenalisedColumns&, const double* slack, double* x,
                         double* residuals);

  // out[0, size) -= the sum over k < count of factors[k] times row which[k] of the matrix.
  void (*subtract_rows)(const double* matrix, Index stride, const Index* which,
                        const double* factors, Index count, Index size, double* out);

  // The Givens rotation of two rows that makes b[0] zero and a[0] positive.
  void (*rotate)(double* a, double* b, Index size);

  // v = (U'U)^-1 v. Both vectors are padded as U's rows are. With `grow`, v must be zero, and
  // stands for the signs that make U'^-1 v large. Returns |U'^-1 v|^2.
  double (*solve)(const Triangle&, bool grow, double* v, double* scratch);

  static const CoordinateKernels baseline, avx2, avx512;
};

// Candidate i is the quadratic with its ridge times ridges[i] and its lasso times lassos[i].
struct PenaltyPath {
  Index candidates;
  const double *ridges, *lassos;
};

// When an answer is exact. _solvers/tolerances.py gives the reasons for the values.
struct PathLimits {
  double gradient_rounding, most_vif;
  Index most_rounds, most_sweeps;
};

// Each row of `out` is a feasible point. Where `exact` is 1 it is the minimum, to rounding.
void descend_coordinates(Context&, const PenalisedQuadratic&, const PenaltyPath&, const PathLimits&,
                         double target_norm, const double* start, double* out, double* exact);

// Sweeps until no coordinate comes to or leaves a bound or zero. Returns how many sweeps it made.
Index sweep_columns(Context&, const PenalisedColumns&, const double* slack, Index most_sweeps,
                    double* x, double* residuals);

}  // namespace steepest
