// The fused gradient step: r = (X - shift) w + b - y, and at once (X - shift)'r and r'r.
// The second read of a tile finds it in cache, so X is read from memory once.
#pragma once

#include "passes/gradient/gradient.hpp"
#include "tiles/linear_kernel.hpp"

namespace steepest {
namespace {

template <class T, bool Shifted>
void gradient_of_rows(RowTile x, Linear f, const double* y, const double* weights, bool slopes,
                      double* sums, PrefetchCursor ahead) {
  Vec total{}, squares{};
  const auto add_residuals = [&](Index first, auto rows, auto& group) INLINED {
    const Vec r = zero_tail(predict_group<Shifted>(group, f) - load(y + first, rows), rows);
    const Vec weighted = weights ? r * load(weights + first, rows) : r;
    total += weighted;
    squares = fma(weighted, r, squares);
    return weighted;
  };
  if (slopes) {
    each_row_walk<T, 2>(x, ahead, [&](Index first, auto rows, auto& group) INLINED {
      add_scaled_rows<Shifted>(group, f.shift, add_residuals(first, rows, group), sums);
    });
  } else {
    each_row_walk<T, 1>(x, ahead, add_residuals);
  }
  sums[x.cols] += sum(total);
  sums[x.cols + 1] += sum(squares);
}

void gradient_rows(RowTile x, Linear f, const double* y, const double* weights, bool slopes,
                   double* sums, PrefetchCursor ahead) {
  VARIANT(gradient_of_rows, x, f.shift)(x, f, y, weights, slopes, sums, ahead);
}

template <class T, bool Shifted>
void gradient_of_columns(ColumnTile x, Linear f, const double* y, const double* weights,
                         bool slopes, double* sums, double* work, PrefetchCursor ahead) {
  Vec total{}, squares{};
  predict_by_columns<T, Shifted, 2>(x, f, work, ahead, [&](Index i, auto rows, Vec values) INLINED {
    const Vec r = zero_tail(values - load(y + i, rows), rows);
    const Vec weighted = weights ? r * load(weights + i, rows) : r;
    total += weighted;
    squares = fma(weighted, r, squares);
    store(work + i, weighted);
  });
  if (slopes) add_scaled_columns<T, Shifted, 2>(x, f.shift, work, sums, ahead);
  sums[x.cols] += sum(total);
  sums[x.cols + 1] += sum(squares);
}

void gradient_columns(ColumnTile x, Linear f, const double* y, const double* weights, bool slopes,
                      double* sums, double* work, PrefetchCursor ahead) {
  VARIANT(gradient_of_columns, x, f.shift)(x, f, y, weights, slopes, sums, work, ahead);
}

constexpr GradientKernels gradient_kernels{
    .gradient_rows = gradient_rows,
    .gradient_columns = gradient_columns,
};

}  // namespace

constexpr GradientKernels GradientKernels::STEEPEST_ISA = gradient_kernels;

}  // namespace steepest
