// The caller's matrix, described and not copied.
#pragma once

#include <vector>

#include "tiles/tile.hpp"

namespace steepest {

// Columns of one type in one piece of memory. Steps are in bytes and may be negative or zero.
struct Part {
  const char* data;
  Index cols, row_step, col_step;
  Type type;
};

// Engineered features. Slots start as the input columns, x * scale - shift. Operation k adds the
// slot left[k] * right[k], or left[k] ^ exponent[k] where right[k] < 0.
struct Expansion {
  const double *scale, *shift;  // both null, or neither
  Index operations;
  const Index *left, *right;
  const double* exponent;
  const Index* outputs;  // the slot of each of the view's columns; null: no expansion
};

// What a category takes from a view: values[codes[i] * level_step + j] from row i of column j.
struct Effects {
  const std::int32_t* codes;
  const double* values;
  Index level_step;
};

// Rows of the parts that a view passes over. The k-th of them has before[k] kept rows ahead of it.
struct Skips {
  const Index* before;
  Index count;

  // How many lie ahead of the view's row i. The search has no branch to mispredict.
  Index ahead_of(Index i) const {
    if (!count) return 0;
    Index low = 0;
    for (Index left = count; left > 1; left -= left / 2) {
      low += before[low + left / 2] <= i ? left / 2 : 0;
    }
    return low + (before[low] <= i);
  }

  // Calls body(row of the parts, row of the view less `begin`, length) for each unbroken run.
  template <class Body>
  void each_run(Index begin, Index rows, Body body) const {
    const Index end = begin + rows;
    for (Index k = ahead_of(begin), i = begin; i < end; ++k) {
      const Index stop = k < count && before[k] < end ? before[k] : end;
      if (stop > i) body(i + k, i - begin, stop - i);
      i = stop;
    }
  }
};

// A matrix as the caller holds it: parts side by side, then perhaps expanded, less any effects.
struct View {
  Index rows = 0, cols = 0;
  std::vector<Part> parts;
  Expansion expansion{};
  // Weights, or null. In a row of weight zero, each finite input then reads as 1.
  const double* muting = nullptr;
  std::vector<Effects> effects{};
  // Row i is row index[i] of the parts, unless this is null. Weights and codes still go by i.
  const Index* index = nullptr;
  Skips skips{};  // never beside an index. Weights and codes go by the view's rows here too
};

}  // namespace steepest
