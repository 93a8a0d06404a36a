// Each group is cut into blocks, and a lane fits the windows that end in one block. They share a
// core of whole blocks, whose Gram is a suffix sum of one chunk of blocks plus a prefix sum of the
// next (van Herk, Gil and Werman). So no step takes longer for a longer window.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "passes/windows/windows.hpp"
#include "runtime/buffer.hpp"

namespace steepest {

// The lanes of the widest vectors.
constexpr Index most_window_lanes = 8;

// Of the window that ends at this row, in the group that begins with `first`.
inline Index length_of(const Windows& windows, Index first, Index row) {
  return windows.lengths ? windows.lengths[row] : std::min(row + 1 - first, windows.reach);
}

struct WindowPlan {
  struct Block {
    Index first = 0, begin = 0, end = 0;  // `first` is the first row of its group
    // Where its tail ends and its core begins, and where the suffix ends.
    Index core = 0, middle = 0;
    Index suffix = -1, prefix = -1;  // the slots of the sums that make its core, if it has them
  };
  struct Rows {
    Index begin, end;
  };
  struct Chunk {
    Index slot, blocks;
    bool has_suffixes;
  };

  WindowPlan(const Windows& windows, GramLayout at) : windows_(windows) {
    Index longest = 1;
    for (Index g = 0; g < windows.groups; ++g) {
      longest = std::max(longest, windows.bounds[g + 1] - windows.bounds[g]);
    }
    const Index m = windows.bounds[windows.groups], reach = std::min(windows.reach, longest);
    rows = std::min(most_block_rows(m, at), longest);
    if (!windows.lengths && !decays() && reach < longest) rows = reach / ceil_div(reach, rows);
    blocks.reserve(m / rows + windows.groups);
    for (Index g = 0; g < windows.groups; ++g) add_group(windows.bounds[g], windows.bounds[g + 1]);
    if (windows.lengths && !decays()) put_alike_together();
  }

  // The first row of the window that ends at this row.
  Index start(Index first, Index row) const { return row + 1 - length_of(windows_, first, row); }

  // Where a block's tail begins. Without `lengths`, fit t begins t rows later, or else with
  // `first`.
  Index origin(const Block& block) const {
    return block.begin + 1 - (windows_.lengths ? windows_.lengths[block.begin] : windows_.reach);
  }

  Index tail_of(const Block& block) const {
    return block.core > start(block.first, block.begin) ? block.core - origin(block) : 0;
  }

  Index rows, tail_rows = 0;  // the most in a block, and in a tail
  std::vector<Block> blocks;
  std::vector<Rows> summed;  // the block in each slot
  std::vector<Chunk> chunks;

 private:
  // So many blocks are near enough in memory to be taken in any order.
  static constexpr Index neighbours = 16 * most_window_lanes;

  // The lanes keep a Gram for each row of a block, and the call two for each block. Large Grams get
  // blocks of the length at which the two together take the least memory.
  static Index most_block_rows(Index rows, GramLayout at) {
    const Index leanest = Index(std::sqrt(2.0 * double(rows) / most_window_lanes));
    return std::clamp(std::max(leanest, tuning::window_block_doubles / at.size),
                      tuning::fewest_window_block_rows, tuning::window_block_rows);
  }

  bool decays() const { return windows_.half_life > 0; }

  void add_group(Index first, Index end) {
    Index oldest = Index(blocks.size()), furthest = oldest;
    for (Index begin = first; begin < end; begin = blocks.back().end) {
      const Index own = Index(blocks.size()), from = start(first, begin);
      Block& block = blocks.emplace_back(Block{first, begin, std::min(begin + rows, end)});
      const auto last_block_by = [&](Index known, Index row) {
        while (known < own && blocks[known + 1].begin <= row) ++known;
        return known;
      };
      if (decays()) {  // the core has all the earlier rows, and no tail is needed
        oldest = last_block_by(oldest, from);
      } else {
        if (windows_.lengths) {  // each window must hold the core, and the tail must stay short
          furthest = last_block_by(furthest, from + 2 * rows);
          block.end = first_past(begin, block.end, blocks[furthest].begin);
        }
        const Index last_start = start(first, block.end - 1);
        while (blocks[oldest].begin < last_start) ++oldest;
      }
      block.core = blocks[oldest].begin;
      tail_rows = std::max(tail_rows, tail_of(block));
      if (oldest < own) add_core(oldest, own);
    }
  }

  // The first of these rows whose window starts after `limit`, or else `end`.
  Index first_past(Index row, Index end, Index limit) const {
    if (end - windows_.lengths[end - 1] <= limit) return end;
    while (row + 1 - windows_.lengths[row] <= limit) ++row;
    return row;
  }

  // A chunk grows until a core has lost its first block. From then on its suffixes serve.
  void add_core(Index oldest, Index own) {
    if (oldest >= unsummed_) chunks.push_back({Index(summed.size()), 0, false});
    for (Index b = std::max(oldest, unsummed_); b < own; ++b, ++chunks.back().blocks) {
      summed.push_back({blocks[b].begin, blocks[b].end});
    }
    unsummed_ = own;
    const Index end = Index(summed.size()), slot = end - (own - oldest);
    if (slot > chunks.back().slot) {
      chunks.back().has_suffixes = true;
      chunks.push_back({end, 0, false});
    }
    Block& block = blocks[own];
    block.middle = blocks[own - chunks.back().blocks].begin;
    if (slot < chunks.back().slot) block.suffix = slot;
    if (chunks.back().blocks) block.prefix = end - 1;
  }

  // The lanes of a batch all take as long as the longest.
  void put_alike_together() {
    std::vector<Block> some;
    std::vector<Index> next(rows + 2);
    for (Index from = 0, count = Index(blocks.size()); from < count; from += neighbours) {
      some.assign(blocks.begin() + from, blocks.begin() + std::min(from + neighbours, count));
      std::fill(next.begin(), next.end(), 0);
      for (const Block& block : some) ++next[block.end - block.begin + 1];
      for (Index length = 0; length < rows; ++length) next[length + 1] += next[length];
      for (const Block& block : some) blocks[from + next[block.end - block.begin]++] = block;
    }
  }

  const Windows windows_;
  Index unsummed_ = 0;  // the block after the last that has a slot
};

}  // namespace steepest
