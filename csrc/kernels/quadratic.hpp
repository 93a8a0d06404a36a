// Descent on a quadratic: a step costs one product with the Hessian, whatever the row count.
#pragma once

#include "kernels/simd.hpp"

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
      const Vec along = load(d + j);
      Vec part[2] = {load(out + j), Vec{}};
      UNROLL for (int i = 0; i < W; ++i) {
        const Vec h = load(group.row[i] + j);
        dots[i] = fma(h, along, dots[i]);
        part[i % 2] = fma(h, factor[i], part[i % 2]);
      }
      store(out + j, part[0] + part[1]);
    }
    Vec part[2] = {load(out + first), first ? keep(sum_each(dots), rows) : Vec{}};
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

Index descend_quadratic(const Quadratic& q, double* d, double* gradient, double* costs,
                        Index steps) {
  for (Index step = 0; step < steps; ++step) {
    for (Index j = 0; j < q.size; j += W) {
      store(d + j, fma(-load(q.rates + j), load(gradient + j), load(d + j)));
      store(gradient + j, Vec{});
    }
    if (q.multiply) {
      q.multiply(q.owner, d, gradient);
    } else {
      add_product(q.hessian, q.size, 0, q.size, d, gradient);
    }
    Vec change{}, reach{}, steepness{};
    for (Index j = 0; j < q.size; j += W) {
      const Vec along = load(d + j), slope = load(q.slope + j), g = slope + load(gradient + j);
      store(gradient + j, g);
      change = fma(along, slope + g, change);
      reach = fma(along * load(q.diagonal + j), along, reach);
      steepness = fma(g * load(q.rates + j), g, steepness);
    }
    const double cost = costs[step] = q.cost + sum(change) / 2;
    const bool trusted = q.trust == 0 || cost >= q.trust * (q.cost + sum(reach));
    if (!trusted || !__builtin_isfinite(cost) || sum(steepness) <= q.enough) return step + 1;
  }
  return steps;
}

}  // namespace
}  // namespace steepest
