// The two ways to S' diag(weights) S. Each calls add(i, j, sum) once per pair of columns i <= j
// that may be non-zero.
#pragma once

#include <numeric>

#include "passes/sparse/sparse_tiles.hpp"

namespace steepest {

// Each thread may hold tables of so many cells.
constexpr Index max_table_cells = 1 << 18;
constexpr Index table_tile_rows = 512;
// A chunk's entries, by rows and by columns, about fill the level 2 cache.
constexpr Index chunk_entries = 1 << 15;
constexpr Index chunks_per_thread = 2, max_chunks_held = 16;
// Threads take so many of the Gram's rows at a time, which is also the side of a mirrored square.
constexpr Index gram_band_rows = 16;
// A column with so many entries in a chunk, and one more per so many sums, is summed apart first.
// No sum then takes a long run of small terms, whose roundings could pile up.
constexpr Index busy_column_entries = 64, busy_column_sums = 16;

// Categories alone: a diagonal for each, and a contingency table for each pair.
inline Index count_table_cells(const SparseView& S) {
  Index cells = 0;
  for (const SparseBlock& block : S.blocks) cells += block.cols * (1 + block.first);
  return cells;
}

template <class Add>
void gram_by_tables(Context& context, const SparseView& S, const double* weights,
                    SparseCheck& check, Add add) {
  const Index cells = count_table_cells(S), count = Index(S.blocks.size());
  const Index work = 2 * sparse_entry_work * count * (count + 1);
  Sweep sweep(context, S.rows, table_tile_rows, work, cells);
  auto tiles = per_thread<SparseTiles>(sweep, *context.kernels, S, table_tile_rows, &check);
  std::vector<double> total(cells);

  // A block's table has a row for each of its columns: the products with every earlier block's
  // columns, and then its own square.
  const auto visit = [&](const Tile& tile) {
    const SparseTile rows = tiles[tile.thread_id].load(tile.begin, tile.rows);
    const double* const w = weights ? weights + tile.begin : nullptr;
    double* table = tile.sums;
    for (Index b = 0; b < count; ++b) {
      const Index first = S.blocks[b].first, width = first + 1;
      Index starts[table_tile_rows];
      double factors[table_tile_rows];
      std::fill_n(starts, tile.rows, -1);
      each_entry(rows, b, [&](Index i, Index j, double x) {
        starts[i] = (j - first) * width;
        factors[i] = w ? w[i] * x : x;
        table[starts[i] + first] += factors[i] * x;
      });
      for (Index a = 0; a < b; ++a) {
        each_entry(rows, a, [&](Index i, Index j, double x) {
          if (starts[i] >= 0) table[starts[i] + j] += factors[i] * x;
        });
      }
      table += S.blocks[b].cols * width;
    }
  };
  sweep.run(visit, [&](const double* sums) {
    for (Index k = 0; k < cells; ++k) total[k] += sums[k];
  });

  const double* cell = total.data();
  for (const SparseBlock& block : S.blocks) {
    for (Index j = block.first; j < block.first + block.cols; ++j) {
      for (Index i = 0; i < block.first; ++i) add(i, j, *cell++);
      add(j, j, *cell++);
    }
  }
}

// Some rows of all the blocks as one CSR matrix, with its entries also listed by column.
class Chunk {
 public:
  Chunk(Index rows, Index cols, Index entries)
      : row_ends_(rows + 1),
        column_ends_(cols + 1),
        columns_(entries),
        values_(entries),
        tails_(entries) {}

  void pack(const SparseTile& tile, const double* weights) {
    std::fill(row_ends_.begin(), row_ends_.end(), 0);
    std::fill(column_ends_.begin(), column_ends_.end(), 0);
    // A counting sort: the counts become starts, which move on to the ends.
    each_entry(tile, [&](Index i, Index j, double) { ++row_ends_[i + 1], ++column_ends_[j + 1]; });
    std::partial_sum(row_ends_.begin(), row_ends_.end(), row_ends_.begin());
    std::partial_sum(column_ends_.begin(), column_ends_.end(), column_ends_.begin());
    each_entry(tile, [&](Index i, Index j, double x) {
      const Index k = row_ends_[i]++;
      columns_[k] = std::uint32_t(j);
      values_[k] = x;
    });
    for (std::uint32_t i = 0, k = 0; i < tile.rows; ++i) {
      const double weight = weights ? weights[tile.begin + i] : 1;
      for (const std::uint32_t end = row_ends_[i]; k < end; ++k) {
        if (k + 1 < end && columns_[k] >= columns_[k + 1]) report_malformed(tile);
        tails_[column_ends_[columns_[k]]++] = {k, end, weight * values_[k]};
      }
    }
  }

  Index entries(Index j) const { return column_ends_[j] - column_start(j); }

  // sums[k] += the product of columns j and k, for k >= j.
  // Meanwhile it fetches the sums that come next, from `ahead` to `ahead_end`.
  void add_products(Index j, double* sums, const double*& ahead, const double* ahead_end) const {
    const std::uint32_t* const columns = columns_.data();
    const double* const values = values_.data();
    const Index last = column_ends_.back() - 1;
    for (Index t = column_start(j); t < column_ends_[j]; ++t) {
      const Tail& later = tails_[std::min(t + tails_ahead, last)];
      __builtin_prefetch(columns + later.begin);
      __builtin_prefetch(values + later.begin);
      __builtin_prefetch(values + later.end - 1);
      __builtin_prefetch(columns + later.end - 1);
      __builtin_prefetch(values + (later.begin + later.end) / 2);
      for (int line = 0; line < lines_per_tail && ahead < ahead_end; ++line) {
        __builtin_prefetch(ahead, 1);
        ahead += line_doubles;
      }
      const auto [begin, end, factor] = tails_[t];
#pragma GCC unroll 2
      for (Index k = begin; k < end; ++k) sums[columns[k]] += factor * values[k];
    }
  }

 private:
  // An entry times its weight, and its row from there on.
  struct Tail {
    std::uint32_t begin, end;
    double factor;
  };
  static constexpr Index tails_ahead = 8, lines_per_tail = 2;

  Index column_start(Index j) const { return j ? column_ends_[j - 1] : 0; }

  std::vector<std::uint32_t> row_ends_, column_ends_, columns_;
  std::vector<double> values_;
  std::vector<Tail> tails_;
};

// Gustavson's algorithm on a few chunks at a time. Threads first pack a chunk each, and then own
// rows of the one triangle. Each takes the chunks in order, so the thread count changes no bit.
template <class Add>
void gram_by_chunks(Context& context, const SparseView& S, const double* weights,
                    SparseCheck& check, Add add) {
  const Index n = S.cols, per_row = entries_per_row(S);
  // Longer chunks repay fetching a large triangle.
  const Index wanted = std::max(chunk_entries, n * n / 64);
  std::vector<Index> bounds{0};
  Index most_rows = 0, most_entries = 0;
  for (Index begin = 0; begin < S.rows; begin = bounds.back()) {
    Index end = std::min(S.rows, begin + ceil_div(wanted, per_row));
    while (end > begin + 1 && count_entries(S, begin, end) > 2 * wanted) end = (begin + end) / 2;
    bounds.push_back(end);
    most_rows = std::max(most_rows, end - begin);
    most_entries = std::max(most_entries, count_entries(S, begin, end));
  }
  const Index count = Index(bounds.size()) - 1;
  const Index held = std::min({count, max_chunks_held, chunks_per_thread * context.threads});
  std::vector<Chunk> chunks(held, Chunk(most_rows, n, most_entries));

  const Index chunk_work = sparse_entry_work * most_entries;
  const Index column_work = ceil_div(held * chunk_work * per_row, n);
  Sweep packing(context, held, 1, chunk_work, 0, count);
  Sweep summing(context, n, std::clamp<Index>(n / 256, 1, gram_band_rows), column_work, 0, count);
  auto tiles = per_thread<SparseTiles>(packing, *context.kernels, S, most_rows, &check);
  auto partials = per_thread<std::vector<double>>(summing, n + line_doubles);
  const Buffer triangle = Buffer::padded(nullptr, n * (n + 1) / 2);
  const auto row = [&](Index i) { return triangle.data() + i * n - i * (i + 1) / 2; };

  for (Index first = 0; first < count; first += held) {
    const Index batch = std::min(held, count - first);
    packing.run([&](const Tile& tile) {
      if (tile.begin >= batch) return;
      const Index begin = bounds[first + tile.begin], end = bounds[first + tile.begin + 1];
      chunks[tile.begin].pack(tiles[tile.thread_id].load(begin, end - begin), weights);
    });
    check.throw_if_malformed();
    summing.run([&](const Tile& tile) {
      double* const partial = partials[tile.thread_id].data();
      for (Index j = tile.begin; j < tile.begin + tile.rows; ++j) {
        double* const sums = row(j);
        const double *ahead = sums + n, *const ahead_end = ahead + (n - j - 1);
        for (Index c = 0; c < batch; ++c) {
          const bool busy = chunks[c].entries(j) > busy_column_entries + (n - j) / busy_column_sums;
          chunks[c].add_products(j, busy ? partial : sums, ahead, ahead_end);
          if (!busy) continue;
          for (Index k = j; k < n; ++k) sums[k] += partial[k], partial[k] = 0;
        }
      }
    });
  }

  for (Index top = 0; top < n; top += gram_band_rows) {
    for (Index j = top; j < n; ++j) {
      for (Index i = top; i < std::min(j + 1, top + gram_band_rows); ++i) add(i, j, row(i)[j]);
    }
  }
}

}  // namespace steepest
