"""Drawn problems with redundant="drop", on every route, against exact arithmetic."""

from dataclasses import replace

import numpy as np
import pytest

from tests.differential import oracle
from tests.differential.cases import draw
from tests.differential.routes import ROUTES
from tests.differential.test_differential import EPS, SEEDS, close, observe, same

CASES = [replace(case, ridge=0.0) for case in map(draw, SEEDS) if not case.flaw]
EXACT = [route for route in ROUTES.values() if not (route.on_matrix or route.iterative)]


def independent_columns(case, matrix):
    """Those that the intercept and the earlier columns do not explain."""
    rows = case.counted.sum()
    Z = np.c_[np.full(rows, float(case.intercept)), matrix[:rows]]
    pivots = oracle.sweep(oracle.cross_products(Z, np.ones(rows)), range(Z.shape[1]))
    return np.isin(np.arange(1, Z.shape[1]), pivots)


@pytest.mark.parametrize("case", CASES, ids=lambda case: str(case.seed))
def test_dropping_is_fitting_the_independent_columns(case, backend):
    case = replace(case, penalty={"redundant": "drop"})
    names = observe(ROUTES["fit"].send, case)[0].feature_names
    matrix = oracle.named_matrix(case, names)
    kept = independent_columns(case, matrix)
    answer = oracle.solve(case, matrix[:, kept])
    size = answer.y_size + np.linalg.norm(answer.coef * answer.spreads, axis=0)

    for route in EXACT[:1] if kept.all() else EXACT:
        if not route.takes(case):
            continue
        model, warned = observe(route.send, case)
        if answer.condition < 1e5:
            same("RankWarning", "RankWarning" in warned, False)
        tolerance = 1e-10 + 1e-13 * answer.condition
        close("stderr", model.stderr[..., kept], answer.stderr, 10 * tolerance * answer.stderr)
        tolerance += route.one_pass * EPS * answer.condition**2
        close("coef", model.coef[..., kept], answer.coef, tolerance * size / answer.spreads)
        assert (model.coef[..., ~kept] == 0).all()
        assert np.isnan(model.stderr[..., ~kept]).all()
