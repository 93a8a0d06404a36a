"""The README's first fit prints what it shows, and its accuracy command needs no extra package."""

import re
import subprocess
import sys

from tests import pages

README = pages.ROOT / "README.md"


def test_the_first_fit_prints_what_is_shown(capsys):
    exec(pages.blocks(README)[0].code, {})
    shown = re.search(r"```text\n(.*?)```", README.read_text(encoding="utf-8"), re.DOTALL)[1]
    assert capsys.readouterr().out == shown


def test_accuracy_runs_with_the_packages_of_the_run_command(monkeypatch):
    monkeypatch.delenv("STEEPEST_REFERENCE_DATA", raising=False)
    absent = ["dask", "matplotlib", "mpmath", "numba", "pytest", "sklearnex", "statsmodels"]
    code = f"import runpy, sys; sys.modules |= dict.fromkeys({absent}); "
    code += "runpy.run_module('bench', run_name='__main__')"
    command = [sys.executable, "-c", code, "accuracy"]
    table = subprocess.check_output(command, cwd=pages.ROOT, text=True)
    assert "|  | Wampler1 | Wampler2 |" in table
    assert "| steepest, numpy | 15.0 | 13.2 |" in table
