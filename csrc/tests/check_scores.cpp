// The scores pass against plain loops. Every array of doubles touches a guard page.
#include <cmath>

#include "passes/scores/scores.hpp"
#include "tests/check.hpp"

namespace steepest::checks {
namespace {

void check_add_scores(const Kernels& kernels, Index m, Index n, Edge edge) {
  current_case = "scores, " + std::to_string(m) + " x " + std::to_string(n);
  const Index q = n + 1, clusters = 5;
  Guarded memory(edge);
  const auto wave = [&](Index count, double size) {
    return memory.doubles(count, [=](Index i) { return size * std::sin(double(i + count)); });
  };
  const auto zeros = [&](Index count) { return memory.doubles(count, [](Index) { return 0; }); };
  const double *const x = wave(m * n, 1), *const y = wave(m, 1), unit = 2;
  const double* const weights = memory.doubles(m, [](Index i) { return (i + 1) % 3; });
  const View X{m, n, {{reinterpret_cast<const char*>(x), n, 8 * n, 8, Type::f64}}};
  const View Y{m, 1, {{reinterpret_cast<const char*>(y), 1, 8, 8, Type::f64}}};
  const WhitenedFit fit{n, zeros(q), zeros(q), wave(n, 1), wave(n * n, 0.01), &unit, 0.1, 1e-9};
  std::vector<int> codes(m);
  for (Index i = 0; i < m; ++i) codes[i] = int(i % (clusters + 1)) - 1;
  const Clustering way{codes.data(), clusters, zeros(clusters * q)};
  const ScoreOutputs out{zeros(q), zeros(1),     zeros(1), zeros(1), zeros(q),
                         zeros(q), zeros(q * q), zeros(m), zeros(m), zeros(m * q)};
  Context context{.kernels = &kernels, .threads = 3};
  add_scores(context, X, Y, weights, fit, 2, {way}, out);

  std::vector<double> sums(clusters * q), meat(q * q), z(q);
  for (Index i = 0; i < m; ++i) {
    const double root = std::sqrt(weights[i]);
    const auto times_row = [&](const double* factors) {
      double total = 0;
      for (Index j = 0; j < n; ++j) total += factors[j] * x[i * n + j];
      return total;
    };
    const double e = root * (y[i] - times_row(fit.slopes)) / unit;
    double h = 0;
    for (Index j = 0; j < q; ++j) {
      z[j] = root * (j < n ? times_row(fit.whitening + j * n) : fit.constant);
      h += z[j] * z[j];
      if (codes[i] >= 0) sums[codes[i] * q + j] += e * z[j];
      expect_near(out.scores[i * q + j], e * z[j], "score");
    }
    const double factor = codes[i] < 0 ? std::pow(e / (1 - h), 2) : 0;
    for (Index j = 0; j < q * q; ++j) meat[j] += factor * z[j / q] * z[j % q];
    expect_near(out.residuals[i], e, "residual");
    expect_near(out.leverages[i], h, "leverage");
  }
  for (Index j = 0; j < clusters * q; ++j) expect_near(way.sums[j], sums[j], "cluster sum");
  for (Index j = 0; j < q * q; ++j) expect_near(out.meat[j], meat[j], "meat");

  // Nothing leaves, so the last sums are those of all the rows.
  double *const moving = zeros(m * q), *const total = zeros(q);
  moving_sums(kernels, out.scores, moving, m, q, total);
  for (Index j = 0; j < q; ++j) {
    expect_near(total[j], out.gradient[j], "total");
    expect_near(moving[(m - 1) * q + j], out.gradient[j], "moving sum");
  }
}

// One category beside one number, with one target and no weights.
void check_blocks(const Kernels& kernels, Index m, Index q, Edge edge) {
  current_case = "scores of blocks, " + std::to_string(m) + " x " + std::to_string(q);
  const Index levels = 4, terms = 3 + q, window = 3;
  Guarded memory(edge);
  const auto wave = [&](Index count, double size) {
    return memory.doubles(count, [=](Index i) { return size * std::sin(double(i + count)); });
  };
  const auto zeros = [&](Index count) { return memory.doubles(count, [](Index) { return 0; }); };
  const double *const x = wave(m, 1), *const y = wave(m + 1, 1), unit = 1;
  const View X{m, 1, {{reinterpret_cast<const char*>(x), 1, 8, 8, Type::f64}}};
  const View Y{m, 1, {{reinterpret_cast<const char*>(y), 1, 8, 8, Type::f64}}};
  const WhitenedFit fit{q, zeros(2), zeros(2), wave(1, 1), wave(q, 0.01), &unit, 0, 1e-9};
  std::vector<int> codes(m);
  std::vector<Index> places(m);
  for (Index i = 0; i < m; ++i) codes[i] = int(i % (levels + 1)) - 1, places[i] = i;
  const SparseBlock block{0, levels, nullptr, codes.data(), nullptr, 0, false, false, false};
  const ScoreBlocks blocks{true,
                           {m, levels, {block}, {View{}}},
                           wave((levels + 1) * q, 0.01),
                           wave(levels + 1, 1),
                           wave(levels * levels, 0.01),
                           zeros(levels * terms),
                           zeros(m)};
  const ScoreOutputs out{zeros(2), zeros(1),     zeros(1), zeros(1), zeros(q),
                         zeros(q), zeros(q * q), zeros(m), zeros(m), zeros(m * q)};
  Context context{.kernels = &kernels, .threads = 3};
  add_scores(context, X, Y, nullptr, fit, 0, {}, out, blocks);
  double *const smoothed = zeros(m * q), *const lagged = zeros(levels * levels);
  lagged_products(context, blocks.S, out.residuals, out.scores, q, places.data(), window, 0, m,
                  smoothed, lagged);

  std::vector<double> sums(levels * terms), pairs(levels * levels);
  for (Index i = 0; i < m; ++i) {
    const Index level = codes[i];
    const auto mapped = [&](const double* table, Index width, Index j) {
      return table[levels * width + j] + (level < 0 ? 0 : table[level * width + j]);
    };
    const double e = y[i] - fit.slopes[0] * x[i] - mapped(blocks.to_fitted, 1, 0);
    double h = level < 0 ? 0 : blocks.inverse[level * levels + level], near = 0;
    for (Index j = 0; j < q; ++j) {
      const double z = fit.whitening[j] * x[i] + mapped(blocks.to_z, q, j);
      h += z * z;
      if (level >= 0) sums[level * terms + 3 + j] += e * e * z;
    }
    for (Index j = std::max<Index>(0, i - window); j < std::min(m, i + window); ++j) {
      const double weight = 1 - double(std::abs(i - j)) / window;
      near += weight * out.scores[j * q];
      if (j > i || level < 0 || codes[j] < 0) continue;
      pairs[level * levels + codes[j]] += (j == i ? 0.5 : weight) * e * out.residuals[j];
    }
    expect_near(smoothed[i * q], near, "smoothed score");
    expect_near(out.leverages[i], h, "leverage");
    expect_near(blocks.meat_weights[i], e * e, "weight in the meat");
    if (level < 0) continue;
    sums[level * terms] += 1;
    sums[level * terms + 1] += e;
    sums[level * terms + 2] += y[i];
  }
  for (Index j = 0; j < levels * terms; ++j) expect_near(blocks.sums[j], sums[j], "sum by column");
  for (Index j = 0; j < levels * levels; ++j) expect_near(lagged[j], pairs[j], "lagged product");
}

}  // namespace

void check_scores(const Kernels& kernels) {
  for (const Edge edge : {Edge::start, Edge::end}) {
    for (const Index m : {1, 7, 32, 77, 4001}) {
      for (const Index n : {1, 3, 6, 16}) check_add_scores(kernels, m, n, edge);
      for (const Index q : {1, 5, 9}) check_blocks(kernels, m, q, edge);
    }
  }
}

}  // namespace steepest::checks
