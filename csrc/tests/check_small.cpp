// A different system in each lane, with each lane in turn made singular.
#include "passes/small/small.hpp"
#include "tests/check.hpp"

namespace steepest::checks {
namespace {

// System s has X'X = (s + 1) I + 1 1', means of 2, and y = sum((j + s) x_j) + 7 with residual
// squares of 3. The singular one lacks the multiple of I.
void check_batch(const Kernels& kernels, Index n, Index singular, Edge edge) {
  const Index lanes = kernels.lanes, p = n + 1;
  Guarded memory(edge);
  const auto batch = [&](Index size) { return memory.doubles(size * lanes); };
  double *const weight = batch(1), *const mean = batch(p), *const cross = batch(p * p);
  for (Index s = 0; s < lanes; ++s) {
    const auto entry = [&](Index i, Index j) -> double& { return cross[(i * p + j) * lanes + s]; };
    const Index diagonal = s == singular ? 0 : s + 1, slope_sum = n * (n - 1) / 2 + n * s;
    weight[s] = 50;
    mean[n * lanes + s] = double(2 * slope_sum + 7);
    entry(n, n) = 3;
    for (Index i = 0; i < n; ++i) {
      mean[i * lanes + s] = 2;
      for (Index j = 0; j <= i; ++j) entry(i, j) = double(1 + (i == j) * diagonal);
      entry(n, i) = double(diagonal * (i + s) + slope_sum);
      entry(n, n) += entry(n, i) * double(i + s);
    }
  }
  const double* const noise = memory.doubles(n, [](Index) { return 2e-16; });
  const SmallOptions options{0, true, 0, noise, {1e-200, 1e200, 1e-32, 1e4, 0.25}};
  const SmallSolutions out{batch(n * n), batch(n), batch(p), batch(1)};
  const unsigned certain =
      kernels.of<SmallSystemKernels>().solve({n, 1, weight, mean, cross}, options, out);
  expect(certain == (1u << lanes) - 1 - (1u << singular), "only the singular system is declined");
  for (Index s = 0; s < lanes; ++s) {
    if (s == singular) continue;
    for (Index j = 0; j < n; ++j) {
      expect_near(out.theta[j * lanes + s], double(j + s), "slope");
      expect_near(out.vif[j * lanes + s], double((s + 2) * (s + n)) / double((s + 1) * (s + p)),
                  "variance inflation");
    }
    expect_near(out.theta[n * lanes + s], 7, "intercept", mean[n * lanes + s]);
    expect_near(out.squares[s], 3, "residual squares", cross[(p * p - 1) * lanes + s]);
  }
}

}  // namespace

void check_small(const Kernels& kernels) {
  for (const Index n : {2, 5, 11}) {
    current_case = "small systems of " + std::to_string(n) + " features";
    for (Index singular = 0; singular < kernels.lanes; ++singular) {
      for (const Edge edge : {Edge::start, Edge::end}) check_batch(kernels, n, singular, edge);
    }
  }
}

}  // namespace steepest::checks
