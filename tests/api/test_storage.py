"""What is saved comes back to the bit, and a file that cannot be trusted is refused."""

import dataclasses
import json
import os
import pickle
import stat
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import steepest
from steepest import Accumulator

SAVED = Path(__file__).parent / "saved"
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")


def houses():
    """The rows behind the files in saved/."""
    i = np.arange(48)
    town = np.array(["Ayr", "Bath", "Köln"])[i % 3]
    X = pd.DataFrame({"year": 1990 + i * 7 % 31, "town": town, "size": 50.0 + i * 13 % 47})
    return X, X["size"] * (1 + i % 3) + (X["year"] - 2005) ** 2 / 8 + i * 5 % 11


def assert_identical(a, b):
    """Field by field, so that one which the format forgets cannot go unnoticed."""
    if dataclasses.is_dataclass(a):
        assert type(a) is type(b)
        for field in dataclasses.fields(a):
            if field.name != "eps":
                assert_identical(getattr(a, field.name), getattr(b, field.name))
    elif isinstance(a, tuple):
        assert isinstance(b, tuple)
        for pair in zip(a, b, strict=True):
            assert_identical(*pair)
    elif isinstance(a, np.ndarray):
        assert_array_equal(a, b, strict=True)
    else:
        assert a == b


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit"


@pytest.fixture
def model():
    return steepest.fit(*houses(), degree=2)


@pytest.mark.filterwarnings("ignore::steepest.RankWarning")
@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize(
    "make",
    [
        lambda X, y: (X, y, {}),
        lambda X, y: (X, y, {"degree": 3, "ridge": 0.1}),
        lambda X, y: (X, y, {"terms": ["town", {"size": 0.5, "year": -1}], "intercept": False}),
        lambda X, y: (X, y, {"terms": ["town", {"town": 1, "year": 1}]}),
        lambda X, y: (X, np.c_[y, y**2], {"weights": np.arange(48.0)}),
        lambda X, y: (X, y.to_frame(), {"method": "cg"}),
        lambda X, y: (X, y, {"method": "cg", "degree": 2, "ridge": 1e6, "tol": 1e-3}),
        lambda X, y: (X, y.mask(y.index == 5), {"missing": "drop"}),
        lambda X, y: (X.assign(twice=2 * X["size"], one=1), y, {}),
        lambda X, y: (np.ones(48), y, {}),
        lambda X, y: (np.eye(48, 60), y, {}),
    ],
)
def test_a_model_comes_back_to_the_bit(make, path):
    X, y, settings = make(*houses())
    model = steepest.fit(X, y, **settings)
    model.save(path)
    loaded = steepest.load(path)
    assert_identical(model, loaded)
    assert_identical(model, pickle.loads(pickle.dumps(model)))
    assert_array_equal(loaded.predict(X), model.predict(X), strict=True)
    assert str(loaded.summary()) == str(model.summary())


def test_inference_is_kept(model, path):
    X, y = houses()
    for each in model, model.robust(X, y):
        each.save(path)
        loaded = steepest.load(str(path))
        assert_identical(each, loaded)
        assert_array_equal(loaded.stderr, each.stderr)
        assert_array_equal(loaded.predict_interval(X), each.predict_interval(X))


@pytest.mark.parametrize("rows", [0, 2, 30])
@pytest.mark.parametrize(
    "settings",
    [{}, {"degree": 2, "missing": "drop"}, {"terms": [0, {"size": 0.5}], "intercept": False}],
    ids=str,
)
def test_an_accumulator_goes_on_where_it_stopped(settings, rows, path):
    X, y = houses()
    Y = pd.DataFrame({"price": y, "tax": y**0.5})
    first = Accumulator(**settings).update(X[:rows], Y[:rows])
    first.save(path)
    loaded = steepest.load(path)
    assert_identical((first._settings, first._state), (loaded._settings, loaded._state))
    assert_identical(first._state, pickle.loads(pickle.dumps(first))._state)
    assert_identical(*(each.update(X[rows:], Y[rows:]).fit() for each in (first, loaded)))


def test_cross_products_and_the_noise_of_float32_are_kept(rng, path):
    first = Accumulator().update(rng.random((5000, 2), "f4"), rng.random(5000))
    first.save(path)
    assert_identical(first._state, steepest.load(path)._state)


@pytest.mark.parametrize("version", [1, 2])
def test_a_model_of_each_version(model, version):
    X, _ = houses()
    old = steepest.load(SAVED / f"model-v{version}.steepest")
    assert old.feature_names == model.feature_names
    assert_allclose(old.coef, model.coef, rtol=1e-9)
    assert_allclose(old.stderr, model.stderr, rtol=1e-9)
    assert_allclose(old.predict(X[["size", "town", "year"]]), model.predict(X), rtol=1e-12)


@pytest.mark.parametrize("version", [1, 2])
def test_an_accumulator_of_each_version(model, version):
    X, y = houses()
    old = steepest.load(SAVED / f"accumulator-v{version}.steepest")
    assert repr(old) == "Accumulator(degree=2, rows=30)"
    finished = old.update(X[30:], y[30:]).fit()
    assert finished.feature_names == model.feature_names
    assert_allclose(finished.coef, model.coef, rtol=1e-9)


@pytest.mark.parametrize("name", ["slopes", "no-intercept"])
def test_a_version_1_model_keeps_its_coding(name, path):
    """Version 1 gave the first town no slope. The JSON file holds what its writer predicted."""
    expected = json.loads((SAVED / "predictions-v1.json").read_text(encoding="utf-8"))[name]
    old = steepest.load(SAVED / f"{name}-v1.steepest")
    old.save(path)
    for each in old, steepest.load(path):
        assert "town[Ayr]*size" not in each.feature_names
        assert_allclose(each.predict(houses()[0][:6]), expected["predictions"], rtol=1e-13)
        assert_allclose(each.coef, expected["coef"], rtol=1e-12)


def test_a_version_1_accumulator_gives_every_level_its_slope():
    X, y = houses()
    model = steepest.load(SAVED / "slopes-accumulator-v1.steepest").update(X[30:], y[30:]).fit()
    expected = steepest.fit(X, y, terms=["town", {"town": 1, "size": 1}])
    assert "town[Ayr]*size" in model.feature_names
    assert_allclose(model.coef, expected.coef, rtol=1e-10)


def test_the_path_is_taken_as_given_and_the_bytes_repeat(model, path):
    model.save(path)
    first = path.read_bytes()
    model.save(path)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == first


@posix
def test_permissions_are_those_of_an_ordinary_write(model, path):
    ordinary = path.with_name("ordinary")
    ordinary.touch()
    model.save(path)
    assert path.stat().st_mode == ordinary.stat().st_mode
    path.chmod(0o600)
    model.save(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@posix
def test_a_link_is_written_through(model, path):
    link = path.with_name("latest")
    link.symlink_to(path)
    model.save(link)
    assert link.is_symlink()
    assert_identical(model, steepest.load(path))


@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file(error, model, path, monkeypatch):
    path.write_bytes(b"old")

    def fail(*args, **kwargs):
        raise error

    monkeypatch.setattr(np, "save", fail)
    with pytest.raises(type(error)):
        model.save(path)
    assert path.read_bytes() == b"old"
    assert list(path.parent.iterdir()) == [path]


def test_bad_paths_are_named(model, path):
    with pytest.raises(FileNotFoundError, match="inner"):
        model.save(path / "inner")
    with pytest.raises(ValueError, match="not an ordinary file"):
        model.save(path.parent)
    with pytest.raises(FileNotFoundError):
        steepest.load(path)


def test_truncated_files(model, path):
    model.save(path)
    whole = path.read_bytes()
    for size in [*range(0, len(whole), 37), len(whole) - 1]:
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="truncated or damaged"):
            steepest.load(path)


def test_a_flipped_bit_is_refused_or_harmless(model, path):
    model.save(path)
    whole, refused = path.read_bytes(), 0
    for at in range(0, len(whole), 11):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        try:
            assert_identical(model, steepest.load(path))
        except ValueError as error:
            assert "damaged" in str(error) or "not a file that steepest saved" in str(error)
            refused += 1
    assert refused > len(whole) / 22


def test_foreign_files(model, path):
    np.savez(npz := path.with_suffix(".npz"), coef=model.coef)
    for content in pickle.dumps(model), b"x,y\n1,2\n", npz.read_bytes():
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a file that steepest saved"):
            steepest.load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 5, "kind": "forest"}, "format version 5.*upgrade"),
        ({"version": "one"}, "damaged"),
        ({"kind": "forest"}, "damaged"),
        ({"terms": [[[99, 1]]]}, "damaged: 99 is out of range"),
        ({"target_shape": [2]}, "damaged: theta .* shape"),
        ({"width": 7}, "damaged: it has 3 names for 7 columns"),
        ({"steps": 3}, "damaged: it lacks 'history'"),
    ],
    ids=str,
)
def test_headers_that_cannot_be_followed(change, message, model, path):
    save_with(change, model, path)
    with pytest.raises(ValueError, match=message):
        steepest.load(path)


@pytest.mark.parametrize("degree", [1, 2])
def test_a_false_width_is_refused(degree, path):
    x, y = [0, 1, 2, 3], [1, 3, 4, 9]
    unshifted = steepest.fit(x, y, degree=degree, method="cg", ridge=1)
    for each in Accumulator(degree=degree).update(x, y), unshifted:
        save_with({"width": 10**9}, each, path)
        with pytest.raises(ValueError, match=r"damaged: (its width is|theta has)"):
            steepest.load(path)


def save_with(change, saved, path):
    saved.save(path)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["steepest.json"] = json.dumps(json.loads(members["steepest.json"]) | change)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
