#include "passes/leverage/leverage.hpp"

#include "passes/leverage/whitening.hpp"
#include "tiles/prefetcher.hpp"

namespace steepest {
namespace {

// Fits and targets go a panel at a time, so that a thread's memory does not grow with their
// product.
struct Workspace {
  Workspace(const Kernels& kernels, Index rows, const RidgePath& path)
      : squared_scores(kernels, rows, path.scores),
        inflation(kernels, rows, path.fits),
        fitted(kernels, rows, map_panel_outputs),
        residuals(rows) {}
  StripBuffer squared_scores, inflation, fitted;
  Buffer residuals;
};

}  // namespace

void leave_one_out(Context& context, const View& X, const View& Y, const double* weights,
                   const RidgePath& path, double* sums, double* out, const Index* places) {
  const Kernels& kernels = *context.kernels;
  const Index n = X.cols, targets = Y.cols, outputs = path.fits * targets;
  const LinearMap to_scores(kernels, path.whitening, path.scores, n);
  const LinearMap to_leverages(kernels, path.shrink, path.fits, path.scores);
  const LinearMap to_fitted(kernels, path.slopes, outputs, n);

  const Tiling tiling = CentredTiles::tiling(kernels, X, n + targets + path.scores + path.fits);
  const Index products = (path.scores + outputs) * n + path.fits * path.scores;
  const Index work = row_work(X) + outputs + products / tuning::products_per_work;
  Sweep sweep(context, X.rows, tiling.rows, work, outputs);
  auto tiles =
      per_thread<CentredTiles>(sweep, kernels, X, Y, weights, path.shift, path.offset, tiling);
  auto workspaces = per_thread<Workspace>(sweep, kernels, tiling.rows, path);
  const Prefetcher prefetcher(X, tiling);

  const auto visit = [&](const Tile& tile) {
    const Index rows = tile.rows;
    CentredTiles& centred = tiles[tile.thread_id];
    auto& [squared_scores, inflation, fitted, residuals] = workspaces[tile.thread_id];
    PrefetchCursor ahead = prefetcher.after(tile.begin);
    centred.load(tile);
    to_scores.apply(centred.x(), squared_scores, true, ahead);
    to_leverages.apply(squared_scores.all(rows), inflation, false, ahead);
    kernels.of<LeverageKernels>().inflation(inflation.all(rows), path.base_leverage,
                                            centred.weights());
    for (Index j = 0; j < outputs; ++j) {
      const Index fit = j / targets, target = j % targets, in_panel = j % map_panel_outputs;
      if (in_panel == 0) to_fitted.apply_panel(j, centred.x(), fitted.all(rows), false, ahead);
      tile.sums[j] += kernels.of<LeverageKernels>().inflated_residuals(
          centred.y(target), fitted.columns(rows, in_panel, 1), inflation.columns(rows, fit, 1),
          centred.weights(), residuals.data());
      if (!out) continue;
      const double* const from = residuals.data();
      double* const to = out + (places[fit] * X.rows + tile.begin) * targets + target;
      for (Index i = 0; i < rows; ++i) to[i * targets] = from[i];
    }
  };
  std::fill_n(sums, outputs, 0.0);
  sweep.run(visit, [&](const double* block) {
    for (Index j = 0; j < outputs; ++j) sums[j] += block[j];
  });
}

}  // namespace steepest
