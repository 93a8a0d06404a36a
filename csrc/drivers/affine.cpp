// Scaling, and the plain copy that writes a view out.
#include "drivers/loader.hpp"
#include "drivers/sweep.hpp"

namespace steepest {

bool affine(Context& context, const View& X, Affine map, const Part& out) {
  const Kernels& kernels = *context.kernels;
  const Index n = X.cols, item = out.type == Type::f32 ? 4 : 8;
  const bool by_rows = n > 1 && out.col_step == item;
  const Orientation orientation = by_rows ? Orientation::rows : Orientation::columns;
  Tiling tiling = tiling_for(X, orientation, Looks::once);
  if (by_rows && !stored_by_rows(X)) tiling.rows = std::max<Index>(tiling.rows, 64);  // transposed

  // Short rows that lie end to end are mapped eight at a time, as one row of whole vectors.
  const Index fold = by_rows && n < 128 && out.row_step == n * item ? 8 : 1;
  const Buffer repeated(4 * fold * n);
  double* next = repeated.data();
  for (const double** parameter : {&map.shift, &map.divisor, &map.factor, &map.offset}) {
    if (!*parameter) continue;
    for (Index k = 0; k < fold; ++k) next = std::copy_n(*parameter, n, next);
    *parameter = next - fold * n;
  }

  Sweep sweep(context, X.rows, tiling.rows, 2 * row_work(X), 0);
  auto loaders = per_seat<Loader>(sweep, kernels, X, tiling);
  const Prefetcher prefetcher(X, tiling);
  std::atomic<bool> finite{true};
  sweep.run([&](const Tile& tile) {
    Loader& loader = loaders[tile.seat];
    char* const to = const_cast<char*>(out.data) + tile.begin * out.row_step;
    const Lookahead ahead = prefetcher.after(tile.begin);
    bool passed;
    if (by_rows) {
      const RowTile x = loader.rows(tile.begin, tile.rows);
      const Index k = x.stride == n && x.rows % fold == 0 ? fold : 1;
      passed = kernels.affine_rows({x.data, x.rows / k, n * k, x.stride * k, x.single}, map, to,
                                   out.type, out.row_step / item * k, ahead);
    } else {
      passed = kernels.affine_columns(loader.columns(tile.begin, tile.rows), map, to, out.type,
                                      out.col_step / item, ahead);
    }
    if (!passed) finite = false;
  });
  return finite;
}

}  // namespace steepest
