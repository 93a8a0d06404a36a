"""The job of a fit. A part is a Gram with the schema of its columns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from steepest._backend import Array
from steepest._fitted.fitted import Fitted
from steepest._fitted.fixed_effects import fit_within
from steepest._fitted.penalty import Penalty
from steepest._inputs.dataset import ColumnMeans, Dataset
from steepest._inputs.encoding import Design
from steepest._inputs.formula.learning import lessons
from steepest._inputs.formula.parsing import parse
from steepest._inputs.gaps import Gaps
from steepest._inputs.read import read
from steepest._inputs.schema import DesignSettings, Schema
from steepest._inputs.schema_reader import SchemaReader
from steepest._jobs.stream_state import StreamState, add, state_of_chunk
from steepest._solvers.gram import Gram
from steepest._solvers.iterative.by_steps import IterationSettings
from steepest._solvers.least_squares import least_squares
from steepest._solvers.options import SolverOptions
from steepest._solvers.problem import Source
from steepest._solvers.shifted_basis import Basis, basis_for
from steepest._solvers.span import shared_span

Callback = Callable[[int, Array, float, float], object]


@dataclass(slots=True)
class Outline:
    """What is known of a model before it is solved."""

    design: Design
    basis: Basis | None
    intercept: bool
    one_target: bool
    dropped: int
    column_means: ColumnMeans

    @classmethod
    def of(cls, data: Dataset, basis: Basis | None) -> "Outline":
        intercept, one_target = data.schema.settings.intercept, not data.target_shape
        return cls(data.design, basis, intercept, one_target, data.gaps.rows, data.column_means())

    def options(self, penalty: Penalty) -> SolverOptions:
        names = self.design.feature_names if penalty.bounds else ()
        return penalty.options(self.basis, self.intercept, names)


@dataclass(frozen=True, slots=True)
class FitPart:
    stream: StreamState[Gram] | None = None  # None until a row counts
    gaps: Gaps = Gaps()  # noqa: RUF009 (a tuple)

    def __add__(self, other: "FitPart") -> "FitPart":
        ours, theirs = self.stream, other.stream
        stream = add(ours, theirs) if ours and theirs else ours or theirs
        return FitPart(stream, self.gaps.merge(other.gaps))

    def with_rows(self) -> StreamState[Gram]:
        if self.stream is None:
            raise no_rows(self.gaps)
        return self.stream

    def to_fit(self) -> tuple[Outline, Gram]:
        """Takes these for all the rows, and so gives the errors and warnings that rest on all."""
        stream = self.with_rows()
        schema, rows = stream.schema, stream.gram.rows
        design = schema.design(rows)
        basis, gram = stream.coded(design)
        self.gaps.warn_of_losses(rows)
        intercept, one_target = schema.settings.intercept, not schema.target_shape
        return Outline(design, basis, intercept, one_target, self.gaps.rows, stream.means), gram


@dataclass(slots=True)
class FitJob:
    """It is never changed. To freeze it, or `Outline`, would slow a tiny fit measurably."""

    settings: DesignSettings
    penalty: Penalty = Penalty()  # noqa: RUF009 (a tuple)
    iteration: IterationSettings | None = None
    callback: Callback | None = None
    # The rows before, if chunks come in turn. The next is then read and reduced to suit them.
    earlier: StreamState[Gram] | None = None

    @property
    def empty(self) -> FitPart:
        return FitPart()

    def read(self, X: Any, y: Any = None, weights: Any = None, **keys: Any) -> Dataset:
        known = None if self.earlier is None else self.earlier.schema
        return read_chunk(self.settings, known, X, y, weights, **keys)

    def reduce(self, data: Dataset) -> FitPart:
        stream = state_of_chunk(data, self.earlier) if data.rows else None
        return FitPart(stream, data.gaps)

    def finish(self, part: FitPart | Dataset) -> Fitted:
        """A `Dataset` is all the rows."""
        outline, source = self._expand(part) if isinstance(part, Dataset) else part.to_fit()
        iteration = self.iteration
        if iteration is not None and self.callback is not None:
            iteration = iteration._replace(callback=_in_user_units(self.callback, outline.basis))
        return solve_outline(outline, source, self.penalty, iteration)

    def _expand(self, data: Dataset) -> tuple[Outline, Dataset]:
        design = data.design
        if design.terms is None:
            return Outline.of(data, None), data
        span = shared_span(design.terms, data.schema.settings.intercept, design.dummies)
        basis = basis_for(data, span, self.penalty.ridge, exact=self.iteration is None)
        return Outline.of(data, basis), basis.expand_rows(data)


def no_rows(gaps: Gaps) -> ValueError:
    if gaps.rows:
        return gaps.no_rows_left()
    return ValueError("there are no rows to fit yet, or none has weight")


def solve_outline(
    outline: Outline, source: Source, penalty: Penalty, iteration: IterationSettings | None = None
) -> Fitted:
    options = outline.options(penalty)
    if isinstance(source, Dataset) and "absorb" in source.keys:
        solution, effects = fit_within(source, options)
    else:
        solution, effects = least_squares(source, options, iteration), None
    design, basis, intercept = outline.design, outline.basis, outline.intercept
    one_target, dropped, means = outline.one_target, outline.dropped, outline.column_means
    return Fitted(
        design, basis, solution, penalty, intercept, one_target, dropped, effects, None, means
    )


def _in_user_units(callback: Callback, basis: Basis | None) -> Callable[[int, Array, float], bool]:
    def report(step: int, theta: Array, cost: float) -> bool:
        theta = theta if basis is None else basis.in_user_units(theta)
        answer = callback(step, theta[:-1], theta[-1], cost)
        return answer is True or answer is np.True_  # not the count that file.write returns

    return report


def for_chunks(settings: DesignSettings, formula: str | None, absorb: Any = None) -> DesignSettings:
    """The settings with their formula. What needs every row at once is refused."""
    parsed = None if formula is None else parse(formula)
    if absorb is not None or (parsed and parsed.absorbed):
        raise ValueError(
            "absorb needs every row at once, so streams and Dask do not take it; use "
            "steepest.fit on a table in memory, or leave the category among the features"
        )
    if parsed is None:
        return settings
    for lesson in lessons(each.expression for each in (*parsed.targets, *parsed.formula.variables)):
        raise ValueError(
            f"{lesson.text:.200} learns from every row at once, so streams, lazy sources and Dask "
            f"do not take it; {lesson.advice()}"
        )
    return settings.for_formula(parsed.intercept)._replace(formula=formula)


def read_chunk(
    settings: DesignSettings, known: Schema | None, X: Any, y: Any, weights: Any, **keys: Any
) -> Dataset:
    """If the settings have a formula, X is its table."""
    X, y = (X, y) if settings.formula is None else (settings.formula, X)
    return read(SchemaReader(settings, is_chunk=True, known=known), X, y, weights, **keys)
