#include "passes/small/bundles.hpp"

#include <algorithm>

#include "tiles/sweep.hpp"

namespace steepest {

std::vector<Bundle> bundles_of(Index features, Index targets) {
  const Index count = ceil_div(targets, std::max(features, tuning::bundle_targets));
  const Index size = ceil_div(targets, count);
  std::vector<Bundle> bundles;
  for (Index own = 0; own < targets; own += size) {
    const Index first = std::min(own, targets - size);
    bundles.push_back({first, size, own - first});
  }
  return bundles;
}

}  // namespace steepest
