// Passes that absorb categories as fixed effects. _backend/reference/effects.py has the formulas.
#pragma once

#include "passes/scores/scores.hpp"
#include "tiles/view.hpp"

namespace steepest {

// The weight that each pair of levels of two categories shares, in compressed sparse rows.
struct Crosstab {
  Index rows, cols;
  std::int32_t *starts, *columns;
  double* weights;
};

// Each array holds `width` numbers for a row of the table, or for a column.
struct Elimination {
  Crosstab table;
  const double* totals;  // one per row
  const double* sums;    // per row; null: zeros
  const double* others;  // per column; null: zeros
  double* means;         // per row; null: not wanted
};

// Kernels for rows of one width. Tables hold `width` numbers for each level.
struct LevelKernels {
  // out = columns - shift, by rows.
  void (*shifted_rows)(const double* const* columns, const double* shift, Index rows, double* out);
  // values -= effects[codes].
  void (*subtract)(const double* effects, const std::int32_t* codes, Index rows, double* values);
  // values *= weights, unless those are null, and sizes += the sums of |values|.
  void (*weigh)(const double* weights, Index rows, double* values, double* sizes);
  AddByCode add;
  // For these rows of the table C: means = (sums - C others) / totals, and out += C' means.
  void (*eliminate)(const Elimination&, Index begin, Index end, double* out);
  // The same for sorted rows, except that out += C' means + B others.
  void (*eliminate_sorted)(const Elimination&, Index ways, Index begin, Index end, double* out);
};

struct EffectsKernels {
  LevelKernels by_width[tuning::effect_columns];  // from a width of 1

  static const EffectsKernels baseline, avx2, avx512;
};

struct Levels {
  const std::int32_t* codes;
  Index count;
};

// [X Y] has from 1 to tuning::effect_columns columns. `effects`, which may be null, has a row for
// each level of each category in turn. So has `out`, which is added to, and then one for the sizes.
void level_sums(Context&, const View& X, const View& Y, const double* weights, const double* shift,
                const std::vector<Levels>&, const double* effects, double* out);

// The table has a column for each level of each of the others in turn. It needs room for an entry
// per row of the data and other category, which number fewer than 2^31.
void crosstab(Context&, Index rows, const std::int32_t* row_codes,
              const std::vector<Levels>& others, const double* weights, const Crosstab& out);

// The rows of positive weight, by their levels. `starts` counts rows, and each has a column for
// each of the others, and one weight unless `weights` is null.
void sort_rows(Context&, Index rows, const std::int32_t* row_codes,
               const std::vector<Levels>& others, const double* weights, const Crosstab& out);

// Writes C' means to `out`, unless that is null. The width is from 1 to tuning::effect_columns.
void eliminate(Context&, const Elimination&, Index width, double* out);

// The same for sorted rows of so many columns each, but it writes C' means + B others.
void eliminate_sorted(Context&, const Elimination&, Index ways, Index width, double* out);

// Compressed sparse rows whose size is not known beforehand.
struct GrowingRows {
  std::vector<std::int32_t> starts{0}, columns;
  std::vector<double> values;

  void add(std::int32_t column, double value) {
    columns.push_back(column);
    values.push_back(value);
  }
  void end_row() { starts.push_back(std::int32_t(columns.size())); }
};

// False if it gives up. `ranks` has an entry for each level of the others.
bool null_basis(Context&, Index rows, const std::vector<Levels>& categories, const double* weights,
                const std::int32_t* ranks, double most_work, GrowingRows& out);

// False if there are more than so many entries.
bool shared_weights(Context&, const Crosstab&, const double* totals, Index most_entries,
                    GrowingRows& out);

// `order` and `pivots` have an entry for each row of S, which must be symmetric.
// False if it stops early.
bool partial_factor(Context&, const Crosstab& S, const double* floors, double most_work,
                    GrowingRows& out, std::int32_t* order, double* pivots);

// In place, for x of `width` columns.
void solve_factored(const Crosstab& factor, const std::int32_t* order, const double* pivots,
                    Index width, double* x);

}  // namespace steepest
