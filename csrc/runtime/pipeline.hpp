// Steps that each go through the same stages, whose tasks threads take from one list.
//
// Round r of the list holds stage 0 of step r, stage 1 of step r - lead, and so on. A task waits
// only for tasks far earlier in the list, so there is no barrier, and one thread can finish alone.
#pragma once

#include <atomic>
#include <functional>
#include <numeric>
#include <thread>

#include "runtime/context.hpp"
#include "runtime/pool.hpp"

namespace steepest {

struct Schedule {
  Index steps;
  std::vector<Index> tasks;  // of each stage of a step
  Index lead;                // the rounds between one stage of a step and its next
  Index period;              // a task of the last stage follows itself of this many steps before
  int threads;

  Index stages() const { return Index(tasks.size()); }
  Index round_tasks() const { return std::accumulate(tasks.begin(), tasks.end(), Index{0}); }
  // The steps under way at once. Step s has the memory of slot s % slots() to itself.
  Index slots() const { return std::min(steps, stages() * lead + 1); }
};

class Pipeline final : Job {
 public:
  // It may run on any thread, and must not throw.
  using Task = std::function<void(Index stage, Index step, Index task, int thread_id)>;

  static void run(Context& context, const Schedule& schedule, const Task& task) {
    Pipeline pipeline(context, schedule, task);
    run_on_pool(pipeline, schedule.threads);
    if (pipeline.stopped_) throw Interrupted();
  }

 private:
  struct alignas(tuning::cache_line_bytes) Counter {
    std::atomic<Index> value{0};
  };

  Pipeline(Context& context, const Schedule& schedule, const Task& task)
      : context_(context),
        schedule_(schedule),
        task_(task),
        slots_(schedule.slots()),
        last_(schedule.stages() - 1),
        round_tasks_(schedule.round_tasks()),
        length_((schedule.steps + last_ * schedule.lead) * round_tasks_),
        done_(slots_ * schedule.stages()),
        turns_(schedule.period * schedule.tasks.back()) {}

  void work(int thread_id) override {
    for (Index at; !stopped_ && (at = next_.value++) < length_;) {
      Index stage = 0, task = at % round_tasks_;
      while (task >= schedule_.tasks[stage]) task -= schedule_.tasks[stage++];
      const Index step = at / round_tasks_ - stage * schedule_.lead;
      if (step < 0 || step >= schedule_.steps) continue;
      while (!is_ready(stage, step, task)) {
        if (thread_id == 0) poll();
        if (stopped_) return;
        std::this_thread::yield();
      }
      task_(stage, step, task, thread_id);
      if (stage == last_) ++turns(step, task);
      ++done(stage, step);
      if (thread_id == 0) poll();
    }
  }

  void poll() override {
    if (stopped_) return;
    stopped_ = !may_go_on(context_, std::min(1.0, double(next_.value) / double(length_)));
  }

  bool is_ready(Index stage, Index step, Index task) {
    if (stage == 0) return step < slots_ || is_done(last_, step - slots_);
    if (stage == last_ && turns(step, task) < step / schedule_.period) return false;
    return is_done(stage - 1, step);
  }

  bool is_done(Index stage, Index step) {
    return done(stage, step) >= (step / slots_ + 1) * schedule_.tasks[stage];
  }

  // The tasks of this stage that are done, over all the steps that have had this step's slot.
  std::atomic<Index>& done(Index stage, Index step) {
    return done_[stage * slots_ + step % slots_].value;
  }

  // How often this task of the last stage is done, over the steps that are whole periods away.
  std::atomic<Index>& turns(Index step, Index task) {
    return turns_[step % schedule_.period * schedule_.tasks.back() + task].value;
  }

  Context& context_;
  const Schedule& schedule_;
  const Task& task_;
  const Index slots_, last_, round_tasks_, length_;
  std::vector<Counter> done_, turns_;
  std::atomic<bool> stopped_{false};
  Counter next_;
};

}  // namespace steepest
