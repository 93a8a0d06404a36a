// Groups of every kind of length, each with its own line, against the edge of their memory.
#include "passes/groups/groups.hpp"
#include "tests/check.hpp"

namespace steepest::checks {
namespace {

// Group s has y = sum((j + s) x_j) + 7, but its first feature is constant if s is odd.
void check_fits(const Kernels& kernels, Index n, bool by_rows, bool reversed, Edge edge) {
  std::vector<Index> bounds{0};
  for (const Index rows : {20, 0, 31, 256, 17, 18, 19, 23, 29, 257, 600, 0, 25, 21}) {
    bounds.push_back(bounds.back() + rows);
  }
  const Index g = Index(bounds.size()) - 1, m = bounds.back();
  Guarded memory(edge);
  double *const x = memory.doubles(m * n), *const y = memory.doubles(m);
  const Index row_step = by_rows ? n : 1, col_step = by_rows ? 1 : m;
  const auto slope = [](Index s, Index j) { return s % 2 && !j ? 0.0 : double(j + s); };
  std::vector<Index> order(m);
  for (Index s = 0; s < g; ++s) {
    for (Index place = bounds[s]; place < bounds[s + 1]; ++place) {
      const Index i = order[place] = reversed ? m - 1 - place : place;
      y[i] = 7;
      for (Index j = 0; j < n; ++j) {
        const double value =
            s % 2 && !j
                ? 0.1
                : 1000 + double((place * place * (j + 3) * 7919 + place * 31) % (101 + 26 * j));
        y[i] += slope(s, j) * (x[i * row_step + j * col_step] = value);
      }
    }
  }
  GroupData data{{}, {}, n, 1, false};
  data.columns.rows = m;
  data.columns.cols = n + 1;
  data.columns.parts = {
      {reinterpret_cast<const char*>(x), n, 8 * row_step, 8 * col_step, Type::f64},
      {reinterpret_cast<const char*>(y), 1, 8, 0, Type::f64}};
  const GroupRuns groups{g,       bounds.data(), reversed ? order.data() : nullptr,
                         nullptr, nullptr,       nullptr};
  const double* const noise = memory.doubles(n, [](Index) { return 2e-16; });
  const SmallOptions options{0, true, 0, noise, {1e-200, 1e200, 1e-32, 1e6, 0.25}, true};
  std::vector<std::uint8_t> certain(g);
  std::vector<Index> rows(g), rank(g);
  const auto each = [&](Index size) { return memory.doubles(g * size); };
  const GroupMoments moments{each(1), each(n + 1), each(n + 1)};
  const GroupFits fits{certain.data(), rows.data(), rank.data(), each(n + 1),
                       each(1),        each(1),     each(n * n), each(n + 1)};
  Context context;
  context.kernels = &kernels;
  fit_groups(context, data, groups, options, {{4e-15, 1e-22, 1e-9, 4}, 1e-11, 2e-10}, moments,
             fits);

  for (Index s = 0; s < g; ++s) {
    expect(rows[s] == bounds[s + 1] - bounds[s], "the rows are counted");
    expect(certain[s] == (rows[s] > 0), "only an empty group is declined");
    if (!rows[s]) continue;
    expect(rank[s] == n - s % 2, "a constant lowers the rank");
    for (Index j = 0; j < n; ++j) expect_near(fits.theta[s * (n + 1) + j], slope(s, j), "slope", 1);
    expect_near(fits.theta[s * (n + 1) + n], 7, "intercept");
    expect_near(fits.residual_norm[s], 0, "residual norm", 1);
  }
}

// Target s is s x + 7, and lacks every fifth row from s on.
void check_targets(const Kernels& kernels, Index m, Index g, bool by_rows, Edge edge) {
  Guarded memory(edge);
  const double* const x = memory.doubles(m, [](Index i) { return double(i); });
  double* const y = memory.doubles(m * g);
  const Index row_step = by_rows ? g : 1, col_step = by_rows ? 1 : m;
  std::vector<Index> bounds{0}, targets, present(g);
  for (Index s = 0; s < g; ++s) {
    bounds.push_back(bounds.back() + m), targets.push_back(s);
    for (Index i = 0; i < m; ++i) {
      const bool is_gap = i >= s && (i - s) % 5 == 0;
      y[i * row_step + s * col_step] = is_gap ? __builtin_nan("") : double(s * i + 7);
      present[s] += !is_gap;
    }
  }
  GroupData data{{}, {}, 1, 1, false};
  data.columns.rows = m;
  data.columns.cols = 2;
  const double blank = 0;
  data.columns.parts = {{reinterpret_cast<const char*>(x), 1, 8, 0, Type::f64},
                        {reinterpret_cast<const char*>(&blank), 1, 0, 0, Type::f64}};
  const Part table{reinterpret_cast<const char*>(y), g, 8 * row_step, 8 * col_step, Type::f64};
  const GroupRuns groups{g,       bounds.data(), nullptr,        nullptr,
                         nullptr, nullptr,       targets.data(), table};
  const double noise = 2e-16;
  const SmallOptions options{0, true, 0, &noise, {1e-200, 1e200, 1e-32, 1e6, 0.25}, true};
  std::vector<std::uint8_t> certain(g);
  std::vector<Index> rows(g), rank(g);
  const auto each = [&](Index size) { return memory.doubles(g * size); };
  const GroupFits fits{certain.data(), rows.data(), rank.data(), each(2),
                       each(1),        each(1),     nullptr,     nullptr};
  Context context;
  context.kernels = &kernels;
  fit_groups(context, data, groups, options, {{4e-15, 1e-22, 1e-9, 4}, 1e-11, 2e-10}, {}, fits);

  for (Index s = 0; s < g; ++s) {
    expect(certain[s] && rows[s] == present[s], "the gaps do not count");
    expect_near(fits.theta[2 * s], double(s), "slope", 1);
    expect_near(fits.theta[2 * s + 1], 7, "intercept");
  }
}

}  // namespace

void check_groups(const Kernels& kernels) {
  current_case = "groups that are targets";
  for (const auto& [m, g] : {std::pair<Index, Index>{5, 1}, {301, 203}, {40'003, 9}}) {
    for (const bool by_rows : {false, true}) {
      for (const Edge edge : {Edge::start, Edge::end}) check_targets(kernels, m, g, by_rows, edge);
    }
  }
  for (const Index n : {1, 3, 9}) {
    current_case = "groups of " + std::to_string(n) + " features";
    for (const bool by_rows : {false, true}) {
      for (const bool reversed : {false, true}) {
        for (const Edge edge : {Edge::start, Edge::end})
          check_fits(kernels, n, by_rows, reversed, edge);
      }
    }
  }
}

}  // namespace steepest::checks
