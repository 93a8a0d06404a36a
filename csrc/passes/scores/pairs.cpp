// Numbers the pairs of two codes by their cells or their first rows, which no threads can change.
#include <bit>
#include <stdexcept>

#include "passes/scores/scores.hpp"
#include "tiles/sweep.hpp"

namespace steepest {
namespace {

using Word = std::uint64_t;
using Entry = std::uint32_t;
constexpr Index word_bits = 64, tile_rows = tuning::numbering::tile_rows;
static_assert(tile_rows % word_bits == 0);
constexpr auto relaxed = std::memory_order_relaxed;

template <class Visit>
void each_tile(Context& context, Index rows, Visit visit) {
  Sweep(context, rows, tile_rows, tuning::scattered_work, 0).run([&](const Tile& tile) {
    visit(tile.begin, tile.begin + tile.rows);
  });
}

// One table for all the threads, of zeros at first.
class SharedTable {
 public:
  SharedTable(Context& context, Index size)
      : memory_(ceil_div(size, 2)),
        entries_(reinterpret_cast<std::atomic<Entry>*>(memory_.data())) {
    each_tile(context, size, [&](Index begin, Index end) {
      for (Index at = begin; at < end; ++at) new (entries_ + at) std::atomic<Entry>(0);
    });
  }

  std::atomic<Entry>& operator[](Index at) const { return entries_[at]; }

 private:
  Buffer memory_;
  std::atomic<Entry>* entries_;
};

// For so few possible pairs that each can have a cell, which counts its rows up to two.
PairCounts number_cells(Context& context, Index rows, const std::int32_t* first,
                        const std::int32_t* second, Index across, Index cells, Index most,
                        std::int32_t* out) {
  const SharedTable table(context, cells);
  const auto cell = [=, start = &table[0]](Index i) {
    return start + (first[i] * across + second[i]);
  };
  std::atomic<Index> distinct{0};
  each_tile(context, rows, [&distinct, cell](Index begin, Index end) {
    Index added = 0;
    for (Index i = begin; i < end; ++i) {
      __builtin_prefetch(cell(std::min(i + tuning::level_prefetch_rows, end - 1)));
      if (cell(i)->load(relaxed) < 2) added += cell(i)->fetch_add(1, relaxed) == 0;
    }
    distinct += added;
  });
  const Entry fewest = distinct <= most ? 1 : 2;
  Entry numbered = 0;
  for (Index at = 0; at < cells; ++at) {
    const Entry is_numbered = table[at].load(relaxed) >= fewest;
    table[at].store(numbered | (is_numbered - 1), relaxed);
    numbered += is_numbered;
  }
  each_tile(context, rows, [out, cell](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) out[i] = std::int32_t(cell(i)->load(relaxed));
  });
  return {numbered, distinct};
}

// A hash table with linear probing. From its lowest bit, an entry has whether the pair recurs, its
// first row plus 1, and some of its hash.
class PairTable {
 public:
  PairTable(Context& context, Index rows, const std::int32_t* first, const std::int32_t* second,
            Index across, Index size)
      : first_(first),
        second_(second),
        across_(across),
        size_(size),
        row_mask_(Entry((Word{2} << std::bit_width(Word(rows))) - 1)),
        entries_(context, size) {}

  // Writes each row's slot, and returns how many of the pairs were new.
  Index insert(Index begin, Index end, std::int32_t* slots) const {
    Entry tags[tile_rows];
    for (Index i = begin; i < end; ++i) {
      const Word pair = Word(first_[i] * across_ + second_[i]), hash = mix(pair);
      slots[i] = std::int32_t((hash >> 32) * Word(size_) >> 32);
      tags[i - begin] = Entry(hash) & ~row_mask_;
    }
    Index added = 0;
    for (Index i = begin; i < end; ++i) {
      prefetch(slots[std::min(i + tuning::level_prefetch_rows, end - 1)]);
      const Entry own = tags[i - begin] | Entry(i + 1) << 1;
      Index at = Entry(slots[i]);
      for (Entry entry = entries_[at].load(relaxed);;) {
        if (entry && !is_same_pair(entry, own)) {
          at = at + 1 < size_ ? at + 1 : 0;
          entry = entries_[at].load(relaxed);
          continue;
        }
        const Entry wanted = entry ? std::min(entry, own) | 1 : own;
        if (wanted == entry || entries_[at].compare_exchange_weak(entry, wanted, relaxed)) {
          added += !entry;
          break;
        }
      }
      slots[i] = std::int32_t(at);
    }
    return added;
  }

  void prefetch(std::int32_t slot) const { __builtin_prefetch(&entries_[Entry(slot)]); }
  Entry entry(std::int32_t slot) const { return entries_[Entry(slot)].load(relaxed); }
  Index first_row(Entry entry) const { return Index((entry & row_mask_) >> 1) - 1; }

 private:
  // The factor is 2^64 over the golden ratio.
  static Word mix(Word x) {
    constexpr Word factor = 0x9e3779b97f4a7c15;
    x *= factor;
    return (x ^ x >> 32) * factor;
  }

  bool is_same_pair(Entry a, Entry b) const {
    const Index i = first_row(a), j = first_row(b);
    return (a ^ b) <= row_mask_ && first_[i] == first_[j] && second_[i] == second_[j];
  }

  const std::int32_t *first_, *second_;
  Index across_, size_;
  Entry row_mask_;
  SharedTable entries_;
};

}  // namespace

PairCounts number_pairs(Context& context, Index rows, const std::int32_t* first,
                        const std::int32_t* second, Index across, Index cells, Index most,
                        std::int32_t* out) {
  if (rows == 0) return {0, 0};
  if (rows > INT32_MAX) throw std::invalid_argument("two keys can be crossed in under 2^31 rows");
  const Index slots = rows + rows / 2 + 1;
  if (cells <= slots) return number_cells(context, rows, first, second, across, cells, most, out);
  const PairTable table(context, rows, first, second, across, slots);
  std::atomic<Index> distinct{0};
  each_tile(context, rows,
            [&](Index begin, Index end) { distinct += table.insert(begin, end, out); });

  // Each row takes the first row of its pair, and those first rows are marked.
  const bool numbers_all = distinct <= most;
  std::vector<Word> marks(ceil_div(rows, word_bits));
  each_tile(context, rows, [&](Index begin, Index end) {
    for (Index start = begin; start < end; start += word_bits) {
      Word word = 0;
      for (Index i = start; i < std::min(end, start + word_bits); ++i) {
        table.prefetch(out[std::min(i + tuning::level_prefetch_rows, end - 1)]);
        const Entry entry = table.entry(out[i]);
        const Index is_numbered = (entry | numbers_all) & 1;
        out[i] = std::int32_t(table.first_row(entry) | (is_numbered - 1));
        word |= Word(out[i] == i) << (i - start);
      }
      marks[start / word_bits] = word;
    }
  });

  std::vector<std::int32_t> before(marks.size() + 1);
  for (std::size_t k = 0; k < marks.size(); ++k)
    before[k + 1] = before[k] + std::popcount(marks[k]);
  each_tile(context, rows, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      const Word row = Word(std::max(out[i], 0)), word = row / word_bits;
      const Word earlier = marks[word] & ((Word{1} << row % word_bits) - 1);
      out[i] = (before[word] + std::popcount(earlier)) | -std::int32_t(out[i] < 0);
    }
  });
  return {before.back(), distinct};
}

}  // namespace steepest
