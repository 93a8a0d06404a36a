// Matrices packed in panels, on which all dense algebra works.
#pragma once

#include "passes/dense_algebra/dense_algebra.hpp"
#include "passes/gram/panels.hpp"
#include "passes/gram/wide_gram.hpp"
#include "runtime/pipeline.hpp"
#include "tuning.hpp"

namespace steepest {

inline Strided transposed(const Strided& x) { return {x.data, x.cols, x.rows, x.across, x.down}; }

// Rows [top, top + rows) and columns [left, left + cols) of x, as far as it has them.
inline Strided part_of(const Strided& x, Index top, Index rows, Index left, Index cols) {
  return {x.data + top * x.down + left * x.across, std::min(rows, x.rows - top),
          std::min(cols, x.cols - left), x.down, x.across};
}

inline void fill_with_zeros(Strided x) {
  if (x.across != 1) x = transposed(x);
  for (Index i = 0; i < x.rows; ++i) std::fill_n(x.data + i * x.down, x.cols, 0.0);
}

// What the algorithms share: the kernels, on packed matrices, and a list of tasks.
class Algebra {
 protected:
  // The tasks take strips of `cols` columns, and make `products` multiply-adds in all.
  Algebra(Context& context, Index cols, double products)
      : context_(context),
        kernels_(context.kernels->of<AlgebraKernels>()),
        lanes_(context.kernels->lanes),
        side_(strip_width(cols, worthwhile_threads(context, products))),
        strips_(ceil_div(cols, side_)),
        threads_(int(std::min(worthwhile_threads(context, products), strips_))) {}

  static Index worthwhile_threads(const Context& context, double products) {
    const double worthwhile = products / tuning::algebra::products_per_thread;
    return Index(std::clamp<double>(worthwhile, 1, context.threads));
  }

  // The widest strip, which depends on the shape alone.
  static Index block_width(Index cols) {
    return std::min(
        round_up(cols / tuning::algebra::wanted_strips + 1, tuning::wide::side_multiple),
        tuning::algebra::widest_strip);
  }

  // An even part of a block, which leaves each thread several strips if it can.
  static Index strip_width(Index cols, Index threads) {
    using tuning::wide::side_multiple, tuning::wide::slack;
    const Index block = block_width(cols);
    Index side = block;
    while (side > side_multiple && (block % side || cols < slack * threads * side)) {
      side -= side_multiple;
    }
    return side;
  }

  // Calls task(index, thread) for each index. A task may wait for those before it.
  template <class Task>
  void run(Index tasks, Task task) const {
    Pipeline::run(context_, {1, {tasks}, 0, 1, int(std::min<Index>(threads_, tasks))},
                  [&](Index, Index, Index index, int thread) { task(index, thread); });
  }

  // The spare row keeps the panels off each other's cache sets.
  Index room(Index rows, Index cols) const {
    return (round_up(rows, lanes_) + 1) * round_up(cols, line_doubles);
  }
  Panels panels(double* data, Index rows, Index cols) const {
    return {data, rows, cols, (round_up(rows, lanes_) + 1) * lanes_};
  }
  Panels rows(const Panels& x, Index first, Index count) const {
    return rows_of(x, first, count, lanes_);
  }
  Panels columns(const Panels& x, Index first, Index count) const {
    return columns_of(x, first, count, lanes_);
  }
  double& at(const Panels& x, Index i, Index j) const {
    return x.data[(j >> __builtin_ctzll(lanes_)) * x.stride + i * lanes_ + (j & (lanes_ - 1))];
  }

  // Sets the rows from `first` on to zero, with their padding.
  void clear(const Panels& x, Index first = 0) const {
    const Index count = (round_up(x.rows, lanes_) - first) * lanes_;
    for (Index j = 0; j < x.cols; j += lanes_) std::fill_n(&at(x, first, j), count, 0.0);
  }

  void pack_negated(const Strided& x, const Panels& out) const {
    kernels_.pack(x, -1, out);
    clear(out, out.rows);
  }

  // out += a'b
  void add_product(const Panels& a, const Panels& b, const Panels& out) const {
    using tuning::wide::step_rows;
    for (Index k = 0; k < a.rows; k += step_rows) {
      context_.kernels->of<WideGramKernels>().add_product(rows(a, k, step_rows),
                                                          rows(b, k, step_rows), false,
                                                          {out.data, lanes_ * lanes_, out.stride});
    }
  }

  Context& context_;
  const AlgebraKernels& kernels_;
  const Index lanes_, side_, strips_;
  const int threads_;
};

}  // namespace steepest
