"""The one warning that sums up the fits that are missing, or not unique."""

import numpy as np

from steepest._api.fits import Fits
from steepest._backend import Numbers
from steepest._errors import RankWarning, warn
from steepest._fitted.positions import running_count
from steepest._fitted.sources import Batch
from steepest._report.table import counted


def warn_of_groups(fits: Fits, min_rows: int) -> None:
    short = fits.n_rows < min_rows
    _warn(fits, "group", min_rows, short, _deficient(fits, ~short))


def warn_of_windows(fits: Fits, batch: Batch) -> None:
    """Windows that are still filling are no surprise, unless there are no others."""
    fitted = fits.n_rows >= batch.min_rows
    if batch.unfitted is not None:
        fitted[batch.unfitted] = False
    if not fitted.any():
        assert batch.window is not None
        needed = batch.min_rows if batch.unfitted is None else batch.window.rows or 0
        message = f"every fit is NaN, since no window has {counted(needed, 'row')}; lower min_rows"
        return warn(message, RankWarning)
    short = None
    if batch.data.weights is not None:  # otherwise no window loses rows
        short = ~fitted & (running_count(fitted, batch.grouping) > 0)
    _warn(fits, "window", batch.min_rows, short, _deficient(fits, fitted))


def _deficient(fits: Fits, fitted: Numbers) -> Numbers | None:
    return None if fits.ridge else fitted & (fits.rank < len(fits.feature_names))


def _warn(
    fits: Fits, noun: str, min_rows: int, short: Numbers | None, deficient: Numbers | None
) -> None:
    notes = []
    if short is not None and short.any():
        lack = "no rows" if min_rows == 1 else f"fewer than {min_rows:,} rows"
        notes.append(f"{_some(fits, short)} {lack} that count, and so NaN")
    if deficient is not None and deficient.any():
        undetermined = fits._found.undetermined
        assert undetermined is not None
        if (is_open := undetermined.any(axis=1)).any():
            notes.append(
                f"{_some(fits, is_open)} too few rows, or features that are constant or depend on "
                "each other, and so NaN for some coefficients"
            )
        if (settled := deficient & ~is_open).any():
            notes.append(
                f"{_some(fits, settled)} features that are redundant in all the rows, and so the "
                "minimum-norm answer"
            )
    if notes:
        total = counted(len(fits), noun)
        warn(f"of {total}, {'; '.join(notes)}. `n_rows` and `rank` show which", RankWarning)


def _some(fits: Fits, mask: Numbers) -> str:
    count, first = int(np.count_nonzero(mask)), int(mask.argmax())
    name = f"row {first}" if fits.is_rolling else f"key {fits.keys[first]!s:.60}"
    return f"1 ({name}) has" if count == 1 else f"{count:,} (first: {name}) have"
