// The rows in each window of time: a merge of the times with themselves.
#include <algorithm>

#include "passes/windows/windows.hpp"
#include "tiles/sweep.hpp"

namespace steepest {
namespace {

// Each step waits for the one before, so several stretches of rows take turns.
constexpr Index streams = 4;

struct Merge {
  Index start, row, end;
};

void find_lengths(const Index* times, Index first, Index begin, Index end, std::uint64_t oldest,
                  Index* lengths) {
  const auto is_older = [=](Index time, Index now) { return std::uint64_t(now) - time > oldest; };
  // Either the start or the row moves on. No branch could foresee which.
  const auto step = [=](Merge& merge) {
    const bool leaves = is_older(times[merge.start], times[merge.row]);
    lengths[merge.row] = merge.row + 1 - merge.start;
    merge.start += leaves, merge.row += !leaves;
  };
  Merge merges[streams];
  for (Index s = 0; s < streams; ++s) {
    const Index row = begin + (end - begin) * s / streams;
    const Index start = std::lower_bound(times + first, times + row, times[row], is_older) - times;
    merges[s] = {start, row, begin + (end - begin) * (s + 1) / streams};
  }
  for (Index steps = 1; steps > 0;) {
    steps = end - begin;
    for (const Merge& merge : merges) steps = std::min(steps, merge.end - merge.row);
    for (Index i = 0; i < steps; ++i)
      step(merges[0]), step(merges[1]), step(merges[2]), step(merges[3]);
  }
  for (Merge merge : merges) {
    while (merge.row < merge.end) step(merge);
  }
}

}  // namespace

void window_lengths(Context& context, const Index* times, const Index* bounds, Index groups,
                    std::uint64_t oldest, Index* lengths) {
  if (bounds[groups] == 0) return;
  Sweep sweep(context, bounds[groups], tuning::window_length_rows, 2 * streams, 0);
  sweep.run([&](const Tile& tile) {
    const Index* group = std::upper_bound(bounds, bounds + groups, tile.begin) - 1;
    for (Index begin = tile.begin, stop = tile.begin + tile.rows; begin < stop; ++group) {
      const Index end = std::min(group[1], stop);
      if (begin < end) find_lengths(times, group[0], begin, end, oldest, lengths);
      begin = end;
    }
  });
}

}  // namespace steepest
