// Which kernels this CPU and its operating system can run.
#pragma once

#include "kernels/kernels.hpp"

namespace steepest {

enum class Isa : int { baseline, avx2, avx512 };

Isa best_isa();

// `isa` must not exceed best_isa().
const Kernels& kernels_for(Isa isa);

}  // namespace steepest
