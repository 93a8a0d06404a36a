// Passes that absorb categories as fixed effects. _backend/reference/effects.py has the formulas.
#pragma once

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
  // sums[codes] += values.
  void (*add)(const double* values, const std::int32_t* codes, Index rows, double* sums);
  // For these rows of the table C: means = (sums - C others) / totals, and out += C' means.
  void (*eliminate)(const Elimination&, Index begin, Index end, double* out);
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
// each level of each category in turn. So has `out`, and then one for the sizes.
void level_sums(Context&, const View& X, const View& Y, const double* weights, const double* shift,
                const std::vector<Levels>&, const double* effects, double* out);

// The table needs room for an entry per row of the data, which number fewer than 2^31.
// Each column's label is the first column that the table connects it with.
void crosstab(Context&, Index rows, const std::int32_t* row_codes, const std::int32_t* column_codes,
              const double* weights, const Crosstab& out, std::int32_t* labels);

// Writes C' means to `out`, unless that is null. The width is from 1 to tuning::effect_columns.
void eliminate(Context&, const Elimination&, Index width, double* out);

}  // namespace steepest
