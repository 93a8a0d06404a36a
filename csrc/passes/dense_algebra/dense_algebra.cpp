// All the heavy work is add_product's, which can only add. So a matrix B from which products are
// to be taken is packed as -B, and substitution turns the sign of each row that it finishes.
#include "passes/dense_algebra/dense_algebra.hpp"

#include <cmath>

#include "passes/dense_algebra/packed.hpp"

namespace steepest {
namespace {

using namespace tuning::algebra;
using tuning::wide::step_rows;

// out = a'b. All of a is packed, and each task packs a strip of b's columns, a step at a time.
class Product : Algebra {
 public:
  Product(Context& context, const Strided& a, const Strided& b)
      : Algebra(context, b.cols, double(a.rows) * double(a.cols + packing_products) * b.cols),
        a_(a),
        b_(b) {}

  void write(const Strided& out) const {
    const Index depth = a_.rows, step = std::min(depth, step_rows);
    const Index each = room(step, side_) + room(a_.cols, side_);
    const Buffer shared(room(depth, a_.cols)), scratch(threads_ * each);
    const Panels a = panels(shared.data(), depth, a_.cols);
    run(ceil_div(a.cols, side_), [&](Index strip, int) {
      const Index left = strip * side_;
      kernels_.pack(part_of(a_, 0, depth, left, side_), 1, columns(a, left, side_));
    });
    run(strips_, [&](Index strip, int thread) {
      const Index left = strip * side_, cols = std::min(side_, b_.cols - left);
      const Panels b = panels(scratch.data() + thread * each, step, cols);
      const Panels sums = panels(b.data + room(step, side_), a.cols, cols);
      clear(sums);
      for (Index k = 0; k < depth; k += step) {
        kernels_.pack(part_of(b_, k, step, left, cols), 1, b);
        add_product(rows(a, k, step), b, sums);
      }
      kernels_.unpack(sums, part_of(out, 0, out.rows, left, cols));
    });
  }

 private:
  Strided a_, b_;
};

// An upper triangle R, packed in strips of columns that end at the diagonal.
//
// Both R'R = A and R'L = I are solved by forward substitution, a strip of R or of L to a task.
// A strip's rows need the strips of R as far as those rows, so the tasks overlap.
// A row sums the rows above its block apart from those within it, however wide the strips are.
class Triangle : Algebra {
 public:
  Triangle(Context& context, Index n, Index solutions)
      : Algebra(context, n, double(n) * n * solutions / 3),
        n_(n),
        block_(block_width(n)),
        memory_(start_of(ceil_div(n, side_))),
        scratch_(threads_ * room(n, side_)) {}

  void invert(const Strided& U, const Strided& out) {
    pack(U);
    run(strips_, [&](Index k, int thread) { invert_strip(k, thread, out, nullptr); });
  }

  void solve_transposed(const Strided& U, const Strided& B, const Strided& out) {
    pack(U);
    run(ceil_div(B.cols, side_), [&](Index k, int thread) {
      const Strided b = part_of(B, 0, n_, k * side_, side_);
      const Panels x = panels(scratch_.data() + thread * room(n_, side_), n_, b.cols);
      pack_negated(b, x);
      substitute(x, 0, -1);
      kernels_.unpack(x, part_of(out, 0, n_, k * side_, side_));
    });
  }

  bool factor_and_invert(const Strided& A, const double* diagonal, const Strided& out,
                         double* variances) {
    run(2 * strips_, [&](Index k, int thread) {
      if (k >= strips_) return invert_strip(k - strips_, thread, out, variances);
      if (failed_) return;
      pack_negated(above_diagonal(A, k), strip(k));
      for (Index j = 0, left = k * side_; diagonal && j < strip(k).cols; ++j) {
        at(strip(k), left + j, j) = -diagonal[left + j];
      }
      if (substitute(strip(k), 0, k)) ++factored_;
    });
    return !failed_;
  }

 private:
  void pack(const Strided& U) {
    run(strips_, [&](Index k, int) { kernels_.pack(above_diagonal(U, k), 1, strip(k)); });
    factored_ = strips_;
  }

  Index start_of(Index k) const { return side_ * (side_ * (k * (k + 1) / 2) + k); }

  Panels strip(Index k) const {
    const Index left = k * side_, cols = std::min(side_, n_ - left);
    return panels(memory_.data() + start_of(k), left + cols, cols);
  }

  Strided above_diagonal(const Strided& x, Index k) const {
    return part_of(x, 0, (k + 1) * side_, k * side_, side_);
  }

  // A strip of L = R'^-1, from its block down, is a band of the rows of R^-1.
  void invert_strip(Index k, int thread, const Strided& out, double* variances) {
    const Index left = k * side_, top = round_down(left, block_);
    const Panels L = panels(scratch_.data() + thread * room(n_, side_), n_ - top, strip(k).cols);
    clear(L);
    for (Index j = 0; j < L.cols; ++j) at(L, left - top + j, j) = -1;
    if (!substitute(L, top, -1)) return;
    fill_with_zeros(part_of(out, left, side_, 0, top));
    kernels_.unpack(L, transposed(part_of(out, left, side_, top, n_)));
    if (variances) kernels_.column_squares(L, variances + left);
  }

  // Solves for x, whose rows start at row `first` of R, a block's. It may be R's strip `own`.
  bool substitute(const Panels& x, Index first, Index own) {
    for (Index k = first / side_, row = 0; row < x.rows; ++k, row += side_) {
      if (k != own && !wait_for(k)) return false;
      const Panels R = rows(strip(k), first, n_);
      const Index top = round_down(row, block_);
      add_product(rows(R, 0, top), x, rows(x, row, side_));
      for (Index j = 0; j < R.cols; j += lanes_) {
        const Panels r = rows(columns(R, j, lanes_), top, block_);
        const Panels tile = rows(k == own ? columns(x, j, side_) : x, top, block_);
        const Index done = row - top + j;
        add_product(rows(r, 0, done), tile, rows(tile, done, lanes_));
        if (!finish_rows(rows(r, done, lanes_), rows(tile, done, lanes_), k == own)) return false;
      }
    }
    return true;
  }

  // Substitution within the diagonal block r. If x starts with r itself, this factors r.
  bool finish_rows(const Panels& r, const Panels& x, bool factoring) {
    for (Index i = 0; i < r.cols; ++i) {
      double pivot = at(r, i, i);
      if (factoring) {
        for (Index k = 0; k < i; ++k) pivot += at(r, k, i) * at(r, k, i);
        pivot = std::sqrt(-pivot);
        if (!(pivot > 0)) {
          failed_ = true;
          return false;
        }
      }
      kernels_.substitute(r.data + i, pivot, rows(x, 0, i + 1));
      if (factoring) at(r, i, i) = pivot;
    }
    return true;
  }

  bool wait_for(Index k) const {
    while (factored_ <= k && !failed_) std::this_thread::yield();
    return !failed_;
  }

  Index n_, block_;
  Buffer memory_, scratch_;
  std::atomic<Index> factored_{0};  // strips, which can finish only in their order
  std::atomic<bool> failed_{false};
};

// The caller picks the pivots of a band of rows. The pool then takes the band from all below it.
class PivotedCholesky : Algebra {
 public:
  PivotedCholesky(Context& context, const Strided& A, Index* order)
      : Algebra(context, A.cols, double(A.cols) * A.cols * pivoted_rows / 2),
        n_(A.cols),
        memory_(room(n_, n_)),
        remaining_(n_),
        S_(panels(memory_.data(), n_, n_)),
        order_(order) {
    run(strips_, [&](Index k, int) {
      pack_negated(part_of(A, 0, n_, k * side_, side_), columns(S_, k * side_, side_));
    });
    std::iota(order, order + n_, 0);
  }

  Index factor(double tolerance) {
    double* const remaining = remaining_.data();
    for (Index top = 0; top < n_; top += pivoted_rows) {
      const Index end = std::min(n_, top + pivoted_rows);
      for (Index j = top; j < n_; ++j) remaining[j] = -at(S_, j, j);
      for (Index i = top; i < end; ++i) {
        const Index best = std::max_element(remaining + i, remaining + n_) - remaining;
        if (!(remaining[best] > tolerance)) return i;
        if (best != i) exchange(i, best);
        const double pivot = std::sqrt(remaining[i]);
        const Panels band = rows(columns(S_, round_down(i, lanes_), n_), top, i - top + 1);
        kernels_.substitute(&at(S_, top, i), pivot, band);
        at(S_, i, i) = pivot;
        for (Index j = i + 1; j < n_; ++j) remaining[j] -= at(S_, i, j) * at(S_, i, j);
      }
      if (end < n_) eliminate(top, end);
    }
    return n_;
  }

  void write(Index rank, const Strided& out) const {
    run(strips_, [&](Index k, int) {
      const Index left = k * side_;
      kernels_.unpack(columns(S_, left, side_), part_of(out, 0, left + side_, left, side_));
      for (Index j = left; j < std::min(n_, left + side_); ++j) {
        fill_with_zeros(part_of(out, std::min(j + 1, rank), n_, j, 1));
      }
    });
  }

 private:
  // Of rows and columns i < j, in the upper triangle. `remaining_` stands for the diagonal.
  void exchange(Index i, Index j) {
    for (Index k = 0; k < i; ++k) std::swap(at(S_, k, i), at(S_, k, j));
    for (Index k = i + 1; k < j; ++k) std::swap(at(S_, i, k), at(S_, k, j));
    for (Index k = j + 1; k < n_; ++k) std::swap(at(S_, i, k), at(S_, j, k));
    std::swap(at(S_, i, i), at(S_, j, j));
    std::swap(remaining_[i], remaining_[j]);
    std::swap(order_[i], order_[j]);
  }

  void eliminate(Index top, Index end) const {
    const Panels band = rows(columns(S_, end, n_), top, end - top);
    const Panels rest = rows(columns(S_, end, n_), end, n_);
    const Index strips = ceil_div(rest.cols, side_);
    run(strips, [&](Index task, int) {
      const Index left = (strips - 1 - task) * side_;  // the tallest first
      add_product(columns(band, 0, left + side_), columns(band, left, side_),
                  columns(rest, left, side_));
    });
  }

  Index n_;
  Buffer memory_, remaining_;
  Panels S_;
  Index* order_;
};

}  // namespace

void multiply(Context& context, Strided a, Strided b, Strided out) {
  if (a.rows <= b.cols) return Product(context, transposed(a), b).write(out);
  Product(context, b, transposed(a)).write(transposed(out));
}

void invert_upper(Context& context, Strided U, Strided out) {
  Triangle(context, U.cols, U.cols).invert(U, out);
}

void solve_transposed(Context& context, Strided U, Strided B, Strided out) {
  Triangle(context, U.cols, B.cols).solve_transposed(U, B, out);
}

bool inverse_cholesky(Context& context, Strided A, const double* diagonal, Strided out,
                      double* variances) {
  return Triangle(context, A.cols, A.cols).factor_and_invert(A, diagonal, out, variances);
}

Index pivoted_cholesky(Context& context, Strided A, double tolerance, Strided out, Index* order) {
  PivotedCholesky cholesky(context, A, order);
  const Index rank = cholesky.factor(tolerance);
  cholesky.write(rank, out);
  return rank;
}

}  // namespace steepest
