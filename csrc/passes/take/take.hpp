// A copy of some columns. It does no arithmetic, and so needs no kernel.
#pragma once

#include "tiles/view.hpp"

namespace steepest {

// `out` is contiguous, of x's type and with a column for each of `columns`, which are in range.
void take_columns(Context&, const Part& x, Index rows, const Index* columns, const Part& out);

}  // namespace steepest
