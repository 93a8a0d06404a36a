// Descent only proposes which coordinates are free. A Cholesky solve on those gives the point, and
// the optimality conditions say whether it is the minimum.
#include "passes/coordinate/coordinate.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/buffer.hpp"

namespace steepest {
namespace {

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
        U_(Buffer::padded(nullptr, q.size * stride_)),
        inverse_diagonal_(q.size),
        scratch_(q.size),
        every_(q.size) {
    std::iota(every_.begin(), every_.end(), 0);
  }

  const std::vector<Index>& members() const { return members_; }
  Index size() const { return Index(members_.size()); }
  void clear() { members_.clear(); }

  // Stops short of the first one that nearly depends on the others. Returns how many joined.
  Index append(const Index* joining, Index count) {
    const Index kept = size();
    members_.insert(members_.end(), joining, joining + count);
    for (Index i = 0; i < size(); ++i) {
      if (i % line_doubles == line_doubles - 1 && size() > small_size) progress_.poll();
      if (!form_row(i, std::max(i, kept))) members_.resize(i);
    }
    checked_ = checked_ && size() == kept;
    return size() - kept;
  }

  // Without its column, U has a subdiagonal from there on, which Givens rotations remove.
  void remove(Index place) {
    for (Index i = 0; i < size(); ++i) {
      const Index first = std::max(place + 1, i);
      std::copy(row(i) + first, row(i) + size(), row(i) + first - 1);
    }
    members_.erase(members_.begin() + place);
    for (Index i = place; i < size(); ++i) {
      double *const a = row(i), *const b = row(i + 1);
      inverse_diagonal_[i] = 1 / std::sqrt(a[i] * a[i] + b[i] * b[i]);
      const double cos = a[i] * inverse_diagonal_[i], sin = b[i] * inverse_diagonal_[i];
      for (Index j = i, end = size(); j < end; ++j) {
        const double upper = cos * a[j] + sin * b[j];
        b[j] = cos * b[j] - sin * a[j];
        a[j] = upper;
      }
    }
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
  static constexpr Index small_size = 256;  // whose factor takes less than a millisecond

  double* row(Index i) const { return U_.data() + i * stride_; }

  // From column `first` on. False if the pivot is too small.
  bool form_row(Index i, Index first) {
    const Index j = members_[i], end = size();
    const double* const products = q_.G + j * q_.size;
    double *const u = row(i), *const above = scratch_.data();
    for (Index k = first; k < end; ++k) u[k] = products[members_[k]];
    for (Index k = 0; k < i; ++k) above[k] = row(k)[i];
    kernels_.subtract_rows(row(0) + first, stride_, every_.data(), above, i, end - first,
                           u + first);
    if (first == i) {
      u[i] += q_.ridge[j];
      const double squares = products[j] + q_.ridge[j];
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
  std::vector<Index> members_, every_;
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
        list_(n_),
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
    for (Index round = 0; round < limits_.most_rounds && std::isfinite(size_); ++round) {
      progress_.poll();
      choose_free();
      settle();
      measure();
      for (Index j = 0; j < n_ && left_out_; ++j) {
        if (lasso_[j] > 0 && is_inner(j) && !is_free(j)) trade(j);
      }
      if (is_optimal()) return factor_.is_well_conditioned(step_.data());
      for (Index sweeps = 0; sweeps < limits_.most_sweeps; ++sweeps) {
        if (!kernels_.sweep(q_, slack_.data(), x_.data(), pull_.data())) break;
      }
    }
    measure();
    return false;
  }

  bool is_inner(Index j) const {
    return q_.low[j] < x_[j] && x_[j] < q_.high[j] && (x_[j] != 0 || lasso_[j] == 0);
  }

  // The inner coordinates, but for those that depend on others.
  void choose_free() {
    for (Index place = factor_.size() - 1; place >= 0; --place) {
      if (!is_inner(factor_.members()[place])) factor_.remove(place);
    }
    std::fill(list_.begin(), list_.end(), 0);
    for (const Index j : factor_.members()) list_[j] = 1;
    Index count = 0;
    for (Index j = 0; j < n_; ++j) {
      if (!list_[j] && is_inner(j)) list_[count++] = j;
    }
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
  void trade(Index j) {
    const std::vector<Index>& free = factor_.members();
    const double force = pull_[j] - ridge_[j] * x_[j] - std::copysign(lasso_[j], x_[j]);
    if (!(std::abs(force) > slack_[j])) return;
    const double* const products = q_.G + j * n_;
    const double direction = std::copysign(1.0, force);
    double* const step = step_.data();
    for (Index k = 0; k < factor_.size(); ++k) step[k] = -direction * products[free[k]];
    const double curvature = products[j] + ridge_[j] - factor_.solve(step);

    const double own_end = segment_end(j, direction), own_room = std::abs(own_end - x_[j]);
    const double least = curvature > 0 ? std::abs(force) / curvature : HUGE_VAL;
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
      advance(step, stop);
      for (const Index j : free) force[j] *= 1 - stop.share;
      if (stop.place < 0 || std::isnan(stop.share)) return;
      factor_.remove(stop.place);
      progress_.poll();
    }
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
    kernels_.subtract_rows(q_.G, n_, list_.data(), values, count, n_, pull_.data());
    for (Index j = 0; j < n_; ++j) slack_[j] = limits_.gradient_rounding * size * norms_[j];
  }

  bool is_optimal() const {
    for (Index j = 0; j < n_; ++j) {
      const double x = x_[j], force = pull_[j] - ridge_[j] * x;
      const double up = force - (x < 0 ? -lasso_[j] : lasso_[j]);
      const double down = -force - (x > 0 ? -lasso_[j] : lasso_[j]);
      if (x < q_.high[j] && !(up <= slack_[j])) return false;
      if (x > q_.low[j] && !(down <= slack_[j])) return false;
    }
    return true;
  }

  const Progress& progress_;
  const CoordinateKernels& kernels_;
  const PenalisedQuadratic& given_;
  const PathLimits& limits_;
  const double target_norm_;
  const Index n_;
  std::vector<double> x_, ridge_, lasso_, norms_, slack_;
  std::vector<Index> list_;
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
