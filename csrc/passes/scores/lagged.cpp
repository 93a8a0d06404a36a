#include "passes/scores/packed_rows.hpp"
#include "passes/scores/scores.hpp"

namespace steepest {
namespace {

constexpr Index lagged_tile_rows = 256;

}  // namespace

void lagged_products(Context& context, const SparseView& S, const double* factors,
                     const double* scores, Index width, const Index* places, Index window,
                     Index first, Index end, double* smoothed, double* out) {
  if (first >= end) return;
  SparseCheck check(S);
  PackedRows packed(*context.kernels, S, S.rows, &check);
  const RowEntries s = packed.load(0, S.rows);
  check.throw_if_malformed();
  const Index n = S.cols, entries = entries_per_row(S), reach = std::min(window, S.rows);
  const double step = 1 / double(window);
  const auto bartlett = [=](Index i, Index j) {
    return double(window - std::abs(places[i] - places[j])) * step;
  };

  Sweep smoothing(context, end - first, lagged_tile_rows, reach * width, 0);
  smoothing.run([&](const Tile& tile) {
    for (Index i = first + tile.begin; i < first + tile.begin + tile.rows; ++i) {
      double* __restrict const to = smoothed + (i - first) * width;
      std::fill_n(to, width, 0.0);
      Index j = i;
      while (j > 0 && places[i] - places[j - 1] < window) --j;
      for (; j < S.rows && places[j] - places[i] < window; ++j) {
        const double weight = bartlett(i, j);
        for (Index c = 0; c < width; ++c) to[c] += weight * scores[j * width + c];
      }
    }
  });

  // Each thread owns some rows of the result and takes the data in order, which changes no bit.
  const Index owners = std::clamp<Index>(n, 1, context.threads);
  const Index work = (end - first) * reach * entries * entries * sparse_entry_work;
  Sweep pairing(context, owners, 1, work / owners, 0);
  pairing.run([&](const Tile& tile) {
    const Index low = n * tile.begin / owners, high = n * (tile.begin + 1) / owners;
    for (Index i = first; i < end; ++i) {
      for (Index a = s.starts[i]; a < s.starts[i + 1]; ++a) {
        if (s.columns[a] < low || s.columns[a] >= high) continue;
        double* const row = out + s.columns[a] * n;
        const double own = s.values[a] * factors[i];
        for (Index j = i; j >= 0 && places[i] - places[j] < window; --j) {
          const double factor = own * factors[j] * (j == i ? 0.5 : bartlett(i, j));
          for (Index b = s.starts[j]; b < s.starts[j + 1]; ++b) {
            row[s.columns[b]] += factor * s.values[b];
          }
        }
      }
    }
  });
}

}  // namespace steepest
