"""`load`, for every kind of saved file."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from steepest._api.accumulator import Accumulator
from steepest._api.fits import Fits
from steepest._api.model import Model
from steepest._io import archive, checks, saving
from steepest._io.fields import Fields
from steepest._io.fits_fields import read_fits


def _model(fields: Fields) -> Model:
    fitted = saving.read_model(fields)
    checks.check_numbers(fields)
    checks.check_design(fitted.design)
    is_penalised = bool(fitted.penalty.ridge or fitted.penalty.lasso)
    checks.check_solution(fitted.solution, is_penalised, fitted.robust)
    if (basis := fitted.basis) and basis.scale is not None and basis.shift is not None:
        checks.check_change_of_variable(basis.terms, basis.scale, basis.shift)
    return Model(fitted)


def _accumulator(fields: Fields) -> Accumulator:
    accumulator = Accumulator()._restore(fields)
    checks.check_numbers(fields)
    checks.check_stream(accumulator._settings, accumulator._state.stream)
    return accumulator


def _fits(fields: Fields) -> Fits:
    fits = Fits(**read_fits(fields))
    subject, arrays = fits._subject, fields.arrays
    fitted = ~np.isnan(arrays["user_theta"]).all(axis=(1, 2))
    checks.check_numbers(fields, fitted)
    checks.check_design(subject.design)
    checks.check_keys(subject)
    if (span := subject.span) and "scale" in arrays:
        checks.check_change_of_variable(span, arrays["scale"][fitted], arrays["shift"][fitted])
    return fits


# By the header's "kind". A new kind of file needs its fields in `saving`, and a line here.
_READERS: dict[str, Callable[[Fields], Any]] = {
    "model": _model,
    "accumulator": _accumulator,
    "fits": _fits,
}


def load(path: str | os.PathLike[str]) -> Any:
    """Read what the `save` of a `Model`, `Accumulator` or `Fits` wrote. Nothing in it is executed.

    Parameters
    ----------
    path : str or path-like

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
