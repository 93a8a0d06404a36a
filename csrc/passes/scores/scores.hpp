// Sums of the scores e z, for robust covariances. _backend/reference/scores.py gives the formulas.
#pragma once

#include <vector>

#include "passes/leverage/leverage.hpp"
#include "tiles/view.hpp"

namespace steepest {

// Plain arrays here hold whole strips. `roots` are those of the weights, and zeros at the end.
struct ScoresKernels {
  // Multiplies each row by its root. A row whose root is zero becomes zero, whatever it held.
  // Writes each row's squared norm to `leverages`, and returns their sum.
  double (*weigh)(Strips z, const double* roots, double* leverages);
  // Of single columns: turns y into root y / unit, and `fitted` into root (y - fitted) / unit.
  void (*residuals)(Strips y, Strips fitted, double unit, const double* roots);
  // out = z with each row multiplied by its entry in the single column `factors`.
  void (*scale)(Strips z, Strips factors, Strips out);
  // The same, but to plain rows that start `step` numbers apart.
  void (*scale_to_rows)(Strips z, Strips factors, double* out, Index step);
  // out += a' b, by rows. With `lower`, what lies above the diagonal is of no use.
  void (*add_products)(Strips a, Strips b, bool lower, double* out);
  // out[codes[i] - first] += rows[i], for the rows of `width` numbers with first <= code < end.
  void (*add_by_code)(const double* rows, Index count, Index width, const int* codes, Index first,
                      Index end, double* out);
  // For each row in turn: total += entering - leaving, and then leaving = total.
  void (*moving_sums)(const double* entering, double* leaving, Index rows, Index width,
                      double* total);

  static const ScoresKernels baseline, avx2, avx512;
};

// Matrices are stored by rows.
struct WhitenedFit {
  Index rank;
  const double *shift, *offset, *slopes, *whitening, *unit;
  double constant, leverage_error;
};

struct Clustering {
  const std::int32_t* codes;
  Index count;
  double* sums;  // count x targets x q
};

// The sums are added to. `meat` and the outputs for each row may be null.
struct ScoreOutputs {
  double *centred, *leverage, *lone_rows, *squares, *gradient, *g, *meat;
  double *residuals, *leverages, *scores;
};

void add_scores(Context&, const View& X, const View& Y, const double* weights, const WhitenedFit&,
                int power, const std::vector<Clustering>&, const ScoreOutputs&);

void moving_sums(const Kernels&, const double* entering, double* leaving, Index rows, Index width,
                 double* total);

}  // namespace steepest
