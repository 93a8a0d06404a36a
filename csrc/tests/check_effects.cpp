// The passes that absorb categories, against plain loops. Every array touches a guard page.
#include <cmath>

#include "passes/effects/effects.hpp"
#include "tests/check.hpp"

namespace steepest::checks {
namespace {

template <class Value>
std::int32_t* integers(Guarded& memory, Index count, Value value) {
  auto* const out = reinterpret_cast<std::int32_t*>(memory.bytes(4 * count));
  for (Index i = 0; i < count; ++i) out[i] = std::int32_t(value(i));
  return out;
}

double* wave(Guarded& memory, Index count) {
  return memory.doubles(count, [=](Index i) { return std::sin(double(i + count)); });
}

View by_rows(const double* data, Index rows, Index cols) {
  return {rows, cols, {{reinterpret_cast<const char*>(data), cols, 8 * cols, 8, Type::f64}}};
}

// Two categories. Levels that share a row are both even or both odd.
struct Panel {
  Panel(Index rows, Edge edge) : memory(edge), m(rows) {}
  static constexpr Index workers = 14, firms = 4;
  Guarded memory;
  Index m;
  const std::int32_t* worker = integers(memory, m, [](Index i) { return i % workers; });
  const std::int32_t* firm = integers(memory, m, [](Index i) { return i % firms; });
  const double* weights = memory.doubles(m, [](Index i) { return (i + 1) % 3; });
};

void check_level_sums(Context& context, Panel& panel, Index width) {
  const Index m = panel.m, n = width - 1, levels = Panel::workers + Panel::firms;
  const double *const x = wave(panel.memory, m * n), *const y = wave(panel.memory, m);
  const double* const shift = wave(panel.memory, width);
  const double* const effects = wave(panel.memory, levels * width);
  double* const out = panel.memory.doubles((levels + 1) * width);
  std::fill_n(out, (levels + 1) * width, 0.0);
  level_sums(context, by_rows(x, m, n), by_rows(y, m, 1), panel.weights, shift,
             {{panel.worker, Panel::workers}, {panel.firm, Panel::firms}}, effects, out);

  std::vector<double> sums((levels + 1) * width);
  for (Index i = 0; i < m; ++i) {
    const Index first = panel.worker[i] * width, second = (Panel::workers + panel.firm[i]) * width;
    for (Index j = 0; j < width; ++j) {
      const double value = (j < n ? x[i * n + j] : y[i]) - shift[j];
      const double left = panel.weights[i] * (value - effects[first + j] - effects[second + j]);
      sums[first + j] += left;
      sums[second + j] += left;
      sums[levels * width + j] += std::abs(left);
    }
  }
  for (Index k = 0; k < (levels + 1) * width; ++k) expect_near(out[k], sums[k], "level sum", 100);
}

void check_elimination(Context& context, Panel& panel, Index width) {
  constexpr Index rows = Panel::workers, cols = Panel::firms;
  Guarded& memory = panel.memory;
  const auto zeros = [&](Index count) { return integers(memory, count, [](Index) { return 0; }); };
  const Crosstab table{rows, cols, zeros(rows + 1), zeros(panel.m), memory.doubles(panel.m)};
  crosstab(context, panel.m, panel.worker, {{panel.firm, cols}}, panel.weights, table);
  GrowingRows half;

  const double* const totals = memory.doubles(rows, [](Index i) { return i + 1; });
  const double *const sums = wave(memory, rows * width), *const others = wave(memory, cols * width);
  double *const means = memory.doubles(rows * width), *const out = memory.doubles(cols * width);
  expect(shared_weights(context, table, totals, cols * cols, half), "room for every pair");
  eliminate(context, {table, totals, sums, others, means}, width, out);

  double shared[rows][cols] = {};
  for (Index i = 0; i < panel.m; ++i) shared[panel.worker[i]][panel.firm[i]] += panel.weights[i];
  std::vector<double> products(cols * width);
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < width; ++j) {
      double mean = sums[i * width + j];
      for (Index c = 0; c < cols; ++c) mean -= shared[i][c] * others[c * width + j];
      mean /= totals[i];
      expect_near(means[i * width + j], mean, "mean", 100);
      for (Index c = 0; c < cols; ++c) products[c * width + j] += shared[i][c] * mean;
    }
  }
  for (Index k = 0; k < cols * width; ++k) expect_near(out[k], products[k], "product", 1e4);

  std::vector<double> formed(cols * width);
  for (Index a = 0; a < cols; ++a) {
    for (Index k = half.starts[a]; k < half.starts[a + 1]; ++k) {
      for (Index j = 0, b = half.columns[k]; j < width; ++j) {
        formed[a * width + j] -= half.values[k] * others[b * width + j];
        formed[b * width + j] -= half.values[k] * others[a * width + j];
      }
    }
  }
  eliminate(context, {table, totals, nullptr, others, nullptr}, width, out);
  for (Index k = 0; k < cols * width; ++k) expect_near(formed[k], out[k], "formed product", 1e4);
}

// Each of the other categories is a copy of the firm.
void check_sorted_rows(Context& context, Panel& panel, Index width, Index ways) {
  constexpr Index rows = Panel::workers, firms = Panel::firms;
  const Index m = panel.m, cols = ways * firms;
  Guarded& memory = panel.memory;
  const auto zeros = [&](Index count) { return integers(memory, count, [](Index) { return 0; }); };
  const Crosstab table{rows, cols, zeros(rows + 1), zeros(m * ways), memory.doubles(m)};
  sort_rows(context, m, panel.worker, std::vector<Levels>(ways, {panel.firm, firms}), panel.weights,
            table);

  const double* const totals = memory.doubles(rows, [=](Index i) { return m + i; });
  const double *const sums = wave(memory, rows * width), *const others = wave(memory, cols * width);
  double *const means = memory.doubles(rows * width), *const out = memory.doubles(cols * width);
  eliminate_sorted(context, {table, totals, sums, others, means}, ways, width, out);

  for (Index j = 0; j < width; ++j) {
    double effects[firms] = {}, left[rows] = {}, products[firms] = {};
    for (Index c = 0; c < cols; ++c) effects[c % firms] += others[c * width + j];
    for (Index i = 0; i < m; ++i)
      left[panel.worker[i]] += panel.weights[i] * effects[panel.firm[i]];
    for (Index i = 0; i < rows; ++i) {
      left[i] = (sums[i * width + j] - left[i]) / totals[i];
      expect_near(means[i * width + j], left[i], "mean of sorted rows", 100);
    }
    for (Index i = 0; i < m; ++i) {
      products[panel.firm[i]] +=
          panel.weights[i] * (left[panel.worker[i]] + effects[panel.firm[i]]);
    }
    for (Index c = 0; c < cols; ++c) {
      expect_near(out[c * width + j], products[c % firms], "product of sorted rows", 1e4);
    }
  }
}

void check_null_basis(Context& context, Panel& panel) {
  const std::int32_t* const ranks = integers(panel.memory, Panel::firms, [](Index j) { return j; });
  const std::vector<Levels> both{{panel.worker, Panel::workers}, {panel.firm, Panel::firms}};
  GrowingRows basis;
  expect(null_basis(context, panel.m, both, panel.weights, ranks, 1e9, basis), "a basis");
  expect(basis.columns == std::vector<std::int32_t>{2, 3, 2, 3}, "an open firm of each parity");
  expect(basis.values == std::vector<double>(Panel::firms, 1), "a constant in each group");
}

// A ring, with 3 on the diagonal and -1 beside it, so that S times ones is ones.
void check_factor(Context& context, Guarded& memory, Index width) {
  constexpr Index n = 9;
  const Crosstab S{n, n, integers(memory, n + 1, [](Index i) { return 3 * i; }),
                   integers(memory, 3 * n, [](Index k) { return (k / 3 + k % 3 + n - 1) % n; }),
                   memory.doubles(3 * n, [](Index k) { return k % 3 == 1 ? 3 : -1; })};
  std::int32_t* const order = integers(memory, n, [](Index) { return 0; });
  double *const pivots = memory.doubles(n), *const floors =
                                                memory.doubles(n, [](Index) { return 0; });
  double* const x = memory.doubles(n * width, [](Index) { return 1; });
  GrowingRows L;
  partial_factor(context, S, floors, 1e9, L, order, pivots);
  solve_factored({n, n, L.starts.data(), L.columns.data(), L.values.data()}, order, pivots, width,
                 x);
  for (Index k = 0; k < n * width; ++k) expect_near(x[k], 1, "solution", 100);
}

}  // namespace

void check_effects(const Kernels& kernels) {
  Context context{.kernels = &kernels, .threads = 3};
  for (const Edge edge : {Edge::start, Edge::end}) {
    for (const Index m : {29, 257, 4001}) {
      for (Index width = 2; width <= tuning::effect_columns; ++width) {
        current_case = "effects, " + std::to_string(m) + " x " + std::to_string(width);
        Panel panel(m, edge);
        check_level_sums(context, panel, width);
        check_elimination(context, panel, width);
        for (const Index ways : {2, 3, 4}) check_sorted_rows(context, panel, width, ways);
        check_null_basis(context, panel);
        check_factor(context, panel.memory, width);
      }
    }
  }
}

}  // namespace steepest::checks
