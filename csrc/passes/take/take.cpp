#include "passes/take/take.hpp"

#include <cstring>

#include "tiles/sweep.hpp"

namespace steepest {
namespace {

// Fills `out` with so many lines of this length. Number k of a line is at source(line)(k).
template <Index Bytes, class Source>
void fill_lines(Context& context, Index lines, Index length, char* out, Source source) {
  Sweep(context, lines * length, tuning::streamed_rows, 1, 0).run([=](const Tile& tile) {
    const Index end = tile.begin + tile.rows;
    for (Index line = tile.begin / length; line * length < end; ++line) {
      const Index start = line * length, count = std::min(length, end - start);
      const auto in_line = source(line);
      char* const to = out + start * Bytes;
      for (Index k = std::max<Index>(0, tile.begin - start); k < count; ++k) {
        std::memcpy(to + k * Bytes, in_line(k), Bytes);
      }
    }
  });
}

template <Index Bytes>
void take(Context& context, Part x, Index rows, const Index* columns, const Part& out) {
  const auto row = [=](Index i) {
    return [=](Index j) { return x.data + i * x.row_step + columns[j] * x.col_step; };
  };
  const auto column = [=](Index j) {
    return [=, top = x.data + columns[j] * x.col_step](Index i) { return top + i * x.row_step; };
  };
  char* const to = const_cast<char*>(out.data);
  if (out.row_step == Bytes) return fill_lines<Bytes>(context, out.cols, rows, to, column);
  fill_lines<Bytes>(context, rows, out.cols, to, row);
}

}  // namespace

void take_columns(Context& context, const Part& x, Index rows, const Index* columns,
                  const Part& out) {
  if (x.type == Type::u8) return take<1>(context, x, rows, columns, out);
  if (x.type == Type::f32 || x.type == Type::i32) return take<4>(context, x, rows, columns, out);
  take<8>(context, x, rows, columns, out);
}

}  // namespace steepest
