// The predictions of many targets, as a matrix product in the wide Gram's register tile.
//
// The slopes are packed once. A task takes some rows and a group of targets, and packs those rows
// transposed, a step of features at a time. Only the steps set the rounding.
#pragma once

#include <numeric>

#include "passes/dense_algebra/packed.hpp"
#include "passes/predict/predict.hpp"
#include "tiles/loader.hpp"
#include "tiles/sweep.hpp"

namespace steepest {

class ManyTargets : Algebra {
 public:
  ManyTargets(Context& context, const View& X, Index targets, const double* shift)
      : Algebra(context, targets, double(X.cols) * targets * tuning::algebra::packing_products),
        X_(X),
        targets_(targets),
        group_(round_up(ceil_div(targets, ceil_div(targets, tuning::product_targets)),
                        tuning::wide::side_multiple)),
        groups_(ceil_div(targets, group_)),
        orientation_(natural_orientation(*context.kernels, X)),
        tile_rows_(tile_rows()),
        step_(std::min(X.cols, tuning::wide::step_rows)),
        is_shifted_(shift),
        shift_(Buffer::padded(shift, X.cols)),
        in_order_(step_) {
    std::iota(in_order_.begin(), in_order_.end(), 0);
  }

  bool predict(const double* w, const double* b, double* out) const {
    const Index n = X_.cols;
    const Buffer memory(room(n, targets_));
    const Panels slopes = panels(memory.data(), n, targets_);
    const Strided given{const_cast<double*>(w), n, targets_, 1, n};
    run(strips_, [&](Index strip, int) {
      const Index left = strip * side_;
      kernels_.pack(part_of(given, 0, n, left, side_), 1, columns(slopes, left, side_));
    });

    const Index work =
        tile_rows_ * (row_work(X_) + group_ + n * group_ / tuning::products_per_work);
    Sweep sweep(context_, ceil_div(X_.rows, tile_rows_) * groups_, 1, work, 0);
    auto workspaces = per_thread<Workspace>(sweep, *this);
    std::atomic<bool> finite{true};
    sweep.run([&](const Tile& task) {
      Workspace& workspace = workspaces[task.thread_id];
      const Index top = task.begin / groups_ * tile_rows_, left = task.begin % groups_ * group_;
      const Panels sums = multiply(workspace, top, columns(slopes, left, group_));
      double* const to = out + top * targets_ + left;
      if (!context_.kernels->of<PredictKernels>().write_sums(sums, b + left, to, targets_)) {
        finite = false;
      }
      clear(sums, sums.rows);  // the padding of a short tile, which a full one may follow
    });
    return finite;
  }

 private:
  struct Workspace {
    explicit Workspace(const ManyTargets& pass)
        : loader(*pass.context_.kernels, pass.X_, {pass.orientation_, pass.tile_rows_}),
          packed(pass.room(pass.step_, pass.tile_rows_)),
          sums(Buffer::padded(nullptr, pass.room(pass.tile_rows_, pass.group_))) {}
    Loader loader;
    Buffer packed, sums;
  };

  Index tile_rows() const {
    const Index wanted = std::max(X_.cols, tuning::product_sums / group_);
    const Index share = X_.rows * groups_ / (tuning::wide::slack * context_.threads);
    // The loader may have to copy whole rows.
    const Index fitting =
        std::max(tuning::l2_numbers / row_work(X_), X_.rows / tuning::planned_threads);
    const Index rows = round_up(std::min({wanted, share, fitting}), tuning::row_multiple);
    return std::clamp(rows, tuning::product_rows.min, tuning::product_rows.max);
  }

  // The rows from `top` times these slopes.
  Panels multiply(Workspace& workspace, Index top, const Panels& slopes) const {
    const Index count = std::min(tile_rows_, X_.rows - top);
    const bool by_rows = orientation_ == Orientation::rows;
    const RowTile row_tile = by_rows ? workspace.loader.rows(top, count) : RowTile{};
    const ColumnTile column_tile = by_rows ? ColumnTile{} : workspace.loader.columns(top, count);
    const Panels sums = rows(panels(workspace.sums.data(), tile_rows_, slopes.cols), 0, count);
    for (Index j = 0; j < X_.cols; j += step_) {
      const Panels x = panels(workspace.packed.data(), std::min(step_, X_.cols - j), count);
      by_rows ? pack(row_tile, j, x) : pack(column_tile, j, x);
      add_product(x, rows(slopes, j, step_), sums);
    }
    return sums;
  }

  // Row k of `out` = column first + k of the tile, less its shift.
  void pack(const ColumnTile& tile, Index first, const Panels& out) const {
    context_.kernels->of<WideGramKernels>().pack_transposed(
        {tile.columns + first, tile.rows, out.rows}, in_order_.data(), shift_.data() + first,
        nullptr, out);
  }

  void pack(const RowTile& tile, Index first, const Panels& out) const {
    double* const start = static_cast<double*>(const_cast<void*>(tile.data)) + first;
    kernels_.pack({start, out.rows, tile.rows, 1, tile.stride}, 1, out);
    for (Index i = 0; is_shifted_ && i < tile.rows; i += lanes_) {
      double* row = &at(out, 0, i);
      for (Index k = 0; k < out.rows; ++k, row += lanes_) {
        const double shift = shift_[first + k];
        for (Index lane = 0; lane < lanes_; ++lane) row[lane] -= shift;
      }
    }
  }

  const View& X_;
  Index targets_, group_, groups_;
  Orientation orientation_;
  Index tile_rows_, step_;
  bool is_shifted_;
  Buffer shift_;
  std::vector<Index> in_order_;
};

}  // namespace steepest
