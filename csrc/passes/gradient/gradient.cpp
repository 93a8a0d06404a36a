// The fused pass, alone and looped as gradient descent. With r = (X - shift) w + b - y, one read
// of X gives J = r'Wr / 2m, dJ/dw = (X - shift)'Wr / m and dJ/db = sum(Wr) / m.
#include "passes/gradient/gradient.hpp"

#include <cmath>
#include <variant>

#include "passes/predict/bands.hpp"
#include "tiles/loader.hpp"
#include "tiles/prefetcher.hpp"
#include "tiles/sweep.hpp"

namespace steepest {
namespace {

// A row's second read costs little while the row is narrow enough to stay in level 1.
Index fused_row_work(const View& X) {
  return row_work(X) * (tuning::row_multiple * X.cols > tuning::l1_numbers ? 2 : 1);
}

// Each thread takes whole rows.
class FusedPass {
 public:
  FusedPass(Context& context, const Objective& objective)
      : kernels_(*context.kernels),
        objective_(objective),
        tiling_(tiling_for(*objective.X, natural_orientation(kernels_, *objective.X),
                           AccessPattern::by_strips)),
        sweep_(context, objective.X->rows, tiling_.rows, fused_row_work(*objective.X),
               objective.X->cols + line_doubles),
        workspaces_(per_thread<Workspace>(sweep_, *this)),
        prefetcher_(*objective.X, tiling_) {}

  double operator()(const double* w, double b, double* dw, double* db) {
    const Index m = objective_.X->rows, n = objective_.X->cols;
    const Linear f{w, b, objective_.shift};
    double total = 0, squares = 0;
    const Index slopes = dw ? n : 0;
    std::fill_n(dw, slopes, 0.0);
    sweep_.run([&](const Tile& tile) { visit(tile, f, dw != nullptr); },
               [&](const double* sums) {
                 for (Index j = 0; j < slopes; ++j) dw[j] += sums[j];
                 total += sums[n];
                 squares += sums[n + 1];
               });
    for (Index j = 0; j < slopes; ++j) dw[j] /= double(m);
    *db = total / double(m);
    return squares / double(2 * m);
  }

  int threads() const { return sweep_.threads(); }

 private:
  struct Workspace {
    explicit Workspace(const FusedPass& pass)
        : X(pass.kernels_, *pass.objective_.X, pass.tiling_),
          y(pass.kernels_, *pass.objective_.y, {Orientation::columns, pass.tiling_.rows}),
          work(pass.tiling_.orientation == Orientation::columns ? 2 * pass.tiling_.rows : 0) {}
    Loader X, y;
    Buffer work;
  };

  void visit(const Tile& tile, const Linear& f, bool slopes) {
    Workspace& workspace = workspaces_[tile.thread_id];
    const double* const y = workspace.y.first_column(tile.begin, tile.rows);
    const double* const weights = objective_.weights ? objective_.weights + tile.begin : nullptr;
    const PrefetchCursor ahead = prefetcher_.after(tile.begin);
    if (tiling_.orientation == Orientation::rows) {
      kernels_.of<GradientKernels>().gradient_rows(workspace.X.rows(tile.begin, tile.rows), f, y,
                                                   weights, slopes, tile.sums, ahead);
    } else {
      kernels_.of<GradientKernels>().gradient_columns(workspace.X.columns(tile.begin, tile.rows), f,
                                                      y, weights, slopes, tile.sums,
                                                      workspace.work.data(), ahead);
    }
  }

  const Kernels& kernels_;
  const Objective& objective_;
  Tiling tiling_;
  Sweep sweep_;
  std::vector<Workspace> workspaces_;
  Prefetcher prefetcher_;
};

// Each thread takes some columns of every row.
class BandedPass {
 public:
  BandedPass(Context& context, const Objective& objective)
      : objective_(objective),
        bands_(context, *objective.X, Bands::rows_read_twice(*objective.X)),
        y_(*context.kernels, *objective.y, {Orientation::columns, bands_.rows()}),
        r_(bands_.rows()) {}

  double operator()(const double* w, double b, double* dw, double* db) {
    const Index m = objective_.X->rows, n = objective_.X->cols;
    double total = 0, squares = 0;
    bands_.each([&](Band band) {
      bands_.predict(band, {w, b, objective_.shift}, r_.data());
      const double* const y = y_.first_column(band.begin, band.rows);
      double band_total = 0, band_squares = 0;
      for (Index i = 0; i < band.rows; ++i) {
        const double r = r_[i] - y[i];
        r_[i] = objective_.weights ? r * objective_.weights[band.begin + i] : r;
        band_total += r_[i];
        band_squares += r_[i] * r;
      }
      total += band_total;
      squares += band_squares;
      if (dw) bands_.add_products(band, objective_.shift, r_.data());
    });
    if (dw) bands_.copy_products(dw);
    for (Index j = 0; dw && j < n; ++j) dw[j] /= double(m);
    *db = total / double(m);
    return squares / double(2 * m);
  }

  int threads() const { return bands_.threads(); }

 private:
  const Objective& objective_;
  Bands bands_;
  Loader y_;
  Buffer r_;
};

// The pass that suits the shape. From the first cost that is not finite, it mutes the rows of
// weight zero.
class GradientPass {
 public:
  GradientPass(Context& context, const Objective& objective)
      : context_(context), objective_(objective), pass_(planned()) {}

  double operator()(const double* w, double b, double* dw, double* db) {
    const auto run = [&](auto& pass) { return pass(w, b, dw, db); };
    const double cost = std::visit(run, pass_);
    if (std::isfinite(cost) || !can_mute(*objective_.X, objective_.weights)) return cost;
    objective_.X = &(X_ = muted(*objective_.X, objective_.weights));
    objective_.y = &(y_ = muted(*objective_.y, objective_.weights));
    return run(pass_.emplace<FusedPass>(context_, objective_));
  }

  int threads() const {
    return std::visit([](const auto& pass) { return pass.threads(); }, pass_);
  }

 private:
  using Pass = std::variant<FusedPass, BandedPass>;

  Pass planned() const {
    if (Bands::suit(*context_.kernels, *objective_.X)) {
      return Pass(std::in_place_type<BandedPass>, context_, objective_);
    }
    return Pass(std::in_place_type<FusedPass>, context_, objective_);
  }

  Context& context_;
  View X_, y_;
  Objective objective_;
  Pass pass_;
};

}  // namespace

int gradient_threads(Context& context, const Objective& objective) {
  return GradientPass(context, objective).threads();
}

double gradient(Context& context, const Objective& objective, const double* w, double b, double* dw,
                double* db) {
  return GradientPass(context, objective)(w, b, dw, db);
}

bool step(Context& context, const Objective& objective, const double* w, double rate, double* new_w,
          double* b, double* cost) {
  double db;
  *cost = gradient(context, objective, w, *b, new_w, &db);
  *b -= rate * db;
  bool finite = std::isfinite(*cost) && std::isfinite(*b);
  for (Index j = 0; j < objective.X->cols; ++j) {
    new_w[j] = w[j] - rate * new_w[j];
    finite &= std::isfinite(new_w[j]);
  }
  return finite;
}

Index descend(Context& context, const Objective& objective, const double* penalty,
              const Descent& descent) {
  GradientPass pass(context, objective);
  const Index n = objective.X->cols;
  double *const theta = descent.position, *const g = descent.gradient;
  for (Index step = 0; step < descent.steps; ++step) {
    for (Index j = 0; j <= n; ++j) theta[j] -= descent.rates[j] * g[j];
    double cost = pass(theta, theta[n], g, g + n);
    double grad_norm_sq = 0;  // in the metric of the rates
    for (Index j = 0; j <= n; ++j) {
      if (penalty) {
        g[j] += penalty[j] * theta[j];
        cost += penalty[j] * theta[j] * theta[j] / 2;
      }
      grad_norm_sq += descent.rates[j] * g[j] * g[j];
    }
    descent.costs[step] = cost;
    if (!std::isfinite(cost) || grad_norm_sq <= descent.grad_tol_sq) return step + 1;
  }
  return descent.steps;
}

}  // namespace steepest
