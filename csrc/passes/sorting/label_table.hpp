// One hash table of labels for all the threads. It is open, probed linearly, and at most half full.
// A label is written first and then published by swapping its slot, so nobody waits for a lock.
#pragma once

#include <cstring>
#include <utility>

#include "passes/sorting/labels.hpp"
#include "tiles/sweep.hpp"

namespace steepest {

class LabelTable {
 public:
  using Word = std::uint64_t;
  static constexpr std::int32_t full = -1;

  // The numbers that one thread may give out. Threads take them in runs, to share no counter.
  struct alignas(tuning::cache_line_bytes) Numbers {
    Index next = 0, end = 0;
  };

  explicit LabelTable(Index rows)
      : bits_(std::min<int>(tuning::numbering::first_table_bits,
                            std::bit_width(Word(2 * (rows + run))))),
        slots_(Index{1} << bits_),
        labels_(slots_.size() / 2) {}

  static Word word_at(const char* bytes) {
    Word word;
    std::memcpy(&word, bytes, sizeof word);
    return word;
  }

  // A far label has a word or more, so its last two words may overlap those before them.
  static std::uint32_t hash(Label label) {
    if (!label.is_far()) return finish(label.head, label.tail);
    const char* const bytes = label.bytes().data();
    const Index size = Index(label.bytes().size()), last = std::max<Index>(size - 16, 0);
    Word state = size;
    for (Index at = 0; at < last; at += 16) {
      state = fold(word_at(bytes + at), word_at(bytes + at + 8) ^ state);
    }
    return finish(word_at(bytes + last), word_at(bytes + size - 8) ^ state);
  }

  void prefetch(std::uint32_t hash) const { __builtin_prefetch(&slots_[home(hash)]); }

  // The label's number, which depends on the threads' timing, or `full`.
  __attribute__((always_inline)) std::int32_t number(Label label, std::uint32_t hash,
                                                     Numbers& own) {
    for (Index at = home(hash);; at = after(at)) {
      Word slot = slots_[at].load(std::memory_order_acquire);
      if (__builtin_expect(!slot, 0)) {
        if (own.next == own.end && !take_run(own)) return full;
        labels_[own.next] = label;
        if (slots_[at].compare_exchange_strong(slot, Word(hash) << 32 | (own.next + 1))) {
          return std::int32_t(own.next++);
        }
      }
      const std::int32_t found = std::int32_t(slot) - 1;
      if (slot >> 32 == hash && are_equal(labels_[found], label)) return found;
    }
  }

  // While no thread is numbering. A small table grows faster, since a sparse one is probed less.
  void grow(Context& context) {
    if (bits_ == most_bits) throw std::length_error("a key has more than a billion levels");
    taken_ = size();
    bits_ += bits_ < tuning::numbering::sparse_table_bits ? 2 : 1;
    const auto old = std::exchange(slots_, std::vector<std::atomic<Word>>(Index{1} << bits_));
    labels_.resize(slots_.size() / 2);
    using tuning::numbering::move_work, tuning::numbering::tile_rows;
    Sweep(context, Index(old.size()), tile_rows, move_work, 0).run([&](const Tile& tile) {
      for (Index k = tile.begin; k < tile.begin + tile.rows; ++k) {
        const Word slot = old[k].load(std::memory_order_relaxed);
        if (!slot) continue;
        Index at = home(std::uint32_t(slot >> 32));
        for (Word empty = 0; !slots_[at].compare_exchange_strong(empty, slot); empty = 0) {
          at = after(at);
        }
      }
    });
  }

  // The labels by their numbers. Those that no thread gave out are missing.
  std::vector<Label> close(const std::vector<Numbers>& unused) {
    labels_.resize(size());
    for (const Numbers& own : unused) {
      std::fill(labels_.begin() + own.next, labels_.begin() + own.end, Label{0, Label::missing});
    }
    return std::move(labels_);
  }

 private:
  static constexpr int most_bits = 31;
  static constexpr Index run = 32;
  // The first 64 bits after the point of the golden ratio, of the root of 2, and of the root of 3.
  static constexpr Word golden = 0x9e3779b97f4a7c15;
  static constexpr Word root_2 = 0x6a09e667f3bcc908, root_3 = 0xbb67ae8584caa73b;

  // Both halves of a product, so that every bit of either word moves many others.
  static Word fold(Word a, Word b) {
    const auto product = __uint128_t(a ^ root_2) * (b ^ root_3);
    return Word(product >> 64) ^ Word(product);
  }
  static std::uint32_t finish(Word a, Word b) { return std::uint32_t(fold(a, b) * golden >> 32); }

  static bool are_equal(const Label& a, const Label& b) {
    if (a.tail != b.tail) return false;
    if (!b.is_far()) return a.head == b.head;
    return !std::memcmp(reinterpret_cast<const char*>(a.head),
                        reinterpret_cast<const char*>(b.head), b.tail - Label::far);
  }

  Index home(std::uint32_t hash) const { return hash >> (32 - bits_); }
  Index after(Index at) const { return (at + 1) & (Index(slots_.size()) - 1); }
  Index size() const { return std::min<Index>(taken_, Index(labels_.size())); }

  bool take_run(Numbers& own) {
    const Index first = taken_.fetch_add(run);
    if (first >= Index(labels_.size())) return false;
    own = {first, first + run};
    return true;
  }

  int bits_;
  std::vector<std::atomic<Word>> slots_;  // a hash, and below it the label's number plus one
  std::vector<Label> labels_;
  alignas(tuning::cache_line_bytes) std::atomic<Index> taken_{0};
};

}  // namespace steepest
