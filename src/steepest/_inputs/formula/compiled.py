"""A formula once it is compiled, and what a model remembers of how its data were spelled."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from steepest._backend import Term
from steepest._inputs.formula.conditions import compared_texts, place_of
from steepest._inputs.formula.variables import Evaluator, Variable, sources
from steepest._inputs.input_table import InputTable
from steepest._inputs.terms import listing, plain_terms


class FormulaFactor(NamedTuple):
    """A power of a variable."""

    name: str  # as the term has it: "poly(x, 2)"
    column: str  # as the feature has it: "poly(x, 2)[1]". Empty for the second variable of i()
    variable: int
    power: int = 1


class Formula(NamedTuple):
    """The right side. A term is one product, or several if a factor has several columns."""

    text: str
    variables: tuple[Variable, ...]
    products: tuple[tuple[FormulaFactor, ...], ...]

    @property
    def sources(self) -> list[str]:
        return sources(variable.expression for variable in self.variables)

    @property
    def terms(self) -> list[Term]:
        """The products, over the variables."""
        return list(map(as_term, self.products))

    @property
    def is_plain(self) -> bool:
        """Whether the terms are just the variables."""
        if any(variable.omitted for variable in self.variables):
            return False
        return self.terms == plain_terms(len(self.variables))


def as_term(product: Sequence[FormulaFactor]) -> Term:
    powers: dict[int, int] = {}
    for factor in product:
        powers[factor.variable] = powers.get(factor.variable, 0) + factor.power
    return tuple(sorted(powers.items()))


class Spelling(NamedTuple):
    """Where a table holds the data. All is None for data that came as X, y and weights."""

    targets: tuple[Variable, ...] | None = None
    weights: str | None = None
    formula: Formula | None = None
    unmet: tuple[tuple[str, str], ...] = ()  # (column, text): compared, but no level of it so far

    def merge(self, other: "Spelling") -> "Spelling":
        """What holds for both sets of rows."""
        same_targets = set(self.targets or ()) == set(other.targets or ())
        weights = self.weights if self.weights == other.weights else None
        unmet = tuple(each for each in self.unmet if each in other.unmet)
        return Spelling(self.targets if same_targets else None, weights, self.formula, unmet)

    def targets_called(self, names: Sequence[str] | None) -> Sequence[Variable]:
        """The model's own targets, or the columns that stand for them."""
        if names is None:
            if self.targets is None:
                raise ValueError(
                    "y is needed, as values or as a column's name: the model was fitted on the "
                    "values of y, so it cannot tell which column holds them"
                )
            return self.targets
        ours = self.targets or ()
        read = sources(target.expression for target in ours)
        if set(names) in ({target.name for target in ours}, set(read)):
            return ours
        if any(not isinstance(target.expression, str) for target in ours):
            raise ValueError(
                f"y names {listing(names)}, but the model fits {listing([t.name for t in ours])}; "
                "leave y out, or pass values on that scale"
            )
        return plain_variables(names)


AS_VALUES = Spelling()


def check_same_reading(first: Spelling, second: Spelling) -> None:
    """One text has two readings if a column's type differs, or an older version compiled it."""
    assert first.formula is not None and second.formula is not None
    ours, theirs = ({*(each.targets or ())} for each in (first, second))
    theirs_by_name = {variable.name: variable for variable in second.formula.variables}
    changed = (v for v in first.formula.variables if theirs_by_name.get(v.name, v) != v)
    if differing := sorted({variable.name for variable in (*(ours ^ theirs), *changed)}):
        raise ValueError(
            f"the two sets of rows read {listing(differing)} in the formula differently. Give "
            "each column one type in every chunk, and accumulate again what an older version saved"
        )


def plain_variables(names: Sequence[str]) -> tuple[Variable, ...]:
    return tuple(Variable(name, name) for name in names)


def column_names(y: Any) -> list[str] | None:
    """The names, if y is a name or a list of them."""
    if isinstance(y, str):
        return [str(y)]
    if isinstance(y, list | tuple) and y and all(isinstance(item, str) for item in y):
        return list(map(str, y))
    return None


def read_weights(table: InputTable, weights: Any) -> Any:
    """The values, if `weights` is a column's name."""
    if not isinstance(weights, str):
        return weights
    return Evaluator(table).targets(plain_variables([weights]))


def with_unmet_texts(spelling: Spelling, table: InputTable) -> Spelling:
    """Those that the formula compares a column with, and that this table does not have there."""
    assert spelling.formula is not None
    variables = (*(spelling.targets or ()), *spelling.formula.variables)
    compared = dict.fromkeys(each for v in variables for each in compared_texts(v.expression))
    if not compared:
        return spelling
    key = Evaluator(table).key
    unmet = ((column, text) for column, text in compared if place_of(text, key(column)) < 0)
    return spelling._replace(unmet=tuple(unmet))


def with_boolean_categories(formula: Formula, table: InputTable, intercept: bool) -> Formula:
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
