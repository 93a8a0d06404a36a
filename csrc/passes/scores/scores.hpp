// Sums of the scores e z, for robust covariances. _backend/reference/scores.py gives the formulas.
#pragma once

#include <vector>

#include "passes/leverage/leverage.hpp"
#include "passes/sparse/sparse.hpp"
#include "tiles/view.hpp"

namespace steepest {

// The non-zeros of a tile's blocks, as CSR. Empty rows fill up its last strip.
struct RowEntries {
  const Index* starts;
  const std::int32_t* columns;
  const double* values;
};

// out[codes[i] - first] += rows[i], for the rows of `width` numbers with first <= code < end.
constexpr Index every_code = INT32_MAX;  // as an end
using AddByCode = void (*)(const double* rows, Index count, Index width, const int* codes,
                           Index first, Index end, double* out);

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
  // Here the rows of `table` and `sums` are `stride` numbers, a whole number of vectors.
  // out += origin + entries table.
  void (*add_mapped)(RowEntries, const double* table, const double* origin, Index stride,
                     Strips out);
  // sums += entries' diag(factors) terms, for a single column of factors.
  void (*add_by_column)(RowEntries, Strips terms, Strips factors, Index stride, double* sums);
  AddByCode add_by_code;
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

// Categorical and sparse columns beside X. S may have no blocks.
struct ScoreBlocks {
  bool given = false;
  SparseView S;
  const double *to_z = nullptr, *to_fitted = nullptr, *inverse = nullptr;
  double *sums = nullptr, *meat_weights = nullptr;
};

void add_scores(Context&, const View& X, const View& Y, const double* weights, const WhitenedFit&,
                int power, const std::vector<Clustering>&, const ScoreOutputs&,
                const ScoreBlocks& = {});

// `scores` and `smoothed` have `width` numbers a row, and `out` is S.cols x S.cols.
void lagged_products(Context&, const SparseView& S, const double* factors, const double* scores,
                     Index width, const Index* places, Index window, Index first, Index end,
                     double* smoothed, double* out);

struct PairCounts {
  Index numbered, distinct;
};

// `cells` is the product of the two numbers of codes, and `across` the second of them.
PairCounts number_pairs(Context&, Index rows, const std::int32_t* first, const std::int32_t* second,
                        Index across, Index cells, Index most, std::int32_t* out);

void moving_sums(const Kernels&, const double* entering, double* leaving, Index rows, Index width,
                 double* total);

}  // namespace steepest
