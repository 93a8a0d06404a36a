"""How a saved field is declared, once, and how a table of such lines is written, read and checked.

    Value("lasso", SIZE, "penalty.lasso", older=0.0)
    Floats("mean", "p+k", "solution.mean", "finite")

A line gives the field's name in the file, its form or shape, and its place in the object. In a
place, "?." follows a part that may be None. A field that the object does not hold as such has a
function for a place, which derives it.

Reading gives `Parts`: each value under the last two names of its place, so that
`Penalty(**parts["penalty"])` builds that part again. The object's own attributes are under "", and
derived fields under "derived".
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter, itemgetter
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np

from steepest._backend import Numbers
from steepest._io.fields import Fields, Header

T = TypeVar("T")
Place: TypeAlias = str | Callable[[Any], Any]
Parts: TypeAlias = defaultdict[str, dict[str, Any]]
Sizes: TypeAlias = dict[str, Any]  # of each dimension, an int or None

_REQUIRED: Any = object()


def require(holds: object, complaint: str) -> None:
    if not holds:
        raise ValueError(complaint)


def typed(value: Any, kind: type[T]) -> T:
    if type(value) is not kind:
        raise TypeError(f"{value!r:.40} stands where a {kind.__name__} should")
    return value


def index(value: Any, stop: int = 1 << 63) -> int:
    if type(value) is int and 0 <= value < stop:
        return value
    raise ValueError(f"{typed(value, int)} is out of range")


def check_below(stop: int, indexes: Iterable[int]) -> None:
    for each in indexes:
        index(each, stop)


class Form(NamedTuple):
    """A type of JSON value. `read` refuses any other. Without a `write`, JSON takes it as it is."""

    read: Callable[[Any], Any]
    write: Callable[[Any], Any] | None = None
    plain: tuple[type, ...] = ()  # values of these types need neither, which saves the calls


def _exactly(kind: type, write: Callable[[Any], Any] | None = None) -> Form:
    return Form(lambda value: typed(value, kind), write, (kind,))


def number(value: Any) -> float:
    return value if type(value) is int else typed(value, float)


def _size(value: Any) -> float:
    if type(value) not in (float, int) or not 0 <= value < math.inf:
        raise ValueError(f"{value!r:.40} is out of range")
    return float(value)


def optional(form: Form) -> Form:
    """For a `Value` that may be None."""
    return form._replace(plain=(*form.plain, type(None)))


def list_of(form: Form) -> Form:
    """It is read as a tuple."""
    read, write, plain = form

    def read_each(values: Any) -> tuple[Any, ...]:
        return tuple([x if type(x) in plain else read(x) for x in typed(values, list)])

    return Form(read_each, write and (lambda values: list(map(write, values))))


FLAG = _exactly(bool, bool)
COUNT = Form(index, int)
SIZE = Form(_size, float)
TEXT = _exactly(str)
TEXTS = list_of(TEXT)
INDEXES = list_of(Form(index))


class _Field:
    def __init__(self, name: str, place: Place) -> None:
        self.name = name
        self.get: Callable[[Any], Any]
        if callable(place):
            self.get, self.part, self.attribute = place, "derived", name
        else:
            self.get = _getter(place)
            *_, self.part, self.attribute = f".{place}".replace("?", "").split(".")


def _getter(place: str) -> Callable[[Any], Any]:
    if "?." not in place:
        return attrgetter(place)
    outer, inner = map(attrgetter, place.split("?."))
    return lambda whole: None if (part := outer(whole)) is None else inner(part)


class Value(_Field):
    """A field of the header. Its place is by default the attribute of its name.

    `older` is what it is taken to be if a file of an older version lacks it.
    """

    def __init__(self, name: str, form: Form, place: Place = "", older: Any = _REQUIRED) -> None:
        super().__init__(name, place or name)
        self.read, self.write, self.plain = form
        self.older = older


def write_values(table: Sequence[Value], whole: object) -> Header:
    header = {}
    for field in table:
        value = field.get(whole)
        if field.write is not None and type(value) not in field.plain:
            value = field.write(value)
        header[field.name] = value
    return header


def read_values(table: Sequence[Value], header: Header, is_old: bool = False) -> Parts:
    if is_old:
        header = {each.name: each.older for each in table if each.older is not _REQUIRED} | header
    parts: Parts = defaultdict(dict)
    for field in table:
        value = header[field.name]
        if type(value) not in field.plain:
            value = field.read(value)
        parts[field.part][field.attribute] = value
    return parts


def nested(*table: Value) -> Form:
    """A JSON object, read as its `Parts`."""
    return Form(lambda saved: read_values(table, saved), lambda whole: write_values(table, whole))


def record(build: Callable[..., object], *table: Value) -> Form:
    """A JSON object whose fields are the arguments of `build`, in their order.

    It may lack a field that has an `older` value.
    """
    older = {each.name: each.older for each in table if each.older is not _REQUIRED}

    def read(saved: Header) -> object:
        saved = older | saved if older else saved
        return build(*[x if type(x := saved[f.name]) in f.plain else f.read(x) for f in table])

    return Form(read, lambda whole: write_values(table, whole))


class Floats(_Field):
    """An array, which a file holds as float64. Without dimensions, it is read as a number.

    The shape names its dimensions, as in "k, p+1", or is "any". The array is absent, and read as
    None, if one of them has the size None. `lacking` is for an array that a file may leave out
    besides: None, or a number to fill it with.

    "flags" are read as booleans, and "counts" as integers up to the size `most`. `check_arrays`
    holds a file to "finite" and "positive".
    """

    def __init__(
        self,
        name: str,
        shape: str,
        place: Place = "",
        holds: Literal["numbers", "finite", "positive", "flags", "counts"] = "numbers",
        *,
        most: str | None = None,
        lacking: float | None = _REQUIRED,
    ) -> None:
        super().__init__(name, place or name)
        self.shape = _shape_from_sizes(shape)
        self.holds, self.most, self.lacking = holds, most, lacking

    def read(self, fields: Fields, sizes: Sizes, suffix: str = "") -> Any:
        name = self.name + suffix
        shape = self.shape(sizes) if self.shape else fields.arrays[name].shape
        if None in shape:
            return None
        if self.lacking is not _REQUIRED and name not in fields.arrays:
            return None if self.lacking is None else np.full(shape, self.lacking)
        if not shape and self.shape:
            return fields.number(name)
        values = fields.array(name, shape)
        if self.holds == "flags":
            return values != 0
        if self.holds == "counts":
            return _as_counts(name, values, sizes[self.most] if self.most else 1 << 53)
        return values


def _shape_from_sizes(shape: str) -> Callable[[Sizes], tuple[Any, ...]] | None:
    if shape == "any":
        return None
    if ", " in shape:
        return itemgetter(*shape.split(", "))
    return (lambda sizes: (sizes[shape],)) if shape else (lambda sizes: ())


def _as_counts(name: str, values: Numbers, most: Any) -> Numbers:
    if not ((values >= 0) & (values <= most) & (np.floor(values) == values)).all():
        raise ValueError(f"{name} must hold whole numbers from 0 to {most}")
    return values.astype(np.int64)


def write_arrays(table: Sequence[Floats], whole: object) -> dict[str, Any]:
    return {field.name: field.get(whole) for field in table}


def read_arrays(table: Sequence[Floats], fields: Fields, sizes: Sizes, parts: Parts) -> Parts:
    """They are added to the `parts`."""
    for field in table:
        parts[field.part][field.attribute] = field.read(fields, sizes)
    return parts


def check_arrays(table: Sequence[Floats], fields: Fields, fitted: Numbers | None = None) -> None:
    """Of many fits, only those that were `fitted` have numbers."""
    for field in table:
        if field.holds in ("finite", "positive") and field.name in fields.arrays:
            values = fields.arrays[field.name]
            values = values[fitted] if fitted is not None and values.ndim else values
            require(np.isfinite(values).all(), f"{field.name} is not finite")
            require(field.holds == "finite" or (values > 0).all(), f"{field.name} is not positive")
