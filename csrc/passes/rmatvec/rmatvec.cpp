// The transposed product (X - shift)'v.
#include "passes/rmatvec/rmatvec.hpp"

#include "tiles/loader.hpp"
#include "tiles/prefetcher.hpp"
#include "tiles/sweep.hpp"

namespace steepest {

void rmatvec(Context& context, const View& X, const View& v, const double* shift, double* out) {
  const Kernels& kernels = *context.kernels;
  const Tiling tiling = tiling_for(X, natural_orientation(kernels, X), AccessPattern::strips_once);
  Sweep sweep(context, X.rows, tiling.rows, row_work(X), X.cols);
  auto x_loaders = per_thread<Loader>(sweep, kernels, X, tiling);
  auto v_loaders = per_thread<Loader>(sweep, kernels, v, Tiling{Orientation::columns, tiling.rows});
  const Prefetcher prefetcher(X, tiling);
  std::fill_n(out, X.cols, 0.0);
  sweep.run(
      [&](const Tile& tile) {
        Loader& x = x_loaders[tile.thread_id];
        const double* const factors = v_loaders[tile.thread_id].first_column(tile.begin, tile.rows);
        const PrefetchCursor ahead = prefetcher.after(tile.begin);
        if (tiling.orientation == Orientation::rows) {
          kernels.of<RmatvecKernels>().rmatvec_rows(x.rows(tile.begin, tile.rows), shift, factors,
                                                    tile.sums, ahead);
        } else {
          kernels.of<RmatvecKernels>().rmatvec_columns(x.columns(tile.begin, tile.rows), shift,
                                                       factors, tile.sums, ahead);
        }
      },
      [&](const double* sums) {
        for (Index j = 0; j < X.cols; ++j) out[j] += sums[j];
      });
}

}  // namespace steepest
