"""Gaps in rolling fits. A gap keeps its place in the windows, as a row of no weight.

Targets with the same gaps form a `Batch`, and all those share X. If their gaps differ, the targets
are held *apart*: with g rows, fit j g + i is that of target j at row i. Each is then a fit of one
target like any other, with its own rows, rank and roots.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from steepest._backend import Numbers
from steepest._backend.skipping import SkippingView, skips_of
from steepest._cached import cached_property
from steepest._fitted.deferred import Batch, check_room
from steepest._fitted.positions import running_count
from steepest._inputs.dataset import Dataset
from steepest._inputs.encoding import Design
from steepest._progress import Progress
from steepest._solvers.batch.general import Want, empty_solutions, part
from steepest._solvers.batch.redundancy import Redundancy
from steepest._solvers.batch.solutions import Details, Solutions
from steepest._solvers.result import Solution
from steepest._solvers.shifted_basis import Basis

_OF_EACH_TARGET = ("theta", "r2", "residual_norm", "stderr")  # (g, k, ...)
_OF_FEATURES_AND_TARGETS = ("mean", "norms")  # (g, n + k)


def in_place(data: Dataset) -> Dataset:
    """The rows that were dropped come back with finite values and no weight."""
    if (kept := data.kept) is None:
        return Dataset(*data.arrays)
    weights, Y = kept.astype(np.float64), data.Y
    if data.weights is not None:
        weights[kept] = data.weights
    dropped = np.flatnonzero(~kept)
    skips = skips_of(dropped)
    Y = np.insert(Y, skips, Y[np.maximum(skips - 1, 0)], axis=0)
    if isinstance(data.X, SkippingView):
        return Dataset(data.X.refilled(), Y, weights)
    return Dataset(data.X.take_rows(np.maximum(np.cumsum(kept) - 1, 0)), Y, weights)


def count_dropped(batch: Batch, kept: Numbers | None) -> Numbers:
    """The incomplete rows of each fit."""
    assert batch.window is not None
    Y = batch.data.Y
    gaps = np.isnan(Y.T) if isinstance(batch, TargetsApart) else np.zeros((1, len(Y)), bool)
    if kept is not None:
        gaps |= ~kept
    return np.concatenate([running_count(own, batch.grouping, batch.window) for own in gaps])


def held_apart(batch: Batch, design: Design) -> "TargetsApart":
    """The batch that fits each target where it has a value. Y is 2-D, with NaN in the gaps."""
    gaps = np.ascontiguousarray(np.isnan(batch.data.Y).T)
    alike: dict[bytes, list[int]] = {}
    for target, bits in enumerate(np.packbits(gaps, axis=1)):
        alike.setdefault(bits.tobytes(), []).append(target)
    lacking = _lack_a_level(batch.data, design, gaps)
    return TargetsApart(**_settings(batch), alike=tuple(alike.values()), lack_a_level=lacking)


def _lack_a_level(data: Dataset, design: Design, gaps: Numbers) -> Numbers:
    """(k,): whether some level of a category is in none of the target's rows."""
    lacking = np.zeros(len(gaps), bool)
    for columns, _ in design.dummies:
        dummies = data.X.take_columns(columns.start, columns.stop)
        numbers = np.arange(1, len(columns) + 1)  # the reference level has 0
        levels = np.concatenate([block @ numbers for _, block in dummies.blocks()]).astype(np.int64)
        counts = np.ones(len(levels), bool) if data.weights is None else data.weights > 0
        in_all = np.count_nonzero(np.bincount(levels[counts]))
        lacking |= [np.count_nonzero(np.bincount(levels[counts & ~own])) < in_all for own in gaps]
    return lacking


def _settings(batch: Batch) -> dict[str, Any]:
    return {name: getattr(batch, name) for name in Batch.__dataclass_fields__}


@dataclass(frozen=True, kw_only=True)
class _LackingALevel(Batch):
    """Alone, its targets would have other dummies. So their own rows tell nothing of the coding."""

    of_all_rows: Redundancy

    @cached_property
    def redundancy(self) -> Redundancy:
        return self.of_all_rows


@dataclass(frozen=True, kw_only=True)
class TargetsApart(Batch):
    """Its `data` have NaN in the gaps of Y."""

    alike: tuple[list[int], ...]  # the targets that have each pattern of gaps
    lack_a_level: Numbers  # (k,)

    @cached_property
    def redundancy(self) -> Redundancy:
        blank = self.data.with_targets(np.zeros(self.data.X.rows))
        return Redundancy(blank, self.span, self.options)

    def _batch_of(self, targets: list[int]) -> Batch:
        """Of targets that have the same gaps."""
        X, Y, weights = self.data.arrays
        Y = np.ascontiguousarray(Y[:, targets])
        gaps = np.isnan(Y)
        Y[gaps] = 0
        present = ~gaps[:, 0]
        own = present.astype(np.float64) if weights is None else weights * present
        settings = _settings(self)
        settings["data"] = Dataset(X, Y, own)
        if self.lack_a_level[targets[0]]:
            return _LackingALevel(**settings, of_all_rows=self.redundancy)
        return Batch(**settings)

    @cached_property
    def _shape(self) -> tuple[int, int]:
        return self.data.targets, self.data.X.rows

    def solve(self, want: Want) -> Solutions:
        assert self.window is not None
        (k, g), decays = self._shape, self.window.half_life is not None
        check_room(k * g, self.features, 1, want, decays and want != "stderr")
        one_target = self.data.with_targets(self.data.Y[:, 0])
        whole = empty_solutions(k * g, one_target, self.span, want, self.data.unit, filled=False)
        whole.full_rank = True
        with Progress("fitting the targets") as progress:
            for done, targets in enumerate(self.alike, 1):
                found = self._batch_of(targets).solve(want)
                if found.weight_unit != whole.weight_unit:
                    found.residual_norm *= found.weight_unit / whole.weight_unit
                self._spread(found, whole, targets)
                if found.details is not None and whole.details is not None:
                    self._spread(found.details, whole.details, targets)
                whole.full_rank &= found.full_rank
                progress.update(done / len(self.alike))
        return whole

    def _spread(
        self, found: Solutions | Details, whole: Solutions | Details, targets: list[int]
    ) -> None:
        """Copy each array to the places of these targets' fits, and make any that is lacking."""
        (k, g), n = self._shape, self.features
        for name in type(found).__dataclass_fields__:
            if not isinstance(values := getattr(found, name), np.ndarray):
                continue
            for j, target in enumerate(targets):
                own = values
                if name in _OF_EACH_TARGET:
                    own = values[:, j : j + 1]
                elif name in _OF_FEATURES_AND_TARGETS:
                    own = values[:, [*range(n), n + j]]
                if getattr(whole, name) is None:
                    setattr(whole, name, np.zeros((k * g, *own.shape[1:]), own.dtype))
                getattr(whole, name)[target * g : (target + 1) * g] = own

    def undetermined(self, found: Solutions) -> Numbers | None:
        """What is redundant in all the rows of one target need not be so for another."""
        if self.options.ridge:
            return None
        k, g = self._shape
        mask = np.zeros((k, g, self.features + 1), bool)
        if not found.full_rank:
            is_short = (found.rank < self.features) & ~np.isnan(found.residual_norm[:, 0])
            has_short = np.asarray(is_short.reshape(k, g).any(axis=1))
            for targets in (each for each in self.alike if has_short[each[0]]):
                batch, own = self._alone(found, targets[0])
                mask[targets] = batch.undetermined(own)
        return mask.reshape(k * g, -1)

    def perfect(self, found: Solutions) -> Numbers:
        each = (self._alone(found, target) for target in range(self.data.targets))
        return np.concatenate([batch.perfect(own) for batch, own in each])

    def _alone(self, found: Solutions, target: int) -> tuple[Batch, Solutions]:
        g = self.data.X.rows
        return self._batch_of([target]), part(found, slice(target * g, (target + 1) * g))

    def solve_fit(self, i: int) -> tuple[Solution, Basis | None]:
        target, row = divmod(i, self.data.X.rows)
        return self._batch_of([target]).solve_fit(row)

    def rows_of(self, i: int) -> Dataset:
        target, row = divmod(i, self.data.X.rows)
        return self._batch_of([target]).rows_of(row)
