// The null space of the dummies, by Gaussian elimination modulo a prime, which rounds nothing.
#include <cstdlib>
#include <random>
#include <utility>

#include "passes/effects/effects.hpp"
#include "passes/effects/in_order.hpp"

namespace steepest {
namespace {

using Residue = std::uint64_t;
constexpr Residue prime = (Residue{1} << 61) - 1, minus_one = prime - 1;
// These two are explained beside the numpy form.
constexpr double largest_fraction = 0x1p36;
constexpr Index batch_rows_per_level = 4;

Residue plus(Residue a, Residue b) { return a + b >= prime ? a + b - prime : a + b; }

Residue times(Residue a, Residue b) {
  __extension__ const auto product = static_cast<unsigned __int128>(a) * b;
  return plus(Residue(product) & prime, Residue(product >> 61));
}

// a^(prime - 2), by Fermat.
Residue inverse(Residue a) {
  if (a == 1 || a == minus_one) return a;
  Residue result = 1;
  for (Residue power = prime - 2; power; power >>= 1, a = times(a, a)) {
    if (power & 1) result = times(result, a);
  }
  return result;
}

// The small fraction that has this residue, by Euclid's algorithm, or 0 if there is none.
double as_fraction(Residue residue) {
  std::int64_t above = prime, numerator = std::int64_t(residue), below = 0, denominator = 1;
  while (numerator) {
    if (double(numerator) * double(std::abs(denominator)) < largest_fraction) {
      return double(numerator) / double(denominator);
    }
    const std::int64_t quotient = above / numerator;
    above = std::exchange(numerator, above - quotient * numerator);
    below = std::exchange(denominator, below - quotient * denominator);
  }
  return 0;
}

struct Multiple {
  std::int32_t level;
  Residue factor;
};
using Combination = std::vector<Multiple>;

// A level is open, or equals a combination of levels that were open when it was last looked at.
class Relations {
 public:
  Relations(Index levels, const std::int32_t* ranks, Allowance& allowance)
      : ranks_(ranks), allowance_(allowance), open_(levels, true), equals_(levels), sums_(levels) {}

  // Makes the relation hold, unless it has more terms than `longest` once only open levels remain.
  bool impose(Combination& relation, Index longest) {
    for (const Multiple& term : relation) refresh(term.level);
    substitute(relation);
    if (Index(relation.size()) > longest) return false;
    if (relation.empty()) return true;
    const auto lightest = std::min_element(relation.begin(), relation.end(), [&](auto a, auto b) {
      return ranks_[a.level] < ranks_[b.level];
    });
    const auto [level, factor] = *lightest;
    relation.erase(lightest);
    const Residue scale = prime - inverse(factor);
    for (Multiple& term : relation) term.factor = times(term.factor, scale);
    equals_[level] = relation;
    open_[level] = false;
    ++closed;
    return true;
  }

  // In open levels.
  const Combination& expression(std::int32_t level) {
    if (open_[level]) return itself_ = {{level, 1}};
    refresh(level);
    return equals_[level];
  }

  Index open() const { return Index(open_.size()) - closed; }

  Index closed = 0;

 private:
  bool is_stale(std::int32_t level) {
    allowance_.spend(Index(equals_[level].size()));
    return std::any_of(equals_[level].begin(), equals_[level].end(),
                       [&](const Multiple& term) { return !open_[term.level]; });
  }

  // Depth first, on a stack of its own: a chain of levels may be millions long.
  void refresh(std::int32_t start) {
    if (!is_stale(start)) return;
    path_ = {{start, 0}};
    while (!path_.empty()) {
      const auto [level, next] = path_.back();
      if (next == equals_[level].size()) {
        substitute(equals_[level]);
        path_.pop_back();
      } else {
        ++path_.back().second;
        const std::int32_t inner = equals_[level][next].level;
        if (is_stale(inner)) path_.emplace_back(inner, 0);
      }
    }
  }

  // Replaces each closed level by what it equals.
  void substitute(Combination& combination) {
    const auto add = [&](std::int32_t level, Residue factor) {
      if (!sums_[level]) touched_.push_back(level);
      sums_[level] = plus(sums_[level], factor);
    };
    for (const auto [level, factor] : combination) {
      if (open_[level]) add(level, factor);
      for (const Multiple& term : equals_[level]) add(term.level, times(factor, term.factor));
      allowance_.spend(1 + Index(equals_[level].size()));
    }
    combination.clear();
    for (const std::int32_t level : touched_) {
      if (sums_[level]) combination.push_back({level, std::exchange(sums_[level], 0)});
    }
    touched_.clear();
  }

  const std::int32_t* ranks_;
  Allowance& allowance_;
  std::vector<char> open_;
  std::vector<Combination> equals_;
  std::vector<Residue> sums_;
  std::vector<std::int32_t> touched_;
  std::vector<std::pair<std::int32_t, std::size_t>> path_;
  Combination itself_;
};

using RowPair = std::pair<std::int32_t, std::int32_t>;

// The categories but the first, with their levels numbered in turn.
struct OtherCategories {
  std::vector<Levels> categories;

  template <class Visit>
  void each_difference(RowPair rows, Visit visit) const {
    std::int32_t start = 0;
    for (const auto [codes, count] : categories) {
      const std::int32_t a = codes[rows.first], b = codes[rows.second];
      if (a != b) visit(start + a, start + b);
      start += std::int32_t(count);
    }
  }
};

// Short relations go first, since they often make the long ones short.
bool impose_all(Relations& relations, const OtherCategories& others, std::vector<RowPair>& pairs,
                const Allowance& allowance) {
  Combination relation;
  for (Index longest = 2; !pairs.empty();) {
    std::size_t left = 0;
    for (const RowPair& pair : pairs) {
      relation.clear();
      others.each_difference(pair, [&](std::int32_t a, std::int32_t b) {
        relation.push_back({a, 1});
        relation.push_back({b, minus_one});
      });
      if (!relations.impose(relation, longest)) pairs[left++] = pair;
      if (allowance.left() < 0) return false;
    }
    if (8 * left > 7 * pairs.size()) longest *= 2;
    pairs.resize(left);
    // To close a level, about `longest` others are replaced by as many terms each.
    const double closings = double(std::min(Index(left), relations.open()));
    if (closings * double(longest) * double(longest) > allowance.left()) return false;
  }
  return true;
}

}  // namespace

bool null_basis(Context& context, Index rows, const std::vector<Levels>& categories,
                const double* weights, const std::int32_t* ranks, double most_work,
                GrowingRows& out) {
  const OtherCategories others{{categories.begin() + 1, categories.end()}};
  Index levels = 0;
  for (const Levels& each : others.categories) levels += each.count;
  Allowance allowance(context, most_work);
  Relations relations(levels, ranks, allowance);

  // Random effects that meet the relations so far. A pair of rows that they fit says nothing new.
  std::mt19937_64 random;
  std::vector<Residue> seeds(levels);
  for (Residue& seed : seeds) seed = random() % prime;
  std::vector<Residue> effects = seeds;

  std::vector<std::int32_t> last_rows(categories[0].count, -1);
  std::vector<RowPair> pairs;
  const Index batch = batch_rows_per_level * levels;
  const Index most_closed = levels - Index(others.categories.size());
  for (Index begin = 0; begin < rows && relations.closed < most_closed; begin += batch) {
    in_order(context, std::min(batch, rows - begin), [&](Index offset) {
      const auto row = std::int32_t(begin + offset);
      if (weights && !(weights[row] > 0)) return;
      const RowPair pair{row, std::exchange(last_rows[categories[0].codes[row]], row)};
      if (pair.second < 0) return;
      Residue ours = 0, theirs = 0;
      others.each_difference(pair, [&](std::int32_t a, std::int32_t b) {
        ours = plus(ours, effects[a]);
        theirs = plus(theirs, effects[b]);
      });
      if (ours != theirs) pairs.push_back(pair);
    });
    if (pairs.empty()) continue;
    if (!impose_all(relations, others, pairs, allowance)) return false;
    for (std::int32_t j = 0; j < levels; ++j) {
      effects[j] = 0;
      for (const auto [level, factor] : relations.expression(j)) {
        effects[j] = plus(effects[j], times(factor, seeds[level]));
      }
      if (allowance.left() < 0) return false;
    }
  }

  for (std::int32_t j = 0; j < levels; ++j) {
    for (const auto [level, factor] : relations.expression(j)) {
      const double fraction = as_fraction(factor);
      if (fraction == 0 || out.columns.size() == INT32_MAX) return false;
      out.add(level, fraction);
    }
    out.end_row();
  }
  return true;
}

}  // namespace steepest
