// The core's own checks, on every instruction set that this CPU has. They need no Python, so they
// also run under emulators and ThreadSanitizer. With the argument "pool", only the pool's run.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <new>

#include "runtime/cpu.hpp"
#include "tests/check.hpp"

#if defined(_WIN32)
#define NOMINMAX
#include <windows.h>
#else
#include <sys/mman.h>
#endif

namespace steepest::checks {
namespace {

constexpr Index page = 1 << 16;  // a multiple of every platform's page size
Index passed = 0, failed = 0;

// Addresses that all fault, but for `size` bytes after the first page.
std::shared_ptr<void> map_between_guards(Index size) {
  const Index whole = size + 2 * page;
#if defined(_WIN32)
  char* const start = static_cast<char*>(VirtualAlloc(nullptr, whole, MEM_RESERVE, PAGE_NOACCESS));
  if (!start || !VirtualAlloc(start + page, size, MEM_COMMIT, PAGE_READWRITE)) {
    throw std::bad_alloc();
  }
  return {start, [](void* p) { VirtualFree(p, 0, MEM_RELEASE); }};
#else
  char* const start =
      static_cast<char*>(mmap(nullptr, whole, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0));
  if (start == MAP_FAILED || mprotect(start + page, size, PROT_READ | PROT_WRITE)) {
    throw std::bad_alloc();
  }
  return {start, [whole](void* p) { munmap(p, whole); }};
#endif
}

}  // namespace

std::string current_case;

void expect(bool holds, const char* what) {
  if (holds) {
    ++passed;
  } else if (++failed <= 20) {
    std::printf("FAILED %s: %s\n", what, current_case.c_str());
  }
}

void expect_near(double found, double expected, const char* what, double scale) {
  const bool near_enough =
      std::abs(found - expected) <= 1e-12 * std::max(scale, std::abs(expected));
  expect(near_enough, what);
  if (!near_enough && failed <= 20) std::printf("  %.17g is not %.17g\n", found, expected);
}

char* Guarded::bytes(Index size) {
  const Index usable = (size / page + 1) * page;
  char* const start = static_cast<char*>(mappings_.emplace_back(map_between_guards(usable)).get());
  return start + page + (edge_ == Edge::end ? usable - size : 0);
}

}  // namespace steepest::checks

int main(int count, char** arguments) {
  using namespace steepest;
  std::setvbuf(stdout, nullptr, _IONBF, 0);  // a fault must not lose what came before it
  const bool pool_only = count > 1 && std::string(arguments[1]) == "pool";
  for (int isa = 0; !pool_only && isa <= int(best_isa()); ++isa) {
    std::printf("passes, %d lanes\n", int(kernels_for(Isa(isa)).lanes));
    checks::check_passes(kernels_for(Isa(isa)));
    checks::check_wide_gram(kernels_for(Isa(isa)));
    checks::check_small(kernels_for(Isa(isa)));
    checks::check_leverage(kernels_for(Isa(isa)));
    checks::check_sparse(kernels_for(Isa(isa)));
    checks::check_conjugate(kernels_for(Isa(isa)));
    checks::check_effects(kernels_for(Isa(isa)));
    checks::check_scores(kernels_for(Isa(isa)));
    checks::check_grouped(kernels_for(Isa(isa)));
    checks::check_coordinate(kernels_for(Isa(isa)));
    checks::check_groups(kernels_for(Isa(isa)));
    checks::check_windows(kernels_for(Isa(isa)));
    checks::check_window_moments(kernels_for(Isa(isa)));
    checks::check_dense_algebra(kernels_for(Isa(isa)));
    checks::check_sorting(kernels_for(Isa(isa)));
  }
  if (!pool_only) checks::check_pieces(kernels_for(best_isa()));
  if (!pool_only) checks::check_take(kernels_for(best_isa()));
  std::puts("pool");
  checks::check_pool(kernels_for(best_isa()));
  std::printf("%lld values right, %lld wrong\n", (long long)checks::passed,
              (long long)checks::failed);
  return checks::failed != 0;
}
