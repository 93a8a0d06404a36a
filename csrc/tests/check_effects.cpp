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
  std::int32_t* const labels = zeros(cols);
  crosstab(context, panel.m, panel.worker, panel.firm, panel.weights, table, labels);
  for (Index j = 0; j < cols; ++j) expect(labels[j] == j % 2, "label");

  const double* const totals = memory.doubles(rows, [](Index i) { return i + 1; });
  const double *const sums = wave(memory, rows * width), *const others = wave(memory, cols * width);
  double *const means = memory.doubles(rows * width), *const out = memory.doubles(cols * width);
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
      }
    }
  }
}

}  // namespace steepest::checks
