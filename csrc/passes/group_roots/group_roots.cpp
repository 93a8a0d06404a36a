// Short groups of like length go side by side, one in each lane. The lanes share out the rows of a
// long one, and then fold their triangles together.
#include "passes/group_roots/group_roots.hpp"

#include <cmath>
#include <numeric>

#include "passes/groups/groups_loader.hpp"
#include "tiles/sweep.hpp"

namespace steepest {
namespace {

// Leaves pivots + 1 rows.
void fold(const Kernels& kernels, const RootRows& rows, Index depth, Index pivots) {
  kernels.of<GroupRootsKernels>().reflect(rows, depth, pivots);
  kernels.of<GroupRootsKernels>().gather_norms(rows, depth, pivots);
}

// One per thread.
class alignas(tuning::cache_line_bytes) RootFinder {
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
    fold(kernels_, rows_, depth_, pivots_);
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

// One per thread. A group with few enough rows keeps them. The others wait for a lane each.
class alignas(tuning::cache_line_bytes) RootMerger {
 public:
  RootMerger(const Kernels& kernels, const RootPairs& pairs, const GroupRoots& out,
             Index most_depth)
      : kernels_(kernels),
        pairs_(pairs),
        out_(out),
        lanes_(kernels.lanes),
        p_(pairs.features + pairs.targets),
        memory_(p_ * most_depth * lanes_),
        rows_{memory_.data(), most_depth * lanes_, p_} {}

  void merge(Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      if (pairs_.rows_of(i) <= pairs_.features + 1) {
        join(i, {out_.root + out_.bounds[i] * p_, p_, 1});
        continue;
      }
      join(i, in_lane(waiting_));
      groups_[waiting_++] = i;
      if (waiting_ == lanes_) fold_waiting();
    }
    if (waiting_) fold_waiting();
  }

 private:
  struct Matrix {
    double* entries;
    Index row_step, col_step;
    double& operator()(Index i, Index j) const { return entries[i * row_step + j * col_step]; }
  };

  Matrix in_lane(Index s) const { return {rows_.entries + s, lanes_, rows_.stride}; }

  // Merges the means, and writes out all the rows.
  void join(Index i, Matrix to) const {
    Index top = 0;
    for (const PlacedRoots* side : {&pairs_.a, &pairs_.b}) {
      if (side->places[i] < 0) continue;
      const double* from = side->root + side->bounds[side->places[i]] * p_;
      for (const Index end = top + side->rows_of(i); top < end; ++top, from += p_) {
        for (Index j = 0; j < p_; ++j) to(top, j) = from[j];
      }
    }
    if (pairs_.is_shared(i)) return merge_means(i, &to(top, 0), to.col_step);
    const PlacedRoots& only = pairs_.a.places[i] < 0 ? pairs_.b : pairs_.a;
    const Index at = only.places[i];
    out_.root_weights[i] = only.root_weights[at];
    for (Index j = 0; j < p_; ++j)
      set_mean(i, j, only.shift[at * p_ + j], only.offset[at * p_ + j]);
  }

  // The step from the heavier mean rounds least.
  void merge_means(Index i, double* drift, Index col_step) const {
    const auto weight = [i](const PlacedRoots& side) { return side.root_weights[side.places[i]]; };
    const bool from_a = weight(pairs_.a) >= weight(pairs_.b);
    const PlacedRoots &heavy = from_a ? pairs_.a : pairs_.b, &light = from_a ? pairs_.b : pairs_.a;
    const double total = out_.root_weights[i] = std::hypot(weight(heavy), weight(light));
    const double share = weight(light) / total, spread = weight(light) * (weight(heavy) / total);
    for (Index j = 0, h = heavy.places[i] * p_, l = light.places[i] * p_; j < p_; ++j, ++h, ++l) {
      const double gap = (light.shift[l] - heavy.shift[h]) + (light.offset[l] - heavy.offset[h]);
      set_mean(i, j, heavy.shift[h], heavy.offset[h] + share * share * gap);
      drift[j * col_step] = spread * gap;
    }
  }

  // As a rounded sum and its error.
  void set_mean(Index i, Index j, double shift, double offset) const {
    const double sum = shift + offset, part = sum - shift;
    out_.shift[i * p_ + j] = sum;
    out_.offset[i * p_ + j] = (shift - (sum - part)) + (offset - part);
  }

  void fold_waiting() {
    Index depths[LaneRuns::most_lanes] = {};
    for (Index s = 0; s < waiting_; ++s) depths[s] = pairs_.rows_of(groups_[s]);
    const Index depth = *std::max_element(depths, depths + waiting_);
    for (Index s = 0; s < lanes_; ++s) {
      for (Index i = depths[s]; i < depth; ++i) {
        for (Index j = 0; j < p_; ++j) in_lane(s)(i, j) = 0;
      }
    }
    fold(kernels_, rows_, depth, pairs_.features);
    for (Index s = 0; s < waiting_; ++s) {
      const Matrix from = in_lane(s);
      double* to = out_.root + out_.bounds[groups_[s]] * p_;
      for (Index i = 0; i <= pairs_.features; ++i) {
        for (Index j = 0; j < p_; ++j) *to++ = from(i, j);
      }
    }
    waiting_ = 0;
  }

  const Kernels& kernels_;
  const RootPairs& pairs_;
  const GroupRoots& out_;
  const Index lanes_, p_;
  Buffer memory_;
  const RootRows rows_;
  Index groups_[LaneRuns::most_lanes], waiting_ = 0;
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
  if (!groups.order || !is_table || all.rows * all.cols > tuning::packed_group_numbers) {
    return find_roots(context, data, groups, out);
  }
  const Buffer room(all.rows * all.cols);
  find_roots(context, by_rows(context, data, room.data()), groups, out);
}

void bound_merged_roots(const RootPairs& pairs, Index* bounds) {
  bounds[0] = 0;
  for (Index i = 0; i < pairs.count; ++i) {
    bounds[i + 1] = bounds[i] + std::min(pairs.rows_of(i), pairs.features + 1);
  }
}

void merge_roots(Context& context, const RootPairs& pairs, const GroupRoots& out) {
  if (!pairs.count) return;
  Index most_depth = 1;
  for (Index i = 0; i < pairs.count; ++i) most_depth = std::max(most_depth, pairs.rows_of(i));
  const Index numbers = most_depth * (pairs.features + pairs.targets);
  const Index work = numbers + numbers * pairs.features / tuning::products_per_work;
  const Index tile_groups =
      round_up(ceil_div(tuning::group_task_rows, most_depth), LaneRuns::most_lanes);
  Sweep sweep(context, pairs.count, tile_groups, work, 0);
  auto mergers = per_thread<RootMerger>(sweep, *context.kernels, pairs, out, most_depth);
  sweep.run(
      [&](const Tile& tile) { mergers[tile.thread_id].merge(tile.begin, tile.begin + tile.rows); });
}

}  // namespace steepest
