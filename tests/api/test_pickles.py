"""Pickles hold public names and the format's fields, and those with private objects still load."""

import copy
import io
import json
import pickle
import pickletools
import subprocess
import sys
import zipfile

import joblib
import pytest
from numpy.testing import assert_allclose

import steepest
from steepest.sklearn import IncrementalLinearRegression
from tests.api.saved.make_pickles import ARCHIVE, X, measure, specimens, y

pytestmark = pytest.mark.filterwarnings(
    "ignore::steepest.RankWarning", "ignore::sklearn.exceptions.InconsistentVersionWarning"
)

with zipfile.ZipFile(ARCHIVE) as archive:
    OLD = {name: archive.read(name) for name in archive.namelist()}
EXPECTED = json.loads(OLD.pop("expected.json"))


def addresses(thing):
    """The modules of ours that its pickle names. Protocol 2 spells each out with its class."""
    operations = pickletools.genops(pickle.dumps(thing, protocol=2))
    modules = {argument.split()[0] for code, argument, _ in operations if code.name == "GLOBAL"}
    return {module for module in modules if module.startswith("steepest")}


def assert_as_recorded(name, thing):
    found = measure(name, thing)
    assert found.keys() == EXPECTED[name].keys()
    for key, expected in EXPECTED[name].items():
        assert_allclose(found[key], expected, rtol=1e-9, atol=1e-12, err_msg=key)


def test_only_public_names_are_pickled():
    for name, thing in specimens():
        assert addresses(thing) in ({"steepest"}, {"steepest.sklearn"}), name


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize("name", EXPECTED)
def test_an_old_pickle_gives_what_it_gave(name):
    assert_as_recorded(name, joblib.load(io.BytesIO(OLD[f"{name}.joblib"])))
    old = pickle.loads(OLD[f"{name}.pickle"])
    assert addresses(old) <= {"steepest", "steepest.sklearn"}
    assert_as_recorded(name, pickle.loads(pickle.dumps(old)))
    assert_as_recorded(name, old)


@pytest.mark.parametrize(
    "name",
    ["model-polynomial-used.pickle", "accumulator-polynomial-half.joblib", "table-robust.pickle"],
)
def test_an_old_pickle_loads_before_steepest_is_imported(name):
    library = name.rpartition(".")[2]
    program = (
        f"import io, sys, {library}\n"
        f"print(type({library}.load(io.BytesIO(sys.stdin.buffer.read()))).__module__)"
    )
    done = subprocess.run([sys.executable, "-c", program], input=OLD[name], capture_output=True)
    assert done.stdout.strip() == b"steepest", done.stderr


def test_tables_and_summaries_come_back():
    model = steepest.fit(X, y).robust(X, y)
    table, summary = model.table(0.9), model.summary()
    assert repr(pickle.loads(pickle.dumps(table))) == repr(table)
    assert pickle.loads(pickle.dumps(summary)) == summary


def test_a_pickle_of_a_newer_version_is_refused():
    stream = steepest.Accumulator().update(X, y)
    for thing in stream, stream.fit(), IncrementalLinearRegression().fit(X, y):
        newer = pickle.dumps(thing).replace(b'"version": 4', b'"version": 9')
        with pytest.raises(ValueError, match=r"format version 9.*upgrade"):
            pickle.loads(newer)


def test_a_copy_of_an_accumulator_shares_its_state_until_either_changes():
    stream = steepest.Accumulator().update(X, y)
    twin = copy.copy(stream)
    assert twin._state is stream._state
    assert (twin.update(X, y).n_rows, stream.n_rows) == (96, 48)
