// Packs each row of a tile among those of its own code.
#pragma once

#include "passes/gram/gram_kernel.hpp"
#include "passes/grouped/grouped.hpp"

namespace steepest {
namespace {

// See InOrder.
struct ByCode {
  const double* shifts;
  Routes routes;

  INLINE Index place(Index i) const { return routes.places[i]; }
  INLINE double shift(Index i, Index j) const { return shifts[routes.shifts[i] + j]; }
  INLINE auto centres(Index j) const {
    return [from = shifts + j, at = routes.shifts](Index i) INLINED { return load(from + at[i]); };
  }
};

void scatter_rows(RowTile x, ColumnTile y, const double* shifts, const double* sqrt_weights,
                  Routes routes, Panels z) {
  place_rows(x, y, ByCode{shifts, routes}, sqrt_weights, z);
}

void scatter_columns(ColumnTile x, const double* shifts, const double* sqrt_weights, Routes routes,
                     Panels z) {
  place_columns(x, ByCode{shifts, routes}, sqrt_weights, z);
}

constexpr GroupedKernels grouped_kernels{scatter_rows, scatter_columns};

}  // namespace

constexpr GroupedKernels GroupedKernels::STEEPEST_ISA = grouped_kernels;

}  // namespace steepest
