#include <algorithm>
#include <numeric>

#include "passes/sorting/labels.hpp"
#include "passes/sorting/sorting.hpp"
#include "tests/check.hpp"
#include "tiles/loader.hpp"

namespace steepest::checks {
namespace {

template <class Key>
void check_keys(Context& context, Edge edge, Index rows, Index span) {
  Guarded memory(edge);
  const auto integers = [&](Index count) {
    return reinterpret_cast<Index*>(memory.doubles(count));
  };
  Key* const keys = reinterpret_cast<Key*>(memory.bytes(rows * sizeof(Key)));
  Index* const order = integers(rows);
  for (Index i = 0; i < rows; ++i) keys[i] = Key((i * i + 7919 * i) % span - 5);
  std::vector<Index> expected(rows);
  std::iota(expected.begin(), expected.end(), 0);
  std::stable_sort(expected.begin(), expected.end(),
                   [&](Index a, Index b) { return keys[a] < keys[b]; });
  expect(sorted_bounds(context, keys, rows).empty() != std::is_sorted(keys, keys + rows), "sorted");

  const KeyRange range = key_range(context, keys, rows);
  Index* const ends = integers(range.high - range.low + 1);
  counting_sort(context, keys, rows, range, order, ends);
  expect(std::equal(order, order + rows, expected.begin()), "order");

  std::vector<std::int32_t> codes(rows), hashed(rows);
  const auto levels = factorize_integers(context, keys, rows, codes.data());
  const char* const bytes = reinterpret_cast<char*>(keys);
  const auto labels = factorize_bytes(context, bytes, rows, sizeof(Key), hashed.data());
  const auto is_coded = [&](Index i) {
    const std::string_view own(bytes + i * sizeof(Key), sizeof(Key));
    return levels[codes[i]] == keys[i] && labels[hashed[i]].bytes() == own;
  };
  expect(labels.size() == levels.size(), "count of labels");
  expect(std::all_of(order, order + rows, is_coded), "codes");

  View indexed{rows,
               1,
               {{reinterpret_cast<char*>(keys), 1, sizeof(Key), 0,
                 sizeof(Key) == 4 ? Type::i32 : Type::i64}}};
  indexed.index = order;
  Loader loader(*context.kernels, indexed, {Orientation::columns, rows});
  const double* const gathered = loader.first_column(0, rows);
  std::sort(keys, keys + rows);
  expect(std::equal(keys, keys + rows, gathered), "gathered");

  const auto bounds = sorted_bounds(context, keys, rows);
  expect(bounds.size() == levels.size() + 1, "count of runs");
  const auto is_end = [&](Index end) { return ends[keys[end - 1] - range.low] == end; };
  expect(std::all_of(bounds.begin() + 1, bounds.end(), is_end), "bounds");
}

}  // namespace

void check_sorting(const Kernels& kernels) {
  Context context{&kernels, 3};
  current_case = "sorting";
  for (const Edge edge : {Edge::start, Edge::end}) {
    for (const Index rows : {1, 2, 64, 65, 1000}) {
      for (const Index span : {1, 7, 5000}) {
        check_keys<std::int32_t>(context, edge, rows, span);
        check_keys<std::int64_t>(context, edge, rows, span);
      }
    }
  }
  check_keys<std::int32_t>(context, Edge::end, 300001, 40009);
  check_keys<std::int64_t>(context, Edge::end, 300001, 40009);
}

}  // namespace steepest::checks
