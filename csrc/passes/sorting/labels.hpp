// Passes that number the labels of a column. _backend/reference/sorting.py says what they give.
#pragma once

#include <bit>
#include <string_view>

#include "passes/sorting/arrow_column.hpp"
#include "tiles/view.hpp"

namespace steepest {

// Up to 15 bytes are held in place, and padded with zeros. The last byte is then their number.
// Of a longer label, `head` is the address, and `tail` the length below a last byte of `far`.
struct Label {
  static_assert(std::endian::native == std::endian::little);
  static constexpr Index most_in_place = 15, last_byte = 56;
  static constexpr std::uint64_t far = 0xffull << last_byte, missing = 0xfeull << last_byte;

  std::uint64_t head, tail;

  bool is_far() const { return tail >= far; }
  std::string_view bytes() const {
    if (is_far()) return {reinterpret_cast<const char*>(head), std::size_t(tail - far)};
    return {reinterpret_cast<const char*>(this), std::size_t(tail >> last_byte)};
  }
};

// Each returns the distinct labels in rising order, and writes each row's index among them.
// A Key is std::int32_t or std::int64_t. Other labels are ordered by their bytes.
template <class Key>
std::vector<Index> factorize_integers(Context&, const Key* keys, Index rows, std::int32_t* codes);

std::vector<Label> factorize_bytes(Context&, const char* items, Index rows, Index width,
                                   std::int32_t* codes);

// A null gets -1. The labels point into the text.
std::vector<Label> factorize_text(Context&, const ArrowColumn&, std::int32_t* codes);

// The same on the calling thread alone, which is never interrupted. read(source, row, &size) gives
// the bytes of a row, or null if it is missing.
using ReadText = const char* (*)(void* source, Index row, Index* size);
std::vector<Label> factorize_read(const Kernels&, ReadText read, void* source, Index rows,
                                  std::int32_t* codes);

// out[i] = places[codes[i]], or the last of the `count` places for a code out of range.
// The codes are signed, of 1, 2 or 4 bytes, and `out` may be the same array.
void recode(Context&, const void* codes, Index width, Index rows, const std::int32_t* places,
            Index count, std::int32_t* out);

}  // namespace steepest
