// The product of a symmetric matrix and a vector, on the pool.
#pragma once

#include "passes/quadratic/quadratic.hpp"
#include "tiles/sweep.hpp"

namespace steepest {

// out += H d, from the lower triangle (BLAS's SYMV), by strips of rows.
struct ThreadedProduct {
  const Kernels& kernels;
  const double* hessian;
  Index size;
  Sweep sweep;

  static void multiply(void* owner, const double* d, double* out) {
    ThreadedProduct& self = *static_cast<ThreadedProduct*>(owner);
    const Index strips = ceil_div(self.size, line_doubles);
    self.sweep.run(
        [&](const Tile& tile) {
          // Short and long strips of the triangle alternate, so that blocks weigh the same.
          const Index k = tile.begin / line_doubles;
          const Index begin = (k % 2 ? strips - 1 - k / 2 : k / 2) * line_doubles;
          self.kernels.of<QuadraticKernels>().symmetric_product(
              self.hessian, self.size, begin, std::min(self.size, begin + line_doubles), d,
              tile.sums);
        },
        [&](const double* sums) {
          for (Index j = 0; j < self.size; ++j) out[j] += sums[j];
        });
  }
};

}  // namespace steepest
