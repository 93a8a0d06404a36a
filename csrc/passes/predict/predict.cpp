// (X - shift) w + b, for one target or several.
#include "passes/predict/predict.hpp"

#include "passes/predict/bands.hpp"
#include "passes/predict/many_targets.hpp"
#include "tiles/loader.hpp"
#include "tiles/prefetcher.hpp"
#include "tiles/sweep.hpp"

namespace steepest {

bool predict(Context& context, const View& X, const double* w, const double* b, Index targets,
             double* out, const double* shift) {
  if (targets >= tuning::min_product_targets && X.cols && X.rows) {
    return ManyTargets(context, X, targets, shift).predict(w, b, out);
  }
  const Kernels& kernels = *context.kernels;
  const Orientation orientation = natural_orientation(kernels, X);
  const bool by_rows = orientation == Orientation::rows;
  if (targets == 1 && !by_rows && Bands::suit(kernels, X)) {
    Bands bands(context, X, tuning::streamed_band_rows);
    bands.each([&](Band band) { bands.predict(band, {w, *b, shift}, out + band.begin); });
    return all_finite(out, X.rows);
  }
  const Tiling tiling =
      tiling_for(X, orientation, targets == 1 ? AccessPattern::strips_once : AccessPattern::twice);
  Sweep sweep(context, X.rows, tiling.rows, targets * row_work(X), 0);
  auto loaders = per_thread<Loader>(sweep, kernels, X, tiling);
  auto scratch = per_thread<Buffer>(sweep, targets == 1 ? 0 : tiling.rows);
  const Prefetcher prefetcher(X, tiling);
  std::atomic<bool> finite{true};
  sweep.run([&](const Tile& tile) {
    Loader& loader = loaders[tile.thread_id];
    const RowTile row_tile = by_rows ? loader.rows(tile.begin, tile.rows) : RowTile{};
    const ColumnTile column_tile = by_rows ? ColumnTile{} : loader.columns(tile.begin, tile.rows);
    double* const first = out + tile.begin * targets;
    double* const to = targets == 1 ? first : scratch[tile.thread_id].data();
    for (Index t = 0; t < targets; ++t) {
      const Linear f{w + t * X.cols, b[t], shift};
      const PrefetchCursor ahead = t == 0 ? prefetcher.after(tile.begin) : PrefetchCursor{};
      const bool passed =
          by_rows ? kernels.of<PredictKernels>().predict_rows(row_tile, f, to, ahead)
                  : kernels.of<PredictKernels>().predict_columns(column_tile, f, to, ahead);
      if (!passed) finite = false;
      for (Index i = 0; targets > 1 && i < tile.rows; ++i) first[i * targets + t] = to[i];
    }
  });
  return finite;
}

}  // namespace steepest
