#include "passes/scan/scan.hpp"

#include <cstring>

#include "tiles/loader.hpp"
#include "tiles/prefetcher.hpp"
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
    if (flags) kernels.of<ScanKernels>().flag_marked(marks, tile.rows, flags + tile.begin);
  });
  return found;
}

void copy_rows(Context& context, const View& X, const Part& out) {
  constexpr Index sizes[] = {8, 4, 8, 4, 1};
  const Part& part = X.parts[0];
  const Index size = sizes[int(part.type)];
  const bool by_rows = out.cols > 1 && out.col_step == size;
  const bool rows_adjoin = by_rows && part.col_step == size && part.row_step == out.row_step;
  // So many numbers, which lie `step` bytes apart, to consecutive places.
  const auto copy = [size](char* to, const char* from, Index count, Index step) {
    if (step == size) return void(std::memcpy(to, from, count * size));
    for (Index i = 0; i < count; ++i, to += size, from += step) {
      size == 8   ? std::memcpy(to, from, 8)
      : size == 4 ? std::memcpy(to, from, 4)
                  : std::memcpy(to, from, 1);
    }
  };
  Sweep sweep(context, X.rows, tuning::streamed_rows, 2 * row_work(X), 0);
  sweep.run([&](const Tile& tile) {
    for (Index j = 0; j < (by_rows ? 1 : part.cols); ++j) {
      X.skips.each_run(tile.begin, tile.rows, [&](Index row, Index place, Index rows) {
        const char* const from = part.data + row * part.row_step + j * part.col_step;
        char* const to =
            const_cast<char*>(out.data) + (tile.begin + place) * out.row_step + j * out.col_step;
        if (!by_rows) return copy(to, from, rows, part.row_step);
        if (rows_adjoin) return copy(to, from, rows * part.cols, size);
        for (Index i = 0; i < rows; ++i) {
          copy(to + i * out.row_step, from + i * part.row_step, part.cols, part.col_step);
        }
      });
    }
  });
}

Tally tally_weights(Context& context, const double* weights, Index rows) {
  enum Sum { invalid, heaviest, positive, mantissa_logs, exponent, sums };
  double total[sums] = {};
  Sweep sweep(context, rows, tally_rows, 2, sums);
  sweep.run(
      [&](const Tile& tile) {
        const TileTally found =
            context.kernels->of<ScanKernels>().tally(weights + tile.begin, tile.rows);
        const int carried = std::ilogb(found.mantissa);
        tile.sums[invalid] += found.invalid;
        tile.sums[heaviest] = std::max(tile.sums[heaviest], found.heaviest);
        tile.sums[positive] += found.positive;
        tile.sums[mantissa_logs] += std::log(std::ldexp(found.mantissa, -carried));
        tile.sums[exponent] += found.exponent + carried;
      },
      [&](const double* block) {
        for (int k = 0; k < sums; ++k) {
          total[k] = k == heaviest ? std::max(total[k], block[k]) : total[k] + block[k];
        }
      });
  const double logs = total[mantissa_logs] + total[exponent] * std::log(2.0);
  return {total[invalid], total[heaviest], total[positive], logs};
}

}  // namespace steepest
