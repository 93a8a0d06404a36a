// One pass over the rows, in tiles, on the pool.
//
// Tiles form blocks, whose bounds depend on the shape alone. Each block has partial sums of its
// own, and those are merged in the blocks' order, so the thread count cannot change a bit.
#pragma once

#include <atomic>

#include "drivers/buffer.hpp"
#include "drivers/passes.hpp"
#include "runtime/pool.hpp"

namespace steepest {

struct Tile {
  Index begin, rows;
  int seat;      // which thread's scratch to use
  double* sums;  // the block's partial sums, zero at its first tile
  bool starts_block;
};

class Sweep final : Job {
 public:
  // `row_work` is a row's cost, in units of one number streamed through a kernel.
  Sweep(Context& context, Index rows, Index tile_rows, Index row_work, Index sums);

  int seats() const { return seats_; }

  // Calls visit(Tile) for each tile, on any thread, and merge(sums) for each block, on this one.
  template <class Visit, class Merge>
  void run(Visit visit, Merge merge) {
    visitor_ = &visit;
    visit_ = [](void* visitor, const Tile& tile) { (*static_cast<Visit*>(visitor))(tile); };
    for (Index first = 0; first < blocks_; first += wave_) {
      const Index count = run_wave(first);
      for (Index slot = 0; slot < count; ++slot) merge(sums_.data() + slot * sums_stride_);
    }
  }

  template <class Visit>
  void run(Visit visit) {
    run(visit, [](const double*) {});
  }

 private:
  // Each seat starts on a run of blocks of its own, which keeps them in its cache between passes.
  struct alignas(64) Queue {
    std::atomic<Index> next;
    Index end;
  };

  Index run_wave(Index first);
  void run_block(Index slot, int seat);
  void work(int seat) override;
  void wait() override;

  Context& context_;
  Index rows_, tile_rows_, row_work_, sums_stride_;
  Index tiles_, blocks_, wave_, first_block_ = 0;
  int seats_;
  Buffer sums_;
  std::unique_ptr<Queue[]> queues_;
  void* visitor_ = nullptr;
  void (*visit_)(void*, const Tile&) = nullptr;
  Index blocks_done_ = 0;
  std::atomic<bool> stopped_{false};
};

// One T per seat of the sweep, each built from the same arguments.
template <class T, class... Arguments>
std::vector<T> per_seat(const Sweep& sweep, const Arguments&... arguments) {
  std::vector<T> all;
  all.reserve(sweep.seats());
  for (int seat = 0; seat < sweep.seats(); ++seat) all.emplace_back(arguments...);
  return all;
}

}  // namespace steepest
