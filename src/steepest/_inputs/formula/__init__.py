"""Formulas, in which each symbol has an effect or is an error. None is ever run as code.

The text becomes a `syntax` tree. `expansion` multiplies its right side out into terms of `factors`,
whose `arithmetic` is plain data. `parsing` joins the sides into the `compiled` formula that a model
keeps, and its `variables` are computed from each table.
"""

from steepest._inputs.formula.compiled import (
    AS_VALUES,
    Formula,
    FormulaFactor,
    Spelling,
    column_names,
    plain_variables,
    read_weights,
)

__all__ = [
    "AS_VALUES",
    "Formula",
    "FormulaFactor",
    "Spelling",
    "column_names",
    "plain_variables",
    "read_weights",
]
