// The one tile loader: rows of any View as float64, in the orientation that a kernel wants.
// Memory that is already in that form is handed back uncopied.
#pragma once

#include <cmath>

#include "runtime/buffer.hpp"
#include "tiles/tiling.hpp"

namespace steepest {

// Columns [first, first + count) of a view of one part, as far as it has them.
inline View some_columns(View view, Index first, Index count) {
  Part& part = view.parts[0];
  part.data += first * part.col_step;
  view.cols = part.cols = std::min(count, view.cols - first);
  return view;
}

inline const double* doubles(const ColumnTile& tile, Index j) {
  return static_cast<const double*>(tile.columns[j]);
}

// Runs the operations of an expansion on `count` rows of the first `inputs` slots. Operation k
// writes to out + k * stride, which becomes slot inputs + k.
template <class Slot>
void expand_terms(const Kernels& kernels, const Expansion& e, Index inputs, Index count,
                  Slot* slots, double* out, Index stride) {
  const auto slot = [slots](Index k) { return static_cast<const double*>(slots[k]); };
  for (Index k = 0; k < e.operations; ++k) {
    double* const term = out + k * stride;
    if (e.right[k] < 0) {
      kernels.power(slot(e.left[k]), count, e.exponent[k], term);
    } else {
      kernels.multiply(slot(e.left[k]), slot(e.right[k]), count, term);
    }
    slots[inputs + k] = term;
  }
}

// One per thread. A tile is valid until the next is loaded.
class Loader {
 public:
  Loader(const Kernels&, const View&, Tiling);

  RowTile rows(Index begin, Index count);
  ColumnTile columns(Index begin, Index count);
  const double* first_column(Index begin, Index count) { return doubles(columns(begin, count), 0); }

 private:
  RowTile rows_of(const Part&, Index begin, Index count);
  void gather(const Part&, Index begin, Index count, double* out) const;
  const double* column_in_chunks(const Part&, Index begin, Index count, double* out) const;
  void copy_chunks(const Part&, Index row, Index count, double* out) const;
  void gather_chunks(const Part&, const Index* index, Index count, double* out) const;
  void plan_moves(Index begin, Index count);
  void mute(Index begin, Index count);
  void expand(Index count);
  void subtract_effects(Index begin, Index count);
  const double* slot(Index k) const { return static_cast<const double*>(slots_[k]); }
  double* column(Index k) const { return columns_.data() + k * stride_; }

  const Kernels& kernels_;
  const View& view_;
  bool single_;
  Index inputs_, stride_;
  Buffer rows_, columns_, within_;
  std::vector<Move> moves_;         // which take a column's tile past the skipped rows
  std::vector<const void*> slots_;  // then the expansion's outputs
};

// A row of weight zero adds nothing to a sum unless its arithmetic overflows: 0 * inf is NaN.
// Muting such rows costs a copy of each tile, so a pass does it only once it has met that NaN.
inline bool can_mute(const View& view, const double* weights) {
  return weights && !view.muting && std::count(weights, weights + view.rows, 0.0);
}

inline View muted(View view, const double* weights) {
  view.muting = weights;
  return view;
}

inline bool all_finite(const double* values, Index count) {
  return std::all_of(values, values + count, [](double x) { return std::isfinite(x); });
}

}  // namespace steepest
