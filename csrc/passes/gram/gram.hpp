// The centred cross-products of [X Y], from one read.
#pragma once

#include "tiles/view.hpp"

namespace steepest {

// With p columns in [X Y]: writes p shifts, p offsets and p x p centred cross-products, and
// returns the total weight. Given a `corner`, it writes only the rows X'[X Y] to `out`, and the
// diagonal of Y'Y there, so that the cost is linear in the number of targets.
double cross_products(Context&, const View& X, const View& Y, const double* weights, double* shift,
                      double* offset, double* out, double* corner = nullptr);

// The same with a corner, and also what `sparse_products` gives for these shifts. Unless X is wide
// or S has very many columns, both come from one read.
struct SparseView;
double cross_products(Context&, const View& X, const View& Y, const double* weights, double* shift,
                      double* offset, double* out, double* corner, const SparseView& S,
                      double* sparse_out);

// The same with a corner, of the rows that hold no NaN in X, Y or the weights and whose flag is 0.
// It sets the others' flags to 1. It reads once, and returns 0 if that gave no sound sums.
double complete_cross_products(Context&, const View& X, const View& Y, const double* weights,
                               double* shift, double* offset, double* out, double* corner,
                               std::uint8_t* flags);

// The centred cross-products of ([X Y] - shift - offset)[:, order] T, for upper triangular T.
void transformed_cross_products(Context&, const View& X, const View& Y, const double* weights,
                                const double* shift, const double* offset, const Index* order,
                                const double* T, double* out);

// With r = (X - shift) w' + b - (Y - shift), writes n + 2 rows of one number for each target: the
// sums of weights r (X - shift), weights r and weights r^2. `theta` has a row [w b] for each
// target.
void residual_products(Context&, const View& X, const View& Y, const double* weights,
                       const double* shift, const double* theta, double* out);

struct GramKernels {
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
  // Adds the diagonal of Y'Y to `squares`, which is padded to whole vectors.
  void (*add_squares)(Panels Y, double* squares);
  // Packs and multiplies a few columns, with no transposition. Each entry of the lower triangle,
  // row after row, is a vector of partial sums. `work` has room for Z, in whole vectors.
  // Unless `gaps` is null, the rows where it is 1 are zeros, whatever they hold.
  void (*cross_columns)(ColumnTile xy, const double* shift, const double* sqrt_weights,
                        const std::uint8_t* gaps, double* work, double* sums, PrefetchCursor);

  static const GramKernels baseline, avx2, avx512;
};

}  // namespace steepest
