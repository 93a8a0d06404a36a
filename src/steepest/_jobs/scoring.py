"""The job of `Model.score`. A part is the moments of some rows' targets and residuals."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from steepest._fitted.predictor import Predictor, Unseen, rows_that_count, where_predicted
from steepest._fitted.r_squared import Misses
from steepest._inputs.dataset import Dataset


@dataclass(frozen=True, slots=True)
class RSquaredPart:
    misses: Misses | None = None  # None until a row counts
    is_undefined: bool = False  # whether one of many fits does not determine a row's prediction

    def __add__(self, other: "RSquaredPart") -> "RSquaredPart":
        ours, theirs = self.misses, other.misses
        misses = ours + theirs if ours and theirs else ours or theirs
        return RSquaredPart(misses, self.is_undefined or other.is_undefined)


class RSquaredJob(NamedTuple):
    predictor: Predictor
    unseen: Unseen

    @property
    def empty(self) -> RSquaredPart:
        return RSquaredPart()

    def read(self, X: Any, y: Any = None, weights: Any = None, **keys: Any) -> Dataset:
        return self.predictor.read(X, y, weights, unseen=self.unseen, **keys)

    def reduce(self, data: Dataset) -> RSquaredPart:
        if not data.rows:
            return self.empty
        data = rows_that_count(data, len(self.predictor.solution.theta))
        predicted = self.predictor.predicted(data, self.unseen)
        lacking = np.isnan(predicted[:, 0])
        if self.unseen == "raise" and lacking.any():
            return RSquaredPart(is_undefined=True)
        if lacking.all():
            return self.empty
        data, predicted = where_predicted(data, predicted)
        return RSquaredPart(Misses.of(data, predicted - data.Y))

    def finish(self, part: RSquaredPart) -> float:
        if part.is_undefined:
            return np.nan
        if part.misses is None:
            raise ValueError(
                "the source has no row to score: it is empty, or each row has an unseen level, a "
                "gap or no weight"
            )
        return part.misses.r2
