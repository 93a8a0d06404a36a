#include "passes/effects/effects.hpp"

#include <numeric>

#include "tiles/loader.hpp"
#include "tiles/sweep.hpp"

namespace steepest {
namespace {

const LevelKernels& level_kernels(const Context& context, Index width) {
  return context.kernels->of<EffectsKernels>().by_width[width - 1];
}

// Calls visit(i) in order on the calling thread, and heeds Ctrl-C.
template <class Visit>
void in_order(Context& context, Index count, Visit visit) {
  for (Index begin = 0; begin < count; begin += tuning::work_between_clocks) {
    const Index end = std::min(count, begin + tuning::work_between_clocks);
    for (Index i = begin; i < end; ++i) visit(i);
    if (!may_go_on(context, double(end) / double(count))) throw Interrupted();
  }
}

// Union-find with path halving. A set's root is its least member.
std::int32_t root(std::int32_t* parents, std::int32_t i) {
  while (parents[i] != parents[parents[i]]) i = parents[i] = parents[parents[i]];
  return parents[i];
}

void label_columns(Context& context, const Crosstab& table, std::int32_t* labels) {
  std::iota(labels, labels + table.cols, 0);
  Index sets = table.cols;
  in_order(context, table.rows, [&](Index i) {
    for (Index k = table.starts[i] + 1; sets > 1 && k < table.starts[i + 1]; ++k) {
      const std::int32_t a = root(labels, table.columns[k - 1]), b = root(labels, table.columns[k]);
      labels[std::max(a, b)] = std::min(a, b);
      sets -= a != b;
    }
  });
  for (Index j = 0; j < table.cols; ++j) labels[j] = labels[labels[j]];
}

}  // namespace

void level_sums(Context& context, const View& X, const View& Y, const double* weights,
                const double* shift, const std::vector<Levels>& categories, const double* effects,
                double* out) {
  const Index width = X.cols + Y.cols;
  const LevelKernels& kernels = level_kernels(context, width);
  Index size = width;
  for (const Levels& levels : categories) size += levels.count * width;
  const Tiling tiling{Orientation::columns, tuning::effect_tile_rows};
  Sweep sweep(context, X.rows, tiling.rows, tuning::scattered_work * width, size);
  auto x_loaders = per_thread<Loader>(sweep, *context.kernels, X, tiling);
  auto y_loaders = per_thread<Loader>(sweep, *context.kernels, Y, tiling);
  std::fill_n(out, size, 0.0);
  sweep.run(
      [&](const Tile& tile) {
        const ColumnTile x = x_loaders[tile.thread_id].columns(tile.begin, tile.rows);
        const ColumnTile y = y_loaders[tile.thread_id].columns(tile.begin, tile.rows);
        const double* columns[tuning::effect_columns];
        for (Index j = 0; j < X.cols; ++j) columns[j] = doubles(x, j);
        for (Index j = 0; j < Y.cols; ++j) columns[X.cols + j] = doubles(y, j);
        double values[tuning::effect_tile_rows * tuning::effect_columns];
        kernels.shifted_rows(columns, shift, tile.rows, values);
        if (const double* effect = effects) {
          for (const Levels& levels : categories) {
            kernels.subtract(effect, levels.codes + tile.begin, tile.rows, values);
            effect += levels.count * width;
          }
        }
        kernels.weigh(weights ? weights + tile.begin : nullptr, tile.rows, values,
                      tile.sums + size - width);
        double* sums = tile.sums;
        for (const Levels& levels : categories) {
          kernels.add(values, levels.codes + tile.begin, tile.rows, sums);
          sums += levels.count * width;
        }
      },
      [&](const double* sums) {
        for (Index k = 0; k < size; ++k) out[k] += sums[k];
      });
}

void crosstab(Context& context, Index rows, const std::int32_t* row_codes,
              const std::int32_t* column_codes, const double* weights, const Crosstab& out,
              std::int32_t* labels) {
  // A counting sort by the row's level.
  const auto counts = [weights](Index i) { return !weights || weights[i] > 0; };
  std::vector<std::int32_t> ends(out.rows + 1);
  in_order(context, rows, [&](Index i) { ends[row_codes[i] + 1] += counts(i); });
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  in_order(context, rows, [&](Index i) {
    if (!counts(i)) return;
    const Index k = ends[row_codes[i]]++;
    out.columns[k] = column_codes[i];
    if (weights) out.weights[k] = weights[i];
  });

  // Entries of one pair are added up, in place.
  std::vector<std::int32_t> places(out.cols, -1);
  std::int32_t size = out.starts[0] = 0;
  in_order(context, out.rows, [&](Index i) {
    const std::int32_t start = size;
    for (Index k = i ? ends[i - 1] : 0, end = ends[i]; k < end; ++k) {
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
  });
  label_columns(context, out, labels);
}

void eliminate(Context& context, const Elimination& elimination, Index width, double* out) {
  const LevelKernels& kernels = level_kernels(context, width);
  const Crosstab& table = elimination.table;
  const Index size = out ? table.cols * width : 0;
  const Index entries = table.starts[table.rows] / table.rows + 1;
  Sweep sweep(context, table.rows, tuning::eliminated_levels,
              tuning::scattered_work * entries * width, size);
  std::fill_n(out, size, 0.0);
  sweep.run(
      [&](const Tile& tile) {
        kernels.eliminate(elimination, tile.begin, tile.begin + tile.rows,
                          out ? tile.sums : nullptr);
      },
      [&](const double* sums) {
        for (Index k = 0; k < size; ++k) out[k] += sums[k];
      });
}

}  // namespace steepest
