"""Products of powers of the columns: listing, parsing and naming them."""

import math
import numbers
import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from steepest._backend import Numbers, Term, View
from steepest._inputs.arrays import as_number
from steepest._inputs.values import Names

MOST_TERMS = 100_000


def default_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{j}" for j in range(count))


def plain_terms(count: int) -> list[Term]:
    """Each column as its own first power."""
    return [((j, 1),) for j in range(count)]


def check_count(count: int, asked_by: str) -> None:
    if count > MOST_TERMS:
        size = f"{count:,}" if count < 10**30 else "more than 1e30"
        raise ValueError(f"{asked_by} gives {size} terms, and the limit is {MOST_TERMS:,}")


def all_terms(widths: Sequence[int], binary: Sequence[bool], degree: int) -> tuple[Term, ...]:
    """Every product up to `degree`, in scikit-learn's order.

    Input i has widths[i] columns. If it is binary, a term takes at most one of them, once: a
    dummy's square is itself, and two dummies of one category are never both 1.
    """
    free, asked_by = binary.count(False), f"degree {degree} in {sum(widths):,} features"
    if min(degree, len(widths) - widths.count(0)) >= 100:
        check_count(2**100, asked_by)  # a lower bound, where the count itself would take long
    ways = [1]  # to choose k binary columns
    for width in (w for w, is_binary in zip(widths, binary, strict=True) if is_binary and w):
        ways = [a + width * b for a, b in zip([*ways, 0], [0, *ways], strict=True)][: degree + 1]
    count = sum(w * math.comb(free + degree - k, free) for k, w in enumerate(ways)) - 1
    check_count(count, asked_by)

    following: list[int] = []  # the first column that may come after each
    for width, is_binary in zip(widths, binary, strict=True):
        following += [len(following) + is_binary * width] * width
    terms: list[Term] = []
    latest: list[Term] = [()]
    while len(terms) < count:
        latest = [
            (*term[:-1], (j, term[-1][1] + 1)) if term and term[-1][0] == j else (*term, (j, 1))
            for term in latest
            for j in range(following[term[-1][0]] if term else 0, len(following))
        ]
        terms += latest
    return tuple(terms)


def choose_terms(
    names: Names, width: int, degree: int, terms: Any
) -> tuple[list[Term] | None, Sequence[int]]:
    """The positions of the columns in use, and `terms`, if given, over just those."""
    if terms is None:
        return None, range(width)
    if degree != 1:
        raise ValueError("give degree or terms, not both")
    parsed = parse_terms(terms, names or default_names(width))
    positions = sorted({j for term in parsed for j, _ in term})
    index = {position: j for j, position in enumerate(positions)}
    return [tuple((index[j], power) for j, power in term) for term in parsed], positions


def label_of(key: Any) -> str:
    if isinstance(key, tuple):  # from a MultiIndex, which hands out numpy's scalars
        key = tuple(part.item() if isinstance(part, np.generic) else part for part in key)
    return str(key)


def parse_terms(terms: Any, names: Sequence[str]) -> list[Term]:
    """Terms keyed by label or, if no label is an integer, by index, as terms over `names`."""
    if isinstance(terms, str | Mapping) or not hasattr(terms, "__len__"):
        raise TypeError("terms must be a list, such as ['age', {'width': 1, 'depth': 1}]")
    check_count(len(terms), "terms")
    index = {name: j for j, name in enumerate(names)}
    by_index = not any(re.fullmatch(r"-?\d+", name) for name in names)

    def column(key: Any) -> int:
        if label_of(key) in index:
            return index[label_of(key)]
        if by_index and isinstance(key, numbers.Integral) and -len(names) <= int(key) < len(names):
            return int(key) % len(names)
        raise ValueError(f"terms names the column {key!r}, but X has {listing(names)}")

    parsed: dict[Term, None] = {}
    for item in terms:
        if not isinstance(item, Mapping | Hashable):
            raise TypeError(f"a term is a column or a dict of powers by column, not {item!r:.60}")
        powers: dict[int, float] = {}
        for key, power in (item if isinstance(item, Mapping) else {item: 1}).items():
            j = column(key)
            powers[j] = powers.get(j, 0) + as_number(power, f"the power of {key!r} in terms")
        term = tuple((j, int(e) if e % 1 == 0 else e) for j, e in sorted(powers.items()) if e)
        if not term:
            raise ValueError(f"the term {item!r} is a constant, which the intercept covers")
        if term in parsed:
            raise ValueError(f"terms has {term_name(term, names)!r} twice")
        parsed[term] = None
    return list(parsed)


def term_name(term: Term, names: Sequence[str]) -> str:
    def factor(name: str, power: float) -> str:
        return name if power == 1 else f"sqrt({name})" if power == 0.5 else f"{name}^{power:g}"

    return "*".join(factor(names[j], power) for j, power in term)


def listing(names: Sequence[str], most: int = 12) -> str:
    shown = ", ".join(map(repr, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def check_domain(
    X: View, terms: Sequence[Term], names: Sequence[str], among: Numbers | bool = True
) -> None:
    """Name the first value that a power is undefined for. A full scan, for the error path."""
    for j, power in sorted({factor for term in terms for factor in term}):
        if power % 1 or power < 0:
            x = X.take_columns(j, j + 1).block()[:, 0]
            bad = among & (((x < 0) & bool(power % 1)) | ((x == 0) & (power < 0)))
            if bad.any():
                row = int(np.argmax(bad))
                raise ValueError(
                    f"{term_name(((j, power),), names)} is undefined: column {names[j]!r} of X "
                    f"{'is negative' if x[row] else 'is zero'} in row {row} ({x[row]:g})"
                ) from None
