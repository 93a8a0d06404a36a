// Each group is summed, solved and refined by one thread while its rows are in cache.
//
// Short groups of like length go side by side, one in each lane. A long one has a pooled batch to
// itself, and is read in tiles. Which groups share a batch depends on the bounds alone. Groups that
// are targets go side by side however long they are, and are read in tiles too.
#include "passes/groups/groups.hpp"

#include <numeric>

#include "passes/groups/groups_loader.hpp"
#include "passes/small/bundles.hpp"
#include "tiles/prefetcher.hpp"
#include "tiles/shifts.hpp"
#include "tiles/sweep.hpp"

namespace steepest {
namespace {

struct Fitting {
  const SmallOptions& options;
  const GroupLimits& limits;
  const GroupFits& fits;
};

Index part_of_targets(const GroupData& data) {
  return Index(data.columns.parts.size()) - 1 - data.weighted;
}

GroupData with_first_targets(GroupData data, Index count) {
  data.columns.cols -= data.targets - count;
  data.columns.parts[part_of_targets(data)].cols = data.targets = count;
  return data;
}

struct Task {
  const Kernels& kernels;
  const GroupData& data;
  const GroupRuns& groups;
  const GroupMoments& moments;
  const Fitting* fitting;  // null if only the moments are wanted
  const std::vector<Bundle> bundles = bundles_of(data.features, data.targets);
  const GroupData first_bundle = with_first_targets(data, bundles[0].size);

  Index rows_of(Index group) const { return groups.bounds[group + 1] - groups.bounds[group]; }
  Index longest() const {
    Index most = 0;
    for (Index i = 0; i < groups.count; ++i) most = std::max(most, rows_of(i));
    return most;
  }
};

// The batches of some neighbouring groups. A batch waits for its longest, so the short groups are
// sorted by length. The long ones follow.
class BatchQueue {
 public:
  BatchQueue(const Task& task, Index most_groups) : task_(task), groups_(most_groups) {}

  void fill(Index begin, Index end) {
    const auto rank_of = [&](Index i) { return std::min(length_of(i), too_long); };
    size_ = end - begin, taken_ = 0;
    std::iota(groups_.begin(), groups_.begin() + size_, begin);
    const auto is_shorter = [&](Index a, Index b) { return rank_of(a) < rank_of(b); };
    if (std::is_sorted(groups_.begin(), groups_.begin() + size_, is_shorter)) return;
    Index places[too_long + 2] = {};
    for (Index i = begin; i < end; ++i) ++places[rank_of(i) + 1];
    std::partial_sum(places, places + too_long + 1, places);
    for (Index i = begin; i < end; ++i) groups_[places[rank_of(i)]++] = i;
  }

  Members front() const {
    Members next{groups_.data() + taken_, std::min(task_.kernels.lanes, size_ - taken_)};
    while (next.count > 1 && length_of(next.groups[next.count - 1]) >= too_long) --next.count;
    return next;
  }

  Members pop() {
    const Members next = front();
    taken_ += next.count;
    return next;
  }

 private:
  static constexpr Index too_long = tuning::short_group_rows + 1;

  Index length_of(Index group) const { return task_.groups.targets ? 0 : task_.rows_of(group); }

  const Task& task_;
  std::vector<Index> groups_;
  Index size_ = 0, taken_ = 0;
};

// One per thread. It changes with every batch, so it shares no cache line with the next one.
class alignas(tuning::cache_line_bytes) BatchSolver {
 public:
  BatchSolver(const Task& task, Index most_depth, Index most_groups, const Prefetcher& of_tiles)
      : task_(task),
        kernels_(task.kernels.of<GroupsKernels>()),
        lanes_(task.kernels.lanes),
        n_(task.data.features),
        k_(task.first_bundle.targets),
        p_(n_ + k_),
        most_depth_(most_depth),
        data_(task.first_bundle),
        targets_(data_.columns.parts[part_of_targets(data_)]),
        loader_(task.kernels, data_, task.bundles.size() > 1 ? &targets_ : nullptr, task.groups,
                most_depth),
        queue_(task, most_groups),
        of_tiles_(of_tiles),
        penalty_(task.groups.penalty ? room(n_ * n_) : nullptr),
        batch_{.features = n_,
               .targets = k_,
               .pooled = false,
               .shift = room(p_),
               .offset = room(p_),
               .sums = room((p_ + 1) * (p_ + 2) / 2),
               .varies = room(p_),
               .rows = room(1),
               .weight = room(1),
               .mean = room(p_),
               .norms = room(p_),
               .cross = room(p_ * p_),
               .penalty = penalty_,
               .solved = {room(n_ * n_), room(n_), room(k_ * (n_ + 1)), room(k_)},
               .low = room(k_ * (n_ + 1)),
               .gradients = room(k_ * (n_ + 2) * 2),
               .work = room((p_ + 1) * most_depth)},
        summary_{room(1), room(k_), room(k_),
                 task.fitting && task.fitting->fits.errors ? room(k_ * (n_ + 1)) : nullptr},
        refinement_{.grams = {n_, k_, batch_.weight, batch_.mean, batch_.cross},
                    .solved = batch_.solved,
                    .limits = task.fitting ? task.fitting->limits.refinement : RefinementLimits{},
                    .offset = batch_.offset,
                    .penalty = penalty_,
                    .gradients = room(k_ * (n_ + 2)),
                    .low = batch_.low,
                    .error = room(1),
                    .step = room(n_ + 1)},
        null_space_(task.fitting && task.fitting->options.dependence ? room(null_space_entries(n_))
                                                                     : nullptr),
        column_(room(n_ + 1)),
        zeros_(most_depth * lanes_),
        with_target_(n_ + 1) {}

  void fit(Index begin, Index end) {
    queue_.fill(begin, end_ = end);
    for (members_ = queue_.pop(); members_.count; members_ = queue_.pop()) {
      const bool is_alone = members_.count == 1 && !task_.groups.targets;
      batch_.pooled = is_alone && task_.rows_of(members_.groups[0]) > 0;
      for (const Bundle& bundle : task_.bundles) {
        turn_to(bundle);
        const unsigned centred = find_grams();
        if (task_.fitting) {
          write(task_.fitting->fits, solve(*task_.fitting, centred));
        } else {
          write(task_.moments);
        }
      }
    }
  }

 private:
  double* room(Index entries) { return buffers_.emplace_back(entries * lanes_).data(); }

  void turn_to(const Bundle& bundle) {
    const Part& all = task_.data.columns.parts[part_of_targets(data_)];
    bundle_ = bundle, loaded_ = -1;
    targets_.data = all.data + bundle.first * all.col_step;
  }

  // That one also serves for what all the targets share.
  bool is_first_bundle() const { return bundle_.first == 0; }

  // Calls visit(tile, whether it is the first, the lines to come).
  template <class Visit>
  void each_tile(Visit visit) {
    if (task_.groups.targets) return each_tile_of_targets(visit);
    if (!batch_.pooled) return visit(tile_, true, lookahead_.take(lookahead_.size() / 2));
    const Index* const bounds = task_.groups.bounds + members_.groups[0];
    const Index begin = bounds[0], end = bounds[1];
    for (Index row = begin; row < end; row += tuning::group_tile_rows) {
      const Index rows = std::min(tuning::group_tile_rows, end - row);
      if (row != loaded_) tile_ = loader_.pooled(loaded_ = row, rows);
      const bool jumps = row + rows == end && lookahead_.size();
      visit(tile_, row == begin, jumps ? lookahead_.take(lookahead_.size()) : of_tiles_.after(row));
    }
  }

  template <class Visit>
  void each_tile_of_targets(Visit visit) {
    for (Index row = 0, rows = data_.columns.rows; row < rows; row += most_depth_) {
      const Index depth = std::min(most_depth_, rows - row);
      if (row != loaded_) tile_ = loader_.of_targets(members_, end_, loaded_ = row, depth);
      visit(tile_, row == 0, PrefetchCursor{});
    }
  }

  // A target's rows may start in any tile.
  bool awaits_rows() const {
    return task_.groups.targets && std::count(batch_.rows, batch_.rows + lanes_, 0.0);
  }

  // Returns the lanes that hold a group whose Gram is well centred.
  unsigned find_grams() {
    loader_.set_bases(members_);
    // After a long group, the tiles' own prefetches run on into its neighbour.
    const Members next = queue_.front();
    const bool runs_on = batch_.pooled && next.count && next.groups[0] == members_.groups[0] + 1;
    loader_.look_ahead(runs_on ? Members{} : next, lookahead_);
    if (!batch_.pooled && !task_.groups.targets)
      tile_ = loader_.side_by_side(members_, next, lookahead_);
    for (Index s = 0; penalty_ && s < lanes_; ++s) {
      const double* const own = task_.groups.penalty + members_.in_lane(s) * n_ * n_;
      for (Index e = 0; e < n_ * n_; ++e) penalty_[e * lanes_ + s] = own[e];
    }

    unsigned off_centre = ~0u;
    for (int tries = 0; off_centre && tries < centring_tries; ++tries) {
      each_tile([&](const GroupTile& tile, bool first, const PrefetchCursor& ahead) {
        if (!tries && (first || awaits_rows())) kernels_.find_shift(batch_, tile, first);
        kernels_.add_products(batch_, tile, first, ahead);
      });
      off_centre = kernels_.centre(batch_, max_offset_sq_ratio);
    }
    lookahead_.ask_for(lookahead_.size());  // the rest arrives during the solve
    return ~off_centre & ((1u << members_.count) - 1);
  }

  // Returns those of the lanes that are beyond doubt.
  unsigned solve(const Fitting& fitting, unsigned lanes) {
    const SmallSystemKernels& small = task_.kernels.of<SmallSystemKernels>();
    const SmallOptions& options = fitting.options;
    SmallOptions bold = options;
    bold.limits.most_vif = std::max(options.limits.most_vif, fitting.limits.refined_vif);
    const unsigned certain = lanes & small.solve(refinement_.grams, bold, batch_.solved);

    unsigned inexact = certain & kernels_.inexact(batch_, options, fitting.limits);
    if (inexact) small.start_refinement(refinement_, options);
    for (Index steps = 0; inexact && steps < refinement_.limits.most_steps; ++steps) {
      each_tile([&](const GroupTile& tile, bool first, PrefetchCursor) {
        kernels_.add_gradients(batch_, tile, first);
      });
      kernels_.centre_gradients(batch_, options.intercept, refinement_.gradients);
      inexact = certain & small.take_step(refinement_, options);
    }
    const unsigned exact = certain & ~inexact;
    const bool writes_roots = fitting.fits.roots && is_first_bundle();
    if (writes_roots && bold.limits.most_vif > options.limits.most_vif) refine_roots(exact);
    if (!options.dependence || !exact) return exact;
    const auto refine = [](void* self, Index j) {
      static_cast<BatchSolver*>(self)->refine_feature(j);
    };
    return small.shorten(refinement_.grams, options, batch_.solved, null_space_, exact,
                         {refine, this});
  }

  // As if feature j were the one target. The first step leaves an error below the rounding of the
  // rows, and the second measures the residuals.
  void refine_feature(Index j) {
    const SmallSystemKernels& small = task_.kernels.of<SmallSystemKernels>();
    const SmallOptions& options = task_.fitting->options;
    SmallRefinement state = of_one_target(null_space_);
    state.solved.squares = null_space_ + (n_ + 1) * lanes_;
    small.start_refinement(state, options);
    for (int steps = 0; steps < 2; ++steps) {
      find_gradient(null_space_, [j](const GroupTile& tile) { return tile.columns[j]; });
      small.take_step(state, options);
    }
  }

  void refine_roots(unsigned lanes) {
    const auto at_column = [](void* owner, Index) {
      BatchSolver& self = *static_cast<BatchSolver*>(owner);
      self.find_gradient(self.column_, [&](const GroupTile&) { return self.zeros_.data(); });
    };
    task_.kernels.of<SmallSystemKernels>().refine_roots(
        of_one_target(column_), task_.fitting->options, lanes, {at_column, this});
  }

  SmallRefinement of_one_target(double* theta) const {
    SmallRefinement state = refinement_;
    state.grams.targets = 1, state.solved.theta = theta;
    return state;
  }

  // At theta, for the one target that target_of(tile) gives.
  template <class Target>
  void find_gradient(double* theta, Target target_of) {
    GroupBatch batch = batch_;
    batch.targets = 1, batch.solved.theta = theta;
    each_tile([&](GroupTile tile, bool first, PrefetchCursor) {
      *std::copy_n(tile.columns, n_, with_target_.begin()) = target_of(tile);
      tile.columns = with_target_.data();
      kernels_.add_gradients(batch, tile, first);
    });
    kernels_.centre_gradients(batch, task_.fitting->options.intercept, refinement_.gradients);
  }

  // The entries of each lane go to its group's row of `to`, whose rows are `stride` apart.
  template <class Number>
  void copy(const double* from, Index size, Number* to, Index stride) const {
    const Index lanes = lanes_;
    const auto [groups, count] = members_;
    for (Index e = 0; e < size; ++e, from += lanes) {
      for (Index s = 0; s < count; ++s) to[groups[s] * stride + e] = Number(from[s]);
    }
  }

  // Of the targets that no earlier bundle has written, each of which has `size` entries.
  void copy_targets(const double* from, Index size, double* to, Index stride) const {
    const Index shared = bundle_.shared;
    copy(from + shared * size * lanes_, (k_ - shared) * size, to + (bundle_.first + shared) * size,
         stride);
  }

  void write(const GroupMoments& moments) const {
    const Index columns = n_ + task_.data.targets;
    copy_targets(batch_.mean + n_ * lanes_, 1, moments.mean + n_, columns);
    copy_targets(batch_.norms + n_ * lanes_, 1, moments.norms + n_, columns);
    if (!is_first_bundle()) return;
    copy(batch_.weight, 1, moments.weight, 1);
    copy(batch_.mean, n_, moments.mean, columns);
    copy(batch_.norms, n_, moments.norms, columns);
  }

  void write(const GroupFits& fits, unsigned certain) const {
    const Index targets = task_.data.targets;
    const auto [groups, count] = members_;
    kernels_.sum_up(batch_, task_.fitting->options.intercept, summary_);
    copy_targets(batch_.solved.theta, n_ + 1, fits.theta, targets * (n_ + 1));
    copy_targets(summary_.residual_norm, 1, fits.residual_norm, targets);
    copy_targets(summary_.r2, 1, fits.r2, targets);
    if (fits.errors) copy_targets(summary_.errors, n_ + 1, fits.errors, targets * (n_ + 1));
    const bool has_factors = (task_.moments.weight || fits.roots) && !spares_factors(certain);
    if (has_factors && task_.moments.weight) write(task_.moments);
    if (!is_first_bundle()) {
      for (Index s = 0; s < count; ++s) fits.certain[groups[s]] &= certain >> s & 1;
      return;
    }
    copy(batch_.rows, 1, fits.rows, 1);
    copy(summary_.rank, 1, fits.rank, 1);
    for (Index s = 0; s < count; ++s) fits.certain[groups[s]] = certain >> s & 1;
    if (!has_factors || !fits.roots) return;
    copy(batch_.solved.inverse_root, n_ * n_, fits.roots, n_ * n_);
    for (Index s = 0; s < count; ++s) {
      const Index rank = fits.rank[groups[s]];
      if (rank < n_) write_short_roots(s, rank, fits.roots + groups[s] * n_ * n_);
    }
  }

  bool spares_factors(unsigned certain) const {
    const auto is_full = [&](double rank) { return rank == double(n_); };
    return task_.fitting->limits.spares_factors && task_.bundles.size() == 1 &&
           certain == (1u << members_.count) - 1 &&
           std::all_of(summary_.rank, summary_.rank + members_.count, is_full);
  }

  bool is_idle(Index j, Index lane) const { return batch_.solved.vif[j * lanes_ + lane] == 0; }

  void write_short_roots(Index lane, Index rank, double* out) const {
    const double* const T = batch_.solved.inverse_root + lane;
    for (Index j = 0, kept = 0, null = rank; j < n_; ++j) {
      const bool idle = is_idle(j, lane);
      double* const column = out + (idle ? null++ : kept++);
      for (Index i = 0; i < n_; ++i) column[i * n_] = idle && i == j ? 1 : T[(i * n_ + j) * lanes_];
    }
  }

  const Task& task_;
  const GroupsKernels& kernels_;
  const Index lanes_, n_, k_, p_, most_depth_;
  GroupData data_;  // with the targets of the bundle at hand
  Part& targets_;
  Bundle bundle_{};
  BatchLoader loader_;
  BatchQueue queue_;
  Lookahead lookahead_;
  const Prefetcher& of_tiles_;
  std::vector<Buffer> buffers_;
  double* const penalty_;
  GroupBatch batch_;
  const GroupSummary summary_;
  const SmallRefinement refinement_;
  double* const null_space_;
  double* const column_;  // of T, with its intercept
  const std::vector<double> zeros_;
  std::vector<const double*> with_target_;  // a tile's features, and then a column to fit
  GroupTile tile_{};
  Members members_{};
  Index loaded_ = -1;  // the first row of `tile_`, where a batch has several
  Index end_ = 0;      // of the groups in the queue
};

void run(Context& context, const Task& task) {
  const GroupData& data = task.first_bundle;
  const GroupRuns& groups = task.groups;
  if (!groups.count || !data.columns.rows) return;
  const Index lanes = task.kernels.lanes, p = data.features + data.targets;
  const Index bundles = Index(task.bundles.size());
  const Index rows = groups.bounds[groups.count] - groups.bounds[0];

  // The sweep is over the rows, with a few more for each group's solve. A tile takes the groups
  // that start in it.
  // Many bundles make for short tasks, which must then hold whole batches.
  const bool fills_batches =
      groups.targets || (bundles > 1 && rows <= groups.count * tuning::short_group_rows);
  const Index together = fills_batches ? lanes : 1;
  const auto start_of = [&](Index i) { return groups.bounds[i] - groups.bounds[0] + i * p; };
  const auto first_from = [&](Index position) {
    const auto is_before = [&](const Index& bound) {
      return start_of(&bound - groups.bounds) < position;
    };
    const Index first =
        std::partition_point(groups.bounds, groups.bounds + groups.count, is_before) -
        groups.bounds;
    return std::min(round_up(first, together), groups.count);
  };
  const Index work = row_work(data.columns) + p * p / 2 / tuning::products_per_work;
  const Index least_rows =
      groups.targets ? std::max(tuning::group_task_rows * tuning::most_group_task_growth / 2,
                                lanes * (data.columns.rows + p))
                     : ceil_div(tuning::group_task_rows, bundles);
  const Index task_rows = std::clamp(rows / tuning::enough_group_tasks, least_rows,
                                     least_rows * tuning::most_group_task_growth);
  Sweep sweep(context, start_of(groups.count), task_rows, work * bundles, 0);

  const Index longest = std::min(task.longest(), tuning::short_group_rows);
  // The lanes of a tile of targets stay in the level 1 cache, unless that leaves too few rows.
  const Index depth = groups.targets ? std::min(longest, 512 / p) : longest;
  const Index most_depth = round_up(std::max(depth, tuning::group_tile_rows / lanes), lanes);
  const Index most_groups = std::min(groups.count, task_rows / p + 1 + together);
  const bool shuffled = groups.order;  // then the loader prefetches, and this does not
  const Prefetcher of_tiles(data.columns,
                            {Orientation::columns, tuning::group_tile_rows, false, shuffled});
  auto solvers = per_thread<BatchSolver>(sweep, task, most_depth, most_groups, of_tiles);
  sweep.run([&](const Tile& tile) {
    solvers[tile.thread_id].fit(first_from(tile.begin), first_from(tile.begin + tile.rows));
  });
}

}  // namespace

void fit_groups(Context& context, const GroupData& data, const GroupRuns& groups,
                const SmallOptions& options, const GroupLimits& limits, const GroupMoments& moments,
                const GroupFits& fits) {
  const Fitting fitting{options, limits, fits};
  run(context, {*context.kernels, data, groups, moments, &fitting});
}

void group_moments(Context& context, const GroupData& data, const GroupRuns& groups,
                   const GroupMoments& moments) {
  run(context, {*context.kernels, data, groups, moments, nullptr});
}

}  // namespace steepest
