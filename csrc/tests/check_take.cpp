// Columns taken by rows and by columns, against the edges of their memory.
#include "passes/take/take.hpp"
#include "tests/check.hpp"

namespace steepest::checks {

void check_take(const Kernels& kernels) {
  constexpr Index rows = 9001, cols = 20, taken = 17;
  for (const bool by_rows : {false, true}) {
    for (const Edge edge : {Edge::start, Edge::end}) {
      current_case = by_rows ? "take by rows" : "take by columns";
      Guarded memory(edge);
      const auto part = [&](const double* data, Index width) {
        return Part{reinterpret_cast<const char*>(data), width, by_rows ? 8 * width : 8,
                    by_rows ? 8 : 8 * rows, Type::f64};
      };
      const auto place = [&](Index i, Index j, Index width) {
        return by_rows ? i * width + j : j * rows + i;
      };
      Index columns[taken];
      for (Index j = 0; j < taken; ++j) columns[j] = j * (cols - 1) % cols;
      const double* const x = memory.doubles(rows * cols, [](Index k) { return k; });
      const double* const out = memory.doubles(rows * taken);
      Context context{.kernels = &kernels, .threads = 3};
      take_columns(context, part(x, cols), rows, columns, part(out, taken));
      bool same = true;
      for (Index i = 0; i < rows; ++i) {
        for (Index j = 0; j < taken; ++j) {
          same &= out[place(i, j, taken)] == x[place(i, columns[j], cols)];
        }
      }
      expect(same, "take_columns");
    }
  }
}

}  // namespace steepest::checks
