// How a View lies in memory, and so what a kernel can read without a copy.
#pragma once

#include <algorithm>
#include <cstdlib>

#include "tiles/view.hpp"

namespace steepest {

inline bool picks_rows(const View& view) { return view.index || view.skips.count; }

inline bool has_chunks(const View& view) {
  const auto in_chunks = [](const Part& part) { return part.chunks; };
  return std::any_of(view.parts.begin(), view.parts.end(), in_chunks);
}

inline bool changes_numbers(const View& view) {
  return view.expansion.outputs || view.muting || !view.effects.empty();
}

// Whether the view's numbers are those at its parts' `data`, in their order.
inline bool is_as_stored(const View& view) {
  return !changes_numbers(view) && !picks_rows(view) && !has_chunks(view);
}

inline Index input_columns(const View& view) {
  Index total = 0;
  for (const Part& part : view.parts) total += part.cols;
  return total;
}

// Where row 0 would lie if the piece of memory that holds this row reached back so far.
inline std::uintptr_t origin_for(const Part& part, Index row) {
  if (!part.chunks) return reinterpret_cast<std::uintptr_t>(part.data);
  const Segment& chunk = *part.chunk_at(row);
  return reinterpret_cast<std::uintptr_t>(chunk.data) - chunk.begin * part.row_step;
}

inline bool stored_by_rows(const Part& part) {
  return part.cols > 1 && std::abs(part.col_step) < std::abs(part.row_step);
}

// Whether tiles come most cheaply by rows, in place or else widened or gathered.
inline bool stored_by_rows(const View& view) {
  return view.parts.size() == 1 && !changes_numbers(view) && stored_by_rows(view.parts[0]);
}

// No whole cache line lies unused between one row and the next.
inline bool rows_adjoin(const Part& part) {
  return std::abs(part.row_step) < std::abs(part.cols * part.col_step) + tuning::cache_line_bytes;
}

inline bool readable_in_place(const Part& part, Index step, bool is_float32) {
  return is_float32 ? part.type == Type::f32 && step == 4 : part.type == Type::f64 && step == 8;
}

inline bool rows_readable_in_place(const Part& part, bool is_float32) {
  return readable_in_place(part, part.col_step, is_float32);
}

inline bool rows_readable_in_place(const View& view, bool is_float32) {
  return stored_by_rows(view) && !picks_rows(view) &&
         rows_readable_in_place(view.parts[0], is_float32);
}

// Whether a kernel can read these columns in place: contiguous, and float32 or else float64.
inline bool columns_readable_in_place(const Part& part, bool is_float32) {
  return readable_in_place(part, part.row_step, is_float32) && !stored_by_rows(part) &&
         !part.chunks;
}

inline bool all_columns_readable_in_place(const View& view, bool is_float32) {
  const auto ready = [is_float32](const Part& part) {
    return columns_readable_in_place(part, is_float32);
  };
  return is_as_stored(view) && std::all_of(view.parts.begin(), view.parts.end(), ready);
}

}  // namespace steepest
