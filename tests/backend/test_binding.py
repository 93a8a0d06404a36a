"""The binding has an entry for each pass, and each folder of the core has its reference."""

from pathlib import Path

import pytest

from steepest._backend import reference
from steepest._backend.passes import Backend

FOLDERS = Path(__file__).parents[2] / "csrc" / "passes"


def test_the_binding_has_the_passes_of_the_list():
    binding = pytest.importorskip("steepest._backend.native._steepest_core")
    functions = {name for name, value in vars(binding).items() if callable(value)}
    own = {name for name in functions if vars(binding)[name].__module__ == binding.__name__}
    settings = {"Call", "Settings", "best_isa", "default_threads", "set_default_threads"}
    lifetimes = {"Lender", "Loan"}
    assert own - settings - lifetimes == {
        name for name in vars(Backend) if not name.startswith("_")
    }


def test_each_folder_has_a_header_and_a_reference_of_its_name():
    names = [folder.name for folder in FOLDERS.iterdir()]
    assert "gradient" in names
    for name in names:
        assert (FOLDERS / name / f"{name}.hpp").exists()
        assert Path(reference.__file__).with_name(f"{name}.py").exists()
