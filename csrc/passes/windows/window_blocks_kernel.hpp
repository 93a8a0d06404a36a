// A block of rows in each lane: how it gets there, and its Gram in two doubles.
#pragma once

#include "passes/gram/gram_kernel.hpp"
#include "passes/windows/window_grams_kernel.hpp"

namespace steepest {
namespace {
namespace rolling {

// W entries from `first` on, of a column that begins at `skipped`. Those outside it are zeros.
INLINE Vec load_within(const double* column, const LaneRows& lane, Index first) {
  const Index from = first - lane.skipped;
  if (from >= 0 && from + W <= lane.count) return load(column + from);
  if (from >= lane.count || from <= -W) return Vec{};
  if (from >= 0) return load(column + from, lane.count - from);
  double entries[W] = {};
  for (Index i = 0; i < min_index(from + W, lane.count); ++i) entries[i - from] = column[i];
  return load(entries);
}

// column(lane) goes to every `width`th entry of `out`, which has room for a multiple of W rows.
template <class Column>
INLINE void interleave_column(const LaneRows* lanes, Column column, Index rows, Entries out,
                              Index width) {
  const double* columns[W];
  Index begin = 0, end = rows;  // all the lanes have these rows
  for (int s = 0; s < W; ++s) {
    columns[s] = lanes[s].count ? column(lanes[s]) : nullptr;
    if (lanes[s].skipped > begin) begin = lanes[s].skipped;
    end = min_index(end, lanes[s].skipped + lanes[s].count);
  }
  // As a rule the next batch follows in memory. The hardware does not foresee such short runs.
  const std::uintptr_t next = std::uintptr_t(columns[W - 1]) + rows * sizeof(double);
  for (Index t = 0; t < rows; t += W) {
    Vec square[W];
    if (t >= begin && t + W <= end) {
      UNROLL for (int s = 0; s < W; ++s) square[s] = load(columns[s] + (t - lanes[s].skipped));
    } else {
      UNROLL for (int s = 0; s < W; ++s) square[s] = load_within(columns[s], lanes[s], t);
    }
    for (Index line = 0; line < lines_in(W); ++line) {
      __builtin_prefetch(
          reinterpret_cast<const void*>(next + t * sizeof(Vec) + line * tuning::cache_line_bytes),
          0, 2);
    }
    transpose(square);
    UNROLL for (int i = 0; i < W; ++i) out.set((t + i) * width, square[i]);
  }
}

INLINE void interleave_row(const LaneRows* lanes, Index t, Index n, Entries out) {
  for (Index j = 0; j < n; j += W) {
    const Index count = min_index(n - j, W);
    Vec square[W];
    UNROLL for (int s = 0; s < W; ++s) {
      const Index i = t - lanes[s].skipped;
      const bool is_inside = std::size_t(i) < std::size_t(lanes[s].count);
      square[s] = is_inside ? load(row_of(lanes[s].x_rows, i) + j, count) : Vec{};
    }
    transpose(square);
    UNROLL for (int i = 0; i < W; ++i) {
      if (i < count) out.set(j + i, square[i]);
    }
  }
}

void interleave(GramLayout at, const LaneBatch& batch, double* rows) {
  const LaneRows* const lanes = batch.lanes;
  const Index n = at.n, p = at.p, width = p + 1, count = batch.rows;
  const Entries out{rows};
  for (Index t = 0; batch.by_rows && t < count; ++t) {
    interleave_row(lanes, t, n, out.from(t * width));
  }
  for (Index j = batch.by_rows ? n : 0; j < p; ++j) {
    const auto column = [=](const LaneRows& lane) INLINED {
      return j < n ? column_of(lane.x_columns, j) : column_of(lane.y, j - n);
    };
    interleave_column(lanes, column, count, out.from(j), width);
  }
  if (!batch.weighted) {
    Bits begin, end;
    for (int s = 0; s < W; ++s) begin[s] = lanes[s].skipped, end[s] = begin[s] + lanes[s].count;
    for (Index t = 0; t < count; ++t) {
      out.set(t * width + p, where((begin <= t) & (end > t), splat(1)));
    }
    return;
  }
  const auto weights = [](const LaneRows& lane) INLINED { return lane.weights; };
  interleave_column(lanes, weights, count, out.from(p), width);
  for (Index t = 0; t < count; ++t) {
    const Entries row = out.from(t * width);
    const Bits counts = row[p] != Vec{};
    if (lane_mask(~counts) == 0) continue;
    for (Index j = 0; j < p; ++j) row.set(j, where(counts, row[j]));
  }
}

// The products are summed about the mean as one double gives it, so next to nothing cancels.
class BlockSum {
 public:
  INLINE BlockSum(GramLayout at, double* rows, Index count, double* gram, double* scratch)
      : at_(at),
        count_(count),
        rows_{rows},
        gram_{gram},
        varies_{scratch},
        drifts_(varies_.from(at.p)),
        gaps_(drifts_.from(2 * at.p)) {}

  INLINE void run(const double* decays, PrefetchCursor next) const {
    clear(gram_.data, at_.size), clear(varies_.data, 3 * at_.p);
    const N weight = age(decays), inverse = reciprocal(weight);
    find_centres(inverse.high);
    PacedPrefetch ahead(next, count_ * at_.p);
    for (Index t = 0; t < count_; t += tuning::window_summed_rows) {
      const Index rows = min_index(count_ - t, tuning::window_summed_rows);
      for (Index j = 0; j < at_.p; ++j) find_gaps(j, t, rows, ahead);
      each_pair([&](Index e, Index i, Index j) INLINED { add_products(e, i, j, rows); });
    }
    set_sum(0, weight);
    each_pair([&](Index e, Index i, Index j) INLINED {
      const N centred = sum(e) - two(drifts_, i) * inverse * two(drifts_, j);
      set_sum(e, i == j ? centred + varies_[j] : centred);
    });
    for (Index j = 0; j < at_.p; ++j) {
      const N mean = two(drifts_, j) * inverse + gram_[j];
      gram_.set(j, mean.high), gram_.set(at_.mean_low + j, mean.low);
    }
  }

 private:
  using N = TwoDoubleVec;

  static INLINE N two(Entries from, Index e) { return {from[2 * e], from[2 * e + 1]}; }
  static INLINE void set_two(Entries to, Index e, N value) {
    to.set(2 * e, value.high), to.set(2 * e + 1, value.low);
  }
  INLINE Entries row(Index t) const { return rows_.from(t * (at_.p + 1)); }
  INLINE N sum(Index e) const { return LaneGram<N>{gram_.data, at_}.sum(e); }
  INLINE void set_sum(Index e, N value) const {
    gram_.set(at_.sum_high + e, value.high), gram_.set(at_.sum_low + e, value.low);
  }

  // Calls body(e, i, j), where sum e is that of the columns i and j.
  template <class Body>
  INLINE void each_pair(Body body) const {
    for (Index i = 0, e = 1; i < at_.p; ++i) {
      const Index features = min_index(i, at_.n);
      for (Index j = 0; j <= features; ++j) body(e++, i, j < features ? j : i);
    }
  }

  // Gives the rows their decayed weights, and returns the total.
  INLINE N age(const double* decays) const {
    N total{};
    Vec factor = splat(1);
    for (Index t = count_ - 1; t >= 0; factor *= load(decays + t * W), --t) {
      row(t).set(at_.p, row(t)[at_.p] * factor);
      total.add(row(t)[at_.p]);
    }
    return normalised(total);
  }

  // They move from the heaviest row, so that of a constant column is exact.
  INLINE void find_centres(Vec inverse_weight) const {
    const Index p = at_.p;
    Vec heaviest = splat(-1);
    for (Index t = count_ - 1; t >= 0; --t) {
      const Bits is_heavier = row(t)[p] > heaviest;
      if (!lane_mask(is_heavier)) continue;
      heaviest = either(is_heavier, row(t)[p], heaviest);
      for (Index j = 0; j < p; ++j) gram_.set(j, either(is_heavier, row(t)[j], gram_[j]));
    }
    for (Index j = 0; j < p; ++j) {
      Vec total{};
      for (Index t = 0; t < count_; ++t) total += (row(t)[j] - gram_[j]) * row(t)[p];
      gram_.set(j, fma(total, inverse_weight, gram_[j]));
    }
  }

  // Of row t and column j: the distance from the centre, and then its product with the weight.
  INLINE Entries gaps(Index t, Index j) const { return gaps_.from(4 * (t * at_.p + j)); }

  INLINE void find_gaps(Index j, Index first, Index rows, PacedPrefetch& ahead) const {
    const Vec from_centre = -gram_[j];
    N drift{};
    Bits moved{};
    for (Index t = 0; t < rows; ++t) {
      ahead.step();
      N gap{row(first + t)[j], Vec{}};
      gap.add(from_centre);
      const N weighted = gap * row(first + t)[at_.p];
      set_two(gaps(t, j), 0, gap), set_two(gaps(t, j), 1, weighted);
      drift.add(weighted);
      moved |= weighted.high != Vec{};
    }
    set_two(drifts_, j, two(drifts_, j) + drift);
    varies_.set(j, either(moved, splat(trace), varies_[j]));
  }

  INLINE void add_products(Index e, Index i, Index j, Index rows) const {
    N total{};
    Vec lows{};
    for (Index t = 0; t < rows; ++t) {
      const N weighted = two(gaps(t, i), 1), gap = two(gaps(t, j), 0);
      add_times(total, weighted.high, gap);
      lows = fma(weighted.low, gap.high, lows);
    }
    set_sum(e, sum(e) + N{total.high, total.low + lows});
  }

  const GramLayout at_;
  const Index count_;
  const Entries rows_, gram_;
  const Entries varies_;  // a trace for each column that is not constant, as in `merge`
  const Entries drifts_;  // the sum of each column's weighted gaps
  const Entries gaps_;
};

void sum_rows(GramLayout at, double* rows, Index count, const double* decays, double* gram,
              double* scratch, PrefetchCursor next) {
  BlockSum(at, rows, count, gram, scratch).run(decays, next);
}

// 2^-x = 2^-k exp((k - x) log 2), where k is the nearest integer. The series has converged by then.
void halve(double* entries, Index count) {
  constexpr double log_2 = 0.6931471805599453, rounder = 0x1.8p52, vanishes = 1100;
  constexpr int terms = 13, bias = 1023, fraction_bits = 52;
  for (Index t = 0; t < count; ++t) {
    const Vec given = load(entries + t * W);
    const Vec x = either(given < splat(vanishes), given, splat(vanishes));
    const Vec shifted = x + rounder, rest = ((shifted - rounder) - x) * log_2;
    Vec total = splat(1);
    _Pragma("GCC unroll 16") for (int j = terms; j > 0; --j) {
      total = fma(total, rest * (1.0 / j), splat(1));
    }
    // Two factors reach the subnormal numbers, and zero.
    const Bits k = Bits(shifted) - Bits(splat(rounder)), half = k >> 1;
    const auto power = [](Bits down) INLINED { return Vec((bias - down) << fraction_bits); };
    store(entries + t * W, total * power(half) * power(k - half));
  }
}

}  // namespace rolling
}  // namespace
}  // namespace steepest
