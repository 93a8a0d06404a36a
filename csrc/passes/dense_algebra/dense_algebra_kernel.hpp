// What dense algebra needs beside the wide Gram's products: packing, substitution and
// reflection.
#pragma once

#include "passes/dense_algebra/dense_algebra.hpp"
#include "tiles/simd.hpp"

namespace steepest {
namespace {
namespace algebra {

void pack(Strided x, double sign, Panels out) {
  if (x.across == 1) {
    for (Index i = 0; i < x.rows; ++i) {
      each_vector(x.cols, [&](Index j, auto cols) INLINED {
        store(out.data + j / W * out.stride + i * W, sign * load(x.data + i * x.down + j, cols));
      });
    }
    return;
  }
  for (Index j = 0; j < x.cols; j += W) {
    double* const panel = out.data + j / W * out.stride;
    each_vector(x.rows, [&](Index i, auto rows) INLINED {
      Vec block[W];
      UNROLL for (int k = 0; k < W; ++k) {
        block[k] = j + k < x.cols ? sign * load(x.data + (j + k) * x.across + i, rows) : Vec{};
      }
      transpose(block);
      UNROLL for (int k = 0; k < W; ++k) {
        if (i + k < x.rows) store(panel + (i + k) * W, block[k]);
      }
    });
  }
}

void unpack(Panels x, Strided out) {
  if (out.across == 1) {
    for (Index i = 0; i < out.rows; ++i) {
      each_vector(out.cols, [&](Index j, auto cols) INLINED {
        store(out.data + i * out.down + j, load(x.data + j / W * x.stride + i * W), cols);
      });
    }
    return;
  }
  for (Index j = 0; j < out.cols; j += W) {
    const double* const panel = x.data + j / W * x.stride;
    each_vector(out.rows, [&](Index i, auto rows) INLINED {
      Vec block[W];
      UNROLL for (int k = 0; k < W; ++k) {
        block[k] = i + k < out.rows ? load(panel + (i + k) * W) : Vec{};
      }
      transpose(block);
      UNROLL for (int k = 0; k < W; ++k) {
        if (j + k < out.cols) store(out.data + (j + k) * out.across + i, block[k], rows);
      }
    });
  }
}

void column_squares(Panels x, double* out) {
  each_vector(x.cols, [&](Index j, auto cols) INLINED {
    const double* const panel = x.data + j / W * x.stride;
    Vec sums{};
    for (Index i = 0; i < x.rows; ++i) sums = fma(load(panel + i * W), load(panel + i * W), sums);
    store(out + j, sums, cols);
  });
}

// N panels at a time, so that their sums do not wait for each other.
template <int N = tuning::algebra::substituted_panels>
void substitute(const double* factors, double pivot, Panels x) {
  const Index last = (x.rows - 1) * W;
  for (; x.cols > (N - 1) * W; x.cols -= N * W, x.data += N * x.stride) {
    Vec sums[N] = {};
    for (Index k = 0; k < last; k += W) {
      const Vec factor = splat(factors[k]);
      UNROLL for (int v = 0; v < N; ++v) {
        sums[v] = fma(factor, load(x.data + v * x.stride + k), sums[v]);
      }
    }
    UNROLL for (int v = 0; v < N; ++v) {
      double* const row = x.data + v * x.stride + last;
      store(row, (Vec{} - load(row) - sums[v]) / pivot);
    }
  }
  if constexpr (N > 1) substitute<N - 1>(factors, pivot, x);
}

template <int N = tuning::algebra::reflected_panels>
void reflect_columns(Reflector h, double* head, Panels x, double scale, double* squares) {
  for (; x.cols > (N - 1) * W; x.cols -= N * W, x.data += N * x.stride, head += N * x.stride) {
    Vec along[N] = {};
    for (Index top = 0; top < x.rows; top += tuning::algebra::summed_rows) {
      Vec sums[N] = {};
      for (Index i = top; i < min_index(x.rows, top + tuning::algebra::summed_rows); ++i) {
        UNROLL for (int v = 0; v < N; ++v) {
          sums[v] = fma(splat(h.tail[i]), load(x.data + v * x.stride + i * W), sums[v]);
        }
      }
      UNROLL for (int v = 0; v < N; ++v) along[v] += sums[v];
    }
    UNROLL for (int v = 0; v < N; ++v) {
      const Vec first = load(head + v * x.stride);
      along[v] = -h.tau * (along[v] + first);
      store(head + v * x.stride, first + along[v]);
    }
    Vec left[N] = {};
    for (Index i = x.rows; i-- > 0;) {  // upwards, since the last rows are still in cache
      const Vec factor = splat(h.tail[i]);
      UNROLL for (int v = 0; v < N; ++v) {
        double* const row = x.data + v * x.stride + i * W;
        const Vec value = fma(factor, along[v], load(row));
        store(row, value);
        if (squares) left[v] = fma(scale * value, scale * value, left[v]);
      }
    }
    if (!squares) continue;
    UNROLL for (int v = 0; v < N; ++v) store(squares + v * W, left[v]);
    squares += N * W;
  }
  if constexpr (N > 1) reflect_columns<N - 1>(h, head, x, scale, squares);
}

void reflect_rows(const double* u, double tau, Panels x) {
  for (Index top = 0; top < x.rows; top += W) {
    Vec along[W] = {};
    double* block = x.data + top * W;
    for (Index j = 0; j < x.cols; j += W, block += x.stride) {
      UNROLL for (int i = 0; i < W; ++i) along[i] = fma(load(u + j), load(block + i * W), along[i]);
    }
    const Vec factors = -tau * sum_each(along);
    block = x.data + top * W;
    for (Index j = 0; j < x.cols; j += W, block += x.stride) {
      const Vec part = load(u + j);
      UNROLL for (int i = 0; i < W; ++i) {
        store(block + i * W, fma(splat(factors[i]), part, load(block + i * W)));
      }
    }
  }
}

}  // namespace algebra

constexpr AlgebraKernels algebra_kernels{algebra::pack,
                                         algebra::unpack,
                                         algebra::column_squares,
                                         algebra::substitute<>,
                                         algebra::reflect_columns<>,
                                         algebra::reflect_rows};

}  // namespace

constexpr AlgebraKernels AlgebraKernels::STEEPEST_ISA = algebra_kernels;

}  // namespace steepest
