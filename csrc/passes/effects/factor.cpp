// L D L' for a sparse symmetric matrix: first its order and its pattern, and then its numbers.
#include <cmath>
#include <numeric>
#include <utility>

#include "passes/effects/effects.hpp"
#include "passes/effects/in_order.hpp"

namespace steepest {
namespace {

// A row with more entries than so many roots of the size is in the border, as in AMD.
constexpr double border_roots = 10;

// The pattern of a symmetric matrix as its rows are eliminated, by approximate minimum degree.
// The rows in a pivot's column all meet each other from then on. Each of them lists that pivot in
// place of those meetings, so no list grows. The border's lists are long, and are never read: its
// rows count in no degree, go last, and are taken to meet each other.
class Pattern {
 public:
  Pattern(const Crosstab& S, GrowingRows& L)
      : L_(L), lists_(S.columns, S.columns + S.starts[S.rows]), rows_(S.rows), by_degree_(S.rows) {
    const double border_degree = border_roots * std::sqrt(double(S.rows));
    for (std::int32_t i = 0; i < S.rows; ++i) {
      rows_[i] = {.begin = S.starts[i], .end = S.starts[i + 1]};
      if (rows_[i].end - rows_[i].begin <= border_degree) continue;
      rows_[i].state = State::border;
      border_.push_back(i);
    }
    left_ = S.rows - Index(border_.size());
    for (std::int32_t i = 0; i < S.rows; ++i) {
      if (rows_[i].state != State::waiting) continue;
      const auto counts = [&](std::int32_t j) {
        return j != i && rows_[j].state == State::waiting;
      };
      enqueue(i, std::count_if(S.columns + S.starts[i], S.columns + S.starts[i + 1], counts));
    }
  }

  // A row of least degree, and that degree.
  std::pair<std::int32_t, Index> next() {
    if (!left_) return {border_.back(), Index(border_.size()) - 1};
    for (;;) {
      while (by_degree_[least_].empty()) ++least_;
      const std::int32_t i = by_degree_[least_].back();
      if (rows_[i].state == State::waiting && rows_[i].degree == least_) return {i, least_};
      by_degree_[least_].pop_back();
    }
  }

  // Appends the column of the `next` row to L. Returns how many entries of the lists that changes.
  Index eliminate(std::int32_t pivot) {
    const Index begin = Index(L_.columns.size());
    if (left_) {
      --left_;
      gather(pivot);
    } else {
      border_.pop_back();
      L_.columns.insert(L_.columns.end(), border_.begin(), border_.end());
    }
    L_.end_row();
    column_.clear();
    for (Index k = begin; k < Index(L_.columns.size()); ++k) {
      if (rows_[L_.columns[k]].state == State::waiting) column_.push_back(L_.columns[k]);
    }
    rows_[pivot] = {std::int32_t(begin), L_.starts.back(), std::int32_t(column_.size()),
                    State::pivot};
    Index work = 0;
    for (const std::int32_t i : column_) work += count_overlaps(i, pivot);
    for (const std::int32_t i : column_) update(i, pivot);
    return work;
  }

 private:
  enum class State { waiting, border, pivot, merged };  // merged: into a later pivot's column
  struct Row {
    std::int32_t begin, end;  // of its list, or of a pivot's column in L
    std::int32_t degree = -1;
    State state = State::waiting;
    std::int32_t seen_by = -1;  // the last pivot that came to it
    std::int32_t outside = 0;   // of a pivot's column, the rows that are not in that one's
  };

  void enqueue(std::int32_t i, Index degree) {
    degree = std::min(degree, left_ - 1);
    if (degree == rows_[i].degree) return;
    rows_[i].degree = std::int32_t(degree);
    by_degree_[degree].push_back(i);
    least_ = std::min(least_, degree);
  }

  // The rows that the pivot meets, directly or in the columns of earlier pivots.
  void gather(std::int32_t pivot) {
    const auto add = [&](std::int32_t i) {
      if (std::exchange(rows_[i].seen_by, pivot) != pivot) L_.columns.push_back(i);
    };
    rows_[pivot].seen_by = pivot;
    for (Index k = rows_[pivot].begin; k < rows_[pivot].end; ++k) {
      Row& other = rows_[lists_[k]];
      if (other.state == State::pivot) {
        for (Index at = other.begin; at < other.end; ++at) add(L_.columns[at]);
        other.state = State::merged;
      } else if (other.state != State::merged) {
        add(lists_[k]);
      }
    }
  }

  Index count_overlaps(std::int32_t i, std::int32_t pivot) {
    for (Index k = rows_[i].begin; k < rows_[i].end; ++k) {
      Row& other = rows_[lists_[k]];
      if (other.state != State::pivot || lists_[k] == pivot) continue;
      if (std::exchange(other.seen_by, pivot) != pivot) other.outside = other.degree;
      --other.outside;
    }
    return rows_[i].end - rows_[i].begin;
  }

  // The pivot takes the place of all that its column holds, which is at least one entry.
  void update(std::int32_t i, std::int32_t pivot) {
    Index degree = rows_[pivot].degree - 1;
    std::int32_t end = rows_[i].begin;
    for (Index k = rows_[i].begin; k < rows_[i].end; ++k) {
      const std::int32_t j = lists_[k];
      const Row& other = rows_[j];
      if (j == pivot || other.state == State::merged) continue;
      if (other.state != State::pivot && other.seen_by == pivot) continue;
      degree += other.state == State::pivot ? other.outside : other.state == State::waiting;
      lists_[end++] = j;
    }
    lists_[end++] = pivot;
    rows_[i].end = end;
    enqueue(i, degree);
  }

  GrowingRows& L_;
  std::vector<std::int32_t> lists_, border_, column_;
  std::vector<Row> rows_;
  std::vector<std::vector<std::int32_t>> by_degree_;  // a row stays where it once was
  Index least_ = 0, left_;                            // of the rows outside the border
};

// Gives L the pattern of the columns that the work allows, and returns their number.
Index choose_pivots(Context& context, const Crosstab& S, double most_work, GrowingRows& L,
                    std::int32_t* order) {
  Pattern pattern(S, L);
  Allowance allowance(context, most_work);
  for (Index done = 0; done < S.rows; ++done) {
    const auto [pivot, least] = pattern.next();
    const double degree = double(least), left = double(S.rows - done);
    if (degree * degree * (left - 2 * degree / 3) > allowance.left()) return done;
    if (Index(L.columns.size()) + S.rows > INT32_MAX) return done;
    const Index listed = pattern.eliminate(order[done] = pivot);
    const Index entries = L.starts[done + 1] - L.starts[done];
    allowance.spend(entries * entries + listed);
  }
  return S.rows;
}

// x[places] -= factor values. The places rise, and in a dense part they leave no gap.
void subtract(double factor, const double* values, const std::int32_t* places, Index count,
              double* x) {
  if (count && places[count - 1] - places[0] == count - 1) {
    x += places[0];
    for (Index k = 0; k < count; ++k) x[k] -= factor * values[k];
  } else {
    for (Index k = 0; k < count; ++k) x[places[k]] -= factor * values[k];
  }
}

// Each row of L is a triangular solve with those above it. Rows go by their places in the order.
void fill_in(Context& context, const Crosstab& S, const double* floors, const std::int32_t* order,
             Index done, GrowingRows& L, double* pivots) {
  std::vector<std::int32_t> place(S.rows), row_starts(S.rows + 2), by_row(L.columns.size());
  for (std::int32_t i = 0; i < S.rows; ++i) place[order[i]] = i;
  for (const std::int32_t i : L.columns) ++row_starts[place[i] + 2];
  std::partial_sum(row_starts.begin(), row_starts.end(), row_starts.begin());
  for (std::int32_t j = 0; j < done; ++j) {
    for (Index k = L.starts[j]; k < L.starts[j + 1]; ++k) {
      by_row[row_starts[place[L.columns[k]] + 1]++] = j;
    }
  }

  L.values.resize(L.columns.size());
  std::vector<std::int32_t> filled(done), solved(done);  // in each column, and by pivots' rows
  std::vector<double> x(S.rows);
  Allowance clock(context, INFINITY);
  for (std::int32_t i = 0; i < S.rows; ++i) {
    const std::int32_t row = order[i];
    double pivot = 0;
    for (Index k = S.starts[row]; k < S.starts[row + 1]; ++k) {
      const std::int32_t j = place[S.columns[k]];
      if (j == i) pivot = S.weights[k];
      if (j < i && j < done) x[j] = S.weights[k];
    }
    for (Index k = row_starts[i]; k < row_starts[i + 1]; ++k) {
      const std::int32_t j = by_row[k];
      double* const values = L.values.data() + L.starts[j];
      std::int32_t* const places = L.columns.data() + L.starts[j];
      const double entry = std::exchange(x[j], 0), multiple = entry / pivots[order[j]];
      subtract(entry, values, places, solved[j], x.data());
      clock.spend(solved[j]);
      pivot -= multiple * entry;
      values[filled[j]] = multiple;
      places[filled[j]++] = i;
      solved[j] += i < done;
    }
    pivots[row] = std::max(pivot, floors[row]);
  }
  for (std::int32_t& i : L.columns) i = order[i];
}

template <int Width>
void solve_rows(const Crosstab& factor, const std::int32_t* order, const double* pivots,
                double* x) {
  double row[Width];
  for (Index i = 0; i < factor.rows; ++i) {
    std::copy_n(x + Index{order[i]} * Width, Width, row);
    for (Index k = factor.starts[i]; k < factor.starts[i + 1]; ++k) {
      double* const later = x + Index{factor.columns[k]} * Width;
      const double weight = factor.weights[k];
      for (int j = 0; j < Width; ++j) later[j] -= weight * row[j];
    }
  }
  for (Index i = factor.rows; i--;) {
    for (int j = 0; j < Width; ++j) row[j] = x[Index{order[i]} * Width + j] / pivots[order[i]];
    for (Index k = factor.starts[i]; k < factor.starts[i + 1]; ++k) {
      const double* const later = x + Index{factor.columns[k]} * Width;
      for (int j = 0; j < Width; ++j) row[j] -= factor.weights[k] * later[j];
    }
    std::copy_n(row, Width, x + Index{order[i]} * Width);
  }
}

}  // namespace

bool partial_factor(Context& context, const Crosstab& S, const double* floors, double most_work,
                    GrowingRows& out, std::int32_t* order, double* pivots) {
  const Index done = choose_pivots(context, S, most_work, out, order);
  std::vector<char> chosen(S.rows);
  for (Index i = 0; i < done; ++i) chosen[order[i]] = true;
  for (std::int32_t i = 0; i < S.rows; ++i) {
    if (chosen[i]) continue;
    order[out.starts.size() - 1] = i;
    out.end_row();
  }
  fill_in(context, S, floors, order, done, out, pivots);
  return done == S.rows;
}

void solve_factored(const Crosstab& factor, const std::int32_t* order, const double* pivots,
                    Index width, double* x) {
  static constexpr decltype(&solve_rows<1>) by_width[tuning::effect_columns] = {
      solve_rows<1>, solve_rows<2>, solve_rows<3>, solve_rows<4>,
      solve_rows<5>, solve_rows<6>, solve_rows<7>, solve_rows<8>};
  by_width[width - 1](factor, order, pivots, x);
}

}  // namespace steepest
