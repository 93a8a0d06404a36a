"""Cases of random structure, to find the cliffs that nobody has thought of.

A seed and a number fix a case. The calls are dealt like cards, so that each has its turn.
"""

import fnmatch
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from bench import ours
from bench.case import Case
from bench.cases import races
from bench.cases.races import OURS, Race, estimator, transformer
from bench.data import FOLDS, FRAMES, SPARSE, Spec
from bench.peers import by_hand, descent, packages

# The size of a draw: one call should take a few hundredths of a second.
MOST_NUMBERS = 4e6  # in X and y
MOST_WORK = 2e9  # multiplications, by `Kind.cost`
LEAST_LOAD = 0.1  # of those, since most draws would otherwise time only the checks of the input
ANY_SIZE = 0.2  # the share of the cases that may be smaller
ROWS_PER_LEVEL = 30  # so that no row has a level to itself, and with it a leverage of 1

# What a call takes, beyond tall arrays and frames of numbers.
ESTIMATOR = frozenset({"wide", "sparse", "one_hot", "redundant", "weights", "targets"})
FIT = ESTIMATOR | {"categories", "gaps"}
ERRORS = frozenset({"categories", "gaps", "weights"})
MANY = ERRORS | {"redundant", "targets", "span"}
WIDE = frozenset({"wide"})
SCALER = WIDE | {"gaps"}
ONE_TARGET = ESTIMATOR - {"targets"}


def _gram(spec: Spec) -> float:
    """The multiplications of a direct solver, or of some hundred sparse passes."""
    if spec.is_sparse:
        return 1000 * spec.rows * (spec.per_row + len(spec.levels)) * spec.targets
    return spec.rows * spec.width * (min(spec.rows, spec.width) + 4 * spec.targets)


def _passes(count: float) -> Callable[[Spec], float]:
    return lambda spec: count * _stored(spec) * spec.targets


def _stored(spec: Spec) -> float:
    return spec.rows * (spec.per_row + len(spec.levels) if spec.is_sparse else spec.width)


def _searched(spec: Spec) -> float:
    return 30 * _gram(spec)


def _each_row(spec: Spec) -> float:
    return 100 * spec.rows * (spec.width + 3) * (spec.width + spec.targets + 3)


def _products(spec: Spec) -> float:
    return 200 * spec.rows * spec.width**2


def _leave_one_out(spec: Spec) -> float:
    return 10 * _gram(replace(spec, container="C"))


@dataclass(frozen=True)
class Kind:
    race: Race
    takes: frozenset[str] = frozenset()
    cost: Callable[[Spec], float] = _gram
    digits: float = 5


def _exact(name: str) -> Race:
    return Race(ours.estimator(f"{OURS}.{name}"), races.EXACT.peers)


KINDS = {
    "fit": Kind(races.EXACT, FIT),
    "ridge": Kind(races.RIDGE, FIT),
    "lasso": Kind(races.LASSO, FIT, _passes(2000)),
    "bounds": Kind(
        races.BOUNDS.beside(packages.lsq_linear(*races.BOX)), FIT - {"targets"}, _searched
    ),
    "cross_validate_lasso": Kind(races.LASSO_SEARCH, FIT - {"targets"}, _searched),
    "cross_validate_ridge": Kind(races.RIDGE_SEARCH, FIT, _searched),
    "absorb": Kind(races.ABSORB, frozenset({"absorb", "weights", "gaps"}), lambda s: 2000 * s.rows),
    "hc1": Kind(races.robust("hc1", with_fit=True), ERRORS),
    "hc3": Kind(races.robust("hc3", with_fit=True), ERRORS),
    "cluster": Kind(races.robust("cluster", with_fit=True), ERRORS),
    "influence": Kind(races.influence(with_fit=True), frozenset({"categories"})),
    "fit_groups": Kind(Race(ours.groups, [by_hand.GROUPS, packages.POLARS_GROUPS]), MANY, digits=4),
    "fit_rolling": Kind(
        Race(ours.rolling, [by_hand.ROLLING, packages.POLARS_ROLLING]), MANY, _each_row, digits=4
    ),
    "stream": Kind(Race(ours.stream, [by_hand.STREAM]), FIT - {"wide", "sparse"}),
    "predict": Kind(Race(ours.predict, [by_hand.PREDICT]), FIT - {"gaps", "weights"}),
    "LinearRegression": Kind(estimator("LinearRegression"), ESTIMATOR),
    "LinearRegression_positive": Kind(races.POSITIVE, ESTIMATOR - {"sparse"}, _searched),
    "Ridge": Kind(estimator("Ridge"), ESTIMATOR),
    "Ridge_predict": Kind(races.PREDICT_CLASS, ESTIMATOR - {"weights"}, _passes(20)),
    "RidgeCV": Kind(estimator("RidgeCV", alphas=ours.RIDGES), ESTIMATOR, _leave_one_out),
    "RidgeCV_folds": Kind(estimator("RidgeCV", cv=FOLDS), ESTIMATOR, _searched),
    "Lasso": Kind(races.LASSO_CLASS.beside(packages.SKGLM), ESTIMATOR, _passes(2000)),
    "ElasticNet": Kind(
        estimator("ElasticNet", iterates=True, alpha=ours.last_lasso), ESTIMATOR, _passes(2000)
    ),
    "LassoCV": Kind(races.LASSO_CV.beside(packages.ADELIE), ONE_TARGET, _searched),
    "ElasticNetCV": Kind(races.ELASTIC_NET_CV, ONE_TARGET, _searched),
    "SGDRegressor": Kind(races.SGD, ONE_TARGET | {"unscaled"}, _passes(2000)),
    "GradientDescentRegressor": Kind(
        Race(
            ours.estimator(f"{OURS}.GradientDescentRegressor"), packages.sklearn("LinearRegression")
        ),
        frozenset({"weights", "conditioned"}),
        _searched,
        digits=3,
    ),
    "IncrementalLinearRegression": Kind(
        _exact("IncrementalLinearRegression"), ESTIMATOR - {"wide", "sparse"}
    ),
    "StandardScaler": Kind(
        transformer("StandardScaler", with_mean=lambda p: not p.spec.is_sparse),
        SCALER | {"sparse"},
        _passes(1),
    ),
    "MinMaxScaler": Kind(transformer("MinMaxScaler"), SCALER, _passes(1)),
    "MaxAbsScaler": Kind(transformer("MaxAbsScaler"), SCALER | {"sparse"}, _passes(1)),
    "MeanNormalizer": Kind(
        Race(ours.transformer(f"{OURS}.MeanNormalizer"), [by_hand.MEAN_NORMALIZE]),
        WIDE,
        _passes(1),
    ),
    "PolynomialFeatures": Kind(
        transformer("PolynomialFeatures"),
        frozenset({"sparse"}),
        _products,
    ),
    "polynomial_features": Kind(
        Race(ours.products, [packages.PRODUCTS]),
        cost=_products,
    ),
    "zscore_normalize_features": Kind(Race(ours.zscore, descent.ZSCORE[:1]), WIDE, _passes(1)),
    "gradient_step": Kind(Race(ours.step, descent.STEP[:1]), WIDE, _passes(1)),
    "gradient_descent": Kind(Race(ours.descent, descent.DESCENT[:2]), WIDE, _passes(1000)),
    "cg": Kind(
        Race(ours.fit(ridge=1.0, method="cg"), packages.sklearn("Ridge", True, solver="sparse_cg")),
        ESTIMATOR,
        _passes(2000),
    ),
}


def _structure(rng: Generator, takes: frozenset[str]) -> dict[str, Any]:
    """Draw all but the sizes, which would otherwise favour the structures that are cheap."""

    def has(trait: str, chance: float) -> bool:
        return trait in takes and rng.random() < chance

    def pick(*choices: Any) -> Any:
        return choices[rng.integers(len(choices))]

    container = pick(*SPARSE) if has("sparse", 0.25) else pick("C", "C", "F", "slice", *FRAMES)
    drawn = {
        "container": "pandas" if "absorb" in takes else container,
        "dtype": pick("float64", "float64", "float64", "float32"),
        "scaled": "unscaled" not in takes and pick(True, False),
        "weighted": has("weights", 0.25),
        "noise": pick(1e-6, 0.1, 0.1, 0.5, 1),
        "targets": has("targets", 0.3),
        "redundant": has("redundant", 0.25),
        "levels": has("categories" if container in FRAMES else "one_hot", 0.4),
    }
    if container in SPARSE:
        drawn |= {"per_row": pick(3, 20, 80), "words": pick("even", "zipf", "tfidf")}
    else:
        drawn["correlation"] = pick("common", "neighbours", "none")
        drawn["condition"] = pick(1, 1, 1, 100, 10_000)
        if "conditioned" in takes:  # plain descent would run out of steps, and say so
            drawn["condition"] = 1
        drawn["gaps"] = pick(0.001, 0.05) if has("gaps", 0.25) else 0
        if not drawn["gaps"] and "unscaled" not in takes and rng.random() < 0.1:
            drawn["dtype"] = "int64"
    if "absorb" in takes:
        drawn["links"] = pick("random", "cycle", "near", "industry")
    if "span" in takes:
        drawn["shuffled"] = pick(True, False)
    return drawn


def _sized(rng: Generator, takes: frozenset[str], structure: dict[str, Any]) -> Spec:
    """Draw the sizes, each evenly in its logarithm."""

    def between(low: float, high: float) -> int:
        return round(math.exp(rng.uniform(math.log(low), math.log(max(low, high)))))

    rows = between(100, 2_000_000)
    features = between(100, 100_000) if structure["container"] in SPARSE else between(1, 20_000)
    levels = ()
    if "absorb" in takes:
        features = between(1, 20)
        levels = tuple(between(10, rows / 10) for _ in range(rng.integers(1, 5)))
    elif structure["levels"]:
        levels = tuple(between(2, rows / ROWS_PER_LEVEL) for _ in range(rng.integers(1, 4)))
    sizes = {
        "targets": between(2, 5_000) if structure["targets"] else 1,
        "redundant": between(1, features / 3) if structure["redundant"] and features > 2 else 0,
        "levels": levels,
        "active": between(1, features) if rng.random() < 0.5 else 0,
        "seed": int(rng.integers(2**31)),
    }
    spec = Spec(rows, features, **structure | sizes)
    if "span" in takes:
        span = between(4 * (spec.width + 2), rows / 4)
        spec = replace(spec, rows=rows // span * span, span=span)
    return spec


def _load(kind: Kind, spec: Spec) -> float:
    """Return a problem's size as a share of the most allowed, or infinity if it is ill posed."""
    if spec.rows < 2 * max(spec.span, 1):
        return math.inf
    if "absorb" in kind.takes:
        spec = replace(spec, levels=())
    if "wide" not in kind.takes and spec.rows < 4 * (spec.width + 1):
        return math.inf
    numbers = _stored(spec) + (spec.rows + spec.width) * spec.targets
    return max(numbers / MOST_NUMBERS, kind.cost(spec) / MOST_WORK)


def _call_of(seed: int, number: int) -> str:
    deal, place = divmod(number, len(KINDS))
    return str(np.random.default_rng([seed, deal]).permutation(list(KINDS))[place])


def numbers_of(patterns: list[str], seed: int, first: int) -> Iterator[int]:
    """Return the numbers of the cases whose calls match, from `first` on and without end."""
    calls = set()
    for pattern in patterns:
        if not (found := fnmatch.filter(KINDS, pattern)):
            raise SystemExit(f"No call matches {pattern!r}. They are {', '.join(KINDS)}.")
        calls.update(found)
    return (number for number in itertools.count(first) if _call_of(seed, number) in calls)


def draw(seed: int, number: int) -> Case:
    deal, place = divmod(number, len(KINDS))
    name = _call_of(seed, number)
    kind, rng = KINDS[name], np.random.default_rng([seed, deal, place + 1])
    least = 0 if rng.random() < ANY_SIZE else LEAST_LOAD
    while True:
        structure = _structure(rng, kind.takes)
        for _ in range(100):  # some structures have no size that is affordable
            spec = _sized(rng, kind.takes, structure)
            if least <= _load(kind, spec) <= 1:
                return Case(f"sweep.{seed}.{number}.{name}", spec, *kind.race, digits=kind.digits)
