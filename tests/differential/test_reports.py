"""Drawn formulas on every route, and what every route's model reports beyond its coefficients.

STEEPEST_SEEDS runs a range of seeds here too.
"""

import itertools
import os
from dataclasses import replace

import numpy as np
import pytest

import steepest
from tests.differential import report_oracle
from tests.differential.cases import draw
from tests.differential.formula_cases import draw_formula
from tests.differential.test_differential import EPS, SEEDS, Comparison, close, failures, same

FORMULA_SEEDS, PLAIN_SEEDS = range(12), [0, 4, 6, 68, 75]
if os.environ.get("STEEPEST_SEEDS"):
    FORMULA_SEEDS = PLAIN_SEEDS = SEEDS


def by_target(table, column, case):
    """A column of a table, with a row for each target."""
    return np.reshape(table[column], (case.targets or 1, -1))


class Reports(Comparison):
    """The oracle's tables are found once, and each exact route's model must give them."""

    def __init__(self, case):
        super().__init__(case)
        self.allowed = 1e-8 + 1e-12 * self.answer.condition
        self.has_errors = not case.ridge and self.model.n_rows > self.matrix.shape[1] + 2
        if self.has_errors:
            self.combinations = self.drawn_combinations()
            self.means = self.marginal_means()
            self.terms = by_target(self.model.anova(1), "term", case)[0].tolist()
            self.squares = report_oracle.sums_of_squares(case, self.terms[:-1])
            self.statistics = report_oracle.residual_statistics(case, self.matrix, self.answer)

    def check(self, route):
        if route.on_matrix or route.iterative or not route.takes(self.case):
            return
        if self.case.formula and self.answer.condition > 1e12:
            return  # splines that depend on each other but for rounding, which fractions can see
        if self.case.learns and route.one_pass:
            with pytest.raises(ValueError, match="learns from every row at once"):
                route.send(self.case)
            return
        model = self.check_model(route)
        if self.has_errors:
            self.check_estimates(model)
            self.check_anova(model)
            self.check_residuals(model)
            self.check_side_by_side(model)

    def drawn_combinations(self):
        names = [*self.model.feature_names, *["Intercept"] * self.case.intercept]
        constant = np.flatnonzero(self.answer.spreads == 0)
        rng = np.random.default_rng(self.case.seed)
        rows, texts = np.zeros((3, self.matrix.shape[1] + 1)), []
        for row in rows:
            chosen = rng.permutation(len(names))[:3]
            row[chosen] = rng.choice([-2, 0.5, 3], len(chosen))
            if row[-1]:  # beside a constant feature, only their sum is determined
                row[constant] = row[-1] * self.matrix[0, constant]
            texts.append(" + ".join(f"({row[j]}) * `{names[j]}`" for j in np.flatnonzero(row)))
        return texts, self.answer.combine(rows)

    def marginal_means(self):
        """For each category: its levels, their means, and the differences of those."""
        found = {}
        for column, rows in report_oracle.marginal_rows(
            self.case, self.model.feature_names
        ).items():
            levels = self.model.means(column)[column][: len(rows)].tolist()
            same("levels", sorted(levels), sorted(rows))
            rows = np.array([rows[level] for level in levels])
            pairs = np.array([a - b for a, b in itertools.combinations(rows, 2)])
            found[column] = levels, self.answer.combine(rows), self.answer.combine(pairs)
        return found

    def check_estimates(self, model):
        def compare(what, table, expected):
            value, stderr = expected
            allowed = self.allowed * (np.abs(value) + stderr) + EPS * self.answer.y_size
            close(what, by_target(table, "estimate", self.case), value, allowed)
            close(f"errors of {what}", by_target(table, "stderr", self.case), stderr, allowed)

        texts, expected = self.combinations
        compare("estimates", model.estimate(texts), expected)
        for column, (levels, means, pairs) in self.means.items():
            table = model.means(column)
            same("levels", table[column][: len(levels)].tolist(), levels)
            compare(f"means of {column}", table, means)
            compare(f"pairs of {column}", model.means(column, pairs=True), pairs)

    def check_anova(self, model):
        """If a term lacks its margins, types 2 and 3 depend on the coding, so `fit` decides."""
        for type in 1, 2, 3:
            if type not in self.squares:
                df, squares, _ = self.anova(self.model, type)
                self.squares[type] = df, squares.T
            df, squares = self.squares[type]
            mean_squares = squares / np.where(df, df, np.nan)[:, None]
            F = mean_squares[:-1] / mean_squares[-1]
            found_df, found_squares, found_F = self.anova(model, type)
            same(f"df of type {type}", found_df.tolist(), df.tolist())
            allowed = self.allowed * (squares + squares[-1])
            close(f"squares of type {type}", found_squares, squares, allowed)
            close(f"F of type {type}", found_F[:, :-1], F, self.allowed * (F + df[-1]))

    def anova(self, model, type):
        """The df, the squares and F, in the order of type 1."""
        case, table = self.case, model.anova(type)
        order = list(map(list(table["term"]).index, self.terms))
        df, squares, F = (by_target(table, name, case)[:, order] for name in ("df", "sum_sq", "F"))
        return df[0], squares / case.weight_unit, F

    def check_residuals(self, model):
        X, y, weights = self.case.data()
        table, (statistics, p) = model.check(X, y, weights=weights), self.statistics
        allowed = self.allowed * model.n_rows
        close("residuals' tests", by_target(table, "statistic", self.case), statistics, allowed)
        close("their p", by_target(table, "p", self.case)[:, :2], p, allowed)

    def check_side_by_side(self, model):
        """Its figures have five digits."""
        table, answer, first = steepest.tabulate(model), self.answer, 2 * self.case.intercept
        labels, features = list(table["feature"]), slice(first, first + 2 * len(answer.coef))
        same("rows of tabulate", tuple(labels[features][::2]), model.feature_names)
        columns = [table[f"({k + 1})"] for k in range(answer.coef.shape[1])]
        same("rows", {each[labels.index("rows")] for each in columns}, {str(model.n_rows)})
        cells = [[cell.strip("()").replace("n/a", "nan") for cell in c[features]] for c in columns]
        shown = np.array(cells, float)
        allowed = 1e-4 * np.abs(answer.coef) + self.allowed * answer.stderr
        close("shown coef", shown[:, ::2], answer.coef, allowed, answer.determined)
        close("shown errors", shown[:, 1::2], answer.stderr, 1e-4 * answer.stderr)


def check_case(case, monkeypatch):
    if case.seed % 2:  # as on large data, where dummies are never written out
        monkeypatch.setattr("steepest._inputs.encoding.FEW_DUMMIES", 0)
    if found := list(failures(case, Reports)):
        pytest.fail("\n".join([*found, "", str(case)]), pytrace=False)


@pytest.mark.parametrize("seed", FORMULA_SEEDS)
def test_drawn_formulas(seed, monkeypatch):
    check_case(draw_formula(seed), monkeypatch)


@pytest.mark.parametrize(
    "case", [case for case in map(draw, PLAIN_SEEDS) if not case.flaw], ids=lambda c: str(c.seed)
)
def test_drawn_terms(case, monkeypatch):
    check_case(replace(case, ridge=0.0), monkeypatch)
