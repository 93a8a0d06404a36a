// The pass by codes against plain loops. Every array touches a guard page.
#include <algorithm>
#include <cmath>

#include "passes/grouped/grouped.hpp"
#include "tests/check.hpp"

namespace steepest::checks {
namespace {

struct Case {
  Index m, n, count, run;  // a code lasts for `run` rows
  bool by_rows, weighted, transformed;
};

void check_products(const Kernels& kernels, const Case& shape, Edge edge) {
  const Index m = shape.m, n = shape.n, count = shape.count, k = 1 + n % 2, p = n + k, q = p + 1;
  current_case = "grouped products, " + std::to_string(m) + " x " + std::to_string(n);
  Guarded memory(edge);
  const auto wave = [&](Index size) {
    return memory.doubles(size, [=](Index i) { return std::sin(double(i + size)); });
  };
  const double *const x = wave(m * n), *const y = wave(m * k);
  const double* const weights =
      shape.weighted ? memory.doubles(m, [](Index i) { return (i + 1) % 3; }) : nullptr;
  auto* const codes = reinterpret_cast<std::int32_t*>(memory.bytes(4 * m));
  for (Index i = 0; i < m; ++i) codes[i] = std::int32_t(i / shape.run * 11 % (count + 2) - 1);
  auto* const orders = reinterpret_cast<Index*>(memory.bytes(8 * count * p));
  for (Index i = 0; i < count * p; ++i) orders[i] = (i + i / p) % p;
  const Index row_step = shape.by_rows ? n : 1, col_step = shape.by_rows ? 1 : m;
  const View X{
      m, n, {{reinterpret_cast<const char*>(x), n, 8 * row_step, 8 * col_step, Type::f64}}};
  const View Y{m, k, {{reinterpret_cast<const char*>(y), k, 8, 8 * m, Type::f64}}};
  CodedRows groups{codes, count, wave(count * p), nullptr, nullptr, nullptr};
  if (shape.transformed) {
    groups = {codes, count, groups.shifts, wave(count * p), orders, wave(count * p * p)};
  }

  const Index size = count * q * q;
  double *const products = memory.doubles(size), *const alone = memory.doubles(size);
  double* const tallies = memory.doubles(3 * count);
  Context context{.kernels = &kernels, .threads = 1};
  grouped_products(context, X, Y, weights, groups, alone, tallies);
  context.threads = 3;
  grouped_products(context, X, Y, weights, groups, products, tallies);
  expect(std::equal(alone, alone + size, products), "the same bits on any threads");

  std::vector<double> expected(size), counted(3 * count), row(p), z(q, 1);
  for (Index i = 0; i < m; ++i) {
    const Index c = codes[i];
    const double weight = weights ? weights[i] : 1;
    if (c < 0 || c >= count || weight == 0) continue;
    for (Index j = 0; j < p; ++j) {
      const double value = j < n ? x[i * row_step + j * col_step] : y[(j - n) * m + i];
      z[j] = row[j] = value - groups.shifts[c * p + j];
    }
    for (Index j = 0; shape.transformed && j < p; ++j) {
      z[j] = 0;
      for (Index l = 0; l <= j; ++l) {
        const Index from = orders[c * p + l];
        z[j] += (row[from] - groups.offsets[c * p + from]) * groups.triangles[(c * p + l) * p + j];
      }
    }
    for (Index e = 0; e < q * q; ++e) expected[c * q * q + e] += weight * z[e / q] * z[e % q];
    counted[3 * c] += 1;
    counted[3 * c + 1] += std::log(weight);
    counted[3 * c + 2] = std::max(counted[3 * c + 2], weight);
  }
  for (Index e = 0; e < size; ++e) expect_near(products[e], expected[e], "product", double(m));
  for (Index e = 0; e < 3 * count; ++e) expect_near(tallies[e], counted[e], "tally");
}

}  // namespace

void check_grouped(const Kernels& kernels) {
  int turn = 0;
  for (const Index m : {1, 7, 300, 9001}) {
    for (const Index n : {1, 4, 6, 8, 19}) {
      for (const bool by_rows : {false, true}) {
        for (const bool transformed : {false, true}) {
          ++turn;
          const Case shape{m,          n, 1 + turn % 7, turn % 5 ? 1 : 100, by_rows, turn % 3 == 0,
                           transformed};
          for (const Edge edge : {Edge::start, Edge::end}) check_products(kernels, shape, edge);
        }
      }
    }
  }
}

}  // namespace steepest::checks
