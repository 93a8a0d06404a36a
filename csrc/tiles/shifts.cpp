#include "tiles/shifts.hpp"

#include <cmath>
#include <numeric>

#include "tiles/loader.hpp"

namespace steepest {
namespace {

// Sorts several columns side by side, by odd-even transposition, which has no branch to mispredict.
void sort_columns(double (*values)[line_doubles], Index rows) {
  for (Index round = 0; round < rows; ++round) {
    for (Index i = round % 2; i + 1 < rows; i += 2) {
      for (Index j = 0; j < line_doubles; ++j) {
        const double a = values[i][j], b = values[i + 1][j];
        values[i][j] = a < b ? a : b;
        values[i + 1][j] = a > b ? a : b;
      }
    }
  }
}

// Of the first `count` values of a sorted column. Zero if that lies between the quartiles, since
// such a shift rounds nothing.
double median_or_zero(const double (*values)[line_doubles], Index j, Index count) {
  if (count == 0) return 0;
  const Index quarter = count / 4;
  const bool near_zero = (values[quarter][j] < 0) & (values[count - 1 - quarter][j] > 0);
  return near_zero ? 0 : values[count / 2][j];
}

}  // namespace

void sample_shifts(const Kernels& kernels, const View& view, const double* weights, double* out) {
  View sample = view;
  sample.rows = std::min(tuning::shift_sample_rows, view.rows);
  Index step = view.rows / sample.rows;
  while (std::gcd(step, Index{2 * 3 * 5 * 7}) > 1) --step;  // out of phase with data that repeat
  Index first = step / 2;
  const auto has_weight = [&](Index i) { return !weights || weights[first + i * step] > 0; };
  bool any = false;
  for (Index i = 0; i < sample.rows; ++i) any |= has_weight(i);
  if (!any) {  // the heaviest row must do
    first = std::max_element(weights, weights + view.rows) - weights;
    sample.rows = 1;
  }
  sample.muting = nullptr;
  Index index[tuning::shift_sample_rows];
  if (picks_rows(view) || has_chunks(view)) {
    for (Index i = 0; i < sample.rows; ++i) {
      const Index row = first + i * step;
      index[i] = view.index ? view.index[row] : row + view.skips.ahead_of(row);
    }
    sample.index = index;
    sample.skips = {};
  } else {
    for (Part& part : sample.parts) {
      part.data += first * part.row_step;
      part.row_step *= step;
    }
  }
  std::vector<std::int32_t> codes(sample.effects.size() * sample.rows);
  std::int32_t* next = codes.data();
  for (Effects& effects : sample.effects) {
    for (Index i = 0; i < sample.rows; ++i) next[i] = effects.codes[first + i * step];
    effects.codes = next;
    next += sample.rows;
  }
  Loader loader(kernels, sample, {Orientation::columns, sample.rows});
  const ColumnTile tile = loader.columns(0, sample.rows);
  for (Index left = 0; left < view.cols; left += line_doubles) {
    const Index cols = std::min(line_doubles, view.cols - left);
    double values[tuning::shift_sample_rows][line_doubles] = {};
    Index counts[line_doubles] = {};
    for (Index i = 0; i < tile.rows; ++i) {
      const bool weighs = has_weight(i);
      for (Index j = 0; j < cols; ++j) {
        const double x = doubles(tile, left + j)[i];
        const bool usable = weighs && std::isfinite(x);
        values[i][j] = usable ? x : HUGE_VAL;
        counts[j] += usable;
      }
    }
    sort_columns(values, tile.rows);
    for (Index j = 0; j < cols; ++j) out[left + j] = median_or_zero(values, j, counts[j]);
  }
}

}  // namespace steepest
