#include "passes/effects/effects.hpp"

#include <numeric>

#include "passes/effects/in_order.hpp"
#include "passes/scores/cluster_sums.hpp"
#include "tiles/loader.hpp"
#include "tiles/sweep.hpp"

namespace steepest {
namespace {

const LevelKernels& level_kernels(const Context& context, Index width) {
  return context.kernels->of<EffectsKernels>().by_width[width - 1];
}

// Where there is no room for two tables, the threads share out the levels instead.
constexpr TableLimits level_tables{INT64_MAX, 2};

// The levels of a category in ranges, each with one thread, which takes their rows in order.
// So the number of ranges changes no bit.
class LevelRanges {
 public:
  LevelRanges(Context& context, Index rows, Levels levels, Index most_ranges)
      : context_(context), rows_(rows), levels_(levels) {
    const Index useful = rows * tuning::scattered_work / tuning::work_per_thread;
    count = std::clamp<Index>(std::min({useful, most_ranges, levels.count}), 1, context.threads);
  }

  Index first_level(Index range) const { return levels_.count * range / count; }

  // Calls visit(range, its first level, the level after its last).
  template <class Visit>
  void each(Index work, Visit visit) const {
    Sweep(context_, count, 1, work / count + 1, 0).run([&](const Tile& tile) {
      visit(tile.begin, first_level(tile.begin), first_level(tile.begin + 1));
    });
  }

  // Calls visit(row, its level). Ctrl-C is heeded between runs of the rows.
  template <class Visit>
  void each_row(Visit visit) const {
    for (Index start = 0; start < rows_; start += tuning::work_between_clocks) {
      const Index stop = std::min(rows_, start + tuning::work_between_clocks);
      each((stop - start) * tuning::scattered_work, [&](Index, Index first, Index end) {
        const std::int32_t* const codes = levels_.codes;
        for (Index begin = start; begin < stop; begin += tuning::sifted_rows) {
          Index kept[tuning::sifted_rows], found = 0;
          for (Index i = begin; i < std::min(stop, begin + tuning::sifted_rows); ++i) {
            kept[found] = i;
            found += std::uint64_t(codes[i] - first) < std::uint64_t(end - first);
          }
          for (Index at = 0; at < found; ++at) visit(kept[at], Index{codes[kept[at]]});
        }
      });
    }
  }

  Index count;

 private:
  Context& context_;
  Index rows_;
  Levels levels_;
};

// Each range's entries begin at `begins`, and `starts` has where each of its rows ends.
void close_gaps(const LevelRanges& ranges, const std::vector<Index>& begins, const Crosstab& out) {
  out.starts[0] = 0;
  for (Index range = 1; range < ranges.count; ++range) {
    const Index first = ranges.first_level(range), end = ranges.first_level(range + 1);
    const Index from = begins[range], to = out.starts[first], last = out.starts[end];
    if (from == to) continue;
    std::copy(out.weights + from, out.weights + last, out.weights + to);
    std::copy(out.columns + from, out.columns + last, out.columns + to);
    for (Index i = first; i < end; ++i) out.starts[i + 1] -= std::int32_t(from - to);
  }
}

// For a table with no more cells than there is room for entries. They are summed in place.
void crosstab_by_cells(Context& context, Index rows, const std::int32_t* row_codes,
                       const std::vector<Levels>& others, const double* weights,
                       const Crosstab& out) {
  const LevelRanges ranges(context, rows, {row_codes, out.rows}, out.rows);
  const Index cols = out.cols;
  ranges.each(out.rows * cols, [&](Index, Index first, Index end) {
    std::fill(out.weights + first * cols, out.weights + end * cols, 0.0);
  });
  double* cells = out.weights;
  for (const auto [codes, count] : others) {
    ranges.each_row([=, codes = codes](Index i, Index level) {
      cells[level * cols + codes[i]] += weights ? weights[i] : 1;
    });
    cells += count;
  }
  std::vector<Index> begins(ranges.count);
  ranges.each(out.rows * cols, [&](Index range, Index first, Index end) {
    Index size = begins[range] = first * cols;
    for (Index i = first; i < end; ++i) {
      for (std::int32_t j = 0; j < cols; ++j) {
        const double weight = out.weights[i * cols + j];
        out.columns[size] = j;
        out.weights[size] = weight;
        size += weight > 0;
      }
      out.starts[i + 1] = std::int32_t(size);
    }
  });
  close_gaps(ranges, begins, out);
}

// A counting sort of the rows of positive weight, which writes so many copies of each weight.
void sort_by_level(const LevelRanges& ranges, const std::vector<Levels>& others,
                   const double* weights, Index copies, const Crosstab& out, std::int32_t* starts) {
  const Index ways = Index(others.size());
  const auto counts = [weights](Index i) { return !weights || weights[i] > 0; };
  std::int32_t* const next = starts + 1;  // each level's next place, and at last its end
  std::fill_n(starts, out.rows + 1, 0);
  ranges.each_row([&](Index i, Index level) { next[level] += counts(i); });
  std::exclusive_scan(next, next + out.rows, next, 0);
  ranges.each_row([&](Index i, Index level) {
    if (!counts(i)) return;
    const Index place = next[level]++;
    if (weights) std::fill_n(out.weights + place * copies, copies, weights[i]);
    Index k = ways * place, start = 0;
    for (const auto [codes, count] : others) {
      out.columns[k++] = std::int32_t(start + codes[i]);
      start += count;
    }
  });
}

// Calls visit(the table's first row, the row after its last, sums), and adds up those sums.
template <class Visit>
void sum_over_levels(Context& context, const Crosstab& table, Index ways, Index width, double* out,
                     Visit visit) {
  const Index size = out ? table.cols * width : 0;
  const Index entries = ways * table.starts[table.rows] / table.rows + 1;
  Sweep sweep(context, table.rows, tuning::eliminated_levels,
              entries * (tuning::level_work_per_number * width + tuning::level_work_per_category),
              size);
  std::fill_n(out, size, 0.0);
  sweep.run(
      [&](const Tile& tile) {
        visit(tile.begin, tile.begin + tile.rows, out ? tile.sums : nullptr);
      },
      [&](const double* sums) {
        for (Index k = 0; k < size; ++k) out[k] += sums[k];
      });
}

}  // namespace

void level_sums(Context& context, const View& X, const View& Y, const double* weights,
                const double* shift, const std::vector<Levels>& categories, const double* effects,
                double* out) {
  if (X.rows == 0) return;
  const Index width = X.cols + Y.cols;
  const LevelKernels& kernels = level_kernels(context, width);
  std::vector<Clustering> ways;
  for (const auto [codes, count] : categories) {
    ways.push_back({codes, count, out});
    out += count * width;
  }
  const Tiling tiling{Orientation::columns, tuning::effect_tile_rows};
  const Index row_work =
      tuning::level_work_per_number * width + tuning::level_work_per_category * Index(ways.size());
  ClusterSums levels(context, ways, X.rows, tiling.rows, width, row_work, kernels.add,
                     level_tables);
  const Index round_rows = levels.round_rows();
  Sweep sweep(context, round_rows, tiling.rows, row_work, width + levels.block_sums(),
              ceil_div(X.rows, round_rows));
  levels.make_room(sweep.threads());
  auto x_loaders = per_thread<Loader>(sweep, *context.kernels, X, tiling);
  auto y_loaders = per_thread<Loader>(sweep, *context.kernels, Y, tiling);

  Index round_begin = 0;
  const auto visit = [&](Tile tile) {
    double* const values = levels.scores_of(tile);
    const Index begin = tile.begin += round_begin;
    const Index rows = tile.rows = std::min(tile.rows, X.rows - begin);
    if (rows <= 0) return;
    const ColumnTile x = x_loaders[tile.thread_id].columns(begin, rows);
    const ColumnTile y = y_loaders[tile.thread_id].columns(begin, rows);
    const double* columns[tuning::effect_columns];
    for (Index j = 0; j < X.cols; ++j) columns[j] = doubles(x, j);
    for (Index j = 0; j < Y.cols; ++j) columns[X.cols + j] = doubles(y, j);
    kernels.shifted_rows(columns, shift, rows, values);
    if (const double* effect = effects) {
      for (const auto [codes, count] : categories) {
        kernels.subtract(effect, codes + begin, rows, values);
        effect += count * width;
      }
    }
    kernels.weigh(weights ? weights + begin : nullptr, rows, values, tile.sums);
    levels.add(tile, values, tile.sums + width);
  };
  for (; round_begin < X.rows; round_begin += round_rows) {
    sweep.run(visit, [&](const double* block) {
      for (Index j = 0; j < width; ++j) out[j] += block[j];
      levels.merge(block + width);
    });
    levels.finish_round(round_begin);
  }
}

void crosstab(Context& context, Index rows, const std::int32_t* row_codes,
              const std::vector<Levels>& others, const double* weights, const Crosstab& out) {
  const Index ways = Index(others.size());
  if (out.rows * out.cols <= rows * ways) {
    return crosstab_by_cells(context, rows, row_codes, others, weights, out);
  }
  // Each range will need a place for every column.
  const LevelRanges ranges(context, rows, {row_codes, out.rows}, rows / (2 * out.cols));
  std::vector<std::int32_t> starts(out.rows + 1);
  sort_by_level(ranges, others, weights, ways, out, starts.data());

  // Entries of one pair are added up, in place.
  std::vector<std::int32_t> all_places(ranges.count * out.cols, -1);
  std::vector<Index> begins(ranges.count);
  ranges.each(rows * ways * tuning::scattered_work, [&](Index range, Index first, Index end) {
    std::int32_t* const places = all_places.data() + range * out.cols;
    Index k = begins[range] = ways * starts[first];
    auto size = std::int32_t(k);
    for (Index i = first; i < end; ++i) {
      const std::int32_t start = size;
      for (const Index last = ways * starts[i + 1]; k < last; ++k) {
        const std::int32_t column = out.columns[k];
        const double weight = weights ? out.weights[k] : 1;
        if (places[column] >= start) {
          out.weights[places[column]] += weight;
        } else {
          out.columns[size] = column;
          out.weights[size] = weight;
          places[column] = size++;
        }
      }
      out.starts[i + 1] = size;
    }
  });
  close_gaps(ranges, begins, out);
}

void sort_rows(Context& context, Index rows, const std::int32_t* row_codes,
               const std::vector<Levels>& others, const double* weights, const Crosstab& out) {
  const LevelRanges ranges(context, rows, {row_codes, out.rows}, out.rows);
  sort_by_level(ranges, others, weights, 1, out, out.starts);
}

void eliminate(Context& context, const Elimination& elimination, Index width, double* out) {
  const auto kernel = level_kernels(context, width).eliminate;
  sum_over_levels(
      context, elimination.table, 1, width, out,
      [&](Index begin, Index end, double* sums) { kernel(elimination, begin, end, sums); });
}

void eliminate_sorted(Context& context, const Elimination& elimination, Index ways, Index width,
                      double* out) {
  const auto kernel = level_kernels(context, width).eliminate_sorted;
  sum_over_levels(
      context, elimination.table, ways, width, out,
      [&](Index begin, Index end, double* sums) { kernel(elimination, ways, begin, end, sums); });
}

}  // namespace steepest
