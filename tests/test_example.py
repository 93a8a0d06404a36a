"""examples/fit_table.py, run as a script."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes

import steepest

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
    assert output.startswith("442 rows, 10 features, target progression\n")
    assert " steps at alpha 0.1: converged\n" in output
    assert all(f"\n{word} " in output for word in ("bmi", "backend", "steepest", "numpy"))
    X, y = load_diabetes(return_X_y=True, scaled=False)
    assert_allclose(weights(output)[1], np.linalg.lstsq(np.c_[X, np.ones(442)], y, None)[0], 1e-7)


def test_too_few_steps_are_pointed_out(run):
    assert "1,000 steps at alpha 0.1: NOT converged" in run("--steps", 1000)


def test_a_closed_pipe_is_no_error():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([sys.executable, SCRIPT], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def test_houses_give_the_labs_weights(run, reference_data):
    output = run(reference_data / "course/houses.txt", "--skip-rows", 1)
    expected = [110.56039756, -21.2671509582, -32.7071813917, -37.970159091, 363.156080808]
    assert_allclose(weights(output)[0], expected, 1e-7)


def test_the_numpy_job_is_the_same_job(rng):
    script = runpy.run_path(SCRIPT)
    job = np.c_[rng.normal(size=(30, 2)), np.full(30, 0.1)], rng.normal(size=30), 0.1, 20
    assert_allclose(*(np.hstack(script[name](*job)) for name in ("with_steepest", "with_numpy")))


@pytest.mark.parametrize("header", [True, False])
def test_text_columns_are_categories_as_in_fit(header, run, tmp_path, rng):
    towns = rng.choice(["Ely", "Ayr", "Bath, Avon"], 30)
    table = pd.DataFrame({"x0": towns, "x1": rng.random(30), "x2": "UK", "y": rng.random(30)})
    table.to_csv(path := tmp_path / "table", header=header, index=False)
    output, model = run(path), steepest.fit(table, "y")
    assert all(f"\n{name} " in output for name in model.feature_names)
    assert_allclose(weights(output)[1], [*model.coef, model.intercept], 1e-7)


def test_a_level_is_one_however_it_is_stored(run, tmp_path):
    rows = "town,y\nAyr,1\nAyr ,3\n\uff21yr,2\nS\xe3o,5\nSa\u0303o,7\n"
    (path := tmp_path / "table").write_text(rows, encoding="utf-8")
    assert_allclose(weights(run(path))[1], [4, 2], 1e-7)


NUMBERED = "".join(f'"{k}",{line}\n' for k, line in enumerate(PLANE.split(), 1))
R_TABLE = ('"a","b","y"\n' + NUMBERED).replace(",", " ")
EUROPEAN = '\ufeff"a, b";c;y;\r\n' + PLANE.replace(",", ",0;").replace("\n", ";\r\n\r\n") + ";;\r\n"


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (PLANE, ""),
        (PLANE.replace(",", ", "), ""),
        (PLANE.replace(",", "\t"), "--sep tab"),
        ("a b y\n" + PLANE.replace(",", "   ").replace("\n", " \n  "), "--sep space"),
        (EUROPEAN, "--sep ; --decimal ,"),
        (R_TABLE, "--sep space --row-names"),
        (",a,b,y\n" + NUMBERED, "--row-names"),
        ("0,1,2\n" + PLANE, "--header"),
        ("0,1,1\n" + PLANE, "--no-header"),
        (PLANE.encode("utf-16"), "--encoding utf-16"),
    ],
)
def test_layouts(content, options, run, tmp_path):
    (path := tmp_path / "table").write_bytes(content.encode() if type(content) is str else content)
    assert_allclose(weights(run(path, *options.split()))[1], [3, -1, 2], 1e-7)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "No columns"),
        (b"a,b\n1,2\n", "at least two rows"),
        (b"1\n2\n3\n", "at least two columns"),
        (b"1,3\n3,4\n5,6,7\n", "Expected 2 fields in line 3, saw 3"),
        (b"1,2,4\n3,,4\n", "row 2 of the data, column x1: the value is missing"),
        (b"a,b,y\n1,2,\n3,4,\n", "column y: the value is missing"),
        (b"1,3\n3,inf\n", "row 2 of the data, column y: 'inf'"),
        (b"1,2x\n3,4\n5,6\n", "row 1 of the data, column y: '2x'"),
        (b'a,b\n1.5,2\n"1,5",4\n', "row 2 .* '1,5' is no number like 1234.5"),
        (b"a,y\nAyr,1\n,2\nEly,4\n", "row 2 of the data, column a: the value is missing"),
        (b"a,y\nAyr,1\nAyr,2\n", "no features"),
        (b"a,y\n1,low\n2,high\n", "the last column, y, is the target"),
        (b"a,y\n$1,1\n$2,2\n$2,4\n", "numbers stored as text"),
        (b"a,y\nAl,1\nBo,2\nCy,4\nDi,3\n", "identifier.*--row-names"),
        (b"a;b\n1,5;2\n3;4\n", "--sep"),
        (b"Title\na,b\n1,2\n3,4\n", "--skip-rows"),
        (b",a,b\n0,1,2\n1,3,4\n", "--row-names"),
        (R_TABLE.encode(), "--sep"),
        (R_TABLE.replace(" ", ",").encode(), "--row-names"),
        (b"0,1,2\n" + PLANE.encode(), "--header if it names the columns"),
        (PLANE.encode("utf-16"), "not utf-8 text; name its --encoding"),
    ],
)
def test_bad_files(content, message, run, tmp_path):
    path = tmp_path / "table"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(SystemExit, match=message):
        run(path)


def test_the_rate_is_lowered_where_the_labs_would_diverge(run, tmp_path, rng):
    table = rng.normal(size=(50, 1)) + rng.random((50, 41)) / 100
    np.savetxt(path := tmp_path / "table", table, delimiter=",")
    assert "200 steps at alpha 0.025:" in run(path, "--steps", 200)
    with pytest.raises(SystemExit, match=r"must be below 0\.05"):
        run(path, "--alpha", 0.1)
