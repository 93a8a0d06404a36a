// A whole small fit for each window of rows. A window's Gram is a suffix sum of its oldest rows
// plus a prefix sum of the others, so a row that has left it leaves no trace.
#pragma once

#include "passes/windows/window_blocks_kernel.hpp"
#include "passes/windows/window_solve_kernel.hpp"
#include "passes/windows/window_whiten_kernel.hpp"

namespace steepest {
namespace {
namespace rolling {

// A layout for one target and N features, which the compiler knows.
template <Index N>
struct NarrowLayout {
  constexpr operator GramLayout() const { return {N, N + 1}; }
};

template <class Layout>
constexpr bool is_narrow = sizeof(Layout) < sizeof(GramLayout);

// Calls body(layout), with one of those if loops over its columns are worth unrolling. The baseline
// is spared the code.
template <Index N = 1, class Body>
INLINE void with_layout(GramLayout at, Body body) {
  if constexpr (W < 4 || N > 6) {
    body(at);
  } else if (at.n == N && at.p == N + 1) {
    body(NarrowLayout<N>{});
  } else {
    with_layout<N + 1>(at, body);
  }
}

void merge_grams(GramLayout at, const double* older, const double* factors, const double* newer,
                 double* out) {
  using N = TwoDoubleVec;
  merge<N>({older, at}, load(factors), LaneGram<N>{newer, at}, out);
}

// Of the W fits from `place` on. The lanes take turns, so each has its turn once in W fits.
INLINE void prefetch_results(const WindowFits& fits, Index place, Index coefficients, Index k) {
  const auto ask = [place](const void* array, Index size) INLINED {
    const std::uintptr_t first = std::uintptr_t(array) + place * size * sizeof(double);
    for (Index at = 0; at < W * size * Index(sizeof(double)); at += tuning::cache_line_bytes) {
      __builtin_prefetch(reinterpret_cast<const void*>(first + at), 1);
    }
  };
  ask(fits.theta, coefficients), ask(fits.r2, k), ask(fits.residual_norm, k), ask(fits.rank, 1);
}

// Lane s of the Gram at index starts[s], for each s.
INLINE void gather_lanes(const double* grams, const Index* starts, Index size, double* out) {
  const double* own[W];
  Bits lane;
  UNROLL for (int s = 0; s < W; ++s) own[s] = grams + starts[s] * size * W, lane[s] = s;
  for (Index e = 0; e < size; ++e) {
    Vec entry = load(own[0] + e * W);
    UNROLL for (int s = 1; s < W; ++s) entry = either(lane == s, load(own[s] + e * W), entry);
    store(out + e * W, entry);
  }
}

// The commonest fits have one target and an intercept, and no penalty, terms or details.
INLINE bool is_plain(const WindowSystem& system, const WindowFits& fits) {
  const bool has_extras = system.penalty || system.to_user || fits.norms;
  return system.targets == 1 && system.options.intercept && !has_extras;
}

// Returns whether two doubles might settle some of the fits that it leaves.
template <class N, bool Singular, bool Plain = false, class Layout>
__attribute__((flatten, noinline)) bool fit_runs_in(Layout layout, WindowSystem system,
                                                    const WindowRuns runs, WindowFits fits,
                                                    double* scratch) {
  if constexpr (Plain) {  // so that the compiler knows it
    system.targets = 1, system.options.intercept = true;
    system.penalty = system.to_user = fits.norms = nullptr;
  }
  Index begin = 0, end = runs.fits;
  while (end > 0 && !runs.pending[end - 1]) --end;
  if (end == 0) return false;
  while (!runs.pending[begin]) ++begin;

  const GramLayout at = layout;
  const Index p = at.p, k = p - at.n;
  const Bundle bundle{Plain ? 0 : runs.bundle.first, k, k > 1 ? runs.bundle.shared : 0};
  const Index size = is_precise<N> ? at.size : at.sum_low;
  const auto row = [&](const double* rows, Index t) {
    return LaneRow<N>{rows + t * (p + 1) * W, p};
  };
  const Index last_start = runs.starts ? runs.tail_rows : min_index(end, runs.tail_rows);
  const auto suffix = [=](Index t) { return scratch + min_index(t, last_start) * size * W; };
  // Nothing aliases the stack, so the compiler may keep what is there in registers.
  constexpr Index on_stack = Plain ? solver_scratch(Layout{}) : 1;
  alignas(Vec) double stack[on_stack * W];
  double* const prefix = Plain ? stack : scratch + (last_start + 1) * at.size * W;
  double* const window = prefix + size * W;
  double* const gathered = window + size * W;
  WindowSolver<N, Singular> solver(at.n, bundle, system, fits, gathered + size * W);

  clear(suffix(runs.tail_rows), size);
  for (Index t = runs.tail_rows - 1; t >= (runs.starts ? 0 : begin); --t) {
    merge<N>({suffix(t + 1), at}, One{}, row(runs.tail, t), suffix(t));
  }
  copy(runs.core, size, prefix);
  PacedPrefetch ahead(is_precise<N> ? PrefetchCursor{} : runs.ahead, end * at.n);
  const auto add_row = [&](Index t) INLINED {
    for (Index j = 0; j < at.n; ++j) ahead.step();
    if (const Index later = t + tuning::window_fits_ahead; later < end && k == system.targets) {
      prefetch_results(fits, runs.places[later * W + t % W], k * (p - k + 1), k);
    }
    merge<N>({prefix, at}, load(runs.decays + t * W), row(runs.head, t), prefix);
    if (!runs.pending[t]) return;
    if (!runs.starts && t >= runs.tail_rows) return copy(prefix, size, window);
    if (runs.starts) gather_lanes(scratch, runs.starts + t * W, size, gathered);
    merge<N>({runs.starts ? gathered : suffix(t), at}, One{}, LaneGram<N>{prefix, at}, window);
  };
  for (Index t = -1; t < end; ++t) {
    const auto move_on = [&]() INLINED {
      if (t + 1 < end) add_row(t + 1);
    };
    // A plain fit is done with its Gram once it has the factor.
    const auto meanwhile = [&]() INLINED {
      if (Plain) move_on();
    };
    const bool is_pending = t >= 0 && runs.pending[t];
    if (is_pending) {
      runs.pending[t] &= ~solver.solve({window, at}, runs.pending[t], load(runs.rows + t * W),
                                       runs.places + t * W, meanwhile);
    }
    if (!Plain || !is_pending) move_on();
  }
  return solver.wants_precision();
}

void fit_runs(const WindowSystem& system, const WindowRuns& runs, const WindowFits& fits,
              double* scratch) {
  const GramLayout at{system.features, system.features + runs.bundle.size};
  if (const SmallDependence* const dependence = system.options.dependence) {
    with_layout<2>(at, [&](auto layout) INLINED {
      if (dependence->common) fit_runs_in<Vec, true>(layout, system, runs, fits, scratch);
    });
    fit_runs_in<TwoDoubleVec, true>(at, system, runs, fits, scratch);
    return;
  }
  bool wants_precision = false;
  with_layout(at, [&](auto layout) INLINED {
    if constexpr (is_narrow<decltype(layout)>) {
      if (is_plain(system, fits)) {
        wants_precision = fit_runs_in<Vec, false, true>(layout, system, runs, fits, scratch);
        return;
      }
    }
    wants_precision = fit_runs_in<Vec, false>(layout, system, runs, fits, scratch);
  });
  if (wants_precision) fit_runs_in<TwoDoubleVec, false>(at, system, runs, fits, scratch);
}

void whiten_runs(const WindowRuns& runs, const WindowMoments& fits, double* scratch) {
  const GramLayout at{fits.features, fits.features + runs.bundle.size};
  with_layout(at, [&](auto layout) INLINED { whiten_runs_of(layout, runs, fits, scratch); });
}

}  // namespace rolling

constexpr WindowsKernels windows_kernels{.interleave = rolling::interleave,
                                         .sum = rolling::sum_rows,
                                         .halve = rolling::halve,
                                         .merge = rolling::merge_grams,
                                         .fit = rolling::fit_runs,
                                         .whiten = rolling::whiten_runs};

}  // namespace

constexpr WindowsKernels WindowsKernels::STEEPEST_ISA = windows_kernels;

}  // namespace steepest
