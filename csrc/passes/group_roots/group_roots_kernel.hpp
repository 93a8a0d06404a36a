// A QR in each lane. A reflection of the column of ones centres all the others.
#pragma once

#include "passes/gram/gram_kernel.hpp"
#include "passes/group_roots/group_roots.hpp"
#include "passes/small/lanes_kernel.hpp"

namespace steepest {
namespace {

void append_root_rows(const RootRows& rows, Index top, const GroupTile& tile, const double* shift) {
  double* out = rows.entries + top * W;
  double* const roots = out + rows.columns * rows.stride;  // a spare column
  const Index size = tile.depth * W, p = rows.columns - (shift != nullptr);
  for (Index i = 0; i < size; i += W) {
    const Vec weight = load(tile.weights + i), root = tile.unit_weights ? weight : root_of(weight);
    store(roots + i, root);
    if (shift) store(out + i, root);
  }
  if (shift) out += rows.stride;
  for (Index j = 0; j < p; ++j, out += rows.stride) {
    const double* const z = tile.columns[j];
    const Vec centre = shift ? load(shift + j * W) : Vec{};
    for (Index i = 0; i < size; i += W) store(out + i, (load(z + i) - centre) * load(roots + i));
  }
}

struct ScaledColumn {
  Vec unit, squares;
};

INLINE Vec column_squares(const double* x, Index size) {
  constexpr int chains = 4;
  Vec sums[chains] = {};
  Index i = 0;
  for (; i + chains * W <= size; i += chains * W) {
    UNROLL for (int c = 0; c < chains; ++c) {
      sums[c] = fma(load(x + i + c * W), load(x + i + c * W), sums[c]);
    }
  }
  for (; i < size; i += W) sums[0] = fma(load(x + i), load(x + i), sums[0]);
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// Unless x is of an ordinary size, it is divided by its largest magnitude. So its products with
// any other column neither overflow nor underflow.
INLINE ScaledColumn scale_column(double* x, Index size) {
  const Vec squares = column_squares(x, size);
  if (!lane_mask(~((squares > splat(0x1p-100)) & (squares < splat(0x1p100))))) {
    return {splat(1), squares};
  }
  Vec unit = splat(0x1p-1000);
  for (Index i = 0; i < size; i += W) {
    const Vec next = magnitude(load(x + i));
    unit = next > unit ? next : unit;
  }
  const Vec scale = 1.0 / unit;
  for (Index i = 0; i < size; i += W) store(x + i, load(x + i) * scale);
  return {unit, column_squares(x, size)};
}

// a -= tau (v'a) v, for some columns a.
template <int Columns>
INLINE void reflect_columns(const double* v, Vec tau, double* a, Index stride, Index size) {
  Vec dots[Columns] = {};
  for (Index i = 0; i < size; i += W) {
    const Vec along = load(v + i);
    UNROLL for (int l = 0; l < Columns; ++l) dots[l] =
        fma(along, load(a + l * stride + i), dots[l]);
  }
  UNROLL for (int l = 0; l < Columns; ++l) dots[l] *= -tau;
  for (Index i = 0; i < size; i += W) {
    const Vec along = load(v + i);
    UNROLL for (int l = 0; l < Columns; ++l) {
      store(a + l * stride + i, fma(along, dots[l], load(a + l * stride + i)));
    }
  }
}

void reflect_root_rows(const RootRows& rows, Index depth, Index pivots) {
  constexpr int together = 10;
  for (Index j = 0; j < pivots; ++j) {
    double* const v = rows.entries + j * rows.stride + j * W;
    const Index size = (depth - j) * W;
    const auto [unit, squares] = scale_column(v, size);
    const Vec head = load(v), norm = root_of(squares);
    const Vec pivot = head < Vec{} ? norm : -norm;
    const Vec tau = where(squares != Vec{}, 1.0 / (squares - head * pivot));
    store(v, head - pivot);
    for (Index l = j + 1; l < rows.columns; l += together) {
      with_count<together>(min_index(together, rows.columns - l), [&](auto count) INLINED {
        double* const a = v + (l - j) * rows.stride;
        reflect_columns<decltype(count)::value>(v, tau, a, rows.stride, size);
      });
    }
    store(v, pivot * unit);
    for (Index i = 1; i < min_index(depth, pivots + 1) - j; ++i) store(v + i * W, Vec{});
  }
}

void gather_root_norms(const RootRows& rows, Index depth, Index first) {
  for (Index j = first; j < rows.columns; ++j) {
    double* const x = rows.entries + j * rows.stride + first * W;
    const auto [unit, squares] = scale_column(x, (depth - first) * W);
    store(x, root_of(squares) * unit);
  }
}

constexpr GroupRootsKernels group_roots_kernels{
    .append = append_root_rows,
    .reflect = reflect_root_rows,
    .gather_norms = gather_root_norms,
};

}  // namespace

constexpr GroupRootsKernels GroupRootsKernels::STEEPEST_ISA = group_roots_kernels;

}  // namespace steepest
