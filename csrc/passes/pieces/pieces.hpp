// Piecewise polynomials of one variable, such as a basis of splines. Writing them out is what takes
// the time, and so there is no kernel.
#pragma once

#include "tiles/view.hpp"

namespace steepest {

// Piece k is for the x that have k points at or below them. It is a polynomial in
// (x - points[max(k - 1, 0)]) / (the last point - the first), and is 0 in all but `active` columns.
struct Pieces {
  const double* points;  // rising; at least two
  Index count;           // of the points, which is one less than of the pieces
  Index active, powers;
  const std::int32_t* columns;  // (pieces, active), each in range
  const double* coefficients;   // (pieces, active, powers), from the power 0
};

// `out` is (cols, rows). An x that is not finite goes into every column as it is.
void evaluate_pieces(Context&, const Pieces&, const double* x, Index rows, Index cols, double* out);

}  // namespace steepest
