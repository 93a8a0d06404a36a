// Sums of the scores e z, for robust covariances.
#pragma once

#include "passes/leverage/leverage_kernel.hpp"
#include "passes/scores/scores.hpp"
#include "tiles/simd.hpp"

namespace steepest {
namespace {

// A block of dot products takes 16 of AVX-512's 32 registers, and 12 of 16 elsewhere.
constexpr int product_rows = W == 8 ? 4 : 3, product_cols = 4;
// A sum is fetched so many rows ahead.
constexpr int sums_ahead = 16;

double weigh_rows(Strips z, const double* roots, double* leverages) {
  Vec total{};
  for (Index i = 0; i < z.rows; i += strip_rows) {
    Vec root[strip_vectors], squares[strip_vectors] = {};
    UNROLL for (int v = 0; v < strip_vectors; ++v) root[v] = load(roots + i + v * W);
    double* at = strip_at(z, i);
    for (Index j = 0; j < z.cols; ++j, at += strip_rows) {
      UNROLL for (int v = 0; v < strip_vectors; ++v) {
        const Vec value = where_weighted(load(at + v * W) * root[v], root[v]);
        store(at + v * W, value);
        squares[v] = fma(value, value, squares[v]);
      }
    }
    UNROLL for (int v = 0; v < strip_vectors; ++v) {
      store(leverages + i + v * W, squares[v]);
      total += squares[v];
    }
  }
  return sum(total);
}

void scaled_residuals(Strips y, Strips fitted, double unit, const double* roots) {
  for (Index i = 0; i < y.rows; i += strip_rows) {
    double *const target = strip_at(y, i), *const residual = strip_at(fitted, i);
    UNROLL for (int v = 0; v < strip_rows; v += W) {
      const Vec root = load(roots + i + v), observed = load(target + v);
      store(residual + v, where_weighted((observed - load(residual + v)) * root / unit, root));
      store(target + v, where_weighted(observed * root / unit, root));
    }
  }
}

void scale_rows(Strips z, Strips factors, Strips out) {
  for (Index i = 0; i < z.rows; i += strip_rows) {
    Vec factor[strip_vectors];
    UNROLL for (int v = 0; v < strip_vectors; ++v) factor[v] = load(strip_at(factors, i) + v * W);
    const double* const from = strip_at(z, i);
    double* const to = strip_at(out, i);
    for (Index at = 0; at < z.cols * strip_rows; at += strip_rows) {
      UNROLL for (int v = 0; v < strip_vectors; ++v) {
        store(to + at + v * W, load(from + at + v * W) * factor[v]);
      }
    }
  }
}

void scale_to_rows(Strips z, Strips factors, double* out, Index step) {
  for (Index i = 0; i < z.rows; i += W) {
    const Vec factor = load(strip_at(factors, i) + i % strip_rows);
    const double* const from = strip_at(z, i) + i % strip_rows;
    each_vector(z.cols, [&](Index j, auto count) INLINED {
      Vec square[W];
      UNROLL for (int c = 0; c < W; ++c) {
        square[c] = load(from + min_index(j + c, z.cols - 1) * strip_rows) * factor;
      }
      transpose(square);
      UNROLL for (int r = 0; r < W; ++r) {
        if (i + r < z.rows) store(out + (i + r) * step + j, square[r], count);
      }
    });
  }
}

// The products of a's columns from `row` on with b's from `col` on.
template <int Rows = product_rows, int Cols = product_cols>
void add_product_block(const Strips& a, const Strips& b, Index row, Index col, double* out) {
  if constexpr (Rows > 1) {
    if (a.cols - row < Rows) return add_product_block<Rows - 1, Cols>(a, b, row, col, out);
  }
  if constexpr (Cols > 1) {
    if (b.cols - col < Cols) return add_product_block<Rows, Cols - 1>(a, b, row, col, out);
  }
  Vec sums[Rows * Cols];
  UNROLL for (int s = 0; s < Rows * Cols; ++s) sums[s] = Vec{};
  const double *left = strip_at(a, 0, row), *right = strip_at(b, 0, col);
  for (Index i = 0; i < a.rows; i += strip_rows, left += a.step, right += b.step) {
    UNROLL for (int v = 0; v < strip_rows; v += W) {
      Vec x[Rows];
      UNROLL for (int r = 0; r < Rows; ++r) x[r] = load(left + r * strip_rows + v);
      UNROLL for (int c = 0; c < Cols; ++c) {
        const Vec y = load(right + c * strip_rows + v);
        UNROLL for (int r = 0; r < Rows; ++r) sums[r * Cols + c] = fma(x[r], y, sums[r * Cols + c]);
      }
    }
  }
  UNROLL for (int s = 0; s < Rows * Cols; ++s) {
    out[(row + s / Cols) * b.cols + col + s % Cols] += sum(sums[s]);
  }
}

void add_strip_products(Strips a, Strips b, bool lower, double* out) {
  for (Index row = 0; row < a.cols; row += product_rows) {
    const Index end = lower ? min_index(b.cols, row + product_rows) : b.cols;
    for (Index col = 0; col < end; col += product_cols) add_product_block(a, b, row, col, out);
  }
}

void add_mapped_entries(RowEntries entries, const double* table, const double* origin, Index stride,
                        Strips out) {
  for (Index i = 0; i < out.rows; i += W) {
    double* const to = strip_at(out, i) + i % strip_rows;
    for (Index j = 0; j < out.cols; j += W) {
      Vec square[W];
      UNROLL for (int r = 0; r < W; ++r) {
        square[r] = load(origin + j);
        for (Index at = entries.starts[i + r]; at < entries.starts[i + r + 1]; ++at) {
          const Vec mapped = load(table + entries.columns[at] * stride + j);
          square[r] = fma(splat(entries.values[at]), mapped, square[r]);
        }
      }
      transpose(square);
      UNROLL for (int c = 0; c < W; ++c) {
        double* const column = to + (j + c) * strip_rows;
        if (j + c < out.cols) store(column, load(column) + square[c]);
      }
    }
  }
}

void add_terms_by_column(RowEntries entries, Strips terms, Strips factors, Index stride,
                         double* sums) {
  for (Index i = 0; i < terms.rows; i += W) {
    const Vec factor = load(strip_at(factors, i) + i % strip_rows);
    const double* const from = strip_at(terms, i) + i % strip_rows;
    for (Index j = 0; j < terms.cols; j += W) {
      Vec square[W];
      UNROLL for (int c = 0; c < W; ++c) {
        square[c] = load(from + min_index(j + c, terms.cols - 1) * strip_rows) * factor;
      }
      transpose(square);
      UNROLL for (int r = 0; r < W; ++r) {
        const Index end = entries.starts[i + r + 1];
        for (Index at = entries.starts[i + r]; at < end; ++at) {
          double* const to = sums + entries.columns[at] * stride + j;
          store(to, fma(splat(entries.values[at]), square[r], load(to)));
        }
      }
    }
  }
}

void add_rows_by_code(const double* rows, Index count, Index width, const int* codes, Index first,
                      Index end, double* out) {
  for (Index begin = 0; begin < count; begin += tuning::sifted_rows) {
    Index kept[tuning::sifted_rows], found = 0;
    for (Index i = begin; i < min_index(count, begin + tuning::sifted_rows); ++i) {
      kept[found] = i;
      found += (codes[i] >= first) & (codes[i] < end);  // a branch here could not be predicted
    }
    const auto sums_of = [&](Index at) INLINED { return out + (codes[kept[at]] - first) * width; };
    for (Index at = 0; at < found; ++at) {
      const double* const next = sums_of(min_index(at + sums_ahead, found - 1));
      __builtin_prefetch(next, 1);
      __builtin_prefetch(next + width - 1, 1);
      const double* const from = rows + kept[at] * width;
      double* const to = sums_of(at);
      // No masked store, which the next row of the same cluster would have to wait for.
      Index j = 0;
      for (; j + W <= width; j += W) store(to + j, load(to + j) + load(from + j));
      UNROLL for (int tail = 0; tail < W - 1; ++tail) {
        if (j + tail < width) to[j + tail] += from[j + tail];
      }
    }
  }
}

void move_sums(const double* entering, double* leaving, Index rows, Index width, double* total) {
  for (Index i = 0; i < rows; ++i, entering += width, leaving += width) {
    // No masked store, which the next row would have to wait for.
    Index j = 0;
    for (; j + W <= width; j += W) {
      const Vec sums = load(total + j) + (load(entering + j) - load(leaving + j));
      store(total + j, sums);
      store(leaving + j, sums);
    }
    for (; j < width; ++j) leaving[j] = total[j] += entering[j] - leaving[j];
  }
}

constexpr ScoresKernels scores_kernels{
    .weigh = weigh_rows,
    .residuals = scaled_residuals,
    .scale = scale_rows,
    .scale_to_rows = scale_to_rows,
    .add_products = add_strip_products,
    .add_mapped = add_mapped_entries,
    .add_by_column = add_terms_by_column,
    .add_by_code = add_rows_by_code,
    .moving_sums = move_sums,
};

}  // namespace

constexpr ScoresKernels ScoresKernels::STEEPEST_ISA = scores_kernels;

}  // namespace steepest
