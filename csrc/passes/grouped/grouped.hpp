// The cross-products of the rows of each code, from one read. See _backend/reference/grouped.py.
#pragma once

#include "tiles/view.hpp"

namespace steepest {

// Row i of a tile is shifted by the numbers from shifts[i] on, and is packed that many doubles
// into each panel: places[i].
struct Routes {
  const std::int32_t *shifts, *places;
};

struct GroupedKernels {
  // As pack_rows and pack_columns, but each row goes its own way, and no rows are padded.
  void (*scatter_rows)(RowTile x, ColumnTile y, const double* shifts, const double* sqrt_weights,
                       Routes, Panels);
  void (*scatter_columns)(ColumnTile xy, const double* shifts, const double* sqrt_weights, Routes,
                          Panels);

  static const GroupedKernels baseline, avx2, avx512;
};

// With p the columns of [X Y], each array but the codes has one entry for each of `count` codes.
struct CodedRows {
  const std::int32_t* codes;  // a row whose code is out of range is left out
  Index count;
  const double* shifts;  // p each
  // As in transformed_cross_products: p, p and p x p each. All are null, or none.
  const double* offsets;
  const Index* orders;
  const double* triangles;
};

// For each code, `products` gets (p + 1) x (p + 1) sums, and `tallies` three: the rows that have
// weight, the sum of the logarithms of their weights, and the largest weight.
void grouped_products(Context&, const View& X, const View& Y, const double* weights,
                      const CodedRows&, double* products, double* tallies);

}  // namespace steepest
