// Passes that bring the rows of each key together. Each needs one row or more.
#pragma once

#include "tiles/view.hpp"

namespace steepest {

constexpr Index word_bits = 64;

// The least and the greatest of some keys.
struct KeyRange {
  Index low, high;
};

struct SortingKernels {
  // Sets bit i of the words to whether keys[i + 1] differs from keys[i], for each i below `count`.
  // False if any of them is less.
  bool (*mark_rises)(const Index* keys, Index count, std::uint64_t* words);
  KeyRange (*range)(const Index* keys, Index count);

  static const SortingKernels baseline, avx2, avx512;
};

// Zero and the row after each run of equal keys, or nothing unless the keys are sorted.
std::vector<Index> sorted_bounds(Context&, const Index* keys, Index rows);

KeyRange key_range(Context&, const Index* keys, Index rows);

// A stable sort of the rows. ends[k] is the number of keys up to and including range.low + k.
void counting_sort(Context&, const Index* keys, Index rows, KeyRange range, Index* order,
                   Index* ends);

// Numbers the distinct items, of `width` bytes each, as they first occur. Returns those rows.
std::vector<Index> factorize(Context&, const char* items, Index rows, Index width, Index* codes);

}  // namespace steepest
