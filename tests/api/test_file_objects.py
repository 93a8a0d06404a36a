"""`save` and `load` with file objects."""

import gzip
import io
import tempfile

import numpy as np
import pytest

import steepest

X, Y = [0, 1, 2, 0, 1, 2], [1, 3, 6, 2, 2, 5]
SAVED = {
    "model": lambda: steepest.fit(X, Y),
    "fits": lambda: steepest.fit_groups(X, Y, by=list("aaabbb")),
    "accumulator": lambda: steepest.Accumulator().update(X, Y),
}


class Trickle(io.RawIOBase):
    """It cannot seek, and moves a few bytes at a time."""

    def __init__(self, data=b""):
        self.data = bytearray(data)

    def write(self, data):
        self.data += data[:7]
        return len(data[:7])

    def readinto(self, buffer):
        count = min(7, len(buffer), len(self.data))
        buffer[:count] = self.data[:count]
        del self.data[:count]
        return count


def bytes_of(saved):
    saved.save(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("kind", SAVED)
def test_a_file_that_cannot_seek_holds_what_a_path_does(kind, tmp_path):
    saved, file = SAVED[kind](), Trickle()
    saved.save(file)
    saved.save(tmp_path / "saved")
    expected = (tmp_path / "saved").read_bytes()
    assert file.data == expected
    assert bytes_of(steepest.load(file)) == bytes_of(steepest.load(tmp_path / "saved"))
    assert not file.closed


def test_a_file_is_used_from_where_it_stands(tmp_path):
    model = SAVED["model"]()
    with gzip.open(tmp_path / "saved.gz", "wb") as file:
        file.write(b"before")
        model.save(file)
    with gzip.open(tmp_path / "saved.gz") as file:
        file.read(6)
        np.testing.assert_array_equal(steepest.load(file).coef, model.coef)
        with pytest.raises(ValueError, match=r"saved.gz' has nothing left to read.*seek\(0\)"):
            steepest.load(file)


@pytest.mark.parametrize(
    "opener",
    [io.StringIO, lambda: tempfile.NamedTemporaryFile("w+")],  # noqa: SIM115
)
def test_a_text_file_is_refused(opener):
    with opener() as file:
        with pytest.raises(TypeError, match=r"text mode.*'wb'"):
            SAVED["model"]().save(file)
        with pytest.raises(TypeError, match=r"text mode.*'rb'"):
            steepest.load(file)


def test_other_objects_and_other_bytes_are_refused():
    with pytest.raises(TypeError, match="a path or a file object that can write, not a list"):
        SAVED["model"]().save([])
    with pytest.raises(ValueError, match="the file is not a file that steepest saved"):
        steepest.load(foreign := Trickle(b"a,b\n" * 100))
    assert len(foreign.data) > 300
    with pytest.raises(ValueError, match="the file is truncated or damaged"):
        steepest.load(Trickle(bytes_of(SAVED["model"]())[:-40]))


def test_a_failure_to_serialise_writes_nothing(monkeypatch):
    def fail(*args, **kwargs):
        raise MemoryError

    monkeypatch.setattr(np, "save", fail)
    with pytest.raises(MemoryError):
        SAVED["model"]().save(file := io.BytesIO())
    assert not file.getvalue()


def test_a_broken_connection_is_not_blamed_on_the_file():
    class Broken(Trickle):
        def readinto(self, buffer):
            if len(self.data) < 100:
                raise ConnectionResetError
            return super().readinto(buffer)

    with pytest.raises(ConnectionResetError):
        steepest.load(Broken(bytes_of(SAVED["model"]())))
