// What drivers hand to kernels: tiles, which are a few rows that fit in cache, as plain data.
// Kernels never allocate, throw or start threads, and never read past the sizes they are given.
#pragma once

#include "runtime/context.hpp"
#include "runtime/cpu.hpp"

namespace steepest {

enum class Type : int { f64, f32, i64, i32, u8 };

// Tiles hold doubles or, if `is_float32`, floats that the kernel widens as it loads them. Only the
// statistics, affine, predict, rmatvec, scan and gradient kernels take those.

// Element (i, j) is data[i * stride + j].
struct RowTile {
  const void* data;
  Index rows, cols, stride;
  bool is_float32 = false;
};

// Element (i, j) is columns[j][i].
struct ColumnTile {
  const void* const* columns;
  Index rows, cols;
  bool is_float32 = false;
};

// Element (i, j) is at data + index[i] * row_step + j * col_step, in bytes. The index has
// `known` entries, of which those past `rows` are only prefetched.
struct IndexedTile {
  const char* data;
  Type type;
  const Index* index;
  Index rows, known, cols, row_step, col_step;
};

// At most a vector of neighbouring numbers, and where they go.
struct Move {
  Index from, to, count;
};

// The cache lines of a later tile, at *next + offset. Kernels ask for a few at a time as they
// compute, so that memory never idles. The table may be read up to
// tuning::max_prefetch_lines entries past `end`.
struct PrefetchCursor {
  const std::uintptr_t* next;
  const std::uintptr_t* end;
  std::uintptr_t offset;
};

// f(x) = (x - shift) . w + b. A null shift is zero.
struct Linear {
  const double* w;
  double b;
  const double* shift;
};

// A tile packed for products: element (i, j) is data[j / lanes * stride + i * lanes + j % lanes].
struct Panels {
  double* data;
  Index rows, cols, stride;
};

// The kernels of one instruction set: the loader's own, and the way to those of each pass.
struct Kernels {
  Isa isa;
  Index lanes;

  template <class Table>
  const Table& of() const {
    return compiled_for<Table>(isa);
  }

  // out[l * out_stride + i] = the number at source + l * line_step + i * step (in bytes).
  void (*widen)(const char* source, Type, Index lines, Index line_step, Index count, Index step,
                double* out, Index out_stride);
  // Writes the tile's rows as float64, one after the other.
  void (*gather)(const IndexedTile&, double* out);
  // Makes the moves in order, from numbers `step` bytes apart. Each may write a whole vector.
  void (*move)(const char* source, Type, Index step, const Move*, Index moves, double* out);
  // Change of orientation: column j, or row i, starts at out + j * stride, or out + i * stride.
  // Columns are written in whole vectors.
  void (*to_columns)(RowTile, double* out, Index stride);
  void (*to_rows)(ColumnTile, double* out, Index stride);
  // out = x * scale - shift; a * b; x ^ exponent.
  void (*rescale)(const double* x, Index count, double scale, double shift, double* out);
  void (*multiply)(const double* a, const double* b, Index count, double* out);
  void (*power)(const double* x, Index count, double exponent, double* out);

  static const Kernels baseline, avx2, avx512;
};

// `isa` must not exceed best_isa().
inline const Kernels& kernels_for(Isa isa) { return compiled_for<Kernels>(isa); }

}  // namespace steepest
