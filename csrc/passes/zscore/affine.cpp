// Scaling, and the plain copy that writes a view out:
// out = (X - shift) / divisor * factor + offset.
#include "passes/zscore/zscore.hpp"
#include "tiles/loader.hpp"
#include "tiles/prefetcher.hpp"
#include "tiles/sweep.hpp"

namespace steepest {

namespace {

// Columns to columns, in the order of memory. Going by rows, every thread would wait for every
// fresh page of the result, and would find it gone from the cache when it came back for the rest.
bool affine_by_runs(Context& context, const View& X, const Affine& map, const Part& out) {
  const Kernels& kernels = *context.kernels;
  const Index run = std::min<Index>(X.rows, tuning::affine_run_rows);
  const Index runs = ceil_div(X.rows, run);
  std::vector<Part> columns;
  for (const Part& part : X.parts) {
    for (Index j = 0; j < part.cols; ++j) {
      columns.push_back({part.data + j * part.col_step, 1, part.row_step, 0, part.type});
    }
  }
  Sweep sweep(context, X.cols * runs, 1, 2 * run, 0);
  auto scratch = per_thread<Buffer>(sweep, run);
  std::atomic<bool> finite{true};
  sweep.run([&](const Tile& tile) {
    const Index j = tile.begin / runs, begin = tile.begin % runs * run;
    const Index rows = std::min(run, X.rows - begin);
    const Part& column = columns[j];
    const void* source = column.data + begin * column.row_step;
    const bool is_float32 = columns_readable_in_place(column, true);
    if (!is_float32 && !columns_readable_in_place(column, false)) {
      double* const widened = scratch[tile.thread_id].data();
      kernels.widen(static_cast<const char*>(source), column.type, 1, 0, rows, column.row_step,
                    widened, 0);
      source = widened;
    }
    const auto at = [j](const double* values) { return values ? values + j : nullptr; };
    char* const to = const_cast<char*>(out.data) + begin * out.row_step + j * out.col_step;
    if (!kernels.of<AffineKernels>().affine_columns(
            {&source, rows, 1, is_float32},
            {at(map.shift), at(map.divisor), at(map.factor), at(map.offset)}, to, out.type, 0,
            {})) {
      finite = false;
    }
  });
  return finite;
}

// Points the map at `times` copies of its n parameters, and returns the memory that holds them.
Buffer repeat_parameters(Affine& map, Index n, Index times) {
  Buffer repeated(4 * times * n);
  double* next = repeated.data();
  for (const double** parameter : {&map.shift, &map.divisor, &map.factor, &map.offset}) {
    if (!*parameter) continue;
    for (Index k = 0; k < times; ++k) next = std::copy_n(*parameter, n, next);
    *parameter = next - times * n;
  }
  return repeated;
}

}  // namespace

bool affine(Context& context, const View& X, Affine map, const Part& out) {
  const Kernels& kernels = *context.kernels;
  const Index n = X.cols, item_size = out.type == Type::f32 ? 4 : 8;
  const bool by_rows = n > 1 && out.col_step == item_size;
  if (!by_rows && !stored_by_rows(X) && is_as_stored(X) && X.rows >= tuning::affine_run_rows) {
    return affine_by_runs(context, X, map, out);
  }
  const Orientation orientation = by_rows ? Orientation::rows : Orientation::columns;
  Tiling tiling = tiling_for(X, orientation, AccessPattern::in_order);
  if (by_rows && !stored_by_rows(X))
    tiling.rows = std::max<Index>(tiling.rows, tuning::affine_transposed_rows);

  // Short rows that lie end to end are mapped several at a time, as one row of whole vectors.
  const bool joined = by_rows && n < tuning::affine_short_row && out.row_step == n * item_size;
  const Index rows_joined = joined ? tuning::row_multiple : 1;
  const Buffer repeated = repeat_parameters(map, n, rows_joined);

  Sweep sweep(context, X.rows, tiling.rows, 2 * row_work(X), 0);
  auto loaders = per_thread<Loader>(sweep, kernels, X, tiling);
  const Prefetcher prefetcher(X, tiling);
  std::atomic<bool> finite{true};
  sweep.run([&](const Tile& tile) {
    Loader& loader = loaders[tile.thread_id];
    char* const to = const_cast<char*>(out.data) + tile.begin * out.row_step;
    const PrefetchCursor ahead = prefetcher.after(tile.begin);
    bool passed;
    if (by_rows) {
      const RowTile x = loader.rows(tile.begin, tile.rows);
      const Index k = x.stride == n && x.rows % rows_joined == 0 ? rows_joined : 1;
      passed = kernels.of<AffineKernels>().affine_rows(
          {x.data, x.rows / k, n * k, x.stride * k, x.is_float32}, map, to, out.type,
          out.row_step / item_size * k, ahead);
    } else {
      passed =
          kernels.of<AffineKernels>().affine_columns(loader.columns(tile.begin, tile.rows), map, to,
                                                     out.type, out.col_step / item_size, ahead);
    }
    if (!passed) finite = false;
  });
  return finite;
}

}  // namespace steepest
