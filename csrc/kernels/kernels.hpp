// The contract between drivers and kernels: plain data, and one table of functions per ISA.
// Kernels never allocate, throw or start threads, and never read past the sizes they are given.
#pragma once

#include <cstdint>

#include "tuning.hpp"

namespace steepest {

using Index = std::int64_t;

enum class Type : int { f64, f32, i64, i32, u8 };

// What a scan looks for.
enum class Sought : int { nan, non_finite };

// Tiles hold doubles or, if `is_float32`, floats that the kernel widens as it loads them. Only the
// moments, affine, predict, rmatvec, scan and gradient kernels take those.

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

// The same without a shift, each number the sum of a high and a low part. w[n] is b.
struct TwoDoubleLinear {
  const double *high, *low;
};

// x -> (x - shift) / divisor * factor + offset, per column.
// A null factor ends the map after the division, and a null shift makes it the identity.
struct Affine {
  const double *shift, *divisor, *factor, *offset;
};

// Running sums per column, with d = x - shift. The `_low` arrays hold their rounding errors.
struct Moments {
  double *weight, *weight_low, *sum, *sum_low, *squares, *squares_low, *min, *max;
};

// A tile packed for products: element (i, j) is data[j / lanes * stride + i * lanes + j % lanes].
struct Panels {
  double* data;
  Index rows, cols, stride;
};

// J(d) = cost + d . (slope + H d / 2), descended by d -= rates * gradient.
// Vectors are padded with zeros to a multiple of the lanes.
struct Quadratic {
  Index size;
  const double* hessian;  // size x size, symmetric
  const double *diagonal, *slope, *rates;
  double cost;
  double cancellation_tol;  // stop once J < this * (cost + sum of H_jj d_j^2): it cancels
  double grad_tol_sq;       // stop once the sum of rates * gradient^2 is at most this
  // Sets out = H d. Null: the kernel multiplies by itself.
  void (*multiply)(void* owner, const double* d, double* out);
  void* owner;
};

// Rows in the order of their steps, padded with zeros to `width`, a multiple of the lanes.
// One more row after the last may be read.
struct Samples {
  const double *x, *y, *weights, *rates;
  Index rows, width;
};

// The penalty is l1 |w|_1 + l2 |w|^2 / 2, and a step clips its row's error to +-max_error.
struct StepRule {
  double l1, l2, max_error;
  bool fit_intercept;
};

// What one stochastic step hands to the next. Vectors are padded like the rows.
struct StochasticState {
  double *w, *l1_paid;
  double b, l1_owed = 0;
  // |w|^2 and |w|_1 after the last step that was not zero, before its L1 penalty, and decayed
  // since.
  double squares = 0, magnitudes = 0;
  double loss = 0, penalty = 0;  // summed over the steps, each as it began
};

struct Kernels {
  Index lanes;

  // out[l * out_stride + i] = the number at source + l * line_step + i * step (in bytes).
  void (*widen)(const char* source, Type, Index lines, Index line_step, Index count, Index step,
                double* out, Index out_stride);
  // Writes the tile's rows as float64, one after the other.
  void (*gather)(const IndexedTile&, double* out);
  // Change of orientation: column j, or row i, starts at out + j * stride, or out + i * stride.
  // Columns are written in whole vectors.
  void (*to_columns)(RowTile, double* out, Index stride);
  void (*to_rows)(ColumnTile, double* out, Index stride);
  // out = x * scale - shift; a * b; x ^ exponent.
  void (*rescale)(const double* x, Index count, double scale, double shift, double* out);
  void (*multiply)(const double* a, const double* b, Index count, double* out);
  void (*power)(const double* x, Index count, double exponent, double* out);

  // Adds the tile to the moments. With skip_nan, a NaN has no weight. Null weights are ones.
  void (*moments_rows)(RowTile, const double* shift, const double* weights, bool skip_nan, Moments,
                       PrefetchCursor);
  void (*moments_columns)(ColumnTile, const double* shift, const double* weights, bool skip_nan,
                          Moments, PrefetchCursor);

  // Writes rows, or columns, `stride` elements apart, as f64 or f32. True if all are finite.
  bool (*affine_rows)(RowTile, Affine, char* out, Type, Index stride, PrefetchCursor);
  bool (*affine_columns)(ColumnTile, Affine, char* out, Type, Index stride, PrefetchCursor);

  // out[i] = f(x_i). True if all are finite.
  bool (*predict_rows)(RowTile, Linear, double* out, PrefetchCursor);
  bool (*predict_columns)(ColumnTile, Linear, double* out, PrefetchCursor);

  // sums += (x - shift)'v. `sums` is padded to whole vectors. A null shift is zero.
  void (*rmatvec_rows)(RowTile, const double* shift, const double* v, double* sums, PrefetchCursor);
  void (*rmatvec_columns)(ColumnTile, const double* shift, const double* v, double* sums,
                          PrefetchCursor);

  // out[i] is NaN exactly if row i holds what is sought. True if any row does.
  bool (*scan_rows)(RowTile, Sought, double* out, PrefetchCursor);
  bool (*scan_columns)(ColumnTile, Sought, double* out, PrefetchCursor);

  // With r = f(x) - y: sums += [weights r (x - shift) if `slopes`, weights r, weights r^2].
  // `sums` has room for a vector more, and `work` for twice the rows, in whole vectors.
  void (*gradient_rows)(RowTile, Linear, const double* y, const double* weights, bool slopes,
                        double* sums, PrefetchCursor);
  void (*gradient_columns)(ColumnTile, Linear, const double* y, const double* weights, bool slopes,
                           double* sums, double* work, PrefetchCursor);
  // The same sums in two doubles, (high, low) pairs.
  void (*compensated_gradient)(ColumnTile, TwoDoubleLinear, const double* y, const double* weights,
                               double* sums, double* work, PrefetchCursor);

  // Packs sqrt_weights[i] * ([x y] - shift) and a last column of sqrt_weights[i]. Null sqrt_weights
  // are ones. `shift` is padded to whole vectors, with -1 for that last column and zeros after it.
  void (*pack_rows)(RowTile x, ColumnTile y, const double* shift, const double* sqrt_weights,
                    Panels);
  void (*pack_columns)(ColumnTile xy, const double* shift, const double* sqrt_weights, Panels);
  // out = in[:, order] T, where T (packed) is zero below its first subdiagonal.
  // offsets[k] is where column order[k] starts in `in`.
  void (*transform)(Panels in, const Index* offsets, Panels T, Panels out, PrefetchCursor*);
  // Adds the lower triangle of Z'Z to `sums`, in square blocks of lanes^2, row after row.
  void (*cross)(Panels Z, double* sums, PrefetchCursor);
  // Adds all of Y'X to `sums`, in such blocks, and the diagonal of Y'Y to `squares`.
  void (*cross_targets)(Panels X, Panels Y, double* sums, double* squares, PrefetchCursor);
  // Packs and multiplies a few columns, with no transposition. Each entry of the lower triangle,
  // row after row, is a vector of partial sums. `work` has room for Z, in whole vectors.
  void (*cross_columns)(ColumnTile xy, const double* shift, const double* sqrt_weights,
                        double* work, double* sums, PrefetchCursor);

  // out += the part of H d that comes from rows [begin, end) of H's lower triangle.
  void (*symmetric_product)(const double* H, Index size, Index begin, Index end, const double* d,
                            double* out);
  // Takes at most `steps` steps, writing the cost after each, and returns how many.
  Index (*descend_quadratic)(const Quadratic&, double* d, double* gradient, double* costs,
                             Index steps);

  // Takes one step for each row, in order.
  void (*stochastic_steps)(Samples, StepRule, StochasticState&);
  const struct WideGramKernels* wide_gram;
  const struct SmallSystemKernels* small;
  const struct LeverageKernels* leverage;
  const struct SparseKernels* sparse;
  const struct EffectsKernels* effects;
  const struct ScoresKernels* scores;
  const struct GroupedKernels* grouped;
  const struct CoordinateKernels* coordinate;
  const struct GroupsKernels* groups;
  const struct WindowsKernels* windows;
  const struct SortingKernels* sorting;
  const struct AlgebraKernels* algebra;
};

extern const Kernels baseline_kernels, avx2_kernels, avx512_kernels;

}  // namespace steepest
