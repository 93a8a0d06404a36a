"""Whether the features of one model span those of another, judged without their rows.

Made-up rows show how the two sets of features are related, whatever they are called: log(k) is a
sum of the dummies of C(k) on any rows. What each model kept of its own rows must then bear that
relation out, or else the two were fitted on other data.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from steepest._backend import Array, Numbers
from steepest._fitted.fitted import Fitted
from steepest._inference.statistics import complement
from steepest._inputs.design_reader import DesignReader
from steepest._inputs.encoding import Design
from steepest._inputs.formula.conditions import compared_texts
from steepest._inputs.formula.piecewise import CUT, ENDLESS, SPLINES
from steepest._inputs.formula.variables import Evaluator, Expression, Variable, sources
from steepest._inputs.input_table import read_table
from steepest._inputs.read import read
from steepest._inputs.terms import default_names
from steepest._solvers.shifted_basis import user_moments
from steepest._solvers.tolerances import NEGLIGIBLE_SHARE, SAME_DATA

# The made-up rows are dense, and take a few seconds at this many features.
_MOST_FEATURES = 1500
# Rows for each feature, so that every cell of an interaction is met; and a limit on all numbers.
_ROWS_PER_FEATURE, _SPARE_ROWS, _MOST_NUMBERS = 64, 500, 1 << 23
# Values that a column may have, of any size, among which to seek those that a transform needs.
_SOUGHT_SIZES = 1e-9, 1e15, 20_000


def added_directions(small: Fitted, large: Fitted) -> Array | None:
    """What `large` spans and `small` does not, in its whitened coordinates. None unless nested.

    They must have absorbed the same categories.
    """
    if (rows := _on_made_up_rows(small, large)) is None:
        return None
    inner, outer = small.inference.whitening, large.inference.whitening
    z_small, z_large = (
        fit.whiten((X - fit.centre[: fit.features]).T).T
        for fit, X in zip((inner, outer), rows, strict=True)
    )
    M, spanned = _express(z_small, z_large, with_constant=large.effects is not None)
    # On the fitted rows both sets of columns are orthonormal.
    slack = SAME_DATA + inner.leverage_error + outer.leverage_error
    if not (spanned.all() and np.allclose(M.T @ M, np.eye(inner.size), rtol=0, atol=slack)):
        return None
    return complement(M)


def absorb_alike(a: Fitted, b: Fitted) -> bool:
    """Whether each absorbed what the other did."""
    return not any(_not_absorbed_by(a, b)) and not any(_not_absorbed_by(b, a))


def is_within(small: Fitted, large: Fitted) -> bool:
    """Whether `large` spans `small`, for models that absorbed different categories."""
    design = large.design
    dummies = {each.column: len(each.levels) for each in _categories(design) if each.is_term}
    for key in large.effects.levels if large.effects else ():  # a^b spans the dummies of a
        dummies |= {part.name: len(part.levels) for part in key.parts}
    return (
        large.inference.has_constant
        and all(dummies.get(name) == count for name, count in _not_absorbed_by(small, large))
        and bool(_spanned_features(small, large).all())
    )


def _not_absorbed_by(model: Fitted, other: Fitted) -> Iterator[tuple[str, int]]:
    """The name and size of each category that only `model` absorbed."""
    theirs = list(_absorbed(other))
    for name, count, r2 in _absorbed(model):
        for other_name, other_count, other_r2 in theirs:
            unknown = np.isnan(r2 + other_r2).any()
            alike = np.allclose(r2, other_r2, rtol=NEGLIGIBLE_SHARE, atol=NEGLIGIBLE_SHARE**2)
            if count == other_count and (name == other_name if unknown else alike):
                break
        else:
            yield name, count


def _absorbed(model: Fitted) -> Iterator[tuple[str, int, Array]]:
    if effects := model.effects:
        absorbed = effects.absorbed
        yield from zip(absorbed.names, absorbed.counts, effects.category_r2, strict=True)


def _spanned_features(small: Fitted, large: Fitted) -> Numbers:
    """For each feature of `small`, whether the effects and the features of `large` span it."""
    ours, theirs = _Products.of(small), _Products.of(large)
    spanned = np.zeros(len(small.design.feature_names), bool)
    absorbed = {name for name, _, _ in _absorbed(large)}
    for term, columns in _columns_of_terms(small.design).items():
        spanned[list(small.design.term_groups[term])] = len(columns) == 1 and columns <= absorbed
    if np.isnan(ours.values).any() or np.isnan(theirs.values).any():  # only names are left
        named = small.design.names is not None and large.design.names is not None
        by_name: Numbers = spanned | (
            np.isin(small.design.feature_names, large.design.feature_names) & named
        )
        return by_name

    own, other = ours.in_user_units(small), theirs.in_user_units(large)
    for j in np.flatnonzero(~spanned):
        spanned[j] = other.match(_Products(own.values[j], own.slack[j])).any()
    if not spanned.all() and (rows := _on_made_up_rows(small, large)) is not None:
        M, expressed = _express(*rows, with_constant=True)
        spanned |= expressed & ours.match(theirs.combined(M))
    return spanned


class _Products(NamedTuple):
    """The centred X'WY before anything was absorbed, which unrelated features do not share."""

    values: Array  # (n, k)
    slack: Array  # (n, k): their rounding

    @classmethod
    def of(cls, model: Fitted) -> "_Products":
        """In the fitted basis."""
        fit = model.inference.whitening
        found, n = fit.solution, fit.features
        # X'WY = A'g, where A T = I and A is zero on the null directions.
        g = np.pad(fit.coefficients[:, : fit.T.shape[1]], ((0, 0), (0, fit.null.shape[1])))
        norms = np.where(fit.norms[:n] > 0, fit.norms[:n], 1)[:, None]
        values = norms * np.linalg.solve((np.hstack([fit.T, fit.null]) * norms).T, g.T)
        size = np.outer(fit.norms[:n], fit.norms[n:])
        if model.effects is not None:
            values += model.effects.explained_products
        elif not fit.intercept:
            values -= found.weight * np.outer(found.mean[:n], found.mean[n:])
        return cls(values, (NEGLIGIBLE_SHARE + fit.leverage_error) * (size + np.abs(values)))

    def combined(self, M: Array) -> "_Products":
        """Those of the columns of X M."""
        return _Products(M.T @ self.values, np.abs(M.T) @ self.slack)

    def in_user_units(self, model: Fitted) -> "_Products":
        M = model.inference.whitening.to_user
        return self if M is None else self.combined(np.linalg.inv(M[:-1, :-1]).astype(float))

    def match(self, other: "_Products") -> Numbers:
        alike = np.abs(self.values - other.values) <= self.slack + other.slack
        return np.asarray(alike.all(axis=-1))


def _express(A: Array, B: Array, with_constant: bool) -> tuple[Array, Numbers]:
    """The M with B M nearest to A, and for each column whether it is met.

    `with_constant` allows each column any constant besides.
    """
    count = B.shape[1]
    B = np.column_stack([B, np.ones(len(B))]) if with_constant else B
    sizes = np.abs(B).max(axis=1, initial=np.finfo(float).tiny)[:, None]
    A, B = A / sizes, B / sizes  # so that far rows do not hide the near ones
    M = scipy.linalg.lstsq(B, A, lapack_driver="gelsy")[0]
    met = np.linalg.norm(B @ M - A, axis=0) <= SAME_DATA * np.linalg.norm(A, axis=0)
    return M[:count], met


def _on_made_up_rows(small: Fitted, large: Fitted) -> tuple[Array, Array] | None:
    """The features of both in their fitted bases, on rows that both could have fitted."""
    models = small, large
    features = max(len(model.design.feature_names) for model in models)
    if not 0 < features <= _MOST_FEATURES:
        return None
    rows = min(_ROWS_PER_FEATURE * features + _SPARE_ROWS, _MOST_NUMBERS // features)
    table = _made_up_table(models, rows)
    usable, found = np.ones(rows, bool), []
    for model in models:
        if not model.design.feature_names:
            found.append(np.empty((rows, 0)))
            continue
        design, fit = replace(model.design, missing="drop"), model.inference.whitening
        try:
            data = read(DesignReader(design), _as_read_by(design, table), allow_unseen=True)
        except ValueError:  # a column of one name is of another kind in the other model
            return None
        found.append(X := model.predictor.expand(data.X).block())
        usable &= np.isfinite(X).all(axis=1) & ~np.any([*(data.unseen or {}).values()], axis=0)
        if fit.null.size and model.effects is None:
            usable &= ~fit.not_estimable(
                (X - fit.centre[: fit.features]).T, model.predictor.expand(data.X).noise()
            )
    if np.count_nonzero(usable) <= features + 1:
        return None
    return found[0][usable], found[1][usable]


def _made_up_table(models: tuple[Fitted, Fitted], rows: int) -> dict[str, Numbers]:
    """Every level of each category, and numbers near the fitted ones if those are known."""
    random = np.random.default_rng(0)
    table: dict[str, Numbers] = {}
    for model in models:
        for name, levels, _ in _categories(model.design):
            table[name] = random.permutation(np.resize(np.array(levels), rows))
    for argument, points in _joints(models).items():
        (name, *others) = sources([argument])
        if not others and name not in table:
            table[name] = _giving(argument, _between(points, rows, random))
    ranges = dict(pair for model in models for pair in _ranges(model))
    for name, texts in _compared(models).items():
        if name not in table and name not in ranges:
            another = "".join(texts) + "?"
            table[name] = random.choice(np.array([*texts, another]), rows)
    for name in dict.fromkeys(name for model in models for name in _columns(model.design)):
        if name in table:
            continue
        if name in ranges:
            values = random.normal(*ranges[name], rows)
        else:
            values = 10 ** random.uniform(-1, 3, rows)
        table[name] = np.where(random.random(rows) < 0.5, values, values.round())
    return table


def _compared(models: tuple[Fitted, Fitted]) -> dict[str, list[str]]:
    """The texts that the formulas compare each column with."""
    found: dict[str, list[str]] = {}
    for model in models:
        for variable in model.design.formula.variables if model.design.formula else ():
            for name, text in compared_texts(variable.expression):
                found.setdefault(name, []).append(text)
    return found


def _joints(models: tuple[Fitted, Fitted]) -> dict[Expression, Array]:
    """The knots and breaks for each argument of a spline or a cut, within every boundary."""
    found: dict[Expression, set[tuple[float, ...]]] = {}
    for model in models:
        for variable in model.design.formula.variables if model.design.formula else ():
            match variable.expression:
                case (kind, argument, _, _, _, *own) if kind in (*SPLINES, CUT):
                    found.setdefault(argument, set()).add(tuple(own))
    joints = {}
    for argument, lists in found.items():
        low, high = max(each[0] for each in lists), min(each[-1] for each in lists)
        points = np.unique(np.clip(np.concatenate([*lists]), low, high))
        finite = points[np.abs(points) < ENDLESS]
        reach = 1 + 2 * np.abs(finite).max(initial=0)
        if len(points) > 1:
            joints[argument] = np.clip(points, -reach, reach)
    return joints


def _between(points: Array, rows: int, random: np.random.Generator) -> Array:
    """As many values in each interval."""
    intervals = random.integers(len(points) - 1, size=rows)
    return random.uniform(points[intervals], points[intervals + 1])


def _giving(argument: Expression, wanted: Array) -> Array:
    """Values of its one column for which the argument is about as wanted, if it is monotonic."""
    if isinstance(argument, str):
        return wanted
    sizes = np.geomspace(*_SOUGHT_SIZES)
    for tried in (sizes, np.append(-sizes, sizes)):
        table = read_table(dict.fromkeys(sources([argument]), tried))
        values = Evaluator(table, among=False).numbers(Variable("", argument))
        order = np.argsort(values)
        order = order[np.isfinite(values[order])]
        if len(order) and values[order[0]] <= wanted.min() and wanted.max() <= values[order[-1]]:
            break
    return np.asarray(np.interp(wanted, values[order], tried[order])) if len(order) else wanted


def _ranges(model: Fitted) -> Iterator[tuple[str, tuple[float, float]]]:
    """The mean and the deviation of each column that is a feature by itself."""
    found, basis, design = model.solution, model.basis, model.design
    means = model.predictor.feature_means
    columns = {name: j for j, name in enumerate(design.columns)}
    for j, name in enumerate(design.feature_names):
        moments = means[j], found.norms[j] / math.sqrt(found.weight)
        yield name, user_moments(basis, columns[name], *moments) if name in columns else moments


def _as_read_by(design: Design, table: dict[str, Numbers]) -> dict[str, Any]:
    """Its columns. Levels such as "3" become numbers where the design computes with them."""
    labels = {each.column for each in _categories(design)}
    if design.formula:
        categories = {item.position for item in design.inputs or () if item.levels}
        labels -= set(
            sources(
                variable.expression
                for j, variable in enumerate(design.formula.variables)
                if j not in categories or not isinstance(variable.expression, str)
            )
        )
    return {
        name: table[name] if name in labels else _as_numbers(table[name])
        for name in _columns(design)
    }


def _as_numbers(column: Numbers) -> Numbers:
    """Or as it is, if it is other text."""
    if column.dtype.kind == "U" and np.isin(column, ["False", "True"]).all():
        return np.asarray(column == "True")
    try:
        return column.astype(float)
    except ValueError:
        return column


def _columns(design: Design) -> tuple[str, ...]:
    """Those of a table that the design can read."""
    if design.formula:
        return tuple(design.formula.sources)
    return design.names or default_names(design.width)


class _Category(NamedTuple):
    """A column of the table whose own values are levels."""

    column: str
    levels: tuple[str, ...]
    is_term: bool  # by itself, and not only in products


def _categories(design: Design) -> Iterator[_Category]:
    for item in design.inputs or ():
        variable = Variable(item.name, item.name)
        if design.formula:
            variable = design.formula.variables[item.position]
        if item.levels and isinstance(variable.expression, str):
            is_term = item.name in design.term_groups and variable.omitted is None
            yield _Category(variable.expression, item.levels, is_term)


def _columns_of_terms(design: Design) -> dict[str, frozenset[str]]:
    """The columns of the table that each term reads."""
    if not design.formula:
        return design.term_factors
    variables = design.formula.variables
    read = {
        factor.name: sources([variables[factor.variable].expression])
        for product in design.formula.products
        for factor in product
    }
    return {
        term: frozenset(column for factor in factors for column in read[factor])
        for term, factors in design.term_factors.items()
    }
