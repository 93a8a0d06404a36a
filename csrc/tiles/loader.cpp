#include "tiles/loader.hpp"

#include <cmath>

namespace steepest {
namespace {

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

}  // namespace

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

}  // namespace steepest
