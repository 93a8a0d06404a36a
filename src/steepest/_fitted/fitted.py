"""All that a fit leaves behind. `Model` is its public face."""

from dataclasses import dataclass
from typing import Any

from steepest._backend import Array
from steepest._cached import cached_property
from steepest._fitted.fixed_effects import FixedEffects
from steepest._fitted.penalty import Penalty
from steepest._fitted.predictor import Predictor
from steepest._fitted.robust import Robust
from steepest._inference.inference import Inference
from steepest._inputs.dataset import ColumnMeans
from steepest._inputs.encoding import Design
from steepest._solvers.result import Solution
from steepest._solvers.shifted_basis import Basis, user_theta


@dataclass(eq=False)
class Fitted:
    """It is never changed: `dataclasses.replace` makes another."""

    design: Design
    basis: Basis | None
    solution: Solution
    penalty: Penalty
    intercept: bool
    one_target: bool  # y was 1-D
    dropped: int  # rows
    effects: FixedEffects | None = None
    robust: Robust | None = None
    column_means: ColumnMeans = ()

    @property
    def rank(self) -> int | None:
        rank = self.solution.rank  # under a ridge, that of the penalised system
        return rank and min(rank, self.solution.rows - self.intercept)

    @cached_property
    def theta(self) -> Array:
        """A row [w b] for each target, in the user's units."""
        return user_theta(self.solution, self.basis)

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.design, self.basis, self.solution, self.effects)

    @cached_property
    def inference(self) -> Inference:
        robust = self.robust
        sandwich, clusters = (robust.sandwich, robust.clusters) if robust else (None, None)
        absorbed = None if self.effects is None else self.effects.absorbed
        intercept = self.intercept and not absorbed  # the within data have none
        return Inference(
            self.solution,
            self.basis,
            intercept,
            self.penalty.ridge,
            sandwich,
            absorbed,
            clusters,
            self.penalty.lasso,
            self.penalty.standardize,
            robust.periods if robust else None,
        )

    def weights_or_own(self, weights: Any) -> Any:
        """By default, the column that the fit took its weights from."""
        return self.design.weights_name if weights is None else weights
