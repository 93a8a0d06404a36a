// The transposed product (X - shift)'v.
#pragma once

#include "passes/rmatvec/rmatvec.hpp"
#include "tiles/linear_kernel.hpp"

namespace steepest {
namespace {

template <class T, bool Shifted>
void rmatvec_of_rows(RowTile x, const double* shift, const double* v, double* sums,
                     PrefetchCursor ahead) {
  each_row_walk<T, 1>(x, ahead, [&](Index first, auto rows, auto& group) INLINED {
    add_scaled_rows<Shifted>(group, shift, load(v + first, rows), sums);
  });
}

template <class T, bool Shifted>
void rmatvec_of_columns(ColumnTile x, const double* shift, const double* v, double* sums,
                        PrefetchCursor ahead) {
  add_scaled_columns<T, Shifted, 1>(x, shift, v, sums, ahead);
}

void rmatvec_rows(RowTile x, const double* shift, const double* v, double* sums,
                  PrefetchCursor ahead) {
  VARIANT(rmatvec_of_rows, x, shift)(x, shift, v, sums, ahead);
}

void rmatvec_columns(ColumnTile x, const double* shift, const double* v, double* sums,
                     PrefetchCursor ahead) {
  VARIANT(rmatvec_of_columns, x, shift)(x, shift, v, sums, ahead);
}

constexpr RmatvecKernels rmatvec_kernels{
    .rmatvec_rows = rmatvec_rows,
    .rmatvec_columns = rmatvec_columns,
};

}  // namespace

constexpr RmatvecKernels RmatvecKernels::STEEPEST_ISA = rmatvec_kernels;

}  // namespace steepest
