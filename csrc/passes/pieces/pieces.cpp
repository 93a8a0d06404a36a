#include "passes/pieces/pieces.hpp"

#include <algorithm>
#include <cmath>

#include "tiles/sweep.hpp"

namespace steepest {
namespace {

constexpr Index run_rows = tuning::piece_run_rows;

// A bisection with no branch on x, which would be mispredicted.
Index points_up_to(const double* points, Index count, double x) {
  Index low = 0;
  for (Index left = count; left > 1; left -= left / 2) {
    low += (left / 2) * (points[low + left / 2] <= x);
  }
  return low + (points[low] <= x);
}

// `Powers` is 0 if only `pieces` knows it. Column j starts at out + j * step.
template <Index Powers>
void fill(Pieces pieces, const double* x, Index rows, Index cols, double* out, Index step) {
  const Index powers = Powers ? Powers : pieces.powers;
  const double width = pieces.points[pieces.count - 1] - pieces.points[0];
  Index found[run_rows];
  for (Index i = 0; i < rows; ++i) found[i] = points_up_to(pieces.points, pieces.count, x[i]);
  for (Index j = 0; j < cols; ++j) std::fill_n(out + j * step, rows, 0.0);
  for (Index i = 0; i < rows; ++i) {
    if (!std::isfinite(x[i])) {
      for (Index j = 0; j < cols; ++j) out[j * step + i] = x[i];
      continue;
    }
    const Index k = found[i];
    const double u = (x[i] - pieces.points[k - (k > 0)]) / width;
    for (Index at = k * pieces.active; at < (k + 1) * pieces.active; ++at) {
      const double* const c = pieces.coefficients + at * powers;
      double value = c[powers - 1];
      for (Index power = powers - 2; power >= 0; --power) value = value * u + c[power];
      out[pieces.columns[at] * step + i] = value;
    }
  }
}

}  // namespace

void evaluate_pieces(Context& context, const Pieces& pieces, const double* x, Index rows,
                     Index cols, double* out) {
  const auto fill_run = pieces.powers == 4 ? fill<4> : fill<0>;
  const Index work = cols + pieces.active * pieces.powers;
  Sweep(context, rows, tuning::streamed_rows, work, 0).run([=](const Tile& tile) {
    const Index end = tile.begin + tile.rows;
    for (Index i = tile.begin; i < end; i += run_rows) {
      fill_run(pieces, x + i, std::min(run_rows, end - i), cols, out + i, rows);
    }
  });
}

}  // namespace steepest
