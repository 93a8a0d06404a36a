// Cross-products of wide data, with threads that own tiles of the output.
#pragma once

#include "runtime/pipeline.hpp"
#include "tiles/view.hpp"

namespace steepest {

// Square blocks of lanes^2 numbers, each by rows. Block (i, j) is at data + i * down + j * across.
struct Blocks {
  double* data;
  Index down, across;
};

struct WideGramKernels {
  // out += a'b. With `lower`, only the blocks on and below the diagonal.
  void (*add_product)(Panels a, Panels b, bool lower, Blocks out);
  // Row k of `out` = sqrt_weights * (column order[k] of x - its shift), padded with zeros.
  // Null sqrt_weights are ones.
  void (*pack_transposed)(ColumnTile x, const Index* order, const double* shift,
                          const double* sqrt_weights, Panels out);

  static const WideGramKernels baseline, avx2, avx512;
};

// `needs_square` says that the targets are multiplied with each other too.
bool is_wide(const View& X, const View& Y, bool needs_square);

// As cross_products and transformed_cross_products.
double wide_cross_products(Context&, const View& X, const View& Y, const double* weights,
                           double* shift, double* offset, double* out, double* corner = nullptr);
void wide_transformed_cross_products(Context&, const View& X, const View& Y, const double* weights,
                                     const double* shift, const double* offset, const Index* order,
                                     const double* T, double* out);

// The stages are to pack a step's rows, perhaps to transform them, and to add them to each strip
// of targets and each tile.
// The schedule's period is the number of copies of the tiles. It depends on the shape alone.
struct WidePlan {
  Schedule schedule;
  Index piece_rows;  // that one task packs
  Index side;        // of a tile
  Index strips;      // of the targets that are kept apart from X
  Index strip;       // the targets in each
  Index strip_rows;  // that are packed at a time

  Index tiles() const { return schedule.tasks.back() - strips; }
  Index sums() const { return schedule.period * tiles() * side * side; }
};

struct TargetsApart {
  Index count = 0;
  bool by_rows = false;
  bool alone = false;  // the features are not multiplied with each other
};

// `columns` counts those of X, the targets that are not apart, and the ones.
WidePlan plan_wide(Index rows, Index columns, bool by_rows, bool transformed, int threads,
                   TargetsApart = {});

}  // namespace steepest
