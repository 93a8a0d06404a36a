// Dense algebra on our own pool. BLAS's threads would go on spinning on the cores that the next
// pass needs. Tasks are cut up by the shape alone, so the threads change no bit.
// steepest/_backend/algebra.py says what each function computes.
#pragma once

#include "drivers/passes.hpp"
#include "kernels/algebra_contract.hpp"

namespace steepest {

void multiply(Context&, Strided a, Strided b, Strided out);

// These read the upper triangle of a square matrix, and write all of `out`.
void invert_upper(Context&, Strided U, Strided out);
void solve_transposed(Context&, Strided U, Strided B, Strided out);
// False, with `out` untouched, unless A is positive definite. The two may be the same.
bool inverse_cholesky(Context&, Strided A, Strided out);
// Returns the rank.
Index pivoted_cholesky(Context&, Strided A, double tolerance, Strided out, Index* order);

// In place. False unless the matrix is positive definite.
bool banded_cholesky(Context&, double* band, Index n, Index diagonals);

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
