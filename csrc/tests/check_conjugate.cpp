#include <algorithm>

#include "passes/conjugate/conjugate.hpp"
#include "tests/check.hpp"

namespace steepest::checks {

// Two entries a row, with weights, a centre, a ridge and a null vector. The rows and their Gram
// must both lead to the x from which b was made, in the same bits on any number of threads.
void check_conjugate(const Kernels& kernels) {
  current_case = "conjugate";
  const Index m = 40009, half = 37, n = 2 * half + 1, most = 200;  // the last column is empty
  Guarded memory(Edge::end);
  auto* const indptr = reinterpret_cast<std::int32_t*>(memory.bytes(4 * (m + 1)));
  auto* const indices = reinterpret_cast<std::int32_t*>(memory.bytes(4 * 2 * m));
  for (Index i = 0; i < m; ++i) {
    indptr[i + 1] = std::int32_t(2 * i + 2);
    indices[2 * i] = std::int32_t(i % half);
    indices[2 * i + 1] = std::int32_t(half + i / 3 % half);
  }
  const double* const values = memory.doubles(2 * m, [](Index k) { return k % 7 - 2.5; });
  const double* const weights = memory.doubles(m, [](Index i) { return i % 3 / 1024.0; });
  const double* const centre = memory.doubles(n, [](Index j) { return j % 4 / 64.0; });
  const double* const ridge = memory.doubles(n, [](Index j) { return 2 + j % 2; });
  const double* const null = memory.doubles(n, [](Index j) { return j % 3 / 16.0; });
  const double* const ones = memory.doubles(n, [](Index) { return 1; });
  const double* const answer = memory.doubles(n, [](Index j) { return j % 5 - 2; });

  std::vector<long double> sums(n * n), row(n);
  for (Index i = 0; i < m; ++i) {
    for (Index j = 0; j < n; ++j) row[j] = -centre[j];
    for (const Index k : {2 * i, 2 * i + 1}) row[indices[k]] += values[k];
    for (Index j = 0; j < n; ++j) {
      for (Index k = 0; k <= j; ++k) sums[j * n + k] += weights[i] * row[j] * row[k];
    }
  }
  const double* const gram = memory.doubles(n * n, [&](Index at) {
    return sums[std::max(at / n, at % n) * n + std::min(at / n, at % n)];
  });
  const auto b = [&](Index j) {
    double sum = ridge[j] * answer[j];
    for (Index k = 0; k < n; ++k) sum += (gram[j * n + k] - null[j] * null[k]) * answer[k];
    return sum;
  };

  const SparseBlock block{0, n, indptr, indices, values, 2 * m, false, false, false};
  const SparseView rows{m, n, {block}, {View{m, 0, {}}}}, no_rows{0, n, {}, {}};
  for (const bool by_gram : {false, true}) {
    const NormalEquations system{weights, centre, ridge, ones,
                                 ones,    null,   1,     by_gram ? gram : nullptr};
    double* const log = memory.doubles(3 * most);
    const auto solve = [&](int threads, double flat, double* x) {
      Context context{&kernels, threads};
      return conjugate_steps(context, by_gram ? no_rows : rows, system, x, memory.doubles(n, b),
                             1e-13, flat, most, log);
    };
    double *const x = memory.doubles(n), *const alone = memory.doubles(n);
    const Index steps = solve(3, 0, x);
    expect(0 < steps && steps < most && log[3 * steps - 1] <= 1e-13, "the steps reach the goal");
    for (Index j = 0; j < n; ++j) expect_near(x[j], answer[j], "a solution");
    expect(solve(1, 0, alone) == steps && std::equal(x, x + n, alone), "threads change no bit");
    expect(solve(3, 1e9, x) == 0 && x[0] == 0, "a flat direction is not taken");
  }
}

}  // namespace steepest::checks
