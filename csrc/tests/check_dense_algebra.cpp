// Each factorisation multiplied back out with plain loops, by rows and by columns.
#include <cmath>

#include "passes/dense_algebra/dense_algebra.hpp"
#include "tests/check.hpp"

namespace steepest::checks {
namespace {

double& at(const Strided& x, Index i, Index j) { return x.data[i * x.down + j * x.across]; }

Strided flipped(const Strided& x) { return {x.data, x.cols, x.rows, x.across, x.down}; }

// From -1 to 1, with no pattern that would lower a matrix's rank.
double scattered(Index i, Index j) { return std::sin(double(1 + i * i + 3 * j * j + 7 * i * j)); }

double identity(Index i, Index j) { return i == j; }

class AlgebraCheck {
 public:
  AlgebraCheck(const Kernels& kernels, Edge edge, bool by_rows, Index n)
      : context_{.kernels = &kernels, .threads = 3}, memory_(edge), by_rows_(by_rows), n_(n) {}

  void products() {
    const Strided a = matrix(m_, n_, scattered), b = matrix(n_, 5, scattered), out = zeros(m_, 5);
    multiply(context_, a, b, out);
    expect_same(out, product(a, b), "multiply");
  }

  void triangles() {
    const Strided U = triangle(), inverse = zeros(n_, n_);
    invert_upper(context_, U, inverse);
    expect_same(product(U, inverse), matrix(n_, n_, identity), "invert_upper");

    const Strided B = matrix(n_, 3, scattered), solved = zeros(n_, 3);
    solve_transposed(context_, U, B, solved);
    expect_same(product(flipped(U), solved), B, "solve_transposed");

    const Strided A = gram(U), root = zeros(n_, n_);
    const Strided variances = zeros(n_, 1);
    expect(inverse_cholesky(context_, A, nullptr, root, variances.data), "positive definite");
    expect_same(root, inverse, "inverse_cholesky");
    at(A, n_ - 1, n_ - 1) = -1;
    expect(!inverse_cholesky(context_, A, nullptr, root, variances.data), "not positive definite");
  }

  void pivots() {
    const Index rank = (n_ + 1) / 2;
    const Strided A = gram(matrix(rank, n_, scattered)), U = zeros(n_, n_);
    std::vector<Index> order(n_);
    expect(pivoted_cholesky(context_, A, 1e-9, U, order.data()) == rank, "rank");
    const auto permuted = [&](Index i, Index j) { return at(A, order[i], order[j]); };
    expect_same(gram(U), matrix(n_, n_, permuted), "pivoted_cholesky");
  }

  // Reflections keep the products of the columns, of which the last two are only taken along.
  void reduction(Index known_rows) {
    const auto entry = [&](Index i, Index j) {
      return i < known_rows && j < i ? 0 : scattered(i, j);
    };
    const Strided A = matrix(m_, n_ + 2, entry), before = gram(A);
    reduce_to_triangle(context_, A, n_, known_rows);
    const auto reduced = [&](Index i, Index j) { return j < n_ && i > j ? 0 : at(A, i, j); };
    expect_same(gram(matrix(m_, n_ + 2, reduced)), before, "reduce_to_triangle");
  }

  void qr() {
    const Strided A = matrix(m_, n_, scattered), Q = zeros(m_, n_);
    std::vector<Index> order(n_);
    pivoted_qr(context_, A, n_, order.data(), Q);
    const Strided R{A.data, n_, n_, A.down, A.across};
    const auto permuted = [&](Index i, Index j) { return scattered(i, order[j]); };
    expect_same(product(Q, R), matrix(m_, n_, permuted), "pivoted_qr");
    expect_same(gram(Q), matrix(n_, n_, identity), "Q is orthonormal");
    for (Index j = 1; j < n_; ++j) {
      expect(std::abs(at(R, j, j)) <= std::abs(at(R, j - 1, j - 1)), "a falling diagonal");
    }
  }

  void bidiagonal() {
    const Strided A = matrix(m_, n_, scattered), V = zeros(n_, n_);
    bidiagonalize(context_, A, n_, V);
    const auto kept = [&](Index i, Index j) { return j == i || j == i + 1 ? at(A, i, j) : 0; };
    const Strided rotated = product(matrix(m_, n_, scattered), V);
    expect_same(gram(matrix(n_, n_, kept)), gram(rotated), "bidiagonalize");
    expect_same(gram(V), matrix(n_, n_, identity), "V is orthonormal");
  }

 private:
  Strided zeros(Index rows, Index cols) {
    return {memory_.doubles(rows * cols), rows, cols, by_rows_ ? cols : 1, by_rows_ ? 1 : rows};
  }

  template <class Entry>
  Strided matrix(Index rows, Index cols, Entry entry) {
    const Strided x = zeros(rows, cols);
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < cols; ++j) at(x, i, j) = entry(i, j);
    }
    return x;
  }

  // Upper, and well conditioned.
  Strided triangle() {
    return matrix(n_, n_, [&](Index i, Index j) {
      return i == j ? 2 : i < j ? scattered(i, j) / double(n_) : 0;
    });
  }

  Strided product(const Strided& a, const Strided& b) {
    return matrix(a.rows, b.cols, [&](Index i, Index j) {
      double sum = 0;
      for (Index k = 0; k < a.cols; ++k) sum += at(a, i, k) * at(b, k, j);
      return sum;
    });
  }

  Strided gram(const Strided& x) { return product(flipped(x), x); }

  void expect_same(const Strided& found, const Strided& expected, const char* what) {
    for (Index i = 0; i < found.rows; ++i) {
      for (Index j = 0; j < found.cols; ++j) expect_near(at(found, i, j), at(expected, i, j), what);
    }
  }

  Context context_;
  Guarded memory_;
  const bool by_rows_;
  const Index n_, m_ = 2 * n_ + 3;
};

}  // namespace

void check_dense_algebra(const Kernels& kernels) {
  for (const Index n : {1, 2, 7, 8, 9, 33, 131}) {
    for (const bool by_rows : {false, true}) {
      for (const Edge edge : {Edge::start, Edge::end}) {
        current_case = "algebra on " + std::to_string(n) + (by_rows ? " rows" : " columns");
        AlgebraCheck check(kernels, edge, by_rows, n);
        check.products();
        check.triangles();
        check.pivots();
        check.reduction(0);
        check.reduction(n);
        check.qr();
        check.bidiagonal();
      }
    }
  }
}

}  // namespace steepest::checks
