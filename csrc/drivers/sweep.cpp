#include "drivers/sweep.hpp"

#include <thread>

namespace steepest {
namespace {

constexpr Index least_block_work = 1 << 14;
constexpr Index work_per_thread = 1 << 16;  // less than this does not repay a wake-up
constexpr Index most_blocks = 256;
constexpr Index wave_doubles = 1 << 18;  // partial sums held at once, beyond a block per thread
constexpr Index work_between_clocks = 1 << 18;

}  // namespace

Sweep::Sweep(Context& context, Index rows, Index tile_rows, Index row_work, Index sums)
    : context_(context),
      rows_(rows),
      tile_rows_(tile_rows),
      row_work_(row_work),
      sums_stride_(round_up(sums, line_doubles)),
      tiles_(ceil_div(rows, tile_rows)) {
  // A block must outweigh clearing and merging its sums.
  const Index total = rows * row_work, block_work = std::max(least_block_work, 64 * sums);
  blocks_ = std::clamp<Index>(total / block_work, 1, std::clamp<Index>(tiles_, 1, most_blocks));
  // Few blocks are shared out evenly only if their number is a round one.
  if (blocks_ > 2) blocks_ -= blocks_ % (blocks_ > 16 ? 8 : blocks_ > 4 ? 4 : 2);
  seats_ =
      int(std::clamp<Index>(total / work_per_thread, 1, std::min<Index>(context.threads, blocks_)));
  const Index per_seat = std::max<Index>(1, wave_doubles / (sums_stride_ * seats_ + 1));
  wave_ = seats_ == 1 ? 1 : std::min(blocks_, per_seat * seats_);
  sums_ = Buffer(wave_ * sums_stride_);
  if (seats_ > 1) queues_.reset(new Queue[seats_]);
}

Index Sweep::run_wave(Index first) {
  const Index count = std::min(wave_, blocks_ - first);
  first_block_ = first;
  blocks_done_ = first;
  if (seats_ == 1) {
    run_block(0, 0);
  } else {
    for (int seat = 0; seat < seats_; ++seat) {
      queues_[seat].next.store(count * seat / seats_, std::memory_order_relaxed);
      queues_[seat].end = count * (seat + 1) / seats_;
    }
    run_on_pool(*this, seats_);
  }
  if (stopped_) throw Interrupted();
  return count;
}

void Sweep::work(int seat) {
  Index done = 0;
  for (int k = 0; k < seats_; ++k) {
    Queue& queue = queues_[(seat + k) % seats_];
    while (queue.next < queue.end && !stopped_) {
      const Index slot = queue.next++;
      if (slot >= queue.end) break;
      run_block(slot, seat);
      // The caller's share stands for everyone's: a common counter would bounce between cores.
      if (seat == 0) {
        done = std::min(done + seats_, wave_);
        blocks_done_ = first_block_ + done;
      }
    }
  }
}

void Sweep::run_block(Index slot, int seat) {
  const Index block = first_block_ + slot;
  const Index begin = tiles_ * block / blocks_ * tile_rows_;
  const Index end = std::min(rows_, tiles_ * (block + 1) / blocks_ * tile_rows_);
  double* const sums = sums_.data() + slot * sums_stride_;
  std::fill_n(sums, sums_stride_, 0.0);
  for (Index row = begin; row < end && !stopped_; row += tile_rows_) {
    const Index rows = std::min(tile_rows_, end - row);
    visit_(visitor_, {row, rows, seat, sums, row == begin});
    if (seat == 0 && (context_.work_since_clock += rows * row_work_) > work_between_clocks) wait();
  }
}

void Sweep::wait() {
  context_.work_since_clock = 0;
  const auto now = std::chrono::steady_clock::now();
  if (!context_.keep_going || stopped_ || now < context_.next_poll) return;
  const bool first_look = context_.next_poll == decltype(now){};
  context_.next_poll = now + std::chrono::milliseconds(40);
  if (first_look) return;
  const double fraction = std::min(1.0, double(blocks_done_) / double(blocks_));
  try {
    stopped_ = !context_.keep_going(context_.owner, fraction);
  } catch (...) {
    // The host is exiting and ends this thread by unwinding it. Workers still use its stack.
    for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

}  // namespace steepest
