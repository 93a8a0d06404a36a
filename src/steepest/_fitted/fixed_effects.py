"""Absorbed categories: the fit within their levels, and the effects that go with its slopes.

By the Frisch-Waugh-Lovell theorem, X and y less their projections on the dummies give the slopes
and the residuals of the fit with those dummies.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from steepest._backend import EPS, Array, Numbers, View
from steepest._backend.machine import memory
from steepest._backend.reference.effects import Levels
from steepest._fitted.connections import Connections, gather
from steepest._inference.absorbed import Absorbed
from steepest._inputs.dataset import Dataset
from steepest._inputs.encoding import UNSEEN_HINT
from steepest._inputs.key import Key
from steepest._inputs.lazy_targets import WithinTargets
from steepest._solvers.absorb.plain import within
from steepest._solvers.absorb.projection import Projection, project
from steepest._solvers.algebra import check_memory, product
from steepest._solvers.least_squares import least_squares
from steepest._solvers.moments import column_statistics
from steepest._solvers.options import SolverOptions
from steepest._solvers.problem import Problem
from steepest._solvers.result import Solution
from steepest._solvers.tolerances import EXPLAINED_BY_EFFECTS, WITHIN_ROUNDINGS

# The levels × columns arrays at a fit's peak: the effects, those that the passes read, and sums.
_EFFECT_ARRAYS = 4


@dataclass(frozen=True)
class FixedEffects:
    absorbed: Absorbed
    levels: tuple[Key, ...]  # each with a row for each level
    # For each category. They are (levels, n + k), of the columns of [X Y] as the solver saw them.
    of_columns: tuple[Array, ...]
    # (levels, k), on y given the slopes. Over the fitted rows, each has a weighted mean of zero.
    of_targets: tuple[Array, ...]
    feature_means: Array  # (n,), before absorbing
    # None if every combination of levels is determined, or the model's file did not say.
    connections: Connections | None
    # What `compare` knows the data by. They are NaN if the model's file lacks them.
    category_r2: Array  # (categories, k): the R² of each category by itself
    explained_products: Array  # (n, k): the effects' part of the centred X'WY

    def codes(self, keys: Sequence[Key], needed: Numbers | None = None) -> list[Numbers]:
        """Each row's index among the fitted levels, -1 where it lacks one.

        In the rows that `needed` masks, a level that the fit did not see is an error, and so are
        levels that it did not connect.
        """
        found = []
        for key, levels in zip(keys, self.levels, strict=True):
            codes = key.among(levels)
            if codes.min(initial=0) < 0:
                unseen = (codes < 0) & (key.codes >= 0) & (True if needed is None else needed)
                if unseen.any():
                    row = int(unseen.argmax())
                    raise ValueError(
                        f"column {key.name!r} has the level {key.name_at(row)!r} "
                        f"in row {row}, which the fit did not see. {UNSEEN_HINT}"
                    )
            found.append(codes)
        if self.connections and (needed is None or needed.any()):
            apart = self.connections.undetermined(found) & (True if needed is None else needed)
            if apart.any():
                row = int(apart.argmax())
                levels_of_row = (f"{key.name} = {key.name_at(row)}" for key in keys)
                raise ValueError(
                    f"row {row} has {' and '.join(levels_of_row)}, which no fitted rows connect, "
                    f"so the sum of their effects is unknown. {UNSEEN_HINT}"
                )
        return found

    def add_to(
        self, predictions: Array, codes: Sequence[Numbers], unknown: float | None = None
    ) -> None:
        """`unknown` is for rows that lack a code or a connection: NaN, or 0 for the average.

        It is None if there are no such rows.
        """
        if self.connections and unknown is not None:
            apart = self.connections.undetermined(codes)
            if apart.any():
                theirs = [each[apart] for each in codes]
                predictions[apart] += unknown or self.connections.average(self.of_targets, theirs)
                codes = [np.where(apart, -1, each) for each in codes]
        for effects, each in zip(self.of_targets, codes, strict=True):
            predictions += gather(effects, each, np.nan if unknown is None else unknown)

    def within(self, data: Dataset, codes: Sequence[Numbers]) -> Dataset:
        categories = [Levels(*pair) for pair in zip(codes, self.absorbed.counts, strict=True)]
        return _within(data, categories, self.of_columns)


def fit_within(data: Dataset, options: SolverOptions) -> tuple[Solution, FixedEffects]:
    """The solution's intercepts are the mean effects. All else in it is of the within data."""
    keys = [key.compact(data.weights) for key in data.keys_of("absorb")]
    categories = [Levels(key.codes, len(key.levels)) for key in keys]
    _check_room(keys, data.X.cols, data.targets)
    projection = project(data.ordinary, categories)
    problem = Problem.of(_within(data, categories, projection.effects))
    problem, means, total = _with_rounding(problem, data.ordinary)
    solution = least_squares(problem, options._replace(intercept=False))

    n = data.X.cols
    slopes = solution.theta[:, :n]
    effects = [each[:, n:] - product(each[:, :n], slopes.T) for each in projection.effects]
    for each, totals in zip(effects, projection.totals, strict=True):
        mean = np.einsum("i,ij->j", totals, each) / solution.weight
        each -= mean
        solution.theta[:, n] += mean
    names, counts = tuple(key.name for key in keys), tuple(c.count for c in categories)
    absorbed = Absorbed(names, counts, projection.rank, *total)
    levels = tuple(key.distinct() for key in keys)
    return solution, FixedEffects(
        absorbed,
        levels,
        of_columns=tuple(projection.effects),
        of_targets=tuple(effects),
        feature_means=means,
        connections=Connections.of(projection.null, projection.totals) if projection.null else None,
        category_r2=_category_r2(projection, absorbed.total_norms),
        explained_products=projection.explained,
    )


def _check_room(keys: Sequence[Key], features: int, targets: int) -> None:
    check_memory(features)
    needed = _EFFECT_ARRAYS * 8 * sum(len(key.levels) for key in keys) * (features + targets)
    if needed > memory():
        largest = max(keys, key=lambda key: len(key.levels))
        raise MemoryError(
            f"absorbing the {len(largest.levels):,} levels of {largest.name!r} from {features:,} "
            f"feature(s) and {targets:,} target(s) needs about {needed / 1e9:,.0f} GB, and this "
            f"machine has {memory() / 1e9:,.0f} GB; use fewer features or targets, or absorb any "
            "category that is among the features too"
        )


def _category_r2(projection: Projection, norms: Array) -> Array:
    """Σ (a level's sum of y)² / its weight, over the squared norm of y."""
    r2 = []
    for sums, totals in zip(projection.target_sums, projection.totals, strict=True):
        scaled = sums / np.where(norms > 0, norms, np.inf)
        r2.append(np.einsum("ij,ij->j", scaled, scaled / totals[:, None]))
    return np.array(r2)


def _within(data: Dataset, categories: Sequence[Levels], effects: Sequence[Array]) -> Dataset:
    n = data.X.cols
    X = within(data.X, categories, [each[:, :n] for each in effects]) if n else data.X
    Y = within(View.of(data.Y), categories, [each[:, n:] for each in effects])
    rows = data.with_features(X)
    rows.take_lazy(WithinTargets(Y, data.target_shape))
    return rows


def _with_rounding(problem: Problem, raw: Dataset) -> tuple[Problem, Array, tuple[Array, Array]]:
    """Tell the solver how much of each within column is rounding.

    Also returns X's means, and y's norms and means.
    """
    gram, n = problem.gram, raw.X.cols
    root_weight = math.sqrt(gram.weight)
    targets = column_statistics(View.of(raw.Y), raw.weights)
    total = targets.deviation * root_weight, targets.mean
    if not n:
        return problem, np.zeros(0), total
    features = column_statistics(raw.X, raw.weights)
    size = np.hypot(features.deviation, features.mean)
    noise = raw.X.noise() * size + EXPLAINED_BY_EFFECTS * features.deviation
    left = gram.norms()[:n] / root_weight
    real = left > np.maximum(noise, WITHIN_ROUNDINGS * EPS * size)
    eps = np.divide(noise, left, out=np.full(n, np.inf), where=real)
    return Problem(problem.data, replace(gram, eps=eps)), features.mean, total
