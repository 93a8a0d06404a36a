#include "passes/effects/effects.hpp"

#include <numeric>

#include "passes/effects/in_order.hpp"
#include "tiles/loader.hpp"
#include "tiles/sweep.hpp"

namespace steepest {
namespace {

const LevelKernels& level_kernels(const Context& context, Index width) {
  return context.kernels->of<EffectsKernels>().by_width[width - 1];
}

// For a table with no more cells than there is room for entries. They are summed in place.
void crosstab_by_cells(Context& context, Index rows, const std::int32_t* row_codes,
                       const std::vector<Levels>& others, const double* weights,
                       const Crosstab& out) {
  std::fill_n(out.weights, out.rows * out.cols, 0.0);
  double* cells = out.weights;
  for (const auto [codes, count] : others) {
    in_order(context, rows, [=, codes = codes](Index i) {
      cells[row_codes[i] * out.cols + codes[i]] += weights ? weights[i] : 1;
    });
    cells += count;
  }
  std::int32_t size = out.starts[0] = 0;
  in_order(context, out.rows, [&](Index i) {
    std::int32_t end = size;
    for (std::int32_t j = 0; j < out.cols; ++j) {
      const double weight = out.weights[i * out.cols + j];
      out.columns[end] = j;
      out.weights[end] = weight;
      end += weight > 0;
    }
    out.starts[i + 1] = size = end;
  });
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
  // A number is fetched from its level's place, and then added there.
  const Index row_work = 2 * tuning::scattered_work * width;
  Sweep sweep(context, X.rows, tiling.rows, row_work, size);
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
              const std::vector<Levels>& others, const double* weights, const Crosstab& out) {
  const Index ways = Index(others.size());
  if (out.rows * out.cols <= rows * ways) {
    return crosstab_by_cells(context, rows, row_codes, others, weights, out);
  }
  // A counting sort by the row's level.
  const auto counts = [weights](Index i) { return !weights || weights[i] > 0; };
  std::vector<std::int32_t> ends(out.rows + 1);
  in_order(context, rows, [&](Index i) { ends[row_codes[i] + 1] += counts(i); });
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  in_order(context, rows, [&](Index i) {
    if (!counts(i)) return;
    Index k = ways * ends[row_codes[i]]++, start = 0;
    for (const auto [codes, count] : others) {
      if (weights) out.weights[k] = weights[i];
      out.columns[k++] = std::int32_t(start + codes[i]);
      start += count;
    }
  });

  // Entries of one pair are added up, in place.
  std::vector<std::int32_t> places(out.cols, -1);
  out.starts[0] = 0;
  in_order(context, out.rows, [&](Index i) {
    const std::int32_t start = out.starts[i];
    std::int32_t size = start;
    for (Index k = i ? ways * ends[i - 1] : 0, end = ways * ends[i]; k < end; ++k) {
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
