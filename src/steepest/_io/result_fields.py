"""The fields of the results that are pickled but have no file: a selection, a table, a report."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from steepest._io import pickles
from steepest._io.declarations import (
    COUNT,
    SIZE,
    TEXT,
    TEXTS,
    Floats,
    Form,
    Parts,
    Value,
    optional,
    read_arrays,
    read_values,
    write_arrays,
    write_values,
)
from steepest._io.fields import Fields


class Pickled(NamedTuple):
    kind: str
    values: Sequence[Value]
    arrays: Sequence[Floats] = ()

    def pack(self, whole: object) -> dict[str, Any]:
        header = {"kind": self.kind} | write_values(self.values, whole)
        return pickles.pack(Fields(header, write_arrays(self.arrays, whole)))

    def unpack(self, state: object) -> Parts:
        fields = pickles.unpack(state)
        parts = read_values(self.values, fields.header, is_old=True)  # fill in whatever it lacks
        return read_arrays(self.arrays, fields, {}, parts)


SELECTION = Pickled(
    "selection",
    [Value("best", COUNT), Value("choose", TEXT, older="best")],
    [
        Floats("errors", "any"),
        Floats("path", "any"),
        Floats("deviations", "any"),
        Floats("degree", "any", "grid.degree", "counts"),
        Floats("ridge", "any", "grid.ridge"),
        Floats("lasso", "any", "grid.lasso"),
    ],
)
COEFFICIENT_TABLE = Pickled(
    "table",
    [
        Value("level", SIZE, "_level"),
        Value("robust", optional(TEXT), "_kind"),
        Value("notes", TEXTS, "_notes"),
    ],
)
# Each part is a paragraph, or a header and rows of cells.
REPORT = Pickled("report", [Value("parts", Form(list))])
