// Forming the Schur complement of the largest category, and factoring it.
#include <cmath>
#include <functional>
#include <new>
#include <numeric>
#include <queue>
#include <utility>

#include "passes/effects/effects.hpp"
#include "passes/effects/in_order.hpp"
#include "tiles/sweep.hpp"

namespace steepest {
namespace {

// A row with more entries than so many roots of the size is in the border, as in AMD.
constexpr double border_roots = 10;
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

// What is left of a symmetric matrix as its rows are eliminated.
// The border is cut off from the other rows at the start.
class Remainder {
 public:
  struct Entry {
    std::int32_t column;
    double value;
  };

  Remainder(const Crosstab& S, double* diagonal)
      : rows(S.rows), diagonal_(diagonal), places_(S.rows, -1) {
    const double border_degree = border_roots * std::sqrt(double(S.rows));
    const auto in_border = [&](Index i) { return S.starts[i + 1] - S.starts[i] > border_degree; };
    for (Index i = 0; i < S.rows; ++i) {
      diagonal[i] = 0;
      rows[i].reserve(in_border(i) ? 0 : S.starts[i + 1] - S.starts[i]);
      for (Index k = S.starts[i]; k < S.starts[i + 1]; ++k) {
        const std::int32_t j = S.columns[k];
        if (j == i) diagonal[i] = S.weights[k];
        if (j != i && in_border(i) == in_border(j)) rows[i].push_back({j, S.weights[k]});
      }
    }
  }

  Index degree(Index i) const { return Index(rows[i].size()); }

  // Subtracts the outer product of the row over its pivot. Returns the work.
  Index eliminate(std::int32_t pivot) {
    const std::vector<Entry>& top = rows[pivot];
    const Index size = degree(pivot);
    for (Index k = 0; k < size; ++k) places_[top[k].column] = std::int32_t(k);
    met_by_.assign(size, -1);
    Index work = 0;
    for (const auto [i, value] : top) {
      const double factor = value / diagonal_[pivot];
      diagonal_[i] -= factor * value;
      std::vector<Entry>& row = rows[i];
      Index met = 1, gone = 0;
      met_by_[places_[i]] = i;
      for (Entry& entry : row) {
        if (const std::int32_t k = places_[entry.column]; k >= 0) {
          entry.value -= factor * top[k].value;
          met_by_[k] = i;
          ++met;
        } else if (entry.column == pivot) {
          gone = &entry - row.data();
        }
      }
      row[gone] = row.back();
      row.pop_back();
      for (Index k = 0; met < size && k < size; ++k) {
        if (met_by_[k] != i) row.push_back({top[k].column, -factor * top[k].value});
      }
      work += Index(row.size());
    }
    for (const Entry& entry : top) places_[entry.column] = -1;
    return work;
  }

  std::vector<std::vector<Entry>> rows;  // without the diagonal

 private:
  double* diagonal_;
  std::vector<std::int32_t> places_, met_by_;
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

void partial_factor(Context& context, const Crosstab& S, const double* floors, double most_work,
                    GrowingRows& out, std::int32_t* order, double* pivots) {
  Remainder remainder(S, pivots);
  Allowance allowance(context, most_work);
  // A row is queued again when its degree falls, and when it comes up with one that has risen.
  using Queued = std::pair<Index, std::int32_t>;
  std::priority_queue<Queued, std::vector<Queued>, std::greater<>> queue;
  std::vector<Index> queued(S.rows);
  const auto enqueue = [&](std::int32_t i) { queue.emplace(queued[i] = remainder.degree(i), i); };
  for (std::int32_t i = 0; i < S.rows; ++i) enqueue(i);

  bool stopped = false;
  for (Index done = 0; done < S.rows;) {
    const auto [priority, i] = queue.top();
    queue.pop();
    if (priority != queued[i]) continue;
    if (priority != remainder.degree(i)) {
      enqueue(i);
      continue;
    }
    auto& row = remainder.rows[i];
    const double degree = double(row.size()), left = double(S.rows - done);
    stopped |= degree * degree * (left - 2 * degree / 3) > allowance.left();
    stopped |= out.columns.size() + row.size() > INT32_MAX;
    pivots[i] = std::max(pivots[i], floors[i]);
    if (!stopped) {
      allowance.spend(remainder.eliminate(i));
      for (const auto [j, value] : row) {
        out.add(j, value / pivots[i]);
        if (remainder.degree(j) < queued[j]) enqueue(j);
      }
    }
    out.end_row();
    row = std::vector<Remainder::Entry>();
    queued[i] = -1;
    order[done++] = i;
  }
}

namespace {

template <int Width>
void solve_rows(const Crosstab& factor, const std::int32_t* order, const double* pivots,
                double* x) {
  double row[Width];
  for (Index i = 0; i < factor.rows; ++i) {
    std::copy_n(x + Index{order[i]} * Width, Width, row);
    for (Index k = factor.starts[i]; k < factor.starts[i + 1]; ++k) {
      double* const later = x + Index{factor.columns[k]} * Width;
      const double weight = factor.weights[k];
      for (int j = 0; j < Width; ++j) later[j] -= weight * row[j];
    }
  }
  for (Index i = factor.rows; i--;) {
    for (int j = 0; j < Width; ++j) row[j] = x[Index{order[i]} * Width + j] / pivots[order[i]];
    for (Index k = factor.starts[i]; k < factor.starts[i + 1]; ++k) {
      const double* const later = x + Index{factor.columns[k]} * Width;
      for (int j = 0; j < Width; ++j) row[j] -= factor.weights[k] * later[j];
    }
    std::copy_n(row, Width, x + Index{order[i]} * Width);
  }
}

}  // namespace

void solve_factored(const Crosstab& factor, const std::int32_t* order, const double* pivots,
                    Index width, double* x) {
  static constexpr decltype(&solve_rows<1>) by_width[tuning::effect_columns] = {
      solve_rows<1>, solve_rows<2>, solve_rows<3>, solve_rows<4>,
      solve_rows<5>, solve_rows<6>, solve_rows<7>, solve_rows<8>};
  by_width[width - 1](factor, order, pivots, x);
}

}  // namespace steepest
