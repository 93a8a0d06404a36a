// Many small least-squares systems, each solved whole.
//
// A batch holds one system for each of the `Kernels::lanes` lanes, interleaved: entry e of system
// s is at [e * lanes + s]. No lane affects another, so a spare lane may hold any numbers.
#pragma once

#include "tiles/view.hpp"

namespace steepest {

// A batch of Grams of [X Y], which has p = features + targets columns.
struct SmallGrams {
  Index features, targets;
  const double* weight;  // 1 entry: the total
  const double* mean;    // p
  // p x p, centred. Of the lower triangle, all but two targets' product is read.
  const double* cross;
};

// When a system is doubtful. _solvers/tolerances.py gives the reasons for the values.
struct SmallLimits {
  double smallest_square, largest_square;  // of a centred column
  double constant_share;  // of a feature's uncentred squares, which a constant one may keep
  double most_vif;
  double most_noise;  // of a column's norm
};

// How features that depend on each other are settled. _backend/reference/small.py describes it.
struct SmallDependence {
  const double* common;  // features x features, or null
  double singular, rounding, error;
};

// What the systems have in common. Nothing here is interleaved.
struct SmallOptions {
  double ridge;
  bool intercept;
  double tol;           // the least unit-scaled singular value, as a share of the largest
  const double* noise;  // each feature's relative rounding error
  SmallLimits limits;
  // Whether centred squares of exactly 0 mean a constant column, and not underflow. A feature that
  // then adds nothing gets a coefficient and a VIF of 0, and zeros in its row and column of T.
  bool trusts_zeros = false;
  // With this, so does a feature whose pivot is below 1 / most_vif, until `shorten` checks it.
  const SmallDependence* dependence = nullptr;
};

// A batch of answers. Those of a doubtful system mean nothing.
struct SmallSolutions {
  double* inverse_root;  // features x features, upper: T T' inverts X'X + ridge I
  double* vif;           // features
  double* theta;         // targets x (features + 1), the intercepts last
  double* squares;       // targets: of the residuals, less the digits that y'y - w'X'y cancels
};

// When refinement is done. _solvers/tolerances.py gives the reasons for the values.
struct RefinementLimits {
  double gram_rounding, negligible_error, unchecked_step;
  Index most_steps;
};

// A batch of n features and k targets, between the steps of its refinement.
struct SmallRefinement {
  SmallGrams grams;
  SmallSolutions solved;
  RefinementLimits limits;
  const double* offset;   // n: the mean, less the shift at which the gradients are centred
  const double* penalty;  // n x n, or null: w' penalty w joins the squares
  double* gradients;      // k x (n + 2): the sums of weights r [x - shift, 1, r], r = X theta - y
  double* low;            // k x (n + 1): theta's low parts
  double* error;          // 1: of the predictions, as a share of a target's size
  double* step;           // n + 1 of scratch
};

// The room that `shorten` needs. It begins with the regression of a feature on the others: n + 1
// coefficients, the intercept last, and the residual squares.
static constexpr Index null_space_entries(Index n) { return 2 * n * n + 3 * n + 2; }

// refine(owner, j) makes that regression exact for feature j, and finds its squares.
struct FeatureRefiner {
  void (*refine)(void* owner, Index j);
  void* owner;
};

struct SmallSystemKernels {
  // Solves the normal equations by Cholesky. Bit s of the result is set if system s is beyond
  // doubt: finite, of ordinary size, well conditioned, and with no constant column but those
  // that `trusts_zeros` allows.
  unsigned (*solve)(const SmallGrams&, const SmallOptions&, const SmallSolutions&);
  void (*start_refinement)(const SmallRefinement&, const SmallOptions&);
  // A Newton step from the gradients, which also finds the residual squares. Bit s of the result
  // is set if system s needs another.
  unsigned (*take_step)(const SmallRefinement&, const SmallOptions&);
  // Wins back the digits of T in those lanes whose VIF reaches `most_vif`. The state has one target
  // and a theta of scratch, at which the callback finds the gradients as if that target were zeros.
  void (*refine_roots)(const SmallRefinement&, const SmallOptions&, unsigned lanes, FeatureRefiner);
  // For solutions that have all their digits, with `dependence`. Makes their slopes the shortest,
  // and returns those of the lanes that are still beyond doubt. A feature that was left out gets
  // its null vector for a column of T, but for the 1 on the diagonal.
  unsigned (*shorten)(const SmallGrams&, const SmallOptions&, const SmallSolutions&, double* room,
                      unsigned lanes, FeatureRefiner);

  static const SmallSystemKernels baseline, avx2, avx512;
};

// A fit of k targets on n features.
struct SmallFit {
  double* theta;          // k x (n + 1), the intercepts last
  double* inverse_root;   // n x n
  double *mean, *norms;   // n + k; the norms are centred
  double* residual_norm;  // k
  double weight;
};

// Cross-products, Cholesky and refinement to the last digit. False if the answer is in doubt.
bool fit_small(Context&, const View& X, const View& Y, const double* weights, const SmallOptions&,
               const RefinementLimits&, SmallFit&);

}  // namespace steepest
