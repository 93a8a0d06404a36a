// What a pass over whitened rows is made of: centred tiles in strips, and linear maps of them.
#pragma once

#include "passes/leverage/leverage.hpp"
#include "tiles/loader.hpp"
#include "tiles/sweep.hpp"
#include "tuning.hpp"

namespace steepest {

// Room for `cols` columns of a tile.
class StripBuffer {
 public:
  StripBuffer(const Kernels& kernels, Index tile_rows, Index cols)
      : strip_rows_(kernels.of<LeverageKernels>().strip_rows),
        cols_(cols),
        memory_(tile_rows * cols) {}

  Strips columns(Index rows, Index first, Index count) const {
    return {memory_.data() + first * strip_rows_, rows, count, cols_ * strip_rows_};
  }
  Strips all(Index rows) const { return columns(rows, 0, cols_); }

 private:
  Index strip_rows_, cols_;
  Buffer memory_;
};

// x -> M x for each row x of a tile, where M is outputs x inputs. It is packed in panels of
// outputs. Each stops at the last input that it uses, so a lower triangle takes half the time.
class LinearMap {
 public:
  LinearMap(const Kernels& kernels, const double* M, Index outputs, Index inputs)
      : kernels_(kernels.of<LeverageKernels>()),
        outputs_(outputs),
        inputs_(inputs),
        packed_(outputs * inputs) {
    for (Index first = 0; first < outputs; first += map_panel_outputs) {
      const Index width = panel_width(first);
      Index depth = 0;
      for (Index k = 0; k < inputs; ++k) {
        for (Index j = 0; j < width; ++j) {
          const double entry = M[(first + j) * inputs + k];
          packed_[first * inputs + k * width + j] = entry;
          if (entry != 0) depth = k + 1;
        }
      }
      depths_.push_back(depth);
    }
  }

  Index panel_width(Index first) const {
    return std::min<Index>(map_panel_outputs, outputs_ - first);
  }

  // Writes the panel of outputs that starts at `first`, or their squares.
  void apply_panel(Index first, Strips in, Strips out, bool squared, PrefetchCursor& ahead) const {
    in.cols = depths_[first / map_panel_outputs];
    out.cols = panel_width(first);
    kernels_.map(in, packed_.data() + first * inputs_, out, squared, &ahead);
  }

  void apply(Strips in, const StripBuffer& out, bool squared, PrefetchCursor& ahead) const {
    for (Index first = 0; first < outputs_; first += map_panel_outputs) {
      apply_panel(first, in, out.columns(in.rows, first, panel_width(first)), squared, ahead);
    }
  }

 private:
  const LeverageKernels& kernels_;
  Index outputs_, inputs_;
  Buffer packed_;
  std::vector<Index> depths_;
};

// [X Y] - shift - offset, a tile at a time. One per thread; a tile lasts until the next is loaded.
class CentredTiles {
 public:
  // Tiles of whole strips, for a pass that holds `width` numbers of each row.
  static Tiling tiling(const Kernels& kernels, const View& X, Index width) {
    const auto [least, most] = tuning::whitened_tile_rows;
    const Index rows =
        std::min(X.rows, std::clamp(tuning::whitened_tile_numbers / width, least, most));
    return {Orientation::columns, round_up(rows, kernels.of<LeverageKernels>().strip_rows)};
  }

  CentredTiles(const Kernels& kernels, const View& X, const View& Y, const double* weights,
               const double* shift, const double* offset, Tiling tiling)
      : kernels_(kernels.of<LeverageKernels>()),
        n_(X.cols),
        all_weights_(weights),
        shift_(shift),
        offset_(offset),
        x_loader_(kernels, X, tiling),
        y_loader_(kernels, Y, tiling),
        strips_(kernels, tiling.rows, X.cols + Y.cols),
        weights_(tiling.rows) {}

  void load(const Tile& tile) {
    rows_ = tile.rows;
    kernels_.centre(x_loader_.columns(tile.begin, rows_), shift_, offset_, x());
    kernels_.centre(y_loader_.columns(tile.begin, rows_), shift_ + n_, offset_ + n_, y(0));
    double* const to = weights_.data();
    if (all_weights_) {
      std::copy_n(all_weights_ + tile.begin, rows_, to);
    } else {
      std::fill_n(to, rows_, 1.0);
    }
    std::fill(to + rows_, to + round_up(rows_, kernels_.strip_rows), 0.0);
  }

  Strips x() const { return strips_.columns(rows_, 0, n_); }
  Strips y(Index target) const { return strips_.columns(rows_, n_ + target, 1); }
  Strips all() const { return strips_.all(rows_); }
  // Ones if there are none, and zeros to the end of the last strip.
  const double* weights() const { return weights_.data(); }

 private:
  const LeverageKernels& kernels_;
  Index n_, rows_ = 0;
  const double *all_weights_, *shift_, *offset_;
  Loader x_loader_, y_loader_;
  StripBuffer strips_;
  Buffer weights_;
};

}  // namespace steepest
