"""The rows at which marginal means are predictions: one for each combination of some levels.

A term has at most one dummy of a category, so a prediction is linear in each category's dummies.
Its mean over L levels is then the prediction with every dummy at 1 / L, and the grid of all the
categories is never written out.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from steepest._backend import Array, Numbers, View
from steepest._cached import cached_property
from steepest._fitted.fitted import Fitted
from steepest._inputs.encoding import column_ranges
from steepest._inputs.formula import plain_variables
from steepest._inputs.formula.conditions import compared_texts
from steepest._inputs.formula.variables import Evaluator, sources
from steepest._inputs.input_table import read_table
from steepest._inputs.terms import listing
from steepest._solvers.shifted_basis import user_moments

MOST_PAIRED_MEANS = 300
_MOST_NUMBERS = 50_000_000  # in the rows, and in a column of the table
_SAME_MOMENT = 1e-9  # the relative difference of the means of x and x² in a column of 0 and 1


class ReferenceGrid(NamedTuple):
    levels: dict[str, Numbers]  # each chosen category's level in each row
    rows: Array  # in the fitted basis
    averaged: list[str]  # the other categories
    held: dict[str, float]  # the numeric columns that matter, with their means


def reference_grid(fitted: Fitted, categories: Any, pairs: bool) -> ReferenceGrid:
    """The first category varies fastest. With `pairs`, only differences of the rows are right."""
    inputs = _Inputs(fitted)
    names = list(categories) if isinstance(categories, list | tuple) else [categories]
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError(f"means takes a category's name, or a list of them, not {categories!r:.60}")
    chosen = list(map(inputs.find_category, names))
    if len(set(chosen)) < len(chosen):
        raise ValueError(f"a category is named twice in {listing(names)}")
    shape = [len(inputs.levels[j]) for j in chosen]
    _check_size(math.prod(shape), pairs, fitted)
    codes = np.unravel_index(np.arange(math.prod(shape)), shape, order="F")

    relevant = inputs.crossed_with(chosen) if pairs else range(len(inputs.levels))
    inputs.check_independent([j for j in relevant if inputs.levels[j]])
    averaged = [j for j in relevant if inputs.levels[j] and j not in chosen]
    numbers = [j for j in relevant if not inputs.levels[j]]
    held = {name: inputs.mean(name) for j in numbers for name in inputs.sources[j]}

    columns = np.ones((math.prod(shape), len(fitted.design.columns)))
    for j in averaged:
        columns[:, inputs.ranges[j]] = 1 / len(inputs.levels[j])
    for j, value in zip(numbers, inputs.evaluate(numbers, held), strict=True):
        columns[:, inputs.ranges[j]] = value
    levels = {}
    for name, j, code in zip(names, chosen, codes, strict=True):
        with_dummy = np.arange(len(inputs.levels[j]) - len(inputs.ranges[j]), len(inputs.levels[j]))
        columns[:, inputs.ranges[j]] = code[:, None] == with_dummy
        levels[name] = np.array(inputs.levels[j])[code]
    rows = np.array(fitted.predictor.expand(View.of(columns)).block())
    if not np.isfinite(rows).all():
        raise ValueError(f"a term has no finite value at the means of {listing(list(held))}")
    return ReferenceGrid(levels, rows, [inputs.variables[j].name for j in averaged], held)


def _check_size(means: int, pairs: bool, fitted: Fitted) -> None:
    if pairs and not 2 <= means <= MOST_PAIRED_MEANS:
        raise ValueError(
            f"pairs=True compares from 2 to {MOST_PAIRED_MEANS} means, but there are {means:,}"
        )
    targets, features = fitted.solution.theta.shape
    estimates = targets * (math.comb(means, 2) if pairs else means)
    width = max(features, len(fitted.design.columns))
    if max(means * width, estimates) > _MOST_NUMBERS:
        raise ValueError(
            f"{means:,} means of {targets:,} targets on {features - 1:,} features need more than "
            f"the limit of {_MOST_NUMBERS:,} numbers; ask for fewer categories at a time"
        )


class _Inputs:
    """What a model knows of each column that it reads, or of each variable of its formula."""

    def __init__(self, fitted: Fitted) -> None:
        design = fitted.design
        self._fitted, self._items = fitted, design.all_inputs
        self._terms = design.features
        self._features = {term: at for at, term in enumerate(self._terms)}
        self.ranges = column_ranges(self._items)
        plain = plain_variables([item.name for item in self._items])
        self.variables = design.formula.variables if design.formula else plain
        self.sources = [sources([variable.expression]) for variable in self.variables]
        self._readers: dict[str, list[int]] = {}
        for j, names in enumerate(self.sources):
            for name in names:
                self._readers.setdefault(name, []).append(j)

    @cached_property
    def levels(self) -> list[tuple[str, ...]]:
        """A number has none. A column of 0 and 1, such as a boolean, is its own dummy."""
        return [
            item.levels or (("0", "1") if self._is_dummy(j) else ())
            for j, item in enumerate(self._items)
        ]

    def _moments(self, j: int) -> tuple[float, float] | None:
        """The mean and the deviation of a numeric column that is a term by itself."""
        column, fitted = self.ranges[j].start, self._fitted
        at = self._features.get(((column, 1),))
        if at is None or self._items[j].levels or not isinstance(self.variables[j].expression, str):
            return None
        found = fitted.solution
        mean = fitted.predictor.feature_means[at]
        deviation = math.nan if fitted.effects else found.norms[at] / math.sqrt(found.weight)
        mean, deviation = user_moments(fitted.basis, column, mean, deviation)
        return float(mean), float(deviation)

    def _is_dummy(self, j: int) -> bool:
        moments = self._moments(j)
        if moments is None or len(self._readers[self.sources[j][0]]) > 1:
            return False
        mean, deviation = moments
        if not 0 < mean < 1 or self.ranges[j].start in self._raised:
            return False
        return math.isclose(deviation, math.sqrt(mean * (1 - mean)), rel_tol=_SAME_MOMENT)

    @cached_property
    def _raised(self) -> set[int]:
        return {column for term in self._terms for column, power in term if power != 1}

    def find_category(self, name: str) -> int:
        """By its name in the model, or by that of the column which it is made from."""
        absorbed = self._fitted.inference.absorbed
        if absorbed and name in absorbed.names:
            raise ValueError(f"{name!r} was absorbed; fit it as a term to get its means")
        categories = [j for j, levels in enumerate(self.levels) if levels]
        for j in categories:
            if name == self.variables[j].name or [name] == self.sources[j]:
                return j
        if name in self._readers:
            self._refuse_text(name)
            raise ValueError(
                f"{name!r} was fitted as a number, which has no levels; to make it a category, "
                "put it inside C() in a formula"
            )
        known = listing([self.variables[j].name for j in categories]) or "none"
        raise ValueError(f"the model has no category {name!r:.60}; it has {known}")

    def _refuse_text(self, name: str) -> None:
        """A column that is compared with a text has no mean, and the model lacks its levels."""
        for variable in (self.variables[j] for j in self._readers[name]):
            if name in dict(compared_texts(variable.expression)):
                raise ValueError(
                    f"{name!r} is text that the model only compares; put {variable.name} inside "
                    "C(), so that its outcomes are levels"
                )

    def crossed_with(self, chosen: Sequence[int]) -> list[int]:
        """These inputs, and those that share a term with one. The rest cancel in a difference."""
        input_of = [j for j, columns in enumerate(self.ranges) for _ in columns]
        terms = ({input_of[column] for column, _ in term} for term in self._terms)
        return sorted(set(chosen).union(*(term for term in terms if not term.isdisjoint(chosen))))

    def check_independent(self, categories: Sequence[int]) -> None:
        for name in (name for j in categories for name in self.sources[j]):
            if len(self._readers[name]) > 1:
                readers = listing([self.variables[j].name for j in self._readers[name]])
                raise ValueError(
                    f"{readers} all come from the column {name!r}, so the levels cannot vary "
                    "while the rest is held fixed"
                )

    def mean(self, name: str) -> float:
        """Of a numeric column over the fitted rows, by their weights."""
        self._refuse_text(name)
        known = (moments for j in self._readers[name] if (moments := self._moments(j)))
        if moments := next(known, None):
            mean, deviation = moments
            if math.isnan(deviation) and 0 < mean < 1:
                raise ValueError(
                    f"a fit that absorbs categories cannot tell whether {name!r} has the levels 0 "
                    "and 1 or is a number; put it inside C(), or fit those categories as terms"
                )
            return mean
        if name in (saved := dict(self._fitted.column_means)):
            return saved[name]
        raise ValueError(
            f"means holds {name!r} at its mean, which this model lacks, since that column is no "
            "term by itself. Fit it again with a formula: files of older versions and single "
            "models from many fits do not keep such means"
        )

    def evaluate(self, numbers: Sequence[int], means: dict[str, float]) -> list[float]:
        """These variables where each column has its mean: log(x) is the log of the mean of x."""
        if not numbers:
            return []
        row = Evaluator(read_table({name: [mean] for name, mean in means.items()}), among=False)
        return [float(row.numbers(self.variables[j])[0]) for j in numbers]
