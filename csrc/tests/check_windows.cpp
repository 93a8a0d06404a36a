// Each window's line against one from its own rows, in groups of several lengths, past a spike.
#include <algorithm>
#include <cmath>

#include "passes/windows/windows.hpp"
#include "tests/check.hpp"

namespace steepest::checks {
namespace {

void check_lines(const Kernels& kernels, Index reach, double half_life, bool in_time, Edge edge) {
  const Index bounds[] = {0, 1, 1, 40, 900, 1003}, groups = 5, m = bounds[groups];
  Guarded memory(edge);
  double* const x = memory.doubles(m, [](Index i) { return i == 60 ? 1e12 : double(i * 7 % 11); });
  double* const y = memory.doubles(m, [](Index i) { return i * 7 % 11 * 2 + i % 3; });
  double* const weights = memory.doubles(m, [](Index i) { return (i + 1) % 5; });
  const auto view = [m](const double* data) {
    return View{m, 1, {{reinterpret_cast<const char*>(data), 1, 8, 8, Type::f64}}};
  };
  std::vector<Index> times(m), lengths(m);  // in time, with ties and a burst
  for (Index i = 1; i < m; ++i) times[i] = times[i - 1] + (!in_time ? 1 : i / 300 == 1 ? 0 : i % 3);
  const auto first_of = [&](Index i) {
    Index first = *(std::upper_bound(bounds, bounds + groups, i) - 1);
    while (times[i] - times[first] >= reach) ++first;
    return first;
  };

  std::vector<Index> rows(m), rank(m);
  std::vector<std::uint8_t> pending(m);
  for (Index i = 0; i < m; ++i) {
    rows[i] = std::count_if(weights + first_of(i), weights + i + 1, [](double w) { return w > 0; });
    pending[i] = rows[i] >= 3;
  }
  const double noise = 2e-16, one = 1;
  const SmallOptions options{0, true, 0, &noise, {1e-200, 1e200, 1e-32, 1e4, 0.25}};
  const WindowSystem system{1,     1,     options, nullptr, nullptr, &one, 1e7,
                            4e-15, 1e-11, 1e-6,    0,       0,       0};
  WindowFits fits{};
  fits.rows = rows.data(), fits.rank = rank.data(), fits.theta = memory.doubles(2 * m);
  fits.r2 = memory.doubles(m), fits.residual_norm = memory.doubles(m);
  Context context{.kernels = &kernels, .threads = 3};
  Windows windows{bounds, groups, reach, half_life, nullptr, pending.data()};
  if (in_time) {
    window_lengths(context, times.data(), bounds, groups, reach - 1, lengths.data());
    windows.reach = m, windows.lengths = lengths.data();
    if (half_life > 0) windows.times = times.data();
  }
  fit_windows(context, view(x), view(y), weights, windows, system, fits);

  for (Index i = 0; i < m; ++i) {
    expect(!pending[i], "no window is doubtful");
    if (rows[i] < 3) continue;
    const auto total = [&](auto value) {
      double sum = 0;
      for (Index r = first_of(i); r <= i; ++r) {
        sum += weights[r] *
               (half_life > 0 ? std::exp2(double(times[r] - times[i]) / half_life) : 1) * value(r);
      }
      return sum;
    };
    const double weight = total([](Index) { return 1; });
    const double x_mean = total([&](Index r) { return x[r]; }) / weight;
    const double y_mean = total([&](Index r) { return y[r]; }) / weight;
    const double slope = total([&](Index r) { return (x[r] - x_mean) * (y[r] - y_mean); }) /
                         total([&](Index r) { return (x[r] - x_mean) * (x[r] - x_mean); });
    expect(rank[i] == 1, "rank");
    expect_near(fits.theta[2 * i], slope, "slope");
    expect_near(fits.theta[2 * i + 1], y_mean - slope * x_mean, "intercept", y_mean);
  }
}

}  // namespace

void check_windows(const Kernels& kernels) {
  for (const Edge edge : {Edge::start, Edge::end}) {
    for (const Index reach : {7, 128, 129, 401, 2000}) {
      current_case = "windows of " + std::to_string(reach) + " rows";
      for (const bool in_time : {false, true}) check_lines(kernels, reach, 0, in_time, edge);
    }
    current_case = "windows with a half-life";
    for (const bool in_time : {false, true}) check_lines(kernels, 2000, 9.5, in_time, edge);
  }
}

}  // namespace steepest::checks
