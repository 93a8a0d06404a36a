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
  }

  RowEntries load(Index begin, Index rows) {
    const SparseTile tile = tiles_.load(begin, rows);
    Index* const starts = starts_.data();
    std::int32_t* const columns = columns_.data();
    double* const values = values_.data();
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
  SparseTiles tiles_;
  std::vector<Index> starts_;
  std::vector<std::int32_t> columns_;
  std::vector<double> values_;
};

}  // namespace steepest
