// The search for rows that hold NaN or infinity.
#include "passes/scan/scan.hpp"

#include "tiles/loader.hpp"
#include "tiles/sweep.hpp"

namespace steepest {

bool scan(Context& context, const View& X, Sought sought, std::uint8_t* flags) {
  const Kernels& kernels = *context.kernels;
  const Tiling tiling = tiling_for(X, natural_orientation(kernels, X), AccessPattern::once);
  Sweep sweep(context, X.rows, tiling.rows, row_work(X), 0);
  auto loaders = per_thread<Loader>(sweep, kernels, X, tiling);
  auto scratch = per_thread<Buffer>(sweep, tiling.rows);
  const Prefetcher prefetcher(X, tiling);
  std::atomic<bool> found{false};
  sweep.run([&](const Tile& tile) {
    Loader& loader = loaders[tile.thread_id];
    double* const marks = scratch[tile.thread_id].data();
    const PrefetchCursor ahead = prefetcher.after(tile.begin);
    const bool in_tile = tiling.orientation == Orientation::rows
                             ? kernels.of<ScanKernels>().scan_rows(
                                   loader.rows(tile.begin, tile.rows), sought, marks, ahead)
                             : kernels.of<ScanKernels>().scan_columns(
                                   loader.columns(tile.begin, tile.rows), sought, marks, ahead);
    if (!in_tile) return;
    if (!found) found = true;  // reading first keeps the cache line shared
    if (!flags) return;
    std::transform(marks, marks + tile.rows, flags + tile.begin,
                   [](double mark) { return std::isnan(mark); });
  });
  return found;
}

}  // namespace steepest
