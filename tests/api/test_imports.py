"""Importing and using the library leaves the environment alone, and a missing extra says so."""

import re
import tomllib
from pathlib import Path

import pytest

from tests.host.child import run

USES = {
    "plot": "steepest.plot",
    "sklearn": "steepest.sklearn",
    "dask": "steepest.dask",
}


@pytest.mark.parametrize(
    "start",
    [
        "",
        "os.environ['KMP_DUPLICATE_LIB_OK'] = 'FALSE'",
        "sys.modules['steepest._backend.native._steepest_core'] = None; "
        "warnings.simplefilter('ignore')",
    ],
    ids=["plain", "set by the user", "no extension"],
)
def test_the_environment_stays_as_it_was(start):
    code = """
        before = dict(os.environ)
        import steepest
        print(dict(os.environ) == before)
        X = np.random.default_rng(0).normal(size=(200, 40))
        steepest.fit(X[:, 1:], X[:, 0]).summary()
        print(dict(os.environ) == before)
        import threadpoolctl
        with threadpoolctl.threadpool_limits(1):
            print(steepest.backend_info().threads)
    """
    # This process has the variable from scikit-learn, and a child inherits it.
    clean = "import os, sys, warnings, numpy as np; os.environ.pop('KMP_DUPLICATE_LIB_OK', None)"
    assert run(clean, start, code, STEEPEST_NUM_THREADS="3").split() == ["True", "True", "1"]


def test_a_missing_extra_names_the_command_that_installs_it():
    code = f"""
        import sys
        sys.modules.update(dict.fromkeys(["matplotlib", "sklearn", "dask", "formulaic"]))
        import steepest
        steepest.fit("y ~ x", dict(x=[1, 2, 4], y=[1, 3, 2]))  # which needs no extra
        for use in {list(USES.values())}:
            try:
                eval(use)
            except ImportError as error:
                print(error)
    """
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    for extra, message in zip(USES, run(code).splitlines(), strict=True):
        (requirement,) = project["project"]["optional-dependencies"][extra]
        assert extra in message
        assert message.endswith(f': pip install "{re.sub(">=.*", "", requirement)}"')


def test_the_lab_loads_nothing_that_only_tables_need():
    code = """
        import sys, steepest
        steepest.compute_cost([[1, 2], [3, 4]], [3, 5], [1, 1], 0)
        print([name for name in ("schema", "key") if f"steepest._inputs.{name}" in sys.modules])
    """
    assert run(code).strip() == "[]"
