// Finds the rows of a tile that hold a NaN while it is in cache, so that they count for nothing.
#pragma once

#include <cstring>

#include "passes/scan/scan.hpp"
#include "runtime/buffer.hpp"

namespace steepest {

// One per thread. `flags` has a byte for each row of the data, which is or becomes 1 for a gap.
class GapFinder {
 public:
  GapFinder(const Kernels& kernels, Index tile_rows, std::uint8_t* flags)
      : kernels_(kernels.of<ScanKernels>()),
        lanes_(kernels.lanes),
        all_(flags),
        marks_(tile_rows) {}

  void start(Index begin, Index rows, const double* weights) {
    flags_ = all_ + begin;
    rows_ = rows;
    if (!weights) return;
    const void* const column = weights + begin;
    search(ColumnTile{&column, rows, 1});
  }

  void search(const RowTile& x) { flag(kernels_.scan_rows(x, Sought::nan, marks_.data(), {})); }
  void search(const ColumnTile& x) {
    flag(kernels_.scan_columns(x, Sought::nan, marks_.data(), {}));
  }

  void clear_rows(const Panels& z) const {
    for (Index i = 0; i < rows_; ++i) {
      const void* const next = std::memchr(flags_ + i, 1, rows_ - i);
      if (!next) return;
      i = static_cast<const std::uint8_t*>(next) - flags_;
      for (Index j = 0; j < z.cols; j += lanes_) {
        std::fill_n(z.data + j / lanes_ * z.stride + i * lanes_, lanes_, 0.0);
      }
    }
  }

 private:
  void flag(bool found) {
    if (found) kernels_.flag_marked(marks_.data(), rows_, flags_);
  }

  const ScanKernels& kernels_;
  Index lanes_, rows_ = 0;
  std::uint8_t *all_, *flags_ = nullptr;
  Buffer marks_;
};

}  // namespace steepest
