// Products with very wide data, a band of rows at a time, with its columns shared among threads.
//
// If each thread took whole rows, there would be few blocks, each with n sums to merge, and each
// thread's rows would outgrow its cache. Here the threads hold one band between them, and merge
// only its predictions. The columns are cut up by the shape alone, so threads change no bit.
#pragma once

#include "passes/predict/predict.hpp"
#include "passes/rmatvec/rmatvec.hpp"
#include "tiles/loader.hpp"
#include "tiles/sweep.hpp"

namespace steepest {

struct Band {
  Index begin, rows;
};

class Bands {
 public:
  // Whether the view is that wide, and can be read in place.
  static bool suit(const Kernels& kernels, const View& X) {
    const Index width = stored_by_rows(X) ? tuning::min_row_band_width : tuning::min_band_width;
    if (X.cols < width || X.rows < tuning::min_banded_rows) return false;
    return readable_in_place(X, natural_orientation(kernels, X));
  }

  // The rows of a band that is read twice: as many as stay in cache, unless that is too few.
  static Index rows_read_twice(const View& X) {
    const Index fitting = ceil_div(tuning::band_numbers, X.cols);
    if (!stored_by_rows(X) && fitting < tuning::min_band_rows) return tuning::streamed_band_rows;
    return round_up(fitting, tuning::row_multiple);
  }

  Bands(Context& context, const View& X, Index rows)
      : kernels_(*context.kernels),
        X_(X),
        rows_(std::min(rows, X.rows)),
        tile_cols_(ceil_div(X.cols, tuning::planned_threads)),
        tiling_(tiling_for(X, natural_orientation(kernels_, X), AccessPattern::once)),
        loader_(kernels_, X, tiling_),
        whole_(by_rows() ? ColumnTile{} : loader_.columns(0, X.rows)),
        sweep_(context, X.cols, tile_cols_, rows_, rows_, ceil_div(X.rows, rows_)),
        columns_(per_thread<std::vector<const void*>>(sweep_, tile_cols_)),
        products_(tuning::planned_threads * round_up(tile_cols_, line_doubles)) {}

  Index rows() const { return rows_; }
  int threads() const { return sweep_.threads(); }

  template <class Visit>
  void each(Visit visit) const {
    for (Index i = 0; i < X_.rows; i += rows_) visit(Band{i, std::min(rows_, X_.rows - i)});
  }

  // Writes f of the band's rows.
  void predict(Band band, Linear f, double* out) {
    std::fill_n(out, band.rows, 0.0);
    sweep_.run(
        [&](const Tile& tile) {
          const Linear part{f.w + tile.begin, 0, f.shift ? f.shift + tile.begin : nullptr};
          double dots[tuning::streamed_band_rows];
          if (by_rows()) {
            kernels_.of<PredictKernels>().predict_rows(row_tile(band, tile), part, dots, {});
          } else {
            kernels_.of<PredictKernels>().predict_columns(column_tile(band, tile), part, dots, {});
          }
          for (Index i = 0; i < band.rows; ++i) tile.sums[i] += dots[i];
        },
        [&](const double* sums) {
          for (Index i = 0; i < band.rows; ++i) out[i] += sums[i];
        });
    for (Index i = 0; i < band.rows; ++i) out[i] += f.b;
  }

  // Adds the band's (X - shift)'v to the products, which the first band starts from zero.
  void add_products(Band band, const double* shift, const double* v) {
    sweep_.run([&](const Tile& tile) {
      const double* const part = shift ? shift + tile.begin : nullptr;
      double* const sums = products_from(tile.begin);
      if (band.begin == 0) std::fill_n(sums, round_up(tile.rows, line_doubles), 0.0);
      if (by_rows()) {
        kernels_.of<RmatvecKernels>().rmatvec_rows(row_tile(band, tile), part, v, sums, {});
      } else {
        kernels_.of<RmatvecKernels>().rmatvec_columns(column_tile(band, tile), part, v, sums, {});
      }
    });
  }

  void copy_products(double* out) const {
    for (Index j = 0; j < X_.cols; j += tile_cols_) {
      std::copy_n(products_from(j), std::min(tile_cols_, X_.cols - j), out + j);
    }
  }

 private:
  bool by_rows() const { return tiling_.orientation == Orientation::rows; }

  // Each tile's products are padded, since kernels write whole vectors.
  double* products_from(Index column) const {
    return products_.data() + column / tile_cols_ * round_up(tile_cols_, line_doubles);
  }

  // The sweep runs over X', so a tile's rows are columns of X.
  RowTile row_tile(Band band, const Tile& tile) const {
    const Part& part = X_.parts[0];
    return {part.data + band.begin * part.row_step + tile.begin * part.col_step, band.rows,
            tile.rows, part.row_step / part.col_step, tiling_.is_float32};
  }

  ColumnTile column_tile(Band band, const Tile& tile) {
    const void** const columns = columns_[tile.thread_id].data();
    const Index offset = band.begin * X_.parts[0].row_step;
    for (Index j = 0; j < tile.rows; ++j) {
      columns[j] = static_cast<const char*>(whole_.columns[tile.begin + j]) + offset;
    }
    return {columns, band.rows, tile.rows, tiling_.is_float32};
  }

  const Kernels& kernels_;
  const View& X_;
  Index rows_, tile_cols_;
  Tiling tiling_;
  Loader loader_;
  ColumnTile whole_;
  Sweep sweep_;
  std::vector<std::vector<const void*>> columns_;  // per thread
  Buffer products_;
};

}  // namespace steepest
