"""`load`, for every kind of saved file."""

from collections.abc import Callable
from typing import Any

from steepest._api.accumulator import Accumulator
from steepest._api.fits import Fits
from steepest._api.model import Model
from steepest._api.signatures import short_signature
from steepest._io import archive
from steepest._io.fields import Fields
from steepest._io.fits_fields import checked_fits
from steepest._io.model_fields import checked_model
from steepest._io.stream_fields import checked_accumulator

# By the header's "kind".
_READERS: dict[str, Callable[[Fields], Any]] = {
    "model": lambda fields: Model(checked_model(fields)),
    "accumulator": lambda fields: Accumulator()._start(*checked_accumulator(fields)),
    "fits": lambda fields: object.__new__(Fits)._restore(*checked_fits(fields)),
}


@short_signature
def load(path: archive.File) -> Any:
    """Read what the `save` of a `Model`, `Accumulator` or `Fits` wrote. Nothing in it is executed.

    Parameters
    ----------
    path : str, path-like or binary file object
        A file object is read from where it stands to its end, and left open. It need not seek.

    Returns
    -------
    Model, Accumulator or Fits

    Raises
    ------
    ValueError
        If the file is foreign, truncated, damaged or inconsistent, or has a newer format.

    Examples
    --------
    >>> import steepest
    >>> steepest.fit([0, 1, 2], [1, 3, 5]).save("line.steepest")
    >>> steepest.load("line.steepest").predict([10])
    array([21.])
    """
    with archive.reading(path) as fields:
        return _READERS[fields.header["kind"]](fields)
