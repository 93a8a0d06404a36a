// Where each group is a target: some neighbouring targets, copied into their lanes.
//
// If the table is stored by rows, one batch has a single cache line in each. A strip of several
// batches reads runs of lines, and then stays in the level 2 cache.
#pragma once

#include "passes/groups/groups.hpp"
#include "tiles/loader.hpp"

namespace steepest {

class TargetStrip {
 public:
  // A tile has `depth` rows, and starts at a multiple of that.
  TargetStrip(const Kernels& kernels, const GroupRuns& groups, Index rows, Index depth)
      : kernels_(kernels.of<GroupsKernels>()),
        groups_(groups),
        lanes_(kernels.lanes),
        rows_(rows),
        height_(std::min(rows, tuning::target_strip_numbers / lanes_ / depth * depth)),
        stride_((height_ | 1) * lanes_),  // odd, lest the batches fall on the same cache sets
        width_(std::max<Index>(1, tuning::target_strip_numbers / stride_) * lanes_),
        memory_(groups.targets ? width_ / lanes_ * stride_ : 0) {}

  // From this row on, the batch that starts at group `first`. No batch from `end` on is read.
  const double* at(Index first, Index end, Index row) {
    if (first < first_ || first >= end_ || row < top_ || row >= top_ + height_) {
      first_ = first, end_ = std::min(first + width_, end), top_ = row / height_ * height_;
      const Part& table = groups_.table;
      kernels_.pick_targets(
          {table.data + top_ * table.row_step, table.type, table.row_step, table.col_step,
           std::min(height_, rows_ - top_), groups_.targets + first_, end_ - first_},
          memory_.data(), stride_);
    }
    return memory_.data() + (first - first_) / lanes_ * stride_ + (row - top_) * lanes_;
  }

 private:
  const GroupsKernels& kernels_;
  const GroupRuns& groups_;
  const Index lanes_, rows_, height_, stride_, width_;
  Buffer memory_;
  Index first_ = 0, end_ = 0, top_ = 0;
};

}  // namespace steepest
