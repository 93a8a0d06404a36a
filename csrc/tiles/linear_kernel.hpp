// The two products of a tile with a vector, (X - shift) w + b and (X - shift)'v, from which the
// gradient and other kernels are built.
#pragma once

#include "tiles/simd.hpp"

namespace steepest {
namespace {

template <int Value>
struct Count {
  static constexpr int value = Value;
};

// The instance of a kernel for this tile's type, with or without the shift.
#define VARIANT(kernel, x, shift)                                      \
  (x.is_float32 ? (shift ? kernel<float, true> : kernel<float, false>) \
                : (shift ? kernel<double, true> : kernel<double, false>))

template <bool Shifted>
INLINE Vec centred(Vec x, Vec shift) {
  return Shifted ? x - shift : x;
}

// W rows, which a kernel walks across. Before each step, it calls fetch(count of columns).
template <class T, class Fetch>
struct RowWalk : RowGroup<T> {
  Index cols;
  Fetch fetch;

  // Calls body(j, count) over the columns.
  template <class Body>
  INLINE void across(Body body) {
    each_vector(cols, [&](Index j, auto count) INLINED {
      fetch(count);
      body(j, count);
    });
  }
};

// Calls body(first, rows, RowWalk) over the rows. The body walks across them `Walks` times.
//
// The hardware cannot foresee loads that hop among short rows, and it asks for nothing during a
// second walk. So short rows go in order, behind a steady stream of prefetches. Long rows would
// push those lines out of level 1, and are spaced, so that the hardware follows each as a stream.
template <class T, int Walks, class Body>
INLINE void each_row_walk(const RowTile& x, PrefetchCursor& ahead, Body body) {
  const Index step = x.stride * Index(sizeof(T)), unused = step - x.cols * Index(sizeof(T));
  const Index distance = tuning::row_prefetch_bytes + W * step / Walks;
  const bool in_order = !ahead.next && 0 <= unused && unused < tuning::cache_line_bytes &&
                        distance <= tuning::max_row_prefetch_bytes &&
                        x.rows * x.cols >= tuning::min_prefetched_tile;
  constexpr int lines = lines_in<T>(W / Walks);
  const auto walk = [&](Index first, auto rows, auto fetch) INLINED {
    RowWalk<T, decltype(fetch)> group{{x, first, rows}, x.cols, fetch};
    body(first, rows, group);
  };
  Index done = 0;
  for (; in_order && done + W <= x.rows; done += W) {
    // An address, since it may lie past the end of the data.
    std::uintptr_t next = reinterpret_cast<std::uintptr_t>(row_of<T>(x, done)) + distance;
    walk(done, whole, [&](Index cols) INLINED {
      UNROLL for (int k = 0; k < lines; ++k) {
        __builtin_prefetch(reinterpret_cast<const void*>(next + k * tuning::cache_line_bytes));
      }
      next += cols * (W * sizeof(T) / Walks);
    });
  }
  each_row_group(x.rows - done, [&](Index first, auto rows) INLINED {
    walk(done + first, rows, [&](Index) INLINED { prefetch<lines>(ahead); });
  });
}

// f of W rows, one per lane.
template <bool Shifted, class Group>
INLINE Vec predict_group(Group& x, const Linear& f) {
  Vec dots[W] = {};
  x.across([&](Index j, auto cols) INLINED {
    const Vec w = load(f.w + j, cols), shift = Shifted ? load(f.shift + j, cols) : Vec{};
    UNROLL for (int i = 0; i < W; ++i) {
      dots[i] = fma(centred<Shifted>(load(x.row[i] + j, cols), shift), w, dots[i]);
    }
  });
  return sum_each(dots) + f.b;
}

// sums += (X - shift)'v for W rows, with one entry of v per lane.
template <bool Shifted, class Group>
INLINE void add_scaled_rows(Group& x, const double* shifts, Vec v, double* sums) {
  Vec factor[W];
  UNROLL for (int i = 0; i < W; ++i) factor[i] = splat(v[i]);
  x.across([&](Index j, auto cols) INLINED {
    const Vec shift = Shifted ? load(shifts + j, cols) : Vec{};
    Vec part[2] = {};  // two chains hide the latency of the FMA
    UNROLL for (int i = 0; i < W; ++i) {
      const Vec row = centred<Shifted>(load(x.row[i] + j, cols), shift);
      part[i % 2] = fma(row, factor[i], part[i % 2]);
    }
    store(sums + j, load(sums + j) + (part[0] + part[1]));
  });
}

// Calls body(j, Count<N>) over the columns, four at a time and then the rest at once.
template <class Body>
INLINE void each_column_group(Index cols, Body body) {
  Index j = 0;
  for (; j + 4 <= cols; j += 4) body(j, Count<4>{});
  if (cols - j == 3) body(j, Count<3>{});
  if (cols - j == 2) body(j, Count<2>{});
  if (cols - j == 1) body(j, Count<1>{});
}

template <class T, int N, bool Shifted>
struct ColumnGroup {
  const T* column[N];
  Vec shift[N];
  INLINE ColumnGroup(const ColumnTile& x, Index j, const double* shifts) {
    UNROLL for (int k = 0; k < N; ++k) {
      column[k] = column_of<T>(x, j + k);
      shift[k] = Shifted ? splat(shifts[j + k]) : Vec{};
    }
  }
  template <class Rows>
  INLINE Vec at(Index i, int k, Rows rows) const {
    return centred<Shifted>(load(column[k] + i, rows), shift[k]);
  }
};

// How many columns ahead a walk prefetches, or zero if it leaves that to the hardware.
template <class T>
INLINE Index columns_ahead(const ColumnTile& x) {
  const Index run = x.rows * Index(sizeof(T));
  const Index distance = (tuning::column_prefetch_bytes / (4 * run) + 1) * 4;
  return run <= tuning::max_prefetched_run_bytes && distance + 4 <= x.cols ? distance : 0;
}

// Calls body(i, count) over the rows, and meanwhile prefetches as many rows of N other columns.
template <class T, int N, class Body>
INLINE void each_vector_prefetching(const ColumnTile& x, Index column, Index first_row, Body body) {
  constexpr Index line = tuning::cache_line_bytes / sizeof(T);
  std::uintptr_t run[N];  // addresses, since they may lie past the end of the data
  UNROLL for (int k = 0; k < N; ++k) {
    run[k] = reinterpret_cast<std::uintptr_t>(x.columns[column + k]) + first_row * sizeof(T);
  }
  const auto fetch = [&](Index i) INLINED {
    UNROLL for (int k = 0; k < N; ++k) {
      __builtin_prefetch(reinterpret_cast<const void*>(run[k] + i * sizeof(T)));
    }
  };
  Index i = 0;
  for (; i + line <= x.rows; i += line) {
    fetch(i);
    UNROLL for (Index v = 0; v < line; v += W) body(i + v, whole);
  }
  if (i < x.rows) fetch(i);
  fetch(x.rows - 1);  // a run that starts inside a line ends in one more
  each_vector(x.rows - i, [&](Index v, auto rows) INLINED { body(i + v, rows); });
}

// Hands each vector of predictions to finish(i, rows, f). `dots` holds the running sums.
template <class T, bool Shifted, int Walks, class Finish>
INLINE void predict_by_columns(const ColumnTile& x, const Linear& f, double* dots,
                               PrefetchCursor& ahead, Finish finish) {
  const Index distance = ahead.next ? 0 : columns_ahead<T>(x);
  each_column_group(x.cols, [&](Index j, auto count) INLINED {
    constexpr int N = decltype(count)::value;
    const ColumnGroup<T, N, Shifted> group(x, j, f.shift);
    const bool first = j == 0, last = j + N == x.cols;
    Vec w[N];
    UNROLL for (int k = 0; k < N; ++k) w[k] = splat(f.w[j + k]);
    const auto add_group = [&](Index i, auto rows) INLINED {
      Vec dot = first ? Vec{} : load(dots + i, rows);
      UNROLL for (int k = 0; k < N; ++k) dot = fma(group.at(i, k, rows), w[k], dot);
      return dot;
    };
    if (distance && !last) {
      // After the last column come the first ones of the rows below.
      const Index later = min_index(j + distance, x.cols - N), wrapped = j + distance - x.cols;
      each_vector_prefetching<T, N>(x, wrapped < 0 ? later : wrapped, wrapped < 0 ? 0 : x.rows,
                                    [&](Index i, auto rows)
                                        INLINED { store(dots + i, add_group(i, rows), rows); });
      return;
    }
    each_vector(x.rows, [&](Index i, auto rows) INLINED {
      prefetch<lines_in<T>((N + Walks - 1) / Walks)>(ahead);
      if (last) {
        finish(i, rows, add_group(i, rows) + f.b);
      } else {
        store(dots + i, add_group(i, rows), rows);
      }
    });
  });
}

// sums += (X - shift)'v. It starts from the last column, which a prediction leaves nearest in
// cache.
template <class T, bool Shifted, int Walks>
INLINE void add_scaled_columns(const ColumnTile& x, const double* shift, const double* v,
                               double* sums, PrefetchCursor& ahead) {
  const Index distance = ahead.next ? 0 : columns_ahead<T>(x);
  const bool large = x.rows * x.cols > 2 * tuning::strip_numbers;
  each_column_group(x.cols, [&](Index done, auto count) INLINED {
    constexpr int N = decltype(count)::value;
    const Index j = x.cols - done - N;
    const ColumnGroup<T, N, Shifted> group(x, j, shift);
    Vec dots[N] = {};
    const auto add = [&](Index i, auto rows) INLINED {
      const Vec factor = load(v + i, rows);
      UNROLL for (int k = 0; k < N; ++k) dots[k] = fma(group.at(i, k, rows), factor, dots[k]);
    };
    if (distance && j >= distance) {
      // A small strip is still in level 2, so memory is free to bring the rows below it.
      const bool below = Walks == 2 && !large;
      each_vector_prefetching<T, N>(x, below ? done : j - distance, below ? x.rows : 0, add);
    } else {
      each_vector(x.rows, [&](Index i, auto rows) INLINED {
        prefetch<lines_in<T>((N + Walks - 1) / Walks)>(ahead);
        add(i, rows);
      });
    }
    UNROLL for (int k = 0; k < N; ++k) sums[j + k] += sum(dots[k]);
  });
}

}  // namespace
}  // namespace steepest
