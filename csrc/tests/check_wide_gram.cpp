// The cross-products of wide data: their values, and their plan for any number of threads.
#include <cmath>

#include "passes/gram/gram.hpp"
#include "passes/gram/wide_gram.hpp"
#include "tests/check.hpp"
#include "tuning.hpp"

namespace steepest::checks {
namespace {

void check_plan(Index rows, Index columns, bool transformed, int threads) {
  current_case = "plan of " + std::to_string(rows) + " x " + std::to_string(columns) + " on " +
                 std::to_string(threads);
  const WidePlan plan = plan_wide(rows, columns, true, transformed, threads);
  const Schedule& schedule = plan.schedule;
  const Index others = threads - 1, square = columns * columns;
  expect(schedule.threads == threads, "every thread has work");
  expect(schedule.period == plan_wide(rows, columns, true, transformed, 1).schedule.period,
         "the order of the sums ignores the threads");
  expect(schedule.period * plan.tiles() >= 3 * others, "slack before a tile's next step");
  expect(schedule.lead * schedule.round_tasks() >= 3 * others, "slack before a step's next stage");

  const Index packed = schedule.slots() * tuning::wide::step_rows * columns * (transformed ? 2 : 1);
  constexpr Index small = 1 << 23;  // 64 MB
  expect(plan.sums() + packed <= std::max(square * 3 / 2, small), "memory ignores the threads");
}

void check_values(const Kernels& kernels, Index m, Index n, bool by_rows, Edge edge) {
  current_case = "wide " + std::to_string(m) + " x " + std::to_string(n);
  const Index p = n + 2;
  const auto z = [](Index i, Index j) { return std::sin(double(i * (j + 3) + j)) + double(j % 3); };
  Guarded memory(edge);
  const auto view = [&](Index first, Index cols) {
    const double* const data = memory.doubles(m * cols, [&](Index k) {
      return by_rows ? z(k / cols, first + k % cols) : z(k % m, first + k / m);
    });
    const char* const start = reinterpret_cast<const char*>(data);
    return View{m, cols, {{start, cols, by_rows ? 8 * cols : 8, by_rows ? 8 : 8 * m, Type::f64}}};
  };
  const View X = view(0, n), Y = view(n, 2);
  const double* const weights = memory.doubles(m, [](Index i) { return (i + 1) % 4; });
  double *const shift = memory.doubles(p), *const offset = memory.doubles(p);
  double *const cross = memory.doubles(p * p), *const transformed = memory.doubles(p * p);
  // Column j becomes the sum of columns 0 and j of the reversed order.
  const double* const T =
      memory.doubles(p * p, [p](Index k) { return (k < p) + (k % (p + 1) == 0); });
  std::vector<Index> order(p);
  for (Index j = 0; j < p; ++j) order[j] = p - 1 - j;

  Context context{&kernels, 3};
  const double weight = wide_cross_products(context, X, Y, weights, shift, offset, cross);
  wide_transformed_cross_products(context, X, Y, weights, shift, offset, order.data(), T,
                                  transformed);

  std::vector<double> centred(p * m);
  for (Index j = 0; j < p; ++j) {
    double mean = 0;
    for (Index i = 0; i < m; ++i) mean += weights[i] * z(i, j) / weight;
    expect_near(shift[j] + offset[j], mean, "a mean");
    for (Index i = 0; i < m; ++i) centred[j * m + i] = (z(i, j) - mean) * std::sqrt(weights[i]);
  }
  const auto at = [&](Index j, Index k) { return cross[order[j] * p + order[k]]; };
  for (Index j = 0; j < p; ++j) {
    for (Index k = j % 5; k < p; k += 5) {
      const double* const a = centred.data() + j * m;
      const double expected = std::inner_product(a, a + m, centred.data() + k * m, 0.0);
      expect_near(cross[j * p + k], expected, "a cross-product", weight);
      expect_near(transformed[j * p + k], at(j, k) + at(j, 0) + at(0, k) + at(0, 0),
                  "a transformed cross-product", weight);
    }
  }
}

}  // namespace

void check_wide_gram(const Kernels& kernels) {
  constexpr Index shapes[][2] = {{1'000'000, 257}, {100'000, 502},  {30'000, 779},
                                 {2'000, 1'002},   {20'000, 2'002}, {50'000, 10'002}};
  for (const auto [rows, columns] : shapes) {
    for (int threads = 1; threads <= 64; ++threads) {
      for (bool transformed : {false, true}) check_plan(rows, columns, transformed, threads);
    }
  }
  for (bool by_rows : {false, true}) {
    check_values(kernels, 1, 254, by_rows, Edge::start);
    check_values(kernels, 67, 285, by_rows, Edge::end);
    check_values(kernels, 515, 286, by_rows, Edge::end);
  }
}

}  // namespace steepest::checks
