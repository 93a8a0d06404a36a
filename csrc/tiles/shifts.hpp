// The centres about which a pass takes its sums of squares.
#pragma once

#include "tiles/view.hpp"

namespace steepest {

// A typical value per column, near which sums of squares do not cancel: the median of a few
// evenly spaced rows that have weight, or zero if that lies among their middle values.
void sample_shifts(const Kernels&, const View&, const double* weights, double* out);

// Sums taken about a centre lose more than a digit once weight * offset^2 exceeds this multiple of
// the centred squares. They are then taken again about the mean.
constexpr double max_offset_sq_ratio = 8;
// That mean may itself be inexact, if the sample met rows of little weight far from the rest.
constexpr int centring_tries = 4;

}  // namespace steepest
