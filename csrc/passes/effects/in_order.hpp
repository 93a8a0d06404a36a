// A loop that cannot be shared among threads.
#pragma once

#include <algorithm>

#include "tiles/view.hpp"

namespace steepest {

// Calls visit(i) in order on the calling thread, and heeds Ctrl-C.
template <class Visit>
void in_order(Context& context, Index count, Visit visit) {
  for (Index begin = 0; begin < count; begin += tuning::work_between_clocks) {
    const Index end = std::min(count, begin + tuning::work_between_clocks);
    for (Index i = begin; i < end; ++i) visit(i);
    if (!may_go_on(context, double(end) / double(count))) throw Interrupted();
  }
}

// Counts work of uneven steps against a limit, and heeds Ctrl-C.
class Allowance {
 public:
  Allowance(Context& context, double most) : context_(context), most_(most) {}

  double left() const { return most_ - spent_; }
  void spend(Index work) {
    spent_ += double(work);
    if (spent_ < next_clock_) return;
    next_clock_ = spent_ + double(tuning::work_between_clocks);
    if (!may_go_on(context_, std::min(1.0, spent_ / most_))) throw Interrupted();
  }

 private:
  Context& context_;
  double most_, spent_ = 0, next_clock_ = 0;
};

}  // namespace steepest
