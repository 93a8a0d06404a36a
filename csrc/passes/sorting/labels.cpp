// The threads number the labels in whatever order they meet them. The distinct labels are then
// sorted and the rows renumbered, so the codes do not depend on the threads.
#include "passes/sorting/labels.hpp"

#include <array>

#include "passes/sorting/label_table.hpp"
#include "passes/sorting/sorting.hpp"

namespace steepest {
namespace {

using namespace tuning::numbering;
using Word = std::uint64_t;

constexpr Word sign_bit = Word{1} << 63;
constexpr Label no_label{0, Label::missing};

// For each length, the bits of a label that its bytes fill.
constexpr auto filled = [] {
  std::array<Label, Label::most_in_place + 1> masks{};
  for (Index size = 1; size <= Label::most_in_place; ++size) {
    masks[size] = masks[size - 1];
    (size <= 8 ? masks[size].head : masks[size].tail) |= Word{0xff} << (size - 1) % 8 * 8;
  }
  return masks;
}();

Label near_label(Word head, Word tail, Word size) {
  return {head & filled[size].head, (tail & filled[size].tail) | size << Label::last_byte};
}

Label far_label(const char* bytes, Word size) {
  return {reinterpret_cast<std::uintptr_t>(bytes), Label::far | size};
}

// Nothing is read from `end` on.
inline Label label_of(const char* bytes, Word size, const char* end) {
  if (size > Label::most_in_place) return far_label(bytes, size);
  if (end - bytes >= Index(sizeof(Label))) {
    return near_label(LabelTable::word_at(bytes), LabelTable::word_at(bytes + 8), size);
  }
  // Two loads cover the bytes, and may overlap.
  if (size >= 8) {
    const Word last = LabelTable::word_at(bytes + size - 8);
    return near_label(LabelTable::word_at(bytes), last >> 8 >> 8 * (15 - size), size);
  }
  Word head = 0;
  if (size >= 4) {
    std::uint32_t first, last;
    std::memcpy(&first, bytes, 4);
    std::memcpy(&last, bytes + size - 4, 4);
    head = first | Word(last) << 8 * (size - 4);
  } else {
    for (Word k = 0; k < size; ++k) head |= Word(std::uint8_t(bytes[k])) << 8 * k;
  }
  return near_label(head, 0, size);
}

// Each reader gives a function from a row of one chunk to its label.
template <class Offset>
auto by_offsets(const ArrowArray& chunk) {
  const Offset* const offsets = static_cast<const Offset*>(chunk.buffers[1]);
  const char* const text = static_cast<const char*>(chunk.buffers[2]);
  const char* const end = text + offsets[chunk.offset + chunk.length];
  return [=](Index i) { return label_of(text + offsets[i], offsets[i + 1] - offsets[i], end); };
}

// A view is a length and up to 12 bytes, or else a length, 4 bytes, a buffer and an offset in it.
auto by_views(const ArrowArray& chunk) {
  return [buffers = chunk.buffers](Index i) {
    const char* const view = static_cast<const char*>(buffers[1]) + 16 * i;
    const Word size = std::uint32_t(LabelTable::word_at(view)),
               last = LabelTable::word_at(view + 8);
    if (size <= 12) return near_label(LabelTable::word_at(view + 4), last >> 32, size);
    const char* const text = static_cast<const char*>(buffers[2 + std::uint32_t(last)]);
    return far_label(text + (last >> 32), size);
  };
}

// Numbers the rows, and returns the labels by their numbers.
// each_label(begin, count, take) calls take(k, label) for row begin + k.
template <class EachLabel>
std::vector<Label> number_rows(Context& context, Index rows, EachLabel each_label,
                               std::int32_t* codes) {
  LabelTable table(rows);
  Sweep sweep(context, rows, tile_rows, hash_work, 0);
  std::vector<LabelTable::Numbers> numbers(sweep.threads());
  std::vector<Index> done(ceil_div(rows, tile_rows));  // of each tile's rows
  std::atomic<bool> is_full;
  const auto visit = [&](const Tile& tile) {
    LabelTable::Numbers& own = numbers[tile.thread_id];
    Label labels[hashed_rows];
    std::uint32_t hashes[hashed_rows];
    Index at = done[tile.begin / tile_rows];
    while (at < tile.rows && !is_full) {
      const Index begin = tile.begin + at, count = std::min(hashed_rows, tile.rows - at);
      each_label(begin, count, [&](Index k, Label label) __attribute__((always_inline)) {
        labels[k] = label;
        table.prefetch(hashes[k] = LabelTable::hash(label));
      });
      Index k = 0;
      for (; k < count; ++k) {
        if ((codes[begin + k] = table.number(labels[k], hashes[k], own)) == LabelTable::full) break;
      }
      if (k < count) is_full = true;
      at += k;
    }
    done[tile.begin / tile_rows] = at;
  };
  while (true) {
    is_full = false;
    sweep.run(visit);
    if (!is_full) return table.close(numbers);
    table.grow(context);
  }
}

// Tiles are sorted, and then merged in pairs.
template <class Item, class Less>
void sort_on_pool(Context& context, std::vector<Item>& items, Less less) {
  const Index count = Index(items.size());
  Sweep(context, count, tile_rows, sort_work, 0).run([&](const Tile& tile) {
    std::sort(items.data() + tile.begin, items.data() + tile.begin + tile.rows, less);
  });
  std::vector<Item> merged(count > tile_rows ? count : 0);
  for (Index run = tile_rows; run < count; run *= 2, items.swap(merged)) {
    Sweep(context, count, 2 * run, sort_work, 0).run([&](const Tile& tile) {
      const Item *const first = items.data() + tile.begin, *const end = first + tile.rows;
      const Item* const middle = first + std::min(run, tile.rows);
      std::merge(first, middle, middle, end, merged.data() + tile.begin, less);
    });
  }
}

// The length of the start that all the labels share.
Index shared_bytes(const std::vector<Label>& labels) {
  std::string_view shared;
  bool is_first = true;
  for (const Label& label : labels) {
    if (label.tail == Label::missing) continue;
    const std::string_view own = label.bytes();
    if (std::exchange(is_first, false)) shared = own;
    shared = shared.substr(0, std::ranges::mismatch(shared, own).in1 - shared.begin());
  }
  return Index(shared.size());
}

template <class EachLabel>
std::vector<Label> factorize(Context& context, Index rows, EachLabel each_label,
                             std::int32_t* codes) {
  if (!rows) return {};
  const std::vector<Label> labels = number_rows(context, rows, each_label, codes);

  // Most comparisons need only the first word in which labels differ.
  struct Item {
    Word start;
    Index number;
  };
  const Index count = Index(labels.size()), shared = shared_bytes(labels);
  std::vector<Item> items;
  items.reserve(count);
  for (Index k = 0; k < count; ++k) {
    if (labels[k].tail == Label::missing) continue;
    Word start = 0;
    labels[k].bytes().copy(reinterpret_cast<char*>(&start), sizeof start, shared);
    items.push_back({__builtin_bswap64(start), k});
  }
  if (!items.empty()) {
    sort_on_pool(context, items, [&](const Item& a, const Item& b) {
      if (a.start != b.start) return a.start < b.start;
      return labels[a.number].bytes() < labels[b.number].bytes();
    });
  }

  std::vector<Label> sorted(items.size());
  std::vector<std::int32_t> places(count, -1);
  for (std::size_t k = 0; k < items.size(); ++k) {
    sorted[k] = labels[items[k].number];
    places[items[k].number] = std::int32_t(k);
  }
  recode(context, codes, sizeof *codes, rows, places.data(), count, codes);
  return sorted;
}

template <class Reader>
std::vector<Label> factorize_chunks(Context& context, const ArrowColumn& text, Reader reader,
                                    std::int32_t* codes) {
  const auto each_label = [&](Index begin, Index count, auto take) __attribute__((always_inline)) {
    for (Index k = 0; k < count;) {
      const Index c = std::ranges::upper_bound(text.starts, begin + k) - text.starts.begin() - 1;
      const ArrowArray& chunk = text.chunks[c];
      const auto label_at = reader(chunk);
      const auto* const valid = static_cast<const std::uint8_t*>(chunk.buffers[0]);
      const Index first = chunk.offset + begin - text.starts[c];
      for (const Index end = std::min(count, text.starts[c + 1] - begin); k < end; ++k) {
        const Index i = first + k;
        take(k, !valid || valid[i >> 3] >> (i & 7) & 1 ? label_at(i) : no_label);
      }
    }
  };
  return factorize(context, text.rows(), each_label, codes);
}

template <class Key>
std::vector<Index> factorize_ids(Context& context, const Key* keys, Index rows, KeyRange range,
                                 std::int32_t* codes) {
  const Index span = range.high - range.low + 1;
  std::vector<std::uint8_t> occurs(span);
  Sweep(context, rows, tile_rows, index_work, 0).run([&](const Tile& tile) {
    const Key *const from = keys + tile.begin, low = Key(range.low);
    std::int32_t* const to = codes + tile.begin;
    std::uint8_t* const seen = occurs.data();
    const Index count = tile.rows;
    for (Index i = 0; i < count; ++i) to[i] = std::int32_t(from[i] - low);
    for (Index i = 0; i < count; ++i) {
      // A line that is only read stays in every core's cache.
      if (__atomic_load_n(seen + to[i], __ATOMIC_RELAXED)) continue;
      __atomic_store_n(seen + to[i], 1, __ATOMIC_RELAXED);
    }
  });
  std::vector<Index> levels(std::count(occurs.begin(), occurs.end(), 1));
  std::vector<std::int32_t> places(span);
  std::int32_t count = 0;
  for (Index k = 0; k < span; count += occurs[k++]) {  // the last one occurs
    places[k] = count;
    levels[count] = range.low + k;
  }
  if (count < span) recode(context, codes, sizeof *codes, rows, places.data(), span, codes);
  return levels;
}

template <class Code>
void recode_as(Context& context, const Code* codes, Index rows, const std::int32_t* places,
               Index count, std::int32_t* out) {
  Sweep(context, rows, tile_rows, index_work, 0).run([=](const Tile& tile) {
    const Word last = count - 1;
#pragma GCC unroll 4
    for (Index i = tile.begin; i < tile.begin + tile.rows; ++i) {
      out[i] = places[std::min(Word(codes[i]), last)];
    }
  });
}

}  // namespace

template <class Key>
std::vector<Index> factorize_integers(Context& context, const Key* keys, Index rows,
                                      std::int32_t* codes) {
  if (!rows) return {};
  const KeyRange range = key_range(context, keys, rows);
  if (Word(range.high) - Word(range.low) < Word(std::min<Index>(sparsest_ids * rows, INT32_MAX))) {
    return factorize_ids(context, keys, rows, range, codes);
  }
  // With its sign flipped and its highest byte first, an integer sorts as its bytes do.
  const auto each_label = [=](Index begin, Index count, auto take) __attribute__((always_inline)) {
    for (Index k = 0; k < count; ++k) {
      take(k, near_label(__builtin_bswap64(Word(keys[begin + k]) ^ sign_bit), 0, sizeof(Word)));
    }
  };
  const std::vector<Label> labels = factorize(context, rows, each_label, codes);
  std::vector<Index> levels(labels.size());
  std::ranges::transform(labels, levels.begin(), [](const Label& label) {
    return Index(__builtin_bswap64(label.head) ^ sign_bit);
  });
  return levels;
}

template std::vector<Index> factorize_integers(Context&, const std::int32_t*, Index, std::int32_t*);
template std::vector<Index> factorize_integers(Context&, const std::int64_t*, Index, std::int32_t*);

std::vector<Label> factorize_bytes(Context& context, const char* items, Index rows, Index width,
                                   std::int32_t* codes) {
  const auto each_label = [=](Index begin, Index count, auto take) __attribute__((always_inline)) {
    for (Index k = 0; k < count; ++k) {
      take(k, label_of(items + (begin + k) * width, width, items + rows * width));
    }
  };
  return factorize(context, rows, each_label, codes);
}

std::vector<Label> factorize_text(Context& context, const ArrowColumn& text, std::int32_t* codes) {
  const auto with = [&](auto reader) { return factorize_chunks(context, text, reader, codes); };
  using Chunk = const ArrowArray&;
  if (text.format == "u") return with([](Chunk chunk) { return by_offsets<std::int32_t>(chunk); });
  if (text.format == "U") return with([](Chunk chunk) { return by_offsets<std::int64_t>(chunk); });
  return with([](Chunk chunk) { return by_views(chunk); });
}

std::vector<Label> factorize_read(const Kernels& kernels, ReadText read, void* source, Index rows,
                                  std::int32_t* codes) {
  const auto each_label = [=](Index begin, Index count, auto take) __attribute__((always_inline)) {
    for (Index k = 0, size; k < count; ++k) {
      const char* const bytes = read(source, begin + k, &size);
      take(k, bytes ? label_of(bytes, size, bytes + size) : no_label);
    }
  };
  Context alone{&kernels, 1};
  return factorize(alone, rows, each_label, codes);
}

void recode(Context& context, const void* codes, Index width, Index rows,
            const std::int32_t* places, Index count, std::int32_t* out) {
  const auto with = [&](auto* typed) { recode_as(context, typed, rows, places, count, out); };
  if (!rows) return;
  if (width == 1) return with(static_cast<const std::int8_t*>(codes));
  if (width == 2) return with(static_cast<const std::int16_t*>(codes));
  with(static_cast<const std::int32_t*>(codes));
}

}  // namespace steepest
