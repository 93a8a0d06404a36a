// Sums of rows by cluster, on many threads, in an order that depends on the data alone.
#pragma once

#include <algorithm>

#include "passes/scores/scores.hpp"
#include "tiles/sweep.hpp"

namespace steepest {

// A way has a table in each block if it has no more sums than this, and there are so many blocks.
struct TableLimits {
  Index most_sums, fewest_blocks;
};

class ClusterSums {
 public:
  // Each row has `width` numbers, which took `row_work` to find. The blocks' tables together hold
  // at most row_work / tuning::block_work_per_sum numbers a row, however many threads there are.
  ClusterSums(Context& context, const std::vector<Clustering>& ways, Index rows, Index tile_rows,
              Index width, Index row_work, AddByCode add_by_code, TableLimits tables)
      : context_(context),
        add_by_code_(add_by_code),
        rows_(rows),
        tile_rows_(tile_rows),
        width_(width) {
    for (const Clustering& way : ways) {
      if (!way.count || !width) continue;
      const bool in_range = way.codes[0] >= -1 && way.codes[rows - 1] < way.count;
      if (in_range && std::is_sorted(way.codes, way.codes + rows)) {
        sorted_.push_back(way);
      } else {
        (way.count * width <= tables.most_sums ? tabled_ : scattered_).push_back(way);
      }
    }
    const Index most_rows = std::max(waiting_scores / (width + 1), waiting_tiles * tile_rows);
    const Index block_work = block_sums() * tuning::block_work_per_sum;
    if (scattered_.empty() ? block_work * tables.fewest_blocks > rows * row_work
                           : block_work * tuning::planned_threads > most_rows * row_work) {
      // Tables would leave a round too few blocks to share among the threads.
      scattered_.insert(scattered_.end(), tabled_.begin(), tabled_.end());
      tabled_.clear();
    }
    const Index rounds = scattered_.empty() ? 1 : ceil_div(rows, most_rows);
    round_rows_ = round_up(ceil_div(rows, rounds), tile_rows);
    has_ways_ = !ways.empty();
  }

  // The rows go in rounds of so many, each a sweep whose blocks hold so many more sums.
  Index round_rows() const { return round_rows_; }
  Index block_sums() const {
    Index sums = 0;
    for (const Clustering& way : tabled_) sums += way.count * width_;
    return sums;
  }

  void make_room(int threads) {
    scores_ =
        Buffer(has_ways_ * (scattered_.empty() ? threads * tile_rows_ : round_rows_) * width_);
    carried_ = Buffer(round_rows_ / tile_rows_ * Index(sorted_.size()) * width_);
  }

  // Where a tile writes its rows. Here it begins at its place in the round.
  double* scores_of(const Tile& tile) const {
    const Index row = scattered_.empty() ? tile.thread_id * tile_rows_ : tile.begin;
    return scores_.data() + has_ways_ * row * width_;
  }

  // Here the tile begins at its place among all the rows.
  void add(const Tile& tile, const double* scores, double* block) const {
    for (const Clustering& way : tabled_) {
      add_range(way, scores, tile.begin, tile.rows, 0, every_code, block);
      block += way.count * width_;
    }
    double* carried = carried_by(tile.begin);
    for (const Clustering& way : sorted_) {
      const Index earlier = cluster_before(way, tile.begin), own = earlier + 1;
      std::fill_n(carried, width_, 0.0);
      if (earlier >= 0) add_range(way, scores, tile.begin, tile.rows, earlier, own, carried);
      add_range(way, scores, tile.begin, tile.rows, own, way.count, way.sums + own * width_);
      carried += width_;
    }
  }

  void merge(const double* block) const {
    for (const Clustering& way : tabled_) {
      for (Index j = 0; j < way.count * width_; ++j) way.sums[j] += *block++;
    }
  }

  void finish_round(Index begin) const {
    const Index end = std::min(rows_, begin + round_rows_);
    for (Index row = begin; row < end; row += tile_rows_) {
      const double* carried = carried_by(row);
      for (const Clustering& way : sorted_) {
        const Index cluster = cluster_before(way, row);
        for (Index j = 0; cluster >= 0 && j < width_; ++j) {
          way.sums[cluster * width_ + j] += carried[j];
        }
        carried += width_;
      }
    }
    if (!scattered_.empty()) add_waiting(begin, end - begin);
  }

 private:
  // The scores that wait to be added to their clusters: few enough for the last level of cache.
  static constexpr Index waiting_scores = 1 << 18;
  // So many tiles wait at least, to keep the threads busy on wide data.
  static constexpr Index waiting_tiles = 64;

  static Index cluster_before(const Clustering& way, Index row) {
    return row ? way.codes[row - 1] : -1;
  }

  double* carried_by(Index row) const {
    return carried_.data() + row % round_rows_ / tile_rows_ * Index(sorted_.size()) * width_;
  }

  void add_range(const Clustering& way, const double* scores, Index begin, Index rows, Index first,
                 Index end, double* out) const {
    add_by_code_(scores, rows, width_, way.codes + begin, first, end, out);
  }

  // Each thread owns a range of clusters and takes their rows in order, so the ranges change no
  // bit.
  void add_waiting(Index begin, Index rows) const {
    const Index owners = context_.threads;
    Sweep sweep(context_, owners, 1, rows * width_ * Index(scattered_.size()) / owners, 0);
    const Index ranges = sweep.threads();
    sweep.run([&](const Tile& tile) {
      for (const Clustering& way : scattered_) {
        // Each range would read all the codes, so there are no more of them than threads at work.
        const Index first = way.count * (tile.begin * ranges / owners) / ranges;
        const Index end = way.count * ((tile.begin + 1) * ranges / owners) / ranges;
        if (first == end) continue;
        add_range(way, scores_.data(), begin, rows, first, end, way.sums + first * width_);
      }
    });
  }

  Context& context_;
  AddByCode add_by_code_;
  Index rows_, tile_rows_, width_, round_rows_;
  bool has_ways_;
  // A sorted way's cluster is summed in place by the tile where it starts, and later tiles carry
  // their share. A way of few clusters has a table in each block. The rows of any other wait.
  std::vector<Clustering> sorted_, tabled_, scattered_;
  Buffer scores_, carried_;
};

}  // namespace steepest
