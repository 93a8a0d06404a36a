"""A file with one field edited, and valid checksums, is refused by `load` or works throughout."""

import copy
import io
import json
import pickle
import re
import traceback
import zipfile
from functools import partial, reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest

import steepest
from tests.api.saved.make_archive import DATA

pytestmark = pytest.mark.filterwarnings("ignore")

HEADER = "steepest.json"
EDITS_TRIED = 250  # of each file. There are a few thousand

TABLE = DATA[["x", "z", "k", "town", "tokyo", "w", "y"]].assign(twice=2 * DATA.x, one=1.0)
PLAIN = TABLE[["x", "z", "town", "y"]]
ARRAYS = DATA[["x", "z"]].to_numpy(), DATA[["y", "w"]].to_numpy()
FORMULA = "log(y) ~ poly(x, 2, raw=True) + sqrt(z) * C(k, Treatment(2))"
GAPPY = TABLE.assign(y=TABLE.y.mask(TABLE.x > TABLE.x.median()), town=TABLE.town.astype("category"))


def keyed_stream():
    return steepest.Accumulator(formula="y + z ~ x * C(k)", by=["town", "tokyo"], missing="drop")


# How each is made, and its data.
CASES = {
    "arrays": (lambda: steepest.fit(*ARRAYS), ARRAYS),
    "iterative": (lambda: steepest.fit(*ARRAYS, degree=2, method="cg"), ARRAYS),
    "lasso": (lambda: steepest.fit(PLAIN, "y", degree=2, lasso=1.0), (PLAIN,)),
    "deficient": (lambda: steepest.fit("y ~ x + twice + one + town", TABLE), (TABLE,)),
    "formula": (lambda: steepest.fit(FORMULA, TABLE, weights="w").robust(TABLE), (TABLE,)),
    "lags": (lambda: steepest.fit("y ~ poly(x, 2)", TABLE).robust(TABLE, lags=2), (TABLE,)),
    "curves": (
        lambda: steepest.fit("y ~ ns(x, 2) + bs(w, degree=1) + cut(z, 2, c('a', 'b'))", TABLE),
        (TABLE,),
    ),
    "absorbed": (
        lambda: steepest.fit("y + z ~ x | town + tokyo", TABLE).robust(TABLE, cluster="k"),
        (TABLE,),
    ),
    "decayed": (lambda: steepest.fit_rolling(*ARRAYS, half_life=9)[-1], ARRAYS),
    "undetermined": (lambda: steepest.fit_groups("y ~ x + C(k)", TABLE, by="k")[1], (TABLE,)),
    "unconnected": (lambda: steepest.fit("y ~ x | k + tokyo", TABLE), (TABLE,)),
    "empty stream": (lambda: steepest.Accumulator(formula=FORMULA), (TABLE,)),
    "array stream": (lambda: steepest.Accumulator().update(*ARRAYS), ARRAYS),
    "terms stream": (
        lambda: steepest.Accumulator(terms=["town", {"z": 0.5}]).update(PLAIN, "y"),
        (PLAIN, "y"),
    ),
    "formula stream": (lambda: steepest.Accumulator(formula=FORMULA).update(TABLE), (TABLE,)),
    "keyed stream": (
        lambda: steepest.Accumulator(by="town").update(PLAIN, "y"),
        (PLAIN, "y"),
    ),
    "keyed stream with gaps": (lambda: keyed_stream().update(GAPPY), (GAPPY,)),
    "keyed stream of gaps": (lambda: keyed_stream().update(GAPPY[GAPPY.y.isna()]), (GAPPY,)),
    "groups": (lambda: steepest.fit_groups("y + z ~ x", TABLE, by=["town", "tokyo"]), (TABLE,)),
    "ridge groups": (
        lambda: steepest.fit_groups("y ~ x * town", TABLE, by="k", ridge=1.0),
        (TABLE,),
    ),
    "windows": (lambda: steepest.fit_rolling("y ~ x", TABLE, window=8, by="town"), (TABLE,)),
    "decay": (lambda: steepest.fit_rolling(*ARRAYS, half_life=9, degree=2), ARRAYS),
}


def places(value, path=()):
    """The path to each part of a header, with the part."""
    if isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value[:3]):
            yield (*path, key), part
            yield from places(part, (*path, key))


def replacements(value):
    yield from (None, True, False, 0, 1, -1, 10**9, 0.5, float("nan"), "", "x", [], [0], ["x"], {})
    if type(value) in (int, float):
        yield from (value + 1, value - 1, float(value), str(value))
    if isinstance(value, list):
        yield from (value[1:], value[::-1], value + value[-1:], value[:1] * len(value))


def edited_headers(header):
    for path, value in places(header):
        for new in (..., *replacements(value)):
            yield f"{path} = {new!r}", partial(with_field, header, path, new)


def with_field(header, path, new):
    """An ellipsis removes it."""
    header = copy.deepcopy(header)
    owner = reduce(getitem, path[:-1], header)
    if new is ...:
        del owner[path[-1]]
    else:
        owner[path[-1]] = new
    return {HEADER: json.dumps(header)}


def edited_arrays(name, values):
    yield f"no {name}", lambda: {name: None}
    flat = values.ravel()
    reshaped = [flat, flat[1:], flat[:0], flat[:1].sum(), values.T, values[None]]
    if values.ndim:
        reshaped += [values[1:], values[..., 1:], np.concatenate([values, values])]
    for new in reshaped:
        yield f"{name} of shape {new.shape}", partial(with_array, name, new)
    # No reader can tell every matrix of false but finite numbers from a true one.
    for number in np.inf, np.nan, *([0.0, -1.0, 0.5] if "weight" in name else []):
        yield f"{name} = {number}", partial(with_array, name, np.full_like(values, number))


def with_array(name, values):
    np.save(buffer := io.BytesIO(), values)
    return {name: buffer.getvalue()}


def edits(members):
    """Descriptions, each with a function that gives the members to replace."""
    yield from edited_headers(json.loads(members[HEADER]))
    for name in sorted(members.keys() - {HEADER}):
        yield from edited_arrays(name, np.load(io.BytesIO(members[name])))


def unless_refused(method, *data):
    """The data may no longer suit an edited file. Then steepest must say so, in its own words."""
    try:
        return method(*data)
    except (ValueError, TypeError, OverflowError) as error:
        last = traceback.extract_tb(error.__traceback__)[-1]
        if not (last.line.startswith("raise") and steepest.__path__[0] in last.filename):
            raise


def use(thing, data):
    for name in dir(thing):
        if not name.startswith("_"):
            getattr(thing, name)
    assert repr(pickle.loads(pickle.dumps(thing))) == repr(thing)
    if isinstance(thing, steepest.Model):
        thing.summary()._repr_html_(), thing.anova(), thing.cov(), thing.conf_int()
        for method in thing.predict, thing.predict_interval:
            unless_refused(method, data[0])
        for method in thing.score, thing.residuals, thing.robust, thing.influence:
            unless_refused(method, *data)
    elif isinstance(thing, steepest.Fits):
        thing.table(stderr=True), thing.conf_int()
        unless_refused(thing.predict, data[0])
        if model := unless_refused(thing.__getitem__, list(thing)[-1]):
            model.summary()
    else:
        unless_refused(thing.merge, copy.copy(thing))
        unless_refused(thing.update, *data)
        if model := unless_refused(thing.fit):
            model.table(stderr=True) if isinstance(model, steepest.Fits) else model.summary()
            unless_refused(model.predict, data[0])


def members_of(thing, path):
    thing.save(path)
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def works_or_is_refused(members, data, path):
    """Whether the file loads."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            if content is not None:
                archive.writestr(name, content)
    try:
        thing = steepest.load(path)
    except ValueError as error:
        assert path.name in str(error)
        return False
    use(thing, data)
    return True


@pytest.mark.parametrize("case", CASES)
def test_an_edited_file_is_refused_or_works(case, rng, tmp_path):
    make, data = CASES[case]
    path = tmp_path / "edited.steepest"
    members = members_of(make(), path)
    assert works_or_is_refused(members, data, path)
    every = list(edits(members))
    for k in rng.permutation(len(every))[:EDITS_TRIED]:
        description, edit = every[k]
        try:
            works_or_is_refused(members | edit(), data, path)
        except Exception as error:
            error.add_note(f"after the edit {description}")
            raise


def test_the_docs_describe_every_field(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "file-format.md").read_text(encoding="utf-8")
    names = set()
    for make, _ in CASES.values():
        members = members_of(make(), tmp_path / "saved")
        names |= {path[-1] for path, _ in places(json.loads(members.pop(HEADER)))}
        names |= {re.sub(r"_\d+$", "_j", name.removesuffix(".npy")) for name in members}
    assert not [name for name in names if isinstance(name, str) and f"`{name}`" not in page]
