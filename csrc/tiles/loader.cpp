#include "tiles/loader.hpp"

#include <cmath>
#include <cstdlib>
#include <numeric>

namespace steepest {
namespace {

bool stored_by_rows(const Part& part) {
  return part.cols > 1 && std::abs(part.col_step) < std::abs(part.row_step);
}

bool readable_in_place(const Part& part, Index step, bool is_float32) {
  return is_float32 ? part.type == Type::f32 && step == 4 : part.type == Type::f64 && step == 8;
}

bool rows_readable_in_place(const Part& part, bool is_float32) {
  return readable_in_place(part, part.col_step, is_float32);
}

bool picks_rows(const View& view) { return view.index || view.skips.count; }

bool has_chunks(const View& view) {
  const auto in_chunks = [](const Part& part) { return part.chunks; };
  return std::any_of(view.parts.begin(), view.parts.end(), in_chunks);
}

// Where row 0 would lie if the piece of memory that holds this row reached back so far.
std::uintptr_t origin_for(const Part& part, Index row) {
  if (!part.chunks) return reinterpret_cast<std::uintptr_t>(part.data);
  const Segment& chunk = *part.chunk_at(row);
  return reinterpret_cast<std::uintptr_t>(chunk.data) - chunk.begin * part.row_step;
}

// out[i] becomes NaN if bit first + i is 0.
void mark_nulls(const std::uint8_t* valid, Index first, Index count, double* out) {
  constexpr Index most = 56;  // bits that fit in a word, wherever in a byte they start
  for (Index i = 0; i < count; i += most) {
    const Index bits = std::min(most, count - i), skipped = (first + i) % 8;
    const std::uint8_t* const bytes = valid + (first + i) / 8;
    std::uint64_t word = 0;
    for (Index b = 0; b < skipped + bits; b += 8) word |= std::uint64_t{bytes[b / 8]} << b;
    std::uint64_t nulls = ~word >> skipped & ((std::uint64_t{1} << bits) - 1);
    for (; nulls; nulls &= nulls - 1) out[i + __builtin_ctzll(nulls)] = NAN;
  }
}

bool rows_readable_in_place(const View& view, bool is_float32) {
  return stored_by_rows(view) && !picks_rows(view) &&
         rows_readable_in_place(view.parts[0], is_float32);
}

bool changes_numbers(const View& view) {
  return view.expansion.outputs || view.muting || !view.effects.empty();
}

bool all_columns_readable_in_place(const View& view, bool is_float32) {
  const auto ready = [is_float32](const Part& part) {
    return columns_readable_in_place(part, is_float32);
  };
  return is_as_stored(view) && std::all_of(view.parts.begin(), view.parts.end(), ready);
}

// No whole cache line lies unused between one row and the next.
bool rows_adjoin(const Part& part) {
  return std::abs(part.row_step) < std::abs(part.cols * part.col_step) + tuning::cache_line_bytes;
}

bool rows_are_dense(const View& view, bool is_float32) {
  return rows_readable_in_place(view, is_float32) && rows_adjoin(view.parts[0]);
}

Index input_columns(const View& view) {
  Index total = 0;
  for (const Part& part : view.parts) total += part.cols;
  return total;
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

// Sorts several columns side by side, by odd-even transposition, which has no branch to mispredict.
void sort_columns(double (*values)[line_doubles], Index rows) {
  for (Index round = 0; round < rows; ++round) {
    for (Index i = round % 2; i + 1 < rows; i += 2) {
      for (Index j = 0; j < line_doubles; ++j) {
        const double a = values[i][j], b = values[i + 1][j];
        values[i][j] = a < b ? a : b;
        values[i + 1][j] = a > b ? a : b;
      }
    }
  }
}

// Of the first `count` values of a sorted column. Zero if that lies between the quartiles, since
// such a shift rounds nothing.
double median_or_zero(const double (*values)[line_doubles], Index j, Index count) {
  if (count == 0) return 0;
  const Index quarter = count / 4;
  const bool near_zero = (values[quarter][j] < 0) & (values[count - 1 - quarter][j] > 0);
  return near_zero ? 0 : values[count / 2][j];
}

}  // namespace

bool columns_readable_in_place(const Part& part, bool is_float32) {
  return readable_in_place(part, part.row_step, is_float32) && !stored_by_rows(part) &&
         !part.chunks;
}

bool is_as_stored(const View& view) {
  return !changes_numbers(view) && !picks_rows(view) && !has_chunks(view);
}

bool stored_by_rows(const View& view) {
  return view.parts.size() == 1 && !changes_numbers(view) && stored_by_rows(view.parts[0]);
}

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

Loader::Loader(const Kernels& kernels, const View& view, Tiling tiling)
    : kernels_(kernels), view_(view), single_(tiling.is_float32), inputs_(input_columns(view)) {
  const Orientation orientation = tiling.orientation;
  const Index most_rows = std::min(tiling.rows, view.rows);
  stride_ = round_up(most_rows, line_doubles) | line_doubles;  // an odd count of lines: no aliasing
  const bool by_columns = orientation == Orientation::columns || !stored_by_rows(view);
  Index row_width = orientation == Orientation::rows && by_columns ? view.cols : 0;
  for (const Part& part : view.parts) {
    if (stored_by_rows(part) && (picks_rows(view) || !rows_readable_in_place(part, single_)))
      row_width = std::max(row_width, part.cols);
  }
  rows_ = Buffer(row_width * most_rows);
  if (!by_columns) return;
  const Index slots = inputs_ + view.expansion.operations;
  slots_.resize(slots + (view.expansion.outputs ? view.cols : 0));
  if (!all_columns_readable_in_place(view, single_))
    columns_ = Buffer(slots * stride_ + line_doubles);
  if (view.skips.count) moves_.reserve(most_rows);
  if (!view.effects.empty()) within_ = Buffer(view.cols * stride_);
}

void Loader::gather(const Part& part, Index begin, Index count, double* out) const {
  kernels_.gather({part.data, part.type, view_.index + begin, count, view_.rows - begin, part.cols,
                   part.row_step, part.col_step},
                  out);
}

RowTile Loader::rows_of(const Part& part, Index begin, Index count) {
  if (view_.index) {
    gather(part, begin, count, rows_.data());
    return {rows_.data(), count, part.cols, part.cols};
  }
  if (!view_.skips.count && rows_readable_in_place(part, single_)) {
    const char* const source = part.data + begin * part.row_step;
    return {source, count, part.cols, part.row_step / part.col_step, single_};
  }
  const bool adjoin = part.row_step == part.cols * part.col_step;
  view_.skips.each_run(begin, count, [&](Index from, Index to, Index rows) {
    kernels_.widen(part.data + from * part.row_step, part.type, adjoin ? 1 : rows, part.row_step,
                   adjoin ? rows * part.cols : part.cols, part.col_step,
                   rows_.data() + to * part.cols, part.cols);
  });
  return {rows_.data(), count, part.cols, part.cols};
}

RowTile Loader::rows(Index begin, Index count) {
  if (stored_by_rows(view_)) return rows_of(view_.parts[0], begin, count);
  kernels_.to_rows(columns(begin, count), rows_.data(), view_.cols);
  return {rows_.data(), count, view_.cols, view_.cols};
}

void Loader::plan_moves(Index begin, Index count) {
  const Index lanes = kernels_.lanes;
  moves_.clear();
  view_.skips.each_run(begin, count, [&](Index from, Index to, Index rows) {
    for (Index i = 0; i < rows; i += lanes) {
      moves_.push_back({from + i, to + i, std::min(lanes, rows - i)});
    }
  });
}

void Loader::copy_chunks(const Part& part, Index row, Index count, double* out) const {
  for (const Segment* chunk = part.chunk_at(row); count; ++chunk) {
    const Index first = row - chunk->begin, rows = std::min(count, chunk->end - row);
    kernels_.widen(chunk->data + first * part.row_step, part.type, 1, 0, rows, part.row_step, out,
                   0);
    if (chunk->valid) mark_nulls(chunk->valid, chunk->first_bit + first, rows, out);
    row += rows;
    out += rows;
    count -= rows;
  }
}

void Loader::gather_chunks(const Part& part, const Index* index, Index count, double* out) const {
  for (Index i = 0, end = 0; i < count; i = end) {
    const Segment& chunk = *part.chunk_at(index[i]);
    while (++end < count && chunk.begin <= index[end] && index[end] < chunk.end) continue;
    const char* const origin = reinterpret_cast<const char*>(origin_for(part, chunk.begin));
    kernels_.gather({origin, part.type, index + i, end - i, end - i, 1, part.row_step, 0}, out + i);
    for (Index k = i; chunk.valid && k < end; ++k) {
      mark_nulls(chunk.valid, chunk.first_bit + index[k] - chunk.begin, 1, out + k);
    }
  }
}

// In place if the tile is a run of float64 in one chunk that has no nulls, and else in `out`.
const double* Loader::column_in_chunks(const Part& part, Index begin, Index count,
                                       double* out) const {
  if (view_.index) {
    gather_chunks(part, view_.index + begin, count, out);
    return out;
  }
  const Skips& skips = view_.skips;
  const Index first = skips.count ? moves_.front().from : begin;
  const Index end = skips.count ? moves_.back().from + moves_.back().count : begin + count;
  const Segment& chunk = *part.chunk_at(first);
  const bool is_plain = end <= chunk.end && !chunk.valid;
  const char* const source = chunk.data + (first - chunk.begin) * part.row_step;
  if (is_plain && end - first == count && part.type == Type::f64) {
    return reinterpret_cast<const double*>(source);
  }
  if (is_plain && skips.count) {
    kernels_.move(reinterpret_cast<const char*>(origin_for(part, first)), part.type, part.row_step,
                  moves_.data(), Index(moves_.size()), out);
  } else {
    skips.each_run(begin, count, [&](Index from, Index to, Index rows) {
      copy_chunks(part, from, rows, out + to);
    });
  }
  return out;
}

ColumnTile Loader::columns(Index begin, Index count) {
  if (view_.skips.count && !stored_by_rows(view_)) plan_moves(begin, count);
  Index k = 0;
  for (const Part& part : view_.parts) {
    if (part.chunks) {
      slots_[k] = count ? column_in_chunks(part, begin, count, column(k)) : column(k);
      ++k;
      continue;
    }
    const char* const source = part.data + begin * part.row_step;
    if (!picks_rows(view_) && columns_readable_in_place(part, single_)) {
      for (Index j = 0; j < part.cols; ++j) {
        slots_[k++] = source + j * part.col_step;
      }
      continue;
    }
    if (stored_by_rows(part)) {
      kernels_.to_columns(rows_of(part, begin, count), column(k), stride_);
    } else if (view_.index) {
      for (Index j = 0; j < part.cols; ++j) {
        const Part one{part.data + j * part.col_step, 1, part.row_step, 0, part.type};
        gather(one, begin, count, column(k + j));
      }
    } else if (view_.skips.count) {
      for (Index j = 0; j < part.cols; ++j) {
        kernels_.move(part.data + j * part.col_step, part.type, part.row_step, moves_.data(),
                      Index(moves_.size()), column(k + j));
      }
    } else {
      kernels_.widen(source, part.type, part.cols, part.col_step, count, part.row_step, column(k),
                     stride_);
    }
    for (Index j = 0; j < part.cols; ++j, ++k) slots_[k] = column(k);
  }
  if (view_.muting) mute(begin, count);
  if (view_.expansion.outputs) expand(count);
  if (!view_.effects.empty()) subtract_effects(begin, count);
  return {slots_.data() + slots_.size() - view_.cols, count, view_.cols, single_};
}

void Loader::mute(Index begin, Index count) {
  const double* const weights = view_.muting + begin;
  for (Index j = 0; j < inputs_; ++j) {
    const double* const x = slot(j);
    double* const out = column(j);
    for (Index i = 0; i < count; ++i) out[i] = weights[i] == 0 && std::isfinite(x[i]) ? 1 : x[i];
    slots_[j] = out;
  }
}

void Loader::expand(Index count) {
  const Expansion& e = view_.expansion;
  for (Index j = 0; e.scale && j < inputs_; ++j) {
    kernels_.rescale(slot(j), count, e.scale[j], e.shift[j], column(j));
    slots_[j] = column(j);
  }
  expand_terms(kernels_, e, inputs_, count, slots_.data(), column(inputs_), stride_);
  for (Index j = 0; j < view_.cols; ++j) slots_[inputs_ + e.operations + j] = slots_[e.outputs[j]];
}

// Into columns of their own, since two outputs of an expansion may share a slot.
void Loader::subtract_effects(Index begin, Index count) {
  const Index first = Index(slots_.size()) - view_.cols;
  for (const Effects& effects : view_.effects) {
    const std::int32_t* const codes = effects.codes + begin;
    const Index step = effects.level_step;
    // The levels come in no order, so their effects are fetched a tile ahead.
    for (Index i = count; i < std::min(2 * count, view_.rows - begin); ++i) {
      __builtin_prefetch(effects.values + codes[i] * step);
      __builtin_prefetch(effects.values + codes[i] * step + view_.cols - 1);
    }
    for (Index j = 0; j < view_.cols; ++j) {
      const double* const x = slot(first + j);
      const double* const values = effects.values + j;
      double* const out = within_.data() + j * stride_;
      for (Index i = 0; i < count; ++i) out[i] = x[i] - values[codes[i] * step];
      slots_[first + j] = out;
    }
  }
}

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

void sample_shifts(const Kernels& kernels, const View& view, const double* weights, double* out) {
  View sample = view;
  sample.rows = std::min(tuning::shift_sample_rows, view.rows);
  Index step = view.rows / sample.rows;
  while (std::gcd(step, Index{2 * 3 * 5 * 7}) > 1) --step;  // out of phase with data that repeat
  Index first = step / 2;
  const auto has_weight = [&](Index i) { return !weights || weights[first + i * step] > 0; };
  bool any = false;
  for (Index i = 0; i < sample.rows; ++i) any |= has_weight(i);
  if (!any) {  // the heaviest row must do
    first = std::max_element(weights, weights + view.rows) - weights;
    sample.rows = 1;
  }
  sample.muting = nullptr;
  Index index[tuning::shift_sample_rows];
  if (picks_rows(view) || has_chunks(view)) {
    for (Index i = 0; i < sample.rows; ++i) {
      const Index row = first + i * step;
      index[i] = view.index ? view.index[row] : row + view.skips.ahead_of(row);
    }
    sample.index = index;
    sample.skips = {};
  } else {
    for (Part& part : sample.parts) {
      part.data += first * part.row_step;
      part.row_step *= step;
    }
  }
  std::vector<std::int32_t> codes(sample.effects.size() * sample.rows);
  std::int32_t* next = codes.data();
  for (Effects& effects : sample.effects) {
    for (Index i = 0; i < sample.rows; ++i) next[i] = effects.codes[first + i * step];
    effects.codes = next;
    next += sample.rows;
  }
  Loader loader(kernels, sample, {Orientation::columns, sample.rows});
  const ColumnTile tile = loader.columns(0, sample.rows);
  for (Index left = 0; left < view.cols; left += line_doubles) {
    const Index cols = std::min(line_doubles, view.cols - left);
    double values[tuning::shift_sample_rows][line_doubles] = {};
    Index counts[line_doubles] = {};
    for (Index i = 0; i < tile.rows; ++i) {
      const bool weighs = has_weight(i);
      for (Index j = 0; j < cols; ++j) {
        const double x = doubles(tile, left + j)[i];
        const bool usable = weighs && std::isfinite(x);
        values[i][j] = usable ? x : HUGE_VAL;
        counts[j] += usable;
      }
    }
    sort_columns(values, tile.rows);
    for (Index j = 0; j < cols; ++j) out[left + j] = median_or_zero(values, j, counts[j]);
  }
}

}  // namespace steepest
