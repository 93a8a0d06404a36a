// What reading asks of the data: the rows with NaN or infinity, the others, and their weights.
#pragma once

#include "tiles/view.hpp"

namespace steepest {

// What a scan looks for.
enum class Sought : int { nan, non_finite };

// True if X holds what is sought. `flags` is null, or m zeros that become 1 for the rows that do.
bool scan(Context&, const View& X, Sought, std::uint8_t* flags);

// Copies the rows of a view of one part, in their own type, to a part that is contiguous by rows or
// by columns.
void copy_rows(Context&, const View& X, const Part& out);

// Of a column of weights. `logs` is the sum of the logarithms of the `positive` ones.
struct Tally {
  double invalid;  // how many are negative, infinite or NaN; if any, the rest means nothing
  double heaviest, positive, logs;
};

Tally tally_weights(Context&, const double* weights, Index rows);

// The product of a tile's positive weights is mantissa * 2^exponent.
struct TileTally {
  double invalid, heaviest, positive, mantissa, exponent;
};

// So many mantissas, each below 2, have a product in range.
constexpr Index tally_rows = 1000;

struct ScanKernels {
  // out[i] is NaN exactly if row i holds what is sought. True if any row does.
  bool (*scan_rows)(RowTile, Sought, double* out, PrefetchCursor);
  bool (*scan_columns)(ColumnTile, Sought, double* out, PrefetchCursor);
  // flags[i] becomes 1 where marks[i] is NaN.
  void (*flag_marked)(const double* marks, Index rows, std::uint8_t* flags);
  TileTally (*tally)(const double* weights, Index rows);  // of at most `tally_rows`

  static const ScanKernels baseline, avx2, avx512;
};

}  // namespace steepest
