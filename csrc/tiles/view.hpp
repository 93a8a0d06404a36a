// The caller's matrix, described and not copied.
#pragma once

#include <algorithm>
#include <vector>

#include "tiles/tile.hpp"

namespace steepest {

// A chunk: the contiguous rows [begin, end) of a column. Row begin + i is null, and reads as NaN,
// if bit first_bit + i of `valid` is 0.
struct Segment {
  const char* data;
  const std::uint8_t* valid;  // or null
  Index first_bit, begin, end;
};

// Columns of one type in one piece of memory. Steps are in bytes and may be negative or zero.
struct Part {
  const char* data;
  Index cols, row_step, col_step;
  Type type;
  // Instead of `data`, a single column may have chunks, none empty. Only the loader reads them.
  const Segment* chunks = nullptr;
  Index chunk_count = 0;

  const Segment* chunk_at(Index row) const {
    const auto ends_before = [row](const Segment& chunk) { return chunk.end <= row; };
    return std::partition_point(chunks, chunks + chunk_count - 1, ends_before);
  }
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
