"""examples/fit_table.py, run as a script."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

SCRIPT = str(Path(__file__).parents[1] / "examples" / "fit_table.py")
PLANE = "1,1,4\n2,0,8\n3,5,6\n4,2,12\n"  # 3 x0 - x1 + 2


@pytest.fixture
def run(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", [SCRIPT, *map(str, arguments)])
        runpy.run_path(SCRIPT, run_name="__main__")
        return capsys.readouterr().out

    return run


def weights(output):
    """The z-scored weights and those in the original units."""
    rows = output.split("\n\n")[1].splitlines()[1:]
    return np.array([row.split()[-2:] for row in rows], float).T


def test_the_default_table(run):
    output = run()
    assert output.startswith(
        "442 rows, 10 features, target progression\n1,000 steps at alpha 0.1\n"
    )
    assert all(f"\n{word} " in output for word in ("bmi", "backend", "steepest", "numpy"))
    assert_allclose(weights(output)[0, -1], 152.133484)  # the target's mean


def test_houses_give_the_labs_weights(run, reference_data):
    output = run(reference_data / "course/houses.txt", "--skip-rows", 1)
    expected = [110.56039756, -21.2671509582, -32.7071813917, -37.970159091, 363.156080808]
    assert_allclose(weights(output)[0], expected, 1e-7)


def test_the_numpy_job_is_the_same_job(rng):
    script = runpy.run_path(SCRIPT)
    job = np.c_[rng.normal(size=(30, 2)), np.full(30, 0.1)], rng.normal(size=30), 0.1, 20
    assert_allclose(*(np.hstack(script[name](*job)) for name in ("with_steepest", "with_numpy")))


@pytest.mark.parametrize(
    "text",
    [
        PLANE,
        PLANE.replace(",", ", "),
        PLANE.replace(",", "\t"),
        "a b the target\n" + PLANE.replace(",", "   ").replace("\n", " \n  "),
        '\ufeff"a, b";c;y\r\n' + PLANE.replace(",", ";").replace("\n", ";\r\n\r\n") + ";;\r\n",
    ],
)
def test_layouts(text, run, tmp_path):
    (path := tmp_path / "table").write_bytes(text.encode())
    assert_allclose(weights(run(path))[1], [3, -1, 2], 1e-7)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "at least two rows"),
        (b"1\n2\n3\n", "at least two columns"),
        (b"1,2\n3,4\n5,6,7\n", "line 3 has 3 numbers, but line 1 has 2"),
        (b"1,2,3\n3,,4\n", "line 2, column 2: '' is no number"),
        (b"1,2\n3,nan\n", "line 2, column 2: 'nan'"),
        (b"1,2x\n3,4\n5,6\n", "line 1, column 2: '2x'"),
        (b"a;b\n1,5;2\n3;4\n", "'1,5' is no number; write numbers like 1234.5"),
        (b"Title\na,b\n1,2\n3,4\n", "--skip-rows"),
        (b",a,b\n0,1,2\n1,3,4\n", "column of row numbers"),
        (PLANE.encode("utf-16"), "not UTF-8"),
    ],
)
def test_bad_files(content, message, run, tmp_path):
    path = tmp_path / "table"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(SystemExit, match=message):
        run(path)


def test_the_rate_is_lowered_where_the_labs_would_diverge(run, tmp_path, rng):
    np.savetxt(path := tmp_path / "table", rng.normal(size=(50, 1)) + rng.random((50, 41)) / 100)
    assert "200 steps at alpha 0.025\n" in run(path, "--steps", 200)
    with pytest.raises(SystemExit, match=r"must be below 0\.05"):
        run(path, "--alpha", 0.1)
