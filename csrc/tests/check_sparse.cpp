#include "passes/sparse/sparse.hpp"
#include "tests/check.hpp"

namespace steepest::checks {

// A category times y, alone and beside a CSR block with one entry a row, against the dense copy.
void check_sparse(const Kernels& kernels) {
  current_case = "sparse";
  const Index m = 20011, levels = 5;
  Guarded memory(Edge::end);
  const auto integers = [&](Index count, auto value) {
    auto* const out = reinterpret_cast<std::int32_t*>(memory.bytes(4 * count));
    for (Index i = 0; i < count; ++i) out[i] = std::int32_t(value(i));
    return out;
  };
  const auto* const codes = integers(m, [](Index i) { return i % (levels + 1) - 1; });
  const auto* const indptr = integers(m + 1, [](Index i) { return i; });
  const auto* const indices = integers(m, [](Index i) { return i % levels; });
  const double* const y = memory.doubles(m, [](Index i) { return i % 7 - 2; });
  const View Y{m, 1, {{reinterpret_cast<const char*>(y), 1, 8, 0, Type::f64}}}, none{m, 0, {}};
  const auto at = [&](Index i, Index j) {
    return (j < levels ? codes[i] == j : indices[i] == j - levels) ? y[i] : 0;
  };

  SparseView S{m, 0, {}, {}};
  for (const bool is_csr : {false, true}) {
    S.blocks.push_back({S.cols, levels, is_csr ? indptr : nullptr, is_csr ? indices : codes, y, m,
                        false, false, false});
    S.values.push_back(is_csr ? none : Y);
    const Index n = S.cols += levels, places[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
    Context context{&kernels, 3};
    const double shift = 0;
    double *const gram = memory.doubles(n * n), *const products = memory.doubles(2 * n);
    sparse_gram(context, S, nullptr, places, n, gram);
    sparse_products(context, S, none, Y, &shift, nullptr, products);
    for (Index j = 0; j < n; ++j) {
      for (Index k = 0; k <= n; ++k) {
        double sum = 0;
        for (Index i = 0; i < m; ++i) sum += at(i, j) * (k < n ? at(i, k) : y[i]);
        expect_near(k < n ? gram[j * n + k] : products[2 * j], sum, "a sparse product");
      }
    }
  }
}

}  // namespace steepest::checks
