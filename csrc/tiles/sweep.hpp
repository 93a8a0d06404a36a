// One pass over the rows, in tiles, on the pool.
//
// Tiles form blocks, whose bounds depend on the shape alone. Each block has partial sums of its
// own, and those are merged in the blocks' order, so the thread count cannot change a bit.
#pragma once

#include <atomic>

#include "runtime/buffer.hpp"
#include "runtime/pool.hpp"
#include "tiles/view.hpp"

namespace steepest {

struct Tile {
  Index begin, rows;
  int thread_id;  // which thread's scratch to use
  double* sums;   // the block's partial sums, zero at its first tile
  bool starts_block, ends_block;
};

class Sweep final : Job {
 public:
  // `row_work` is a row's cost, in units of one number streamed through a kernel.
  // `runs` of the sweep in a row share the cost of waking the threads.
  Sweep(Context& context, Index rows, Index tile_rows, Index row_work, Index sums, Index runs = 1);

  int threads() const { return threads_; }

  // Calls visit(Tile) for each tile, and merge(sums) for each block, in order and one at a time.
  // Either may run on any thread, and neither may throw.
  template <class Visit, class Merge>
  void run(Visit visit, Merge merge) {
    visitor_ = &visit;
    visit_ = [](void* visitor, const Tile& tile) { (*static_cast<Visit*>(visitor))(tile); };
    merger_ = &merge;
    merge_ = [](void* merger, double* sums) { (*static_cast<Merge*>(merger))(sums); };
    run_all();
  }

  template <class Visit>
  void run(Visit visit) {
    run(visit, [](const double*) {});
  }

 private:
  // Small sums all have a slot, and are merged at the end. Each thread then starts on a run of
  // blocks of its own, which keeps them in its cache between passes. Large sums share a ring of
  // slots. Blocks are then taken in order, and merged as they finish.
  struct alignas(tuning::cache_line_bytes) Queue {
    std::atomic<Index> next;
    Index end;
  };

  bool is_ring() const { return slots_ < blocks_; }
  double* sums_of(Index block) const { return sums_.data() + block % slots_ * sums_stride_; }
  void run_all();
  void run_block(Index block, int thread_id);
  void merge_finished();
  void work(int thread_id) override;
  void poll() override;

  Context& context_;
  Index rows_, tile_rows_, row_work_, sums_stride_;
  Index tiles_, blocks_, slots_, blocks_done_ = 0;
  int threads_;
  Buffer sums_;
  std::vector<Queue> queues_;
  std::vector<std::atomic<Index>> finished_;  // per slot of a ring, the last block done there
  void *visitor_ = nullptr, *merger_ = nullptr;
  void (*visit_)(void*, const Tile&) = nullptr;
  void (*merge_)(void*, double*) = nullptr;
  std::atomic<Index> merged_{0};
  std::atomic<bool> merging_{false}, stopped_{false};
};

// One T per thread of the sweep, each built from the same arguments.
template <class T, class... Arguments>
std::vector<T> per_thread(const Sweep& sweep, const Arguments&... arguments) {
  std::vector<T> all;
  all.reserve(sweep.threads());
  for (int k = 0; k < sweep.threads(); ++k) all.emplace_back(arguments...);
  return all;
}

}  // namespace steepest
