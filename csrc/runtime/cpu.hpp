// Which instruction set this CPU and its operating system can run.
#pragma once

namespace steepest {

enum class Isa : int { baseline, avx2, avx512 };

Isa best_isa();

// A table of kernels is compiled once for each instruction set, into the member of that name.
// `isa` must not exceed best_isa().
template <class Table>
const Table& compiled_for([[maybe_unused]] Isa isa) {
#if defined(STEEPEST_X86)
  if (isa == Isa::avx512) return Table::avx512;
  if (isa == Isa::avx2) return Table::avx2;
#endif
  return Table::baseline;
}

}  // namespace steepest
