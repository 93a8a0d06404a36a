"""The columns of a table that a call needs, so that an engine reads no others."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from steepest._inputs.formula import column_names
from steepest._inputs.formula.parsing import parse
from steepest._inputs.input_table import find_by_name
from steepest._inputs.terms import parse_terms


class InUse(NamedTuple):
    read: Sequence[str]
    blank: Sequence[str] = ()  # columns that must be there, though their values do not matter


def columns_in_use(
    names: Sequence[str],
    formula: str | None,
    terms: Sequence[Any] | None = None,
    y: Any = None,
    weights: Any = None,
    **keys: Any,
) -> InUse:
    """Those of a fit, in the table's order. Arguments that name no columns are passed over."""
    used = [name for given in (y, weights, *keys.values()) for name in column_names(given) or ()]
    if formula is not None:
        parsed = parse(formula, names)
        used += parsed.sources
        present = set(parsed.named)  # with those that it removes
    elif terms is not None:
        asked = {str(key) for term in terms for key in term}
        hidden = {*(column_names(y) or ()), *(set(column_names(weights) or ()) - asked)}
        features = [name for name in names if name not in hidden]
        if not hidden & asked:  # which the reader refuses
            used += [features[j] for term in parse_terms(terms, features) for j, _ in term]
        present = set(names)  # a term may count the columns, and the model records them
    else:
        used += names
        present = set()
    read = [names[j] for j in sorted(set(find_by_name("the table", used, names)))]
    present.difference_update(read)
    return InUse(read, [name for name in names if name in present])
