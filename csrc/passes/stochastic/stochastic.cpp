// Epochs of stochastic gradient descent.
//
// The steps form one chain, but fetching their rows and working out their rates does not. So each
// thread gathers a tile into its own cache, waits for its turn, and takes that tile's steps.
#include "passes/stochastic/stochastic.hpp"

#include <atomic>
#include <cstdlib>
#include <limits>
#include <numeric>
#include <thread>

#include "runtime/pool.hpp"
#include "tiles/loader.hpp"

namespace steepest {
namespace {

using Rows = std::vector<std::uint32_t>;

Rows in_order(Index count) {
  Rows rows(count);
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

// Fisher-Yates, drawing the low 31 bits of Marsaglia's xorshift (13, 17, 5).
Rows shuffled(Index count, std::uint32_t seed) {
  Rows rows = in_order(count);
  std::uint32_t bits = std::max<std::uint32_t>(seed, 1);  // zero would stay zero
  for (Index i = 0; i + 1 < count; ++i) {
    bits ^= bits << 13;
    bits ^= bits >> 17;
    bits ^= bits << 5;
    std::swap(rows[i], rows[i + (bits & 0x7fffffff) % std::uint32_t(count - i)]);
  }
  return rows;
}

// What a thread gathers a tile into.
struct Scratch {
  Scratch(const Kernels& kernels, const View& X, Index rows, Index width)
      : loader(kernels, X, {Orientation::rows, rows}),
        x(Buffer::padded(nullptr, (rows + 1) * width)),
        y(rows),
        weights(rows),
        rates(rows) {
    std::fill_n(weights.data(), rows, 1.0);
  }

  Loader loader;
  Buffer x, y, weights, rates;
};

class Epochs final : Job {
 public:
  Epochs(Context& context, const View& X, const double* y, const double* weights,
         const StochasticPlan& plan, StochasticState& state)
      : context_(context),
        X_(X),
        y_(y),
        weights_(weights),
        plan_(plan),
        state_(state),
        width_(round_up(X.cols, context.kernels->lanes)) {
    const Index row_work = X.cols + tuning::stochastic_step_work;
    tile_rows_ = std::min(X.rows, ceil_div(tuning::stochastic_tile_work, row_work));
    tiles_ = ceil_div(X.rows, tile_rows_);
    const Index threads =
        std::clamp<Index>(tiles_ / tuning::stochastic_tiles_per_thread, 1,
                          std::min<Index>(context.threads, tuning::stochastic_max_threads));
    for (Index k = 0; k < threads; ++k) {
      scratch_.emplace_back(*context.kernels, X, tile_rows_, width_);
    }
    if (plan.shuffle) {
      order_ = in_order(X.rows);
      permutation_ = shuffled(X.rows, plan.seed);
    }
  }

  void run(Index epoch, double rate) {
    epoch_ = epoch;
    rate_ = rate;
    next_tile_ = turn_ = 0;
    if (scratch_.size() == 1) {
      work(0);
    } else {
      run_on_pool(*this, int(scratch_.size()));
    }
    if (stopped_) throw Interrupted();
  }

 private:
  void work(int thread_id) override {
    Scratch& scratch = scratch_[thread_id];
    for (Index tile = next_tile_++; tile < tiles_ && !stopped_; tile = next_tile_++) {
      const Index begin = tile * tile_rows_, rows = std::min(tile_rows_, X_.rows - begin);
      if (plan_.shuffle) {
        gather(begin, rows, scratch);
      } else {
        copy(begin, rows, scratch);
      }
      fill_rates(begin, rows, scratch.rates.data());
      while (turn_ != tile) {
        if (stopped_) return;
        std::this_thread::yield();
      }
      const Samples samples{scratch.x.data(),
                            scratch.y.data(),
                            scratch.weights.data(),
                            scratch.rates.data(),
                            rows,
                            width_};
      context_.kernels->of<StochasticKernels>().stochastic_steps(samples, plan_.rule, state_);
      turn_ = tile + 1;
      if (thread_id == 0) poll();
    }
  }

  void copy(Index begin, Index rows, Scratch& to) const {
    const RowTile tile = to.loader.rows(begin, rows);
    const auto* const x = static_cast<const double*>(tile.data);
    for (Index i = 0; i < rows; ++i) std::copy_n(x + i * tile.stride, X_.cols, &to.x[i * width_]);
    std::copy_n(y_ + begin, rows, to.y.data());
    if (weights_) std::copy_n(weights_ + begin, rows, to.weights.data());
  }

  // Every epoch permutes the last one's order in the same way. Powers of a permutation commute,
  // so each place in the order can move on by itself, and only one shuffle is ever drawn.
  void gather(Index begin, Index rows, Scratch& to) {
    std::uint32_t* const order = order_.data() + begin;
    for (Index i = 0; i < rows; ++i) order[i] = permutation_[order[i]];
    const Part& part = X_.parts[0];
    const bool is_plain = part.type == Type::f64 && part.col_step == sizeof(double);
    double *const x = to.x.data(), *const y = to.y.data(), *const weights = to.weights.data();
    for (Index i = 0; i < rows; ++i) {
      if (i + tuning::stochastic_prefetch_rows < rows) {
        prefetch(order[i + tuning::stochastic_prefetch_rows]);
      }
      const char* const row = part.data + order[i] * part.row_step;
      if (is_plain) {
        std::copy_n(reinterpret_cast<const double*>(row), X_.cols, x + i * width_);
      } else {
        context_.kernels->widen(row, part.type, 1, 0, X_.cols, part.col_step, x + i * width_, 0);
      }
      y[i] = y_[order[i]];
      if (weights_) weights[i] = weights_[order[i]];
    }
  }

  // Inlined by force, since GCC drops a call that does nothing but prefetch.
  __attribute__((always_inline)) void prefetch(Index row) const {
    const Part& part = X_.parts[0];
    const Index span = (X_.cols - 1) * part.col_step;
    const char* const first = part.data + row * part.row_step + std::min<Index>(span, 0);
    const Index bytes = std::min(std::abs(span), tuning::stochastic_prefetch_bytes);
    for (Index at = 0; at < bytes; at += tuning::cache_line_bytes) {
      __builtin_prefetch(first + at, 0, 2);
    }
    __builtin_prefetch(first + bytes, 0, 2);
    __builtin_prefetch(y_ + row, 0, 2);
    if (weights_) __builtin_prefetch(weights_ + row, 0, 2);
  }

  void fill_rates(Index begin, Index rows, double* rates) const {
    const double first = plan_.time + double(epoch_ * X_.rows + begin);
    const auto fill = [&, rate = rate_](auto power_of) {
      for (int i = 0; i < int(rows); ++i) rates[i] = rate / power_of(first + i);
    };
    // The usual powers cost a fraction of pow.
    if (plan_.power == 0) return fill([](double) { return 1.0; });
    if (plan_.power == 0.25) return fill([](double t) { return std::sqrt(std::sqrt(t)); });
    if (plan_.power == 1) return fill([](double t) { return t; });
    fill([this](double t) { return std::pow(t, plan_.power); });
  }

  void poll() override {
    const double epochs = double(epoch_) + double(turn_) / double(tiles_);
    if (!stopped_) stopped_ = !may_go_on(context_, epochs / double(plan_.max_epochs));
  }

  Context& context_;
  const View& X_;
  const double *y_, *weights_;
  const StochasticPlan& plan_;
  StochasticState& state_;
  Index width_, tile_rows_, tiles_, epoch_ = 0;
  double rate_ = 0;
  std::vector<Scratch> scratch_;
  Rows permutation_, order_;
  alignas(tuning::cache_line_bytes) std::atomic<Index> next_tile_{0};
  std::atomic<Index> turn_{0};
  std::atomic<bool> stopped_{false};
};

}  // namespace

Index descend_stochastic(Context& context, const View& X, const double* y, const double* weights,
                         const StochasticPlan& plan, double* theta) {
  const Index n = X.cols;
  const Buffer w = Buffer::padded(theta, n), l1_paid = Buffer::padded(nullptr, n);
  StochasticState state{.w = w.data(), .l1_paid = l1_paid.data(), .b = theta[n]};
  for (Index j = 0; j < n; ++j) {
    state.squares += w[j] * w[j];
    state.magnitudes += std::abs(w[j]);
  }
  Epochs epochs(context, X, y, weights, plan, state);
  double rate = plan.rate, best = std::numeric_limits<double>::infinity();
  Index taken = 0, stalled = 0;
  while (taken < plan.max_epochs) {
    state.loss = state.penalty = 0;
    epochs.run(taken++, rate);
    if (!std::isfinite(state.b) || !all_finite(state.w, n)) break;
    const double cost = (state.loss + (plan.cost_has_penalty ? state.penalty : 0)) / double(X.rows);
    stalled = cost > best - plan.tol ? stalled + 1 : 0;
    best = std::min(best, cost);
    if (stalled < plan.patience) continue;
    if (rate <= plan.min_rate) break;
    rate /= plan.rate_divisor;
    stalled = 0;
  }
  std::copy_n(state.w, n, theta);
  theta[n] = state.b;
  return taken;
}

}  // namespace steepest
