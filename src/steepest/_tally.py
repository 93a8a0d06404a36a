"""All that an `Accumulator` knows of its rows. A tally never changes: adding two makes a third."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from steepest._backend import Array, View
from steepest._inputs.design import Design, Sample
from steepest._inputs.layout import Layout, feature_keys
from steepest._solvers.algebra import check_room
from steepest._solvers.basis import Basis, choose_basis, substitution
from steepest._solvers.statistics import column_statistics
from steepest._solvers.stream import merge, summarise_chunk, transform
from steepest._solvers.summary import Data, Summary


class Variables(NamedTuple):
    """Where each column in use lies, and its variable u = x * scale - shift in the terms.

    A category has mean and deviation 0, which leaves its dummies as they are.
    """

    mean: Array
    deviation: Array
    scale: Array
    shift: Array

    def basis(self, design: Design) -> Basis:
        assert design.terms is not None
        scale, shift = _per_column(self.scale, design), _per_column(self.shift, design)
        return Basis(len(scale), design.terms, scale, shift)


@dataclass(frozen=True, slots=True)
class Tally:
    layout: Layout
    summary: Summary  # of the features of `layout.stored`
    noise: Array  # the relative rounding noise of each column in use
    variables: Variables | None  # None without terms

    def to_fit(self) -> tuple[Design, Basis | None, Summary]:
        stored, design = self.layout.stored, self.layout.fitted
        if not design.feature_names:
            raise ValueError("X has no features: each of its categories has a single level")
        summary = self.summary
        if stored != design:
            summary = _select(summary, feature_keys(stored), feature_keys(design))
        basis, noise = None, _per_column(self.noise, design)
        if self.variables is not None:
            basis = self.variables.basis(design)
            noise = np.asarray(basis.expand_to_fit(View((), 0, len(noise), None, noise)).eps)
        return design, basis, replace(summary, eps=noise)


def tally_of(layout: Layout, sample: Sample, earlier: Tally | None) -> Tally:
    """The tally of a chunk, in the variables that will suit it and the earlier rows together."""
    X, Y, weights, _ = sample
    noise = np.full(X.cols, X.noise())
    if X.cols != len(layout.columns):
        noise = noise[_starts(layout)]
    variables = None
    if layout.stored.terms is not None:
        check_room(len(layout.stored.terms))
        stats = column_statistics(X, weights)
        numeric = [not column.levels for column in layout.columns]
        mean, deviation = (
            each[_starts(layout)] * numeric for each in (stats.mean, stats.deviation)
        )
        variables = Variables(mean, deviation, np.ones(len(mean)), np.zeros(len(mean)))
        if earlier is None or earlier.variables is None:
            suited = _suited(variables, layout)
        else:
            pooled = _pool(earlier.variables, earlier.summary.weight, variables, stats.weight[0])
            suited = _suited(pooled, layout)
        variables = variables._replace(scale=suited.scale, shift=suited.shift)
        X = variables.basis(layout.stored).expand(X)
    return Tally(layout, summarise_chunk(Data(X, Y, weights)), noise, variables)


def add(a: Tally, b: Tally) -> Tally:
    """The tally of both sets of rows, with its columns in a's order."""
    if b.layout is not a.layout:
        b = _reordered(b, a.layout)
    layout, variables = a.layout.join(b.layout), None
    if a.variables is not None and b.variables is not None:
        pooled = _pool(a.variables, a.summary.weight, b.variables, b.summary.weight)
        variables = _suited(pooled, layout)
    summary = merge(_converted(a, layout, variables), _converted(b, layout, variables))
    return Tally(layout, summary, np.maximum(a.noise, b.noise), variables)


def _starts(layout: Layout) -> list[int]:
    """Of each column in use, among the stored numbers and dummies."""
    return np.cumsum([0, *layout.widths[:-1]]).tolist()  # type: ignore[no-any-return]


def _per_column(values: Array, design: Design) -> Array:
    """A category's value for each of its dummies."""
    return values.repeat([len(item.columns) for item in design.inputs]) if design.inputs else values


def _pool(a: Variables, a_weight: float, b: Variables, b_weight: float) -> Variables:
    """The place of both sets of rows, in a's variables."""
    p, q = a_weight / (a_weight + b_weight), b_weight / (a_weight + b_weight)
    d = b.mean - a.mean
    within = np.hypot(p**0.5 * a.deviation, q**0.5 * b.deviation)
    mean = a.mean + q * d if p > q else b.mean - p * d
    return a._replace(mean=mean, deviation=np.hypot(within, (p * q) ** 0.5 * d))


def _suited(variables: Variables, layout: Layout) -> Variables:
    """Choose again those variables that the data have left behind. Each change rounds a little."""
    mean, deviation, scale, shift = variables
    spread = deviation * scale
    good = (np.abs(mean * scale - shift) <= spread / 2) & (spread > 1 / 8) & (spread < 2)
    if good.all():
        return variables
    design = layout.stored
    assert design.terms is not None
    mean, deviation = _per_column(mean, design), _per_column(deviation, design)
    alike = View.of(np.array([mean - deviation, mean + deviation]))
    new = choose_basis(alike, design.terms, None, layout.settings.intercept)
    assert new.scale is not None and new.shift is not None
    starts = _starts(layout)
    return variables._replace(
        scale=np.where(good, scale, new.scale[starts]),
        shift=np.where(good, shift, new.shift[starts]),
    )


def _reordered(tally: Tally, like: Layout) -> Tally:
    """With the columns and the targets in another layout's order."""
    old = tally.layout
    order, targets = like.match(old)
    layout = replace(
        like,
        names=like.names or old.names,
        columns=tuple(old.columns[j] for j in order),
        target_names=like.target_names or old.target_names,
        target_shape=old.target_shape,
    )
    if layout == old:
        return tally
    keys = feature_keys(old.stored, order), feature_keys(layout.stored)
    variables = tally.variables and Variables(*(each[order] for each in tally.variables))
    return Tally(layout, _select(tally.summary, *keys, targets), tally.noise[order], variables)


def _converted(tally: Tally, layout: Layout, variables: Variables | None) -> Summary:
    """The summary in other variables, and with columns of zeros for the levels that it lacks."""
    summary, design = tally.summary, tally.layout.stored
    if variables is not None and tally.variables is not None:
        # The new u is the old u * ratio - shift. The ratio is a power of two.
        ratio = variables.scale / tally.variables.scale
        shift = variables.shift - tally.variables.shift * ratio
        if shift.any() or (ratio != 1).any():
            assert design.terms is not None
            S = substitution(design.terms, _per_column(ratio, design), _per_column(shift, design))
            n, L = summary.features, np.eye(len(summary.shift))
            L[:n, :n] = S[:n, :n]
            summary = transform(summary, n, L, np.append(S[n, :n], np.zeros(len(L) - n)))
    if layout is not tally.layout:
        summary = _select(summary, feature_keys(design), feature_keys(layout.stored))
    return summary


def _select(
    summary: Summary, have: list[Hashable], want: list[Hashable], targets: Sequence[int] = ()
) -> Summary:
    """The features that are wanted, zero where absent, and the targets in this order."""
    n, width = summary.features, len(summary.shift)
    index = {key: j for j, key in enumerate(have)}
    picks = [index.get(key, width) for key in want] + [n + j for j in targets or range(width - n)]
    if picks == list(range(width)):
        return summary
    check_room(len(picks))
    return transform(summary, len(want), np.eye(width, width + 1)[:, picks])
