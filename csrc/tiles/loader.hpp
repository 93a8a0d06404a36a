// The one tile loader: rows of any View as float64, in the orientation that a kernel wants.
// Memory that is already in that form is handed back uncopied.
#pragma once

#include <cmath>

#include "runtime/buffer.hpp"
#include "tiles/view.hpp"

namespace steepest {

enum class Orientation { rows, columns };

// How a pass cuts a view up.
struct Tiling {
  Orientation orientation;
  Index rows;
  bool is_float32 = false;  // hand back float32 memory as it is
  bool streamed = false;    // long runs read in place, which the hardware prefetches best
};

// How a kernel reads the numbers of a tile.
enum class AccessPattern {
  in_order,     // once, from first to last
  once,         // at several places side by side
  strips_once,  // the same, by a kernel that prefetches short runs of columns itself
  by_strips,    // the same but twice, a few rows at a time
  twice,
};

// Whether the view's numbers are those at its parts' `data`, in their order.
bool is_as_stored(const View&);

// Whether tiles come most cheaply by rows, in place or else widened or gathered.
bool stored_by_rows(const View&);

// Whether a kernel can read these columns in place: contiguous, and float32 or else float64.
bool columns_readable_in_place(const Part&, bool is_float32);

// Whether a kernel that takes float32 too can read the whole view in place.
bool readable_in_place(const View&, Orientation);

// Rows if the view is stored so and they fill most of a vector, else columns.
Orientation natural_orientation(const Kernels&, const View&);

// Tiles that stay in cache, for a kernel that takes float32 too.
Tiling tiling_for(const View&, Orientation, AccessPattern);

// Column tiles for a kernel that takes only float64.
Tiling float64_columns(const View&);

// The numbers that loading a row touches.
Index row_work(const View&);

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

// The cache lines of the tile after the one at hand. Shared by all threads.
class Prefetcher {
 public:
  Prefetcher(const View&, Tiling);

  PrefetchCursor after(Index begin) const {
    const Index next = begin + distance_;
    if (lines_.empty() || next >= rows_) return {};
    const Index row = next + skips_.ahead_of(next);
    const Index table = leader_.chunks ? leader_.chunk_at(row) - leader_.chunks : 0;
    const std::uintptr_t* const lines = lines_.data() + table * table_size_;
    return {lines, lines + table_size_, std::uintptr_t(row * row_step_)};
  }

 private:
  void add_table(const View&, Tiling, Index row);

  std::vector<std::uintptr_t> lines_;  // one table, or one for each chunk of the leader
  Part leader_{};                      // the part with the most chunks
  Index rows_, distance_, row_step_, table_size_ = 0;
  Skips skips_;
};

// A typical value per column, near which sums of squares do not cancel: the median of a few
// evenly spaced rows that have weight, or zero if that lies among their middle values.
void sample_shifts(const Kernels&, const View&, const double* weights, double* out);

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

// Sums taken about a centre lose more than a digit once weight * offset^2 exceeds this multiple of
// the centred squares. They are then taken again about the mean.
constexpr double max_offset_sq_ratio = 8;
// That mean may itself be inexact, if the sample met rows of little weight far from the rest.
constexpr int centring_tries = 4;

}  // namespace steepest
