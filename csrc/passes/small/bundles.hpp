// How groups and windows share out their targets, so that no matrix grows with all of them.
#pragma once

#include <vector>

#include "passes/small/small.hpp"

namespace steepest {

// The targets are fitted some at a time. A bundle reads `size` of them from `first` on, and writes
// all but the first `shared`, which the bundle before it has too.
struct Bundle {
  Index first, size, shared;
};

// Bundles of one size. Each repeats the work on the features, so it has about as many targets.
std::vector<Bundle> bundles_of(Index features, Index targets);

}  // namespace steepest
