// The cache lines of the next batch of groups. Each stage of the batch at hand asks for a share of
// them, so that memory is busy throughout.
#pragma once

#include "passes/groups/groups.hpp"

namespace steepest {

class Lookahead {
 public:
  void clear() { size_ = taken_ = 0; }

  // The rows of these runs, in which a lane may carry on where the one before it ends.
  void add(const Part& part, const LaneRuns& runs, Index lanes) {
    for (Index s = 0; s < lanes;) {
      const Index begin = runs.starts[s];
      Index end = begin;
      for (; s < lanes && runs.starts[s] == end; ++s) end += runs.counts[s];
      if (end > begin) add_rows(part, begin, end - begin);
    }
  }

  Index size() const { return size_; }

  // The next lines, or as many as are left.
  PrefetchCursor take(Index count) {
    const std::uintptr_t* const first = lines_.data() + taken_;
    taken_ = std::min(taken_ + count, size_);
    return {first, lines_.data() + taken_, 0};
  }

  // GCC drops the calls to a function that only prefetches, unless it is inlined.
  __attribute__((always_inline)) void ask_for(Index count) {
    for (PrefetchCursor lines = take(count); lines.next < lines.end; ++lines.next) {
      __builtin_prefetch(reinterpret_cast<const void*>(*lines.next), 0, 2);
    }
  }

 private:
  static constexpr Index line = tuning::cache_line_bytes;

  // Layouts with gaps or with negative steps are left to the processor.
  void add_rows(const Part& part, Index begin, Index rows) {
    if (part.row_step <= 0) return;
    const char* const first = part.data + begin * part.row_step;
    if (part.col_step > 0 && part.cols * part.col_step <= part.row_step) {
      const bool adjoin = part.row_step - part.cols * part.col_step < line;
      if (adjoin) add_bytes(first, rows * part.row_step);
    } else if (part.row_step <= line) {
      for (Index j = 0; j < part.cols; ++j) {
        add_bytes(first + j * part.col_step, rows * part.row_step);
      }
    }
  }

  void add_bytes(const char* first, Index bytes) {
    std::uintptr_t address = reinterpret_cast<std::uintptr_t>(first);
    const Index count = Index((address % line + bytes + line - 1) / line);
    if (size_ + count >= Index(lines_.size())) return;
    std::uintptr_t* const out = lines_.data() + size_;
#pragma GCC unroll 4
    for (Index i = 0; i < count; ++i, address += line) out[i] = address;
    size_ += count;
  }

  std::vector<std::uintptr_t> lines_ = std::vector<std::uintptr_t>(tuning::group_prefetch_lines);
  Index size_ = 0, taken_ = 0;
};

}  // namespace steepest
