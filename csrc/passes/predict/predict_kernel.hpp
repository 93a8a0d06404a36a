// Prediction, f = (X - shift) w + b.
#pragma once

#include "passes/predict/predict.hpp"
#include "tiles/linear_kernel.hpp"

namespace steepest {
namespace {

template <class T, bool Shifted>
bool predict_rows_of(RowTile x, Linear f, double* out, PrefetchCursor ahead) {
  FiniteCheck check;
  each_row_group(x.rows, [&](Index i, auto rows) INLINED {
    const Vec values =
        predict_group<Shifted, lines_in<T>(W)>(RowGroup<T>(x, i, rows), x.cols, f, ahead);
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

constexpr PredictKernels predict_kernels{
    .predict_rows = predict_rows,
    .predict_columns = predict_columns,
};

}  // namespace

constexpr PredictKernels PredictKernels::STEEPEST_ISA = predict_kernels;

}  // namespace steepest
