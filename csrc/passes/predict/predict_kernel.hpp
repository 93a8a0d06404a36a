// Prediction, f = (X - shift) w + b.
#pragma once

#include "passes/predict/predict.hpp"
#include "tiles/linear_kernel.hpp"

namespace steepest {
namespace {

template <class T, bool Shifted>
bool predict_rows_of(RowTile x, Linear f, double* out, PrefetchCursor ahead) {
  FiniteCheck check;
  each_row_walk<T, 1>(x, ahead, [&](Index i, auto rows, auto& group) INLINED {
    const Vec values = predict_group<Shifted>(group, f);
    check.add(values);
    store(out + i, values, rows);
  });
  return check.passed();
}

bool predict_rows(RowTile x, Linear f, double* out, PrefetchCursor ahead) {
  return VARIANT(predict_rows_of, x, f.shift)(x, f, out, ahead);
}

template <class T, bool Shifted>
bool predict_columns_of(ColumnTile x, Linear f, double* out, PrefetchCursor ahead) {
  FiniteCheck check;
  predict_by_columns<T, Shifted, 1>(x, f, out, ahead, [&](Index i, auto rows, Vec values) INLINED {
    check.add(values);
    store(out + i, values, rows);
  });
  return check.passed();
}

bool predict_columns(ColumnTile x, Linear f, double* out, PrefetchCursor ahead) {
  return VARIANT(predict_columns_of, x, f.shift)(x, f, out, ahead);
}

bool write_sums(Panels sums, const double* b, double* out, Index stride) {
  FiniteCheck check;
  for (Index i = 0; i < sums.rows; ++i) {
    each_vector(sums.cols, [&](Index j, auto cols) INLINED {
      double* const sum = sums.data + j / W * sums.stride + i * W;
      const Vec values = zero_tail(load(sum) + load(b + j, cols), cols);
      check.add(values);
      store(out + i * stride + j, values, cols);
      store(sum, Vec{});
    });
  }
  return check.passed();
}

constexpr PredictKernels predict_kernels{
    .predict_rows = predict_rows,
    .predict_columns = predict_columns,
    .write_sums = write_sums,
};

}  // namespace

constexpr PredictKernels PredictKernels::STEEPEST_ISA = predict_kernels;

}  // namespace steepest
