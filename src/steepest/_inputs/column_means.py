"""The means of the columns behind a formula's terms, at which `Model.means` holds them.

A fit has the mean of each feature, but that of log(x) does not tell the mean of x.
"""

import math

import numpy as np

from steepest._inputs.dataset import ColumnMeans, Dataset
from steepest._inputs.formula.conditions import compared_texts
from steepest._inputs.formula.variables import Evaluator, Variable, sources
from steepest._inputs.input_table import InputTable


def measure_columns(data: Dataset, table: InputTable) -> ColumnMeans:
    """Of the rows of the `table` that `data` has kept."""
    means = []
    for name in _hidden_columns(data):
        with np.errstate(all="ignore"):
            x = Evaluator(table).numbers(Variable(name, name))
            x = x if data.kept is None else x[data.kept]
            w = data.ordinary.weights
            means.append((name, float(x.mean() if w is None else np.einsum("i,i", w, x) / w.sum())))
    return tuple((name, mean) for name, mean in means if math.isfinite(mean))


def _hidden_columns(data: Dataset) -> list[str]:
    """The numeric columns that are no terms by themselves."""
    formula = data.schema.spelling.formula
    assert formula is not None
    pairs = zip(formula.variables, data.schema.columns, strict=True)
    expressions = [variable.expression for variable, column in pairs if not column.levels]
    texts = {name for each in expressions for name, _ in compared_texts(each)}
    numeric = [name for name in sources(expressions) if name not in texts]
    lone = (product[0] for product in formula.products if len(product) == 1)
    shown = {formula.variables[factor.variable].expression for factor in lone if factor.power == 1}
    may_have_levels = data.schema.categories or not shown.isdisjoint(numeric)
    return [name for name in numeric if name not in shown] if may_have_levels else []


def pooled_means(a: ColumnMeans, a_root: float, b: ColumnMeans, b_root: float) -> ColumnMeans:
    """Of two sets of rows, given the roots of their weights. What either lacks is unknown."""
    theirs, share = dict(b), (b_root / math.hypot(a_root, b_root)) ** 2
    return tuple((name, mean + share * (theirs[name] - mean)) for name, mean in a if name in theirs)
