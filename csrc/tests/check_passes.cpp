// Every pass against plain loops. The data are small integers, which every type holds and plain
// loops sum exactly. Every array that a pass reads or writes touches a guard page.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "passes/compensated/compensated.hpp"
#include "passes/gradient/gradient.hpp"
#include "passes/gram/gram.hpp"
#include "passes/predict/predict.hpp"
#include "passes/quadratic/quadratic.hpp"
#include "passes/rmatvec/rmatvec.hpp"
#include "passes/scan/scan.hpp"
#include "passes/stochastic/stochastic.hpp"
#include "passes/zscore/zscore.hpp"
#include "tests/check.hpp"

namespace steepest::checks {
namespace {

enum class Layout { rows, columns, strided, reversed, two_parts, expanded };

double small_integer(Index i, Index j) {
  const std::uint64_t mixed = std::uint64_t(i * 1009 + j + 1) * 0x9e3779b97f4a7c15;
  return double((mixed ^ mixed >> 29) * 0xbf58476d1ce4e5b9 >> 60);
}

Index item_size(Type type) {
  return type == Type::u8 ? 1 : type == Type::f32 || type == Type::i32 ? 4 : 8;
}

char* address(const Part& part, Index i, Index j) {
  return const_cast<char*>(part.data) + i * part.row_step + j * part.col_step;
}

void put(const Part& part, Index i, Index j, double value) {
  const auto write = [&](auto x) { std::memcpy(address(part, i, j), &x, sizeof x); };
  switch (part.type) {
    case Type::f64:
      return write(value);
    case Type::f32:
      return write(float(value));
    case Type::i64:
      return write(std::int64_t(value));
    case Type::i32:
      return write(std::int32_t(value));
    case Type::u8:
      return write(std::uint8_t(value));
  }
}

class Problem {
 public:
  Problem(const Kernels& kernels, Index m, Index n, Layout layout, Type type, Edge edge,
          bool weighted)
      : memory(edge), m(m), n(n) {
    context.kernels = &kernels;
    context.threads = 3;
    X = {m, n, {}};
    const Index first = layout == Layout::two_parts ? n / 2 : 0;
    if (first) X.parts.push_back(filled(0, first, Layout::columns, Type::f64));
    X.parts.push_back(filled(first, n, layout, type));
    if (layout == Layout::expanded) expand();
    Y = {m, 1, {filled(n, n + 1, layout, type)}};
    if (weighted) weights = memory.doubles(m, [](Index i) { return (i + 1) % 3 * ((i + 1) % 3); });
    w = memory.doubles(n, [](Index j) { return (j % 2 ? -0.25 : 0.5) * (1 << j % 3); });
    z.resize(m * (n + 1));
    for (Index i = 0; i < m; ++i) {
      for (Index j = 0; j <= n; ++j) z[i * (n + 1) + j] = small_integer(i, j);
      if (layout != Layout::expanded) continue;
      const double u = small_integer(i, 0) / 2 - 3, v = small_integer(i, n - 1) / 2 - 3;
      z[i * (n + 1)] = u * u;
      z[i * (n + 1) + n - 1] = n > 1 ? u * v : u * u;
    }
  }

  void check_statistics() {
    double* const out = memory.doubles(5 * n);
    statistics(context, X, weights, false, out);
    const double total = sum([](Index) { return 1; });
    for (Index j = 0; j < n; ++j) {
      double low = HUGE_VAL, high = -HUGE_VAL;
      for (Index i = 0; i < m; ++i) {
        if (weight(i)) low = std::min(low, at(i, j)), high = std::max(high, at(i, j));
      }
      expect(out[j] == total, "total weight");
      expect_near(out[n + j], column_sum(j) / total, "mean");
      expect_near(out[2 * n + j], centred_product(j, j) / total, "variance");
      expect(out[3 * n + j] == low && out[4 * n + j] == high, "extremes");
    }
  }

  void check_affine(Layout layout, Type type) {
    const double* const divisor = memory.doubles(n, [](Index j) { return 3 + j; });
    const Part out = empty(n, layout, type), expected = empty(n, layout, type);
    expect(affine(context, X, {w, divisor, w, divisor}, out), "affine is finite");
    for (Index i = 0; i < m; ++i) {
      for (Index j = 0; j < n; ++j) {
        put(expected, i, j, (at(i, j) - w[j]) / divisor[j] * w[j] + divisor[j]);
      }
    }
    expect(!std::memcmp(out.data, expected.data, m * n * item_size(type)), "affine");
  }

  void check_predict(Index targets) {
    const auto slope = [&](Index k) { return w[k % n] * double(1 + k / n); };
    const double* const slopes = memory.doubles(targets * n, slope);
    const double* const intercepts = memory.doubles(targets, [](Index t) { return b * (1 + t); });
    double* const out = memory.doubles(m * targets);
    expect(predict(context, X, slopes, intercepts, targets, out), "predict is finite");
    for (Index k = 0; k < m * targets; ++k) {
      expect(out[k] == linear(k / targets, w, b) * double(1 + k % targets), "predict");
    }
  }

  void check_rmatvec() {
    double* const out = memory.doubles(n);
    rmatvec(context, X, Y, w, out);
    for (Index j = 0; j < n; ++j) {
      double expected = 0;
      for (Index i = 0; i < m; ++i) expected += (at(i, j) - w[j]) * at(i, n);
      expect(out[j] == expected, "rmatvec");
    }
  }

  // Leaves a NaN in the last row, if its type can hold one.
  void check_scan() {
    expect(!scan(context, X, Sought::non_finite, nullptr), "all finite");
    const Part& last = X.parts.back();
    if (last.type != Type::f64 && last.type != Type::f32) return;
    put(last, m - 1, last.cols - 1, NAN);
    std::vector<std::uint8_t> flags(m);
    expect(scan(context, X, Sought::nan, flags.data()), "a NaN is found");
    expect(flags[m - 1] && std::count(flags.begin(), flags.end(), 0) == m - 1, "its row");
  }

  void check_gradient_and_step() {
    double *const dw = memory.doubles(n), *const new_w = memory.doubles(n), db, new_b = b, cost;
    const double* const shift =
        weights ? memory.doubles(n, [](Index j) { return j % 5; }) : nullptr;
    const Objective objective{&X, &Y, weights, shift};
    const std::vector<double> expected = plain_gradient(w, b, shift);
    expect_near(gradient(context, objective, w, b, dw, &db), expected[n + 1], "cost");
    expect_near(gradient(context, objective, w, b, nullptr, &db), expected[n + 1], "cost alone");
    expect(step(context, objective, w, 0.125, new_w, &new_b, &cost), "step is finite");
    for (Index j = 0; j < n; ++j) {
      expect_near(dw[j], expected[j], "dJ/dw");
      expect_near(new_w[j], w[j] - 0.125 * expected[j], "w after a step");
    }
    expect_near(db, expected[n], "dJ/db");
    expect_near(new_b, b - 0.125 * expected[n], "b after a step");
    expect_near(cost, expected[n + 1], "cost before a step");
  }

  // The model misses its target by a factor of 1 + 2^-52 + 2^-70, which float64 would lose.
  void check_compensated_gradient() {
    const double ulp = 0x1p-52, below = 0x1p-70;
    const auto theta = [&](Index j) { return j < n ? w[j] : b; };
    const double* const high = memory.doubles(n + 1, [&](Index j) { return theta(j) * (1 + ulp); });
    const double* const low = memory.doubles(n + 1, [&](Index j) { return theta(j) * below; });
    const double* const y = memory.doubles(m, [&](Index i) { return linear(i, w, b); });
    const View target{m, 1, {{reinterpret_cast<const char*>(y), 1, 8, 0, Type::f64}}};
    double* const out = memory.doubles(n + 2);
    compensated_gradient(context, X, target, weights, high, low, w, out);
    const double miss = ulp + below, scale = double(m * n);
    for (Index j = 0; j <= n + 1; ++j) {
      const double expected = sum([&](Index i) {
        return y[i] * (j < n ? at(i, j) - w[j] : j == n ? 1 : y[i]);
      });
      expect_near(out[j] / miss / (j > n ? miss : 1), expected, "compensated gradient", scale);
    }
  }

  void check_cross_products() {
    const Index p = n + 1;
    double *const shift = memory.doubles(p), *const offset = memory.doubles(p);
    double *const out = memory.doubles(p * p), *const transformed = memory.doubles(p * p);
    const double total = sum([](Index) { return 1; });
    expect(cross_products(context, X, Y, weights, shift, offset, out) == total, "total weight");
    std::vector<double> C(p * p);
    for (Index j = 0; j < p; ++j) {
      expect_near(shift[j] + offset[j], column_sum(j) / total, "mean");
      for (Index k = 0; k <= j; ++k) C[j * p + k] = C[k * p + j] = centred_product(j, k);
    }
    for (Index k = 0; k < p * p; ++k) expect_near(out[k], C[k], "cross-products", 10 * total);

    // X as its own targets, of which only the squares are kept. Targets are one plain array.
    const double* const copy = memory.doubles(m * n, [&](Index k) { return at(k / n, k % n); });
    const View targets{m, n, {{reinterpret_cast<const char*>(copy), n, 8 * n, 8, Type::f64}}};
    double *const thin = memory.doubles(2 * n * n), *const corner = memory.doubles(n);
    cross_products(context, X, targets, weights, memory.doubles(2 * n), memory.doubles(2 * n), thin,
                   corner);
    for (Index j = 0; j < n; ++j) {
      expect_near(corner[j], C[j * p + j], "squares of targets", 10 * total);
      for (Index k = 0; k < 2 * n; ++k) {
        expect_near(thin[j * 2 * n + k], C[j * p + k % n], "products with targets", 10 * total);
      }
    }

    // The columns in reverse, each plus half of the one before it.
    Index* const order = reinterpret_cast<Index*>(memory.bytes(8 * p));
    double* const T = memory.doubles(p * p);
    for (Index j = 0; j < p; ++j) {
      order[j] = p - 1 - j;
      T[j * p + j] = 1;
      if (j) T[(j - 1) * p + j] = 0.5;
    }
    transformed_cross_products(context, X, Y, weights, shift, offset, order, T, transformed);
    const auto c = [&](Index j, Index k) {
      return j < 0 || k < 0 ? 0 : C[order[j] * p + order[k]];
    };
    for (Index j = 0; j < p; ++j) {
      for (Index k = 0; k < p; ++k) {
        const double expected = c(j, k) + (c(j - 1, k) + c(j, k - 1)) / 2 + c(j - 1, k - 1) / 4;
        expect_near(transformed[j * p + k], expected, "transformed cross-products", 10 * total);
      }
    }
  }

  // From zeros, over the data and over their Hessian.
  void check_descents() {
    constexpr Index steps = 3;
    const Index p = n + 1;
    const double* const rates = memory.doubles(p, [&](Index) { return 1e-3 / double(p); });
    std::vector<double> theta(p), g = plain_gradient(theta.data(), 0, nullptr), costs;
    const double* const slope = memory.doubles(p, [&](Index j) { return g[j]; });
    const double first_cost = g[p];
    for (Index step = 0; step < steps; ++step) {
      for (Index j = 0; j < p; ++j) theta[j] -= rates[j] * g[j];
      g = plain_gradient(theta.data(), theta[n], nullptr);
      costs.push_back(g[p]);
    }
    const double* const hessian = memory.doubles(p * p, [&](Index k) {
      return sum([&](Index i) { return with_one(i, k / p) * with_one(i, k % p); }) / double(m);
    });
    for (const bool quadratic : {false, true}) {
      double* const gradient = memory.doubles(p, [&](Index j) { return slope[j]; });
      const Descent d{memory.doubles(p), gradient, rates, -1, memory.doubles(steps), steps};
      const Index taken = quadratic
                              ? descend_quadratic(context, p, hessian, slope, first_cost, 0, d)
                              : descend(context, {&X, &Y, weights, nullptr}, nullptr, d);
      expect(taken == steps, "steps taken");
      for (Index k = 0; k < steps; ++k) expect_near(d.costs[k], costs[k], "descent's costs");
      for (Index j = 0; j < p; ++j) {
        expect_near(d.position[j], theta[j], "descent's position");
        expect_near(d.gradient[j], g[j], "descent's gradient", 100);
      }
    }
  }

 private:
  Part empty(Index cols, Layout layout, Type type) {
    const Index item = item_size(type), gap = layout == Layout::strided ? 2 : 1;
    const Index size = ((m * cols - 1) * gap + 1) * item;
    const char* const data = memory.bytes(size);
    if (layout == Layout::columns) return {data, cols, item, m * item, type};
    if (layout == Layout::reversed) return {data + size - item, cols, -cols * item, -item, type};
    return {data, cols, gap * cols * item, gap * item, type};
  }

  Part filled(Index begin, Index end, Layout layout, Type type) {
    const Part part = empty(end - begin, layout, type);
    for (Index i = 0; i < m; ++i) {
      for (Index j = begin; j < end; ++j) put(part, i, j - begin, small_integer(i, j));
    }
    return part;
  }

  // With u and v the first and last columns rescaled, they become u^2 and u v.
  void expand() {
    const auto is_end = [&](Index j) { return j == 0 || j == n - 1; };
    Index* const slots = reinterpret_cast<Index*>(memory.bytes(8 * (4 + n)));
    slots[2] = -1, slots[3] = n - 1;
    for (Index j = 0; j < n; ++j) slots[4 + j] = j == 0 ? n : j == n - 1 ? n + 1 : j;
    X.expansion = {.scale = memory.doubles(n, [&](Index j) { return is_end(j) ? 0.5 : 1; }),
                   .shift = memory.doubles(n, [&](Index j) { return is_end(j) ? 3 : 0; }),
                   .operations = 2,
                   .left = slots,
                   .right = slots + 2,
                   .exponent = memory.doubles(2, [](Index) { return 2; }),
                   .outputs = slots + 4};
  }

  double at(Index i, Index j) const { return z[i * (n + 1) + j]; }  // of [X y]
  double with_one(Index i, Index j) const { return j < n ? at(i, j) : 1; }
  double weight(Index i) const { return weights ? weights[i] : 1; }

  template <class Term>
  double sum(Term term) const {
    double total = 0;
    for (Index i = 0; i < m; ++i) total += weight(i) * term(i);
    return total;
  }

  double column_sum(Index j) const {
    return sum([&](Index i) { return at(i, j); });
  }

  double centred_product(Index j, Index k) const {
    const double total = sum([](Index) { return 1; });
    const double products = sum([&](Index i) { return at(i, j) * at(i, k); });
    return (products * total - column_sum(j) * column_sum(k)) / total;
  }

  double linear(Index i, const double* slopes, double value, const double* shift = nullptr) const {
    for (Index j = 0; j < n; ++j) value += (at(i, j) - (shift ? shift[j] : 0)) * slopes[j];
    return value;
  }

  // dJ/dw, dJ/db, J.
  std::vector<double> plain_gradient(const double* slopes, double intercept, const double* shift) {
    std::vector<double> out(n + 2);
    for (Index i = 0; i < m; ++i) {
      const double r = linear(i, slopes, intercept, shift) - at(i, n);
      for (Index j = 0; j < n; ++j) out[j] += weight(i) * r * (at(i, j) - (shift ? shift[j] : 0));
      out[n] += weight(i) * r;
      out[n + 1] += weight(i) * r * r / 2;
    }
    for (double& value : out) value /= double(m);
    return out;
  }

  static constexpr double b = 2;
  Guarded memory;
  Index m, n;
  Context context;
  View X, Y;
  const double *weights = nullptr, *w;
  std::vector<double> z;
};

void check_all(const Kernels& kernels, Index m, Index n, Layout layout, Type type, Edge edge,
               bool weighted) {
  const auto number = [](auto value) { return std::to_string(Index(value)); };
  current_case = number(m) + " x " + number(n) + ", layout " + number(layout) + ", type " +
                 number(type) + ", edge " + number(edge) + (weighted ? ", weighted" : "");
  Problem problem(kernels, m, n, layout, type, edge, weighted);
  problem.check_statistics();
  problem.check_affine(Layout::rows, weighted ? Type::f32 : Type::f64);
  problem.check_affine(Layout::columns, weighted ? Type::f32 : Type::f64);
  problem.check_predict(weighted ? 2 : 1);
  problem.check_gradient_and_step();
  problem.check_compensated_gradient();
  problem.check_cross_products();
  problem.check_descents();
  problem.check_rmatvec();
  problem.check_scan();
}

// Shapes that go by prefetched strips or by bands, and are too wide for the other passes' checks.
void check_wide(const Kernels& kernels) {
  for (const auto& [m, n] : {std::pair<Index, Index>{203, 301}, {139, 8195}, {35, 35003}}) {
    for (const Layout layout : {Layout::rows, Layout::columns, Layout::two_parts}) {
      for (const Type type : {Type::f64, Type::f32}) {
        current_case = "wide, " + std::to_string(n) + " columns";
        Problem problem(kernels, m, n, layout, type, Edge::end, type == Type::f32);
        problem.check_predict(1);
        problem.check_gradient_and_step();
        problem.check_rmatvec();
      }
    }
  }
}

void check_work_for_64_threads(const Kernels& kernels) {
  const std::pair<Index, Index> shapes[] = {{1000000, 50}, {100000, 500}, {20000, 2000},
                                            {5585, 787},   {2000, 20000}, {500, 50000}};
  const std::vector<double> unread(1000050);  // each column starts one number after the last
  const char* const data = reinterpret_cast<const char*>(unread.data());
  for (const auto& [m, n] : shapes) {
    current_case = std::to_string(m) + " x " + std::to_string(n);
    Context context{&kernels, 64};
    const View X{m, n, {{data, n, 8, 8, Type::f64}}}, y{m, 1, {{data, 1, 8, 0, Type::f64}}};
    expect(gradient_threads(context, {&X, &y, nullptr, nullptr}) == 64, "work for 64 threads");
  }
}

}  // namespace

void check_passes(const Kernels& kernels) {
  check_wide(kernels);
  check_work_for_64_threads(kernels);
  // Every tail of rows and of columns, then shapes with many tiles, blocks and threads.
  std::vector<std::pair<Index, Index>> shapes;
  for (Index k = 1; k <= 17; ++k) shapes.insert(shapes.end(), {{k, k}, {k, 3}, {41 - k, k}});
  shapes.insert(shapes.end(), {{1, 33}, {67, 65}, {35, 130}, {1031, 1}, {531, 25}});
  for (const Edge edge : {Edge::start, Edge::end}) {
    for (const Layout layout : {Layout::rows, Layout::columns, Layout::strided, Layout::reversed,
                                Layout::two_parts, Layout::expanded}) {
      int turn = 0;
      for (const auto& [m, n] : shapes) {
        const bool weighted = ++turn % 2;
        check_all(kernels, m, n, layout, Type::f64, edge, weighted);
        check_all(kernels, m, n, layout, Type::f64, edge, !weighted);
        check_all(kernels, m, n, layout, Type::f32, edge, weighted);
        check_all(kernels, m, n, layout, Type(2 + turn / 3 % 3), edge, !weighted);
      }
    }
  }
  for (const Layout layout : {Layout::rows, Layout::columns}) {
    check_all(kernels, 40001, 7, layout, Type::f64, Edge::end, layout == Layout::rows);
    check_all(kernels, 11, 401, layout, Type::f64, Edge::end, false);
  }
}

}  // namespace steepest::checks
