// The scans of integer keys. The compiler vectorises these loops.
#pragma once

#include "passes/sorting/sorting.hpp"
#include "tiles/simd.hpp"

namespace steepest {
namespace {

INLINE std::uint64_t word_of_changes(const Index* keys, Index count, std::uint64_t& falls) {
  std::uint64_t word = 0;
  for (Index i = 0; i < count; ++i) {
    word |= std::uint64_t(keys[i + 1] != keys[i]) << i;
    falls |= keys[i + 1] < keys[i];
  }
  return word;
}

bool mark_rises(const Index* keys, Index count, std::uint64_t* words) {
  std::uint64_t falls = 0;
  Index i = 0;
  for (; i + word_bits <= count; i += word_bits) {
    *words++ = word_of_changes(keys + i, word_bits, falls);
  }
  if (i < count) *words = word_of_changes(keys + i, count - i, falls);
  return !falls;
}

KeyRange key_range(const Index* keys, Index count) {
  Index low = keys[0], high = keys[0];
  for (Index i = 0; i < count; ++i) {
    low = keys[i] < low ? keys[i] : low;
    high = keys[i] > high ? keys[i] : high;
  }
  return {low, high};
}

constexpr SortingKernels sorting_kernels{.mark_rises = mark_rises, .range = key_range};

}  // namespace

constexpr SortingKernels SortingKernels::STEEPEST_ISA = sorting_kernels;

}  // namespace steepest
