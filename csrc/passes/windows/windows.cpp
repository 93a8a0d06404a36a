// The steps of a `WindowPlan`: sum the blocks, scan the chunks, and fit the windows.
#include "passes/windows/windows.hpp"

#include <cmath>
#include <functional>

#include "passes/windows/window_plan.hpp"
#include "tiles/loader.hpp"
#include "tiles/prefetcher.hpp"
#include "tiles/sweep.hpp"

namespace steepest {
namespace {

constexpr Index most_lanes = most_window_lanes;
using Block = WindowPlan::Block;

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
        : targets(some_columns(fit.Y_, 0, fit.bundles_[0].size)),
          head(fit.batch_size_),
          tail(fit.batch_size_),
          total(fit.size_ * fit.lanes_),
          part(fit.size_ * fit.lanes_),
          kernel(fit.kernel_size_),
          rows(Buffer::padded(nullptr, fit.plan_.rows * fit.lanes_)),
          decays(fit.plan_.rows * fit.lanes_),
          places(fit.plan_.rows * fit.lanes_),
          starts(fit.plan_.rows * fit.lanes_),
          pending(fit.plan_.rows) {
      std::fill_n(decays.data(), fit.plan_.rows * fit.lanes_,
                  fit.windows_.times ? 1 : fit.decay(0, 1));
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
    Buffer head, tail, total, part, kernel, rows, decays;
    std::vector<Index> places, starts;
    std::vector<unsigned> pending;
  };

  // Gives `step` as many items at a time as there are lanes, once for each bundle.
  void in_batches(Index items, Index work, void (RollingFit::*step)(Scratch&, Index, Index)) {
    if (items == 0) return;
    const Index room = tuning::window_scratch_doubles / kernel_size_;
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

  // Of a weight, from one row to a later one of its group. Times may be 2^63 or more apart.
  double decay(Index from, Index to) const {
    if (windows_.half_life == 0) return 1;
    const Index* const times = windows_.times;
    const std::uint64_t age = times ? std::uint64_t(times[to]) - times[from] : to - from;
    return std::exp2(-double(age) / windows_.half_life);
  }

  // At each row of stretch_of(s), from the row before. Without times they never change.
  template <class StretchOf>
  void list_decays(Scratch& scratch, Index rows, StretchOf stretch_of) const {
    if (!windows_.times) return;
    const Index *const times = windows_.times, lanes = lanes_;
    const double rate = 1 / windows_.half_life;
    for (Index s = 0; s < lanes; ++s) {
      const auto [origin, begin, end] = stretch_of(s);
      double* const halvings = scratch.decays.data() + s;
      if (begin == 0) halvings[0] = 0;
      for (Index row = std::max<Index>(begin, 1); row < end; ++row) {
        halvings[(row - origin) * lanes] =
            double(std::uint64_t(times[row]) - times[row - 1]) * rate;
      }
    }
    kernels_.halve(scratch.decays.data(), rows);
  }

  void sum_blocks(Scratch& scratch, Index first, Index count) {
    const auto block_of = [&](Index s) {
      const auto [begin, end] = plan_.summed[first + std::min(s, count - 1)];
      return Stretch{begin, begin, end};
    };
    Index rows = 0;
    for (Index s = 0; s < count; ++s) rows = std::max(rows, block_of(s).end - block_of(s).begin);
    interleave(scratch, rows, scratch.head, block_of);
    list_decays(scratch, rows, block_of);
    kernels_.sum(layout_, scratch.head.data(), rows, scratch.decays.data(), scratch.total.data(),
                 scratch.kernel.data(), prefetcher_.after(block_of(0).begin));
    for (Index s = 0; s < count; ++s)
      to_slot(&scratch.total[s], slots_of(scratch, prefixes_), first + s);
  }

  Index last_row(Index slot) const { return plan_.summed[slot].end - 1; }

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
        double factors[most_lanes] = {};
        for (Index s = 0; s < count; ++s) {
          const WindowPlan::Chunk& chunk = plan_.chunks[first + s];
          const bool wanted = step < chunk.blocks && (chunk.has_suffixes || !backwards);
          slots[s] = wanted ? chunk.slot + (backwards ? chunk.blocks - 1 - step : step) : -1;
          to_lane(prefixes, slots[s], part + s);
          if (!wanted) continue;
          factors[s] = backwards ? decay(last_row(slots[s]), last_row(slots[s] + step))
                                 : decay(last_row(slots[s] - (step > 0)), last_row(slots[s]));
        }
        if (*std::max_element(slots, slots + count) < 0) break;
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
    to_lane(slots_of(scratch, suffixes_), block.suffix, older);
    to_lane(slots_of(scratch, prefixes_), block.prefix, newer);
    return block.suffix < 0 ? 1 : decay(block.middle - 1, block.begin - 1);
  }

  // The place of each fit of the block in lane s, and the rows that count in it.
  void list_fits(Scratch& scratch, Index s, const Block block, const std::uint8_t* wanted) const {
    const Windows windows = windows_;
    Index *const counts = counts_, *const places = scratch.places.data() + s;
    double* const rows = scratch.rows.data() + s;
    const bool reads = counts && weights_, writes = counts && !weights_ && scratch.bundle == 0;
    for (Index row = block.begin, at = 0, lanes = lanes_; row < block.end; ++row, at += lanes) {
      const Index place = windows.places ? windows.places[row] : row;
      const Index count = reads ? counts[place] : length_of(windows, block.first, row);
      if (writes && wanted[row]) counts[place] = count;
      places[at] = place, rows[at] = double(count);
    }
  }

  // Where each fit starts in its lane's tail. Those past the end of a block stay within the tails.
  const Index* list_starts(Scratch& scratch, const Block* blocks, Index count, Index fits) const {
    const Index *const lengths = windows_.lengths, lanes = lanes_;
    Index* const out = scratch.starts.data();
    for (Index s = 0; s < lanes; ++s) {
      const Index begin = s < count ? blocks[s].begin : 0,
                  rows = s < count ? blocks[s].end - begin : 0;
      const Index length = lengths[begin];
      for (Index t = 0; t < rows; ++t) out[t * lanes + s] = t + length - lengths[begin + t];
      for (Index t = rows; t < fits; ++t) out[t * lanes + s] = 0;
    }
    return out;
  }

  void fit_blocks(Scratch& scratch, Index first, Index count) {
    const Block* const blocks = &plan_.blocks[first];
    const Index lanes = lanes_;
    unsigned* const pending = scratch.pending.data();
    std::uint8_t* const wanted = pending_of(scratch.bundle);
    std::fill_n(pending, plan_.rows, 0u);
    Index fits = 0, tail_rows = 0;
    bool has_core = false;
    for (Index s = 0; s < count; ++s) {
      const Block block = blocks[s];
      const Index rows = block.end - block.begin;
      for (Index t = 0; t < rows; ++t) pending[t] |= unsigned(wanted[block.begin + t]) << s;
      list_fits(scratch, s, block, wanted);
      fits = std::max(fits, block.end - block.begin);
      tail_rows = std::max(tail_rows, plan_.tail_of(block));
      has_core |= block.core < block.begin;
    }
    if (std::count(pending, pending + fits, 0u) == fits) return;

    const auto block_of = [=](Index s) { return s < count ? blocks[s] : Block{}; };
    double* const core = scratch.total.data();
    if (has_core) {
      double factors[most_lanes];
      for (Index s = 0; s < lanes; ++s) {
        factors[s] = gather_core(scratch, block_of(s), &scratch.part[s], core + s);
      }
      kernels_.merge(layout_, scratch.part.data(), factors, core, core);
    } else {
      std::fill_n(core, size_ * lanes, 0.0);
    }
    const auto head_of = [&](Index s) {
      return Stretch{block_of(s).begin, block_of(s).begin, block_of(s).end};
    };
    interleave(scratch, fits, scratch.head, head_of);
    list_decays(scratch, fits, head_of);
    interleave(scratch, tail_rows, scratch.tail, [&](Index s) {
      const Block block = block_of(s);
      return Stretch{plan_.origin(block), plan_.start(block.first, block.begin), block.core};
    });
    const bool are_uneven = windows_.lengths && tail_rows;
    const WindowRuns runs{bundles_[scratch.bundle],
                          fits,
                          tail_rows,
                          scratch.tail.data(),
                          core,
                          scratch.head.data(),
                          are_uneven ? list_starts(scratch, blocks, count, fits) : nullptr,
                          scratch.decays.data(),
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
  const WindowPlan plan_{windows_, layout_};
  const Index lanes_ = context_.kernels->lanes, p_ = layout_.p, size_ = layout_.size;
  const Index most_rows_ = round_up(std::max(plan_.rows, plan_.tail_rows), tuning::row_multiple);
  const Index kernel_size_ =
      window_scratch(layout_, windows_.lengths ? most_rows_ : plan_.rows) * lanes_;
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
