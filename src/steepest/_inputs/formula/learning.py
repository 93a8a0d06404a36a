"""What a compiled formula takes from the first table that it meets, and then keeps."""

from typing import Any

from steepest._inputs.formula.compiled import Formula
from steepest._inputs.formula.variables import POLY, Evaluator, Variable, learn_recurrence
from steepest._inputs.table import Table


def unlearnt(variable: Variable) -> bool:
    """Whether this is an orthogonal polynomial that has yet to see the rows."""
    match variable.expression:
        case (name, _, _):
            return bool(name == POLY)
    return False


def with_recurrences(formula: Formula, table: Table) -> Formula:
    """Those of its orthogonal polynomials."""
    variables: list[Any] = list(formula.variables)
    recurrences: dict[Any, tuple[float, ...]] = {}
    waiting = [j for j, variable in enumerate(variables) if unlearnt(variable)]
    for j in sorted(waiting, key=lambda j: -variables[j].expression[2]):  # the highest degree first
        name, (_, inner, degree), *_ = variable = variables[j]
        if inner not in recurrences:
            x = Evaluator(table, among=False).numbers(variable._replace(expression=inner))
            recurrences[inner] = learn_recurrence(x, int(degree), name.rpartition("[")[0])
        recurrence = recurrences[inner][: 2 * int(degree) + 1]
        variables[j] = variable._replace(expression=(POLY, inner, *recurrence))
    return formula._replace(variables=tuple(variables))


def with_boolean_categories(formula: Formula, table: Table, intercept: bool) -> Formula:
    """A boolean in a product is a category: on:x has a slope for the False rows too.

    If each of its terms also occurs without it, as in on * x, then 0 and 1 are that category's
    dummy already, and it stays a number under its plain name.
    """
    terms = formula.terms
    multiplied = {j for term in terms if len(term) > 1 for j, _ in term}
    present = {*terms, ()} if intercept else set(terms)
    lacking_margin = {
        j
        for term in terms
        for at, (j, _) in enumerate(term)
        if j in multiplied and term[:at] + term[at + 1 :] not in present
    }
    if not lacking_margin:
        return formula
    evaluator, variables = Evaluator(table), list(formula.variables)
    evaluator.require(variables)
    for j in lacking_margin:
        if evaluator.is_boolean(variables[j]):
            variables[j] = variables[j]._replace(categorical=True)
    return formula._replace(variables=tuple(variables))
