"""Text and grids in LaTeX that needs no package. No text is read as a command."""

import re
import unicodedata
from collections.abc import Sequence

_GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
# pdfLaTeX has these only in formulas.
_SYMBOLS = {
    **dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", _GREEK.split(), strict=True)),
    **{"≤": "leq", "≥": "geq", "≠": "neq", "≈": "approx", "∞": "infty", "√": "surd"},
}
_SPELLINGS = {
    **{sign: f"\\{sign}" for sign in "#$%&_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # or the line break before one would take it
    **{symbol: f"$\\{name}$" for symbol, name in _SYMBOLS.items()},
    **{digit: f"\\textsubscript{{{n}}}" for n, digit in enumerate("₀₁₂₃₄₅₆₇₈₉")},
    **{digit: f"\\textsuperscript{{{n}}}" for n, digit in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    '"': r"\texttt{\char34}",  # the default text font has no straight one
    "\N{MINUS SIGN}": "$-$",
}
_PIECE = re.compile(r"[\u0370-\u03ff]{3,}|.")  # a Greek word is not a row of symbols
_LIGATURE = re.compile(r"([-,])(?=\1)")
_NEGATIVE = re.compile(r"-(\d[\d.]*(e[-+]\d+)?|inf)")


def paragraph(text: str) -> str:
    pieces = _PIECE.findall(unicodedata.normalize("NFC", text))  # accents join their letters
    return _LIGATURE.sub(r"\1{}", "".join(_SPELLINGS.get(piece, piece) for piece in pieces))


def _cell(text: str) -> str:
    return f"$-${text[1:]}" if _NEGATIVE.fullmatch(text) else paragraph(text)


def _line(row: Sequence[str]) -> str:
    return " & ".join(map(_cell, row)) + r" \\"


def grid(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """An empty row is drawn as a rule."""
    rule = r"\hline"
    alignment = "l".ljust(len(header or rows[0]), "r")
    head = [rule, _line(header)] if header else []
    body = [_line(row) if any(row) else rule for row in rows]
    return "\n".join(
        [rf"\begin{{tabular}}{{{alignment}}}", *head, rule, *body, rule, r"\end{tabular}"]
    )
