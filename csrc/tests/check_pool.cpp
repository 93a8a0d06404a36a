// The pool under contention, seen through the passes: whoever does the work, the bits are the same.
#include <atomic>
#include <cfenv>
#include <cmath>
#include <set>
#include <thread>

#include "passes/gradient/gradient.hpp"
#include "passes/gram/gram.hpp"
#include "passes/gram/wide_gram.hpp"
#include "passes/predict/bands.hpp"
#include "passes/stochastic/stochastic.hpp"
#include "passes/zscore/zscore.hpp"
#include "tests/check.hpp"

namespace steepest::checks {
namespace {

constexpr Index m = 30011, n = 11;

std::vector<double> noise(Index count) {
  std::vector<double> values(count);
  for (Index k = 0; k < count; ++k) values[k] = std::sin(double(k) * double(k % 97));
  return values;
}

class Workload {
 public:
  explicit Workload(const Kernels& kernels) : kernels_(kernels), data_(noise(m * (n + 1))) {
    const char* const start = reinterpret_cast<const char*>(data_.data());
    X_ = {m, n, {{start, n, 8 * n, 8, Type::f64}}};
    y_ = {m, 1, {{start + 8 * m * n, 1, 8, 0, Type::f64}}};
  }

  // The results of several passes, end to end.
  std::vector<double> run(int threads) const {
    Context context{&kernels_, threads};
    constexpr Index p = n + 1;
    std::vector<double> out(p + 1 + 5 * n + 2 * p + p * p + m);
    double *const moments = out.data() + p + 1, *const cross = moments + 5 * n;
    const double* const w = data_.data();
    out[p] = gradient(context, {&X_, &y_, nullptr, nullptr}, w, 1, out.data(), out.data() + n);
    statistics(context, X_, nullptr, false, moments);
    cross_products(context, X_, y_, nullptr, cross, cross + p, cross + 2 * p);
    predict(context, X_, w, w, 1, cross + 2 * p + p * p);
    return out;
  }

  // A descent of many minutes, unless `keep_going` stops it.
  bool is_interrupted(bool (*keep_going)(void*, double), void* owner) const {
    Context context{&kernels_, 4, keep_going, owner};
    std::vector<double> theta(n + 1), slope(n + 1), rates(n + 1, 1e-3), costs(1 << 20);
    try {
      descend(context, {&X_, &y_, nullptr, nullptr}, nullptr,
              {theta.data(), slope.data(), rates.data(), -1, costs.data(), Index(costs.size())});
    } catch (const Interrupted&) {
      return true;
    }
    return false;
  }

 private:
  const Kernels& kernels_;
  std::vector<double> data_;
  View X_, y_;
};

View by_columns(const std::vector<double>& data, Index rows, Index cols) {
  const char* const start = reinterpret_cast<const char*>(data.data());
  return {rows, cols, {{start, cols, 8, 8 * rows, Type::f64}}};
}

template <class Pass>
void expect_same_bits(const Kernels& kernels, const char* name, Pass pass) {
  current_case = name;
  Context alone{&kernels, 1};
  const std::vector<double> serial = pass(alone);
  for (int threads : {2, 3, 8}) {
    Context context{&kernels, threads};
    expect(pass(context) == serial, "any number of threads");
  }
}

void check_ring(const Kernels& kernels) {
  expect_same_bits(kernels, "the sweep's ring", [](Context& context) {
    constexpr Index sums = tuning::ring_doubles / 4;
    Sweep sweep(context, 64, 1, sums * tuning::block_work_per_sum, sums);
    std::vector<double> merged;
    std::set<const double*> slots;
    sweep.run([](const Tile& tile) { tile.sums[0] += double(tile.begin); },
              [&](const double* slot) {
                merged.push_back(slot[0]);
                slots.insert(slot);
              });
    expect(sweep.threads() == context.threads && slots.size() < merged.size(), "slots are reused");
    return merged;
  });
}

void check_bands(const Kernels& kernels) {
  constexpr Index rows = 160, cols = tuning::min_band_width;
  const std::vector<double> data = noise(rows * cols);
  const View X = by_columns(data, rows, cols), y = by_columns(data, rows, 1);
  expect_same_bits(kernels, "bands", [&](Context& context) {
    const Bands bands(context, X, Bands::rows_read_twice(X));
    expect(Bands::suit(kernels, X) && bands.threads() == context.threads, "threads share bands");
    std::vector<double> out(cols + 1);
    gradient(context, {&X, &y, nullptr, nullptr}, data.data(), 1, out.data(), &out[cols]);
    return out;
  });
}

void check_stochastic_descent(const Kernels& kernels) {
  static_assert(m * tuning::stochastic_step_work / tuning::stochastic_tile_work >=
                3 * tuning::stochastic_tiles_per_thread);
  const std::vector<double> data = noise(m * (n + 1));
  for (bool shuffle : {false, true}) {
    expect_same_bits(kernels, "stochastic descent", [&](Context& context) {
      const StochasticPlan plan{{0, 1e-4, 1e12, true}, 0.01, 1, 0.25, shuffle, 7, 3, 0, 5};
      std::vector<double> theta(n + 1);
      descend_stochastic(context, by_columns(data, m, n), &data[m * n], nullptr, plan, &theta[0]);
      return theta;
    });
  }
}

void check_wide_tiles(const Kernels& kernels) {
  constexpr Index rows = 2100, cols = 100, p = cols + 1;
  const std::vector<double> data = noise(rows * cols);
  const View X = by_columns(data, rows, cols), y = by_columns(data, rows, 1);
  const Schedule schedule = plan_wide(rows, p + 1, false, true, 2).schedule;
  expect(schedule.threads == 2 && schedule.slots() < schedule.steps, "slots are reused");
  std::vector<Index> order(p);
  std::iota(order.rbegin(), order.rend(), 0);
  expect_same_bits(kernels, "wide tiles", [&](Context& context) {
    std::vector<double> out(2 * p + 2 * p * p);
    double *const shift = out.data(), *const offset = shift + p, *const cross = offset + p;
    wide_cross_products(context, X, y, nullptr, shift, offset, cross);
    wide_transformed_cross_products(context, X, y, nullptr, shift, offset, order.data(),
                                    data.data(), cross + p * p);
    return out;
  });
}

void check_pipeline(const Kernels& kernels) {
  // Each stage reads all that the one before it wrote, and the last one's result shows its order.
  expect_same_bits(kernels, "a pipeline", [](Context& context) {
    const Schedule schedule{300, {3, 3, 3}, 2, 4, context.threads};
    std::vector<double> slots(schedule.slots() * 6), totals(4 * 3);
    Pipeline::run(context, schedule, [&](Index stage, Index step, Index task, int) {
      double* const slot = &slots[step % schedule.slots() * 6];
      double& total = totals[step % 4 * 3 + task];
      if (stage == 0) slot[task] = double(step + task);
      if (stage == 1) slot[3 + task] = slot[0] + slot[1] * slot[2];
      if (stage == 2) total = std::sin(total + slot[3] + slot[4] + slot[5]);
    });
    return totals;
  });

  current_case = "a slow core";
  Context context{&kernels, 2};
  std::atomic<bool> overtaken{false};
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  Pipeline::run(context, {9, {1, 8}, 1, 1, 2}, [&](Index stage, Index step, Index task, int) {
    if (stage == 1 && step == 1 && task == 6) overtaken = true;
    if (stage != 1 || step != 0 || task != 7) return;
    while (!overtaken && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
    expect(overtaken, "the next step goes on without it");
  });

  current_case = "an interrupted pipeline";
  context.keep_going = [](void*, double) { return false; };
  bool interrupted = false;
  try {
    Pipeline::run(context, {Index{1} << 40, {1, 8}, 1, 1, 4}, [](Index, Index, Index, int) {});
  } catch (const Interrupted&) {
    interrupted = true;
  }
  expect(interrupted, "it stops");
}

}  // namespace

void check_pool(const Kernels& kernels) {
  check_ring(kernels);
  check_bands(kernels);
  check_stochastic_descent(kernels);
  check_wide_tiles(kernels);
  check_pipeline(kernels);

  current_case = "pool";
  const Workload workload(kernels);
  const std::vector<double> serial = workload.run(1);

  // The pauses straddle the moment at which idle workers stop spinning and go to sleep.
  for (int round = 0; round < 40; ++round) {
    expect(workload.run(2 + round % 7) == serial, "any number of threads");
    std::this_thread::sleep_for(std::chrono::microseconds(5 * round));
  }

  std::atomic<int> agreements{0};
  std::vector<std::thread> callers;
  for (int caller = 0; caller < 8; ++caller) {
    callers.emplace_back([&, caller] {
      for (int round = 0; round < 10; ++round) agreements += workload.run(1 + caller) == serial;
    });
  }
  for (std::thread& caller : callers) caller.join();
  expect(agreements == 80, "eight callers at once");

  // A signal handler may call the library from within a pass.
  struct Nested {
    const Workload& workload;
    std::vector<double> result;
  } nested{workload, {}};
  const auto call_then_stop = [](void* owner, double) {
    Nested& nested = *static_cast<Nested*>(owner);
    nested.result = nested.workload.run(4);
    return false;
  };
  expect(workload.is_interrupted(call_then_stop, &nested), "an interruption");
  expect(nested.result == serial, "a pass within a pass");
  expect(workload.run(4) == serial, "a pass after an interruption");

  std::fesetround(FE_UPWARD);
  const std::vector<double> upward = workload.run(1);
  expect(upward != serial, "the rounding mode matters");
  for (int round = 0; round < 20; ++round) {
    expect(workload.run(4) == upward, "workers round as the caller does");
  }
  std::fesetround(FE_TONEAREST);
  expect(workload.run(4) == serial, "workers round to nearest again");
}

}  // namespace steepest::checks
