// The Grams of a batch of groups, by the corrected two-pass algorithm of Chan, Golub and LeVeque.
#pragma once

#include "passes/gram/gram_kernel.hpp"
#include "passes/groups/groups_loader_kernel.hpp"
#include "passes/groups/groups_refinement_kernel.hpp"
#include "passes/groups/groups_strip_kernel.hpp"

namespace steepest {
namespace {

// The sum of term(i) over a column, in two chains.
template <class Term>
INLINE Vec column_sum(const GroupBatch& batch, Index depth, Term term) {
  Vec even{}, odd{};
  Index i = 0;
  for (; i + W < depth * W; i += 2 * W) even += term(i), odd += term(i + W);
  if (i < depth * W) even += term(i);
  return batch.pooled ? splat(sum(even + odd)) : even + odd;
}

// About the first row, so that a constant is found exactly.
void find_shift(const GroupBatch& batch, const GroupTile& tile, bool is_first) {
  const Bits unset = is_first ? ~Bits{} : load(batch.rows) == Vec{};
  const auto weight = [&](Index i) INLINED { return load(tile.weights + i); };
  const Vec total = column_sum(batch, tile.depth, weight);
  const Vec share = where(total > Vec{}, 1.0 / total);
  for (Index j = 0; j < batch.features + batch.targets; ++j) {
    const double* const x = tile.columns[j];
    Vec first = where(weight(0) > Vec{}, load(x));
    if (batch.pooled) first = splat(first[0]);
    const auto term = [&](Index i) INLINED { return (load(x + i) - first) * weight(i); };
    const Vec mean = fma(column_sum(batch, tile.depth, term), share, first);
    store(batch.shift + j * W, unset ? mean : load(batch.shift + j * W));
  }
}

// A column varies if its squares are not 0. Only if they are, its rows must show whether they have
// underflowed.
INLINE void note_variation(const GroupBatch& batch, const GroupTile& tile, const double* roots,
                           Index j) {
  Bits seen = load(batch.sums + j * (j + 3) / 2 * W) != Vec{};
  if (lane_mask(~seen & (load(batch.rows) > Vec{}))) {
    const Vec shift = load(batch.shift + j * W);
    for (Index i = 0; i < tile.depth * W; i += W) {
      seen |= (load(tile.columns[j] + i) - shift) * load(roots + i) != Vec{};
    }
  }
  store(batch.varies + j * W, load(batch.varies + j * W) + where(seen, splat(1)));
}

// What `add_wide_products` does, in one loop and with no copy of the tile.
template <int P, bool UnitWeights>
INLINE void add_narrow_products(const GroupBatch& batch, const GroupTile tile, const double* roots,
                                PrefetchCursor next) {
  // A pooled tile has no other stage to share the next one's lines with.
  const bool asks_twice = batch.pooled;
  PacedPrefetch ahead(next, (P + 1) / 2 * tile.depth << asks_twice);
  Vec dots[P + 1][P + 1] = {};
  for (Index i = 0; i < tile.depth * W; i += W) {
    UNROLL for (int j = 0; j < P; j += 2) ahead.step();
    if (asks_twice) {
      UNROLL for (int j = 0; j < P; j += 2) ahead.step();
    }
    const Vec root = load(roots + i);
    const Bits counts = root > Vec{};
    Vec z[P];
    UNROLL for (int j = 0; j < P; ++j) {
      const Vec shifted = load(tile.columns[j] + i) - load(batch.shift + j * W);
      z[j] = UnitWeights ? (counts ? shifted : Vec{}) : shifted * root;
      dots[P][j] = UnitWeights ? dots[P][j] + z[j] : fma(root, z[j], dots[P][j]);
      UNROLL for (int l = 0; l <= j; ++l) dots[j][l] = fma(z[j], z[l], dots[j][l]);
    }
    dots[P][P] = fma(root, root, dots[P][P]);
  }
  double* sums = batch.sums;
  UNROLL for (int j = 0; j <= P; ++j) {
    UNROLL for (int l = 0; l <= j; ++l, sums += W) store(sums, load(sums) + dots[j][l]);
  }
}

INLINE void add_wide_products(const GroupBatch& batch, const GroupTile& tile, const double* roots,
                              PrefetchCursor next) {
  constexpr int side = tuning::gram_blocks<W>.dot_columns;
  const Index p = batch.features + batch.targets, stride = tile.depth * W, sides = p / side + 1;
  PacedPrefetch ahead(next, (p + sides * (sides + 1) / 2) * tile.depth);
  double* const z = batch.work;
  for (Index j = 0; j < p; ++j) {
    const double* const x = tile.columns[j];
    const Vec shift = load(batch.shift + j * W);
    for (Index i = 0; i < stride; i += W) {
      ahead.step();
      store(z + j * stride + i, (load(x + i) - shift) * load(roots + i));
    }
  }

  for (Index top = 0; top <= p; top += side) {
    with_count<side>(min_index(side, p + 1 - top), [&](auto count) INLINED {
      constexpr int Rows = decltype(count)::value;
      // Nothing reads the product of two targets. The last row is that of the ones.
      const Index needed = top + Rows > p ? top : min_index(top, batch.features);
      for (Index left = 0; left < needed; left += side) {
        dot_block<Rows, side, false>(z, stride, top, left, batch.sums, ahead);
      }
      dot_block<Rows, Rows, true>(z, stride, top, top, batch.sums, ahead);
    });
  }
}

void add_products(const GroupBatch& batch, const GroupTile& tile, bool first,
                  const PrefetchCursor& next) {
  const Index p = batch.features + batch.targets, stride = tile.depth * W;
  if (first) {
    for (Index e = 0; e < (p + 1) * (p + 2) / 2; ++e) store(batch.sums + e * W, Vec{});
    for (Index j = 0; j < p; ++j) store(batch.varies + j * W, Vec{});
  }
  constexpr int narrow = tuning::narrow_group_columns<W>;
  // The wide products take the roots as the column after the others.
  const bool in_place = tile.unit_weights && p <= narrow;
  double* const room = batch.work + p * stride;
  const double* const roots = in_place ? tile.weights : room;
  Vec rows = first ? Vec{} : load(batch.rows);
  for (Index i = 0; i < stride; i += W) {
    const Vec weight = load(tile.weights + i);
    rows += where(weight > Vec{}, splat(1));
    if (!in_place) store(room + i, tile.unit_weights ? weight : root_of(weight));
  }
  store(batch.rows, rows);

  if (p > narrow) {
    add_wide_products(batch, tile, roots, next);
  } else {
    with_count<narrow>(p, [&](auto count) INLINED {
      constexpr int P = decltype(count)::value;
      if (tile.unit_weights) return add_narrow_products<P, true>(batch, tile, roots, next);
      add_narrow_products<P, false>(batch, tile, roots, next);
    });
  }
  for (Index j = 0; j < p; ++j) note_variation(batch, tile, roots, j);
}

unsigned centre_products(const GroupBatch& batch, double max_offset_sq_ratio) {
  const Index n = batch.features, p = n + batch.targets;
  const auto total = [&](const double* sums)
                         INLINED { return batch.pooled ? splat(sum(load(sums))) : load(sums); };
  const auto product = [&](Index i, Index j)
                           INLINED { return total(batch.sums + (i * (i + 1) / 2 + j) * W); };
  const Vec weight = product(p, p), share = 1.0 / weight;
  store(batch.weight, weight);
  store(batch.rows, total(batch.rows));

  Bits centred = ~Bits{};
  for (Index i = 0; i < p; ++i) {
    const Vec sum = product(p, i), offset = sum * share;
    store(batch.offset + i * W, offset);
    store(batch.mean + i * W, load(batch.shift + i * W) + offset);
    double* const row = batch.cross + i * p * W;
    for (Index j = 0; j < min_index(i, n); ++j) {
      store(row + j * W, product(i, j) - sum * load(batch.offset + j * W));
    }
    const Vec squares = product(i, i) - sum * offset;
    store(row + i * W, squares);
    store(batch.norms + i * W, root_of(squares));
    // Squares of 0 in a column that varies have cancelled or underflowed.
    centred &=
        (sum * offset < squares * max_offset_sq_ratio) | (total(batch.varies + i * W) == Vec{});
    for (Index j = 0; batch.penalty && i < n && j <= i; ++j) {
      store(row + j * W, load(row + j * W) + load(batch.penalty + (i * n + j) * W));
    }
  }
  const Bits off = ~centred & (weight > Vec{});
  const unsigned lanes = lane_mask(off);
  for (Index e = 0; lanes && e < p * W; e += W) {
    store(batch.shift + e, off ? load(batch.mean + e) : load(batch.shift + e));
    store(batch.offset + e, where(~off, load(batch.offset + e)));
  }
  return lanes;
}

// As _inference/many_statistics.py has them, for a full rank.
INLINE void find_errors(const GroupBatch& batch, bool intercept, const GroupSummary& out) {
  const Index n = batch.features;
  const InverseRoot root{{batch.solved.inverse_root}, n};
  const Entries spreads{batch.work}, errors{out.errors};
  const Vec unknown = splat(__builtin_nan("")), weight = load(batch.weight);
  root.whiten(ConstEntries{batch.mean}, spreads);
  const Vec of_intercept =
      root_of(fma(spreads.dot(spreads, n), weight, splat(1))) / root_of(weight);
  spreads.set(n, intercept ? of_intercept : unknown);
  for (Index j = 0; j < n; ++j) spreads.set(j, root_of(root.variance(j)));

  const Vec divisor = load(batch.rows) - double(n + intercept);
  const Vec root_divisor = divisor > Vec{} ? root_of(divisor) : unknown;
  for (Index t = 0; t < batch.targets; ++t) {
    const Vec sigma = load(out.residual_norm + t * W) / root_divisor;
    for (Index j = 0; j <= n; ++j) errors.set(t * (n + 1) + j, sigma * spreads[j]);
  }
}

void sum_up(const GroupBatch& batch, bool intercept, const GroupSummary& out) {
  store(out.rank, Conditioning(batch.solved.vif, batch.features).rank);
  for (Index t = 0; t < batch.targets; ++t) {
    const Index y = batch.features + t;
    const Vec norm = load(batch.norms + y * W), mean = load(batch.mean + y * W);
    const Goodness fit(load(batch.solved.squares + t * W), norm * norm,
                       load(batch.weight) * mean * mean);
    store(out.residual_norm + t * W, fit.residual_norm);
    store(out.r2 + t * W, fit.r2);
  }
  if (out.errors) find_errors(batch, intercept, out);
}

constexpr GroupsKernels groups_kernels{
    .interleave = interleave,
    .list_rows = list_rows,
    .pick = pick_rows,
    .pad_weights = pad_weights,
    .rescale = rescale_by_lanes,
    .pick_targets = pick_targets,
    .weigh_gaps = weigh_gaps,
    .spread = spread,
    .find_shift = find_shift,
    .add_products = add_products,
    .centre = centre_products,
    .inexact = inexact_lanes,
    .add_gradients = add_gradients,
    .centre_gradients = centre_gradients,
    .sum_up = sum_up,
};

}  // namespace

constexpr GroupsKernels GroupsKernels::STEEPEST_ISA = groups_kernels;

}  // namespace steepest
