"""Which columns of labels an argument such as `absorb`, `cluster`, `by` or `folds` gives."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from steepest._backend import Numbers
from steepest._inputs import arrays
from steepest._inputs.input_table import InputTable, find_by_name
from steepest._inputs.key import Key, crossed
from steepest._inputs.key_reading import as_series, read_key
from steepest._inputs.terms import label_of, listing
from steepest._inputs.values import is_frame, is_xarray, refuse_source

_CROSSING_ROLES = ("absorb", "cluster")  # which take a^b


def columns_called(name: str, names: Container[str]) -> list[str]:
    """The columns a and b for "a^b", if there are such and none has that whole name."""
    if "^" not in name or name in names:
        return [name]
    parts = [part if part in names else part.strip() for part in name.split("^")]
    return parts if all(part in names for part in parts) else [name]


def is_name(value: Any) -> bool:
    return isinstance(value, str | int | np.integer)


def names_in(given: Any, table: InputTable) -> list[str]:
    """The columns of X that an argument such as `absorb` names."""
    named = [label_of(item) for item in _items(given, table) if is_name(item)]
    return [part for name in named for part in _parts(name, table)]


def _parts(name: str, table: InputTable) -> list[str]:
    return columns_called(name, key_names(table)) if "^" in name else [name]


def copies_in(given: Any, table: InputTable) -> list[str]:
    """The columns of X that such an argument holds, as `df["shop"]` does."""
    X = table.source
    items = [item for item in _items(given, table) if not is_name(item)]
    items = items if isinstance(X, Mapping) else list(filter(_is_labelled, items))
    if not (items and _is_labelled(X) and table.names):
        return []
    own, found = dict(_columns(X)), []
    for item in items:
        for label, column in _columns(item) if _is_labelled(item) else [(None, item)]:
            # A column of an Arrow table or of a dict has no name, so it may be any of them.
            names = [label] if label else [] if hasattr(column, "name") else own
            found += [name for name in names if name and _is_same(own.get(name), column)]
    return found


def _is_labelled(value: Any) -> bool:
    return is_frame(value) or isinstance(value, Mapping)


def _is_same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and hasattr(a, "equals") and bool(a.equals(b)))


@dataclass(frozen=True)
class Recalled:
    """The keys that a model was fitted with: from the argument if it is given, or else by name."""

    names: tuple[str, ...]
    given: Any


def read_keys(
    table: InputTable, given: Any, argument: str, known: dict[str, Key] | None = None
) -> list[Key]:
    """`known` keeps the keys that were read from X by name, since one may serve two arguments."""
    known = {} if known is None else known
    if isinstance(given, Recalled):
        return _read_recalled(table, given, argument, known)
    columns, named = key_columns(table, given, argument), names_in(given, table)
    unread = (name for name in named if name in columns and name not in known)
    known |= {name: read_key(columns[name], name) for name in unread}
    return [known[name] if name in named else read_key(columns[name], name) for name in columns]


def _read_recalled(
    table: InputTable, recalled: Recalled, argument: str, known: dict[str, Key]
) -> list[Key]:
    names, given = recalled.names, recalled.given
    try:
        keys = read_keys(table, list(names) if given is None else given, argument, known)
    except ValueError as error:
        if given is not None:
            raise
        raise ValueError(
            f"the model absorbed {listing(names)}, so it needs each row's levels: in columns "
            f"of those names, or as {argument}=. But {error}"
        ) from None
    if len(keys) != len(names):
        raise ValueError(f"the model absorbed {len(names)} categories, not {len(keys)}")
    by_name = {key.name: key for key in keys}
    return [by_name[name] for name in names] if by_name.keys() == set(names) else keys


def key_columns(table: InputTable, given: Any, argument: str) -> dict[str, Any]:
    """From a column's name, a label for each row, a table of such labels, or a list of those."""
    items = _items(given, table)
    found: list[tuple[str, Any]] = []
    for item in items:
        if is_name(item):
            found.append(_named_key(table, label_of(item), argument))
            continue
        arrays.check_aligned(table.source, **{argument: item})
        for label, column in _columns(item):
            found.append((label or f"{argument}{len(found)}", column))
    for _, column in found:
        rows = len(column.codes if isinstance(column, Key) else column)
        if table.width and rows != table.rows:
            raise ValueError(f"X has {table.rows} rows, but {argument} has {rows}")
    if not found or len(dict(found)) < len(found):
        raise ValueError(f"{argument} must give one or more columns, each once")
    return dict(found)


def missing_rows(keys: Sequence[Key], missing: str, argument: str) -> Numbers | None:
    """A mask of the rows that lack a key, which is an error unless they are to be dropped."""
    lacking = [key for key in keys if key.codes.min(initial=0) < 0]
    if lacking and missing != "drop":
        raise ValueError(
            f"{argument} has a missing value in row {lacking[0].codes.argmin()}, column "
            f"{lacking[0].name!r}"
        )
    return np.any([key.codes < 0 for key in lacking], axis=0) if lacking else None


def key_names(table: InputTable) -> tuple[str, ...]:
    """The names that can give a key: those of X's columns, and of the levels of a pandas index."""
    return (*(table.names or ()), *_index_levels(table.source))


def _index_levels(X: Any) -> dict[str, int]:
    names = X.index.names if hasattr(X, "iloc") else ()
    return {label_of(name): j for j, name in enumerate(names) if name is not None}


def _named_key(table: InputTable, name: str, argument: str) -> tuple[str, Any]:
    """With its name, which has no spaces round a ^."""
    parts = _parts(name, table)
    if len(parts) == 1 or argument not in _CROSSING_ROLES:
        return name, _column_of(table, name, argument)
    if len(set(parts)) < len(parts):
        raise ValueError(f"{argument} has {name!r}, which joins a column with itself")
    keys = [read_key(_column_of(table, part, argument), part) for part in parts]
    return "^".join(parts), crossed(keys)


def _column_of(table: InputTable, name: str, argument: str) -> Any:
    """A column of a table as its own library holds it, or else a level of its index."""
    X = table.source
    if name not in (table.names or ()) and name in (levels := _index_levels(X)):
        return X.index.get_level_values(levels[name])
    if not table.names:
        raise ValueError(f"{argument} names the column {name!r}, but X has no column names")
    if name not in table.names:
        raise ValueError(
            f"{argument} names the column {name!r}, but X has {listing(key_names(table))}"
        )
    (j,) = find_by_name("X", [name], table.names)
    if table.unread is not None:
        return table.unread[j]
    return X.iloc[:, j] if hasattr(X, "iloc") else table.select([j]).columns()[0]


def _items(given: Any, table: InputTable) -> list[Any]:
    """A list is of keys if it holds columns or a few of X's names, and else of the rows' labels."""
    if not isinstance(given, list | tuple):
        return [] if given is None else [given]
    if all(is_name(item) for item in given):
        named = any(_parts(label_of(item), table)[0] in key_names(table) for item in given[:1])
        return list(given) if named or len(given) != table.rows else [given]
    has_columns = any(hasattr(item, "__len__") and not is_name(item) for item in given)
    return list(given) if has_columns else [given]


def _columns(given: Any) -> list[tuple[str | None, Any]]:
    refuse_source(given, "a key")
    if isinstance(given, Mapping):
        return [(label_of(name), column) for name, column in given.items()]
    if not is_frame(given):
        given = given.to_numpy() if is_xarray(given) else as_series(given)
    if is_frame(given):
        from steepest._inputs import frames

        names, _, columns = frames.split(given, "a key")
        return list(zip(names or [None] * len(columns), columns, strict=True))
    array = given if isinstance(given, np.ndarray) else np.array(given, object)
    if array.ndim not in (1, 2):
        raise ValueError(f"a key is a column's name or a label for each row, not {given!r:.40}")
    return [(None, column) for column in (array.T if array.ndim == 2 else [array])]
