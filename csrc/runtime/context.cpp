// Asking the host whether a long pass may go on.
#include "runtime/context.hpp"

#include <thread>

namespace steepest {

bool may_go_on(Context& context, double fraction_done) {
  const auto now = std::chrono::steady_clock::now();
  if (!context.keep_going || now < context.next_poll) return true;
  const bool first_poll = context.next_poll == decltype(now){};
  context.next_poll = now + std::chrono::milliseconds(tuning::poll_milliseconds);
  if (first_poll) return true;
  try {
    return context.keep_going(context.owner, fraction_done);
  } catch (...) {
    // The host is exiting and ends this thread by unwinding it. Workers still use its stack.
    for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

}  // namespace steepest
