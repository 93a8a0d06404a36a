// Scratch memory, aligned to a cache line and not initialised.
#pragma once

#include <algorithm>
#include <memory>

#include "runtime/context.hpp"

#if defined(__linux__)
#include <sys/mman.h>
#endif

namespace steepest {

constexpr Index line_doubles = tuning::cache_line_bytes / sizeof(double);

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_down(Index a, Index b) { return a / b * b; }
constexpr Index round_up(Index a, Index b) { return ceil_div(a, b) * b; }

class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(Index size) : memory_(size ? new double[size + line_doubles] : nullptr) {
#if defined(__linux__)
    if (size >= tuning::huge_page_doubles) {
      const auto start = reinterpret_cast<std::uintptr_t>(memory_.get()) & ~std::uintptr_t(4095);
      madvise(reinterpret_cast<void*>(start), size * sizeof(double), MADV_HUGEPAGE);
    }
#endif
  }

  // `size` values from `source`, if any, then zeros up to a whole cache line.
  static Buffer padded(const double* source, Index size) {
    Buffer buffer(round_up(size, line_doubles));
    std::fill_n(buffer.data(), round_up(size, line_doubles), 0.0);
    if (source) std::copy_n(source, size, buffer.data());
    return buffer;
  }

  double* data() const {
    const auto address = reinterpret_cast<std::uintptr_t>(memory_.get());
    return memory_.get() + (-address % tuning::cache_line_bytes) / sizeof(double);
  }
  double& operator[](Index i) const { return data()[i]; }

 private:
  std::unique_ptr<double[]> memory_;
};

}  // namespace steepest
