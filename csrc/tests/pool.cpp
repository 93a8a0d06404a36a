// The pool under contention, seen through the passes: whoever does the work, the bits are the same.
#include <atomic>
#include <cfenv>
#include <cmath>
#include <thread>

#include "tests/check.hpp"

namespace steepest::checks {
namespace {

constexpr Index m = 30011, n = 11;

class Workload {
 public:
  explicit Workload(const Kernels& kernels) : kernels_(kernels), data_(m * (n + 1)) {
    for (Index k = 0; k < m * (n + 1); ++k) data_[k] = std::sin(double(k) * double(k % 97));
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

}  // namespace

void check_pool(const Kernels& kernels) {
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
