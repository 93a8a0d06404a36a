"""A progress bar for long work, shown in a terminal or a notebook only."""

import os
import sys
from contextvars import ContextVar
from importlib import import_module
from time import monotonic
from typing import Any, Self

DELAY = 1.5  # seconds of work before a bar appears

enabled = ContextVar("progress", default=os.environ.get("STEEPEST_PROGRESS") != "0")
_showing = ContextVar("showing", default=False)


class Progress:
    """Costs next to nothing until the work has lasted `DELAY`. Inner work shows no second bar."""

    __slots__ = ("_bar", "_due", "_label")

    def __init__(self, label: str) -> None:
        self._label = label
        self._due = monotonic() + DELAY
        self._bar: Any = None

    def update(self, fraction: float) -> None:
        """Say what share of the work is done. The bar never goes back."""
        if self._bar is not None:
            self._bar.update(max(min(fraction, 1.0) - self._bar.n, 0))
        elif monotonic() >= self._due and fraction < 1 and _is_wanted():
            self._bar = _new_bar(self._label, fraction)
            _showing.set(True)

    def count(self, rows: int) -> None:
        """Say how many rows are done, where their total is unknown."""
        if self._bar is not None:
            self._bar.update(rows - self._bar.n)
        elif monotonic() >= self._due and _is_wanted():
            self._bar = _new_bar(self._label, rows, total=None)
            _showing.set(True)

    def print(self, line: str) -> None:
        """Print without tearing the bar."""
        (print if self._bar is None else self._bar.write)(line)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
            _showing.set(False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class _NotebookLine:
    """A stream that shows only its last line, in an output of its own that ends up empty.

    A notebook keeps what is written to stderr, and a saved one keeps a widget's first state.
    """

    encoding = "utf-8"

    def __init__(self) -> None:
        display = import_module("IPython.display").display
        self._output = display({"text/plain": ""}, raw=True, display_id=True)

    def write(self, text: str) -> None:
        self._output.update({"text/plain": text.strip()}, raw=True)


def _new_bar(label: str, done: float, total: float | None = 1.0) -> Any:
    from tqdm import tqdm

    layout = "{desc} {percentage:3.0f}%|{bar}| {remaining} left"
    if total is None:
        layout = "{desc} {n:,} rows in {elapsed}"
    place = {"file": _NotebookLine(), "ncols": 70, "position": 0} if _in_notebook() else {}
    return tqdm(
        desc=label, total=total, initial=done, miniters=0, leave=False, bar_format=layout, **place
    )


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def _is_wanted() -> bool:
    try:
        watched = _in_notebook() or sys.stderr.isatty()
    except (AttributeError, ValueError):  # stderr is None, a logger's stand-in, or closed
        return False
    return watched and enabled.get() and not _showing.get()
