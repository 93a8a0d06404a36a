"""Drawn problems with a lasso, bounds or standardising, through every route that takes them.

The problem is convex, so its optimality conditions prove an answer. They are taken in fractions.
"""

import os
import warnings
from fractions import Fraction

import numpy as np
import pytest

import steepest
from steepest._solvers import least_squares
from steepest._solvers.active_set import working_set
from steepest._solvers.cost import Work
from steepest._solvers.plan import Plan, Solver, plan
from tests.differential import oracle
from tests.differential.cases import draw
from tests.differential.routes import ROUTES

SPAN = range(*map(int, os.environ.get("STEEPEST_SEEDS", "0:30").split(":")))
SEEDS = [seed for seed in SPAN if not draw(seed).flaw]
NAMES = ["fit", "saved_model", "pickled_model", "stream", "merged_pickles", "on_dask"]


class Conditions:
    """The gradient of J at given coefficients, with the intercept at its best."""

    def __init__(self, case, names):
        m, p = int(case.counted.sum()), len(names)
        self.X = oracle.named_matrix(case, names)[:m]
        self.Y = case.y.reshape(case.rows, -1)[case.counted]
        self.weights = case.row_weights[case.counted] / case.weight_unit
        moments = oracle.cross_products(np.c_[self.X, self.Y, np.ones(m)], self.weights)
        self.weight = float(moments[-1, -1])
        moments /= moments[-1, -1]
        self.mean = moments[-1, :-1]
        centred = moments[:-1, :-1] - np.outer(self.mean, self.mean)
        self.gram = centred if case.intercept else moments[:-1, :-1]
        self.deviations = np.sqrt(centred.diagonal()[:p].astype(float))
        self.sizes = np.sqrt(self.gram.diagonal().astype(float))
        self.sizes[self.sizes == 0] = 1  # an empty column has no size of its own to round by

    def gradient(self, coef):
        p = len(coef)
        return (self.gram[:p, :p] @ oracle.exact(coef) - self.gram[:p, p:]).astype(float)

    def rounding(self, coef):
        p = len(coef)
        return self.sizes[:p, None] * (self.sizes[p:] + self.sizes[:p] @ np.abs(coef))


def draw_penalty(case, conditions, plain):
    rng, p = np.random.default_rng(case.seed), len(plain.feature_names)
    standardize = bool(rng.integers(2))
    scales = np.where(standardize & (conditions.deviations > 0), conditions.deviations, 1)[:, None]
    penalty = {"standardize": standardize}
    kind = rng.choice(["lasso", "lasso", "bounds", "both", "neither"])
    if kind in ("lasso", "both"):
        largest = np.abs(conditions.gradient(np.zeros((p, conditions.Y.shape[1]))) / scales).max()
        penalty["lasso"] = largest * 10 ** rng.uniform(-4, 0.1)
    if kind in ("bounds", "both"):
        size = np.abs(plain.coef.reshape(-1, p)[0])
        low = np.choose(rng.integers(4, size=p), [-np.inf, 0, -size / 2, size / 4])
        penalty["bounds"] = low, np.where(rng.integers(2, size=p), np.inf, size / 2)
    return penalty, scales


def check(case, conditions, scales, model):
    p = len(scales)
    coef, penalty = model.coef.reshape(-1, p).T, case.penalty
    low, high = (np.reshape(end, (-1, 1)) for end in penalty.get("bounds", (-np.inf, np.inf)))
    assert ((low <= coef) & (coef <= high)).all()
    ridge = case.ridge / case.weight_unit / conditions.weight * scales**2
    smooth, kink = conditions.gradient(coef) + ridge * coef, penalty.get("lasso", 0) * scales
    allowed = 1e-10 * (conditions.rounding(coef) + kink + ridge * np.abs(coef))
    upwards = smooth + np.where(coef >= 0, kink, -kink)
    downwards = -smooth + np.where(coef <= 0, kink, -kink)
    assert ((upwards >= -allowed) | (coef == high)).all(), "a larger coefficient is better"
    assert ((downwards >= -allowed) | (coef == low)).all(), "a smaller coefficient is better"

    exact = oracle.exact(coef)
    intercept = (conditions.mean[p:] - conditions.mean[:p] @ exact) * Fraction(case.intercept)
    expected = (oracle.exact(conditions.X) @ exact + intercept).astype(float)
    size = (np.abs(conditions.X) @ np.abs(coef) + np.abs(conditions.Y)).max()
    predicted = model.predict(case.data(case.counted)[0]).reshape(expected.shape)
    assert np.abs(predicted - expected).max() <= 1e-10 * size
    errors = np.sqrt(conditions.weights @ (conditions.Y - expected) ** 2 / conditions.weight)
    if 1e-100 < case.weight_unit < 1e100:
        found = np.sqrt(model.rss / case.weight_unit / conditions.weight)
        assert np.abs(found - errors).max() <= 1e-9 * size


def check_routes(seed, names):
    case = draw(seed)
    with warnings.catch_warnings(action="ignore", category=steepest.RankWarning):
        warnings.filterwarnings("ignore", "missing='drop'")
        plain = ROUTES["fit"].send(case)
        if not plain.feature_names:
            pytest.skip("the model has no feature to penalise")
        conditions = Conditions(case, plain.feature_names)
        case.penalty, scales = draw_penalty(case, conditions, plain)
        for name in names:
            print(name, case, sep="\n")  # shown on failure
            check(case, conditions, scales, ROUTES[name].send(case))


@pytest.mark.parametrize("seed", SEEDS)
def test_every_route_is_optimal(seed, backend):
    check_routes(seed, NAMES)


@pytest.mark.parametrize("descent_passes", [0, 500])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_working_set_is_optimal(seed, descent_passes, backend, monkeypatch):
    """It starts from one feature, and solves on its Gram or by descent on its columns."""

    def by_working_set(question):
        usual = plan(question)
        is_possible = Solver.ACTIVE_SET in usual.solvers and not question.shifted
        return Plan((Solver.WORKING_SET,)) if is_possible and question.has_rows else usual

    monkeypatch.setattr(least_squares, "plan", by_working_set)
    monkeypatch.setattr(working_set, "FEWEST_WORKING_FEATURES", 1)
    monkeypatch.setattr(working_set, "_MOST_COPIED", 1)
    monkeypatch.setattr(Work, "passes_per_penalty", lambda *_: descent_passes)
    check_routes(seed, ["fit"])
