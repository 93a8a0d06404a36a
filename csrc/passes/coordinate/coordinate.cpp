// Descent only proposes which coordinates are free. A Cholesky solve on those gives the point, and
// the optimality conditions say whether it is the minimum.
#include "passes/coordinate/coordinate.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "passes/dense_algebra/dense_algebra.hpp"
#include "runtime/buffer.hpp"
#include "runtime/pipeline.hpp"
#include "tuning.hpp"

namespace steepest {
namespace {

using namespace tuning::coordinate;

struct Progress {
  Context& context;
  double done = 0;  // the share of the candidates

  void poll() const {
    if (!may_go_on(context, done)) throw Interrupted();
  }
};

// U'U = G + ridge on a list of coordinates, which may grow and shrink.
class ActiveFactor {
 public:
  ActiveFactor(const Progress& progress, const PenalisedQuadratic& q, double most_vif)
      : progress_(progress),
        kernels_(progress.context.kernels->of<CoordinateKernels>()),
        q_(q),
        most_vif_(most_vif),
        stride_((ceil_div(q.size, line_doubles) | 1) * line_doubles),  // odd, to share the cache
        U_(q.size * stride_),
        inverse_diagonal_(q.size),
        scratch_(q.size),
        every_(q.size),
        old_places_(q.size) {
    std::iota(every_.begin(), every_.end(), 0);
  }

  const std::vector<Index>& members() const { return members_; }
  Index size() const { return Index(members_.size()); }
  void clear() { members_.clear(); }

  // Stops short of the first one that nearly depends on the others. Returns how many joined.
  Index append(const Index* joining, Index count) {
    const Index kept = size();
    members_.insert(members_.end(), joining, joining + count);
    for (Index top = 0; top < size(); top += band_rows) {
      start_band(top, std::max(top, kept));
      for (Index i = top; i < std::min(top + band_rows, size()); ++i) {
        if (!finish_row(top, i, std::max(i, kept))) members_.resize(i);
      }
    }
    checked_ = checked_ && size() == kept;
    return size() - kept;
  }

  // Without some columns, U has entries below its diagonal, which Givens rotations remove.
  template <class Test>
  void remove_if(Test leaves) {
    const Index before = size();
    const Index first = std::find_if(members_.begin(), members_.end(), leaves) - members_.begin();
    if (first == before) return;
    Index count = first;
    for (Index place = first; place < before; ++place) {
      if (leaves(members_[place])) continue;
      old_places_[count] = place;
      members_[count++] = members_[place];
    }
    members_.resize(count);
    for (Index i = 0, from = first; i < before; ++i) {
      while (from < count && old_places_[from] < i) ++from;
      double* const u = row(i);
      for (Index k = from; k < count; ++k) u[k] = u[old_places_[k]];
    }
    for (Index i = first; i < count; ++i) {
      for (Index below = i + 1; below <= old_places_[i]; ++below) {
        kernels_.rotate(row(i) + i, row(below) + i, count - i);
      }
      inverse_diagonal_[i] = 1 / row(i)[i];
      if (i % band_rows == band_rows - 1) progress_.poll();
    }
  }

  void remove(Index place) {
    remove_if([leaving = members_[place]](Index j) { return j == leaving; });
  }

  double solve(double* v, bool grow = false) const {
    const Triangle U{U_.data(), inverse_diagonal_.data(), size(), stride_};
    return kernels_.solve(U, grow, v, scratch_.data());
  }

  // By LINPACK's estimate of the inverse's norm, for columns of norms near 1.
  bool is_well_conditioned(double* v) {
    if (checked_) return true;
    std::fill_n(v, round_up(size(), line_doubles), 0.0);
    const double squares = solve(v, true);
    return checked_ = std::inner_product(v, v + size(), v, 0.0) <= most_vif_ * squares;
  }

 private:
  double* row(Index i) const { return U_.data() + i * stride_; }

  // A band of G's rows from column `first` on, less what the rows above it account for.
  void start_band(Index top, Index first) {
    const Index end = size(), rows = std::min(band_rows, end - top), cols = end - first;
    if (top) {
      progress_.poll();
      multiply(progress_.context, {row(0) + top, rows, top, 1, stride_},
               {row(0) + first, top, cols, stride_, 1}, {row(top) + first, rows, cols, stride_, 1});
    }
    for (Index i = top; i < top + rows; ++i) {
      const double* const products = q_.G + members_[i] * q_.size;
      double* const u = row(i);
      for (Index k = first; k < end; ++k) u[k] = products[members_[k]] - (top ? u[k] : 0);
      std::fill(u + end, u + round_up(end, line_doubles), 0.0);
      if (i >= first) std::fill(u + round_down(i, line_doubles), u + i, 0.0);
    }
  }

  // The same for the rows above it in its band. False if the pivot is too small.
  bool finish_row(Index top, Index i, Index first) {
    const Index j = members_[i], end = size();
    double *const u = row(i), *const above = scratch_.data();
    for (Index k = top; k < i; ++k) above[k - top] = row(k)[i];
    kernels_.subtract_rows(row(top) + first, stride_, every_.data(), above, i - top, end - first,
                           u + first);
    if (first == i) {
      u[i] += q_.ridge[j];
      const double squares = q_.G[j * (q_.size + 1)] + q_.ridge[j];
      if (!(u[i] * most_vif_ > squares && u[i] < HUGE_VAL)) return false;
      inverse_diagonal_[i] = 1 / std::sqrt(u[i]);
    }
    const double factor = inverse_diagonal_[i];
    for (Index k = first; k < end; ++k) u[k] *= factor;
    return true;
  }

  const Progress& progress_;
  const CoordinateKernels& kernels_;
  const PenalisedQuadratic& q_;
  const double most_vif_;
  const Index stride_;
  const Buffer U_, inverse_diagonal_, scratch_;
  std::vector<Index> members_, every_, old_places_;
  bool checked_ = false;
};

class PathSolver {
 public:
  PathSolver(const Progress& progress, const PenalisedQuadratic& given, const PathLimits& limits,
             double target_norm, const double* start)
      : progress_(progress),
        kernels_(progress.context.kernels->of<CoordinateKernels>()),
        given_(given),
        limits_(limits),
        target_norm_(target_norm),
        n_(given.size),
        x_(start, start + n_),
        ridge_(n_),
        lasso_(n_),
        norms_(n_),
        slack_(n_),
        shortfall_(n_),
        list_(n_),
        waited_(n_),
        pull_(n_),
        step_(Buffer::padded(nullptr, n_)),
        q_{n_, given.G, given.c, ridge_.data(), lasso_.data(), given.low, given.high},
        factor_(progress, q_, limits.most_vif) {
    for (Index j = 0; j < n_; ++j) norms_[j] = std::sqrt(q_.G[j * (n_ + 1)]);
    measure();
  }

  // From the last candidate's point. True if the new one is exact.
  bool solve(double ridge, double lasso, double* out) {
    if (ridge != last_ridge_) factor_.clear();
    last_ridge_ = ridge;
    for (Index j = 0; j < n_; ++j) {
      ridge_[j] = ridge * given_.ridge[j];
      lasso_[j] = lasso * given_.lasso[j];
    }
    std::copy(x_.begin(), x_.end(), out);
    const bool exact = minimise();
    if (std::isfinite(size_)) {
      std::copy(x_.begin(), x_.end(), out);
      return exact;
    }
    x_.assign(out, out + n_);
    measure();
    return false;
  }

 private:
  bool minimise() {
    std::fill(waited_.begin(), waited_.end(), false);
    for (Index round = 0; round < limits_.most_rounds && std::isfinite(size_); ++round) {
      progress_.poll();
      choose_free();
      settle();
      measure();
      for (Index j = 0; j < n_ && left_out_; ++j) {
        if (is_inner(j) && !is_free(j)) trade(j);
      }
      if (is_optimal()) return factor_.is_well_conditioned(step_.data());
      free_waiting();
      propose();
    }
    measure();
    return false;
  }

  // A ridge spreads a coefficient over all the columns that are alike. Descent frees only a few of
  // them in a round, since the first to move takes the pull off the others. So one that is wanted
  // for a second round is set free, by a step that is too small for descent to take back.
  void free_waiting() {
    bool moved = false;
    for (Index j = 0; j < n_; ++j) {
      const double squares = q_.G[j * (n_ + 1)] + ridge_[j];
      const bool may_join = ridge_[j] * limits_.most_vif > squares && !is_inner(j);
      const double direction = may_join ? downhill(j) : 0;
      if (direction != 0 && waited_[j]) {
        x_[j] = std::clamp(x_[j] + direction * slack_[j] / squares / 2, q_.low[j], q_.high[j]);
        moved = true;
      }
      waited_[j] = direction != 0;
    }
    if (moved) measure();
  }

  // The free coordinates are at their minimum, so the others move first. If few of those do, a
  // Newton step is cheaper than more sweeps.
  void propose() {
    const auto sweep = [&] { return kernels_.sweep(q_, slack_.data(), x_.data(), pull_.data()); };
    for (const Index j : factor_.members()) slack_[j] = HUGE_VAL;
    Index changes = sweep();
    set_slack();
    for (Index sweeps = 0; sweeps < limits_.most_sweeps; ++sweeps) {
      if (changes * free_per_change <= factor_.size() && !left_out_) return;
      if (!(changes = sweep())) return;
    }
  }

  bool is_inner(Index j) const {
    return q_.low[j] < x_[j] && x_[j] < q_.high[j] && (x_[j] != 0 || lasso_[j] == 0);
  }

  void hold_outer() {
    factor_.remove_if([&](Index j) { return !is_inner(j); });
  }

  // The inner coordinates, but for those that depend on others.
  void choose_free() {
    hold_outer();
    std::fill(list_.begin(), list_.end(), 0);
    for (const Index j : factor_.members()) list_[j] = 1;
    Index count = 0;
    for (Index j = 0; j < n_; ++j) {
      if (!list_[j] && is_inner(j)) list_[count++] = j;
    }
    // The small ones are the likeliest to leave, which costs least at the factor's end.
    std::sort(list_.begin(), list_.begin() + count, [&](Index a, Index b) {
      return std::pair(-std::abs(x_[a]), a) < std::pair(-std::abs(x_[b]), b);
    });
    // After one such coordinate more are likely, so the rest join one at a time.
    const Index joined = count ? factor_.append(list_.data(), count) : 0;
    for (Index k = joined + 1; k < count; ++k) factor_.append(&list_[k], 1);
    left_out_ = joined < count;
  }

  bool is_free(Index j) const {
    const std::vector<Index>& free = factor_.members();
    return std::find(free.begin(), free.end(), j) != free.end();
  }

  // Coordinate j depends on the free ones, so they can make up for its move and keep the fit. The
  // penalty then falls until one of them all ends its segment. Descent would only creep there.
  // In a tie, j makes for its nearer end, so that the inner coordinates come to be independent.
  void trade(Index j) {
    const std::vector<Index>& free = factor_.members();
    const double force = pull_[j] - ridge_[j] * x_[j] - std::copysign(lasso_[j], x_[j]);
    const bool is_tie = std::abs(force) <= slack_[j];
    const double above = segment_end(j, 1) - x_[j], below = x_[j] - segment_end(j, -1);
    if (is_tie ? std::min(above, below) == HUGE_VAL : !(lasso_[j] > 0)) return;
    const double* const products = q_.G + j * n_;
    const double direction = std::copysign(1.0, is_tie ? below - above : force);
    double* const step = step_.data();
    for (Index k = 0; k < factor_.size(); ++k) step[k] = -direction * products[free[k]];
    const double curvature = products[j] + ridge_[j] - factor_.solve(step);

    const double own_end = segment_end(j, direction), own_room = std::abs(own_end - x_[j]);
    const double spare = is_tie ? slack_[j] : std::abs(force);  // that the move may use up
    const double least = curvature > 0 ? spare / curvature : HUGE_VAL;
    const Stop stop = first_stop(step, std::min(own_room, least));
    if (!(stop.share < least)) return;
    advance(step, stop);
    if (stop.place < 0) {
      x_[j] = own_end;
    } else {
      x_[j] = std::clamp(x_[j] + direction * stop.share, q_.low[j], q_.high[j]);
      factor_.remove(stop.place);
      if (is_inner(j)) factor_.append(&j, 1);
    }
    measure();
    settle();
    measure();
    progress_.poll();
  }

  struct Stop {
    double share;  // of the step
    Index place;   // of the free coordinate that ends its segment there, or -1
  };

  Stop first_stop(const double* step, double most) const {
    const std::vector<Index>& free = factor_.members();
    Stop stop{most, -1};
    for (Index k = 0; k < factor_.size(); ++k) {
      const double room = segment_end(free[k], step[k]) - x_[free[k]];
      if (step[k] == 0 || std::abs(room) >= stop.share * std::abs(step[k])) continue;
      stop = {room / step[k], k};
    }
    return stop;
  }

  void advance(const double* step, Stop stop) {
    for (Index k = 0; k < factor_.size(); ++k) {
      const Index j = factor_.members()[k];
      const double end = segment_end(j, step[k]), moved = x_[j] + stop.share * step[k];
      x_[j] = k == stop.place ? end : step[k] > 0 ? std::min(moved, end) : std::max(moved, end);
    }
  }

  // A Newton step. One that meets a bound or zero holds that coordinate, and goes on without it.
  void settle() {
    const std::vector<Index>& free = factor_.members();
    double *const step = step_.data(), *const force = pull_.data();
    for (const Index j : free) force[j] -= ridge_[j] * x_[j] + std::copysign(lasso_[j], x_[j]);
    for (;;) {
      for (Index k = 0; k < factor_.size(); ++k) step[k] = force[free[k]];
      factor_.solve(step);
      const Stop stop = first_stop(step, 1);
      if (stop.place >= 0 && pass_stops(step, stop.share)) continue;
      advance(step, stop);
      for (const Index j : free) force[j] *= 1 - stop.share;
      if (stop.place < 0 || std::isnan(stop.share)) return;
      factor_.remove(stop.place);
      progress_.poll();
    }
  }

  // Takes a larger share t of the Newton step s, and holds all that end their segments on the way.
  // If they fall short by e, the objective falls by t (1 - t/2) f's - (1 - t) f'e - e'H e / 2, for
  // the force f. False if that is no more than at the first stop.
  bool pass_stops(const double* step, double first_share) {
    const std::vector<Index>& free = factor_.members();
    double *const force = pull_.data(), whole = 0;
    for (Index k = 0; k < factor_.size(); ++k) whole += force[free[k]] * step[k];
    const auto fall_at = [&](double t) { return t * (1 - t / 2) * whole; };

    for (double t = 1; t > std::max(first_share, least_share); t /= 2) {
      Index count = 0;
      for (Index k = 0; k < factor_.size(); ++k) {
        const Index j = free[k];
        const double beyond = x_[j] + t * step[k] - segment_end(j, step[k]);
        if (!(beyond * step[k] > 0)) continue;
        list_[count] = j;
        shortfall_[count++] = beyond;
      }
      double fall = fall_at(t);
      for (Index a = 0; a < count; ++a) {
        const Index j = list_[a];
        const double pushed = ridge_[j] * shortfall_[a] + times_shortfall(j, count);
        fall -= shortfall_[a] * ((1 - t) * force[j] + pushed / 2);
      }
      if (!(count > 1 && fall > fall_at(first_share))) continue;

      advance(step, {t, -1});
      hold_outer();
      for (const Index j : free) force[j] *= 1 - t;
      for (Index a = 0; a < count; ++a) {
        const double* const products = q_.G + list_[a] * n_;
        for (const Index j : free) force[j] += products[j] * shortfall_[a];
      }
      return true;
    }
    return false;
  }

  double times_shortfall(Index j, Index count) const {
    double total = 0;
    for (Index a = 0; a < count; ++a) total += q_.G[j * n_ + list_[a]] * shortfall_[a];
    return total;
  }

  double segment_end(Index j, double direction) const {
    const bool meets_zero = lasso_[j] > 0 && (direction > 0 ? x_[j] <= 0 : x_[j] >= 0);
    if (direction > 0) return meets_zero ? std::min(q_.high[j], 0.0) : q_.high[j];
    return meets_zero ? std::max(q_.low[j], 0.0) : q_.low[j];
  }

  // pull = c - G x afresh, and the size of its rounding.
  void measure() {
    Index count = 0;
    double *const values = step_.data(), size = target_norm_;
    for (Index j = 0; j < n_; ++j) {
      if (x_[j] == 0) continue;
      size += std::abs(x_[j]) * norms_[j];
      list_[count] = j;
      values[count++] = x_[j];
    }
    size_ = size;
    std::copy_n(q_.c, n_, pull_.data());
    // A few rows at a time, so that each is read along its length.
    const auto subtract = [&](Index left, Index cols) {
      for (Index k = 0; k < count; k += streamed_rows) {
        kernels_.subtract_rows(q_.G + left, n_, &list_[k], values + k,
                               std::min(streamed_rows, count - k), cols, pull_.data() + left);
      }
    };
    Context& context = progress_.context;
    const Index threads = std::min<Index>(context.threads, count * n_ / numbers_per_thread);
    if (threads > 1) {
      const Index width = round_up(ceil_div(n_, threads), line_doubles),
                  tasks = ceil_div(n_, width);
      Pipeline::run(context, {1, {tasks}, 0, 1, int(tasks)}, [&](Index, Index, Index task, int) {
        subtract(task * width, std::min(width, n_ - task * width));
      });
    } else {
      subtract(0, n_);
    }
    set_slack();
  }

  void set_slack() {
    for (Index j = 0; j < n_; ++j) slack_[j] = limits_.gradient_rounding * size_ * norms_[j];
  }

  // 1 or -1 if the objective falls that way by more than its rounding, and otherwise 0.
  double downhill(Index j) const {
    const double x = x_[j], force = pull_[j] - ridge_[j] * x;
    const double up = force - (x < 0 ? -lasso_[j] : lasso_[j]);
    const double down = -force - (x > 0 ? -lasso_[j] : lasso_[j]);
    if (x < q_.high[j] && !(up <= slack_[j])) return 1;
    return x > q_.low[j] && !(down <= slack_[j]) ? -1 : 0;
  }

  bool is_optimal() const {
    for (Index j = 0; j < n_; ++j) {
      if (downhill(j) != 0) return false;
    }
    return true;
  }

  const Progress& progress_;
  const CoordinateKernels& kernels_;
  const PenalisedQuadratic& given_;
  const PathLimits& limits_;
  const double target_norm_;
  const Index n_;
  std::vector<double> x_, ridge_, lasso_, norms_, slack_, shortfall_;
  std::vector<Index> list_;
  std::vector<char> waited_;  // which were held against their pull when the last round ended
  const Buffer pull_, step_;
  const PenalisedQuadratic q_;  // the candidate at hand
  ActiveFactor factor_;
  double size_ = 0, last_ridge_ = 0;  // the size is that of the target and the terms of its fit
  bool left_out_ = false;             // whether an inner coordinate may be missing from the factor
};

}  // namespace

void descend_coordinates(Context& context, const PenalisedQuadratic& q, const PenaltyPath& path,
                         const PathLimits& limits, double target_norm, const double* start,
                         double* out, double* exact) {
  Progress progress{context};
  PathSolver solver(progress, q, limits, target_norm, start);
  for (Index i = 0; i < path.candidates; ++i) {
    progress.done = double(i) / double(path.candidates);
    exact[i] = solver.solve(path.ridges[i], path.lassos[i], out + i * q.size);
  }
}

Index sweep_columns(Context& context, const PenalisedColumns& q, const double* slack,
                    Index most_sweeps, double* x, double* residuals) {
  const Progress progress{context};
  for (Index done = 1;; ++done) {
    progress.poll();
    const Index changes =
        context.kernels->of<CoordinateKernels>().sweep_columns(q, slack, x, residuals);
    if (!changes || done >= most_sweeps) return done;
  }
}

}  // namespace steepest
