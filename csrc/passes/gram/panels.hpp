// What the passes share that pack rows of [X Y 1] in panels and multiply them.
#pragma once

#include <vector>

#include "passes/gram/gram.hpp"
#include "runtime/buffer.hpp"

namespace steepest {

// A shift of p columns, as the packing kernels take it.
inline void pad_shift(const double* shift, Index p, double* out) {
  std::fill(std::copy_n(shift, p, out), out + round_up(p + 1, line_doubles), 0.0);
  out[p] = -1;
}

// Columns [first, first + count) of z, as far as it has them. `first` starts a panel.
inline Panels columns_of(const Panels& z, Index first, Index count, Index lanes) {
  return {z.data + first / lanes * z.stride, z.rows, std::min(count, z.cols - first), z.stride};
}

inline Panels rows_of(const Panels& z, Index first, Index count, Index lanes) {
  return {z.data + first * lanes, std::min(count, z.rows - first), z.cols, z.stride};
}

// The sums of GramKernels::cross.
constexpr Index triangle_size(Index panels, Index lanes) {
  return panels * (panels + 1) / 2 * lanes * lanes;
}

// Where entry (i, j) is in its row of blocks. The lanes are a power of two.
constexpr Index in_blocks(Index i, Index j, Index lanes) {
  return ((j & -lanes) + (i & (lanes - 1))) * lanes + (j & (lanes - 1));
}

// For j <= i.
constexpr Index in_triangle(Index i, Index j, Index lanes) {
  const Index top = i & -lanes;
  return top * (top + lanes) / 2 + in_blocks(i, j, lanes);
}

// Takes packed rows [z 1] to [(z - offset)[order] T, 1], for an upper triangle T of p columns.
class Preconditioner {
 public:
  // `stride` is that of the panels to come. The ones lead the order and carry the offsets.
  Preconditioner(Index lanes, Index stride, Index p, const double* offset, const Index* order,
                 const double* T)
      : entries_(Buffer::padded(nullptr, round_up(p + 1, lanes) * (p + 1))),
        T_{entries_.data(), p + 1, p + 1, (p + 1) * lanes} {
    const auto entry = [&](Index k, Index j) -> double& {
      return T_.data[j / lanes * T_.stride + k * lanes + j % lanes];
    };
    const auto start = [&](Index j) { return j / lanes * stride + j % lanes; };
    column_starts_.push_back(start(p));
    entry(0, p) = 1;
    for (Index k = 0; k < p; ++k) {
      column_starts_.push_back(start(order[k]));
      for (Index j = k; j < p; ++j) {
        entry(k + 1, j) = T[k * p + j];
        entry(0, j) -= offset[order[k]] * T[k * p + j];
      }
    }
  }

  // `room` is as large as z's.
  Panels apply(const Kernels& kernels, const Panels& z, double* room, PrefetchCursor& ahead) const {
    const Panels out{room, z.rows, z.cols, z.stride};
    kernels.of<GramKernels>().transform(z, column_starts_.data(), T_, out, &ahead);
    return out;
  }

 private:
  Buffer entries_;
  Panels T_;
  std::vector<Index> column_starts_;
};

}  // namespace steepest
