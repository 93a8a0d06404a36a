// What the kernels in algebra.hpp take and do.
#pragma once

#include "kernels/kernels.hpp"

namespace steepest {

// A matrix with contiguous rows or columns: element (i, j) is data[i * down + j * across].
struct Strided {
  double* data;
  Index rows, cols, down, across;
};

// The reflection I - tau u u', for u = (1, tail).
struct Reflector {
  const double* tail;
  double tau;
};

struct AlgebraKernels {
  // out = sign * x, padded with zeros to whole panels.
  void (*pack)(Strided x, double sign, Panels out);
  // out = x, as far as `out` reaches.
  void (*unpack)(Panels x, Strided out);
  // One step of forward substitution. The last row of x becomes
  // -(itself + the sum of factors[k * lanes] * row k, over the rows above it) / pivot.
  void (*substitute)(const double* factors, double pivot, Panels x);
  // Reflects each column of the row `head` over the rows x. They share x's stride. Unless it is
  // null, `squares` gets the sum of the squares of scale * x down each column, padded to a panel.
  void (*reflect_columns)(Reflector, double* head, Panels x, double scale, double* squares);
  // x -= tau x u u'. Here u is given whole, and padded with zeros. x has whole blocks of rows.
  void (*reflect_rows)(const double* u, double tau, Panels x);
};

}  // namespace steepest
