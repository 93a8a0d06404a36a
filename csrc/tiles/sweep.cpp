#include "tiles/sweep.hpp"

#include <thread>

namespace steepest {
namespace {

// It depends on the shape alone, so the order of the sums does too.
Index count_blocks(Index work, Index tiles, Index sums) {
  const Index block_work = std::max(tuning::min_block_work, tuning::block_work_per_sum * sums);
  const Index limit = std::clamp<Index>(tiles, 1, tuning::max_blocks);
  const Index blocks = std::clamp<Index>(work / block_work, 1, limit);
  for (const auto [above, multiple] : tuning::block_roundings) {
    if (blocks > above) return round_down(blocks, multiple);
  }
  return blocks;
}

}  // namespace

Sweep::Sweep(Context& context, Index rows, Index tile_rows, Index row_work, Index sums, Index runs)
    : context_(context),
      rows_(rows),
      tile_rows_(tile_rows),
      row_work_(row_work),
      sums_stride_(round_up(sums, line_doubles)),
      tiles_(ceil_div(rows, tile_rows)) {
  const Index total_work = rows * row_work;
  blocks_ = count_blocks(total_work, tiles_, sums);
  const Index max_threads = std::min<Index>(context.threads, blocks_);
  threads_ = int(std::clamp<Index>(runs * total_work / tuning::work_per_thread, 1, max_threads));
  if (threads_ == 1) {
    slots_ = 1;
  } else {
    slots_ =
        std::min(blocks_, std::max<Index>(threads_ + 1, tuning::ring_doubles / (sums_stride_ + 1)));
    queues_ = std::vector<Queue>(is_ring() ? 1 : threads_);
    finished_ = std::vector<std::atomic<Index>>(is_ring() ? slots_ : 0);
  }
  sums_ = Buffer(slots_ * sums_stride_);
}

void Sweep::run_all() {
  blocks_done_ = 0;
  if (threads_ == 1) {
    for (Index block = 0; block < blocks_ && !stopped_; blocks_done_ = ++block) {
      run_block(block, 0);
      merge_(merger_, sums_.data());
    }
  } else {
    const Index queues = Index(queues_.size());
    for (Index k = 0; k < queues; ++k) {
      queues_[k].next.store(blocks_ * k / queues, std::memory_order_relaxed);
      queues_[k].end = blocks_ * (k + 1) / queues;
    }
    for (auto& block : finished_) block = -1;
    merged_.store(0, std::memory_order_relaxed);
    run_on_pool(*this, threads_);
    for (Index block = merged_; block < blocks_ && !stopped_; ++block) {
      merge_(merger_, sums_of(block));
    }
  }
  if (stopped_) throw Interrupted();
}

void Sweep::work(int thread_id) {
  for (std::size_t k = 0; k < queues_.size(); ++k) {
    Queue& queue = queues_[(thread_id + k) % queues_.size()];
    while (queue.next < queue.end && !stopped_) {
      const Index block = queue.next++;
      if (block >= queue.end) break;
      while (block >= merged_ + slots_) {
        if (stopped_) return;
        if (thread_id == 0) poll();
        std::this_thread::yield();
      }
      run_block(block, thread_id);
      if (is_ring()) {
        finished_[block % slots_] = block;
        merge_finished();
      }
      // The caller's share stands for everyone's: a common counter would bounce between cores.
      if (thread_id == 0) blocks_done_ = is_ring() ? block : blocks_done_ + threads_;
    }
  }
}

void Sweep::merge_finished() {
  const auto next_is_finished = [this] {
    const Index block = merged_;
    return finished_[block % slots_] == block;
  };
  // A block that finishes while another thread merges is seen by that thread's next check.
  while (next_is_finished() && !merging_.exchange(true)) {
    for (; next_is_finished(); ++merged_) merge_(merger_, sums_of(merged_));
    merging_ = false;
  }
}

void Sweep::run_block(Index block, int thread_id) {
  const Index begin = tiles_ * block / blocks_ * tile_rows_;
  const Index end = std::min(rows_, tiles_ * (block + 1) / blocks_ * tile_rows_);
  double* const sums = sums_of(block);
  std::fill_n(sums, sums_stride_, 0.0);
  for (Index row = begin; row < end && !stopped_; row += tile_rows_) {
    const Index rows = std::min(tile_rows_, end - row);
    visit_(visitor_, {row, rows, thread_id, sums, row == begin, row + rows == end});
    if (thread_id != 0) continue;
    context_.work_since_clock += rows * row_work_;
    if (context_.work_since_clock > tuning::work_between_clocks) poll();
  }
}

void Sweep::poll() {
  context_.work_since_clock = 0;
  if (stopped_) return;
  stopped_ = !may_go_on(context_, std::min(1.0, double(blocks_done_) / double(blocks_)));
}

}  // namespace steepest
