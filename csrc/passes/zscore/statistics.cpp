// Mean, variance and extremes of each column, from one read.
//
// With d = x - shift: mean = shift + E[d], and variance = E[d^2] - E[d]^2. This is the corrected
// two-pass algorithm of Chan, Golub and LeVeque, with a sample in place of the first pass.
#include <cmath>
#include <exception>
#include <limits>
#include <utility>

#include "passes/zscore/zscore.hpp"
#include "tiles/loader.hpp"
#include "tiles/prefetcher.hpp"
#include "tiles/shifts.hpp"
#include "tiles/sweep.hpp"
#include "tiles/two_double.hpp"

namespace steepest {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr Index statistics_count = 5;
constexpr Index slab_columns = tuning::moments_slab_columns;
constexpr Index column_work = tuning::moments_column_work;

Moments lay_out(double* p, Index size) {
  return {
      p,           p + size, p + 2 * size, p + 3 * size, p + 4 * size, p + 5 * size, p + 6 * size,
      p + 7 * size};
}

void start_extremes(const Moments& moments, Index size) {
  std::fill_n(moments.min, size, infinity);
  std::fill_n(moments.max, size, -infinity);
}

void merge(const Moments& all, const Moments& block, Index n) {
  for (Index j = 0; j < n; ++j) {
    accumulate(all.weight + j, all.weight_low + j, {block.weight[j], block.weight_low[j]});
    accumulate(all.sum + j, all.sum_low + j, {block.sum[j], block.sum_low[j]});
    accumulate(all.squares + j, all.squares_low + j, {block.squares[j], block.squares_low[j]});
    all.min[j] = std::min(all.min[j], block.min[j]);
    all.max[j] = std::max(all.max[j], block.max[j]);
  }
}

// Fills `out` from sums about `shift`. False if the shift was too far from the mean.
bool write_statistics(const Moments& all, const double* shift, Index n, double* out) {
  bool near_mean = true;
  for (Index j = 0; j < n; ++j) {
    const double weight = all.weight[j] + all.weight_low[j];
    const double offset = (all.sum[j] + all.sum_low[j]) / weight;
    const double variance = (all.squares[j] + all.squares_low[j]) / weight - offset * offset;
    // The offset's own rounding error matters when it cancels against the shift.
    TwoDouble<double> mean{shift[j],
                           (std::fma(-offset, weight, all.sum[j]) + all.sum_low[j]) / weight};
    mean.add(offset);
    out[j] = weight;
    out[n + j] = mean.value();
    out[2 * n + j] = variance < 0 ? 0 : variance;
    out[3 * n + j] = all.min[j];
    out[4 * n + j] = all.max[j];
    near_mean &= !(offset * offset > max_offset_sq_ratio * variance);
  }
  return near_mean;
}

// One read of X about `shift`. Returns what write_statistics does.
bool statistics_about(Context& context, const View& X, const double* weights, bool skip_nan,
                      const double* shift, double* out) {
  const Kernels& kernels = *context.kernels;
  const Index n = X.cols, size = round_up(n, line_doubles);
  const Orientation orientation = natural_orientation(kernels, X);
  const Tiling tiling = tiling_for(X, orientation, AccessPattern::once);
  Sweep sweep(context, X.rows, tiling.rows, row_work(X), 8 * size);
  auto loaders = per_thread<Loader>(sweep, kernels, X, tiling);
  const Prefetcher prefetcher(X, tiling);
  const Buffer totals = Buffer::padded(nullptr, 8 * size);
  const Moments all = lay_out(totals.data(), size);
  start_extremes(all, size);
  sweep.run(
      [&](const Tile& tile) {
        const Moments block = lay_out(tile.sums, size);
        if (tile.starts_block) start_extremes(block, size);
        Loader& loader = loaders[tile.thread_id];
        const double* const w = weights ? weights + tile.begin : nullptr;
        const PrefetchCursor ahead = prefetcher.after(tile.begin);
        if (orientation == Orientation::rows) {
          kernels.of<StatisticsKernels>().moments_rows(loader.rows(tile.begin, tile.rows), shift, w,
                                                       skip_nan, block, ahead);
        } else {
          kernels.of<StatisticsKernels>().moments_columns(loader.columns(tile.begin, tile.rows),
                                                          shift, w, skip_nan, block, ahead);
        }
      },
      [&](double* sums) { merge(all, lay_out(sums, size), n); });
  return write_statistics(all, shift, n, out);
}

// Threads share the rows.
void statistics_by_rows(Context& context, const View& X, const double* weights, bool skip_nan,
                        double* out) {
  const Buffer shift(X.cols);
  sample_shifts(*context.kernels, X, weights, shift.data());
  int tries = centring_tries;
  while (!statistics_about(context, X, weights, skip_nan, shift.data(), out) && --tries) {
    std::copy_n(out + X.cols, X.cols, shift.data());
  }
  if (!all_finite(out, 3 * X.cols) && can_mute(X, weights)) {
    statistics_by_rows(context, muted(X, weights), weights, skip_nan, out);
  }
}

// The view, cut into slabs of `slab_columns`.
std::vector<View> slabs_of(View X) {
  const std::vector<Part> parts = std::exchange(X.parts, {});
  X.cols = 0;
  std::vector<View> slabs{X};
  for (const Part& part : parts) {
    for (Index j = 0; j < part.cols; j += slabs.back().parts.back().cols) {
      if (slabs.back().cols == slab_columns) slabs.push_back(X);
      Part piece = part;
      piece.data += j * part.col_step;
      piece.cols = std::min(part.cols - j, slab_columns - slabs.back().cols);
      slabs.back().parts.push_back(piece);
      slabs.back().cols += piece.cols;
    }
  }
  return slabs;
}

// Each thread takes all the rows of a slab, so that no sums are merged between threads.
void statistics_by_slabs(Context& context, const View& X, const double* weights, bool skip_nan,
                         double* out) {
  const std::vector<View> slabs = slabs_of(X);
  Sweep sweep(context, X.cols, slab_columns, X.rows + column_work, 0);
  std::vector<std::exception_ptr> failures(sweep.threads());
  sweep.run([&](const Tile& tile) {
    Context alone{context.kernels};
    double found[statistics_count * slab_columns];
    try {
      statistics_by_rows(alone, slabs[tile.begin / slab_columns], weights, skip_nan, found);
    } catch (...) {
      failures[tile.thread_id] = std::current_exception();
      return;
    }
    for (Index k = 0; k < statistics_count; ++k) {
      std::copy_n(found + k * tile.rows, tile.rows, out + k * X.cols + tile.begin);
    }
  });
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace

void statistics(Context& context, const View& X, const double* weights, bool skip_nan,
                double* out) {
  // The rows that repay a block of sums of their own.
  constexpr Index block_rows = 8 * tuning::block_work_per_sum;
  const bool is_wide = X.cols / slab_columns > std::max<Index>(1, X.rows / block_rows);
  const auto pass = is_wide && is_as_stored(X) ? statistics_by_slabs : statistics_by_rows;
  pass(context, X, weights, skip_nan, out);
}

}  // namespace steepest
