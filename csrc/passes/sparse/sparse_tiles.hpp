// Runs of rows of categorical and sparse blocks, and of the dense columns beside them.
#pragma once

#include <optional>
#include <stdexcept>

#include "passes/sparse/sparse.hpp"
#include "tiles/loader.hpp"
#include "tiles/sweep.hpp"

namespace steepest {

// An entry is read through its column's index, which costs about as much as so many dense numbers.
constexpr Index sparse_entry_work = 4;

// Gathering through the index and then scattering through it costs far more. With this, a block of
// a sweep has about four entries for each of its sums.
constexpr Index scattered_entry_work = 32;

// A tile's dense rows stay in the level 1 cache while each block reads them.
constexpr Index sparse_tile_numbers = 1 << 11;
constexpr Index min_sparse_tile_rows = 16, max_sparse_tile_rows = 512;

inline Index sparse_tile_rows(Index width) {
  const Index rows = round_down(sparse_tile_numbers / width, min_sparse_tile_rows);
  return std::clamp(rows, min_sparse_tile_rows, max_sparse_tile_rows);
}

// out[i * stride] += row i times the slopes. A row's sum stays in a register.
static inline void add_row_products(const SparseTile& tile, const double* slopes, double* out,
                                    Index stride) {
  for (Index b = 0; b < tile.count; ++b) {
    double sum = 0;
    each_row(
        tile, b, [&](Index, Index j, double x) { sum += x * slopes[j]; },
        [&](Index i) { out[i * stride] += sum, sum = 0; });
  }
}

// The most entries that these rows can hold.
inline Index count_entries(const SparseView& S, Index begin, Index end) {
  Index entries = 0;
  for (const SparseBlock& block : S.blocks) {
    entries += block.indptr ? block.start(end) - block.start(begin) : end - begin;
  }
  return entries;
}

inline Index entries_per_row(const SparseView& S) {
  return std::max<Index>(1, count_entries(S, 0, S.rows) / std::max<Index>(1, S.rows));
}

// Checks the rows' bounds at once, and learns of bad columns as the pass meets them.
struct SparseCheck {
  explicit SparseCheck(const SparseView& S) {
    for (const SparseBlock& block : S.blocks) {
      if (!block.indptr) continue;
      malformed |= block.start(0) < 0 || block.start(S.rows) > block.stored;
      for (Index i = 0; i < S.rows; ++i) malformed |= block.start(i) > block.start(i + 1);
    }
    throw_if_malformed();
  }

  void throw_if_malformed() const {
    if (malformed) throw std::invalid_argument("a sparse index is out of range or out of order");
  }

  bool malformed = false;
};

// The columns of several views as float64. One per thread.
class DenseTiles {
 public:
  DenseTiles(const Kernels& kernels, const std::vector<const View*>& views, Index rows) {
    loaders_.reserve(views.size());
    Index cols = 0;
    for (const View* view : views) {
      if (view->cols) loaders_.emplace_back(kernels, *view, Tiling{Orientation::columns, rows});
      cols += view->cols;
    }
    columns_.resize(cols);
  }

  ColumnTile load(Index begin, Index rows) {
    auto to = columns_.begin();
    for (Loader& loader : loaders_) {
      const ColumnTile tile = loader.columns(begin, rows);
      to = std::copy_n(tile.columns, tile.cols, to);
    }
    return {columns_.data(), rows, Index(columns_.size())};
  }

 private:
  std::vector<Loader> loaders_;
  std::vector<const void*> columns_;
};

// One per thread. A tile is valid until the next is loaded.
class SparseTiles {
 public:
  SparseTiles(const Kernels& kernels, const SparseView& S, Index rows, SparseCheck* check)
      : S_(S), check_(check), loaders_(S.blocks.size()), values_(S.blocks.size()) {
    for (std::size_t b = 0; b < loaders_.size(); ++b) {
      if (!S.values[b].cols) continue;
      loaders_[b].emplace(kernels, S.values[b], Tiling{Orientation::columns, rows});
    }
  }

  SparseTile load(Index begin, Index rows) {
    for (std::size_t b = 0; b < loaders_.size(); ++b) {
      if (loaders_[b]) values_[b] = loaders_[b]->first_column(begin, rows);
    }
    const Index count = Index(values_.size());
    return {S_.blocks.data(), values_.data(), count, begin, rows, &check_->malformed};
  }

 private:
  const SparseView& S_;
  SparseCheck* check_;
  std::vector<std::optional<Loader>> loaders_;
  std::vector<const double*> values_;
};

}  // namespace steepest
