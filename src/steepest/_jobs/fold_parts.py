"""Cross-validation of rows that come in parts, such as Dask's partitions. Each fold is a stream."""

from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, Self

import numpy as np

from steepest._api.accumulator import Accumulator
from steepest._api.selection import Selection
from steepest._backend import Numbers
from steepest._fitted.penalty import Penalty
from steepest._inputs.gaps import Gaps
from steepest._inputs.key import Key, joined
from steepest._inputs.read import read
from steepest._inputs.schema import DesignSettings
from steepest._inputs.schema_reader import SchemaReader
from steepest._jobs.candidates import Candidates
from steepest._jobs.fold_labels import check_rows_suffice, deal, labelled_folds
from steepest._jobs.search import Features, check_room, search
from steepest._jobs.stream_state import StreamState, add, converted, reordered, state_of_chunk
from steepest._solvers.gram import Gram


def stream_settings(
    formula: str | None, degree: int, terms: Any, intercept: bool, missing: Any
) -> DesignSettings:
    """The folds take the settings that a stream takes."""
    return Accumulator(
        formula=formula, degree=degree, terms=terms, intercept=intercept, missing=missing
    )._settings


@dataclass
class FoldAccumulator:
    """It is updated and merged as an `Accumulator` is, and a shallow copy is independent."""

    settings: DesignSettings
    candidates: Candidates
    count: int | None  # None if the rows have labels
    labels: Key = field(default_factory=lambda: _numbered(np.arange(0)))  # sorted
    states: tuple[StreamState, ...] = ()  # for each label
    gaps: Gaps = field(default_factory=Gaps)

    @property
    def rows(self) -> int:
        return sum(state.gram.rows for state in self.states)

    def update(self, X: Any, y: Any = None, weights: Any = None, folds: Any = None) -> Self:
        if not len(X):
            return self
        X, y = (X, y) if self.settings.formula is None else (self.settings.formula, X)
        with read(SchemaReader(self.settings, is_chunk=True), X, y, weights, folds=folds) as data:
            self.gaps = self.gaps.merge(data.gaps)
            if not data.rows:
                return self
            if self.count:
                labels = _numbered(np.arange(min(self.count, data.rows)))
                codes = deal(data.X.rows, self.count, data.weights)
            else:
                key = labelled_folds(data)
                labels, codes = key.distinct(), key.codes
            count = len(labels.levels)
            self._check_room(len(data.design.feature_names), data.targets, count)
            parts = (data.take_rows(np.flatnonzero(codes == j)) for j in range(count))
            states = tuple(state_of_chunk(data.schema, part, None) for part in parts)
        return self._add(labels, states)

    def merge(self, other: "FoldAccumulator") -> Self:
        self.gaps = self.gaps.merge(other.gaps)
        return self._add(other.labels, other.states)

    def _add(self, labels: Key, states: tuple[StreamState, ...]) -> Self:
        if not (self.states and states):
            self.labels, self.states = (labels, states) if states else (self.labels, self.states)
            return self
        if self.count:  # the deal goes on where it stopped, so the folds stay of one size
            labels = _numbered((labels.levels + self.rows) % self.count)
        key = joined(self.labels, labels)
        gram = states[0].gram
        self._check_room(gram.features, len(gram.corner), len(key.levels))
        merged: dict[int, StreamState] = {}
        for code, state in zip(key.codes.tolist(), self.states + states, strict=True):
            merged[code] = add(merged[code], state) if code in merged else state
        self.labels, self.states = key.distinct(), tuple(merged[code] for code in sorted(merged))
        return self

    def _check_room(self, features: int, targets: int, folds: int) -> None:
        check_room(features, targets, self.count or folds, self.candidates)

    def select(self, penalty: Penalty) -> Selection:
        if not self.states and self.gaps.rows:
            raise self.gaps.no_rows_left()
        if not self.states:
            raise ValueError("there are no rows to fit, or none has weight")
        check_rows_suffice(self.count or 0, self.rows)
        total = reduce(add, self.states)
        design, basis, gram = total.to_fit()
        self._check_room(gram.features, len(gram.corner), len(self.states))
        self.gaps.warn_of_losses(self.rows)
        return search(
            [_coded_like(state, total) for state in self.states],
            Features(design, basis, self.settings.intercept),
            self.candidates,
            penalty,
            one_target=not total.schema.target_shape,
            dropped=self.gaps.rows,
        )


def _numbered(folds: Numbers) -> Key:
    return Key.of_levels("folds", folds)


def _coded_like(part: StreamState, total: StreamState) -> Gram:
    """A part's Gram in the features of the whole, whose rows also decide what counts as text."""
    gram = converted(reordered(part, total.schema), total.schema, total.variables)
    *_, coded = replace(total, gram=replace(gram, rows=total.gram.rows)).to_fit()
    return replace(coded, rows=gram.rows)
