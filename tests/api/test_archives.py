"""Every kind of file and pickle of format versions 2 to 4 opens whole, and gives what it gave."""

import io
import json
import pickle
import tarfile

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose

import steepest
from tests.api.saved.make_archive import archive_of, measure

pytestmark = pytest.mark.filterwarnings(
    "ignore::steepest.RankWarning", "ignore::sklearn.exceptions.InconsistentVersionWarning"
)

OLD, EXPECTED = {}, {}  # by names such as "2/model-poly"
for version in 2, 3, 4:
    with tarfile.open(archive_of(version)) as archive:
        OLD |= {f"{version}/{item.name}": archive.extractfile(item).read() for item in archive}
    recorded = json.loads(OLD.pop(f"{version}/expected.json"))
    EXPECTED |= {f"{version}/{name}": values for name, values in recorded.items()}
FILES = [name for name in EXPECTED if f"{name}.steepest" in OLD]


def assert_as_recorded(name, thing):
    found = measure(name.partition("/")[2], thing)
    assert found.keys() == EXPECTED[name].keys()
    for key, expected in EXPECTED[name].items():
        if np.asarray(expected).dtype.kind in "fi":
            assert_allclose(found[key], expected, rtol=1e-9, atol=1e-11, err_msg=key)
        else:
            assert np.asarray(found[key]).tolist() == expected, key


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize("name", EXPECTED)
def test_a_pickle_gives_what_it_gave(name):
    old = pickle.loads(OLD[f"{name}.pickle"])
    assert_as_recorded(name, pickle.loads(pickle.dumps(old)))
    assert_as_recorded(name, joblib.load(io.BytesIO(OLD[f"{name}.joblib"])))
    if not hasattr(old, "get_params"):  # whose parameters vary with scikit-learn's version
        assert repr(old) == repr(pickle.loads(pickle.dumps(old)))


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize("name", FILES)
def test_a_file_gives_what_it_gave(name, tmp_path):
    path = tmp_path / "old.steepest"
    path.write_bytes(OLD[f"{name}.steepest"])
    old = steepest.load(path)
    old.save(path)
    assert repr(steepest.load(path)) == repr(old)
    assert_as_recorded(name, old)
    if isinstance(old, steepest.Model):
        assert old.feature_names[0] in str(old.table())
        assert f"on {old.n_rows:,} rows" in str(old.summary())
    if isinstance(old, steepest.Fits):
        assert_allclose(old.table()["r2"], old.r2.T.ravel())
