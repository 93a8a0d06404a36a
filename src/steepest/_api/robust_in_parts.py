"""`Model.robust` for rows that come in parts."""

from dataclasses import replace
from typing import Any

from steepest._api.model import Model
from steepest._jobs.robust_errors import ScoreRoute, measure_in_parts


def robust_in_parts(
    model: Model, route: ScoreRoute, kind: str | None, cluster: Any, lags: int | None
) -> Model:
    found = measure_in_parts(model._fitted, route, kind, cluster, lags)
    return Model(replace(model._fitted, robust=found))
