"""The container of a saved file: a ZIP of one JSON header and float64 arrays in NPY format."""

import io
import json
import os
import shutil
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

import numpy as np

from steepest._backend import Array
from steepest._io.fields import Fields, check_not_newer
from steepest._io.migrations import upgrade

_HEADER = "steepest.json"


def write(path: str | os.PathLike[str], fields: Fields) -> None:
    text = json.dumps(fields.header, indent=1, allow_nan=False)
    with _replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), text)
        for name, values in fields.arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(member, values, allow_pickle=False)


@contextmanager
def _replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A new file that takes the path's place only once it is whole and on the disk."""
    target = os.path.realpath(path)  # write through a link, as `open` does
    draft = os.path.join(os.path.dirname(target), f".steepest-{uuid.uuid4().hex}.tmp")
    try:
        if os.path.exists(target) and not os.path.isfile(target):
            raise ValueError(f"cannot save to {os.fspath(path)!r}: it is not an ordinary file")
        with open(draft, "xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.filename != draft:
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with suppress(OSError):
            os.remove(draft)


def _array(name: str, data: bytes) -> Array:
    """A view of the member's bytes, so that a false shape cannot make it allocate."""
    stream = io.BytesIO(data)
    np.lib.format.read_magic(stream)
    shape, by_columns, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype != "<f8":
        raise ValueError(f"{name} is {dtype}, not float64")
    values = np.frombuffer(data, dtype, offset=stream.tell())
    return values.reshape(shape, order="F" if by_columns else "C")


@contextmanager
def reading(path: str | os.PathLike[str]) -> Iterator[Fields]:
    """The file's fields in the current version. A failure to make sense of them names the file."""
    name = repr(os.fspath(path))
    with open(path, "rb") as file:
        # A ZIP file opens with 30 bytes on its first member, and then that member's name.
        start = file.read(30 + len(_HEADER))
        if not (b"PK\3\4".startswith(start[:4]) and _HEADER.encode().startswith(start[30:])):
            raise ValueError(f"{name} is not a file that steepest saved")
        with _blaming(name), zipfile.ZipFile(file) as archive:
            if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
                raise ValueError("a member is compressed")
            members = {member: archive.read(member) for member in archive.namelist()}
            header = json.loads(members[_HEADER])
            version = header["version"]
            if type(version) is not int or version < 1:
                raise ValueError(f"its version is {version!r:.20}")
    check_not_newer(version, name)
    with _blaming(name):
        arrays = {
            member.removesuffix(".npy"): _array(member, data)
            for member, data in members.items()
            if member.endswith(".npy")
        }
        fields = upgrade(Fields(header, arrays))
        fields.header_text()  # which refuses NaN and infinity
        yield fields


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        why = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{name} is truncated or damaged: {why}") from error
