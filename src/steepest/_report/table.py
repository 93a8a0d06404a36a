"""Tables and paragraphs laid out for reading, as text, HTML, Markdown and LaTeX."""

from __future__ import annotations  # so that `help` does not write `ArrayLike` out

import math
import textwrap
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from steepest._io.result_fields import REPORT
from steepest._report import latex, markdown

UNDEFINED = "n/a"
_MOST_ROWS = 60  # that print in full
_END_ROWS = 5  # that print at each end of a longer table

Style: TypeAlias = Literal["figure", "ratio", "share", "probability", "hundredths"]
T_STYLES: dict[str, Style] = {"t": "ratio", "p": "probability"}


class CellGrid(NamedTuple):
    """Rows of cells. The first cell of a row is its label; the header may be empty."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    @classmethod
    def from_json(cls, header: list[str], rows: list[list[str]]) -> Self:
        return cls(header or (), [tuple(row) for row in rows])

    def printable(self) -> CellGrid:
        header, *rows = (list(map(_printable, row)) for row in (self.header, *self.rows))
        return CellGrid(header, rows)

    def text(self) -> str:
        header, body = self.printable()
        rows = [header, *body] if header else body
        widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
        lines = []
        for label, *cells in rows:
            pairs = zip(cells, widths[1:], strict=True)
            padded = (" " * (width + 2 - _width(cell)) + cell for cell, width in pairs)
            lines.append((label + " " * (widths[0] - _width(label)) + "".join(padded)).rstrip())
        return "\n".join(lines)

    def html(self) -> str:
        def line(row: Sequence[str], tag: str) -> str:
            label, *cells = map(_html, row)
            others = "".join(f'<{tag} style="text-align:right;{_CELL}">{c}</{tag}>' for c in cells)
            return f'<tr><th style="text-align:left;{_CELL}">{label}</th>{others}</tr>'

        head = f"<thead>{line(self.header, 'th')}</thead>" if self.header else ""
        body = "\n".join(line(row, "td") for row in self.rows)
        return f'<table style="margin:0.6em 0">{head}<tbody>\n{body}\n</tbody></table>'


_CELL = "padding:0.15em 0.6em"


@dataclass(frozen=True, repr=False)
class Report:
    """Paragraphs and grids, one below another."""

    __module__ = "steepest"  # the address in a pickle

    parts: Sequence[str | CellGrid]

    def __getstate__(self) -> object:
        return REPORT.pack(self)

    def __setstate__(self, state: object) -> None:
        saved = REPORT.unpack(state)[""]["parts"]
        vars(self)["parts"] = [p if isinstance(p, str) else CellGrid.from_json(*p) for p in saved]

    def __repr__(self) -> str:
        return "\n\n".join(
            part.text() if isinstance(part, CellGrid) else textwrap.fill(_printable(part), 88)
            for part in self.parts
        )

    def _repr_html_(self) -> str:
        body = (p.html() if isinstance(p, CellGrid) else f"<p>{_html(p)}</p>" for p in self.parts)
        # The classes keep a notebook from typesetting what stands between two dollar signs.
        return '<div class="tex2jax_ignore mathjax_ignore">\n' + "\n".join(body) + "\n</div>"

    def to_markdown(self) -> str:
        """Write what this shows in Markdown, as `Table.to_markdown` does."""
        return "\n\n".join(self._written(markdown.paragraph, markdown.grid))

    def to_latex(self) -> str:
        """Write what this shows in LaTeX, as `Table.to_latex` does."""
        return "\n\n\\medskip\n".join(self._written(latex.paragraph, latex.grid))

    def _written(self, paragraph: Callable[[str], str], grid: Callable[..., str]) -> list[str]:
        return [
            grid(*part.printable()) if isinstance(part, CellGrid) else paragraph(_printable(part))
            for part in self.parts
        ]


class Table(dict[str, NDArray[Any]]):
    """Columns by name, which print as a table. Any data frame can be made from them.

    A notebook shows HTML. Of more than 60 rows, only the first and the last five are shown.

    Parameters
    ----------
    columns : dict of array_like of shape (m,)
    notes : sequence of str, optional
        Paragraphs to show below the rows, kept as the attribute `notes`.
    styles : dict, optional
        How to show a column of floats, by its name: "figure" (five digits, the default), "ratio",
        "share", "probability" or "hundredths".
    in_full : bool, default False
        Whether to show all the rows, however many there are.

    Examples
    --------
    >>> import steepest
    >>> table = steepest.Table({"town": ["Ash", "Elm"], "price": [1.5, float("nan")]})
    >>> table
    town   price
    Ash   1.5000
    Elm      n/a
    >>> table["price"]
    array([1.5, nan])
    """

    __module__ = "steepest"  # the address in a pickle

    in_full = False  # for a pickle that lacks it

    def __init__(
        self,
        columns: Mapping[str, ArrayLike],
        notes: Iterable[str] = (),
        styles: Mapping[str, Style] | None = None,
        *,
        in_full: bool = False,
    ) -> None:
        super().__init__((name, np.asarray(values)) for name, values in columns.items())
        shapes = {name: values.shape for name, values in self.items()}
        if len(set(shapes.values())) > 1 or any(len(shape) != 1 for shape in shapes.values()):
            raise ValueError(f"columns must be 1-D and of one length, but have shapes {shapes}")
        self.notes = (notes,) if isinstance(notes, str) else tuple(notes)
        self.styles = dict(styles or {})
        self.in_full = in_full
        if unknown := set(self.styles.values()) - _STYLES.keys():
            raise ValueError(f"a style is one of {list(_STYLES)}, not {unknown.pop()!r}")

    def _cells(self, name: str, rows: Sequence[int]) -> list[str]:
        values = np.asarray(self[name])[list(rows)]
        if values.dtype.kind != "f":
            return list(map(str, values))
        form = _STYLES[self.styles.get(name, "figure")]
        return [show_cell(value, form) for value in values.tolist()]

    def _report(self, in_full: bool = False) -> Report:
        if not self:
            return Report(self.notes)
        first = np.asarray(next(iter(self.values())))
        m = len(first)
        in_full = in_full or self.in_full or m <= _MOST_ROWS
        shown = range(m) if in_full else [*range(_END_ROWS), *range(m - _END_ROWS, m)]
        header, columns = list(map(str, self)), [self._cells(name, shown) for name in self]
        if first.dtype.kind == "f":  # it labels nothing, so the rows are numbered
            header, columns = ["", *header], [list(map(str, shown)), *columns]
        rows = list(zip(*columns, strict=True))
        if in_full:
            return Report([CellGrid(header, rows), *self.notes])
        rows.insert(_END_ROWS, ("...",) * len(header))
        return Report([CellGrid(header, rows), counted(m, "row"), *self.notes])

    def __repr__(self) -> str:
        return repr(self._report())

    def _repr_html_(self) -> str:
        return self._report()._repr_html_()

    def to_markdown(self) -> str:
        """Write all the rows as a table in GitHub's Markdown, with the notes below it.

        Returns
        -------
        str
            The numbers are rounded as in print. Any markup in a name is escaped.

        Examples
        --------
        >>> import steepest
        >>> print(steepest.Table({"town": ["Ash", "Elm"], "price": [1.5, -2]}).to_markdown())
        | town |   price |
        | :--- | ------: |
        | Ash  |  1.5000 |
        | Elm  | -2.0000 |
        """
        return self._report(in_full=True).to_markdown()

    def to_latex(self) -> str:
        r"""Write all the rows as a LaTeX ``tabular``, with the notes below it.

        Returns
        -------
        str
            The numbers are rounded as in print. Any markup in a name is escaped. It needs no
            package, unless a name is in a script that the document cannot yet set.

        Examples
        --------
        >>> import steepest
        >>> print(steepest.Table({"town": ["Ash & Elm"], "price": [-1.5]}).to_latex())
        \begin{tabular}{lr}
        \hline
        town & price \\
        \hline
        Ash \& Elm & $-$1.5000 \\
        \hline
        \end{tabular}
        """
        return self._report(in_full=True).to_latex()


def show_cell(value: float, form: Callable[[float], str]) -> str:
    return UNDEFINED if math.isnan(value) else form(value)


def show_figure(value: float) -> str:
    """Five significant digits, without an exponent for everyday sizes."""
    return f"{value:.0f}" if 9999.95 <= abs(value) < 1e9 else f"{value:#.5g}"


def show_ratio(value: float) -> str:
    return f"{value:.2f}" if abs(value) < 1e6 else f"{value:.2e}"


def show_share(value: float) -> str:
    return f"{value:.4f}" if not 0.9999 < value < 1 else f"{value:.10g}"


def show_probability(value: float) -> str:
    return f"{value:.4f}" if value >= 1e-3 else f"{value:.1e}" if value >= 1e-300 else "<1e-300"


_STYLES: dict[Style, Callable[[float], str]] = {
    "figure": show_figure,
    "ratio": show_ratio,
    "share": show_share,
    "probability": show_probability,
    "hundredths": "{:.2f}".format,
}


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _printable(text: str) -> str:
    """Line breaks and terminal controls in a name are spelled out."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _width(text: str) -> int:
    """In a terminal's cells."""
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF")
        for c in text
    )


def _html(text: str) -> str:
    # A dollar sign alone in its element pairs with no other, even where the classes are ignored.
    return escape(_printable(text)).replace("$", "<span>$</span>")
