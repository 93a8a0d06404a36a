// Conjugate gradients on sparse normal equations. _backend/reference/conjugate.py has the formulas.
#pragma once

#include "passes/sparse/sparse.hpp"

namespace steepest {

struct NormalEquations {
  const double* weights;                                  // of the rows, or null
  const double *centre, *ridge, *preconditioner, *gauge;  // of the columns
  const double* null;                                     // nullity x cols
  Index nullity;
  const double* gram;  // cols x cols, or null. It stands for the rows, and S then has none
};

// From x = 0. `residual` starts as b. `log` is most x 3. Returns the number of steps taken.
Index conjugate_steps(Context&, const SparseView& S, const NormalEquations&, double* x,
                      double* residual, double goal, double flat, Index most, double* log);

}  // namespace steepest
