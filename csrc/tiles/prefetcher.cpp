#include "tiles/prefetcher.hpp"

#include "runtime/buffer.hpp"

namespace steepest {

Prefetcher::Prefetcher(const View& view, Tiling tiling)
    : rows_(view.rows),
      distance_(tiling.rows),
      row_step_(view.parts[0].row_step),
      skips_(view.skips) {
  if (tiling.streamed || view.index) return;  // the loader prefetches what it gathers
  if (view.rows * input_columns(view) < tuning::min_prefetch_numbers) return;
  distance_ *= ceil_div(tuning::prefetch_numbers, tiling.rows * input_columns(view));
  for (const Part& part : view.parts) {
    if (part.chunk_count > leader_.chunk_count) leader_ = part;
  }
  add_table(view, tiling, 0);
  table_size_ = Index(lines_.size());
  for (Index c = 1; c < leader_.chunk_count; ++c) add_table(view, tiling, leader_.chunks[c].begin);
  if (!lines_.empty()) lines_.resize(lines_.size() + tuning::max_prefetch_lines, lines_.back());
}

// The lines of the first tile, were it in the same pieces of memory as this row.
void Prefetcher::add_table(const View& view, Tiling tiling, Index row) {
  const Index tile_rows = tiling.rows;
  const auto add_run = [this](std::uintptr_t start, Index count, Index step) {
    const Index span = count * std::abs(step);
    const Index jump = std::max<Index>(tuning::cache_line_bytes, std::abs(step));
    for (Index at = 0; at < span; at += jump) {
      lines_.push_back(start + (step < 0 ? -at : at));
    }
  };
  for (const Part& part : view.parts) {
    if (part.row_step != row_step_) continue;  // one offset must serve the whole table
    const std::uintptr_t origin = origin_for(part, row);
    if (!stored_by_rows(part)) {
      if (readable_in_place(part, part.row_step, tiling.is_float32) &&
          tile_rows >= tuning::hardware_prefetch_rows) {
        continue;
      }
      for (Index j = 0; j < part.cols; ++j) {
        add_run(origin + j * part.col_step, tile_rows, part.row_step);
      }
    } else if (rows_adjoin(part)) {
      add_run(origin, tile_rows * std::abs(part.row_step), part.row_step < 0 ? -1 : 1);
    } else {
      for (Index i = 0; i < std::min(tile_rows, rows_); ++i) {
        add_run(origin + i * part.row_step, part.cols, part.col_step);
      }
    }
  }
}

}  // namespace steepest
