// The gradient in two-double arithmetic, for every target in one read of X.
#include "passes/compensated/compensated.hpp"

#include <cmath>

#include "tiles/loader.hpp"
#include "tiles/prefetcher.hpp"
#include "tiles/sweep.hpp"
#include "tiles/two_double.hpp"

namespace steepest {

void compensated_gradient(Context& context, const View& X, const View& Y, const double* weights,
                          const double* high, const double* low, const double* centre,
                          double* out) {
  const Kernels& kernels = *context.kernels;
  const Index n = X.cols, targets = Y.cols, size = targets * (n + 2);
  const Tiling tiling = float64_columns(X);
  Sweep sweep(context, X.rows, tiling.rows, 3 * targets * row_work(X), 2 * size);
  auto x_loaders = per_thread<Loader>(sweep, kernels, X, tiling);
  auto y_loaders = per_thread<Loader>(sweep, kernels, Y, tiling);
  auto work = per_thread<Buffer>(sweep, 2 * tiling.rows);
  const Prefetcher prefetcher(X, tiling);
  std::vector<TwoDouble<double>> totals(size);
  sweep.run(
      [&](const Tile& tile) {
        const ColumnTile x = x_loaders[tile.thread_id].columns(tile.begin, tile.rows);
        const ColumnTile y = y_loaders[tile.thread_id].columns(tile.begin, tile.rows);
        for (Index t = 0; t < targets; ++t) {
          kernels.of<CompensatedKernels>().compensated_gradient(
              x, {high + t * (n + 1), low + t * (n + 1)}, doubles(y, t),
              weights ? weights + tile.begin : nullptr, tile.sums + 2 * t * (n + 2),
              work[tile.thread_id].data(),
              t == 0 ? prefetcher.after(tile.begin) : PrefetchCursor{});
        }
      },
      [&](const double* sums) {
        for (Index k = 0; k < size; ++k) totals[k].add({sums[2 * k], sums[2 * k + 1]});
      });
  // Centre before rounding: sum(r (x - c)) = sum(r x) - c sum(r) cancels when c is large.
  for (Index first = 0; first < size; first += n + 2) {
    const TwoDouble<double> r = totals[first + n];
    for (Index j = 0; j < n; ++j) {
      const double product = -centre[j] * r.high;
      totals[first + j].add({product, std::fma(-centre[j], r.high, -product) - centre[j] * r.low});
    }
  }
  for (Index k = 0; k < size; ++k) out[k] = totals[k].value();
  if (!all_finite(out, size) && can_mute(X, weights)) {
    compensated_gradient(context, muted(X, weights), muted(Y, weights), weights, high, low, centre,
                         out);
  }
}

}  // namespace steepest
