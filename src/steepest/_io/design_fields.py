"""The fields of a `Design`, which every kind of fit holds, and what they must satisfy."""

from collections import deque
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from steepest._backend import Array, Term
from steepest._inputs.encoding import Design, Input
from steepest._inputs.formula import AS_VALUES, Formula, FormulaFactor, Spelling
from steepest._inputs.formula.conditions import IS_LEVEL
from steepest._inputs.formula.piecewise import CUT, SPLINES, check_parameters
from steepest._inputs.formula.variables import FUNCTIONS, POLY, Expression, Variable, sources
from steepest._inputs.schema import Schema
from steepest._io.declarations import (
    COUNT,
    FLAG,
    TEXT,
    TEXTS,
    Form,
    Value,
    check_below,
    index,
    list_of,
    number,
    optional,
    read_values,
    record,
    require,
    typed,
    write_values,
)
from steepest._io.fields import Fields
from steepest._solvers.shifted_basis import multiplied_out
from steepest._solvers.span import Span
from steepest._solvers.tolerances import MOST_EXPONENT_BITS


def _expression(saved: Any) -> Expression:
    """Only the functions that a formula may call."""
    if type(saved) in (str, float):
        return saved  # type: ignore[no-any-return]
    name, *arguments = typed(saved, list)
    if name == IS_LEVEL and len(arguments) == 2:
        return (IS_LEVEL, *(typed(each, str) for each in arguments))
    if name == POLY and len(arguments) > 2 and len(arguments) % 2 == 0:
        return (POLY, _expression(arguments[0]), *(typed(each, float) for each in arguments[1:]))
    if name in (*SPLINES, CUT) and len(arguments) > 5:
        inner, parameters = _expression(arguments[0]), [typed(x, float) for x in arguments[1:]]
        check_parameters(name, *parameters)
        require(sources([inner]), f"its {name}() reads no column")
        return (name, inner, *parameters)
    if typed(name, str) not in FUNCTIONS or len(arguments) != FUNCTIONS[name].nin:
        raise ValueError(f"a formula has no function {name!r:.40} of {len(arguments)} arguments")
    return (name, *map(_expression, arguments))


def _factor(saved: Any) -> FormulaFactor:
    name, column, variable, power = saved
    return FormulaFactor(typed(name, str), typed(column, str), index(variable), index(power))


def _compared(saved: Any) -> tuple[str, str]:
    column, text = typed(saved, list)
    return typed(column, str), typed(text, str)


_VARIABLE = record(
    Variable,
    Value("name", TEXT),
    Value("expression", Form(_expression)),
    Value("categorical", FLAG),
    Value("reference", optional(TEXT)),
    Value("labels", optional(TEXTS), older=None),
    Value("omitted", optional(TEXTS), older=None),
)
_FORMULA = record(
    Formula,
    Value("text", TEXT),
    Value("variables", list_of(_VARIABLE)),
    Value("products", list_of(list_of(Form(_factor)))),
)
_SPELLING = (
    Value("targets", optional(list_of(_VARIABLE))),
    Value("weights", optional(TEXT)),
    Value("formula", optional(_FORMULA)),
    Value("unmet", list_of(Form(_compared)), older=[]),
)
_read_spelling = record(Spelling, *_SPELLING).read
SPELLING = Form(
    lambda saved: AS_VALUES if saved is None else _read_spelling(saved),
    lambda spelling: None if spelling == AS_VALUES else write_values(_SPELLING, spelling),
)
_INPUT = record(
    Input,
    Value("name", TEXT),
    Value("position", COUNT),
    Value("levels", optional(TEXTS)),
    Value("reference", FLAG),
)
TERMS = optional(list_of(Form(lambda term: tuple([(index(j), number(e)) for j, e in term]))))

DESIGN = (
    Value("names", optional(TEXTS)),
    Value("width", COUNT),
    Value("inputs", optional(list_of(_INPUT))),
    Value("terms", TERMS),
    Value("missing", TEXT),
    Value("target_names", optional(TEXTS), older=None),
    Value("spelling", SPELLING, older=None),
)


def read_design(fields: Fields) -> Design:
    design = Design(**read_values(DESIGN, fields.header, fields.is_old)[""])
    if design.terms is not None:
        check_terms_within(design.terms, _columns(design))
        if design.inputs is None:
            check_width(design.width, len({j for term in design.terms for j, _ in term}))
    return design


def _columns(design: Design) -> int:
    return design.width if design.inputs is None else len(design.columns)


def target_count(shape: Sequence[int]) -> int:
    (count,) = shape or (1,)
    return count


def design_sizes(design: Design, k: int) -> dict[str, Any]:
    """The dimensions of p features, which are made of so many columns, and of k targets."""
    columns = _columns(design)
    p = columns if design.terms is None else len(design.terms)
    return {"columns": columns, "p": p, "k": k, "p+1": p + 1, "p+k": p + k}


def check_names(design: Design | Schema, targets: int) -> None:
    names, target_names = design.names, design.target_names
    if names is not None and len(names) != design.width:
        raise ValueError(f"it has {len(names)} names for {design.width} columns")
    if target_names is not None and len(target_names) != targets:
        raise ValueError(f"it has {len(target_names)} names for {targets} targets")
    spelt, formula = design.spelling.targets, design.spelling.formula
    if spelt is not None:
        require(_checked_names(spelt) == target_names, "its targets differ from their names")
    if formula is not None:
        alike = _checked_names(formula.variables) == (names or ())
        require(alike, "the variables of its formula differ from its columns")
        used = (factor.variable for product in formula.products for factor in product)
        check_below(len(formula.variables), used)


def _checked_names(variables: Sequence[Variable]) -> tuple[str, ...]:
    for variable in variables:
        if not sources([variable.expression]):
            raise ValueError(f"its variable {variable.name!r:.40} reads no column")
        if variable.labels is not None and len(variable.labels) != _intervals(variable.expression):
            raise ValueError(f"the labels of {variable.name!r:.40} match no intervals")
    return tuple([variable.name for variable in variables])


def _intervals(expression: Expression) -> int | None:
    """Their number, if it is a cut()."""
    match expression:
        case (name, _x, _right, _closed, _digits, *breaks) if name == CUT:
            return len(breaks) - 1
    return None


def check_terms_within(terms: Sequence[Term], columns: int) -> None:
    """The native code trusts these indexes."""
    if used := [j for term in terms for j, _ in term]:
        index(max(used), columns)


def check_width(width: int, described: int) -> None:
    """No array's shape vouches for the width, and all else is sized by it."""
    if width != described:
        raise ValueError(f"its width is {width:,}, but it describes {described:,} columns")


def are_distinct(items: Collection[object]) -> bool:
    return len(set(items)) == len(items)


def check_design(design: Design) -> None:
    require(design.missing in ("raise", "drop"), "missing is neither 'raise' nor 'drop'")
    inputs = design.inputs or ()
    check_below(design.width, [item.position for item in inputs])
    require(are_distinct([item.position for item in inputs]), "two inputs have one position")
    for item in inputs:
        valid = item.levels is None or (item.levels and are_distinct(item.levels))
        require(valid, f"the levels of {item.name!r:.40} are absent or repeated")
    _check_terms(design.terms or ())
    require(are_distinct(design.terms or ()), "it has a term twice")
    if design.formula:
        _check_terms(design.formula.terms)
        require(all(each[0].column for each in design.formula.products), "a feature has no name")
        try:
            design.term_groups  # noqa: B018, since it finds each feature's term
        except (LookupError, ValueError):
            raise ValueError("its features do not follow from its formula") from None


def _check_terms(terms: Sequence[Term]) -> None:
    for term in terms:
        require(term and are_distinct([j for j, _ in term]), "a term lacks or repeats a factor")
        require(all(power for _, power in term), "a term has the power 0")


def check_change_of_variable(span: Span, scale: Array, shift: Array) -> None:
    """There must be a way back to the user's units. Many fits have a row each."""
    changed = np.asarray(np.atleast_2d((scale != 1) | (shift != 0)).any(axis=0))
    bits = np.maximum(np.abs(np.log2(scale)), np.log2(1 + np.abs(shift)))
    most_bits = np.atleast_2d(bits).max(axis=0, initial=0)
    for j, power in {factor for term in span for factor in term if changed[factor[0]]}:
        in_range = 0 < power < 1024 and power * most_bits[j] <= MOST_EXPONENT_BITS
        require(in_range and power % 1 == 0, "its powers do not allow its scale and shift")
    shifted = np.asarray(np.atleast_2d(shift).any(axis=0))
    try:
        deque(multiplied_out(span, tuple(shifted.tolist())), maxlen=0)
    except AssertionError:
        raise ValueError("its terms do not allow its shift") from None
