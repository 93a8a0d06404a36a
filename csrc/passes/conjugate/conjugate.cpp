// A step is three sweeps: one over the rows, and two over the columns. All are bound by memory or
// by indexed access, so there is no kernel for each instruction set.
#include "passes/conjugate/conjugate.hpp"

#include <bit>
#include <cmath>

#include "passes/quadratic/threaded_product.hpp"
#include "passes/sparse/sparse_tiles.hpp"

namespace steepest {
namespace {

constexpr Index tile_columns = 1 << 10;
constexpr Index column_work = 16;  // of reading and writing an entry of several vectors

// Each run of rows has a sum for every column, and the next sweep adds those up, on all threads.
// A few runs repay that if each has some entries for a column. More must also take little memory.
Index count_runs(const SparseView& S) {
  constexpr Index few = 4, entries_per_sum = 4, entries_per_further_sum = 16,
                  least_entries = 1 << 14;
  const Index entries = count_entries(S, 0, S.rows), per_column = entries / S.cols;
  const Index runs =
      std::max(std::min(per_column / entries_per_sum, few), per_column / entries_per_further_sum);
  const Index most = std::min({runs, entries / least_entries, Index(tuning::planned_threads)});
  return Index(std::bit_floor(std::uint64_t(std::max<Index>(most, 1))));
}

// The first row of each run, and the end of the last. The runs have about as many entries each.
std::vector<Index> run_bounds(const SparseView& S, Index runs) {
  std::vector<Index> bounds(runs + 1, S.rows);
  const Index entries = count_entries(S, 0, S.rows);
  for (Index run = 0, row = 0; run < runs; ++run) {
    while (count_entries(S, 0, row) < entries * run / runs) ++row;
    bounds[run] = row;
  }
  return bounds;
}

// Sums term(j) in several chains, since each addition would otherwise wait for the one before.
template <class Term>
double sum_over(Index begin, Index end, Term term) {
  constexpr Index chains = 8;
  double sums[chains] = {}, total = 0;
  for (; begin + chains <= end; begin += chains) {
    for (Index k = 0; k < chains; ++k) sums[k] += term(begin + k);
  }
  for (; begin < end; ++begin) total += term(begin);
  for (const double sum : sums) total += sum;
  return total;
}

// A sweep over the columns, in which visit(begin, end, sums) adds to a few sums.
class ColumnSweep {
 public:
  ColumnSweep(Context& context, Index cols, Index sums)
      : sweep_(context, cols, tile_columns, column_work, sums), totals_(sums) {}

  template <class Visit>
  const double* operator()(Visit visit) {
    std::fill(totals_.begin(), totals_.end(), 0.0);
    sweep_.run([&](const Tile& tile) { visit(tile.begin, tile.begin + tile.rows, tile.sums); },
               [&](const double* sums) {
                 for (std::size_t k = 0; k < totals_.size(); ++k) totals_[k] += sums[k];
               });
    return totals_.data();
  }

 private:
  Sweep sweep_;
  std::vector<double> totals_;
};

}  // namespace

Index conjugate_steps(Context& context, const SparseView& S, const NormalEquations& system,
                      double* x, double* r, double goal, double flat, Index most, double* log) {
  const Index n = S.cols, nullity = system.nullity;
  const double *const centre = system.centre, *const ridge = system.ridge;
  const double *const P = system.preconditioner, *const gauge = system.gauge;
  SparseCheck check(S);
  const Index per_row = entries_per_row(S), rows = sparse_tile_rows(2 * per_row);
  const Index runs = count_runs(S), stride = round_up(n + 2, line_doubles);
  const std::vector<Index> bounds = run_bounds(S, runs);
  Sweep over_rows(context, runs, 1, scattered_entry_work * per_row * ceil_div(S.rows, runs), 0);
  auto tiles = per_thread<SparseTiles>(over_rows, *context.kernels, S, rows, &check);
  ColumnSweep turning(context, n, 2 + nullity), moving(context, n, 2);
  // For each run: S'W u, where u = (S - 1 centre') d, and then the sums of W u and of W u^2.
  const Buffer direction = Buffer::padded(nullptr, n), products(runs * stride);
  double *const d = direction.data(), *const by_run = products.data();

  const Index gram_size = system.gram ? n : 0;
  ThreadedProduct with_gram{*context.kernels, system.gram, gram_size,
                            Sweep(context, gram_size, line_doubles, gram_size, gram_size)};

  std::fill_n(x, n, 0.0);
  double energy = 0, carried = 0, extent = 0;  // the extent is d' P^-1 d
  for (Index j = 0; j < n; ++j) energy += P[j] * r[j] * r[j];

  for (Index step = 0; step < most; ++step) {
    if (!(energy > 0)) return step;
    extent = energy + carried * carried * extent;
    const double* const turned = turning([=](Index begin, Index end, double* sums) {
      for (Index j = begin; j < end; ++j) d[j] = P[j] * r[j] + carried * d[j];
      sums[0] += sum_over(begin, end, [=](Index j) { return centre[j] * d[j]; });
      sums[1] += sum_over(begin, end, [=](Index j) { return ridge[j] * d[j] * d[j]; });
      for (Index k = 0; k < nullity; ++k) {
        const double* const vector = system.null + k * n;
        sums[2 + k] += sum_over(begin, end, [=](Index j) { return vector[j] * d[j]; });
      }
    });
    const double at_centre = turned[0], *const along_null = turned + 2;

    over_rows.run([&](const Tile& run) {
      double u[max_sparse_tile_rows], total = 0, squares = 0;
      double* const sums = by_run + run.begin * stride;
      std::fill_n(sums, n, 0.0);
      // Other cores wrote most of d. Fetching it in order is far quicker than entry by entry.
      for (Index j = 0; j < n; j += line_doubles) __builtin_prefetch(d + j);
      for (Index begin = bounds[run.begin], end = bounds[run.begin + 1]; begin < end;
           begin += rows) {
        const SparseTile tile = tiles[run.thread_id].load(begin, std::min(rows, end - begin));
        std::fill_n(u, tile.rows, -at_centre);
        add_row_products(tile, d, u, 1);
        for (Index i = 0; i < tile.rows; ++i) {
          const double weighted = system.weights ? system.weights[begin + i] * u[i] : u[i];
          total += weighted;
          squares += weighted * u[i];
          u[i] = weighted;
        }
        each_entry(tile, [&](Index i, Index j, double value) { sums[j] += value * u[i]; });
      }
      sums[n] = total, sums[n + 1] = squares;
    });
    check.throw_if_malformed();

    double total = 0, curvature = turned[1];
    if (system.gram) {
      ThreadedProduct::multiply(&with_gram, d, by_run);
      curvature += sum_over(0, n, [=](Index j) { return d[j] * by_run[j]; });
    }
    for (Index run = 0; run < runs; ++run) {
      total += by_run[run * stride + n];
      curvature += by_run[run * stride + n + 1];
    }
    for (Index k = 0; k < nullity; ++k) curvature -= along_null[k] * along_null[k];
    if (!(curvature > flat * extent)) return step;

    const double length = energy / curvature;
    const double* const moved = moving([=](Index begin, Index end, double* sums) {
      double product[tile_columns];  // of H and d
      for (Index j = begin; j < end; ++j) product[j - begin] = ridge[j] * d[j] - centre[j] * total;
      for (Index run = 0; run < runs; ++run) {
        for (Index j = begin; j < end; ++j) product[j - begin] += by_run[run * stride + j];
      }
      for (Index k = 0; k < nullity; ++k) {
        const double along = along_null[k], *const vector = system.null + k * n;
        for (Index j = begin; j < end; ++j) product[j - begin] -= along * vector[j];
      }
      for (Index j = begin; j < end; ++j) x[j] += length * d[j];
      for (Index j = begin; j < end; ++j) r[j] -= length * product[j - begin];
      sums[0] += sum_over(begin, end, [=](Index j) { return P[j] * r[j] * r[j]; });
      sums[1] += sum_over(begin, end, [=](Index j) { return gauge[j] * r[j] * r[j]; });
    });
    const double left = std::sqrt(moved[1]);
    log[3 * step] = length, log[3 * step + 1] = energy, log[3 * step + 2] = left;
    if (left <= goal) return step + 1;
    carried = moved[0] / energy;
    energy = moved[0];
  }
  return most;
}

}  // namespace steepest
