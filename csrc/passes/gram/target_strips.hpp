// The products of many targets with packed rows of [X 1], and their squares.
//
// A task packs its own strip of the targets, while that stays in its cache. So the scratch does
// not grow with their number, and no target is multiplied with another.
#pragma once

#include "passes/dense_algebra/dense_algebra.hpp"
#include "passes/gram/panels.hpp"
#include "passes/gram/wide_gram.hpp"
#include "tiles/loader.hpp"

namespace steepest {

class TargetStrips {
 public:
  // Y has one part. `columns` counts those of X, and the ones.
  TargetStrips(const Kernels& kernels, const View& Y, Index columns, const WidePlan& plan)
      : kernels_(kernels),
        Y_(Y),
        lanes_(kernels.lanes),
        height_(round_up(columns, lanes_)),
        strip_(plan.strip),
        depth_(plan.strip_rows),
        strips_(plan.strips),
        copies_(plan.schedule.period),
        sums_(copies_ * strips_ * strip_size()) {
    for (int k = 0; strips_ && k < plan.schedule.threads; ++k) {
      scratch_.push_back(std::make_unique<Scratch>(*this));
    }
  }

  // Makes the targets Y - [X 1] theta', for a row of theta for each.
  void subtract(const double* theta, Index columns) {
    slopes_memory_ = Buffer(columns * round_up(Y_.cols, lanes_));
    slopes_ = {slopes_memory_.data(), columns, Y_.cols, columns * lanes_};
    const Strided given{const_cast<double*>(theta), columns, Y_.cols, 1, columns};
    kernels_.of<AlgebraKernels>().pack(given, -1, slopes_);
  }

  // The rows of one step. Only `subtract` needs them transposed too.
  struct Rows {
    Index begin;
    Panels packed, transposed;
    const double* sqrt_weights;
  };

  // `shift` is padded to whole vectors.
  void add(Index step, Index strip, int thread, const Rows& x, const double* shift) {
    const auto add_product = kernels_.of<WideGramKernels>().add_product;
    double* const sums = sums_of(step % copies_, strip);
    if (step < copies_) std::fill_n(sums, strip_size(), 0.0);
    for (Index i = 0; i < x.packed.rows; i += depth_) {
      const Panels a = rows_of(x.packed, i, depth_, lanes_);
      const Panels y = pack(*scratch_[thread], strip, x.begin + i, a.rows, shift,
                            x.sqrt_weights ? x.sqrt_weights + i : nullptr);
      for (Index j = 0; j < slopes_.rows; j += tuning::wide::step_rows) {
        const Panels w = rows_of(slopes_, j, tuning::wide::step_rows, lanes_);
        add_product(columns_of(rows_of(x.transposed, j, w.rows, lanes_), i, a.rows, lanes_),
                    columns_of(w, strip * strip_, strip_, lanes_), false,
                    {y.data, lanes_ * lanes_, y.stride});
      }
      add_product(a, y, false, {sums, lanes_ * lanes_, height_ * lanes_});
      kernels_.of<GramKernels>().add_squares(y, sums + height_ * strip_);
    }
  }

  // Writes a strip's products with the n features to rows of `out` that are `stride` apart, its
  // products with the ones to `totals`, and its squares.
  void write(Index strip, Index n, double* out, Index stride, double* totals,
             double* squares) const {
    double* const sums = sums_of(0, strip);
    for (Index copy = 1; copy < copies_; ++copy) {
      const double* const more = sums_of(copy, strip);
      for (Index k = 0; k < strip_size(); ++k) sums[k] += more[k];
    }
    const Index first = strip * strip_, count = std::min(strip_, Y_.cols - first);
    const Panels products{sums, n + 1, count, height_ * lanes_};
    const auto unpack = kernels_.of<AlgebraKernels>().unpack;
    unpack(products, {out + first, n, count, stride, 1});
    unpack(rows_of(products, n, 1, lanes_), {totals + first, 1, count, stride, 1});
    std::copy_n(sums + height_ * strip_, count, squares + first);
  }

 private:
  // The loader reads a window of Y, which slides from strip to strip and keeps its width.
  struct Scratch {
    explicit Scratch(const TargetStrips& strips)
        : window(some_columns(strips.Y_, 0, strips.strip_)),
          by_rows(stored_by_rows(window)),
          loader(strips.kernels_, window,
                 {by_rows ? Orientation::rows : Orientation::columns, strips.depth_}),
          packed(strips.strip_ * (strips.depth_ + 1)) {}
    View window;
    bool by_rows;
    Loader loader;
    Buffer packed;
  };

  // Panels of the products, and then the squares.
  Index strip_size() const { return (height_ + 1) * strip_; }

  double* sums_of(Index copy, Index strip) const {
    return sums_.data() + (copy * strips_ + strip) * strip_size();
  }

  Panels pack(Scratch& scratch, Index strip, Index begin, Index rows, const double* shift,
              const double* sqrt_weights) const {
    const Index first = strip * strip_, count = std::min(strip_, Y_.cols - first);
    const Index skipped = scratch.window.cols - count;
    scratch.window.parts[0].data = Y_.parts[0].data + (first - skipped) * Y_.parts[0].col_step;
    const Panels y{scratch.packed.data(), rows, count, (depth_ + 1) * lanes_};
    const GramKernels& kernels = kernels_.of<GramKernels>();
    if (scratch.by_rows) {
      const RowTile tile = scratch.loader.rows(begin, rows);
      const double* const start = static_cast<const double*>(tile.data) + skipped;
      kernels.pack_rows({start, rows, count, tile.stride}, {}, shift + first, sqrt_weights, y);
    } else {
      const ColumnTile tile = scratch.loader.columns(begin, rows);
      kernels.pack_columns({tile.columns + skipped, rows, count}, shift + first, sqrt_weights, y);
    }
    return y;
  }

  const Kernels& kernels_;
  const View& Y_;
  Index lanes_, height_, strip_, depth_, strips_, copies_;
  Buffer sums_, slopes_memory_;
  Panels slopes_{};  // negated; without rows unless they are subtracted
  std::vector<std::unique_ptr<Scratch>> scratch_;  // per thread
};

}  // namespace steepest
