// Passes that absorb categories as fixed effects.
// The width is a constant, so that the compiler keeps a row in vector registers.
#pragma once

#include "passes/effects/effects.hpp"
#include "tiles/simd.hpp"

namespace steepest {
namespace {

// One row, as pairs: they fit every instruction set, and waste little on any width.
template <int Width>
struct LevelRow {
  using Pair = double __attribute__((vector_size(16)));
  static constexpr int pairs = (Width + 1) / 2;
  Pair pair[pairs];

  template <class Number>
  static LevelRow of(Number number) {
    LevelRow row;
    for (int j = 0; j < pairs; ++j)
      row.pair[j] = Pair{number(2 * j), 2 * j + 1 < Width ? number(2 * j + 1) : 0};
    return row;
  }
  static LevelRow load(const double* from) {
    return of([from](int j) { return from[j]; });
  }
  void store(double* to) const {
    for (int j = 0; j < Width / 2; ++j) __builtin_memcpy(to + 2 * j, pair + j, sizeof(Pair));
    if (Width % 2) to[Width - 1] = pair[pairs - 1][0];
  }
  LevelRow plus(double factor, const LevelRow& other) const {
    LevelRow row;
    for (int j = 0; j < pairs; ++j) row.pair[j] = pair[j] + factor * other.pair[j];
    return row;
  }
};

template <int Width>
struct LevelRows {
  using Row = LevelRow<Width>;

  // A level's place is anywhere in its table, and may straddle two cache lines.
  static void fetch(const double* table, const std::int32_t* codes, Index i, Index rows) {
    if (i + tuning::level_prefetch_rows >= rows) return;
    const double* const place = table + Index{codes[i + tuning::level_prefetch_rows]} * Width;
    __builtin_prefetch(place);
    __builtin_prefetch(place + Width - 1);
  }

  static void shifted_rows(const double* const* columns, const double* shift, Index rows,
                           double* out) {
    const Row shifts = Row::load(shift);
    const double* x[Width];
    for (int j = 0; j < Width; ++j) x[j] = columns[j];
    for (Index i = 0; i < rows; ++i) {
      Row::of([&](int j) { return x[j][i]; }).plus(-1, shifts).store(out + i * Width);
    }
  }

  static void subtract(const double* effects, const std::int32_t* codes, Index rows,
                       double* values) {
    for (Index i = 0; i < rows; ++i, values += Width) {
      fetch(effects, codes, i, rows);
      Row::load(values).plus(-1, Row::load(effects + Index{codes[i]} * Width)).store(values);
    }
  }

  static void weigh(const double* weights, Index rows, double* values, double* sizes) {
    for (Index i = 0; weights && i < rows; ++i) {
      Row{}.plus(weights[i], Row::load(values + i * Width)).store(values + i * Width);
    }
    Row size{};
    for (Index i = 0; i < rows; ++i, values += Width) {
      size = size.plus(1, Row::of([values](int j) { return __builtin_fabs(values[j]); }));
    }
    Row::load(sizes).plus(1, size).store(sizes);
  }

  static void add_all(const double* values, Index rows, const int* codes, double* sums) {
    for (Index i = 0; i < rows; ++i, values += Width) {
      fetch(sums, codes, i, rows);
      double* const sum = sums + Index{codes[i]} * Width;
      Row::load(sum).plus(1, Row::load(values)).store(sum);
    }
  }

  // No code is negative.
  static void add(const double* values, Index rows, Index, const int* codes, Index first, Index end,
                  double* sums) {
    if (end == every_code) return add_all(values, rows, codes, sums);
    constexpr Index ahead = tuning::level_prefetch_rows;
    for (Index begin = 0; begin < rows; begin += tuning::sifted_rows) {
      Index kept[tuning::sifted_rows], found = 0;
      for (Index i = begin; i < min_index(rows, begin + tuning::sifted_rows); ++i) {
        kept[found] = i;
        found += std::uint64_t(codes[i] - first) < std::uint64_t(end - first);
      }
      const auto place = [&](Index at) { return sums + (codes[kept[at]] - first) * Width; };
      for (Index at = 0; at < found; ++at) {
        const double* const next = place(min_index(at + ahead, found - 1));
        __builtin_prefetch(next, 1);
        __builtin_prefetch(next + Width - 1, 1);
        Row::load(place(at)).plus(1, Row::load(values + kept[at] * Width)).store(place(at));
      }
    }
  }

  static void eliminate(const Elimination& elimination, Index begin, Index end, double* out) {
    const auto [table, totals, sums, others, means] = elimination;
    for (Index i = begin; i < end; ++i) {
      const Index first = table.starts[i], last = table.starts[i + 1];
      Row mean = sums ? Row::load(sums + i * Width) : Row{};
      for (Index k = first; others && k < last; ++k) {
        mean = mean.plus(-table.weights[k], Row::load(others + Index{table.columns[k]} * Width));
      }
      for (auto& pair : mean.pair) pair /= totals[i];
      if (means) mean.store(means + i * Width);
      for (Index k = first; out && k < last; ++k) {
        double* const sum = out + Index{table.columns[k]} * Width;
        Row::load(sum).plus(table.weights[k], mean).store(sum);
      }
    }
  }

  // `Ways` is a constant for the usual numbers of categories, and 0 for the others.
  template <int Ways>
  static void eliminate_rows(const Elimination& elimination, Index any_ways, Index begin, Index end,
                             double* out) {
    const Crosstab table = elimination.table;
    const double *const sums = elimination.sums, *const others = elimination.others;
    const Index ways = Ways ? Ways : any_ways;
    const auto weight = [=](Index r) { return table.weights ? table.weights[r] : 1; };
    const auto place = [=](Index r, Index k) { return Index{table.columns[r * ways + k]} * Width; };
    const auto effects = [=](Index r) {
      Row sum = Row::load(others + place(r, 0));
      for (Index k = 1; k < ways; ++k) sum = sum.plus(1, Row::load(others + place(r, k)));
      return sum;
    };
    constexpr Index most_kept = 256;  // the effects of a level's last rows are summed only once
    Row kept[most_kept];
    for (Index i = begin; i < end; ++i) {
      const Index first = table.starts[i], last = table.starts[i + 1];
      Row mean = sums ? Row::load(sums + i * Width) : Row{};
      for (Index r = first; others && r < last; ++r) {
        mean = mean.plus(-weight(r), kept[r & (most_kept - 1)] = effects(r));
      }
      for (auto& pair : mean.pair) pair /= elimination.totals[i];
      if (elimination.means) mean.store(elimination.means + i * Width);
      for (Index r = first; out && r < last; ++r) {
        Row fitted = mean;
        if (others)
          fitted = mean.plus(1, last - r <= most_kept ? kept[r & (most_kept - 1)] : effects(r));
        fitted = Row{}.plus(weight(r), fitted);
        for (Index k = 0; k < ways; ++k) {
          double* const sum = out + place(r, k);
          Row::load(sum).plus(1, fitted).store(sum);
        }
      }
    }
  }

  static void eliminate_sorted(const Elimination& elimination, Index ways, Index begin, Index end,
                               double* out) {
    const auto run = ways == 2   ? eliminate_rows<2>
                     : ways == 3 ? eliminate_rows<3>
                                 : eliminate_rows<0>;
    run(elimination, ways, begin, end, out);
  }

  static constexpr LevelKernels kernels{shifted_rows, subtract,  weigh,
                                        add,          eliminate, eliminate_sorted};
};

static_assert(tuning::effect_columns == 8);
constexpr EffectsKernels effects_kernels{
    {LevelRows<1>::kernels, LevelRows<2>::kernels, LevelRows<3>::kernels, LevelRows<4>::kernels,
     LevelRows<5>::kernels, LevelRows<6>::kernels, LevelRows<7>::kernels, LevelRows<8>::kernels}};

}  // namespace

constexpr EffectsKernels EffectsKernels::STEEPEST_ISA = effects_kernels;

}  // namespace steepest
