// The shortest slopes of fits whose features depend on each other, one fit in each lane.
//
// The Cholesky factor has left out each feature j that those before it seem to explain. If x_j is
// indeed X w, then e_j - w is a null vector. The shortest slopes are orthogonal to all of them.
#pragma once

#include "passes/small/lanes_kernel.hpp"

namespace steepest {
namespace {

class NullSpace {
 public:
  // `room` has `null_space_entries`.
  INLINE NullSpace(const SmallGrams& grams, const SmallOptions& options,
                   const SmallSolutions& solved, double* room)
      : grams_(grams), options_(options), solved_(solved), regression_{room} {}

  // Returns those of the lanes whose dependences are beyond doubt. refine(j) must make
  // `regression` the fit of feature j to the last digit, with its residual squares after it.
  template <class Refine>
  INLINE unsigned find(unsigned lanes, Refine refine) {
    for (Index i = 0; i < n_; ++i) reach_.set(i, Vec{});
    for (Index j = 0; j < n_; ++j) {
      const Bits dependent = is_dependent(j);
      if (!(lanes & lane_mask(dependent))) continue;
      const Entries v = vectors_.from(count_ * n_);
      const double* const common = options_.dependence->common;
      if (common && common[j * (n_ + 1)] != 0) {
        for (Index i = 0; i < n_; ++i)
          v.set(i, where(squares(i) > Vec{}, splat(common[j * n_ + i])));
        lanes &= lane_mask(looks_null(v) | ~dependent);
      } else {
        regress(j);
        refine(j);
        lanes &= lane_mask(take_regression(j, v) | ~dependent);
      }
      for (Index i = 0; i < n_; ++i) v.set(i, where(dependent, v[i]));
      columns_.data[count_] = double(j);
      extend_basis(v);
    }
    return lanes;
  }

  // n + 1 coefficients, the intercept last, and then the residual squares.
  INLINE Entries regression() const { return regression_; }

  // Takes from v its part in the null space.
  INLINE void project(Entries v) const {
    for (Index d = 0; d < count_; ++d) {
      const Entries q = basis_.from(d * n_);
      const Vec part = q.dot(v, n_);
      for (Index i = 0; i < n_; ++i) v.set(i, fma(-part, q[i], v[i]));
    }
  }

  // Makes a target's slopes the shortest. Returns the lanes in which that cost no promised digit:
  // slope i moves by about rounding * sqrt(reach_i) * |the slopes that move|.
  INLINE unsigned shorten(Index target) const {
    const Entries w = Entries{solved_.theta}.from(target * (n_ + 1)), before = regression_;
    for (Index i = 0; i < n_; ++i) before.set(i, w[i]);
    project(w);
    Vec moving{}, of_slopes{}, of_intercept{}, of_predictions{}, b = w[n_];
    for (Index i = 0; i < n_; ++i) {
      moving += where(is_moved(i), before[i] * before[i]);
      of_slopes += reach_[i];
      of_intercept = fma(reach_[i], centre(i) * centre(i), of_intercept);
      of_predictions = fma(reach_[i], squares(i), of_predictions);
      b = fma(before[i] - w[i], centre(i), b);
    }
    w.set(n_, b);
    const double ratio = options_.dependence->rounding / options_.dependence->error;
    const Vec error = moving * (ratio * ratio), slopes = w.dot(w, n_);
    return lane_mask((error * of_slopes <= slopes) & (error * of_intercept <= fma(b, b, slopes)) &
                     (error * of_predictions <= squares(n_ + target)));
  }

  // Whether some null vector moves slope i, as _inference/dependence.py has it.
  INLINE Bits is_moved(Index i) const { return reach_[i] > Vec{}; }

  // The same for the intercept, which stays if its terms cancel to within `estimable`.
  INLINE Bits moves_intercept(double estimable) const {
    Bits moves{};
    for (Index d = 0; d < count_; ++d) {
      Vec move{}, terms{};
      for (Index i = 0; i < n_; ++i) {
        const Vec term = centre(i) * vectors_[d * n_ + i];
        move += term, terms += magnitude(term);
      }
      moves |= magnitude(move) > terms * estimable;
    }
    return moves;
  }

  // Each null vector goes to its feature's column of T, all but the 1 on the diagonal. T is then
  // no inverse root any more.
  INLINE void write_into_root() const {
    const Entries T{solved_.inverse_root};
    for (Index d = 0; d < count_; ++d) {
      const Index j = Index(columns_.data[d]);
      for (Index i = 0; i < n_; ++i) {
        if (i != j) T.set(i * n_ + j, T[i * n_ + j] + vectors_[d * n_ + i]);
      }
    }
  }

 private:
  INLINE InverseRoot root() const { return {{solved_.inverse_root}, n_}; }
  INLINE Vec mean(Index j) const { return load(grams_.mean + j * W); }
  INLINE Vec centre(Index j) const { return options_.intercept ? mean(j) : Vec{}; }
  // As they are solved, for j <= i.
  INLINE Vec cross(Index i, Index j) const {
    const Vec centred = load(grams_.cross + (i * (n_ + grams_.targets) + j) * W);
    return options_.intercept ? centred : fma(load(grams_.weight) * mean(i), mean(j), centred);
  }
  INLINE Vec squares(Index j) const { return cross(j, j); }
  INLINE Bits is_dependent(Index j) const {
    return (load(solved_.vif + j * W) == Vec{}) & (squares(j) > Vec{});
  }

  // As far as the Gram can show. A few huge rows may have made a dependence of all the rows.
  INLINE Bits looks_null(Entries v) const {
    Vec size{}, of_pairs{};
    for (Index i = 0; i < n_; ++i) {
      size = fma(v[i] * v[i], squares(i), size);
      for (Index j = 0; j < i; ++j) of_pairs = fma(v[i] * v[j], cross(i, j), of_pairs);
    }
    return size + 2.0 * of_pairs <= size * options_.dependence->error;
  }

  INLINE void regress(Index j) const {
    for (Index i = 0; i < n_; ++i) regression_.set(i, i < j ? cross(j, i) : cross(i, j));
    root().to_step(regression_);
    const Vec explained = regression_.dot(ConstEntries{grams_.mean}, n_);
    regression_.set(n_, options_.intercept ? mean(j) - explained : Vec{});
  }

  // Makes v = e_j - w, less the entries that are only rounding. Returns the lanes where it is null.
  INLINE Bits take_regression(Index j, Entries v) const {
    Vec size = squares(j);
    for (Index i = 0; i < n_; ++i) size = fma(regression_[i] * regression_[i], squares(i), size);
    const double singular = options_.dependence->singular;
    const Vec negligible = size * (singular * singular);
    for (Index i = 0; i < n_; ++i) {
      const Vec w = regression_[i];
      v.set(i, where(w * w > negligible * root().variance(i), -w));
    }
    v.set(j, splat(1));
    return regression_[n_ + 1] <= negligible;
  }

  // By Gram and Schmidt. What cancels there magnifies the rounding of v, which `reach` records.
  INLINE void extend_basis(Entries v) {
    const Entries q = basis_.from(count_ * n_);
    for (Index i = 0; i < n_; ++i) q.set(i, v[i]);
    project(q);
    const Vec scale = where(v.dot(v, n_) != Vec{}, 1.0 / root_of(q.dot(q, n_)));
    for (Index i = 0; i < n_; ++i) {
      q.set(i, q[i] * scale);
      reach_.set(i, fma(v[i] * scale, v[i] * scale, reach_[i]));
    }
    ++count_;
  }

  const SmallGrams grams_;
  const SmallOptions options_;
  const SmallSolutions solved_;
  const Index n_ = grams_.features;
  Index count_ = 0;  // of the vectors. Each is zeros in the lanes that keep its feature.
  const Entries regression_, reach_ = regression_.from(n_ + 2), columns_ = reach_.from(n_);
  const Entries vectors_ = columns_.from(n_), basis_ = vectors_.from(n_ * n_);
};

unsigned shorten_small(const SmallGrams& grams, const SmallOptions& options,
                       const SmallSolutions& solved, double* room, unsigned lanes,
                       FeatureRefiner refiner) {
  NullSpace null(grams, options, solved, room);
  lanes = null.find(lanes, [=](Index j) { refiner.refine(refiner.owner, j); });
  for (Index target = 0; target < grams.targets; ++target) lanes &= null.shorten(target);
  null.write_into_root();
  return lanes;
}

}  // namespace
}  // namespace steepest
