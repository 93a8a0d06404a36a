// Passes over categorical and sparse blocks. _backend/reference/sparse.py gives the formulas.
// Each throws std::invalid_argument if a block's rows or columns are out of range.
#pragma once

#include "tiles/view.hpp"

namespace steepest {

// A category's codes if there is no `indptr`, and otherwise canonical CSR.
struct SparseBlock {
  Index first, cols;  // its columns among those of all the blocks
  const void *indptr, *indices, *data;
  Index stored;  // the length of `indices`
  bool long_indptr, long_indices, is_float32;

  __attribute__((always_inline)) Index start(Index row) const {
    return long_indptr ? static_cast<const std::int64_t*>(indptr)[row]
                       : static_cast<const std::int32_t*>(indptr)[row];
  }
};

// A run of rows of some blocks.
struct SparseTile {
  const SparseBlock* blocks;
  const double* const* values;  // per block, what multiplies these rows' dummies, or null
  Index count, begin, rows;
  bool* malformed;  // set on meeting a column that is out of range
};

struct SparseKernels {
  // sums[j] += x * weight * [z - shift, 1] for each entry x of column j, in rows `stride` apart.
  // The stride is a whole number of vectors. `work` holds that many numbers per row of the tile.
  void (*products)(const SparseTile&, ColumnTile z, const double* shift, const double* weights,
                   Index stride, double* sums, double* work);
  // sums[j] += x * roots[i] * row i of z for each entry x of column j, in rows of whole vectors.
  // Null roots are ones.
  void (*packed_products)(const SparseTile&, Panels z, const double* roots, double* sums);
  // Adds the sums of weight * r * [x S 1], and of weight * r^2, as (high, low) pairs, where
  // r = [x S 1] (high + low) - y has n + 1 terms. `work` holds four numbers per row.
  void (*compensated_gradient)(const SparseTile&, ColumnTile x, Index n, const double* high,
                               const double* low, const double* y, const double* weights,
                               double* sums, double* work, PrefetchCursor);

  static const SparseKernels baseline, avx2, avx512;
};

namespace {

__attribute__((always_inline)) inline void report_malformed(const SparseTile& tile) {
  __atomic_store_n(tile.malformed, true, __ATOMIC_RELAXED);
}

// A dummy's value, as a type, so that nothing need multiply by it.
struct One {
  constexpr operator double() const { return 1; }
};

constexpr Index codes_in_line = tuning::cache_line_bytes / sizeof(std::int32_t);

// Calls visit(row in the tile, column among all, value) for each entry of one block, row by row,
// and finish(row) after each row's entries.
template <class Visit, class Finish>
__attribute__((always_inline)) inline void each_row(const SparseTile& tile, Index b, Visit visit,
                                                    Finish finish) {
  const SparseBlock block = tile.blocks[b];
  const Index begin = tile.begin, rows = tile.rows;
  const auto checked = [&](Index i, Index j, auto x) __attribute__((always_inline)) {
    if (__builtin_expect(std::uint64_t(j) < std::uint64_t(block.cols), 1)) {
      visit(i, block.first + j, x);
    } else {
      report_malformed(tile);
    }
  };
  if (!block.indptr) {
    const std::int32_t* const codes = static_cast<const std::int32_t*>(block.indices) + begin;
    const double* const values = tile.values[b];
    for (Index i = 0; i < rows; i += codes_in_line)
      __builtin_prefetch(codes + i + tuning::sparse_prefetch_entries);
    if (!values) {
#pragma GCC unroll 2
      for (Index i = 0; i < rows; ++i) {
        if (codes[i] >= 0) checked(i, codes[i], One{});
        finish(i);
      }
      return;
    }
    for (Index i = 0; i < rows; ++i) {
      const double x = values[i];
      if (codes[i] >= 0) {
        checked(i, codes[i], x);
      } else if (!__builtin_isfinite(x)) {
        checked(i, 0, x);
      }
      finish(i);
    }
    return;
  }
  const auto walk = [&](const auto* indices, const auto* data) __attribute__((always_inline)) {
    for (Index i = 0, k = block.start(begin); i < rows; ++i) {
      const Index end = block.start(begin + i + 1);
      for (; k + 4 <= end; k += 4) {
        __builtin_prefetch(indices + k + tuning::sparse_prefetch_entries);
        __builtin_prefetch(data + k + tuning::sparse_prefetch_entries);
#pragma GCC unroll 4
        for (Index u = 0; u < 4; ++u) checked(i, indices[k + u], data[k + u]);
      }
      for (; k < end; ++k) checked(i, indices[k], data[k]);
      finish(i);
    }
  };
  const auto with_data = [&](const auto* indices) __attribute__((always_inline)) {
    if (block.is_float32) return walk(indices, static_cast<const float*>(block.data));
    walk(indices, static_cast<const double*>(block.data));
  };
  if (block.long_indices) return with_data(static_cast<const std::int64_t*>(block.indices));
  with_data(static_cast<const std::int32_t*>(block.indices));
}

template <class Visit>
__attribute__((always_inline)) inline void each_entry(const SparseTile& tile, Index b,
                                                      Visit visit) {
  each_row(tile, b, visit, [](Index) {});
}

// The same for every block in turn.
template <class Visit>
__attribute__((always_inline)) inline void each_entry(const SparseTile& tile, Visit visit) {
  for (Index b = 0; b < tile.count; ++b) each_entry(tile, b, visit);
}

}  // namespace

// Blocks side by side.
struct SparseView {
  Index rows = 0, cols = 0;
  std::vector<SparseBlock> blocks;
  std::vector<View> values;  // per block, the one column that multiplies its dummies, or none
};

// out += S w', where w is targets x cols and out is rows x targets.
void sparse_predict(Context&, const SparseView& S, const double* w, Index targets, double* out);

// residuals += S w, and then out = S' diag(weights) residuals, in one read of S.
void sparse_gradient(Context&, const SparseView& S, const double* w, const double* weights,
                     double* residuals, double* out);

// out is cols x (X.cols + Y.cols + 1). X may have no columns.
void sparse_products(Context&, const SparseView& S, const View& X, const View& Y,
                     const double* shift, const double* weights, double* out);

// out is cols x 6.
void sparse_moments(Context&, const SparseView& S, const double* weights, bool skip_nan,
                    double* out);

// Adds the product of columns i and j to out[places[i] * stride + places[j]].
void sparse_gram(Context&, const SparseView& S, const double* weights, const Index* places,
                 Index stride, double* out);

// out is (X.cols + S.cols + 2) x 2. X may have no columns.
void sparse_compensated_gradient(Context&, const SparseView& S, const View& X, const View& y,
                                 const double* weights, const double* high, const double* low,
                                 double* out);

}  // namespace steepest
