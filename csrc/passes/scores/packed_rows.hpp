// The entries of all the blocks in a run of rows, gathered row by row.
#pragma once

#include <numeric>

#include "passes/scores/scores.hpp"
#include "passes/sparse/sparse_tiles.hpp"

namespace steepest {

// One per thread. It loads up to `rows` rows from a multiple of that, and keeps them until the
// next.
class PackedRows {
 public:
  PackedRows(const Kernels& kernels, const SparseView& S, Index rows, SparseCheck* check)
      : tiles_(kernels, S, rows, check), starts_(rows + 2) {
    Index most = 0;
    for (Index begin = 0; begin < S.rows; begin += rows) {
      most = std::max(most, count_entries(S, begin, std::min(S.rows, begin + rows)));
    }
    columns_.resize(most);
    values_.resize(most);
    all_coded_ = std::none_of(S.blocks.begin(), S.blocks.end(),
                              [](const SparseBlock& block) { return block.indptr; });
  }

  RowEntries load(Index begin, Index rows) {
    const SparseTile tile = tiles_.load(begin, rows);
    Index* const starts = starts_.data();
    std::int32_t* const columns = columns_.data();
    double* const values = values_.data();
    if (all_coded_) return load_codes(tile);
    // A counting sort: each row's start stands one place on, and moves up to the next row's.
    std::fill(starts_.begin(), starts_.end(), 0);
    each_entry(tile, [=](Index i, Index, double) { ++starts[i + 2]; });
    std::partial_sum(starts_.begin(), starts_.end(), starts);
    each_entry(tile, [=](Index i, Index j, double x) {
      const Index at = starts[i + 1]++;
      columns[at] = std::int32_t(j);
      values[at] = x;
    });
    return {starts, columns, values};
  }

 private:
  // A row without a dummy gets a zero, since loops over rows of one length are predicted.
  RowEntries load_codes(const SparseTile& tile) {
    const Index count = tile.count, rows = tile.rows;
    if (rows != coded_rows_) {
      for (Index i = 0; i < Index(starts_.size()); ++i) starts_[i] = std::min(i, rows) * count;
      coded_rows_ = rows;
    }
    for (Index b = 0; b < count; ++b) {
      const SparseBlock block = tile.blocks[b];
      const std::int32_t* const codes =
          static_cast<const std::int32_t*>(block.indices) + tile.begin;
      const double* const factors = tile.values[b];
      std::int32_t* const columns = columns_.data() + b;
      double* const values = values_.data() + b;
      const std::int32_t last = std::int32_t(block.cols - 1);
      std::int32_t highest = 0;
      for (Index i = 0; i < rows; ++i) {
        highest = std::max(highest, codes[i]);
        columns[i * count] = std::int32_t(block.first) + std::min(std::max(codes[i], 0), last);
        values[i * count] = double(~std::uint32_t(codes[i]) >> 31);
      }
      for (Index i = 0; factors && i < rows; ++i) values[i * count] *= factors[i];
      if (highest > last) report_malformed(tile);
    }
    return {starts_.data(), columns_.data(), values_.data()};
  }

  bool all_coded_;
  Index coded_rows_ = -1;
  SparseTiles tiles_;
  std::vector<Index> starts_;
  std::vector<std::int32_t> columns_;
  std::vector<double> values_;
};

}  // namespace steepest
