// Each decaying window's whitened moments against a plain sum over its rows.
#include <algorithm>
#include <cmath>

#include "passes/windows/windows.hpp"
#include "tests/check.hpp"

namespace steepest::checks {
namespace {

void check_moments(const Kernels& kernels, Index n, bool intercept, Edge edge) {
  const Index bounds[] = {0, 1, 1, 40, 300, 333}, groups = 5, m = bounds[groups], q = n + 1;
  const double half_life = 9.5, untouched = -1;
  Guarded memory(edge);
  double* const x = memory.doubles(m * n, [](Index i) { return i * i % 11 - 3; });
  double* const y = memory.doubles(m, [](Index i) { return i % 3; });
  double* const weights = memory.doubles(m, [](Index i) { return (i + 1) % 5; });
  const auto view = [m](const double* data, Index cols) {
    return View{m, cols, {{reinterpret_cast<const char*>(data), cols, 8 * cols, 8, Type::f64}}};
  };

  // The pass takes any numbers for the fits, so they need not be those of the data.
  std::vector<Index> rank(m);
  std::vector<std::uint8_t> pending(m);
  for (Index i = 0; i < m; ++i) rank[i] = n - (i % 4 == 0), pending[i] = i % 7 != 3;
  const WindowMoments fits{
      .features = n,
      .means = q,
      .intercept = intercept,
      .rounding = 4e-15,
      .rank = rank.data(),
      .roots = memory.doubles(m * n * n, [](Index i) { return double(i % 7 - 3) / 8; }),
      .mean = memory.doubles(m * q, [](Index i) { return double(i % 5) / 2; }),
      .weight = memory.doubles(m, [](Index i) { return 1 + i % 6; }),
      .weight_unit = memory.doubles(m, [](Index i) { return 1 + i % 2; }),
      .moments = memory.doubles(m * q * q, [&](Index) { return untouched; }),
      .variances = memory.doubles(m * q),
      .summaries = memory.doubles(m * 4),
  };
  Context context{.kernels = &kernels, .threads = 3};
  const Windows windows{bounds, groups, m, half_life, nullptr, pending.data()};
  whiten_windows(context, view(x, n), view(y, 1), weights, windows, fits);

  const auto z = [&](Index fit, Index row, Index j) {
    double sum = j == n && intercept ? 1 / std::sqrt(fits.weight[fit]) : 0;
    for (Index l = 0; j < rank[fit] && l < n; ++l) {
      const double centre = intercept ? fits.mean[fit * q + l] : 0;
      sum += (x[row * n + l] - centre) * fits.roots[(fit * n + l) * n + j];
    }
    return sum / fits.weight_unit[fit];
  };
  for (Index fit = 0; fit < m; ++fit) {
    const double* const moments = fits.moments + fit * q * q;
    expect(pending[fit] == (fit % 7 != 3), "the windows stay pending");
    if (!pending[fit]) {
      expect(std::count(moments, moments + q * q, untouched) == q * q, "an unwanted window");
      continue;
    }
    const Index first = *(std::upper_bound(bounds, bounds + groups, fit) - 1);
    double trace = 0;
    for (Index j = 0; j < q; ++j) {
      for (Index l = 0; l < q; ++l) {
        long double sum = 0;
        for (Index row = first; row <= fit; ++row) {
          const double decay = std::exp2(double(row - fit) / half_life);
          sum += weights[row] * decay * z(fit, row, j) * z(fit, row, l);
        }
        expect_near(moments[j * q + l], double(sum), "moment", 100);
      }
      trace += moments[j * q + j];
    }
    const double* const summary = fits.summaries + fit * 4;
    expect_near(summary[0], trace, "trace");
    expect(summary[2] >= 0.99 * fits.rounding * trace, "the bound covers the rounding");
    expect(summary[2] < 1e-9 * double(q), "the bound is small");
  }
}

}  // namespace

void check_window_moments(const Kernels& kernels) {
  for (const Edge edge : {Edge::start, Edge::end}) {
    for (const Index n : {1, 2, 5}) {
      current_case = "window moments of " + std::to_string(n) + " features";
      for (const bool intercept : {false, true}) check_moments(kernels, n, intercept, edge);
    }
  }
}

}  // namespace steepest::checks
