// Short groups of like length go side by side, one in each lane. The lanes share out the rows of a
// long one, and then fold their triangles together.
#include "passes/group_roots/group_roots.hpp"

#include <cmath>
#include <numeric>

#include "passes/groups/groups_loader.hpp"
#include "tiles/sweep.hpp"

namespace steepest {
namespace {

// The largest copy of the data that is made, which holds a batch of a lazy source.
constexpr Index most_packed_numbers = 1 << 23;

// One per thread.
class RootFinder {
 public:
  RootFinder(const Kernels& kernels, const GroupData& data, const GroupRuns& groups,
             const GroupRoots& out, Index most_depth)
      : kernels_(kernels),
        groups_(groups),
        out_(out),
        lanes_(kernels.lanes),
        centred_(out.root_weights != nullptr),
        p_(data.features + data.targets),
        pivots_(centred_ + data.features),
        stride_((pivots_ + 1 + std::max(most_depth, pivots_ + 1)) * lanes_),
        loader_(kernels, data, nullptr, groups, most_depth),
        memory_((centred_ + p_ + 1) * stride_),
        shift_(p_ * lanes_),
        rows_{memory_.data(), stride_, centred_ + p_} {}

  void reduce(Index begin, Index end) {
    queue_.resize(end - begin);
    std::iota(queue_.begin(), queue_.end(), begin);
    std::stable_sort(queue_.begin(), queue_.end(),
                     [&](Index a, Index b) { return length(a) < length(b); });
    for (Members members = batch_at(0); members.count;) {
      const Members next = batch_at(members.groups + members.count - queue_.data());
      loader_.set_bases(members);
      depth_ = 0;
      if (is_long(members.groups[0])) {
        take_long(members.groups[0]);
      } else {
        take(loader_.side_by_side(members, next, nothing_ahead_), false);
      }
      write(members);
      members = next;
    }
  }

 private:
  Index length(Index group) const { return groups_.bounds[group + 1] - groups_.bounds[group]; }
  bool is_long(Index group) const { return length(group) > tuning::short_group_rows; }
  double& at(Index row, Index column, Index lane) const {
    return rows_.entries[column * stride_ + row * lanes_ + lane];
  }

  Members batch_at(Index place) const {
    Members batch{queue_.data() + place, std::min(lanes_, Index(queue_.size()) - place)};
    while (batch.count > 1 && is_long(batch.groups[batch.count - 1])) --batch.count;
    return batch;
  }

  void take(const GroupTile& tile, bool pooled) {
    if (centred_ && !depth_) {
      GroupBatch batch{};
      batch.features = p_, batch.pooled = pooled, batch.shift = shift_.data();
      kernels_.of<GroupsKernels>().find_shift(batch, tile, true);
    }
    kernels_.of<GroupRootsKernels>().append(rows_, depth_, tile,
                                            centred_ ? shift_.data() : nullptr);
    depth_ += tile.depth;
    shorten();
  }

  // Rows that are few enough already are only centred.
  void shorten() {
    const GroupRootsKernels& kernels = kernels_.of<GroupRootsKernels>();
    if (depth_ <= pivots_ + 1) return kernels.reflect(rows_, depth_, centred_);
    kernels.reflect(rows_, depth_, pivots_);
    kernels.gather_norms(rows_, depth_, pivots_);
    depth_ = pivots_ + 1;
  }

  void take_long(Index group) {
    const Index end = groups_.bounds[group + 1];
    for (Index row = groups_.bounds[group]; row < end; row += tuning::group_tile_rows) {
      take(loader_.pooled(row, std::min(tuning::group_tile_rows, end - row)), true);
    }
    for (Index apart = 1; apart < lanes_; apart *= 2) {
      for (Index j = 0; j < rows_.columns; ++j) {
        for (Index i = 0; i < depth_; ++i) {
          for (Index s = 0; s < lanes_; ++s) at(depth_ + i, j, s) = at(i, j, s ^ apart);
        }
      }
      depth_ *= 2;
      shorten();
    }
  }

  void write(Members members) const {
    for (Index s = 0; s < members.count; ++s) {
      const Index group = members.groups[s], first = out_.bounds[group];
      for (Index i = 0; i < out_.bounds[group + 1] - first; ++i) {
        double* const row = out_.root + (first + i) * p_;
        for (Index j = 0; j < p_; ++j) row[j] = at(centred_ + i, centred_ + j, s);
      }
      if (!centred_) continue;
      // The first row is +-sqrt(weight) [1, mean - shift].
      out_.root_weights[group] = std::abs(at(0, 0, s));
      for (Index j = 0; j < p_; ++j) {
        out_.shift[group * p_ + j] = shift_.data()[j * lanes_ + s];
        out_.offset[group * p_ + j] = at(0, 1 + j, s) / at(0, 0, s);
      }
    }
  }

  const Kernels& kernels_;
  const GroupRuns& groups_;
  const GroupRoots& out_;
  const Index lanes_, centred_, p_, pivots_, stride_;
  BatchLoader loader_;
  Lookahead nothing_ahead_;
  Buffer memory_, shift_;
  const RootRows rows_;
  std::vector<Index> queue_;
  Index depth_ = 0;
};

void find_roots(Context& context, const GroupData& data, const GroupRuns& groups,
                const GroupRoots& out) {
  const Index* const bounds = groups.bounds;
  const Index rows = bounds[groups.count], lanes = context.kernels->lanes;
  if (!rows) return;
  Index longest = 0;
  for (Index i = 0; i < groups.count; ++i) longest = std::max(longest, bounds[i + 1] - bounds[i]);
  longest = std::min(longest, tuning::short_group_rows);
  const Index most_depth = round_up(std::max(longest, tuning::group_tile_rows / lanes), lanes);

  // A tile takes the groups that start in it.
  const auto first_from = [&](Index row) {
    return std::lower_bound(bounds, bounds + groups.count, row) - bounds;
  };
  const Index products = 2 * (data.features + 1) * (data.features + data.targets);
  const Index work = row_work(data.columns) + products / tuning::products_per_work;
  Sweep sweep(context, rows, tuning::group_task_rows, work, 0);
  auto finders = per_thread<RootFinder>(sweep, *context.kernels, data, groups, out, most_depth);
  sweep.run([&](const Tile& tile) {
    finders[tile.thread_id].reduce(first_from(tile.begin), first_from(tile.begin + tile.rows));
  });
}

// The same data, stored by rows in `room`.
GroupData by_rows(Context& context, GroupData data, double* room) {
  const View& all = data.columns;
  const Index cols = all.cols, size = sizeof(double);
  const Tiling tiling{Orientation::columns, tuning::group_tile_rows};
  Sweep sweep(context, all.rows, tiling.rows, row_work(all), 0);
  auto loaders = per_thread<Loader>(sweep, *context.kernels, all, tiling);
  sweep.run([&](const Tile& tile) {
    const ColumnTile columns = loaders[tile.thread_id].columns(tile.begin, tile.rows);
    for (Index j = 0; j < cols; ++j) {
      const double* const from = doubles(columns, j);
      for (Index i = 0; i < tile.rows; ++i) room[(tile.begin + i) * cols + j] = from[i];
    }
  });
  Part part = all.parts[0];
  part.data = reinterpret_cast<const char*>(room), part.type = Type::f64;
  part.cols = cols, part.row_step = cols * size, part.col_step = size;
  data.columns.parts = {part};
  return data;
}

}  // namespace

void group_roots(Context& context, const GroupData& data, const GroupRuns& groups,
                 const GroupRoots& out) {
  // A scattered row of a table costs a cache line for each column, and a line or two once packed.
  const View& all = data.columns;
  const bool is_table = all.parts[0].row_step <= Index(sizeof(double));
  if (!groups.order || !is_table || all.rows * all.cols > most_packed_numbers) {
    return find_roots(context, data, groups, out);
  }
  const Buffer room(all.rows * all.cols);
  find_roots(context, by_rows(context, data, room.data()), groups, out);
}

}  // namespace steepest
