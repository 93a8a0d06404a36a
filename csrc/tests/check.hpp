// What the core's checks share: assertions, and data that touch a guard page.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "tiles/view.hpp"

namespace steepest::checks {

void check_passes(const Kernels&);
void check_wide_gram(const Kernels&);
void check_small(const Kernels&);
void check_leverage(const Kernels&);
void check_sparse(const Kernels&);
void check_conjugate(const Kernels&);
void check_effects(const Kernels&);
void check_scores(const Kernels&);
void check_sorting(const Kernels&);
void check_pieces(const Kernels&);
void check_take(const Kernels&);
void check_windows(const Kernels&);
void check_groups(const Kernels&);
void check_coordinate(const Kernels&);
void check_grouped(const Kernels&);
void check_dense_algebra(const Kernels&);
void check_window_moments(const Kernels&);
void check_pool(const Kernels&);

// Names the case at hand in failures.
extern std::string current_case;

void expect(bool holds, const char* what);
// The error allowed is 1e-12 of the larger of `scale` and the expected value.
void expect_near(double found, double expected, const char* what, double scale = 1);

enum class Edge { start, end };

// Hands out zeroed memory whose first or last byte borders on a page that faults when touched.
class Guarded {
 public:
  explicit Guarded(Edge edge) : edge_(edge) {}

  char* bytes(Index size);
  double* doubles(Index count) { return reinterpret_cast<double*>(bytes(8 * count)); }

  template <class Value>
  double* doubles(Index count, Value value) {
    double* const out = doubles(count);
    for (Index i = 0; i < count; ++i) out[i] = double(value(i));
    return out;
  }

 private:
  Edge edge_;
  std::vector<std::shared_ptr<void>> mappings_;
};

}  // namespace steepest::checks
