// Householder's reflections, one at a time, on columns that lie side by side in vectors.
#include <cmath>
#include <utility>

#include "passes/dense_algebra/dense_algebra.hpp"
#include "passes/dense_algebra/packed.hpp"

namespace steepest {
namespace {

double largest_of(const double* x, Index size) {
  const auto larger = [](double a, double b) { return std::max(std::abs(a), std::abs(b)); };
  return std::reduce(x, x + size, 0.0, larger);
}

// The power of two that takes this size near to 1.
double scale_for(double size) {
  int exponent = 0;
  if (std::isfinite(size)) std::frexp(size, &exponent);
  return std::ldexp(1.0, std::clamp(-exponent, -1000, 1000));
}

double sum_of_squares(const double* x, Index size) {
  if (size <= tuning::algebra::summed_rows) return std::inner_product(x, x + size, x, 0.0);
  return sum_of_squares(x, size / 2) + sum_of_squares(x + size / 2, size - size / 2);
}

// The reflector that takes (head, tail) to (±its norm, 0). It changes the head to that, and the
// tail to its own.
Reflector reflector_of(double& head, double* tail, Index size) {
  const double largest = largest_of(tail, size);
  if (largest == 0) return {tail, 0};
  const double scale = scale_for(std::max(largest, std::abs(head))), first = head * scale;
  for (Index i = 0; i < size; ++i) tail[i] *= scale;
  const double norm = -std::copysign(std::sqrt(first * first + sum_of_squares(tail, size)), first);
  for (Index i = 0; i < size; ++i) tail[i] /= first - norm;
  head = norm / scale;
  return {tail, (norm - first) / norm};
}

class Householder : Algebra {
 public:
  Householder(Context& context, const Strided& A, Index n, Index triangle = 0)
      : Algebra(context, A.cols, 0),
        A_(A),
        n_(n),
        steps_(std::min(n, A.rows)),
        triangle_(triangle),
        strip_(lanes_ * tuning::algebra::reflected_panels),
        memory_(room(A.rows + lanes_, A.cols)),
        tails_(steps_ * (A.rows - triangle)),
        S_(rows(panels(memory_.data(), A.rows + lanes_, A.cols), 0, A.rows)),
        reflectors_(steps_) {
    kernels_.pack(A, 1, S_);
    clear(panels(S_.data, A.rows + lanes_, A.cols), A.rows);
  }

  // A strip of columns stays in cache while all the reflections so far pass over it.
  void reduce() {
    run(ceil_div(S_.cols, strip_), [&](Index task, int) {
      const Index left = task * strip_;
      for (Index k = 0; k < std::min(left + strip_, steps_); ++k) {
        if (k < left) {
          reflect(reflectors_[k], k, columns(S_, left, strip_));
        } else {
          eliminate(k, left + strip_);
        }
      }
    });
    kernels_.unpack(S_, A_);
  }

  void reduce_with_pivots(Index* order, const Strided& Q) {
    const Buffer squares = Buffer::padded(nullptr, S_.cols);
    double largest = 0;
    for (Index j = 0; j < n_; j += lanes_) {
      largest = std::max(largest, largest_of(&at(S_, 0, j), S_.rows * lanes_));
    }
    // The largest square is far above 1, which leaves more of the range to the small ones.
    const double scale = scale_for(std::max(largest, 0x1p-500)) * 0x1p480;
    for (Index i = 0; i < S_.rows; ++i) {
      for (Index j = 0; j < n_; ++j) squares[j] += std::pow(scale * at(S_, i, j), 2);
    }
    std::iota(order, order + n_, 0);
    run(steps_, [&](Index k, int) {
      const Index best = std::max_element(&squares[k], &squares[n_ - 1] + 1) - squares.data();
      std::swap(order[k], order[best]);
      for (Index i = 0; i < S_.rows; ++i) std::swap(at(S_, i, k), at(S_, i, best));
      eliminate(k, S_.cols, scale, squares.data());
    });
    kernels_.unpack(S_, A_);
    if (Q.data) write_product(reflectors_, 0, Q);
  }

  void bidiagonalize(const Strided& V) {
    const Index width = round_up(n_, line_doubles);
    const Buffer vectors = Buffer::padded(nullptr, n_ * width);
    std::vector<Reflector> of_rows(n_ - 1);
    run(n_, [&](Index k, int) {
      eliminate(k, S_.cols);
      if (k + 1 == n_) return;
      double* const u = &vectors[k * width];
      for (Index j = k + 2; j < n_; ++j) u[j] = at(S_, k, j);
      u[k + 1] = 1;
      of_rows[k] = reflector_of(at(S_, k, k + 1), u + k + 2, n_ - k - 2);
      const Index left = round_down(k + 1, lanes_);
      const Panels rest = rows(columns(S_, left, n_ - left), k + 1, S_.rows);
      kernels_.reflect_rows(u + left, of_rows[k].tau, rest);
    });
    kernels_.unpack(S_, A_);
    write_product(of_rows, 1, V);
  }

 private:
  Index tail_start(Index head) const { return std::max(head + 1, triangle_); }

  void reflect(const Reflector& h, Index head, const Panels& x, double scale = 0,
               double* squares = nullptr) const {
    const Panels tail = rows(x, tail_start(head), x.rows);
    kernels_.reflect_columns(h, x.data + head * lanes_, tail, scale, squares);
  }

  // Clears column k below the diagonal, and reflects the columns after it, as far as `end`.
  // Those before it in its panel are zero in the rows that change.
  void eliminate(Index k, Index end, double scale = 0, double* squares = nullptr) {
    const Index top = tail_start(k), size = S_.rows - top, left = round_down(k, lanes_);
    double* const tail = tails_.data() + k * (S_.rows - triangle_);
    double* const column = &at(S_, 0, k);
    for (Index i = 0; i < size; ++i) tail[i] = std::exchange(column[(top + i) * lanes_], 0.0);
    double head = std::exchange(at(S_, k, k), 0.0);
    reflectors_[k] = reflector_of(head, tail, size);
    reflect(reflectors_[k], k, columns(S_, left, end - left), scale,
            squares ? squares + left : nullptr);
    at(S_, k, k) = head;
  }

  // The first columns of the product of the reflectors. The head of the kth is row k + offset.
  void write_product(const std::vector<Reflector>& reflectors, Index offset,
                     const Strided& out) const {
    const Buffer scratch(room(out.rows, strip_));
    run(ceil_div(out.cols, strip_), [&](Index task, int) {
      const Index left = task * strip_;
      const Panels x = panels(scratch.data(), out.rows, std::min(strip_, out.cols - left));
      clear(x);
      for (Index j = 0; j < x.cols; ++j) at(x, left + j, j) = 1;
      for (Index k = left + x.cols - offset; k-- > 0;) reflect(reflectors[k], k + offset, x);
      kernels_.unpack(x, part_of(out, 0, out.rows, left, strip_));
    });
  }

  Strided A_;
  Index n_, steps_, triangle_, strip_;
  Buffer memory_, tails_;
  Panels S_;  // with a block of zero rows below it, for reflect_rows
  std::vector<Reflector> reflectors_;
};

}  // namespace

void reduce_to_triangle(Context& context, Strided A, Index n, Index triangle) {
  Householder(context, A, n, triangle).reduce();
}

void pivoted_qr(Context& context, Strided A, Index n, Index* order, Strided Q) {
  Householder(context, A, n).reduce_with_pivots(order, Q);
}

void bidiagonalize(Context& context, Strided A, Index n, Strided V) {
  Householder(context, A, n).bidiagonalize(V);
}

}  // namespace steepest
