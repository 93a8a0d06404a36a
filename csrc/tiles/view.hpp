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
};

}  // namespace steepest
