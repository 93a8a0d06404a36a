"""Run the Python blocks of a Markdown page. `python -m tests.pages` redraws the docs' pictures.

A picture that follows a block, with nothing between them, is that block's last figure.
"""

import contextlib
import io
import re
import tempfile
import textwrap
from pathlib import Path
from typing import NamedTuple

import matplotlib
import matplotlib.pyplot as plt
from PIL import Image

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

_BLOCK = re.compile(
    r"^ *```python\n(?P<code>.*?)^ *```$(\s*!\[[^\]]*\]\((?P<picture>images/[\w-]+\.png)\))?",
    re.MULTILINE | re.DOTALL,
)


class Block(NamedTuple):
    code: str  # after blank lines, so that a traceback gives the page's line numbers
    picture: str | None


def blocks(page):
    text = page.read_text(encoding="utf-8")
    return [
        Block(
            "\n" * text.count("\n", 0, found.start("code")) + textwrap.dedent(found["code"]),
            found["picture"],
        )
        for found in _BLOCK.finditer(text)
    ]


def run(page, on_picture):
    """Top to bottom, in one namespace and a temporary folder."""
    matplotlib.use("agg")
    namespace = {"__name__": "__main__"}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        try:
            for code, picture in blocks(page):
                exec(compile(code, str(page), "exec"), namespace)
                if picture:
                    assert plt.get_fignums(), f"{page.name}: nothing draws {picture}"
                    on_picture(plt.gcf(), page.parent / picture)
                    plt.close("all")
        finally:
            plt.close("all")
            namespace.clear()  # lets go of mapped files, which Windows would not delete


def _save_small(figure, path):
    full = io.BytesIO()
    figure.savefig(full, dpi=90)
    Image.open(full).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(
        path, optimize=True
    )


if __name__ == "__main__":
    for page in PAGES:
        if any(block.picture for block in blocks(page)):
            run(page, _save_small)
