// Centred cross-products of [X Y] from one read, with no copy of the data.
//
// Each tile is shifted, weighted and packed beside a column of ones. That column's products are
// the sums from which the small offset between shift and mean is taken out at the end:
// with Z = [X Y] - shift, the result is Z'WZ - weight offset offset'. This is the corrected
// two-pass algorithm of Chan, Golub and LeVeque, with a sample in place of the first pass.
#include "passes/gram/gram.hpp"

#include <cmath>
#include <numeric>
#include <optional>

#include "passes/gram/gap_finder.hpp"
#include "passes/gram/panels.hpp"
#include "passes/gram/wide_gram.hpp"
#include "passes/sparse/sparse_tiles.hpp"
#include "tiles/loader.hpp"
#include "tiles/prefetcher.hpp"
#include "tiles/shifts.hpp"
#include "tiles/sweep.hpp"

namespace steepest {
namespace {

// How a tile's products are taken.
enum class Form {
  dots,    // of the columns of [X Y 1], which are too few to fill panels
  panels,  // as outer products of the rows of [X Y 1]
  apart,   // the same for [X 1], and of Y only Y'[X 1] and the squares
};

Orientation orientation_of(const View& view) {
  return stored_by_rows(view) ? Orientation::rows : Orientation::columns;
}

Form form_for(const View& X, const View& Y, bool needs_square) {
  const Index most = stored_by_rows(X) ? tuning::max_transposed_dot_width : tuning::max_dot_width;
  if (X.cols + Y.cols <= most) return Form::dots;
  return needs_square || Y.cols <= tuning::max_joined_targets ? Form::panels : Form::apart;
}

Index tile_rows(Form form, Index width) {
  if (form != Form::dots) return tuning::gram_tile_rows;
  const Index rows = round_down(tuning::dot_tile_numbers / width, tuning::row_multiple);
  return std::clamp(rows, tuning::dot_tile_rows.min, tuning::dot_tile_rows.max);
}

class CrossPass {
 public:
  CrossPass(Context& context, const View& X, const View& Y, const double* weights, Form form)
      : context_(context),
        kernels_(*context.kernels),
        X_(X),
        Y_(Y),
        weights_(weights),
        form_(form),
        apart_(form == Form::apart ? Y.cols : 0),
        p_(X.cols + Y.cols - apart_),
        lanes_(kernels_.lanes),
        panels_(ceil_div(p_ + 1, lanes_)),
        triangle_(form == Form::dots ? (p_ + 1) * (p_ + 2) / 2 * lanes_
                                     : triangle_size(panels_, lanes_)),
        rectangle_(triangle_ + round_up(apart_, lanes_) * panels_ * lanes_),
        size_(rectangle_ + round_up(apart_, lanes_)),
        rows_(std::min(tile_rows(form, p_ + 1), round_up(X.rows, tuning::row_multiple))),
        stride_((rows_ + 1) * lanes_),
        x_tiling_{form == Form::dots ? Orientation::columns : orientation_of(X), rows_},
        y_tiling_{apart_ ? orientation_of(Y) : Orientation::columns, rows_},
        totals_(size_) {}

  // Makes the pass multiply each tile by T first.
  void transform_by(const double* offset, const Index* order, const double* T) {
    preconditioner_.emplace(lanes_, stride_, p_, offset, order, T);
  }

  // Makes a pass in panels add each packed row to the sums of its columns in S too.
  void add_sparse_products(const SparseView& S, SparseCheck* check) {
    S_ = &S;
    check_ = check;
    sparse_size_ = S.cols * panels_ * lanes_;
    totals_ = Buffer(size_ + sparse_size_);
  }

  void write_sparse_products(double* out) const {
    for (Index j = 0; j < S_->cols; ++j) {
      std::copy_n(totals_.data() + size_ + j * panels_ * lanes_, p_ + 1, out + j * (p_ + 1));
    }
  }

  // Makes the pass flag the rows that hold a NaN, and leave out all that are flagged.
  void leave_out_gaps(std::uint8_t* flags) { flags_ = flags; }

  void run(const double* shift) {
    const Buffer padded(round_up(p_ + 1, line_doubles));
    pad_shift(shift, p_, padded.data());
    const Buffer target_shift = Buffer::padded(shift + p_, apart_);
    const Index multiplies = form_ == Form::dots ? size_ / lanes_ : size_;
    const Index products = multiplies / tuning::products_per_work * (preconditioner_ ? 2 : 1);
    const Index scattered = S_ ? entries_per_row(*S_) * (sparse_entry_work + panels_ * lanes_) : 0;
    const Index size = size_ + sparse_size_;
    Sweep sweep(context_, X_.rows, rows_, row_work(X_) + products + scattered, size);
    auto workspaces = per_thread<Workspace>(sweep, *this);
    const Prefetcher prefetcher(X_, x_tiling_), target_prefetcher(Y_, y_tiling_);
    double* const totals = totals_.data();
    std::fill_n(totals, size, 0.0);
    sweep.run(
        [&](const Tile& tile) {
          Workspace& workspace = workspaces[tile.thread_id];
          PrefetchCursor ahead = prefetcher.after(tile.begin);
          if (weights_) {
            kernels_.power(weights_ + tile.begin, tile.rows, 0.5, workspace.sqrt_weights.data());
          }
          if (flags_) workspace.gaps->start(tile.begin, tile.rows, weights_);
          if (form_ == Form::dots) {
            return kernels_.of<GramKernels>().cross_columns(
                columns(workspace, tile), padded.data(), workspace.sqrt_weights.data(),
                flags_ ? flags_ + tile.begin : nullptr, workspace.packed.data(), tile.sums, ahead);
          }
          Panels z = pack(workspace, tile, padded.data());
          if (preconditioner_) {
            z = preconditioner_->apply(kernels_, z, z.data + panels_ * stride_, ahead);
          }
          kernels_.of<GramKernels>().cross(z, tile.sums, ahead);
          if (S_) {
            kernels_.of<SparseKernels>().packed_products(workspace.S->load(tile.begin, tile.rows),
                                                         z, workspace.sqrt_weights.data(),
                                                         tile.sums + size_);
          }
          if (apart_) {
            add_targets(workspace, tile, z, target_shift.data(),
                        target_prefetcher.after(tile.begin));
          }
        },
        [&](const double* sums) {
          for (Index k = 0; k < size; ++k) totals[k] += sums[k];
        });
  }

  double weight() const { return total(p_, p_); }

  // Writes the means of the shifted columns, and their centred cross-products: all of them or,
  // given a corner, the rows of X and the rest of the diagonal.
  void centre(double* offset, double* out, double* corner = nullptr) const {
    const Index p = p_ + apart_, kept = corner ? X_.cols : p;
    const double total_weight = weight();
    for (Index j = 0; j < p; ++j) {
      offset[j] = (j < p_ ? total(p_, j) : target_total(j - p_, p_)) / total_weight;
    }
    for (Index left = 0; left < kept; left += line_doubles) {
      for (Index i = left; i < p; ++i) {
        const double sum = offset[i] * total_weight;
        for (Index j = left; j < std::min({i + 1, left + line_doubles, kept}); ++j) {
          out[j * p + i] = (i < p_ ? total(i, j) : target_total(i - p_, j)) - sum * offset[j];
          if (i < kept) out[i * p + j] = out[j * p + i];
        }
      }
    }
    for (Index i = kept; i < p; ++i) {
      const double squares = i < p_ ? total(i, i) : totals_[rectangle_ + i - p_];
      corner[i - kept] = squares - offset[i] * total_weight * offset[i];
    }
  }

  // Given what `centre` wrote: whether some shift lay so far off that digits were lost.
  bool is_far_from_mean(const double* offset, const double* out, const double* corner) const {
    const Index p = p_ + apart_;
    const double total_weight = weight();
    for (Index j = 0; j < p; ++j) {
      const double squares = corner && j >= X_.cols ? corner[j - X_.cols] : out[j * (p + 1)];
      if (total_weight * offset[j] * offset[j] > max_offset_sq_ratio * squares) return true;
    }
    return false;
  }

 private:
  struct Workspace {
    explicit Workspace(const CrossPass& pass)
        : X(pass.kernels_, pass.X_, pass.x_tiling_),
          Y(pass.kernels_, pass.Y_, pass.y_tiling_),
          packed(pass.panels_ * pass.stride_ * (pass.preconditioner_ ? 2 : 1)),
          targets(pass.apart_ ? tuning::packed_targets / pass.lanes_ * pass.stride_ : 0),
          sqrt_weights(pass.weights_ ? pass.rows_ : 0),
          columns(pass.x_tiling_.orientation == Orientation::columns ? pass.p_ : 0) {
      if (pass.flags_) gaps.emplace(pass.kernels_, pass.rows_, pass.flags_);
      if (pass.S_) S.emplace(pass.kernels_, *pass.S_, pass.rows_, pass.check_);
    }
    Loader X, Y;
    std::optional<GapFinder> gaps;
    std::optional<SparseTiles> S;
    Buffer packed, targets, sqrt_weights;
    std::vector<const void*> columns;
  };

  template <class Numbers>
  Numbers searched(Workspace& workspace, const Numbers& tile) const {
    if (flags_) workspace.gaps->search(tile);
    return tile;
  }

  ColumnTile joined_targets(Workspace& workspace, const Tile& tile) const {
    return apart_ ? ColumnTile{} : workspace.Y.columns(tile.begin, tile.rows);
  }

  ColumnTile columns(Workspace& workspace, const Tile& tile) const {
    const ColumnTile x = workspace.X.columns(tile.begin, tile.rows);
    const ColumnTile y = joined_targets(workspace, tile);
    std::copy_n(y.columns, y.cols, std::copy_n(x.columns, x.cols, workspace.columns.data()));
    return searched(workspace, ColumnTile{workspace.columns.data(), tile.rows, p_});
  }

  Panels pack(Workspace& workspace, const Tile& tile, const double* shift) const {
    const Panels z{workspace.packed.data(), tile.rows, p_ + 1, stride_};
    const double* const roots = workspace.sqrt_weights.data();
    if (x_tiling_.orientation == Orientation::rows) {
      const RowTile x = searched(workspace, workspace.X.rows(tile.begin, tile.rows));
      const ColumnTile y = searched(workspace, joined_targets(workspace, tile));
      kernels_.of<GramKernels>().pack_rows(x, y, shift, roots, z);
    } else {
      kernels_.of<GramKernels>().pack_columns(columns(workspace, tile), shift, roots, z);
    }
    if (flags_) workspace.gaps->clear_rows(z);
    return z;
  }

  void add_targets(Workspace& workspace, const Tile& tile, const Panels& x, const double* shift,
                   PrefetchCursor ahead) const {
    const bool by_rows = y_tiling_.orientation == Orientation::rows;
    const RowTile rows = by_rows ? workspace.Y.rows(tile.begin, tile.rows) : RowTile{};
    const ColumnTile columns = by_rows ? ColumnTile{} : workspace.Y.columns(tile.begin, tile.rows);
    const double* const roots = workspace.sqrt_weights.data();
    for (Index t = 0; t < apart_; t += tuning::packed_targets) {
      const Index count = std::min(tuning::packed_targets, apart_ - t);
      const Panels y{workspace.targets.data(), tile.rows, count, stride_};
      if (by_rows) {
        const double* const first = static_cast<const double*>(rows.data) + t;
        kernels_.of<GramKernels>().pack_rows({first, tile.rows, count, rows.stride}, {}, shift + t,
                                             roots, y);
      } else {
        kernels_.of<GramKernels>().pack_columns({columns.columns + t, tile.rows, count}, shift + t,
                                                roots, y);
      }
      double* const sums = tile.sums + triangle_ + t * panels_ * lanes_;
      const Index lines = ahead.end - ahead.next;
      const PrefetchCursor share{ahead.next + lines * t / apart_,
                                 ahead.next + lines * (t + count) / apart_, ahead.offset};
      kernels_.of<GramKernels>().cross_targets(x, y, sums, tile.sums + rectangle_ + t, share);
    }
  }

  // For j <= i.
  double total(Index i, Index j) const {
    if (form_ == Form::dots) {
      const double* const partial = totals_.data() + (i * (i + 1) / 2 + j) * lanes_;
      return std::accumulate(partial, partial + lanes_, 0.0);
    }
    return totals_[in_triangle(i, j, lanes_)];
  }

  double target_total(Index t, Index j) const {
    return totals_[triangle_ + (t & -lanes_) * panels_ * lanes_ + in_blocks(t, j, lanes_)];
  }

  Context& context_;
  const Kernels& kernels_;
  const View &X_, &Y_;
  const double* weights_;
  Form form_;
  Index apart_;  // the targets that are packed apart: all or none
  Index p_;      // the other columns of [X Y]; the ones come after them
  Index lanes_, panels_;
  // Where the sums end: of the lower triangle, then of Y'[X 1], then of the squares of Y.
  Index triangle_, rectangle_, size_;
  Index rows_;    // per tile
  Index stride_;  // between packed panels
  Tiling x_tiling_, y_tiling_;
  Buffer totals_;
  std::optional<Preconditioner> preconditioner_;
  std::uint8_t* flags_ = nullptr;
  const SparseView* S_ = nullptr;
  SparseCheck* check_ = nullptr;
  Index sparse_size_ = 0;  // of the sums of S, which come after the others
};

// Runs the pass until its shifts are near the means. False if rows of no weight must be muted.
bool run_centred(CrossPass& pass, const Kernels& kernels, const View& X, const View& Y,
                 const double* weights, double* shift, double* offset, double* out,
                 double* corner) {
  const Index p = X.cols + Y.cols;
  sample_shifts(kernels, X, weights, shift);
  sample_shifts(kernels, Y, weights, shift + X.cols);
  for (int tries = centring_tries;;) {
    pass.run(shift);
    pass.centre(offset, out, corner);
    if (!all_finite(offset, p) && can_mute(X, weights)) return false;
    if (!pass.is_far_from_mean(offset, out, corner) || !--tries) return true;
    for (Index j = 0; j < p; ++j) shift[j] += offset[j];
  }
}

}  // namespace

double cross_products(Context& context, const View& X, const View& Y, const double* weights,
                      double* shift, double* offset, double* out, double* corner) {
  if (is_wide(X, Y, !corner)) {
    return wide_cross_products(context, X, Y, weights, shift, offset, out, corner);
  }
  CrossPass pass(context, X, Y, weights, form_for(X, Y, !corner));
  if (run_centred(pass, *context.kernels, X, Y, weights, shift, offset, out, corner)) {
    return pass.weight();
  }
  return cross_products(context, muted(X, weights), muted(Y, weights), weights, shift, offset, out,
                        corner);
}

double cross_products(Context& context, const View& X, const View& Y, const double* weights,
                      double* shift, double* offset, double* out, double* corner,
                      const SparseView& S, double* sparse_out) {
  const Index sums = S.cols * round_up(X.cols + Y.cols + 1, line_doubles);
  if (is_wide(X, Y, false) || form_for(X, Y, false) == Form::apart ||
      sums > tuning::max_joined_sums) {
    const double weight = cross_products(context, X, Y, weights, shift, offset, out, corner);
    sparse_products(context, S, X, Y, shift, weights, sparse_out);
    return weight;
  }
  SparseCheck check(S);
  CrossPass pass(context, X, Y, weights, Form::panels);
  pass.add_sparse_products(S, &check);
  if (!run_centred(pass, *context.kernels, X, Y, weights, shift, offset, out, corner)) {
    return cross_products(context, muted(X, weights), muted(Y, weights), weights, shift, offset,
                          out, corner, S, sparse_out);
  }
  check.throw_if_malformed();
  pass.write_sparse_products(sparse_out);
  return pass.weight();
}

double complete_cross_products(Context& context, const View& X, const View& Y,
                               const double* weights, double* shift, double* offset, double* out,
                               double* corner, std::uint8_t* flags) {
  sample_shifts(*context.kernels, X, weights, shift);
  sample_shifts(*context.kernels, Y, weights, shift + X.cols);
  CrossPass pass(context, X, Y, weights, form_for(X, Y, true));
  pass.leave_out_gaps(flags);
  pass.run(shift);
  pass.centre(offset, out, corner);
  const Index p = X.cols + Y.cols;
  const bool finite =
      all_finite(offset, p) && all_finite(out, X.cols * p) && all_finite(corner, Y.cols);
  return finite && !pass.is_far_from_mean(offset, out, corner) ? pass.weight() : 0;
}

void transformed_cross_products(Context& context, const View& X, const View& Y,
                                const double* weights, const double* shift, const double* offset,
                                const Index* order, const double* T, double* out) {
  if (is_wide(X, Y, true)) {
    return wide_transformed_cross_products(context, X, Y, weights, shift, offset, order, T, out);
  }
  CrossPass pass(context, X, Y, weights, Form::panels);
  pass.transform_by(offset, order, T);
  pass.run(shift);
  const Buffer means(X.cols + Y.cols);
  pass.centre(means.data(), out);
  if (!all_finite(means.data(), X.cols + Y.cols) && can_mute(X, weights)) {
    transformed_cross_products(context, muted(X, weights), muted(Y, weights), weights, shift,
                               offset, order, T, out);
  }
}

}  // namespace steepest
