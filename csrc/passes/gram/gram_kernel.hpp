// Cross-products Z'Z of a packed tile, one triangle, summed in registers.
// This is BLAS's SYRK, packed and blocked as in Goto and van de Geijn's matrix product.
#pragma once

#include "passes/gram/gram.hpp"
#include "tiles/linear_kernel.hpp"
#include "tiles/loader_kernel.hpp"

namespace steepest {
namespace {

constexpr int register_panels = tuning::gram_blocks<W>.register_panels;
constexpr Index l2_panels = tuning::gram_blocks<W>.l2_panels;

// Spreads a cursor's lines evenly over so many steps of a kernel. Asked for in a burst, they would
// stall the arithmetic, and then leave the memory idle. A line may be asked for more than once.
class PacedPrefetch {
 public:
  PacedPrefetch(const PrefetchCursor& ahead, Index steps) {
    if (ahead.next >= ahead.end) return;
    lines_ = ahead.next;
    offset_ = ahead.offset;
    pace_ = min_index(one, (ahead.end - ahead.next) * one / steps);
  }

  INLINE void step() {
    __builtin_prefetch(reinterpret_cast<const void*>(lines_[position_ / one] + offset_), 0, 2);
    position_ += pace_;
  }

 private:
  static constexpr std::uintptr_t one = 1 << 20, nothing = 0;
  const std::uintptr_t* lines_ = &nothing;
  std::uintptr_t offset_ = reinterpret_cast<std::uintptr_t>(&nothing);
  std::uintptr_t position_ = 0, pace_ = 0;  // in lines times `one`
};

INLINE void prefetch_next(PacedPrefetch& ahead) { ahead.step(); }
INLINE void prefetch_next(PrefetchCursor& ahead) { prefetch<1>(ahead); }

// Zeroes the rows that round the tile up to whole groups, which `transform` reads.
INLINE void pad_rows(const Panels& z) {
  for (Index j = 0; j < z.cols; j += W) {
    for (Index i = z.rows; i % W; ++i) store(z.data + j / W * z.stride + i * W, Vec{});
  }
}

// Where row i goes in a panel, and its shift: of column j, or of the panel that starts there.
struct InOrder {
  const double* shifts;

  INLINE Index place(Index i) const { return i * W; }
  INLINE double shift(Index, Index j) const { return shifts[j]; }
  INLINE auto centres(Index j) const {
    return [centre = load(shifts + j)](Index) INLINED { return centre; };
  }
};

template <class Order>
INLINE void place_rows(RowTile x, ColumnTile y, Order order, const double* sqrt_weights, Panels z) {
  const Index full = x.cols / W * W;
  each_vector(full ? x.rows : 0, [&](Index first, auto rows) INLINED {
    const RowGroup<> group(x, first, rows);
    double* out = z.data;
    for (Index j = 0; j < full; j += W, out += z.stride) {
      const auto centre = order.centres(j);
      UNROLL for (int i = 0; i < W; ++i) {
        if (i >= rows) continue;
        const Vec v = load(group.row[i] + j) - centre(first + i);
        store(out + order.place(first + i), sqrt_weights ? v * sqrt_weights[first + i] : v);
      }
    }
  });
  // The panels left hold the last columns of x, then y. One target is merged in by its lane.
  for (Index j = full; j < z.cols; j += W) {
    double* const out = z.data + j / W * z.stride;
    const Index cols = j == full ? x.cols - full : 0;
    const Bits target = j == full && y.cols ? first_lanes(cols + 1) & ~first_lanes(cols) : Bits{};
    const auto centre = order.centres(j);
    const double* const first_target = y.cols ? column_of(y, 0) : nullptr;
    for (Index i = 0; i < x.rows; ++i) {
      const Vec row = load(row_of(x, i) + full, cols);
      const Vec v = (target ? splat(first_target ? first_target[i] : 0) : row) - centre(i);
      store(out + order.place(i), sqrt_weights ? v * sqrt_weights[i] : v);
    }
  }
  for (Index t = 1; t < y.cols; ++t) {
    const Index j = x.cols + t;
    double* const out = z.data + j / W * z.stride + j % W;
    for (Index i = 0; i < x.rows; ++i) {
      const double v = column_of(y, t)[i] - order.shift(i, j);
      out[order.place(i)] = sqrt_weights ? v * sqrt_weights[i] : v;
    }
  }
}

template <class Order>
INLINE void place_columns(ColumnTile x, Order order, const double* sqrt_weights, Panels z) {
  for (Index j = 0; j < z.cols; j += W) {
    double* const out = z.data + j / W * z.stride;
    const auto centre = order.centres(j);
    const auto put = [&](Index i, Vec v) INLINED {
      v -= centre(i);
      store(out + order.place(i), sqrt_weights ? v * sqrt_weights[i] : v);
    };
    if (j + W <= x.cols) {
      each_row(x, j, whole, put);
    } else {
      each_row(x, j, x.cols - j, put);
    }
  }
}

void pack_rows(RowTile x, ColumnTile y, const double* shift, const double* sqrt_weights, Panels z) {
  place_rows(x, y, InOrder{shift}, sqrt_weights, z);
  pad_rows(z);
}

void pack_columns(ColumnTile x, const double* shift, const double* sqrt_weights, Panels z) {
  place_columns(x, InOrder{shift}, sqrt_weights, z);
  pad_rows(z);
}

// sums[i][v] = the sum over k < depth of a(k, i) * (row k of panel v of b).
template <int Rows, int N, class Scalar, class Ahead>
INLINE void multiply_panels(Scalar a, const double* b, Index stride, Index depth,
                            Vec (&sums)[Rows][N], Ahead& ahead) {
  for (Index k = 0; k < depth; ++k) {
    prefetch_next(ahead);
    Vec row[N];
    UNROLL for (int v = 0; v < N; ++v) row[v] = load(b + v * stride + k * W);
    UNROLL for (int i = 0; i < Rows; ++i) {
      const Vec factor = splat(a(k, i));
      UNROLL for (int v = 0; v < N; ++v) sums[i][v] = fma(factor, row[v], sums[i][v]);
    }
  }
}

// Calls body(p, Count<N>) over panels [begin, end), at most N at a time.
template <int N = register_panels, class Body>
INLINE void each_panel_group(Index begin, Index end, Body body) {
  // Two pairs keep the multipliers busier than three panels and then one.
  for (; end - begin >= N && !(N == 3 && end - begin == 4); begin += N) body(begin, Count<N>{});
  if constexpr (N > 1) each_panel_group<N - 1>(begin, end, body);
}

INLINE Index groups_in(Index panels) { return (panels + register_panels - 1) / register_panels; }

// The micro-kernel: out += a'b, for `Rows` columns of the panel a and N panels of b.
template <int Rows, int N>
__attribute__((noinline)) void cross_block(const double* a, const double* b, Index stride,
                                           Index depth, double* out, PacedPrefetch& shared) {
  UNROLL for (int line = 0; line < (N * W * W + 7) / 8; ++line) __builtin_prefetch(out + line * 8);
  PacedPrefetch ahead = shared;
  Vec sums[Rows][N] = {};
  const auto scalar = [a](Index k, int i) INLINED { return a[k * W + i]; };
  multiply_panels(scalar, b, stride, depth, sums, ahead);
  shared = ahead;
  UNROLL for (int v = 0; v < N; ++v) {
    UNROLL for (int i = 0; i < Rows; ++i) {
      double* const to = out + (v * W + i) * W;
      store(to, load(to) + sums[i][v]);
    }
  }
}

// Calls body(Count<count>), for 1 <= count <= Most.
template <int Most, class Body>
INLINE void with_count(Index count, Body body) {
  if constexpr (Most > 1) {
    if (count < Most) return with_count<Most - 1>(count, body);
  }
  body(Count<Most>{});
}

// Block q of out += (panel p of a)'(panel q of b), for q in [begin, end).
INLINE void cross_panel(const Panels& a, Index p, const Panels& b, Index begin, Index end,
                        double* out, PacedPrefetch& ahead) {
  with_count<W>(min_index(W, a.cols - p * W), [&](auto cols) INLINED {
    each_panel_group(begin, end, [&](Index q, auto count) INLINED {
      cross_block<decltype(cols)::value, decltype(count)::value>(
          a.data + p * a.stride, b.data + q * b.stride, b.stride, b.rows, out + q * W * W, ahead);
    });
  });
}

void cross(Panels z, double* sums, PrefetchCursor next) {
  const Index panels = (z.cols + W - 1) / W;
  Index groups = 0;
  for (Index p = 0; p < panels; ++p) groups += groups_in(p + 1);
  PacedPrefetch ahead(next, groups * z.rows);
  for (Index first = 0; first < panels; first += l2_panels) {
    for (Index p = first; p < panels; ++p) {
      const Index end = min_index(first + l2_panels, p + 1);
      cross_panel(z, p, z, first, end, sums + p * (p + 1) / 2 * W * W, ahead);
    }
  }
}

INLINE void add_panel_squares(const Panels& y, Index p, double* squares) {
  Vec partial[W] = {};
  each_vector(y.rows, [&](Index first, auto rows) INLINED {
    UNROLL for (int i = 0; i < W; ++i) {
      const Vec v = load(y.data + p * y.stride + (first + i) * W);
      if (i < rows) partial[i] = fma(v, v, partial[i]);
    }
  });
  UNROLL for (int i = 1; i < W; ++i) partial[0] += partial[i];
  store(squares + p * W, load(squares + p * W) + partial[0]);
}

void add_squares(Panels y, double* squares) {
  for (Index p = 0; p * W < y.cols; ++p) add_panel_squares(y, p, squares);
}

void cross_targets(Panels x, Panels y, double* sums, double* squares, PrefetchCursor next) {
  const Index panels = (x.cols + W - 1) / W;
  PacedPrefetch ahead(next, (y.cols + W - 1) / W * groups_in(panels) * y.rows);
  for (Index p = 0; p * W < y.cols; ++p) {
    cross_panel(y, p, x, 0, panels, sums + p * panels * W * W, ahead);
    add_panel_squares(y, p, squares);
  }
}

// Adds the dot products of `Rows` columns of z from `top` with `Cols` columns from `left`.
template <int Rows, int Cols, bool Diagonal>
INLINE void dot_block(const double* z, Index depth, Index top, Index left, double* sums,
                      PacedPrefetch& ahead) {
  Vec dots[Rows][Cols] = {};
  for (Index k = 0; k < depth; k += W) {
    ahead.step();
    Vec b[Cols];
    UNROLL for (int j = 0; j < Cols; ++j) b[j] = load(z + (left + j) * depth + k);
    UNROLL for (int i = 0; i < Rows; ++i) {
      const Vec a = Diagonal ? b[i] : load(z + (top + i) * depth + k);
      UNROLL for (int j = 0; j < Cols; ++j) {
        if (!Diagonal || j <= i) dots[i][j] = fma(a, b[j], dots[i][j]);
      }
    }
  }
  UNROLL for (int i = 0; i < Rows; ++i) {
    double* const to = sums + ((top + i) * (top + i + 1) / 2 + left) * W;
    UNROLL for (int j = 0; j < Cols; ++j) {
      if (!Diagonal || j <= i) store(to + j * W, load(to + j * W) + dots[i][j]);
    }
  }
}

INLINE void mask_rows(const std::uint8_t* __restrict gaps, Index rows, double* __restrict out) {
  for (Index i = 0; i < rows; ++i) {
    const std::int64_t bits = std::int64_t{gaps[i]} - 1;
    __builtin_memcpy(out + i, &bits, sizeof bits);
  }
}

void cross_columns(ColumnTile x, const double* shift, const double* sqrt_weights,
                   const std::uint8_t* gaps, double* z, double* sums, PrefetchCursor next) {
  constexpr int side = tuning::gram_blocks<W>.dot_columns;
  const Index stride = (x.rows + W - 1) / W * W, sides = x.cols / side + 1;
  PacedPrefetch ahead(next, (x.cols + 1 + sides * (sides + 1) / 2) * stride / W);
  // The last column's place first holds zeros for the gaps, and set bits for the other rows.
  double* const kept = z + x.cols * stride;
  if (gaps) mask_rows(gaps, x.rows, kept);
  const auto put = [&](Index j, auto value) INLINED {
    each_vector(x.rows, [&](Index i, auto n) INLINED {
      ahead.step();
      const Vec v = sqrt_weights ? value(i, n) * load(sqrt_weights + i, n) : value(i, n);
      store(z + j * stride + i, gaps ? Vec(Bits(v) & Bits(load(kept + i, n))) : zero_tail(v, n));
    });
  };
  for (Index j = 0; j < x.cols; ++j) {
    const double *const column = column_of(x, j), centre = shift[j];
    // The cursor has only X, so the last target asks for its own lines.
    const bool is_last = j == x.cols - 1;
    put(j, [=](Index i, auto n) INLINED {
      if (is_last) __builtin_prefetch(column + i + tuning::moments_prefetch_rows);
      return load(column + i, n) - centre;
    });
  }
  put(x.cols, [](Index, auto) INLINED { return splat(1); });

  for (Index top = 0; top <= x.cols; top += side) {
    with_count<side>(min_index(side, x.cols + 1 - top), [&](auto count) INLINED {
      constexpr int Rows = decltype(count)::value;
      for (Index left = 0; left < top; left += side) {
        dot_block<Rows, side, false>(z, stride, top, left, sums, ahead);
      }
      dot_block<Rows, Rows, true>(z, stride, top, top, sums, ahead);
    });
  }
}

void transform(Panels in, const Index* offsets, Panels t, Panels out, PrefetchCursor* shared) {
  PrefetchCursor ahead = *shared;
  each_panel_group(0, (t.cols + W - 1) / W, [&](Index q, auto count) INLINED {
    constexpr int N = decltype(count)::value;
    const Index depth = min_index(t.rows, (q + N) * W + 1);
    for (Index first = 0; first < in.rows; first += W) {
      const double* const rows = in.data + first * W;
      const auto scalar = [&](Index k, int i) INLINED { return rows[offsets[k] + i * W]; };
      Vec sums[W][N] = {};
      multiply_panels(scalar, t.data + q * t.stride, t.stride, depth, sums, ahead);
      UNROLL for (int v = 0; v < N; ++v) {
        UNROLL for (int i = 0; i < W; ++i) {
          store(out.data + (q + v) * out.stride + (first + i) * W, sums[i][v]);
        }
      }
    }
  });
  *shared = ahead;
}

constexpr GramKernels gram_kernels{
    .pack_rows = pack_rows,
    .pack_columns = pack_columns,
    .transform = transform,
    .cross = cross,
    .cross_targets = cross_targets,
    .add_squares = add_squares,
    .cross_columns = cross_columns,
};

}  // namespace

constexpr GramKernels GramKernels::STEEPEST_ISA = gram_kernels;

}  // namespace steepest
