#include "passes/sparse/sparse.hpp"

#include "passes/sparse/sparse_gram.hpp"
#include "passes/sparse/sparse_tiles.hpp"
#include "tiles/prefetcher.hpp"
#include "tiles/two_double.hpp"

namespace steepest {

void sparse_predict(Context& context, const SparseView& S, const double* w, Index targets,
                    double* out) {
  SparseCheck check(S);
  const Index rows = sparse_tile_rows(std::max<Index>(1, targets));
  Sweep sweep(context, S.rows, rows, sparse_entry_work * entries_per_row(S) * targets, 0);
  auto tiles = per_thread<SparseTiles>(sweep, *context.kernels, S, rows, &check);
  sweep.run([&](const Tile& tile) {
    const SparseTile entries = tiles[tile.thread_id].load(tile.begin, tile.rows);
    for (Index target = 0; target < targets; ++target) {
      add_row_products(entries, w + target * S.cols, out + tile.begin * targets + target, targets);
    }
  });
  check.throw_if_malformed();
}

void sparse_gradient(Context& context, const SparseView& S, const double* w, const double* weights,
                     double* residuals, double* out) {
  SparseCheck check(S);
  const Index per_row = entries_per_row(S), rows = sparse_tile_rows(2 * per_row);
  Sweep sweep(context, S.rows, rows, scattered_entry_work * per_row, S.cols);
  auto tiles = per_thread<SparseTiles>(sweep, *context.kernels, S, rows, &check);
  std::fill_n(out, S.cols, 0.0);
  const auto visit = [&](const Tile& tile) {
    const SparseTile entries = tiles[tile.thread_id].load(tile.begin, tile.rows);
    double *const r = residuals + tile.begin, *const sums = tile.sums;
    add_row_products(entries, w, r, 1);
    double weighted[max_sparse_tile_rows];
    for (Index i = 0; i < tile.rows; ++i) {
      weighted[i] = weights ? weights[tile.begin + i] * r[i] : r[i];
    }
    each_entry(entries, [&](Index i, Index j, double x) { sums[j] += x * weighted[i]; });
  };
  sweep.run(visit, [&](const double* sums) {
    for (Index j = 0; j < S.cols; ++j) out[j] += sums[j];
  });
  check.throw_if_malformed();
}

void sparse_products(Context& context, const SparseView& S, const View& X, const View& Y,
                     const double* shift, const double* weights, double* out) {
  SparseCheck check(S);
  const Kernels& kernels = *context.kernels;
  const Index width = X.cols + Y.cols + 1, stride = round_up(width, kernels.lanes);
  const Index rows = sparse_tile_rows(stride);
  const Index work = (sparse_entry_work + stride) * (entries_per_row(S) + 1);
  Sweep sweep(context, S.rows, rows, work, S.cols * stride);
  auto tiles = per_thread<SparseTiles>(sweep, kernels, S, rows, &check);
  auto dense = per_thread<DenseTiles>(sweep, kernels, std::vector{&X, &Y}, rows);
  auto scratch = per_thread<Buffer>(sweep, rows * stride);
  std::fill_n(out, S.cols * width, 0.0);
  sweep.run(
      [&](const Tile& tile) {
        const int id = tile.thread_id;
        kernels.of<SparseKernels>().products(
            tiles[id].load(tile.begin, tile.rows), dense[id].load(tile.begin, tile.rows), shift,
            weights ? weights + tile.begin : nullptr, stride, tile.sums, scratch[id].data());
      },
      [&](const double* sums) {
        for (Index j = 0; j < S.cols; ++j) {
          for (Index k = 0; k < width; ++k) out[j * width + k] += sums[j * stride + k];
        }
      });
  check.throw_if_malformed();
}

void sparse_moments(Context& context, const SparseView& S, const double* weights, bool skip_nan,
                    double* out) {
  enum { count, skipped, total, squares, low, high, fields };
  // Without a branch, since a new extreme is common in a column of few entries.
  const auto widen = [](double* to, double least, double most) {
    to[low] = std::min(to[low], least), to[high] = std::max(to[high], most);
  };
  const auto start = [&](double* sums) {
    for (double* to = sums; to < sums + S.cols * fields; to += fields) {
      std::fill_n(to, fields, 0.0);
      to[low] = INFINITY, to[high] = -INFINITY;
    }
  };
  SparseCheck check(S);
  const Index work = fields * scattered_entry_work * entries_per_row(S);
  Sweep sweep(context, S.rows, max_sparse_tile_rows, work, S.cols * fields);
  auto tiles = per_thread<SparseTiles>(sweep, *context.kernels, S, max_sparse_tile_rows, &check);
  start(out);
  const auto visit = [&](const Tile& tile) {
    double* const sums = tile.sums;
    if (tile.starts_block) start(sums);
    const auto add = [=](Index j, double x, double weight) __attribute__((always_inline)) {
      double* const to = sums + j * fields;
      if (std::isnan(x) && skip_nan) {
        to[skipped] += weight;
        return;
      }
      to[total] += weight * x;
      to[squares] += weight * x * x;
      if (weight == 0) return;
      widen(to, x, x);
      to[count] += 1;
    };
    const SparseTile entries = tiles[tile.thread_id].load(tile.begin, tile.rows);
    if (!weights) return each_entry(entries, [=](Index, Index j, double x) { add(j, x, 1); });
    const double* const w = weights + tile.begin;
    each_entry(entries, [=](Index i, Index j, double x) { add(j, x, w[i]); });
  };
  sweep.run(visit, [&](const double* from) {
    for (double* to = out; to < out + S.cols * fields; to += fields, from += fields) {
      widen(to, from[low], from[high]);
      for (const int k : {count, skipped, total, squares}) to[k] += from[k];
    }
  });
  for (double* to = out; to < out + S.cols * fields; to += fields) {
    if (to[low] > to[high]) to[low] = to[high] = 0;
  }
  check.throw_if_malformed();
}

void sparse_gram(Context& context, const SparseView& S, const double* weights, const Index* places,
                 Index stride, double* out) {
  SparseCheck check(S);
  const auto add = [=](Index i, Index j, double sum) {
    out[places[i] * stride + places[j]] += sum;
    if (i != j) out[places[j] * stride + places[i]] += sum;
  };
  const auto is_coded = [](const SparseBlock& block) { return !block.indptr; };
  if (std::all_of(S.blocks.begin(), S.blocks.end(), is_coded) &&
      count_table_cells(S) <= max_table_cells) {
    gram_by_tables(context, S, weights, check, add);
  } else {
    gram_by_chunks(context, S, weights, check, add);
  }
  check.throw_if_malformed();
}

void sparse_compensated_gradient(Context& context, const SparseView& S, const View& X,
                                 const View& y, const double* weights, const double* high,
                                 const double* low, double* out) {
  SparseCheck check(S);
  const Kernels& kernels = *context.kernels;
  const Index n = X.cols + S.cols, rows = sparse_tile_rows(X.cols + 1);
  const Index work = sparse_entry_work * (X.cols + scattered_entry_work * entries_per_row(S));
  Sweep sweep(context, S.rows, rows, work, 2 * (n + 2));
  auto tiles = per_thread<SparseTiles>(sweep, kernels, S, rows, &check);
  auto dense = per_thread<DenseTiles>(sweep, kernels, std::vector{&X, &y}, rows);
  auto scratch = per_thread<Buffer>(sweep, 4 * rows);
  const Prefetcher prefetcher(X.cols ? X : y, {Orientation::columns, rows});
  std::fill_n(out, 2 * (n + 2), 0.0);
  sweep.run(
      [&](const Tile& tile) {
        const int id = tile.thread_id;
        const ColumnTile z = dense[id].load(tile.begin, tile.rows);
        kernels.of<SparseKernels>().compensated_gradient(
            tiles[id].load(tile.begin, tile.rows), {z.columns, z.rows, X.cols}, n, high, low,
            doubles(z, X.cols), weights ? weights + tile.begin : nullptr, tile.sums,
            scratch[id].data(), prefetcher.after(tile.begin));
      },
      [&](const double* sums) {
        for (Index j = 0; j < 2 * (n + 2); j += 2) {
          accumulate(out + j, out + j + 1, {sums[j], sums[j + 1]});
        }
      });
  check.throw_if_malformed();
}

}  // namespace steepest
