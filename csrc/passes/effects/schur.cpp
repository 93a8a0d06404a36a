// Forming the Schur complement of the largest category.
#include <new>
#include <numeric>
#include <utility>

#include "passes/effects/effects.hpp"
#include "passes/effects/in_order.hpp"
#include "tiles/sweep.hpp"

namespace steepest {
namespace {

// The rows of the Schur complement that a thread forms at a time.
constexpr Index shared_levels = 4;

// Where the entries of each column of a table lie.
struct ColumnIndex {
  struct Place {
    std::int32_t row, entry;
  };

  ColumnIndex(Context& context, const Crosstab& table)
      : starts(table.cols + 2), places(table.starts[table.rows]) {
    in_order(context, Index(places.size()), [&](Index k) { ++starts[table.columns[k] + 2]; });
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    in_order(context, table.rows, [&](Index i) {
      for (std::int32_t k = table.starts[i], end = table.starts[i + 1]; k < end; ++k) {
        places[starts[table.columns[k] + 1]++] = {std::int32_t(i), k};
      }
    });
  }

  std::vector<std::int32_t> starts;
  std::vector<Place> places;
};

// Sums one sparse row at a time. Every term is positive.
struct RowSum {
  explicit RowSum(Index cols) : sums(cols), touched(cols + 1) {}

  void add(const Crosstab& table, Index begin, Index end, double factor) {
    Index count = size;
    for (Index k = begin; k < end; ++k) {
      const std::int32_t column = table.columns[k];
      const double before = sums[column], after = before + factor * table.weights[k];
      if (before == 0 && after != 0) touched[count++] = column;
      sums[column] = after;
    }
    size = count;
  }
  void move_to(GrowingRows& out) {
    for (Index k = 0; k < size; ++k) out.add(touched[k], std::exchange(sums[touched[k]], 0));
    out.end_row();
    size = 0;
  }

  std::vector<double> sums;
  std::vector<std::int32_t> touched;
  Index size = 0;
};

}  // namespace

bool shared_weights(Context& context, const Crosstab& table, const double* totals,
                    Index most_entries, GrowingRows& out) {
  const ColumnIndex index(context, table);
  const Index entries = Index(index.places.size()), tile_rows = shared_levels;
  const Index row_work = (entries / table.cols + 1) * (entries / table.rows + 1);
  Sweep sweep(context, table.cols, tile_rows, tuning::scattered_work * row_work, 0);
  auto sums = per_thread<RowSum>(sweep, table.cols);
  std::vector<GrowingRows> tiles(ceil_div(table.cols, tile_rows));
  std::atomic<Index> found{0};
  sweep.run([&](const Tile& tile) {
    RowSum& sum = sums[tile.thread_id];
    for (Index j = tile.begin; j < tile.begin + tile.rows && found <= most_entries; ++j) {
      for (Index p = index.starts[j]; p < index.starts[j + 1]; ++p) {
        const std::int32_t ahead = index.places[std::min(p + 8, entries - 1)].entry;
        __builtin_prefetch(table.columns + ahead);
        __builtin_prefetch(table.weights + ahead);
        const auto [i, k] = index.places[p];
        const double share = table.weights[k] / totals[i];
        sum.add(table, k, k + 1, share / 2);
        sum.add(table, k + 1, table.starts[i + 1], share);
      }
      found += sum.size;
      try {
        sum.move_to(tiles[tile.begin / tile_rows]);
      } catch (const std::bad_alloc&) {
        found += most_entries + 1;
      }
    }
  });
  if (found > most_entries) return false;
  for (GrowingRows& tile : tiles) {
    const std::int32_t start = out.starts.back();
    for (std::size_t j = 1; j < tile.starts.size(); ++j)
      out.starts.push_back(start + tile.starts[j]);
    out.columns.insert(out.columns.end(), tile.columns.begin(), tile.columns.end());
    out.values.insert(out.values.end(), tile.values.begin(), tile.values.end());
    tile = {};
  }
  return true;
}

}  // namespace steepest
