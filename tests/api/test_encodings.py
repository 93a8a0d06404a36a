"""What the library prints fits the code pages that Windows gives a file or a pipe."""

import ast
import io
from pathlib import Path

import numpy as np
import pytest

import steepest
from steepest import _progress

PACKAGE = Path(steepest.__file__).parent
pytestmark = pytest.mark.parametrize("encoding", ["cp1250", "cp1252"])


class Terminal(io.TextIOWrapper):
    def isatty(self):
        return True


def printable_strings(path):
    """Every string but the docstrings, the patterns of numbers and what a plot draws."""
    nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    calls = {node: ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call)}
    silent = {node.value for node in nodes if isinstance(node, ast.Expr)}
    if path.parent.name == "plot":
        messages = [call for call, name in calls.items() if name.endswith(("Error", "warn"))]
        nodes = [node for message in messages for node in ast.walk(message)]
    constants = [node for node in nodes if isinstance(node, ast.Constant) and node not in silent]
    strings = [node.value for node in constants if isinstance(node.value, str)]
    return [string for string in strings if r"\d" not in string]


def test_every_message_in_the_source(encoding):
    paths = [path for path in PACKAGE.rglob("*.py") if not path.read_bytes().isascii()]
    paths.remove(PACKAGE / "_report/latex.py")  # it lists characters that it never prints
    text = "\n".join(string for path in paths for string in printable_strings(path))
    assert "an exact fit needs" in text
    assert text.encode(encoding, "replace").decode(encoding) == text


def test_summaries_and_tables(encoding, rng):
    X, y, shop = rng.normal(size=(40, 3)), rng.normal(size=40), np.arange(40) % 4
    model, stream = steepest.fit(X, y), Terminal(io.BytesIO(), encoding)
    print(model, model.summary(), model.table(), steepest.cross_validate(X, y), file=stream)
    print(steepest.fit(X, y, absorb=shop).summary(), file=stream)
    print(steepest.fit(X, y, intercept=False).summary(), file=stream, flush=True)
    assert b"within R-squared" in stream.buffer.getvalue()


def test_the_progress_bar(encoding, monkeypatch):
    stream = Terminal(io.BytesIO(), encoding)
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setattr(_progress, "DELAY", 0)
    with steepest.config(progress=True), _progress.Progress("Fitting") as progress:
        progress.update(0.5)
    assert b"Fitting  50%|###" in stream.buffer.getvalue()
