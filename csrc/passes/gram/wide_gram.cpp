// The sums of gram.cpp, threaded as in BLIS: a step's rows are packed once for all threads, and
// each task adds their products to one tile of the lower triangle. A tile takes its steps in
// order, so neither the threads nor the size of the tiles can change a bit.
#include "passes/gram/wide_gram.hpp"

#include "passes/gram/panels.hpp"
#include "passes/gram/target_strips.hpp"
#include "tiles/loader.hpp"
#include "tiles/shifts.hpp"
#include "tiles/sweep.hpp"
#include "tuning.hpp"

namespace steepest {
namespace {

using namespace tuning::wide;

constexpr Index triangle(Index side) { return side * (side + 1) / 2; }

// What a pass multiplies.
enum class Products {
  square,       // all of [X Y] with itself
  transformed,  // the same, after `transform_by`
  features,     // X with [X Y], and each target with itself
  residuals,    // X with residuals, and each of those with itself
};

Index targets_apart(Products products, const View& Y) {
  const bool are_many = products == Products::features && Y.cols > max_joined_targets;
  return are_many || products == Products::residuals ? Y.cols : 0;
}

class WidePass {
 public:
  WidePass(Context& context, const View& X, const View& Y, const double* weights, Products products)
      : context_(context),
        kernels_(*context.kernels),
        X_(X),
        weights_(weights),
        of_residuals_(products == Products::residuals),
        apart_(targets_apart(products, Y)),
        joined_(apart_ ? some_columns(Y, 0, 0) : Y),
        p_(X.cols + joined_.cols),
        lanes_(kernels_.lanes),
        width_(round_up(p_ + 1, line_doubles)),
        by_rows_(stored_by_rows(X) && products != Products::transformed),
        plan_(plan_wide(X.rows, p_ + 1, stored_by_rows(X), products == Products::transformed,
                        context.threads, {apart_, stored_by_rows(Y), of_residuals_})),
        slots_(plan_.schedule.slots()),
        slot_rows_(round_up(std::min(step_rows, X.rows), line_doubles)),
        packed_(slots_ * width_ * (slot_rows_ + 1)),
        transposed_(products == Products::transformed || of_residuals_
                        ? slots_ * slot_rows_ * (p_ + 1)
                        : 0),
        sums_(plan_.sums()),
        sqrt_weights_(weights ? slots_ * step_rows : 0),
        strips_(kernels_, Y, p_ + 1, plan_) {
    const Index pieces = slots_ * plan_.schedule.tasks[0];
    pieces_.reserve(pieces);
    for (Index k = 0; k < pieces; ++k) pieces_.emplace_back(*this);
    for (Index top = 0; top <= p_; top += plan_.side) {
      for (Index left = 0; left <= top; left += plan_.side) origins_.push_back({top, left});
    }
  }

  // Makes the pass multiply each step by T first. The ones lead the order and carry the offsets.
  void transform_by(const double* offset, const Index* order, const double* T) {
    order_ = order;
    transform_ = Buffer(width_ * (p_ + 1));
    Sweep(context_, width_, lanes_, p_, 0).run([&](const Tile& tile) {
      double* const panel = transform_.data() + tile.begin * (p_ + 1);
      std::fill_n(panel, strip_depth(round_down(tile.begin, strip_columns)) * lanes_, 0.0);
      const Index end = std::min(p_, tile.begin + lanes_);
      for (Index k = 0; k < end; ++k) {
        for (Index j = std::max(k, tile.begin); j < end; ++j) {
          panel[(k + 1) * lanes_ + j - tile.begin] = T[k * p_ + j];
          panel[j - tile.begin] -= offset[order[k]] * T[k * p_ + j];
        }
      }
      if (round_down(p_, lanes_) == tile.begin) panel[p_ - tile.begin] = 1;
    });
  }

  // Writes the means of the shifted columns and their centred cross-products. Returns the weight.
  double run(const double* shift, double* offset, double* out, double* corner) {
    multiply(shift);
    return centre(offset, out, corner);
  }

  // As residual_products.
  void run_residuals(const double* shift, const double* theta, double* out) {
    strips_.subtract(theta, p_ + 1);
    multiply(shift);
    double *const totals = out + p_ * apart_, *const squares = totals + apart_;
    each_strip([&](Index strip, Index first, Index end) {
      strips_.write(strip, p_, out, apart_, totals, squares);
      // The strips hold -r.
      for (double* row = out; row < squares; row += apart_) {
        for (Index t = first; t < end; ++t) row[t] = -row[t];
      }
    });
  }

 private:
  void multiply(const double* shift) {
    const Buffer padded(width_), target_shift = Buffer::padded(shift + p_, apart_);
    pad_shift(shift, p_, padded.data());
    Pipeline::run(context_, plan_.schedule, [&](Index stage, Index step, Index task, int thread) {
      if (stage == 0) return pack(step, task, padded.data());
      if (stage + 1 < plan_.schedule.stages()) return transform(step, task);
      if (task >= plan_.strips) return add_to_tile(step, task - plan_.strips);
      const TargetStrips::Rows rows{step * step_rows, packed(step),
                                    of_residuals_ ? transposed(step) : Panels{},
                                    sqrt_weights(step, 0)};
      strips_.add(step, task, thread, rows, target_shift.data());
    });
  }

  // Calls visit(strip, its first target, the end of its targets) on the pool.
  template <class Visit>
  void each_strip(Visit visit) const {
    if (!apart_) return;
    Sweep(context_, apart_, plan_.strip, p_ + 1, 0).run([&](const Tile& tile) {
      visit(tile.begin / plan_.strip, tile.begin, tile.begin + tile.rows);
    });
  }

  // The scratch of one packing task. It goes with a slot, so that threads add no memory.
  struct Piece {
    explicit Piece(const WidePass& pass)
        : X(pass.kernels_, pass.X_,
            {pass.by_rows_ ? Orientation::rows : Orientation::columns, pass.plan_.piece_rows}),
          Y(pass.kernels_, pass.joined_, {Orientation::columns, pass.plan_.piece_rows}),
          columns(pass.by_rows_ ? 0 : pass.p_) {}
    Loader X, Y;
    std::vector<const void*> columns;
  };

  struct Origin {
    Index top, left;
  };

  Index rows_in(Index step) const { return std::min(step_rows, X_.rows - step * step_rows); }

  // From this row of the step on. Null if there are no weights.
  double* sqrt_weights(Index step, Index row) const {
    return weights_ ? sqrt_weights_.data() + step % slots_ * step_rows + row : nullptr;
  }

  // The spare row keeps the panels off each other's cache sets.
  Panels packed(Index step) const {
    return {packed_.data() + step % slots_ * width_ * (slot_rows_ + 1), rows_in(step), p_ + 1,
            (slot_rows_ + 1) * lanes_};
  }

  // The step before its transform: a row of ones, then a row for each column in its order.
  // For residuals, it is just the transpose of `packed`.
  Panels transposed(Index step) const {
    return {transposed_.data() + step % slots_ * slot_rows_ * (p_ + 1), p_ + 1, rows_in(step),
            (p_ + 1) * lanes_};
  }

  void pack(Index step, Index task, const double* shift) {
    const Index first = task * plan_.piece_rows;
    const Index rows = std::min(plan_.piece_rows, rows_in(step) - first);
    if (rows <= 0) return;
    pack_piece(step, task, rows, shift);
    for (Index j = 0; of_residuals_ && j <= p_; j += lanes_) {
      const Panels panel =
          columns_of(rows_of(packed(step), first, rows, lanes_), j, lanes_, lanes_);
      const Panels out =
          rows_of(columns_of(transposed(step), first, rows, lanes_), j, lanes_, lanes_);
      kernels_.of<AlgebraKernels>().pack({panel.data, panel.cols, rows, 1, lanes_}, 1, out);
    }
  }

  void pack_piece(Index step, Index task, Index rows, const double* shift) {
    const Index first = task * plan_.piece_rows, begin = step * step_rows + first;
    Piece& piece = pieces_[step % slots_ * plan_.schedule.tasks[0] + task];
    double* const roots = sqrt_weights(step, first);
    if (weights_) kernels_.power(weights_ + begin, rows, 0.5, roots);
    const Panels z = rows_of(packed(step), first, rows, lanes_);
    const ColumnTile y = apart_ ? ColumnTile{} : piece.Y.columns(begin, rows);
    if (by_rows_)
      return kernels_.of<GramKernels>().pack_rows(piece.X.rows(begin, rows), y, shift, roots, z);

    const ColumnTile x = piece.X.columns(begin, rows);
    std::copy_n(y.columns, y.cols, std::copy_n(x.columns, x.cols, piece.columns.data()));
    const ColumnTile xy{piece.columns.data(), rows, p_};
    if (!order_) return kernels_.of<GramKernels>().pack_columns(xy, shift, roots, z);

    const Panels out = columns_of(transposed(step), first, rows, lanes_);
    for (Index i = 0; i < round_up(rows, lanes_); ++i) {
      out.data[i / lanes_ * out.stride + i % lanes_] = i >= rows ? 0 : weights_ ? roots[i] : 1;
    }
    kernels_.of<WideGramKernels>().pack_transposed(xy, order_, shift, roots,
                                                   rows_of(out, 1, p_, lanes_));
  }

  // The rows of the packed transform below which the strip from this column is zero.
  Index strip_depth(Index first) const { return std::min(p_, first + strip_columns) + 1; }

  void transform(Index step, Index task) const {
    // The deepest strips go first, so that the stage ends on short tasks.
    const Index first = (plan_.schedule.tasks[1] - 1 - task) * strip_columns;
    const Panels whole{transform_.data(), strip_depth(first), p_ + 1, (p_ + 1) * lanes_};
    const Panels T = columns_of(whole, first, strip_columns, lanes_);
    const Panels out = columns_of(packed(step), first, strip_columns, lanes_);
    std::fill_n(out.data, ceil_div(out.cols, lanes_) * out.stride, 0.0);
    for (Index k = 0; k < T.rows; k += step_rows) {
      const Panels b = rows_of(T, k, step_rows, lanes_);
      kernels_.of<WideGramKernels>().add_product(rows_of(transposed(step), k, b.rows, lanes_), b,
                                                 false, {out.data, lanes_ * lanes_, out.stride});
    }
  }

  double* tile_sums(Index copy, Index tile) const {
    return sums_.data() + (copy * plan_.tiles() + tile) * plan_.side * plan_.side;
  }

  void add_to_tile(Index step, Index tile) const {
    const auto [top, left] = origins_[tile];
    const Index side = plan_.side, copies = plan_.schedule.period;
    const Panels a = columns_of(packed(step), top, side, lanes_);
    const Panels b = columns_of(packed(step), left, side, lanes_);
    double* const sums = tile_sums(step % copies, tile);
    if (step < copies) std::fill_n(sums, round_up(a.cols, lanes_) * side, 0.0);
    kernels_.of<WideGramKernels>().add_product(a, b, top == left,
                                               {sums, side * lanes_, lanes_ * lanes_});
  }

  // Writes row i of the lower triangle, summed over the copies, as far as column `end`.
  void total_row(Index i, Index end, double* out) const {
    const Index side = plan_.side, first_tile = triangle(i / side);
    const Index start = round_down(i % side, lanes_) * side + i % lanes_ * lanes_;
    std::fill_n(out, end, 0.0);
    for (Index copy = 0; copy < plan_.schedule.period; ++copy) {
      for (Index left = 0; left < end; left += side) {
        const double* row = tile_sums(copy, first_tile + left / side) + start;
        for (Index j = left; j < std::min(end, left + side); j += lanes_, row += lanes_ * lanes_) {
          for (Index k = 0; k < std::min(lanes_, end - j); ++k) out[j + k] += row[k];
        }
      }
    }
  }

  double centre(double* offset, double* out, double* corner) const {
    const Buffer totals(p_ + 1);
    total_row(p_, p_ + 1, totals.data());
    const double weight = totals[p_];
    for (Index j = 0; j < p_; ++j) offset[j] = totals[j] / weight;
    const auto centred_row = [&](Index i, double* row) {
      const double sum = offset[i] * weight;
      total_row(i, i + 1, row);
      for (Index j = 0; j <= i; ++j) row[j] -= sum * offset[j];
    };
    const Index rows = corner ? X_.cols : p_, stride = p_ + apart_;
    each_strip([&](Index strip, Index first, Index end) {
      double* const means = offset + p_;
      strips_.write(strip, p_, out + p_, stride, means, corner);
      for (Index j = 0; j < p_; ++j) {
        double* const row = out + j * stride + p_;
        for (Index t = first; t < end; ++t) row[t] -= means[t] * offset[j];
      }
      for (Index t = first; t < end; ++t) {
        const double total = means[t];
        means[t] = total / weight;
        corner[t] -= total * means[t];
      }
    });
    for (Index i = rows; i < p_; ++i) {
      centred_row(i, totals.data());
      corner[i - rows] = totals[i];
      for (Index j = 0; j < rows; ++j) out[j * stride + i] = totals[j];
    }
    // The lower triangle, and then its mirror: each thread writes only whole rows of its own.
    Sweep sweep(context_, rows, line_doubles, p_, 0);
    sweep.run([&](const Tile& tile) {
      for (Index i = tile.begin; i < tile.begin + tile.rows; ++i) centred_row(i, out + i * stride);
    });
    sweep.run([&](const Tile& tile) {
      for (Index j = tile.begin + 1; j < rows; ++j) {
        const Index end = std::min(j, tile.begin + tile.rows);
        for (Index i = tile.begin; i < end; ++i) out[i * stride + j] = out[j * stride + i];
      }
    });
    return weight;
  }

  Context& context_;
  const Kernels& kernels_;
  const View& X_;
  const double* weights_;
  const Index* order_ = nullptr;  // of the transform, if there is one
  bool of_residuals_;
  Index apart_;  // the targets that go in strips: all or none
  View joined_;  // the others
  Index p_;      // the columns of X and of those; the ones come after them
  Index lanes_, width_;
  bool by_rows_;
  WidePlan plan_;
  Index slots_, slot_rows_;
  Buffer packed_, transposed_, sums_, sqrt_weights_, transform_;
  TargetStrips strips_;
  std::vector<Piece> pieces_;
  std::vector<Origin> origins_;  // of each tile
};

// A strip at a time, since a sample of all the targets at once would outgrow the cache.
void sample_target_shifts(Context& context, const View& Y, const double* weights, double* shift) {
  std::atomic<bool> had_room{true};
  constexpr Index work = tuning::shift_sample_rows * tuning::shift_sample_rows;
  Sweep(context, Y.cols, long_strip, work, 0).run([&](const Tile& tile) {
    try {
      sample_shifts(*context.kernels, some_columns(Y, tile.begin, tile.rows), weights,
                    shift + tile.begin);
    } catch (const std::bad_alloc&) {
      had_room = false;
    }
  });
  if (!had_room) throw std::bad_alloc();
}

}  // namespace

bool is_wide(const View& X, const View& Y, bool needs_square) {
  if (needs_square) return X.cols >= std::max(min_columns, Y.cols);
  return X.cols + (Y.cols > max_joined_targets ? Y.cols : 0) >= min_columns;
}

WidePlan plan_wide(Index rows, Index columns, bool by_rows, bool transformed, int threads,
                   TargetsApart targets) {
  const Index steps = ceil_div(rows, step_rows);
  const Index sums =
      (targets.alone ? 0 : triangle(columns)) + round_up(columns, line_doubles) * targets.count;
  const Index numbers = rows * (columns + targets.count);
  const Index room = std::min(copied_sums, numbers / numbers_per_copied_sum);
  const Index copies = std::clamp<Index>(room / sums, 1, steps);
  const auto tiles_of = [&](Index side) {
    return targets.alone ? 0 : triangle(ceil_div(columns, side));
  };

  // Beside few features, reading the targets is most of the work, and wants long runs of memory.
  const bool in_runs = targets.by_rows && columns < few_columns;
  const auto strips_of = [&](Index side) {
    const Index widest = in_runs ? long_strip : l2_columns;
    return ceil_div(targets.count, widest * side / tile_side.max);
  };
  const auto tasks_of = [&](Index side) { return strips_of(side) + tiles_of(side); };

  const double worthwhile = double(rows) * double(sums) / products_per_thread;
  threads = int(std::clamp<double>(worthwhile, 1, threads));
  threads = int(std::min<Index>(threads, copies * tasks_of(tile_side.min)));
  Index side = tile_side.max;
  const Index abreast = std::min(copies, steps_abreast);
  while (side > tile_side.min && abreast * tasks_of(side) < slack * threads) side -= side_multiple;
  // Both of even sizes.
  const Index strip =
      round_up(targets.count ? ceil_div(targets.count, strips_of(side)) : 1, side_multiple);
  side = round_up(ceil_div(columns, ceil_div(columns, side)), side_multiple);

  const Index piece_rows = by_rows ? packed_rows : packed_column_rows;
  const Index strips = ceil_div(targets.count, strip);
  std::vector<Index> tasks{step_rows / piece_rows};
  if (transformed) tasks.push_back(ceil_div(columns, strip_columns));
  tasks.push_back(strips + tiles_of(side));
  Schedule schedule{steps, tasks, 0, copies, threads};
  schedule.lead = ceil_div(slack * (threads - 1), schedule.round_tasks());
  return {schedule, piece_rows, side, strips, strip, in_runs ? long_strip_rows : step_rows};
}

double wide_cross_products(Context& context, const View& X, const View& Y, const double* weights,
                           double* shift, double* offset, double* out, double* corner) {
  const Index p = X.cols + Y.cols;
  sample_shifts(*context.kernels, X, weights, shift);
  sample_target_shifts(context, Y, weights, shift + X.cols);
  const Products products = corner ? Products::features : Products::square;
  for (int tries = centring_tries;;) {
    const double weight =
        WidePass(context, X, Y, weights, products).run(shift, offset, out, corner);
    if (!all_finite(offset, p) && can_mute(X, weights)) {
      return wide_cross_products(context, muted(X, weights), muted(Y, weights), weights, shift,
                                 offset, out, corner);
    }
    bool far_from_mean = false;
    for (Index j = 0; j < p; ++j) {
      const double squares = corner && j >= X.cols ? corner[j - X.cols] : out[j * (p + 1)];
      far_from_mean |= weight * offset[j] * offset[j] > max_offset_sq_ratio * squares;
    }
    if (!far_from_mean || !--tries) return weight;
    for (Index j = 0; j < p; ++j) shift[j] += offset[j];
  }
}

void residual_products(Context& context, const View& X, const View& Y, const double* weights,
                       const double* shift, const double* theta, double* out) {
  WidePass(context, X, Y, weights, Products::residuals).run_residuals(shift, theta, out);
  if (!all_finite(out + X.cols * Y.cols, 2 * Y.cols) && can_mute(X, weights)) {
    residual_products(context, muted(X, weights), muted(Y, weights), weights, shift, theta, out);
  }
}

void wide_transformed_cross_products(Context& context, const View& X, const View& Y,
                                     const double* weights, const double* shift,
                                     const double* offset, const Index* order, const double* T,
                                     double* out) {
  const Buffer means(X.cols + Y.cols);
  const auto run = [&](const View& features, const View& targets) {
    WidePass pass(context, features, targets, weights, Products::transformed);
    pass.transform_by(offset, order, T);
    pass.run(shift, means.data(), out, nullptr);
  };
  run(X, Y);
  if (!all_finite(means.data(), X.cols + Y.cols) && can_mute(X, weights)) {
    run(muted(X, weights), muted(Y, weights));
  }
}

}  // namespace steepest
