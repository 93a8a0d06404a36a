// What every pass is given: its kernels, its threads, and a way to ask whether to go on.
#pragma once

#include <chrono>
#include <cstdint>
#include <exception>

#include "tuning.hpp"

namespace steepest {

using Index = std::int64_t;

struct Kernels;

struct Interrupted : std::exception {};

struct Context {
  const Kernels* kernels = nullptr;
  int threads = 1;
  // Called on the calling thread about 25 times a second; false throws Interrupted.
  bool (*keep_going)(void* owner, double fraction_done) = nullptr;
  void* owner = nullptr;

  // When keep_going is next due.
  Index work_since_clock = 0;
  std::chrono::steady_clock::time_point next_poll{};
};

// Calls keep_going if it is due. For the calling thread only.
bool may_go_on(Context&, double fraction_done);

}  // namespace steepest
