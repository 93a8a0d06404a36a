"""Text and grids in GitHub's Markdown. No text is read as markup."""

import re
from collections.abc import Sequence
from html import escape

_MARKUP = re.compile(
    r"""
      [\\`*|~^$@#{}]
    | \]                             # it ends a link; some dialects open a formula with \[
    | (?<![^\W_])_ | _(?![^\W_])     # within a word, it is plain
    | :(?=//|[\w+-]+:)               # an address, or the name of an emoji
    | (?<=www)\.
    """,
    re.VERBOSE,
)
_LIST_MARK = re.compile(r"^(\d+(?=[.)])|(?=[-+]))")


def _escaped(text: str) -> str:
    return escape(_MARKUP.sub(r"\\\g<0>", text), quote=False)


def paragraph(text: str) -> str:
    return _LIST_MARK.sub(r"\1\\", _escaped(text.strip()))


def grid(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    header = header or [""] * len(rows[0])  # a table must have one
    cells = [list(map(_escaped, row)) for row in (header, *rows)]
    first, *others = (max(3, *map(len, column)) for column in zip(*cells, strict=True))
    cells.insert(1, [":".ljust(first, "-"), *(":".rjust(width, "-") for width in others)])
    padded = ([label.ljust(first), *map(str.rjust, rest, others)] for label, *rest in cells)
    return "\n".join(f"| {' | '.join(row)} |" for row in padded)
