// The rows of a batch of groups, as the kernels take them.
#pragma once

#include <utility>

#include "passes/groups/groups.hpp"
#include "tiles/loader.hpp"

namespace steepest {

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
        memory_((stored_ + 1 + data.expansion.operations) * stride_),
        bases_(2 * inputs_ * lanes_),
        rows_(most_depth * lanes_),
        slots_(stored_ + data.expansion.operations),
        columns_(data.features + data.targets) {}

  // Of the groups from `first` on, for the next tiles. The last one fills the spare lanes.
  void set_bases(Index first, Index count) {
    for (Index s = 0; groups_.scale && s < lanes_; ++s) {
      const Index at = (first + std::min(s, count - 1)) * inputs_;
      for (Index j = 0; j < inputs_; ++j) {
        bases_[2 * j * lanes_ + s] = groups_.scale[at + j];
        bases_[(2 * j + 1) * lanes_ + s] = groups_.shift[at + j];
      }
    }
  }

  GroupTile side_by_side(Index first, Index count) {
    const Index* const bounds = groups_.bounds + first;
    Index starts[most_lanes] = {}, counts[most_lanes] = {}, depth = 1;
    for (Index s = 0; s < count; ++s) {
      starts[s] = bounds[s];
      counts[s] = bounds[s + 1] - bounds[s];
      depth = std::max(depth, counts[s]);
    }
    Index j = 0;
    bool listed = false;
    for (const Part& part : data_.columns.parts) {
      if (!groups_.order && columns_readable_in_place(part, false)) {
        for (Index l = 0; l < part.cols; ++l) slots_[j + l] = column_in(part, l);
        const auto columns = reinterpret_cast<const void* const*>(slots_.data() + j);
        kernels_.interleave({columns, 0, part.cols}, starts, counts, depth, column(j), stride_);
        prefetch_odd_part(part, bounds[count], bounds[count] - bounds[0]);
      } else {
        if (!std::exchange(listed, true)) list_rows(starts, counts, depth);
        pick(part, depth, bounds[count], j);
      }
      j += part.cols;
    }
    for (j = 0; j < stored_; ++j) slots_[j] = column(j);
    return finish(counts, depth);
  }

  GroupTile pooled(Index begin, Index count) {
    const Index depth = ceil_div(count, lanes_);
    const bool is_strided = bundle_ && !columns_readable_in_place(*bundle_, false);
    if (!groups_.order && count % lanes_ == 0 && !is_strided) {
      const ColumnTile tile = loader_.columns(begin, count);
      for (Index j = 0; j < stored_; ++j) slots_[j] = doubles(tile, j);
    } else {
      for (Index i = 0; i < depth * lanes_; ++i) rows_[i] = row_at(begin + std::min(i, count - 1));
      Index j = 0;
      for (const Part& part : data_.columns.parts) {
        pick(part, depth, begin + count, j);
        j += part.cols;
      }
      for (j = 0; j < stored_; ++j) slots_[j] = column(j);
    }
    Index counts[most_lanes];
    for (Index s = 0; s < lanes_; ++s) counts[s] = ceil_div(count - s, lanes_);
    return finish(counts, depth);
  }

  // `pick` asks for the first half of the next batch's rows, and leaves the kernels the second.
  // Memory is then busy during both.
  PrefetchCursor not_asked_for(PrefetchCursor lines) const {
    const Part& first = data_.columns.parts[0];
    if (first.cols > 1 && is_dense(first)) lines.next += (lines.end - lines.next) / 2;
    return lines;
  }

 private:
  static constexpr Index most_lanes = line_doubles;

  static const double* column_in(const Part& part, Index j) {
    return reinterpret_cast<const double*>(part.data + j * part.col_step);
  }
  bool is_dense(const Part& part) const {
    return !groups_.order && part.row_step == part.cols * part.col_step;
  }
  double* column(Index j) const { return memory_.data() + j * stride_; }
  Index row_at(Index place) const { return groups_.order ? groups_.order[place] : place; }

  // A `Prefetcher` knows only the parts that have the first one's step.
  // GCC drops the calls to a function that only prefetches, unless it is inlined.
  __attribute__((always_inline)) void prefetch_odd_part(const Part& part, Index begin,
                                                        Index count) const {
    if (part.row_step == data_.columns.parts[0].row_step) return;
    const Index end = std::min(begin + count, data_.columns.rows);
    for (Index j = 0; j < part.cols; ++j) {
      for (Index i = begin; i < end; i += line_doubles)
        __builtin_prefetch(column_in(part, j) + i, 0, 2);
    }
  }

  // A group is padded with its last row, and an empty lane with any.
  void list_rows(const Index* starts, const Index* counts, Index depth) {
    const Index lanes = lanes_, *const order = groups_.order;
    for (Index s = 0; s < lanes; ++s) {
      const Index start = starts[s], count = counts[s];
      Index* const out = rows_.data() + s;
      for (Index i = 0; i < count; ++i) out[i * lanes] = order ? order[start + i] : start + i;
      const Index last = count ? out[(count - 1) * lanes] : 0;
      for (Index i = count; i < depth; ++i) out[i * lanes] = last;
    }
  }

  // The listed rows, into the columns from j on. The rows from `next` on are asked for.
  void pick(const Part& part, Index depth, Index next, Index j) {
    const Index count = depth * lanes_;
    const bool has_more = next + count <= groups_.bounds[groups_.count];
    kernels_.pick(
        {part.data, part.type, part.cols, part.row_step, part.col_step, rows_.data(), count,
         has_more && groups_.order ? groups_.order + next : nullptr,
         has_more && is_dense(part) ? part.data + next * part.row_step : nullptr, &part == bundle_},
        column(j), stride_);
  }

  GroupTile finish(const Index* counts, Index depth) {
    double* const weights = column(stored_);
    kernels_.pad_weights(data_.weighted ? slots_[stored_ - 1] : nullptr, counts, depth, weights);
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
  Buffer memory_, bases_;
  std::vector<Index> rows_;
  std::vector<const double*> slots_, columns_;
};

}  // namespace steepest
