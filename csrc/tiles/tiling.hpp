// The orientation and the height of the tiles into which a pass cuts a View.
#pragma once

#include "tiles/layout.hpp"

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

}  // namespace steepest
