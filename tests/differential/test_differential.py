"""Drawn problems, sent through every route, must all get the oracle's answer.

STEEPEST_SEEDS=1000:3000 runs that range of seeds in place of the first few.
"""

import functools
import os
import warnings

import numpy as np
import pytest

import steepest
from tests.differential import oracle
from tests.differential.cases import draw
from tests.differential.routes import ROUTES

SEEDS = [
    *range(60),
    167,
    1070,
    4142,
    4194,
    5100,
    5189,
    10686,
    10767,
]  # and some rare corners
if span := os.environ.get("STEEPEST_SEEDS"):
    SEEDS = range(*map(int, span.split(":")))
EPS = np.finfo(float).eps


def observe(send, *arguments):
    """What a route returns, and the kinds of warning that it gives."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = send(*arguments)
    return result, {each.category.__name__ for each in caught}


def same(what, found, expected):
    assert found == expected, f"{what}: {found}, not {expected}"


def close(what, found, expected, allowed, among=slice(None)):
    found = np.reshape(np.transpose(found) if what != "predictions" else found, expected.shape)
    wrong = ~((np.abs(found - expected) <= allowed) | (np.isnan(found) & np.isnan(expected)))
    found, expected, wrong = found[among], expected[among], wrong[among]
    assert not wrong.any(), f"{what}: {found[wrong][:4]}, not {expected[wrong][:4]}"


class Comparison:
    """One case, with the answer that each route must give."""

    def __init__(self, case):
        self.case = case
        self.model, self.warnings = observe(ROUTES["fit"].send, case)
        # A ridge and the shortest coefficients depend on the coding, so the oracle solves the one
        # that the names describe, once that is known to be formulaic's model.
        self.matrix = oracle.named_matrix(case, self.model.feature_names)
        self.check_coding()
        self.answer = oracle.solve(case, self.matrix)
        self.is_deficient = self.answer.rank < self.matrix.shape[1]
        self.rows = case.held(oracle.rows_to_predict(case))

    def check_coding(self):
        case, names, theirs = (
            self.case,
            self.model.feature_names,
            oracle.formulaic_matrix(self.case),
        )
        assert oracle.same_span(self.matrix, theirs, case.intercept), f"{names} span another model"
        same(f"the number of features in {names}", len(names), theirs.shape[1])
        if case.intercept and not case.terms:  # then there is only one way to code
            is_same = sorted(self.matrix.T.tolist()) == sorted(theirs.T.tolist())
            assert is_same, f"{names} have other reference levels"

    def check(self, route):
        if route.takes(self.case) and self.answer.condition <= route.worst_condition:
            (self.check_estimator if route.on_matrix else self.check_model)(route)

    def tolerance(self, route):
        """Iterative methods stop at a gradient of 1e-12, and a stream holds about 12 digits."""
        condition = self.answer.condition
        return 1e-8 + 1e-11 * condition if route.iterative else 1e-10 + 1e-13 * condition

    def check_numbers(self, route, coef, predicted):
        answer, tolerance = self.answer, self.tolerance(route)
        size = answer.y_size + np.linalg.norm(answer.coef * answer.spreads, axis=0)
        spreads = np.where(answer.spreads > 0, answer.spreads, 1)
        allowed = tolerance * np.maximum(answer.y_size, np.abs(answer.predicted))
        allowed += 100 * EPS * answer.term_size
        close("predictions", predicted, answer.predicted, allowed, answer.predictable)
        if route.one_pass:  # the error of a QR decomposition has this term too (Wedin)
            tolerance += EPS * answer.condition**2
        close("coef", coef, answer.coef, tolerance * size / spreads, answer.determined)
        allowed = tolerance * (size / spreads + np.linalg.norm(answer.coef, axis=0))
        close("shortest coef", coef, answer.coef, allowed, ~answer.determined)

    def check_model(self, route):
        case, answer = self.case, self.answer
        model, warned = observe(route.send, case)
        same("feature_names", model.feature_names, self.model.feature_names)
        same("n_rows", model.n_rows, case.counted.sum())
        same("n_dropped", model.n_dropped, (~case.complete).sum())
        same("the shape of coef", model.coef.shape, (*case.y.shape[1:], len(answer.coef)))
        if route.iterative and answer.condition > 1e3 and not model.converged:
            assert "ConvergenceWarning" in warned, "it did not converge, and did not say so"
            return model
        same("warnings", warned, self.warnings)
        if answer.condition < 1e5:  # beyond, columns that nearly depend on each other warn too
            same("RankWarning", "RankWarning" in warned, self.is_deficient)
        self.check_numbers(route, model.coef, model.predict(self.rows))
        close("r2", model.r2, answer.r2, self.tolerance(route) * (1 + np.abs(answer.r2)))
        score = model.score(*case.data(case.counted))
        rounding = 100 * EPS * max(answer.term_size / answer.y_size)  # of each prediction
        allowed = (self.tolerance(route) + rounding) * (1 + np.abs(answer.score))
        close("score", score, answer.score, allowed)
        if not route.iterative:
            same("rank", model.rank, self.model.rank if case.ridge else answer.rank)
            stderr = answer.stderr
            if len(stderr) > model.n_rows and np.isnan(self.model.stderr).all():
                stderr = np.nan * stderr  # none are promised for more features than rows
            close("stderr", model.stderr, stderr, 10 * self.tolerance(route) * stderr)
        return model

    def check_estimator(self, route):
        """Rows that do not count are given the weight zero, or left out if there are no weights."""
        case, counted = self.case, self.case.counted
        if not self.matrix.size:
            return  # scikit-learn requires a feature
        X, y = np.zeros((case.rows, self.matrix.shape[1])), np.nan_to_num(case.y)
        X[counted] = self.matrix[: counted.sum()]
        weights = np.where(counted, case.row_weights, 0)
        if case.weights is None:
            X, y, weights = X[counted], y[counted], None
        estimator, warned = observe(route.send, case, X, y, weights)
        same("warnings", warned - {"RankWarning"}, set())
        if warned and self.answer.condition > 1e5 and hasattr(estimator, "rank_"):
            # It said that `tol` cut a direction which explains no more of y than noise would.
            estimator = estimator.set_params(tol=0).fit(X, y, weights)
        self.check_numbers(route, estimator.coef_, estimator.predict(self.matrix))
        if hasattr(estimator, "rank_") and not case.ridge:
            same("rank_", estimator.rank_, self.answer.rank)


def check_refusal(case, route):
    if route.takes(case) and not route.on_matrix:
        cause = {"NaN in y": "NaN|missing", "infinity in y": "(?i)inf|NaN", "unknown column": "9"}
        with pytest.raises(ValueError, match=cause.get(case.flaw, "weight|NaN|missing")):
            route.send(case)


def failures(case, comparison=Comparison):
    try:
        check = functools.partial(check_refusal, case) if case.flaw else comparison(case).check
    except Exception as error:
        yield f"fit: {error!r}"
        return
    for backend in "native", "numpy":
        for name, route in ROUTES.items():
            try:
                with steepest.config(backend=backend):
                    check(route)
            except (Exception, pytest.fail.Exception) as error:
                yield f"{name} on {backend}: {type(error).__name__}: {error}".splitlines()[0]


@pytest.mark.parametrize("seed", SEEDS)
def test_every_route_agrees_with_the_oracle(seed, capfd):
    case = draw(seed)
    if found := list(failures(case)):
        again = f"To run it again, set STEEPEST_SEEDS={seed}:{seed + 1}"
        pytest.fail("\n".join([*found, "", str(case), again]), pytrace=False)
    assert capfd.readouterr().out == "", f"something was printed, as LAPACK does:\n{case}"
