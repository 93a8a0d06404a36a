"""The one warning that sums up the fits that are missing, or not unique."""

import numpy as np

from steepest._backend import Numbers
from steepest._backend.reference.sorting import Grouping
from steepest._errors import RankWarning, warn
from steepest._fitted.deferred import Batch
from steepest._fitted.subject import Subject
from steepest._report.listing import as_records
from steepest._report.table import counted
from steepest._solvers.batch.solutions import Solutions


def warn_of_groups(subject: Subject, found: Solutions, min_rows: int) -> None:
    short = found.rows < min_rows
    noun = "target" if subject.of_targets else "group"
    _warn(subject, found, noun, min_rows, short, _deficient(subject, found, ~short))


def warn_of_windows(subject: Subject, found: Solutions, batch: Batch) -> None:
    """Windows that are still filling are no surprise, unless there are no others."""
    assert batch.window is not None
    has_gaps = batch.data.weights is not None or subject.apart > 0
    may_shrink = has_gaps or batch.window.spans is not None
    if found.full_rank and not may_shrink and found.rows[-1] >= batch.min_rows:
        return None
    fitted = found.rows >= batch.min_rows
    by_target = fitted.reshape(-1, batch.data.X.rows)
    if batch.unfitted is not None:
        by_target[:, batch.unfitted] = False
    if not fitted.any():
        needed = batch.min_rows if batch.unfitted is None else batch.window.rows or 0
        message = f"every fit is NaN, since no window has {counted(needed, 'row')}; lower min_rows"
        return warn(message, RankWarning)
    short = None
    if may_shrink:
        short = _lapsed(by_target, batch.grouping)
        short[~by_target.any(axis=1)] = True  # a target with no fit at all
        short = short.ravel()
    deficient = None if found.full_rank else _deficient(subject, found, fitted)
    _warn(subject, found, "window", batch.min_rows, short, deficient)


def _lapsed(fitted: Numbers, grouping: Grouping) -> Numbers:
    """(k, g): the windows that have no fit though an earlier one of their group and target has."""
    bounds, order = grouping
    ordered = (fitted if order is None else fitted.take(order, axis=1)).ravel()
    is_first = np.zeros(fitted.shape, bool)
    is_first[:, bounds[:-1][np.diff(bounds) > 0]] = True
    begins = is_first.ravel()
    # Cut into runs that are all fitted or all not. Only a group's first run has no fit before it.
    starts = np.flatnonzero(begins | np.append(True, ordered[1:] != ordered[:-1]))
    is_lapse = ~ordered[starts] & ~begins[starts]
    if not is_lapse.any():
        return np.zeros(fitted.shape, bool)
    lapsed = is_lapse.repeat(np.diff(starts, append=fitted.size)).reshape(fitted.shape)
    if order is not None:
        lapsed[:, order] = lapsed.copy()
    return lapsed


def _deficient(subject: Subject, found: Solutions, fitted: Numbers) -> Numbers | None:
    return None if subject.ridge else fitted & (found.rank < len(subject.design.feature_names))


def _warn(
    subject: Subject,
    found: Solutions,
    noun: str,
    min_rows: int,
    short: Numbers | None,
    deficient: Numbers | None,
) -> None:
    notes = []
    if short is not None and short.any():
        lack = "no rows" if min_rows == 1 else f"fewer than {min_rows:,} rows"
        notes.append(f"{_some(subject, short)} {lack} that count, and so NaN")
    if deficient is not None and deficient.any():
        undetermined = found.undetermined
        assert undetermined is not None
        is_open = np.zeros(len(undetermined), bool)
        is_open[np.flatnonzero(undetermined) // undetermined.shape[1]] = True  # as a rule, few
        if is_open.any():
            notes.append(
                f"{_some(subject, is_open)} too few rows, or features that are constant or depend "
                "on each other, and so NaN for some coefficients"
            )
        if (settled := deficient & ~is_open).any():
            notes.append(
                f"{_some(subject, settled)} features that are redundant in all the rows, and so "
                "the minimum-norm answer"
            )
    if notes:
        total = counted(len(found.rows), noun)
        warn(f"of {total}, {'; '.join(notes)}. `n_rows` and `rank` show which", RankWarning)


def _some(subject: Subject, mask: Numbers) -> str:
    count, first = int(np.count_nonzero(mask)), int(mask.argmax())
    if subject.apart:
        target, row = divmod(first, len(mask) // subject.apart)
        names = subject.design.target_names
        name = f"row {row} of target {names[target] if names else target!r:.60}"
    elif subject.rolling:
        name = f"row {first}"
    else:
        name = f"key {as_records(subject.keys)[first] if subject.keys else first!s:.60}"
    return f"1 ({name}) has" if count == 1 else f"{count:,} (first: {name}) have"
