// Each thread has a bin of packed rows for each code. A tile's rows are dealt into the bins, and
// then the fullest bin is multiplied. So the products are as deep as those of the plain pass, and
// the next tile is prefetched at the same even pace.
#include "passes/grouped/grouped.hpp"

#include <cmath>

#include "passes/gram/panels.hpp"
#include "tiles/loader.hpp"
#include "tiles/prefetcher.hpp"
#include "tiles/sweep.hpp"

namespace steepest {
namespace {

// Packed rows of [X Y 1] by code. One bin more takes the rows that are left out.
class Bins {
 public:
  // A bin holds two tiles, so one that holds no more than a tile has room for the next.
  static Index stride(Index tile_rows, Index lanes) { return (2 * tile_rows + 1) * lanes; }

  Bins(Index count, Index cols, Index tile_rows, Index lanes)
      : count_(count),
        cols_(cols),
        lanes_(lanes),
        stride_(stride(tile_rows, lanes)),
        size_(ceil_div(cols, lanes) * stride_),
        packed_((count + 2) * size_),
        ends_(count + 1),
        routes_(2 * tile_rows) {
    for (Index code = 0; code <= count; ++code) clear(code);
  }

  // Gives each row the next place in its bin. The shifts of two codes are `shift_step` apart.
  Routes deal(const std::int32_t* codes, Index rows, Index shift_step) {
    std::int32_t *const shifts = routes_.data(), *const places = shifts + rows;
    std::int32_t* const ends = ends_.data();
    const auto left_out = std::uint32_t(count_), lanes = std::uint32_t(lanes_);
    clear(count_);
#pragma GCC unroll 4
    for (Index i = 0; i < rows; ++i) {
      const std::uint32_t code = std::min(std::uint32_t(codes[i]), left_out);
      shifts[i] = std::int32_t(code * shift_step);
      places[i] = ends[code];
      ends[code] = std::int32_t(places[i] + lanes);
    }
    return {shifts, places};
  }

  Panels all() const { return {packed_.data(), 0, cols_, stride_}; }
  double* spare() const { return packed_.data() + (count_ + 1) * size_; }
  Index numbers(Index code) const { return ends_[code] - code * size_; }  // in each panel

  Index fullest() const {
    Index found = 0;
    for (Index code = 1; code < count_; ++code) {
      if (numbers(code) > numbers(found)) found = code;
    }
    return found;
  }

  // Empties a bin. Its rows stay valid until the next deal.
  Panels take(Index code) {
    const Panels z{packed_.data() + code * size_, numbers(code) / lanes_, cols_, stride_};
    clear(code);
    return z;
  }

 private:
  void clear(Index code) { ends_[code] = std::int32_t(code * size_); }

  Index count_, cols_, lanes_, stride_, size_;
  Buffer packed_;
  std::vector<std::int32_t> ends_, routes_;
};

// Of one code's weights. A running product spares nearly all of the logarithms.
struct Tally {
  double rows = 0, logs = 0, heaviest = 0, product = 1;

  void add(double weight) {
    if (weight == 0) return;
    rows += 1;
    heaviest = std::max(heaviest, weight);
    const double next = product * weight;
    const bool in_range = next > 1e-290 && next < 1e290;
    if (!in_range) logs += std::log(product) + std::log(weight);
    product = in_range ? next : 1;
  }
};

constexpr Index tally_size = 3;

void add_tally(const double* more, double* total) {
  total[0] += more[0];
  total[1] += more[1];
  total[2] = std::max(total[2], more[2]);
}

// All at once, which suits the few lines of a tile of targets or codes.
void prefetch(PrefetchCursor ahead) {
  for (; ahead.next < ahead.end; ++ahead.next) {
    __builtin_prefetch(reinterpret_cast<const void*>(*ahead.next + ahead.offset), 0, 2);
  }
}

class GroupedPass {
 public:
  GroupedPass(Context& context, const View& X, const View& Y, const double* weights,
              const CodedRows& groups)
      : context_(context),
        kernels_(*context.kernels),
        X_(X),
        Y_(Y),
        weights_(weights),
        groups_(groups),
        p_(X.cols + Y.cols),
        lanes_(kernels_.lanes),
        triangle_(triangle_size(ceil_div(p_ + 1, lanes_), lanes_)),
        size_(triangle_ + line_doubles),
        shift_step_(round_up(p_ + 1, line_doubles)),
        rows_(p_ < line_doubles ? tuning::narrow_grouped_rows : tuning::gram_tile_rows),
        x_tiling_{stored_by_rows(X) ? Orientation::rows : Orientation::columns, rows_},
        shifts_(Buffer::padded(nullptr, (groups.count + 1) * shift_step_)) {
    for (Index code = 0; code < groups.count; ++code) {
      pad_shift(groups.shifts + code * p_, p_, shifts_.data() + code * shift_step_);
      if (!groups.triangles) continue;
      preconditioners_.emplace_back(lanes_, Bins::stride(rows_, lanes_), p_,
                                    groups.offsets + code * p_, groups.orders + code * p_,
                                    groups.triangles + code * p_ * p_);
    }
  }

  void run(double* products, double* tallies) const {
    const Index count = groups_.count;
    const Buffer totals = Buffer::padded(nullptr, count * size_);
    const Index multiplies = triangle_ / tuning::products_per_work * (groups_.triangles ? 2 : 1);
    Context context = context_;
    context.threads = int(std::min<Index>(context.threads, affordable_threads()));
    Sweep sweep(context, X_.rows, rows_, row_work(X_) + multiplies, count * size_);
    auto workspaces = per_thread<Workspace>(sweep, *this);
    const Prefetcher prefetcher(X_, x_tiling_);
    const Part codes{reinterpret_cast<const char*>(groups_.codes), 1, 4, 0, Type::i32};
    const Prefetcher code_prefetcher({X_.rows, 1, {codes}}, {Orientation::columns, rows_});
    const Prefetcher target_prefetcher(Y_, {Orientation::columns, rows_});
    sweep.run(
        [&](const Tile& tile) {
          Workspace& workspace = workspaces[tile.thread_id];
          prefetch(target_prefetcher.after(tile.begin));
          prefetch(code_prefetcher.after(tile.begin));
          scatter(workspace, tile);
          multiply(workspace, workspace.bins.fullest(), tile.sums, prefetcher.after(tile.begin));
          const Index most = tile.ends_block ? 0 : rows_ * lanes_;
          for (Index code = 0; code < count; ++code) {
            if (workspace.bins.numbers(code) > most) multiply(workspace, code, tile.sums, {});
            if (tile.ends_block) hand_in(workspace.tallies[code], tally_of(tile.sums, code));
          }
        },
        [&](double* sums) {
          for (Index code = 0; code < count; ++code) {
            double* const total = totals.data() + code * size_;
            for (Index k = 0; k < triangle_; ++k) total[k] += sums[code * size_ + k];
            add_tally(tally_of(sums, code), total + triangle_);
          }
        });
    for (Index code = 0; code < count; ++code) {
      unpack(totals.data() + code * size_, products + code * (p_ + 1) * (p_ + 1));
      std::copy_n(tally_of(totals.data(), code), tally_size, tallies + code * tally_size);
    }
  }

 private:
  struct Workspace {
    explicit Workspace(const GroupedPass& pass)
        : X(pass.kernels_, pass.X_, pass.x_tiling_),
          Y(pass.kernels_, pass.Y_, {Orientation::columns, pass.rows_}),
          bins(pass.groups_.count, pass.p_ + 1, pass.rows_, pass.lanes_),
          sqrt_weights(pass.weights_ ? pass.rows_ : 0),
          columns(pass.p_),
          tallies(pass.groups_.count) {}
    Loader X, Y;
    Bins bins;
    Buffer sqrt_weights;
    std::vector<const void*> columns;
    std::vector<Tally> tallies;
  };

  // Each thread holds bins and sums for every code.
  Index affordable_threads() const {
    const Index each = groups_.count * (size_ + 2 * rows_ * shift_step_);
    const Index room =
        std::max(tuning::grouped_doubles, X_.rows * p_ / tuning::numbers_per_grouped_double);
    return std::max<Index>(1, room / each);
  }

  double* tally_of(double* sums, Index code) const { return sums + code * size_ + triangle_; }

  static void hand_in(Tally& tally, double* total) {
    const double found[tally_size] = {tally.rows, tally.logs + std::log(tally.product),
                                      tally.heaviest};
    add_tally(found, total);
    tally = {};
  }

  void scatter(Workspace& workspace, const Tile& tile) const {
    const std::int32_t* const codes = groups_.codes + tile.begin;
    const Routes routes = workspace.bins.deal(codes, tile.rows, shift_step_);
    double* const roots = workspace.sqrt_weights.data();
    if (weights_) {
      kernels_.power(weights_ + tile.begin, tile.rows, 0.5, roots);
      for (Index i = 0; i < tile.rows; ++i) {
        if (codes[i] < 0 || codes[i] >= groups_.count) continue;
        workspace.tallies[codes[i]].add(weights_[tile.begin + i]);
      }
    }
    const ColumnTile y = workspace.Y.columns(tile.begin, tile.rows);
    if (x_tiling_.orientation == Orientation::rows) {
      const RowTile x = workspace.X.rows(tile.begin, tile.rows);
      kernels_.of<GroupedKernels>().scatter_rows(x, y, shifts_.data(), roots, routes,
                                                 workspace.bins.all());
    } else {
      const ColumnTile x = workspace.X.columns(tile.begin, tile.rows);
      std::copy_n(y.columns, y.cols, std::copy_n(x.columns, x.cols, workspace.columns.data()));
      kernels_.of<GroupedKernels>().scatter_columns({workspace.columns.data(), tile.rows, p_},
                                                    shifts_.data(), roots, routes,
                                                    workspace.bins.all());
    }
  }

  void multiply(Workspace& workspace, Index code, double* sums, PrefetchCursor ahead) const {
    Panels z = workspace.bins.take(code);
    if (!z.rows) return;
    if (!weights_) {
      workspace.tallies[code].rows += double(z.rows);
      workspace.tallies[code].heaviest = 1;
    }
    if (groups_.triangles) {
      // The transform reads whole groups of rows.
      for (Index j = 0; j < z.cols; j += lanes_) {
        double* const panel = z.data + j / lanes_ * z.stride;
        std::fill(panel + z.rows * lanes_, panel + round_up(z.rows, lanes_) * lanes_, 0.0);
      }
      z = preconditioners_[code].apply(kernels_, z, workspace.bins.spare(), ahead);
    }
    kernels_.of<GramKernels>().cross(z, sums + code * size_, ahead);
  }

  void unpack(const double* sums, double* out) const {
    for (Index i = 0; i <= p_; ++i) {
      for (Index j = 0; j <= i; ++j) {
        out[i * (p_ + 1) + j] = out[j * (p_ + 1) + i] = sums[in_triangle(i, j, lanes_)];
      }
    }
  }

  const Context& context_;
  const Kernels& kernels_;
  const View &X_, &Y_;
  const double* weights_;
  const CodedRows& groups_;
  Index p_, lanes_;
  Index triangle_, size_;  // where a code's products end, and then its tally
  Index shift_step_, rows_;
  Tiling x_tiling_;
  Buffer shifts_;
  std::vector<Preconditioner> preconditioners_;
};

}  // namespace

void grouped_products(Context& context, const View& X, const View& Y, const double* weights,
                      const CodedRows& groups, double* products, double* tallies) {
  GroupedPass(context, X, Y, weights, groups).run(products, tallies);
}

}  // namespace steepest
