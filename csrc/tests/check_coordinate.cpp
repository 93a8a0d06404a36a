// Paths whose answers are known, since c is made from their optimality conditions.
#include <cmath>
#include <numeric>

#include "passes/coordinate/coordinate.hpp"
#include "tests/check.hpp"

namespace steepest::checks {
namespace {

// G = I + 1 1' / 2. In turn, a coordinate is positive, zero, negative, or at its upper bound of 2.
void check_path(const Kernels& kernels, Index n, Edge edge) {
  const auto answer = [](Index j) { return j % 4 == 3 ? 2.0 : 1 - double(j % 4); };
  const double ridge = 0.25, lasso = 0.5;
  double total = 0;
  for (Index j = 0; j < n; ++j) total += answer(j);

  Guarded memory(edge);
  const auto filled = [&](double value) { return memory.doubles(n, [=](Index) { return value; }); };
  const double* const G = memory.doubles(n * n, [n](Index e) { return 0.5 + (e / n == e % n); });
  const double* const c = memory.doubles(n, [&](Index j) {
    const double subgradient[] = {1, 0.5, -1, 3};
    return (1 + ridge) * answer(j) + total / 2 + lasso * subgradient[j % 4];
  });
  const PenalisedQuadratic q{n, G, c, filled(1), filled(1), filled(-HUGE_VAL), filled(2)};

  // The answer is reached from zero, and then from a point with no zeros.
  const double ridges[] = {0, ridge, 0, ridge}, lassos[] = {1e3, lasso, 0, lasso};
  double *const out = memory.doubles(4 * n), *const exact = memory.doubles(4);
  Context context;
  context.kernels = &kernels;
  descend_coordinates(context, q, {4, ridges, lassos}, {4e-15, 1e6, 30, 4}, 1, filled(0), out,
                      exact);
  for (Index i = 0; i < 4; ++i) expect(exact[i] == 1, "the candidate is exact");
  for (Index j = 0; j < n; ++j) {
    expect(out[j] == 0, "a large lasso leaves zeros");
    for (const double found : {out[n + j], out[3 * n + j]}) {
      expect_near(found, answer(j), "coefficient");
      expect(j % 2 == 0 || found == answer(j), "zeros and bounds are exact");
    }
  }
}

// Column j is 2 in the rows 2 j and 2 j + 1, so one sweep finds each coordinate by itself.
void check_columns(const Kernels& kernels, Index n, bool sparse, Edge edge) {
  const Index m = 2 * n + 1, each = sparse ? 2 : m;
  Guarded memory(edge);
  const auto filled = [&](double value) { return memory.doubles(n, [=](Index) { return value; }); };
  auto* const starts = reinterpret_cast<Index*>(memory.bytes((n + 1) * sizeof(Index)));
  auto* const rows = reinterpret_cast<std::int32_t*>(memory.bytes(2 * n * sizeof(std::int32_t)));
  for (Index j = 0; j <= n; ++j) starts[j] = j * each;
  std::iota(rows, rows + 2 * n, 0);
  const double* const values =
      memory.doubles(n * each, [=](Index e) { return 2 * (sparse || e % m / 2 == e / m); });
  const double* const weights = memory.doubles(m, [](Index) { return 0.5; });
  const PenalisedColumns q{m,
                           n,
                           starts,
                           sparse ? rows : nullptr,
                           values,
                           weights,
                           filled(0),
                           filled(4),
                           filled(4),
                           filled(2),
                           filled(-HUGE_VAL),
                           filled(1),
                           0.5 * double(m)};

  // x = (2 y, shrunk by 2) / 8, and at most 1.
  const double targets[] = {3, 0.5, -5, 9}, answers[] = {0.5, 0, -1, 1};
  double* const x = filled(0);
  double* const residuals = memory.doubles(m, [&](Index i) { return 0.5 * targets[i / 2 % 4]; });
  Context context;
  context.kernels = &kernels;
  expect(sweep_columns(context, q, filled(1e-14), 9, x, residuals) == 2, "a second sweep ends it");
  for (Index j = 0; j < n; ++j) {
    expect(x[j] == answers[j % 4], "coefficient");
    expect_near(residuals[2 * j + 1], 0.5 * targets[j % 4] - x[j], "residual");
  }
}

}  // namespace

void check_coordinate(const Kernels& kernels) {
  for (const Index n : {1, 2, 7, 8, 19, 33, 70, 210}) {
    current_case = "a path on " + std::to_string(n) + " features";
    for (const Edge edge : {Edge::start, Edge::end}) {
      check_path(kernels, n, edge);
      for (const bool sparse : {false, true}) check_columns(kernels, n, sparse, edge);
    }
  }
}

}  // namespace steepest::checks
