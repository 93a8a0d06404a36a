// Sums over pairs of rows that are near in time, with Bartlett's weights.
#include "passes/scores/packed_rows.hpp"
#include "passes/scores/scores.hpp"

namespace steepest {
namespace {

// Sliding sums start afresh with each tile, so that their rounding cannot pile up.
constexpr Index lagged_tile_rows = 256;

struct Lags {
  const Index* places;
  Index rows, window;
};

// Adds, for `count` rows from `first` on, the weighted scores of the rows on one side of each.
// It walks away from that side, and the earlier side includes the row itself.
// With d a row's distance, the sum of (window - d) scores falls by the plain sum at each step.
template <int Step>
void add_one_side(const Lags& lags, const double* scores, Index width, Index first, Index count,
                  double* __restrict plain, double* __restrict tapered, double* __restrict out) {
  const auto add = [&](Index j, double sign, Index nearness) {
    const double weight = sign * double(nearness), *const row = scores + j * width;
    for (Index c = 0; c < width; ++c) plain[c] += sign * row[c], tapered[c] += weight * row[c];
  };
  const auto nearness = [&](Index i, Index j) {
    return lags.window - Step * (lags.places[i] - lags.places[j]);
  };
  const auto clear = [&] { std::fill_n(plain, width, 0.0), std::fill_n(tapered, width, 0.0); };
  const double scale = 1 / double(lags.window);
  Index i = Step > 0 ? first : first + count - 1, oldest = i;
  clear();
  for (Index j = i - Step; j >= 0 && j < lags.rows && nearness(i, j) > 0; j -= Step) {
    add(oldest = j, 1, nearness(i, j));
  }
  for (Index done = 0; done < count; ++done, i += Step) {
    if (done && nearness(i, i - Step) <= 0) {
      clear();
      oldest = i;
    } else if (done) {
      const Index last = i - Step;
      for (; nearness(i, oldest) <= 0; oldest += Step) add(oldest, -1, nearness(last, oldest));
      const double moved = double(lags.window - nearness(i, last));
      for (Index c = 0; c < width; ++c) tapered[c] -= moved * plain[c];
    }
    if (Step > 0) add(i, 1, lags.window);
    for (Index c = 0; c < width; ++c) out[(i - first) * width + c] += scale * tapered[c];
    if (Step < 0) add(i, 1, lags.window);
  }
}

void smooth(Context& context, const Lags& lags, const double* scores, Index width, Index first,
            Index end, double* smoothed) {
  const Index tile_rows = std::max(lagged_tile_rows, std::min(lags.window, lags.rows));
  Sweep sweep(context, end - first, tile_rows, 8 * width, 0);
  auto sums = per_thread<Buffer>(sweep, 2 * width + line_doubles);
  sweep.run([&](const Tile& tile) {
    double *const out = smoothed + tile.begin * width, *const plain = sums[tile.thread_id].data();
    std::fill_n(out, tile.rows * width, 0.0);
    add_one_side<1>(lags, scores, width, first + tile.begin, tile.rows, plain, plain + width, out);
    add_one_side<-1>(lags, scores, width, first + tile.begin, tile.rows, plain, plain + width, out);
  });
}

}  // namespace

void lagged_products(Context& context, const SparseView& S, const double* factors,
                     const double* scores, Index width, const Index* places, Index window,
                     Index first, Index end, double* smoothed, double* out) {
  if (first >= end) return;
  SparseCheck check(S);
  PackedRows packed(*context.kernels, S, S.rows, &check);
  const RowEntries s = packed.load(0, S.rows);
  check.throw_if_malformed();
  smooth(context, {places, S.rows, window}, scores, width, first, end, smoothed);

  const Buffer values(s.starts[S.rows]), times(s.starts[S.rows]);
  double *const u = values.data(), *const time = times.data();
  for (Index i = 0; i < S.rows; ++i) {
    for (Index a = s.starts[i]; a < s.starts[i + 1]; ++a) {
      u[a] = s.values[a] * factors[i];
      time[a] = double(places[i] - places[0]);
    }
  }

  // Each thread owns some rows of the result and takes the data in order, which changes no bit.
  const Index n = S.cols, entries = entries_per_row(S);
  const Index owners = std::clamp<Index>(n, 1, context.threads);
  const Index work = (end - first) * std::min(window, S.rows) * entries * entries;
  Sweep sweep(context, owners, 1, sparse_entry_work * work / owners, 0);
  sweep.run([&](const Tile& tile) {
    const Index low = n * tile.begin / owners, high = n * (tile.begin + 1) / owners;
    for (Index i = first, oldest = 0; i < end; ++i) {
      while (places[i] - places[oldest] >= window) ++oldest;
      for (Index a = s.starts[i]; a < s.starts[i + 1]; ++a) {
        if (s.columns[a] < low || s.columns[a] >= high) continue;
        double* const row = out + s.columns[a] * n;
        const double own = u[a] / double(window), start = time[a] - double(window);
        for (Index b = s.starts[oldest]; b < s.starts[i]; ++b) {
          row[s.columns[b]] += own * (time[b] - start) * u[b];
        }
        for (Index b = s.starts[i]; b < s.starts[i + 1]; ++b) row[s.columns[b]] += u[a] / 2 * u[b];
      }
    }
  });
}

}  // namespace steepest
