// Dense algebra on our own pool. BLAS's threads would go on spinning on the cores that the next
// pass needs. Tasks are cut up by the shape alone, so the threads change no bit.
// _backend/reference/dense_algebra.py says what each function computes.
#pragma once

#include "tiles/view.hpp"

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
  // out[j] = the sum of the squares of column j.
  void (*column_squares)(Panels x, double* out);
  // One step of forward substitution. The last row of x becomes
  // -(itself + the sum of factors[k * lanes] * row k, over the rows above it) / pivot.
  void (*substitute)(const double* factors, double pivot, Panels x);
  // Reflects each column of the row `head` over the rows x. They share x's stride. Unless it is
  // null, `squares` gets the sum of the squares of scale * x down each column, padded to a panel.
  void (*reflect_columns)(Reflector, double* head, Panels x, double scale, double* squares);
  // x -= tau x u u'. Here u is given whole, and padded with zeros. x has whole blocks of rows.
  void (*reflect_rows)(const double* u, double tau, Panels x);

  static const AlgebraKernels baseline, avx2, avx512;
};

void multiply(Context&, Strided a, Strided b, Strided out);

// These read the upper triangle of a square matrix, and write all of `out`.
void invert_upper(Context&, Strided U, Strided out);
void solve_transposed(Context&, Strided U, Strided B, Strided out);
// False unless A is positive definite. `out` may be A, and `diagonal` null.
bool inverse_cholesky(Context&, Strided A, const double* diagonal, Strided out, double* variances);
// Returns the rank.
Index pivoted_cholesky(Context&, Strided A, double tolerance, Strided out, Index* order);

// These reflect the first n columns of A, in place, and take its other columns along.
// They run on the calling thread alone.

// To a triangle. The first `triangle` rows are known to be zero below the diagonal.
void reduce_to_triangle(Context&, Strided A, Index n, Index triangle);
// To a triangle with a falling diagonal. It writes the first columns of Q, unless its data is null.
void pivoted_qr(Context&, Strided A, Index n, Index* order, Strided Q);
// From both sides, to U'A V with only a diagonal and a superdiagonal. A has at least n rows.
// Its other entries in those columns are left undefined.
void bidiagonalize(Context&, Strided A, Index n, Strided V);

}  // namespace steepest
