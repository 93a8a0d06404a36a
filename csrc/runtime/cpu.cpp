#include "runtime/cpu.hpp"

#if defined(STEEPEST_X86)
#include <cpuid.h>
#endif

namespace steepest {

#if defined(STEEPEST_X86)

static Isa detect_isa() {
  const auto has = [](unsigned value, unsigned bits) { return (value & bits) == bits; };
  unsigned a, b, c, d;
  if (!__get_cpuid(1, &a, &b, &c, &d) || !has(c, bit_OSXSAVE | bit_AVX | bit_FMA)) {
    return Isa::baseline;
  }
  // XCR0 says which registers the operating system saves on a context switch.
  unsigned saved;
  __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
  if (!has(saved, 0x06) || !__get_cpuid_count(7, 0, &a, &b, &c, &d) || !has(b, bit_AVX2)) {
    return Isa::baseline;
  }
  const bool wide = has(saved, 0xe6) && has(b, bit_AVX512F | bit_AVX512DQ | bit_AVX512VL);
  return wide ? Isa::avx512 : Isa::avx2;
}

Isa best_isa() {
  static const Isa best = detect_isa();  // once, since a hypervisor makes CPUID slow
  return best;
}

#else

Isa best_isa() { return Isa::baseline; }

#endif

}  // namespace steepest
