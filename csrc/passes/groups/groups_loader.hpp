// The rows of a batch of groups, as the kernels take them.
#pragma once

#include <utility>

#include "passes/groups/groups.hpp"
#include "passes/groups/groups_lookahead.hpp"
#include "passes/groups/groups_strip.hpp"
#include "tiles/loader.hpp"

namespace steepest {

// The groups of a batch.
struct Members {
  const Index* groups;
  Index count;

  // The last one fills the spare lanes.
  Index in_lane(Index s) const { return groups[std::min(s, count - 1)]; }
};

class BatchLoader {
 public:
  // `bundle` is the part of the data that moves along the targets, or null if it has them all.
  BatchLoader(const Kernels& kernels, const GroupData& data, const Part* bundle,
              const GroupRuns& groups, Index most_depth)
      : plain_(kernels),
        kernels_(kernels.of<GroupsKernels>()),
        data_(data),
        bundle_(bundle),
        groups_(groups),
        lanes_(kernels.lanes),
        stored_(data.columns.cols),
        inputs_(stored_ - data.targets - data.weighted),
        stride_((most_depth + 1) * lanes_),
        loader_(kernels, data.columns, {Orientation::columns, most_depth * lanes_}),
        strip_(kernels, groups, data.columns.rows, most_depth),
        memory_((stored_ + 1 + data.expansion.operations) * stride_),
        bases_(2 * inputs_ * lanes_),
        rows_(most_depth * lanes_),
        next_rows_(groups.order ? rows_.size() : 0),
        slots_(stored_ + data.expansion.operations + spare_slots),
        columns_(data.features + data.targets + spare_slots) {
    for (const Part& part : data.columns.parts) {
      const Index cols = interleaved_columns(part);
      std::vector<Index>& places = places_.emplace_back(most_depth * cols);
      for (Index i = 0; i < most_depth; ++i) {
        for (Index j = 0; j < cols; ++j) places[i * cols + j] = j * stride_ + i * lanes_;
      }
    }
  }

  // For the next tiles.
  void set_bases(Members members) {
    for (Index s = 0; groups_.scale && s < lanes_; ++s) {
      const Index at = members.in_lane(s) * inputs_;
      for (Index j = 0; j < inputs_; ++j) {
        bases_[2 * j * lanes_ + s] = groups_.scale[at + j];
        bases_[(2 * j + 1) * lanes_ + s] = groups_.shift[at + j];
      }
    }
  }

  void look_ahead(Members next, Lookahead& lookahead) const {
    lookahead.clear();
    if (groups_.order || groups_.targets) return;
    const LaneRuns runs = runs_of(next);
    for (const Part& part : data_.columns.parts) lookahead.add(part, runs, next.count);
  }

  // It asks for a third of the lines in `lookahead` or, if the rows are scattered, for all of them.
  GroupTile side_by_side(Members members, Members next, Lookahead& lookahead) {
    const LaneRuns runs = runs_of(members);
    const Index* ahead = nullptr;
    if (groups_.order) {
      LaneRuns to_come = runs_of(next);
      to_come.depth = runs.depth;
      ahead = list_rows(to_come, next_rows_);
    }

    Index j = 0;
    bool listed = false;
    const Index lines_per_column = lookahead.size() / (3 * stored_);
    const std::vector<Index>* places = places_.data();
    for (const Part& part : data_.columns.parts) {
      if (const Index cols = interleaved_columns(part)) {
        for (Index l = 0; l < part.cols; l += cols) {
          kernels_.interleave(column_in(part, l), cols, runs, places->data(), column(j + l),
                              lookahead.take(cols * lines_per_column));
        }
      } else {
        if (!std::exchange(listed, true)) list_rows(runs, rows_);
        const Index lines = is_paced(part) ? part.cols * lines_per_column : 0;
        pick(part, runs.depth, ahead, lookahead.take(lines), j);
      }
      ++places;
      j += part.cols;
    }
    for (j = 0; j < stored_; ++j) slots_[j] = column(j);
    return finish(runs.counts, runs.depth);
  }

  GroupTile pooled(Index begin, Index count) {
    const Index depth = ceil_div(count, lanes_);
    const bool is_strided = bundle_ && !columns_readable_in_place(*bundle_, false);
    if (!groups_.order && count % lanes_ == 0 && !is_strided) {
      const ColumnTile tile = loader_.columns(begin, count);
      for (Index j = 0; j < stored_; ++j) slots_[j] = doubles(tile, j);
    } else {
      for (Index i = 0; i < depth * lanes_; ++i) rows_[i] = row_at(begin + std::min(i, count - 1));
      const bool has_more = begin + count + depth * lanes_ <= groups_.bounds[groups_.count];
      const Index* const ahead =
          has_more && groups_.order ? groups_.order + begin + count : nullptr;
      Index j = 0;
      for (const Part& part : data_.columns.parts) {
        pick(part, depth, ahead, {}, j);
        j += part.cols;
      }
      for (j = 0; j < stored_; ++j) slots_[j] = column(j);
    }
    Index counts[LaneRuns::most_lanes];
    for (Index s = 0; s < lanes_; ++s) counts[s] = ceil_div(count - s, lanes_);
    return finish(counts, depth);
  }

  // Some rows of groups that are targets, of which none from `end` on is this thread's. If all of
  // them lack all the rows, the tile has only one.
  GroupTile of_targets(Members members, Index end, Index begin, Index depth) {
    const ColumnTile shared = loader_.columns(begin, depth);
    const double* const y = strip_.at(members.groups[0], end, begin);
    const double* const given = data_.weighted ? doubles(shared, stored_ - 1) : nullptr;
    if (!kernels_.weigh_gaps(y, given, depth, column(inputs_), column(stored_))) depth = 1;
    for (Index j = 0; j < inputs_; ++j) kernels_.spread(doubles(shared, j), depth, column(j));
    for (Index j = 0; j <= inputs_; ++j) slots_[j] = column(j);
    return as_tile(column(stored_), depth);
  }

 private:
  // They keep the short lists that change with every batch off another thread's cache lines.
  static constexpr Index spare_slots = tuning::cache_line_bytes / sizeof(double*);
  static constexpr Index most_rows = std::max(tuning::short_group_rows, tuning::group_tile_rows);

  static const double* column_in(const Part& part, Index j) {
    return reinterpret_cast<const double*>(part.data + j * part.col_step);
  }
  // Whether `pick` asks for the lines that it is given.
  static bool is_paced(const Part& part) {
    return part.cols > 1 && part.col_step == (part.type == Type::f32 ? 4 : 8);
  }
  // How many of them `interleave` takes at a time, or 0 if the rows must be picked.
  Index interleaved_columns(const Part& part) const {
    constexpr Index size = sizeof(double);
    if (groups_.order || part.type != Type::f64) return 0;
    if (part.row_step == size) return 1;
    return part.col_step == size && part.row_step == part.cols * size ? part.cols : 0;
  }
  double* column(Index j) const { return memory_.data() + j * stride_; }
  Index row_at(Index place) const { return groups_.order ? groups_.order[place] : place; }

  // Of a long group, only the first tile.
  LaneRuns runs_of(Members members) const {
    LaneRuns runs;
    runs.depth = 1;
    for (Index s = 0; s < LaneRuns::most_lanes; ++s) {
      const Index* const bounds = groups_.bounds + (s < members.count ? members.groups[s] : 0);
      runs.starts[s] = bounds[0];
      runs.counts[s] = s < members.count ? std::min(bounds[1] - bounds[0], most_rows) : 0;
      runs.depth = std::max(runs.depth, runs.counts[s]);
    }
    return runs;
  }

  const Index* list_rows(const LaneRuns& runs, std::vector<Index>& list) const {
    Index* const rows = list.data();
    const Index *const order = groups_.order, count = runs.depth * lanes_;
    kernels_.list_rows(runs, rows);
    if (!order || !groups_.bounds[groups_.count]) return rows;
    for (Index i = 0; i < count; ++i) rows[i] = order[rows[i]];
    return rows;
  }

  // The listed rows, into the columns from j on.
  void pick(const Part& part, Index depth, const Index* ahead, PrefetchCursor lines, Index j) {
    kernels_.pick({part.data, part.type, part.cols, part.row_step, part.col_step, rows_.data(),
                   depth * lanes_, ahead, &part == bundle_},
                  column(j), stride_, lines);
  }

  GroupTile finish(const Index* counts, Index depth) {
    double* const weights = column(stored_);
    kernels_.pad_weights(data_.weighted ? slots_[stored_ - 1] : nullptr, counts, depth, weights);
    return as_tile(weights, depth);
  }

  GroupTile as_tile(const double* weights, Index depth) {
    if (!data_.expansion.outputs) return {slots_.data(), weights, depth, !data_.weighted};
    std::copy_n(&slots_[inputs_], data_.targets, &columns_[data_.features]);
    expand(weights, depth);
    return {columns_.data(), weights, depth, !data_.weighted};
  }

  // In each lane's own basis.
  void expand(const double* weights, Index depth) {
    const Expansion& e = data_.expansion;
    for (Index j = 0; j < inputs_; ++j) {
      const double* const scale = &bases_[2 * j * lanes_];
      kernels_.rescale(slots_[j], weights, depth, scale, scale + lanes_, column(j));
      slots_[j] = column(j);
    }
    expand_terms(plain_, e, inputs_, depth * lanes_, slots_.data(), column(stored_ + 1), stride_);
    for (Index j = 0; j < data_.features; ++j) columns_[j] = slots_[e.outputs[j]];
  }

  const Kernels& plain_;
  const GroupsKernels& kernels_;
  const GroupData& data_;
  const Part* const bundle_;
  const GroupRuns& groups_;
  const Index lanes_, stored_, inputs_, stride_;
  Loader loader_;
  TargetStrip strip_;
  Buffer memory_, bases_;
  std::vector<Index> rows_, next_rows_;
  std::vector<std::vector<Index>> places_;  // for `interleave`, by part
  std::vector<const double*> slots_, columns_;
};

}  // namespace steepest
