#include "tiles/tiling.hpp"

#include "runtime/buffer.hpp"

namespace steepest {
namespace {

bool rows_are_dense(const View& view, bool is_float32) {
  return rows_readable_in_place(view, is_float32) && rows_adjoin(view.parts[0]);
}

// As many rows of this width as make up `numbers`, within the range.
Index rows_fitting(Index numbers, Index width, tuning::Range range) {
  return std::clamp(round_down(numbers / width, tuning::row_multiple), range.min, range.max);
}

// For data stored by rows that a kernel reads by columns.
Index transposed_tile_rows(Index width) {
  const Index in_l1 = rows_fitting(tuning::l1_numbers, width, tuning::transposed_l1_rows);
  const Index in_l2 = rows_fitting(tuning::l2_copied_numbers, width, tuning::transposed_l2_rows);
  return std::max(round_down(in_l1, tuning::transposed_l1_multiple), in_l2);
}

// For data stored and read by columns.
Index column_tile_rows(const View& view, AccessPattern access, bool is_float32) {
  const Index width = row_work(view);
  const Index share =
      round_up(ceil_div(view.rows, tuning::min_column_tiles), tuning::copied_column_rows.min);
  const bool in_strips = access == AccessPattern::by_strips || access == AccessPattern::strips_once;
  if (!all_columns_readable_in_place(view, is_float32)) {
    const Index rows =
        std::min(rows_fitting(tuning::l2_copied_numbers, width, tuning::copied_column_rows), share);
    if (!in_strips) return rows;
    return std::min(rows, rows_fitting(tuning::l2_numbers, width, tuning::copied_strip_rows));
  }
  if (in_strips) {
    const Index longest = access == AccessPattern::strips_once
                              ? tuning::streamed_rows
                              : rows_fitting(tuning::strip_numbers, width, tuning::strip_rows);
    // A tile for each planned thread, as far as that leaves them work worth their while.
    const Index worthwhile = std::min(tuning::work_per_thread / width, share);
    const Index wanted =
        std::max({view.rows / tuning::planned_threads, worthwhile, tuning::strip_rows.min});
    return std::min(longest, round_down(wanted, tuning::row_multiple));
  }
  const Index longest = access == AccessPattern::twice
                            ? rows_fitting(tuning::l2_numbers, width, tuning::cached_column_rows)
                            : tuning::streamed_rows;
  // Long runs matter more than many tiles, as long as there are two.
  const Index half = round_up(ceil_div(view.rows, 2), tuning::row_multiple);
  const Index shortest = std::min(half, tuning::cached_column_rows.min);
  return std::min(longest, std::max(share, shortest));
}

Index tile_rows(const View& view, Orientation orientation, AccessPattern access, bool is_float32) {
  const Index width = row_work(view);
  if (orientation == Orientation::rows) {
    return round_up(ceil_div(tuning::l1_numbers, width), tuning::row_multiple);
  }
  if (stored_by_rows(view.parts[0])) return transposed_tile_rows(width);
  return column_tile_rows(view, access, is_float32);
}

}  // namespace

bool readable_in_place(const View& view, Orientation orientation) {
  const auto as = [&](bool is_float32) {
    return orientation == Orientation::rows ? rows_readable_in_place(view, is_float32)
                                            : all_columns_readable_in_place(view, is_float32);
  };
  return as(false) || as(true);
}

Orientation natural_orientation(const Kernels& kernels, const View& view) {
  const bool rows = stored_by_rows(view) && 2 * view.cols > kernels.lanes;
  return rows ? Orientation::rows : Orientation::columns;
}

Index row_work(const View& view) {
  return input_columns(view) + view.expansion.operations + Index(view.effects.size()) * view.cols +
         1;
}

Tiling tiling_for(const View& view, Orientation orientation, AccessPattern access) {
  const bool is_float32 = orientation == Orientation::rows
                              ? rows_readable_in_place(view, true)
                              : all_columns_readable_in_place(view, true);
  const Index rows = tile_rows(view, orientation, access, is_float32);
  const bool side_by_side = access != AccessPattern::in_order && access != AccessPattern::twice;
  if (orientation == Orientation::rows && side_by_side && rows_are_dense(view, is_float32)) {
    const Index longest = std::min({tuning::l2_numbers / row_work(view),
                                    view.rows / tuning::min_streamed_tiles, tuning::streamed_rows});
    if (longest > tuning::min_streaming_gain * rows) {
      // An odd multiple, so that the runs read side by side fall on different cache sets.
      const Index odd = round_up(longest, tuning::row_multiple) | tuning::row_multiple;
      return {orientation, odd, is_float32, true};
    }
  }
  const bool in_place =
      orientation == Orientation::columns && all_columns_readable_in_place(view, is_float32);
  return {orientation, rows, is_float32, in_place};
}

Tiling float64_columns(const View& view) {
  return {Orientation::columns, tile_rows(view, Orientation::columns, AccessPattern::twice, false)};
}

}  // namespace steepest
