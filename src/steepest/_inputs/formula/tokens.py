"""The words and symbols of a formula."""

import re
from typing import NamedTuple

_LETTER = r"(?:[\w.]|[^\x00-\x7f\s])"  # many scripts write words with marks that \w lacks
_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_KINDS = {
    "space": r"\s+",
    "number": rf"(?>(?:{_DIGITS}\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)(?!{_LETTER})",
    "name": rf"{_LETTER}+",
    "quoted": r"`[^`]*`",
    "text": r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""",
    "symbol": r"%in%|\*\*|//|[<>=!]=|.",
}
_TOKEN = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _KINDS.items()))


class Token(NamedTuple):
    kind: str  # a key of _KINDS, or "end"
    text: str
    position: int


def tokenize(text: str) -> list[Token]:
    """Any character that belongs to nothing else is a symbol, so none is passed over."""
    found = (Token(str(m.lastgroup), m[0], m.start()) for m in _TOKEN.finditer(text))
    return [*(token for token in found if token.kind != "space"), Token("end", "", len(text))]
