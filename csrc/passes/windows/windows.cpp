// Each group is cut into blocks, and a lane fits the windows that end in one block. They share a
// core of whole blocks, whose Gram is a suffix sum plus a prefix sum within chunks of as many
// blocks (van Herk, Gil and Werman). So no step takes longer for a longer window.
#include "passes/windows/windows.hpp"

#include <cmath>
#include <functional>

#include "tiles/loader.hpp"
#include "tiles/sweep.hpp"

namespace steepest {
namespace {

// The lanes of the widest vectors.
constexpr Index most_lanes = 8;

struct Block {
  Index first, begin, end;  // `first` is the first row of its group
  Index slot;               // of its Gram, if a later block needs that, or else of the next such
};

struct Chunk {
  Index slot, blocks;
  bool has_suffixes;
};

// The lanes keep a Gram for each row of a block, and the call two for each block. Large Grams get
// blocks of the length at which the two together take the least memory.
Index most_block_rows(Index rows, GramLayout at) {
  const Index leanest = Index(std::sqrt(2.0 * double(rows) / most_lanes));
  return std::clamp(std::max(leanest, tuning::window_block_doubles / at.size),
                    tuning::fewest_window_block_rows, tuning::window_block_rows);
}

struct Plan {
  Plan(const Windows& windows, GramLayout at) {
    const Index most_rows = most_block_rows(windows.bounds[windows.groups], at);
    Index longest = 1;
    for (Index g = 0; g < windows.groups; ++g) {
      longest = std::max(longest, windows.bounds[g + 1] - windows.bounds[g]);
    }
    const Index reach = std::min(windows.reach, longest);
    if (windows.half_life > 0 || reach == longest) {
      rows = std::min(most_rows, longest);
      core_blocks = ceil_div(reach, rows);
    } else {
      rows = reach / ceil_div(reach, most_rows);
      core_blocks = reach / rows - 1;
      tail_rows = reach - 1 - core_blocks * rows;
    }
    for (Index g = 0; g < windows.groups; ++g) add_group(windows.bounds[g], windows.bounds[g + 1]);
  }

  void add_group(Index first, Index end) {
    const Index slot = Index(summed.size());
    for (Index begin = first; begin < end; begin += rows) {
      blocks.push_back({first, begin, std::min(begin + rows, end), Index(summed.size())});
      if (core_blocks && begin + rows < end) summed.push_back(begin);
    }
    for (Index from = slot, last = Index(summed.size()); from < last; from += core_blocks) {
      chunks.push_back({from, std::min(core_blocks, last - from), from + core_blocks < last});
    }
  }

  Index rows, core_blocks, tail_rows = 0;
  std::vector<Block> blocks;
  std::vector<Index> summed;  // the first row of the block in each slot
  std::vector<Chunk> chunks;
};

View first_columns(View view, Index count) {
  view.cols = view.parts[0].cols = count;
  return view;
}

class RollingFit {
 public:
  // What becomes of the windows of a batch, with the kernels' scratch.
  using Finish = std::function<void(const WindowRuns&, double*)>;

  // `counts` is `WindowFits::rows`, or null if `finish` has no use for it.
  RollingFit(Context& context, const View& X, const View& Y, const double* weights,
             const Windows& windows, Index* counts, Finish finish)
      : context_(context),
        X_(X),
        Y_(Y),
        weights_(weights),
        windows_(windows),
        counts_(counts),
        finish_(std::move(finish)) {}

  void run() {
    const Index summed = Index(plan_.summed.size()), chunks = Index(plan_.chunks.size());
    const Index block_work = plan_.rows * size_;
    in_batches(summed, block_work, &RollingFit::sum_blocks);
    in_batches(chunks, summed * size_ / std::max<Index>(chunks, 1), &RollingFit::scan_chunks);
    for (Index b = 1; b < Index(bundles_.size()); ++b)
      std::copy_n(windows_.pending, X_.rows, pending_of(b));
    in_batches(Index(plan_.blocks.size()), block_work * p_, &RollingFit::fit_blocks);
    for (Index b = 1; b < Index(bundles_.size()); ++b) {
      std::transform(pending_of(b), pending_of(b) + X_.rows, pending_of(0), pending_of(0),
                     std::bit_or{});
    }
  }

 private:
  // One for each thread.
  struct Scratch {
    explicit Scratch(const RollingFit& fit)
        : targets(first_columns(fit.Y_, fit.bundles_[0].size)),
          head(fit.batch_size_),
          tail(fit.batch_size_),
          total(fit.size_ * fit.lanes_),
          part(fit.size_ * fit.lanes_),
          kernel(window_scratch(fit.layout_, fit.plan_.rows) * fit.lanes_),
          rows(Buffer::padded(nullptr, fit.plan_.rows * fit.lanes_)),
          places(fit.plan_.rows * fit.lanes_),
          pending(fit.plan_.rows) {
      const Kernels& kernels = *fit.context_.kernels;
      x.reserve(fit.lanes_), y.reserve(fit.lanes_);
      for (Index s = 0; s < fit.lanes_; ++s) {
        x.emplace_back(kernels, fit.X_, Tiling{fit.orientation_, fit.most_rows_});
        y.emplace_back(kernels, targets, Tiling{Orientation::columns, fit.most_rows_});
      }
    }

    Index bundle = 0;          // the one at hand
    View targets;              // its columns of Y
    std::vector<Loader> x, y;  // one for each lane
    Buffer head, tail, total, part, kernel, rows;
    std::vector<Index> places;
    std::vector<unsigned> pending;
  };

  // Gives `step` as many items at a time as there are lanes, once for each bundle.
  void in_batches(Index items, Index work, void (RollingFit::*step)(Scratch&, Index, Index)) {
    if (items == 0) return;
    const Index room =
        tuning::window_scratch_doubles / (window_scratch(layout_, plan_.rows) * lanes_);
    Context limited = context_;
    limited.threads = int(std::clamp<Index>(room, 1, context_.threads));
    const Index bundles = Index(bundles_.size());
    Sweep sweep(limited, round_up(items, lanes_) * bundles, lanes_, work, 0);
    while (Index(scratch_.size()) < sweep.threads())
      scratch_.push_back(std::make_unique<Scratch>(*this));
    sweep.run([&](const Tile& tile) {
      Scratch& scratch = *scratch_[tile.thread_id];
      const Index task = tile.begin / lanes_, first = task / bundles * lanes_;
      const Part& all = Y_.parts[0];
      scratch.bundle = task % bundles;
      scratch.targets.parts[0].data = all.data + bundles_[scratch.bundle].first * all.col_step;
      (this->*step)(scratch, first, std::min(lanes_, items - first));
    });
  }

  // Each bundle has its own verdict on a fit, and its own slots.
  std::uint8_t* pending_of(Index bundle) {
    return bundle ? &later_pending_[(bundle - 1) * X_.rows] : windows_.pending;
  }
  double* slots_of(const Scratch& scratch, const Buffer& grams) const {
    return grams.data() + scratch.bundle * Index(plan_.summed.size()) * size_;
  }

  // The rows of a lane start at `origin`. Those outside [begin, end) have no weight.
  struct Stretch {
    Index origin, begin, end;
  };

  // So many rows of stretch_of(s) go to lane s of the batch.
  template <class StretchOf>
  void interleave(Scratch& scratch, Index rows, const Buffer& batch, StretchOf stretch_of) const {
    if (rows == 0) return;
    const bool by_rows = orientation_ == Orientation::rows;
    LaneRows lanes[most_lanes] = {};
    for (Index s = 0; s < lanes_; ++s) {
      const auto [origin, begin, end] = stretch_of(s);
      if (end <= begin) continue;
      LaneRows& lane = lanes[s];
      lane.skipped = begin - origin, lane.count = end - begin;
      if (by_rows) {
        lane.x_rows = scratch.x[s].rows(begin, lane.count);
      } else {
        lane.x_columns = scratch.x[s].columns(begin, lane.count);
      }
      lane.y = scratch.y[s].columns(begin, lane.count);
      lane.weights = weights_ ? weights_ + begin : nullptr;
    }
    kernels_.interleave(layout_, {lanes, rows, by_rows, weights_ != nullptr}, batch.data());
  }

  // Between a slot and a lane. A slot of -1 stands for no rows.
  void to_lane(const double* grams, Index slot, double* lane) const {
    for (Index e = 0; e < size_; ++e) lane[e * lanes_] = slot < 0 ? 0 : grams[slot * size_ + e];
  }
  void to_slot(const double* lane, double* grams, Index slot) const {
    for (Index e = 0; e < size_; ++e) grams[slot * size_ + e] = lane[e * lanes_];
  }

  double decay(Index rows) const {
    return windows_.half_life > 0 ? std::exp2(-double(rows) / windows_.half_life) : 1;
  }

  void sum_blocks(Scratch& scratch, Index first, Index count) {
    interleave(scratch, plan_.rows, scratch.head, [&](Index s) {
      const Index begin = plan_.summed[first + std::min(s, count - 1)];
      return Stretch{begin, begin, begin + plan_.rows};
    });
    kernels_.sum(layout_, scratch.head.data(), plan_.rows, decay(1), scratch.total.data(),
                 scratch.kernel.data(), prefetcher_.after(plan_.summed[first]));
    for (Index s = 0; s < count; ++s)
      to_slot(&scratch.total[s], slots_of(scratch, prefixes_), first + s);
  }

  // The prefix sums come second, since they take the place of the blocks' own Grams.
  void scan_chunks(Scratch& scratch, Index first, Index count) {
    double *const total = scratch.total.data(), *const part = scratch.part.data();
    double *const prefixes = slots_of(scratch, prefixes_), *const suffixes =
                                                               slots_of(scratch, suffixes_);
    for (const bool backwards : {true, false}) {
      std::fill_n(total, size_ * lanes_, 0.0);
      std::fill_n(part, size_ * lanes_, 0.0);
      for (Index step = 0;; ++step) {
        Index slots[most_lanes];
        for (Index s = 0; s < count; ++s) {
          const Chunk& chunk = plan_.chunks[first + s];
          const bool wanted = step < chunk.blocks && (chunk.has_suffixes || !backwards);
          slots[s] = wanted ? chunk.slot + (backwards ? chunk.blocks - 1 - step : step) : -1;
          to_lane(prefixes, slots[s], part + s);
        }
        if (*std::max_element(slots, slots + count) < 0) break;
        double factors[most_lanes];
        std::fill_n(factors, lanes_, decay(plan_.rows * (backwards ? step : 1)));
        kernels_.merge(layout_, backwards ? part : total, factors, backwards ? total : part, total);
        for (Index s = 0; s < count; ++s) {
          if (slots[s] >= 0) to_slot(total + s, backwards ? suffixes : prefixes, slots[s]);
        }
      }
    }
  }

  // The two Grams that make a block's core go to a lane. Returns the decay between them.
  double gather_core(const Scratch& scratch, const Block& block, double* older,
                     double* newer) const {
    const Index before = (block.begin - block.first) / plan_.rows, size = plan_.core_blocks;
    const Index in_chunk = before % size;
    to_lane(slots_of(scratch, suffixes_), in_chunk && before > size ? block.slot - size : -1,
            older);
    to_lane(slots_of(scratch, prefixes_), before ? block.slot - 1 : -1, newer);
    return decay(in_chunk * plan_.rows);
  }

  // The place of each fit of the block in lane s, and the rows that count in it.
  void list_fits(Scratch& scratch, Index s, const Block block, const std::uint8_t* wanted) const {
    const Windows windows = windows_;
    Index *const counts = counts_, *const places = scratch.places.data() + s;
    double* const rows = scratch.rows.data() + s;
    const bool reads = counts && weights_, writes = counts && !weights_ && scratch.bundle == 0;
    for (Index row = block.begin, at = 0, lanes = lanes_; row < block.end; ++row, at += lanes) {
      const Index place = windows.places ? windows.places[row] : row;
      const Index count = reads ? counts[place] : std::min(row + 1 - block.first, windows.reach);
      if (writes && wanted[row]) counts[place] = count;
      places[at] = place, rows[at] = double(count);
    }
  }

  void fit_blocks(Scratch& scratch, Index first, Index count) {
    const Block* const blocks = &plan_.blocks[first];
    const Index lanes = lanes_, skipped = plan_.core_blocks * plan_.rows;
    unsigned* const pending = scratch.pending.data();
    std::uint8_t* const wanted = pending_of(scratch.bundle);
    std::fill_n(pending, plan_.rows, 0u);
    Index fits = 0, tail_rows = 0;
    for (Index s = 0; s < count; ++s) {
      const Block block = blocks[s];
      const Index rows = block.end - block.begin;
      for (Index t = 0; t < rows; ++t) pending[t] |= unsigned(wanted[block.begin + t]) << s;
      list_fits(scratch, s, block, wanted);
      fits = std::max(fits, block.end - block.begin);
      if (block.begin - skipped > block.first) tail_rows = plan_.tail_rows;
    }
    if (std::count(pending, pending + fits, 0u) == fits) return;

    const auto block_of = [=](Index s) { return s < count ? blocks[s] : Block{}; };
    double* const core = scratch.total.data();
    if (plan_.core_blocks) {
      double factors[most_lanes];
      for (Index s = 0; s < lanes; ++s) {
        factors[s] = gather_core(scratch, block_of(s), &scratch.part[s], core + s);
      }
      kernels_.merge(layout_, scratch.part.data(), factors, core, core);
    } else {
      std::fill_n(core, size_ * lanes, 0.0);
    }
    interleave(scratch, fits, scratch.head, [&](Index s) {
      return Stretch{block_of(s).begin, block_of(s).begin, block_of(s).end};
    });
    interleave(scratch, tail_rows, scratch.tail, [&](Index s) {
      const Index end = block_of(s).begin - skipped, origin = end - tail_rows;
      return Stretch{origin, std::max(origin, block_of(s).first), end};
    });
    const WindowRuns runs{bundles_[scratch.bundle],
                          fits,
                          tail_rows,
                          scratch.tail.data(),
                          core,
                          scratch.head.data(),
                          decay(1),
                          scratch.places.data(),
                          scratch.rows.data(),
                          pending,
                          prefetcher_.after(blocks[0].begin)};
    finish_(runs, scratch.kernel.data());
    for (Index s = 0; s < count; ++s) {
      std::uint8_t* const left = wanted + blocks[s].begin;
      for (Index t = 0, rows = blocks[s].end - blocks[s].begin; t < rows; ++t)
        left[t] = pending[t] >> s & 1;
    }
  }

  Context& context_;
  const View &X_, &Y_;
  const double* const weights_;
  const Windows windows_;
  Index* const counts_;
  const Finish finish_;
  const WindowsKernels& kernels_ = context_.kernels->of<WindowsKernels>();
  const std::vector<Bundle> bundles_ = bundles_of(X_.cols, Y_.cols);
  const GramLayout layout_{X_.cols, X_.cols + bundles_[0].size};
  const Plan plan_{windows_, layout_};
  const Index lanes_ = context_.kernels->lanes, p_ = layout_.p, size_ = layout_.size;
  const Index most_rows_ = round_up(std::max(plan_.rows, plan_.tail_rows), tuning::row_multiple);
  const Index batch_size_ = round_up(most_rows_, lanes_) * (p_ + 1) * lanes_;
  const Orientation orientation_ = stored_by_rows(X_) ? Orientation::rows : Orientation::columns;
  const Prefetcher prefetcher_{X_, {orientation_, plan_.rows * lanes_}};
  const Buffer prefixes_{Index(plan_.summed.size() * bundles_.size()) * size_};
  const Buffer suffixes_{Index(plan_.summed.size() * bundles_.size()) * size_};
  std::vector<std::uint8_t> later_pending_ =
      std::vector<std::uint8_t>((bundles_.size() - 1) * X_.rows);
  std::vector<std::unique_ptr<Scratch>> scratch_;
};

}  // namespace

void fit_windows(Context& context, const View& X, const View& Y, const double* weights,
                 const Windows& windows, const WindowSystem& system, const WindowFits& fits) {
  const auto fit = [&](const WindowRuns& runs, double* scratch) {
    context.kernels->of<WindowsKernels>().fit(system, runs, fits, scratch);
  };
  RollingFit(context, X, Y, weights, windows, fits.rows, fit).run();
}

void whiten_windows(Context& context, const View& X, const View& Y, const double* weights,
                    const Windows& windows, const WindowMoments& fits) {
  const auto whiten = [&](const WindowRuns& runs, double* scratch) {
    context.kernels->of<WindowsKernels>().whiten(runs, fits, scratch);
  };
  RollingFit(context, X, Y, weights, windows, nullptr, whiten).run();
}

}  // namespace steepest
