// Passes that bring the rows of each key together. Each needs one row or more.
// A Key is std::int32_t or std::int64_t.
#pragma once

#include "tiles/view.hpp"

namespace steepest {

constexpr Index word_bits = 64;

// The least and the greatest of some keys.
struct KeyRange {
  Index low, high;
};

template <class Key>
struct KeyKernels {
  // Sets bit i of the words to whether keys[i + 1] differs from keys[i], for each i below `count`.
  // False if any of them is less.
  bool (*mark_rises)(const Key* keys, Index count, std::uint64_t* words);
  KeyRange (*range)(const Key* keys, Index count);
};

struct SortingKernels {
  KeyKernels<std::int32_t> narrow;
  KeyKernels<std::int64_t> wide;

  static const SortingKernels baseline, avx2, avx512;
};

// Zero and the row after each run of equal keys, or nothing unless the keys are sorted.
template <class Key>
std::vector<Index> sorted_bounds(Context&, const Key* keys, Index rows);

template <class Key>
KeyRange key_range(Context&, const Key* keys, Index rows);

// A stable sort of the rows. ends[k] is the number of keys up to and including range.low + k.
template <class Key>
void counting_sort(Context&, const Key* keys, Index rows, KeyRange range, Index* order,
                   Index* ends);

}  // namespace steepest
