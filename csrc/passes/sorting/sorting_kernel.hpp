// The scans of integer keys. The compiler vectorises these loops.
#pragma once

#include "passes/sorting/sorting.hpp"
#include "tiles/simd.hpp"

namespace steepest {
namespace {

template <class Key>
INLINE std::uint64_t word_of_changes(const Key* keys, Index count, std::uint64_t& falls) {
  std::uint64_t word = 0;
  for (Index i = 0; i < count; ++i) {
    word |= std::uint64_t(keys[i + 1] != keys[i]) << i;
    falls |= keys[i + 1] < keys[i];
  }
  return word;
}

template <class Key>
bool mark_rises(const Key* keys, Index count, std::uint64_t* words) {
  std::uint64_t falls = 0;
  Index i = 0;
  for (; i + word_bits <= count; i += word_bits) {
    *words++ = word_of_changes(keys + i, word_bits, falls);
  }
  if (i < count) *words = word_of_changes(keys + i, count - i, falls);
  return !falls;
}

template <class Key>
KeyRange key_range(const Key* keys, Index count) {
  Key low = keys[0], high = keys[0];
  for (Index i = 0; i < count; ++i) {
    low = keys[i] < low ? keys[i] : low;
    high = keys[i] > high ? keys[i] : high;
  }
  return {low, high};
}

constexpr SortingKernels sorting_kernels{
    .narrow = {mark_rises<std::int32_t>, key_range<std::int32_t>},
    .wide = {mark_rises<std::int64_t>, key_range<std::int64_t>}};

}  // namespace

constexpr SortingKernels SortingKernels::STEEPEST_ISA = sorting_kernels;

}  // namespace steepest
