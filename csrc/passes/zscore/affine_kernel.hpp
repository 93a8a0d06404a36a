// Scaling: out = (x - shift) / divisor * factor + offset.
// A true division gives the bits of the plain formula, and exactly 1 at a column's maximum.
#pragma once

#include "passes/zscore/zscore.hpp"
#include "tiles/simd.hpp"

namespace steepest {
namespace {

template <class Count>
INLINE void store(float* p, Vec v, Count count) {
  const Floats narrow = __builtin_convertvector(v, Floats);
  if (count == W) {
    __builtin_memcpy(p, &narrow, sizeof narrow);
  } else {
    for (Index i = 0; i < count; ++i) p[i] = narrow[i];
  }
}

// Maps one contiguous run; parameter(array, i, count) gives that array's values for a vector.
template <class T, class Parameter>
INLINE void map_line(const T* x, Index size, const Affine& map, Parameter parameter, char* out,
                     Type type, FiniteCheck& check, PrefetchCursor& ahead) {
  const auto write = [&](auto* to) INLINED {
    each_vector(size, [&](Index i, auto count) INLINED {
      prefetch<1>(ahead);
      Vec v = load(x + i, count);
      if (map.shift) {
        v = (v - parameter(map.shift, i, count)) / parameter(map.divisor, i, count);
        if (map.factor) v = v * parameter(map.factor, i, count) + parameter(map.offset, i, count);
      }
      check.add(zero_tail(v, count));
      store(to + i, v, count);
    });
  };
  if (type == Type::f32) {
    write(reinterpret_cast<float*>(out));
  } else {
    write(reinterpret_cast<double*>(out));
  }
}

bool affine_rows(RowTile x, Affine map, char* out, Type type, Index stride, PrefetchCursor ahead) {
  FiniteCheck check;
  const auto parameter = [](const double* p, Index j, auto cols)
                             INLINED { return load(p + j, cols); };
  for (Index i = 0; i < x.rows; ++i, out += stride * (type == Type::f32 ? 4 : 8)) {
    if (x.is_float32) {
      map_line(row_of<float>(x, i), x.cols, map, parameter, out, type, check, ahead);
    } else {
      map_line(row_of(x, i), x.cols, map, parameter, out, type, check, ahead);
    }
  }
  return check.passed();
}

bool affine_columns(ColumnTile x, Affine map, char* out, Type type, Index stride,
                    PrefetchCursor ahead) {
  FiniteCheck check;
  for (Index j = 0; j < x.cols; ++j, out += stride * (type == Type::f32 ? 4 : 8)) {
    const auto parameter = [j](const double* p, Index, auto) INLINED { return splat(p[j]); };
    if (x.is_float32) {
      map_line(column_of<float>(x, j), x.rows, map, parameter, out, type, check, ahead);
    } else {
      map_line(column_of(x, j), x.rows, map, parameter, out, type, check, ahead);
    }
  }
  return check.passed();
}

constexpr AffineKernels affine_kernels{
    .affine_rows = affine_rows,
    .affine_columns = affine_columns,
};

}  // namespace

constexpr AffineKernels AffineKernels::STEEPEST_ISA = affine_kernels;

}  // namespace steepest
