// The cache lines of the tile after the one at hand, which a kernel asks for while it works.
#pragma once

#include "tiles/tiling.hpp"

namespace steepest {

// Shared by all threads.
class Prefetcher {
 public:
  Prefetcher(const View&, Tiling);

  PrefetchCursor after(Index begin) const {
    const Index next = begin + distance_;
    if (lines_.empty() || next >= rows_) return {};
    const Index row = next + skips_.ahead_of(next);
    const Index table = leader_.chunks ? leader_.chunk_at(row) - leader_.chunks : 0;
    const std::uintptr_t* const lines = lines_.data() + table * table_size_;
    return {lines, lines + table_size_, std::uintptr_t(row * row_step_)};
  }

 private:
  void add_table(const View&, Tiling, Index row);

  std::vector<std::uintptr_t> lines_;  // one table, or one for each chunk of the leader
  Part leader_{};                      // the part with the most chunks
  Index rows_, distance_, row_step_, table_size_ = 0;
  Skips skips_;
};

}  // namespace steepest
