// Descent on a quadratic: a step costs one product with the Hessian, whatever the row count.
#pragma once

#include "passes/quadratic/quadratic.hpp"
#include "tiles/simd.hpp"

namespace steepest {
namespace {

// Each block below the diagonal is read once and serves both its row and its column.
INLINE void add_product(const double* H, Index size, Index begin, Index end, const double* d,
                        double* out) {
  each_vector(end - begin, [&](Index offset, auto rows) INLINED {
    const Index first = begin + offset;
    const RowGroup<> group({H, size, size, size}, first, rows);
    Vec factor[W], dots[W] = {};
    UNROLL for (int i = 0; i < W; ++i) factor[i] = splat(d[first + i]);
    for (Index j = 0; j < first; j += W) {
      const Vec d_j = load(d + j);
      Vec part[2] = {load(out + j), Vec{}};
      UNROLL for (int i = 0; i < W; ++i) {
        const Vec h = load(group.row[i] + j);
        dots[i] = fma(h, d_j, dots[i]);
        part[i % 2] = fma(h, factor[i], part[i % 2]);
      }
      store(out + j, part[0] + part[1]);
    }
    Vec part[2] = {load(out + first), first ? zero_tail(sum_each(dots), rows) : Vec{}};
    UNROLL for (int i = 0; i < W; ++i) {
      if (i < rows) part[i % 2] = fma(load(group.row[i] + first, rows), factor[i], part[i % 2]);
    }
    store(out + first, part[0] + part[1]);
  });
}

void symmetric_product(const double* H, Index size, Index begin, Index end, const double* d,
                       double* out) {
  add_product(H, size, begin, end, d, out);
}

// Each step: d -= rates * g, then g = slope + H d, and J = cost + d . (slope + g) / 2.
// multiply() adds H d to `gradient`.
template <class Multiply>
INLINE Index take_steps(const Quadratic q, Index size, Multiply multiply, double* d,
                        double* gradient, double* costs, Index steps) {
  for (Index step = 0; step < steps; ++step) {
    for (Index j = 0; j < size; j += W) {
      store(d + j, fma(-load(q.rates + j), load(gradient + j), load(d + j)));
      store(gradient + j, Vec{});
    }
    multiply();
    Vec change{}, diagonal_form{}, grad_norm_sq{};
    for (Index j = 0; j < size; j += W) {
      const Vec d_j = load(d + j);
      const Vec slope = load(q.slope + j);
      const Vec g = slope + load(gradient + j);
      store(gradient + j, g);
      change = fma(d_j, slope + g, change);
      diagonal_form = fma(d_j * load(q.diagonal + j), d_j, diagonal_form);
      grad_norm_sq = fma(g * load(q.rates + j), g, grad_norm_sq);
    }
    const double cost = costs[step] = q.cost + sum(change) / 2;
    const bool accurate =
        q.cancellation_tol == 0 || cost >= q.cancellation_tol * (q.cost + sum(diagonal_form));
    if (!accurate || !__builtin_isfinite(cost) || sum(grad_norm_sq) <= q.grad_tol_sq)
      return step + 1;
  }
  return steps;
}

// A step is one chain of dependent operations, so a small problem is kept out of memory: with
// its size fixed and its arrays local, the compiler holds it in registers.
template <int Size>
Index descend_in_registers(const Quadratic& q, double* d, double* gradient, double* costs,
                           Index steps) {
  constexpr int vectors = (Size + W - 1) / W;
  Vec H[Size][vectors] = {}, x[vectors], g[vectors];
  for (Index i = 0; i < q.size; ++i) __builtin_memcpy(H[i], q.hessian + i * q.size, 8 * q.size);
  __builtin_memcpy(x, d, sizeof x);
  __builtin_memcpy(g, gradient, sizeof g);
  const auto multiply = [&]() INLINED {
    UNROLL for (int v = 0; v < vectors; ++v) {
      Vec part[2] = {H[0][v] * x[0][0], H[1][v] * x[0][1]};
      UNROLL for (int i = 2; i < Size; ++i) part[i % 2] =
          fma(H[i][v], splat(x[i / W][i % W]), part[i % 2]);
      g[v] = part[0] + part[1];
    }
  };
  steps = take_steps(q, Size, multiply, reinterpret_cast<double*>(x), reinterpret_cast<double*>(g),
                     costs, steps);
  __builtin_memcpy(d, x, sizeof x);
  __builtin_memcpy(gradient, g, sizeof g);
  return steps;
}

Index descend_quadratic(const Quadratic& q, double* d, double* gradient, double* costs,
                        Index steps) {
  if (q.size <= 4) return descend_in_registers<4>(q, d, gradient, costs, steps);
  if (q.size <= 6) return descend_in_registers<6>(q, d, gradient, costs, steps);
  if (q.size <= 8) return descend_in_registers<8>(q, d, gradient, costs, steps);
  const auto multiply = [&]() INLINED {
    if (q.multiply) return q.multiply(q.owner, d, gradient);
    add_product(q.hessian, q.size, 0, q.size, d, gradient);
  };
  return take_steps(q, q.size, multiply, d, gradient, costs, steps);
}

constexpr QuadraticKernels quadratic_kernels{
    .symmetric_product = symmetric_product,
    .descend_quadratic = descend_quadratic,
};

}  // namespace

constexpr QuadraticKernels QuadraticKernels::STEEPEST_ISA = quadratic_kernels;

}  // namespace steepest
