#include "passes/scores/scores.hpp"

#include <cmath>

#include "passes/leverage/whitening.hpp"
#include "passes/scores/cluster_sums.hpp"
#include "passes/scores/packed_rows.hpp"
#include "tiles/prefetcher.hpp"

namespace steepest {
namespace {

// Each product of two columns ends in a sum across a vector, which a shorter tile does not repay.
constexpr Index meat_tile_rows = 256;
// A block's table of so many sums stays in the level 2 cache.
constexpr TableLimits cluster_tables{1 << 16, 1};

// The sizes of the pass, and where each sum starts among a block's.
struct Layout {
  Layout(Index n, Index k, Index q, bool with_meat, Index columns, Index lanes)
      : n(n), k(k), q(q), columns(columns), terms(plain_terms + with_meat * q) {
    stride = round_up(terms, lanes);
    by_column = round_up(meat + with_meat * k * q * q, lanes);
    end = by_column + k * columns * stride;
  }
  // Each column of the blocks has sums of the weight, the residual and the target, and then the
  // meat's.
  static constexpr Index plain_terms = 3;
  Index n, k, q, columns, terms, stride;
  Index leverage = 0, lone_rows = 1, centred = 2, squares = centred + n + k;
  Index gradient = squares + k, g = gradient + k * q, meat = g + k * q, by_column, end;
};

struct Workspace {
  Workspace(const Kernels& kernels, Index rows, const Layout& at)
      : z(kernels, rows, at.q),
        scores(kernels, rows, at.q),
        residuals(kernels, rows, at.k),
        terms(kernels, rows, at.columns ? at.terms : 0),
        roots(rows),
        leverages(rows),
        factors(rows) {}
  StripBuffer z, scores, residuals, terms;
  Buffer roots, leverages, factors;
};

// A linear map of the blocks' entries, from a row for each of their columns and a last for 1.
class EntryMap {
 public:
  EntryMap(const Kernels& kernels, const double* table, Index columns, Index outputs)
      : kernel_(kernels.of<ScoresKernels>()),
        columns_(columns),
        stride_(round_up(outputs, kernels.lanes)),
        table_(table ? (columns + 1) * stride_ : 0) {
    for (Index j = 0; table && j <= columns; ++j) {
      double* const row = table_.data() + j * stride_;
      std::fill(std::copy_n(table + j * outputs, outputs, row), row + stride_, 0.0);
    }
  }

  void add(RowEntries entries, Strips out) const {
    kernel_.add_mapped(entries, table_.data(), table_.data() + columns_ * stride_, stride_, out);
  }

 private:
  const ScoresKernels& kernel_;
  Index columns_, stride_;
  Buffer table_;
};

// h += root^2 s' inverse s, for each row's entries s. Returns the sum of what it adds.
double add_leverages(RowEntries s, Index rows, const double* inverse, Index columns,
                     const double* roots, double* h) {
  double total = 0;
  for (Index i = 0; i < rows; ++i) {
    double form = 0;
    for (Index a = s.starts[i]; a < s.starts[i + 1]; ++a) {
      const double* const row = inverse + s.columns[a] * columns;
      double earlier = 0;
      for (Index b = s.starts[i]; b < a; ++b) earlier += row[s.columns[b]] * s.values[b];
      form += s.values[a] * (2 * earlier + row[s.columns[a]] * s.values[a]);
    }
    form = roots[i] == 0 ? 0 : form * roots[i] * roots[i];
    h[i] += form;
    total += form;
  }
  return total;
}

void copy_column(Strips from, Strips to, Index strip_rows) {
  for (Index s = 0; s * strip_rows < from.rows; ++s) {
    std::copy_n(from.data + s * from.step, strip_rows, to.data + s * to.step);
  }
}

// Calls body(i, x's row i), whose entries lie a strip apart.
template <class Body>
void each_row(const Strips& x, Index strip_rows, Body body) {
  double* strip = x.data;
  for (Index first = 0; first < x.rows; first += strip_rows, strip += x.step) {
    const Index count = std::min(strip_rows, x.rows - first);
    for (Index i = 0; i < count; ++i) body(first + i, strip + i);
  }
}

void merge(const double* block, const Layout& at, const ScoreOutputs& out, double* by_column) {
  const auto add = [&](double* to, Index first, Index count) {
    for (Index j = 0; j < count; ++j) to[j] += block[first + j];
  };
  add(out.leverage, at.leverage, 1);
  add(out.lone_rows, at.lone_rows, 1);
  add(out.centred, at.centred, at.n + at.k);
  add(out.squares, at.squares, at.k);
  add(out.gradient, at.gradient, at.k * at.q);
  add(out.g, at.g, at.k * at.q);
  if (out.meat) add(out.meat, at.meat, at.k * at.q * at.q);
  for (Index j = 0; j < at.k * at.columns; ++j) {
    add(by_column + j * at.terms, at.by_column + j * at.stride, at.terms);
  }
}

void mirror_lower_triangle(double* square, Index size) {
  for (Index i = 0; i < size; ++i) {
    for (Index j = 0; j < i; ++j) square[j * size + i] = square[i * size + j];
  }
}

}  // namespace

void add_scores(Context& context, const View& X, const View& Y, const double* weights,
                const WhitenedFit& fit, int power, const std::vector<Clustering>& ways,
                const ScoreOutputs& out, const ScoreBlocks& blocks) {
  if (X.rows == 0) return;
  const Kernels& kernels = *context.kernels;
  const ScoresKernels& kernel = kernels.of<ScoresKernels>();
  const Index n = X.cols, k = Y.cols, q = fit.rank + (fit.constant != 0), width = k * q;
  const Index strip = kernels.of<LeverageKernels>().strip_rows;
  const SparseView& S = blocks.S;
  SparseCheck check(S);
  const Layout at(n, k, q, out.meat, S.cols, kernels.lanes);
  const LinearMap to_z(kernels, fit.whitening, fit.rank, n), to_fitted(kernels, fit.slopes, k, n);
  const EntryMap entries_to_z(kernels, blocks.to_z, S.cols, q);
  const EntryMap entries_to_fitted(kernels, blocks.to_fitted, S.cols, k);

  Tiling tiling = CentredTiles::tiling(kernels, X, n + q + 2 * k);
  if (out.meat) {
    tiling.rows = std::max<Index>(tiling.rows, round_up(std::min(X.rows, meat_tile_rows), strip));
  }
  const Index products = (q + k) * n + (at.by_column - at.meat) / 2;
  const Index entries = S.cols ? entries_per_row(S) : 0;
  const Index work = row_work(X) + 2 * width + products / tuning::products_per_work +
                     entries * (sparse_entry_work + entries + q + k * at.terms);
  ClusterSums clusters(context, ways, X.rows, tiling.rows, width, work, kernel.add_by_code,
                       cluster_tables);
  const Index round_rows = clusters.round_rows();
  Sweep sweep(context, round_rows, tiling.rows, work, at.end + clusters.block_sums(),
              ceil_div(X.rows, round_rows));
  clusters.make_room(sweep.threads());
  auto tiles =
      per_thread<CentredTiles>(sweep, kernels, X, Y, weights, fit.shift, fit.offset, tiling);
  auto workspaces = per_thread<Workspace>(sweep, kernels, tiling.rows, at);
  auto packed = per_thread<PackedRows>(sweep, kernels, S, tiling.rows, &check);
  const Prefetcher prefetcher(X, tiling);

  Index round_begin = 0;
  const auto visit = [&](Tile tile) {
    double* const of_rows = clusters.scores_of(tile);
    const Index begin = tile.begin += round_begin;
    const Index rows = tile.rows = std::min(tile.rows, X.rows - begin);
    if (rows <= 0) return;
    CentredTiles& centred = tiles[tile.thread_id];
    Workspace& room = workspaces[tile.thread_id];
    const auto as_column = [&](const double* values) {
      return Strips{const_cast<double*>(values), rows, 1, strip};
    };
    PrefetchCursor ahead = prefetcher.after(begin);
    centred.load(tile);
    kernel.add_products(as_column(centred.weights()), centred.all(), false, tile.sums + at.centred);

    const double* roots = centred.weights();
    if (weights) {
      const auto root = [](double weight) { return std::sqrt(weight); };
      std::transform(roots, roots + round_up(rows, strip), room.roots.data(), root);
      roots = room.roots.data();
    }
    const Strips z = room.z.all(rows);
    double* const h = room.leverages.data();
    to_z.apply(centred.x(), room.z, false, ahead);
    for (Index s = 0; q > fit.rank && s * strip < rows; ++s) {
      std::fill_n(z.data + s * z.step + fit.rank * strip, strip, fit.constant);
    }
    RowEntries s{};
    if (blocks.given) {
      s = packed[tile.thread_id].load(begin, rows);
      entries_to_z.add(s, z);
    }
    tile.sums[at.leverage] += kernel.weigh(z, roots, h);
    if (S.cols) tile.sums[at.leverage] += add_leverages(s, rows, blocks.inverse, S.cols, roots, h);
    const auto is_lone = [&](double leverage) { return 1 - leverage <= fit.leverage_error; };
    tile.sums[at.lone_rows] += double(std::count_if(h, h + rows, is_lone));
    if (out.leverages) std::copy_n(h, rows, out.leverages + begin);

    to_fitted.apply(centred.x(), room.residuals, false, ahead);
    if (blocks.given) entries_to_fitted.add(s, room.residuals.all(rows));
    for (Index t = 0; t < k; ++t) {
      const Strips e = room.residuals.columns(rows, t, 1), scores = room.scores.all(rows);
      kernel.residuals(centred.y(t), e, fit.unit[t], roots);
      kernel.add_products(e, e, false, tile.sums + at.squares + t);
      kernel.add_products(e, z, false, tile.sums + at.gradient + t * q);
      kernel.add_products(centred.y(t), z, false, tile.sums + at.g + t * q);
      if (out.residuals) {
        each_row(e, strip,
                 [&](Index i, double* row) { out.residuals[(begin + i) * k + t] = *row; });
      }
      if (!ways.empty()) kernel.scale_to_rows(z, e, of_rows + t * q, width);
      if (out.scores) kernel.scale_to_rows(z, e, out.scores + begin * width + t * q, width);
      if (out.meat) {
        double* const factors = room.factors.data();
        std::fill(factors + rows, factors + round_up(rows, strip), 0.0);
        each_row(e, strip, [&](Index i, double* row) {
          const double divisor = power == 0 ? 1 : power == 1 ? std::sqrt(1 - h[i]) : 1 - h[i];
          const bool in_cluster = !ways.empty() && ways.back().codes[begin + i] >= 0;
          factors[i] = in_cluster || is_lone(h[i]) ? 0 : *row / divisor;
        });
        kernel.scale(z, as_column(factors), scores);
        kernel.add_products(scores, scores, true, tile.sums + at.meat + t * q * q);
        if (S.cols) {
          kernel.scale(scores, as_column(factors), room.terms.columns(rows, at.plain_terms, q));
          double* const to = blocks.meat_weights + t * X.rows + begin;
          for (Index i = 0; i < rows; ++i) to[i] = factors[i] * factors[i] * centred.weights()[i];
        }
      }
      if (S.cols) {
        Index term = 0;
        for (const Strips& column : {as_column(roots), e, centred.y(t)}) {
          copy_column(column, room.terms.columns(rows, term++, 1), strip);
        }
        double* const sums = tile.sums + at.by_column + t * S.cols * at.stride;
        kernel.add_by_column(s, room.terms.all(rows), as_column(roots), at.stride, sums);
      }
    }
    clusters.add(tile, of_rows, tile.sums + at.end);
  };
  for (; round_begin < X.rows; round_begin += round_rows) {
    sweep.run(visit, [&](const double* block) {
      merge(block, at, out, blocks.sums);
      clusters.merge(block + at.end);
    });
    clusters.finish_round(round_begin);
  }
  check.throw_if_malformed();
  for (Index t = 0; out.meat && t < k; ++t) mirror_lower_triangle(out.meat + t * q * q, q);
}

void moving_sums(const Kernels& kernels, const double* entering, double* leaving, Index rows,
                 Index width, double* total) {
  kernels.of<ScoresKernels>().moving_sums(entering, leaving, rows, width, total);
}

}  // namespace steepest
