"""The container of a saved file: a ZIP of one JSON header and float64 arrays in NPY format."""

import io
import json
import os
import shutil
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, BinaryIO, TypeAlias

import numpy as np

from steepest._backend import Array
from steepest._io.fields import Fields, check_not_newer
from steepest._io.migrations import upgrade

Path: TypeAlias = str | os.PathLike[str]
File: TypeAlias = Path | IO[bytes]

_HEADER = "steepest.json"
_PATHS = (str, bytes, os.PathLike)
_START = 30  # a ZIP file opens with so many bytes on its first member, and then that member's name


def write(target: File, fields: Fields) -> None:
    text = json.dumps(fields.header, indent=1, allow_nan=False)
    opened = _replacing(target) if isinstance(target, _PATHS) else _sending(target)
    with opened as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), text)
        for name, values in fields.arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(member, values, allow_pickle=False)


def _check_binary(file: Any, method: str) -> None:
    """`method` is "read" or "write"."""
    if not hasattr(file, method):
        raise TypeError(
            f"expected a path or a file object that can {method}, not a {type(file).__name__}"
        )
    # Wrappers, such as those of `tempfile`, hand on the attributes of a text file but not its type.
    if isinstance(file, io.TextIOBase) or hasattr(file, "newlines"):
        raise TypeError(f"the file is open in text mode; open it with the mode '{method[0]}b'")


@contextmanager
def _sending(file: IO[bytes]) -> Iterator[BinaryIO]:
    """A draft in memory, which goes to the caller's file only once it is whole."""
    _check_binary(file, "write")
    draft = io.BytesIO()
    yield draft
    rest = draft.getvalue()
    while rest:
        taken = file.write(rest)
        if not isinstance(file, io.RawIOBase):  # only a file without a buffer may take a part
            break
        if not taken:
            raise BlockingIOError("the file took only a part of the data; use one that blocks")
        rest = rest[taken:]


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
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


def _name_of(source: File) -> str:
    name = source if isinstance(source, _PATHS) else getattr(source, "name", None)
    return repr(os.fspath(name)) if isinstance(name, _PATHS) else "the file"


def _read_start(file: IO[bytes], name: str) -> bytes:
    """The first bytes, by which a foreign file is refused before the rest of it is read."""
    start, size = b"", _START + len(_HEADER)
    while len(start) < size and (more := file.read(size - len(start))):
        start += more
    if not (b"PK\3\4".startswith(start[:4]) and _HEADER.encode().startswith(start[_START:])):
        raise ValueError(f"{name} is not a file that steepest saved")
    return start


@contextmanager
def _seekable(source: File, name: str) -> Iterator[IO[bytes]]:
    """A ZIP file is read from its end, so what is left of a file object is copied to memory."""
    if isinstance(source, _PATHS):
        with open(source, "rb") as file:
            _read_start(file, name)
            yield file
        return
    _check_binary(source, "read")
    copy = io.BytesIO()
    if not copy.write(_read_start(source, name)):
        raise ValueError(f"{name} has nothing left to read; if it was just written, call seek(0)")
    shutil.copyfileobj(source, copy)
    yield copy


@contextmanager
def reading(source: File) -> Iterator[Fields]:
    """The file's fields in the current version. A failure to make sense of them names the file."""
    name = _name_of(source)
    with _seekable(source, name) as file, _blaming(name), zipfile.ZipFile(file) as archive:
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
