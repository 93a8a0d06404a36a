// Brings targets into their lanes, beside the rows that they share.
#pragma once

#include "passes/groups/groups.hpp"
#include "passes/small/lanes_kernel.hpp"

namespace steepest {
namespace {

// Whole batches of targets that lie side by side in each row.
template <class T>
INLINE void copy_neighbours(const PickedTargets& y, Index batches, double* out, Index stride) {
  constexpr Index rows_ahead = tuning::target_prefetch_rows;
  const char* row = y.data + y.columns[0] * y.col_step;
  for (Index i = 0; i < y.rows; ++i, row += y.row_step) {
    const Index ahead = i + rows_ahead < y.rows ? rows_ahead * y.row_step : 0;
    for (Index b = 0; b < batches; ++b) {
      const char* const from = row + b * W * sizeof(T);
      __builtin_prefetch(from + ahead + W * sizeof(T) - 1, 0, 2);
      store(out + b * stride + i * W, load(reinterpret_cast<const T*>(from)));
    }
    __builtin_prefetch(row + ahead, 0, 2);
  }
}

template <class T>
INLINE void pick_targets_of(const PickedTargets& y, double* out, Index stride) {
  constexpr bool is_float = T(0.5) != T(0);
  Index done = 0;
  if constexpr (is_float) {
    if (y.col_step == sizeof(T) && y.columns[y.count - 1] - y.columns[0] == y.count - 1) {
      done = y.count / W;
      if (done) copy_neighbours<T>(y, done, out, stride);
    }
  }
  for (Index b = done; b * W < y.count; ++b) {
    const char* column[W];
    UNROLL for (int s = 0; s < W; ++s) {
      column[s] = y.data + y.columns[min_index(b * W + s, y.count - 1)] * y.col_step;
    }
    const auto entry = [&](Index i, int s) INLINED {
      return reinterpret_cast<const T*>(column[s] + i * y.row_step);
    };
    double* const batch = out + b * stride;
    Index i = 0;
    if constexpr (is_float) {
      for (; y.row_step == sizeof(T) && i + W <= y.rows; i += W) {
        Vec v[W];
        UNROLL for (int s = 0; s < W; ++s) v[s] = load(entry(i, s));
        transpose(v);
        UNROLL for (int s = 0; s < W; ++s) store(batch + (i + s) * W, v[s]);
      }
    }
    for (; i < y.rows; ++i) {
      UNROLL for (int s = 0; s < W; ++s) batch[i * W + s] = double(*entry(i, s));
    }
  }
}

void pick_targets(const PickedTargets& targets, double* out, Index stride) {
  const PickedTargets y = targets;  // which no store can change
  switch (y.type) {
    case Type::f64:
      return pick_targets_of<double>(y, out, stride);
    case Type::f32:
      return pick_targets_of<float>(y, out, stride);
    case Type::i64:
      return pick_targets_of<std::int64_t>(y, out, stride);
    case Type::i32:
      return pick_targets_of<std::int32_t>(y, out, stride);
    case Type::u8:
      return pick_targets_of<std::uint8_t>(y, out, stride);
  }
}

bool weigh_gaps(const double* y, const double* weights, Index depth, double* y_out,
                double* weights_out) {
  Bits seen{};
  for (Index i = 0; i < depth; ++i) {
    const Vec value = load(y + i * W);
    const Bits present = value == value;
    store(y_out + i * W, where(present, value));
    store(weights_out + i * W, where(present, splat(weights ? weights[i] : 1)));
    seen |= present;
  }
  return lane_mask(seen);
}

void spread(const double* x, Index depth, double* out) {
  for (Index i = 0; i < depth; ++i) store(out + i * W, splat(x[i]));
}

}  // namespace
}  // namespace steepest
