// The search for NaN and infinity.
#pragma once

#include "tiles/view.hpp"

namespace steepest {

// What a scan looks for.
enum class Sought : int { nan, non_finite };

// True if X holds what is sought. `flags` is null, or m zeros that become 1 for the rows that do.
bool scan(Context&, const View& X, Sought, std::uint8_t* flags);

struct ScanKernels {
  // out[i] is NaN exactly if row i holds what is sought. True if any row does.
  bool (*scan_rows)(RowTile, Sought, double* out, PrefetchCursor);
  bool (*scan_columns)(ColumnTile, Sought, double* out, PrefetchCursor);

  static const ScanKernels baseline, avx2, avx512;
};

}  // namespace steepest
