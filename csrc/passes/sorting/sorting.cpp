#include "passes/sorting/sorting.hpp"

#include <bit>
#include <numeric>
#include <utility>

#include "tiles/sweep.hpp"

namespace steepest {
namespace {

namespace sizes = tuning::sorting;
using Word = std::uint64_t;

template <class Key>
const KeyKernels<Key>& key_kernels(const Context& context) {
  const SortingKernels& kernels = context.kernels->of<SortingKernels>();
  if constexpr (sizeof(Key) == 4) {
    return kernels.narrow;
  } else {
    return kernels.wide;
  }
}

// Replaces each count by `start` plus the counts before it.
void counts_to_starts(Index* counts, Index size, Index start) {
  for (Index k = 0; k < size; ++k) start += std::exchange(counts[k], start);
}

// Rows are dealt into buckets by the high bits of their keys, and each bucket is then sorted by the
// low bits. So neither step writes to more places than the cache holds.
template <class Key>
class CountingSort {
 public:
  CountingSort(Context& context, const Key* keys, Index rows, KeyRange range)
      : context_(context),
        keys_(keys),
        rows_(rows),
        low_(range.low),
        span_(range.high - range.low + 1),
        low_bits_(low_bits_for(span_, rows)),
        buckets_(((span_ - 1) >> low_bits_) + 1),
        tiles_(ceil_div(rows, sizes::tile_rows)),
        places_(tiles_ * buckets_),
        starts_(buckets_ + 1) {}

  void run(Index* order, Index* ends) {
    count();
    deal(order);
    if (low_bits_) return sort_buckets(order, ends);
    std::copy_n(starts_.data() + 1, span_, ends);
  }

 private:
  // The low bits travel with the row's index, so they must fit beside it.
  static int low_bits_for(Index span, Index rows) {
    const int bits = std::bit_width(Word(span - 1));
    if (bits <= sizes::single_step_bits) return 0;
    return std::min(bits - sizes::bucket_bits, std::countl_zero(Word(rows)) - 1);
  }

  Index* places_of(const Tile& tile) {
    return places_.data() + tile.begin / sizes::tile_rows * buckets_;
  }

  // Finds where each bucket starts, and where each tile's share of it does.
  void count() {
    Sweep(context_, rows_, sizes::tile_rows, sizes::row_work, 0).run([&](const Tile& tile) {
      Index* const counts = places_of(tile);
      const Key* const keys = keys_ + tile.begin;
      const Index rows = tile.rows, low = low_, bits = low_bits_;
      for (Index i = 0; i < rows; ++i) ++counts[(keys[i] - low) >> bits];
    });
    Index place = 0;
    for (Index b = 0; b < buckets_; starts_[++b] = place) {
      for (Index t = 0; t < tiles_; ++t) place += std::exchange(places_[t * buckets_ + b], place);
    }
  }

  void deal(Index* order) {
    Sweep(context_, rows_, sizes::tile_rows, sizes::row_work, 0).run([&](const Tile& tile) {
      Index* const places = places_of(tile);
      const Key* const keys = keys_;
      const Index end = tile.begin + tile.rows, last = rows_ - 1;
      const Index low = low_, bits = low_bits_, mask = (Index{1} << bits) - 1;
      for (Index i = tile.begin; i < end; ++i) {
        const Index key = keys[i] - low, place = places[key >> bits]++;
        __builtin_prefetch(order + std::min(place + line_doubles, last), 1);
        order[place] = i << bits | (key & mask);
      }
    });
  }

  void sort_buckets(Index* order, Index* ends) {
    Index largest = 0;
    for (Index b = 0; b < buckets_; ++b) largest = std::max(largest, starts_[b + 1] - starts_[b]);
    Sweep sweep(context_, buckets_, 1, sizes::row_work * ceil_div(rows_, buckets_), 0);
    std::vector<std::unique_ptr<Index[]>> scratch(sweep.threads());
    for (auto& each : scratch) each.reset(new Index[largest]);
    sweep.run([&](const Tile& tile) {
      const Index start = starts_[tile.begin], rows = starts_[tile.begin + 1] - start;
      const Index bits = low_bits_, mask = (Index{1} << bits) - 1, first_key = tile.begin << bits;
      const Index keys = std::min(mask + 1, span_ - first_key);
      Index *const places = ends + first_key, *const dealt = scratch[tile.thread_id].get();
      std::copy_n(order + start, rows, dealt);
      std::fill_n(places, keys, 0);
      for (Index i = 0; i < rows; ++i) ++places[dealt[i] & mask];
      counts_to_starts(places, keys, start);
      for (Index i = 0; i < rows; ++i) order[places[dealt[i] & mask]++] = dealt[i] >> bits;
    });
  }

  Context& context_;
  const Key* keys_;
  Index rows_, low_, span_, low_bits_, buckets_, tiles_;
  std::vector<Index> places_, starts_;
};

}  // namespace

template <class Key>
std::vector<Index> sorted_bounds(Context& context, const Key* keys, Index rows) {
  static_assert(sizes::tile_rows % word_bits == 0);
  std::vector<Word> words(ceil_div(rows - 1, word_bits));
  std::atomic<bool> sorted{true};
  Sweep(context, rows - 1, sizes::tile_rows, 1, 0).run([&](const Tile& tile) {
    Word* const own = words.data() + tile.begin / word_bits;
    if (sorted && !key_kernels<Key>(context).mark_rises(keys + tile.begin, tile.rows, own)) {
      sorted = false;
    }
  });
  if (!sorted) return {};
  std::vector<Index> bounds{0};
  const auto add_bits = [](Index sum, Word word) { return word ? sum + std::popcount(word) : sum; };
  bounds.reserve(std::accumulate(words.begin(), words.end(), Index{2}, add_bits));
  for (Index w = 0; w < Index(words.size()); ++w) {
    for (Word word = words[w]; word; word &= word - 1) {
      bounds.push_back(w * word_bits + std::countr_zero(word) + 1);
    }
  }
  bounds.push_back(rows);
  return bounds;
}

template <class Key>
KeyRange key_range(Context& context, const Key* keys, Index rows) {
  std::vector<KeyRange> ranges(ceil_div(rows, sizes::tile_rows));
  Sweep(context, rows, sizes::tile_rows, 1, 0).run([&](const Tile& tile) {
    ranges[tile.begin / sizes::tile_rows] =
        key_kernels<Key>(context).range(keys + tile.begin, tile.rows);
  });
  return std::accumulate(ranges.begin(), ranges.end(), ranges[0], [](KeyRange a, KeyRange b) {
    return KeyRange{std::min(a.low, b.low), std::max(a.high, b.high)};
  });
}

template <class Key>
void counting_sort(Context& context, const Key* keys, Index rows, KeyRange range, Index* order,
                   Index* ends) {
  CountingSort<Key>(context, keys, rows, range).run(order, ends);
}

template std::vector<Index> sorted_bounds(Context&, const std::int32_t*, Index);
template KeyRange key_range(Context&, const std::int32_t*, Index);
template void counting_sort(Context&, const std::int32_t*, Index, KeyRange, Index*, Index*);

template std::vector<Index> sorted_bounds(Context&, const std::int64_t*, Index);
template KeyRange key_range(Context&, const std::int64_t*, Index);
template void counting_sort(Context&, const std::int64_t*, Index, KeyRange, Index*, Index*);

}  // namespace steepest
