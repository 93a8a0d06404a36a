// A column, borrowed through Arrow's C stream interface, which fixes these three layouts.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "runtime/context.hpp"

namespace steepest {

struct ArrowSchema {
  const char *format, *name, *metadata;
  std::int64_t flags, n_children;
  ArrowSchema **children, *dictionary;
  void (*release)(ArrowSchema*);
  void* private_data;
};

struct ArrowArray {
  std::int64_t length, null_count, offset, n_buffers, n_children;
  const void** buffers;
  ArrowArray **children, *dictionary;
  void (*release)(ArrowArray*);
  void* private_data;
};

struct ArrowArrayStream {
  int (*get_schema)(ArrowArrayStream*, ArrowSchema*);
  int (*get_next)(ArrowArrayStream*, ArrowArray*);
  const char* (*get_last_error)(ArrowArrayStream*);
  void (*release)(ArrowArrayStream*);
  void* private_data;
};

struct ArrowColumn {
  ArrowColumn() = default;
  ArrowColumn(const ArrowColumn&) = delete;
  ~ArrowColumn() {
    for (ArrowArray& chunk : chunks) {
      if (chunk.release) chunk.release(&chunk);
    }
  }

  // Takes all the chunks of an ArrowArrayStream, which stays the caller's to release.
  void read(void* address) {
    auto* const stream = static_cast<ArrowArrayStream*>(address);
    ArrowSchema schema;
    check(stream->get_schema(stream, &schema));
    format = schema.format;
    schema.release(&schema);
    while (true) {
      ArrowArray& chunk = chunks.emplace_back();
      check(stream->get_next(stream, &chunk));
      if (!chunk.release) return chunks.pop_back();
      starts.push_back(rows() + chunk.length);
    }
  }

  void require_text() const {
    if (format != "u" && format != "U" && format != "vu") {
      throw std::invalid_argument("expected a column of text, not of Arrow's format " + format);
    }
  }

  Index rows() const { return starts.back(); }

  std::string format;  // text in "u" and "U" has offsets of 4 and 8 bytes, and "vu" has views
  std::vector<ArrowArray> chunks;
  std::vector<Index> starts{0};  // each chunk's first row, and then the number of rows

 private:
  static void check(int error) {
    if (error) throw std::runtime_error("a column could not be read through Arrow");
  }
};

}  // namespace steepest
