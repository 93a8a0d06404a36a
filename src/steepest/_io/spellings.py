"""A `Spelling` as JSON. A reader accepts only the functions that a formula may call."""

from typing import Any

from steepest._inputs.formula import AS_VALUES, Factor, Formula, Spelling
from steepest._inputs.formula.variables import FUNCTIONS, POLY, Expression, Variable, sources
from steepest._io.fields import Header, index, texts, typed


def spelling_header(spelling: Spelling) -> Header | None:
    if spelling == AS_VALUES:
        return None
    targets, weights, formula = spelling
    return {
        "targets": targets and list(map(_variable_header, targets)),
        "weights": weights,
        "formula": formula and _formula_header(formula),
    }


def _formula_header(formula: Formula) -> Header:
    return {
        "text": formula.text,
        "variables": list(map(_variable_header, formula.variables)),
        "products": [
            [[f.name, f.column, f.variable, f.power] for f in product]
            for product in formula.products
        ],
    }


def _variable_header(variable: Variable) -> Header:
    return {
        "name": variable.name,
        "expression": variable.expression,
        "categorical": variable.categorical,
        "reference": variable.reference,
    }


def read_spelling(header: Header) -> Spelling:
    saved = header["spelling"]
    if saved is None:
        return AS_VALUES
    targets = None if saved["targets"] is None else tuple(map(_variable, saved["targets"]))
    if targets is not None and _names(targets) != texts(header["target_names"]):
        raise ValueError("its targets differ from their names")
    formula = None if saved["formula"] is None else _formula(saved["formula"])
    if formula and _names(formula.variables) != (texts(header["names"]) or ()):
        raise ValueError("the variables of its formula differ from its columns")
    return Spelling(targets, optional_text(saved["weights"]), formula)


def optional_text(value: Any) -> str | None:
    return None if value is None else typed(value, str)


def _names(variables: tuple[Variable, ...]) -> tuple[str, ...]:
    return tuple(variable.name for variable in variables)


def _formula(saved: Header) -> Formula:
    variables = tuple(map(_variable, saved["variables"]))
    products = tuple(
        tuple(
            Factor(typed(name, str), typed(column, str), index(j, len(variables)), index(power))
            for name, column, j, power in product
        )
        for product in saved["products"]
    )
    return Formula(typed(saved["text"], str), variables, products)


def _variable(saved: Header) -> Variable:
    name, expression = typed(saved["name"], str), _expression(saved["expression"])
    if not sources([expression]):
        raise ValueError(f"its variable {name!r:.40} reads no column")
    categorical, reference = typed(saved["categorical"], bool), optional_text(saved["reference"])
    return Variable(name, expression, categorical, reference)


def _expression(saved: Any) -> Expression:
    if type(saved) in (str, float):
        return saved  # type: ignore[no-any-return]
    name, *arguments = typed(saved, list)
    if name == POLY and len(arguments) > 2 and len(arguments) % 2 == 0:
        return (POLY, _expression(arguments[0]), *(typed(each, float) for each in arguments[1:]))
    if typed(name, str) not in FUNCTIONS or len(arguments) != FUNCTIONS[name].nin:
        raise ValueError(f"a formula has no function {name!r:.40} of {len(arguments)} arguments")
    return (name, *map(_expression, arguments))
