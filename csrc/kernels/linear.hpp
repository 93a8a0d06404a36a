// Prediction, f = (X - shift) w + b, and the fused gradient, (X - shift)'(f - y).
// The gradient's second look at a tile finds it in cache, so X is read from memory once.
#pragma once

#include "kernels/simd.hpp"

namespace steepest {
namespace {

template <int Value>
struct Count {
  static constexpr int value = Value;
};

// The instance of a kernel for this tile's type, with or without the shift.
#define VARIANT(kernel, x, f)                                        \
  (x.single ? (f.shift ? kernel<float, true> : kernel<float, false>) \
            : (f.shift ? kernel<double, true> : kernel<double, false>))

template <bool Shifted>
INLINE Vec less(Vec x, Vec shift) {
  return Shifted ? x - shift : x;
}

// f of W rows, one per lane.
template <bool Shifted, int Lines, class T>
INLINE Vec predict_group(const RowGroup<T>& x, Index n, const Linear& f, Lookahead& ahead) {
  Vec dots[W] = {};
  each_vector(n, [&](Index j, auto cols) INLINED {
    fetch<Lines>(ahead);
    const Vec w = load(f.w + j, cols), shift = Shifted ? load(f.shift + j, cols) : Vec{};
    UNROLL for (int i = 0; i < W; ++i) {
      dots[i] = fma(less<Shifted>(load(x.row[i] + j, cols), shift), w, dots[i]);
    }
  });
  return sum_each(dots) + f.b;
}

template <class T, bool Shifted>
bool predict_rows_of(RowTile x, Linear f, double* out, Lookahead ahead) {
  FiniteCheck check;
  each_vector(x.rows, [&](Index i, auto rows) INLINED {
    const Vec values =
        predict_group<Shifted, lines_in<T>(W)>(RowGroup<T>(x, i, rows), x.cols, f, ahead);
    check.add(values);
    store(out + i, values, rows);
  });
  return check.passed();
}

bool predict_rows(RowTile x, Linear f, double* out, Lookahead ahead) {
  return VARIANT(predict_rows_of, x, f)(x, f, out, ahead);
}

template <class T, bool Shifted>
void gradient_of_rows(RowTile x, Linear f, const double* y, const double* weights, double* sums,
                      Lookahead ahead) {
  constexpr int lines = lines_in<T>(W / 2);
  Vec total{}, squares{};
  each_vector(x.rows, [&](Index first, auto rows) INLINED {
    const RowGroup<T> group(x, first, rows);
    const Vec values = predict_group<Shifted, lines>(group, x.cols, f, ahead);
    const Vec r = keep(values - load(y + first, rows), rows);
    const Vec weighted = weights ? r * load(weights + first, rows) : r;
    total += weighted;
    squares = fma(weighted, r, squares);
    Vec factor[W];
    UNROLL for (int i = 0; i < W; ++i) factor[i] = splat(weighted[i]);
    each_vector(x.cols, [&](Index j, auto cols) INLINED {
      fetch<lines>(ahead);
      const Vec shift = Shifted ? load(f.shift + j, cols) : Vec{};
      Vec part[2] = {};
      UNROLL for (int i = 0; i < W; ++i) {
        const Vec v = less<Shifted>(load(group.row[i] + j, cols), shift);
        part[i % 2] = fma(v, factor[i], part[i % 2]);
      }
      store(sums + j, load(sums + j) + (part[0] + part[1]));
    });
  });
  sums[x.cols] += sum(total);
  sums[x.cols + 1] += sum(squares);
}

void gradient_rows(RowTile x, Linear f, const double* y, const double* weights, double* sums,
                   Lookahead ahead) {
  VARIANT(gradient_of_rows, x, f)(x, f, y, weights, sums, ahead);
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
    return less<Shifted>(load(column[k] + i, rows), shift[k]);
  }
};

// Sums (X - shift) w in `dots`, and hands each finished vector to finish(i, rows, f).
template <class T, bool Shifted, int Passes, class Finish>
INLINE void predict_by_columns(const ColumnTile& x, const Linear& f, double* dots, Lookahead& ahead,
                               Finish finish) {
  each_column_group(x.cols, [&](Index j, auto count) INLINED {
    constexpr int N = decltype(count)::value;
    const ColumnGroup<T, N, Shifted> group(x, j, f.shift);
    const bool first = j == 0, last = j + N == x.cols;
    Vec w[N];
    UNROLL for (int k = 0; k < N; ++k) w[k] = splat(f.w[j + k]);
    each_vector(x.rows, [&](Index i, auto rows) INLINED {
      fetch<lines_in<T>((N + Passes - 1) / Passes)>(ahead);
      Vec dot = first ? Vec{} : load(dots + i, rows);
      UNROLL for (int k = 0; k < N; ++k) dot = fma(group.at(i, k, rows), w[k], dot);
      if (last) {
        finish(i, rows, dot + f.b);
      } else {
        store(dots + i, dot, rows);
      }
    });
  });
}

template <class T, bool Shifted>
bool predict_columns_of(ColumnTile x, Linear f, double* out, Lookahead ahead) {
  FiniteCheck check;
  predict_by_columns<T, Shifted, 1>(x, f, out, ahead, [&](Index i, auto rows, Vec values) INLINED {
    check.add(values);
    store(out + i, values, rows);
  });
  return check.passed();
}

bool predict_columns(ColumnTile x, Linear f, double* out, Lookahead ahead) {
  return VARIANT(predict_columns_of, x, f)(x, f, out, ahead);
}

template <class T, bool Shifted>
void gradient_of_columns(ColumnTile x, Linear f, const double* y, const double* weights,
                         double* sums, double* work, Lookahead ahead) {
  Vec total{}, squares{};
  predict_by_columns<T, Shifted, 2>(x, f, work, ahead, [&](Index i, auto rows, Vec values) INLINED {
    const Vec r = keep(values - load(y + i, rows), rows);
    const Vec weighted = weights ? r * load(weights + i, rows) : r;
    total += weighted;
    squares = fma(weighted, r, squares);
    store(work + i, weighted);
  });
  each_column_group(x.cols, [&](Index j, auto count) INLINED {
    constexpr int N = decltype(count)::value;
    const ColumnGroup<T, N, Shifted> group(x, j, f.shift);
    Vec dots[N] = {};
    each_vector(x.rows, [&](Index i, auto rows) INLINED {
      fetch<lines_in<T>((N + 1) / 2)>(ahead);
      const Vec r = load(work + i);
      UNROLL for (int k = 0; k < N; ++k) dots[k] = fma(group.at(i, k, rows), r, dots[k]);
    });
    UNROLL for (int k = 0; k < N; ++k) sums[j + k] += sum(dots[k]);
  });
  sums[x.cols] += sum(total);
  sums[x.cols + 1] += sum(squares);
}

void gradient_columns(ColumnTile x, Linear f, const double* y, const double* weights, double* sums,
                      double* work, Lookahead ahead) {
  VARIANT(gradient_of_columns, x, f)(x, f, y, weights, sums, work, ahead);
}

}  // namespace
}  // namespace steepest
