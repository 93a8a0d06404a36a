// Piecewise polynomials, against the edges of their memory.
#include "passes/pieces/pieces.hpp"
#include "tests/check.hpp"

namespace steepest::checks {

void check_pieces(const Kernels& kernels) {
  constexpr Index rows = 9001, cols = 3;
  constexpr std::int32_t columns[] = {0, 1, 2};
  for (const Index powers : {2, 4}) {
    for (const Edge edge : {Edge::start, Edge::end}) {
      current_case = "pieces";
      Guarded memory(edge);
      const double* const points = memory.doubles(2, [](Index k) { return k; });
      const double* const ones = memory.doubles(cols * powers, [](Index) { return 1; });
      const double* const x = memory.doubles(rows, [](Index i) { return i % 16 / 4.0 - 1; });
      double* const out = memory.doubles(rows * cols);
      Context context{.kernels = &kernels, .threads = 3};
      evaluate_pieces(context, {points, 2, 1, powers, columns, ones}, x, rows, cols, out);
      bool same = true;
      for (Index i = 0; i < rows; ++i) {
        const Index piece = (x[i] >= 0) + (x[i] >= 1);
        const double u = x[i] - (piece == 2);
        const double value = (1 + u) * (powers == 4 ? 1 + u * u : 1);
        for (Index j = 0; j < cols; ++j) same &= out[j * rows + i] == (j == piece ? value : 0);
      }
      expect(same, "evaluate_pieces");
    }
  }
}

}  // namespace steepest::checks
