// The leave-one-out pass against plain loops. Every array touches a guard page.
#include <cmath>

#include "passes/leverage/leverage.hpp"
#include "tests/check.hpp"

namespace steepest::checks {
namespace {

void check_leave_one_out(const Kernels& kernels, Index m, Index n, bool by_rows, Edge edge) {
  current_case = "leave one out, " + std::to_string(m) + " x " + std::to_string(n);
  const Index k = 2, fits = 4, places[fits] = {3, 0, 2, 1};
  Guarded memory(edge);
  const auto wave = [&](Index count, double size) {
    return memory.doubles(count, [=](Index i) { return size * std::sin(double(i + count)); });
  };
  const double *const x = wave(m * n, 1), *const y = wave(m * k, 1);
  const double* const weights = memory.doubles(m, [](Index i) { return (i + 1) % 3; });
  const Index row_step = by_rows ? n : 1, col_step = by_rows ? 1 : m;
  const View X{
      m, n, {{reinterpret_cast<const char*>(x), n, 8 * row_step, 8 * col_step, Type::f64}}};
  const View Y{m, k, {{reinterpret_cast<const char*>(y), k, 8, 8 * m, Type::f64}}};
  const RidgePath path{.fits = fits,
                       .scores = n,
                       .shift = wave(n + k, 0.5),
                       .offset = wave(n + k, 0.1),
                       .slopes = wave(fits * k * n, 1),
                       .whitening = wave(n * n, 0.1 / double(n)),
                       .shrink = wave(fits * n, 0.1),
                       .base_leverage = 0.01};
  double *const sums = memory.doubles(fits * k), *const out = memory.doubles(fits * m * k);
  Context context{.kernels = &kernels, .threads = 3};
  leave_one_out(context, X, Y, weights, path, sums, out, places);

  std::vector<double> expected(fits * k);
  for (Index i = 0; i < m; ++i) {
    const auto times_row = [&](const double* factors) {
      double total = 0;
      for (Index j = 0; j < n; ++j) {
        total += factors[j] * (x[i * row_step + j * col_step] - path.shift[j] - path.offset[j]);
      }
      return total;
    };
    for (Index a = 0; a < fits; ++a) {
      double h = path.base_leverage;
      for (Index j = 0; j < n; ++j) {
        h += path.shrink[a * n + j] * std::pow(times_row(path.whitening + j * n), 2);
      }
      for (Index t = 0; t < k; ++t) {
        const double centred = y[t * m + i] - path.shift[n + t] - path.offset[n + t];
        const double e =
            (centred - times_row(path.slopes + (a * k + t) * n)) / (1 - weights[i] * h);
        expect_near(out[(places[a] * m + i) * k + t], e, "residual");
        expected[a * k + t] += weights[i] * e * e;
      }
    }
  }
  for (Index j = 0; j < fits * k; ++j) expect_near(sums[j], expected[j], "sum of squares");
}

}  // namespace

void check_leverage(const Kernels& kernels) {
  for (const Edge edge : {Edge::start, Edge::end}) {
    for (const bool by_rows : {false, true}) {
      for (const Index m : {1, 7, 32, 77, 4001}) {
        for (const Index n : {1, 3, 5, 6, 16}) check_leave_one_out(kernels, m, n, by_rows, edge);
      }
    }
  }
}

}  // namespace steepest::checks
