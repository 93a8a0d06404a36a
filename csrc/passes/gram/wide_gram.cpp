// The sums of gram.cpp, threaded as in BLIS: a step's rows are packed once for all threads, and
// each task adds their products to one tile of the lower triangle. A tile takes its steps in
// order, so neither the threads nor the size of the tiles can change a bit.
#include "passes/gram/wide_gram.hpp"

#include "passes/gram/panels.hpp"
#include "passes/gram/wide_gram.hpp"
#include "tiles/loader.hpp"
#include "tiles/sweep.hpp"
#include "tuning.hpp"

namespace steepest {
namespace {

using namespace tuning::wide;

constexpr Index triangle(Index side) { return side * (side + 1) / 2; }

class WidePass {
 public:
  WidePass(Context& context, const View& X, const View& Y, const double* weights, bool transformed)
      : context_(context),
        kernels_(*context.kernels),
        X_(X),
        weights_(weights),
        p_(X.cols + Y.cols),
        lanes_(kernels_.lanes),
        width_(round_up(p_ + 1, line_doubles)),
        by_rows_(stored_by_rows(X) && !transformed),
        plan_(plan_wide(X.rows, p_ + 1, stored_by_rows(X), transformed, context.threads)),
        slots_(plan_.schedule.slots()),
        slot_rows_(round_up(std::min(step_rows, X.rows), line_doubles)),
        packed_(slots_ * width_ * (slot_rows_ + 1)),
        transposed_(transformed ? slots_ * slot_rows_ * (p_ + 1) : 0),
        sums_(plan_.sums()) {
    const Index pieces = slots_ * plan_.schedule.tasks[0];
    pieces_.reserve(pieces);
    for (Index k = 0; k < pieces; ++k) pieces_.emplace_back(*this, Y);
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
    const Buffer padded = Buffer::padded(nullptr, p_ + 1);
    std::copy_n(shift, p_, padded.data());
    padded[p_] = -1;
    Pipeline::run(context_, plan_.schedule, [&](Index stage, Index step, Index task, int) {
      if (stage == 0) return pack(step, task, padded.data());
      if (stage + 1 < plan_.schedule.stages()) return transform(step, task);
      add_to_tile(step, task);
    });
    return centre(offset, out, corner);
  }

 private:
  // The scratch of one packing task. It goes with a slot, so that threads add no memory.
  struct Piece {
    Piece(const WidePass& pass, const View& targets)
        : X(pass.kernels_, pass.X_,
            {pass.by_rows_ ? Orientation::rows : Orientation::columns, pass.plan_.piece_rows}),
          Y(pass.kernels_, targets, {Orientation::columns, pass.plan_.piece_rows}),
          sqrt_weights(pass.weights_ ? pass.plan_.piece_rows : 0),
          columns(pass.by_rows_ ? 0 : pass.p_) {}
    Loader X, Y;
    Buffer sqrt_weights;
    std::vector<const void*> columns;
  };

  struct Origin {
    Index top, left;
  };

  Index rows_in(Index step) const { return std::min(step_rows, X_.rows - step * step_rows); }

  // The spare row keeps the panels off each other's cache sets.
  Panels packed(Index step) const {
    return {packed_.data() + step % slots_ * width_ * (slot_rows_ + 1), rows_in(step), p_ + 1,
            (slot_rows_ + 1) * lanes_};
  }

  // The step before its transform: a row of ones, then a row for each column in its order.
  Panels transposed(Index step) const {
    return {transposed_.data() + step % slots_ * slot_rows_ * (p_ + 1), p_ + 1, rows_in(step),
            (p_ + 1) * lanes_};
  }

  void pack(Index step, Index task, const double* shift) {
    const Index first = task * plan_.piece_rows, begin = step * step_rows + first;
    const Index rows = std::min(plan_.piece_rows, rows_in(step) - first);
    if (rows <= 0) return;
    Piece& piece = pieces_[step % slots_ * plan_.schedule.tasks[0] + task];
    double* const roots = piece.sqrt_weights.data();
    if (weights_) kernels_.power(weights_ + begin, rows, 0.5, roots);
    const Panels z = rows_of(packed(step), first, rows, lanes_);
    const ColumnTile y = piece.Y.columns(begin, rows);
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
    const Index rows = corner ? X_.cols : p_;
    for (Index i = rows; i < p_; ++i) {
      centred_row(i, totals.data());
      corner[i - rows] = totals[i];
      for (Index j = 0; j < rows; ++j) out[j * p_ + i] = totals[j];
    }
    // The lower triangle, and then its mirror: each thread writes only whole rows of its own.
    Sweep sweep(context_, rows, line_doubles, p_, 0);
    sweep.run([&](const Tile& tile) {
      for (Index i = tile.begin; i < tile.begin + tile.rows; ++i) centred_row(i, out + i * p_);
    });
    sweep.run([&](const Tile& tile) {
      for (Index j = tile.begin + 1; j < rows; ++j) {
        const Index end = std::min(j, tile.begin + tile.rows);
        for (Index i = tile.begin; i < end; ++i) out[i * p_ + j] = out[j * p_ + i];
      }
    });
    return weight;
  }

  Context& context_;
  const Kernels& kernels_;
  const View& X_;
  const double* weights_;
  const Index* order_ = nullptr;  // of the transform, if there is one
  Index p_;                       // the columns of [X Y]; the ones come after them
  Index lanes_, width_;
  bool by_rows_;
  WidePlan plan_;
  Index slots_, slot_rows_;
  Buffer packed_, transposed_, sums_, transform_;
  std::vector<Piece> pieces_;
  std::vector<Origin> origins_;  // of each tile
};

}  // namespace

bool is_wide(const View& X, const View& Y) { return X.cols >= std::max(min_columns, Y.cols); }

WidePlan plan_wide(Index rows, Index columns, bool by_rows, bool transformed, int threads) {
  const Index steps = ceil_div(rows, step_rows), sums = triangle(columns);
  const Index room = std::min(copied_sums, rows * columns / numbers_per_copied_sum);
  const Index copies = std::clamp<Index>(room / sums, 1, steps);
  const auto tiles_of = [&](Index side) { return triangle(ceil_div(columns, side)); };

  const double worthwhile = double(rows) * double(sums) / products_per_thread;
  threads = int(std::clamp<double>(worthwhile, 1, threads));
  threads = int(std::min<Index>(threads, copies * tiles_of(tile_side.min)));
  Index side = tile_side.max;
  const Index abreast = std::min(copies, steps_abreast);
  while (side > tile_side.min && abreast * tiles_of(side) < slack * threads) side -= side_multiple;
  side = round_up(ceil_div(columns, ceil_div(columns, side)), side_multiple);  // of even sizes

  const Index piece_rows = by_rows ? packed_rows : packed_column_rows;
  std::vector<Index> tasks{step_rows / piece_rows};
  if (transformed) tasks.push_back(ceil_div(columns, strip_columns));
  tasks.push_back(tiles_of(side));
  Schedule schedule{steps, tasks, 0, copies, threads};
  schedule.lead = ceil_div(slack * (threads - 1), schedule.round_tasks());
  return {schedule, piece_rows, side};
}

double wide_cross_products(Context& context, const View& X, const View& Y, const double* weights,
                           double* shift, double* offset, double* out, double* corner) {
  const Index p = X.cols + Y.cols;
  sample_shifts(*context.kernels, X, weights, shift);
  sample_shifts(*context.kernels, Y, weights, shift + X.cols);
  for (int tries = centring_tries;;) {
    const double weight = WidePass(context, X, Y, weights, false).run(shift, offset, out, corner);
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

void wide_transformed_cross_products(Context& context, const View& X, const View& Y,
                                     const double* weights, const double* shift,
                                     const double* offset, const Index* order, const double* T,
                                     double* out) {
  const Buffer means(X.cols + Y.cols);
  const auto run = [&](const View& features, const View& targets) {
    WidePass pass(context, features, targets, weights, true);
    pass.transform_by(offset, order, T);
    pass.run(shift, means.data(), out, nullptr);
  };
  run(X, Y);
  if (!all_finite(means.data(), X.cols + Y.cols) && can_mute(X, weights)) {
    run(muted(X, weights), muted(Y, weights));
  }
}

}  // namespace steepest
