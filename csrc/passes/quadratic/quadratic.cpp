// Gradient descent on the n x n Gram matrix, with the products threaded when n is large.
#include "passes/quadratic/quadratic.hpp"

#include "passes/quadratic/threaded_product.hpp"

namespace steepest {

Index descend_quadratic(Context& context, Index size, const double* hessian, const double* slope,
                        double cost, double cancellation_tol, const Descent& descent) {
  const Index padded = round_up(size, line_doubles);
  const Buffer vectors = Buffer::padded(nullptr, 5 * padded);
  const auto place = [&](Index k, const double* source, Index step = 1) {
    for (Index j = 0; j < size; ++j) vectors[k * padded + j] = source[j * step];
    return vectors.data() + k * padded;
  };
  double *const d = place(0, descent.position), *const g = place(1, descent.gradient);
  ThreadedProduct product{*context.kernels, hessian, size,
                          Sweep(context, size, line_doubles, size, size)};
  const Quadratic quadratic{
      .size = size,
      .hessian = hessian,
      .diagonal = place(2, hessian, size + 1),
      .slope = place(3, slope),
      .rates = place(4, descent.rates),
      .cost = cost,
      .cancellation_tol = cancellation_tol,
      .grad_tol_sq = descent.grad_tol_sq,
      .multiply = size < tuning::threaded_hessian_size ? nullptr : ThreadedProduct::multiply,
      .owner = &product};
  const Index taken = context.kernels->of<QuadraticKernels>().descend_quadratic(
      quadratic, d, g, descent.costs, descent.steps);
  std::copy_n(d, size, descent.position);
  std::copy_n(g, size, descent.gradient);
  return taken;
}

}  // namespace steepest
