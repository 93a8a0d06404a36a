"""The fields of many fits, and what they must satisfy."""

from typing import Any, NamedTuple

import numpy as np

from steepest._backend import Numbers
from steepest._backend.reference.sorting import Grouping
from steepest._fitted.subject import Rolling, Subject
from steepest._inputs.encoding import Design
from steepest._inputs.row_times import Times
from steepest._inputs.times import zone_called
from steepest._io.declarations import (
    COUNT,
    FLAG,
    INDEXES,
    SIZE,
    TEXT,
    Floats,
    Parts,
    Sizes,
    Value,
    check_arrays,
    nested,
    optional,
    read_arrays,
    read_values,
    require,
    write_arrays,
    write_values,
)
from steepest._io.design_fields import (
    DESIGN,
    are_distinct,
    check_change_of_variable,
    check_design,
    check_names,
    design_sizes,
    read_design,
    target_count,
)
from steepest._io.fields import Fields
from steepest._io.key_fields import GROUP_KEYS
from steepest._solvers.batch.solutions import Details, Solutions


class _Whole(NamedTuple):
    subject: Subject
    found: Solutions  # with its errors and its details


def _target_shape(whole: _Whole) -> list[int]:
    return [] if whole.subject.one_target else [whole.subject.apart or whole.found.theta.shape[1]]


def _words_of_times(whole: _Whole) -> Numbers | None:
    """The low and the high 32 bits of each, since float64 cannot hold all 64."""
    if (times := whole.subject.rolling and whole.subject.rolling.times) is None:
        return None
    return times.values.view(np.uint64).astype("<u8").view("<u4").reshape(-1, 2)


def _read_times(on: dict[str, Any], words: Numbers) -> Times:
    kind, zone = np.dtype(on["type"]), on["zone"]
    require(kind.kind in "iufmM" and kind.itemsize == 8, f"times cannot have the type {kind}")
    require((words < 1 << 32).all(), "its times are out of range")
    if zone is not None:
        require(kind.kind == "M", "only times can have a zone")
        zone_called(zone)
    bits = words.astype("<u4", order="C").view("<u8")[:, 0].astype(np.uint64)
    return Times(on["name"], bits.view(kind.newbyteorder("=")), zone)


_ON = nested(
    Value("name", TEXT),
    Value("type", TEXT, lambda times: times.values.dtype.str),
    Value("zone", optional(TEXT)),
)
_ROLLING = nested(
    Value("window", optional(COUNT)),
    Value("half_life", optional(SIZE)),
)

# The places are in a `_Whole`. The header begins with `DESIGN`.
_VALUES = (
    Value("intercept", FLAG, "subject.intercept"),
    Value("ridge", SIZE, "subject.ridge"),
    Value("target_shape", INDEXES, _target_shape),
    Value("fits", COUNT, lambda whole: len(whole.found.theta)),
    Value("keys", optional(GROUP_KEYS), "subject.keys"),
    Value("own_rows", FLAG, "subject.own_rows", older=False),
    Value("apart", FLAG, lambda whole: whole.subject.apart > 0, older=False),
    Value("of_targets", FLAG, "subject.of_targets", older=False),
    Value("rolling", optional(_ROLLING), lambda whole: whole.subject.rolling),
    Value("duration", optional(TEXT), "subject.rolling?.duration", older=None),
    Value("on", optional(_ON), "subject.rolling?.times", older=None),
)
# `_sizes` gives the dimensions.
_ARRAYS = (
    Floats("user_theta", "g, k, p+1", "found.theta"),
    Floats("stderr", "g, k, p+1", "found.stderr"),
    Floats("r2", "g, k", "found.r2"),
    Floats("rows", "g", "found.rows", "counts"),
    Floats("dropped", "g", lambda whole: whole.subject.dropped_counts, "counts", lacking=None),
    Floats("rank", "g", "found.rank", "counts", most="p"),
    Floats("residual_norm", "g, k", "found.residual_norm"),
    Floats("weight_unit", "", "found.weight_unit", "positive"),
    Floats("theta", "g, k, p+1", "found.details.theta"),
    Floats("scale", "g, shifted", "found.details.scale", "positive"),
    Floats("shift", "g, shifted", "found.details.shift", "finite"),
    Floats("weight", "g", "found.details.weight", "positive"),
    Floats("log_weights", "g", "found.details.log_weights"),
    Floats("uniform_weights", "g", "found.details.uniform_weights", "flags"),
    Floats("mean", "g, p+k", "found.details.mean", "finite"),
    Floats("norms", "g, p+k", "found.details.norms", "finite"),
    Floats("roots", "g, p, p", "found.details.roots"),
    Floats("excess", "g", "found.details.excess", "counts", most="p"),
    Floats("own_weight_unit", "g", "found.details.weight_unit", "positive"),
    Floats("undetermined", "g, p+1", "found.undetermined", "flags", lacking=None),
    Floats("decay_meat", "decayed, p+1, p+1", "found.details.meat"),
    Floats("decay_counts", "decayed, 3", "found.details.decay_counts"),
    Floats("times", "timed, 2", _words_of_times, "counts"),
    Floats("bounds", "bounds", "subject.rolling?.grouping.bounds", "counts", most="m"),
    Floats("order", "m", "subject.rolling?.grouping.order", "counts", most="m-1", lacking=None),
)


def _sizes(fields: Fields, design: Design, k: int, m: int, parts: Parts) -> Sizes:
    """None for the dimensions of the arrays that these fits lack. There are g fits, of m rows."""
    sizes = design_sizes(design, k)
    g, rolling = parts["derived"]["fits"], parts["derived"]["rolling"]
    decays = rolling and rolling[""]["half_life"] is not None and not parts["subject"]["ridge"]
    return sizes | {
        "2": 2,
        "3": 3,
        "timed": m if parts["rolling"]["times"] else None,
        "g": g,
        "m": m,
        "m-1": m - 1,
        "shifted": sizes["columns"] if "scale" in fields.arrays else None,
        "decayed": g if decays else None,
        "bounds": len(fields.arrays["bounds"]) if rolling else None,
    }


def fits_fields(subject: Subject, found: Solutions) -> Fields:
    whole = _Whole(subject, found)
    header = {"kind": "fits"} | write_values(DESIGN, subject.design) | write_values(_VALUES, whole)
    return Fields(header, write_arrays(_ARRAYS, whole))


def read_fits(fields: Fields) -> tuple[Subject, Solutions]:
    parts = read_values(_VALUES, fields.header, fields.is_old)
    derived, keys = parts["derived"], parts["subject"]["keys"]
    g, shape = derived["fits"], derived["target_shape"]
    if derived["rolling"] is None and (keys is None or keys.count != g):
        raise ValueError(f"it lacks a key for each of its {g:,} fits")
    if parts["subject"]["of_targets"] and (shape or derived["rolling"]):
        raise ValueError("a fit for each target cannot have several targets or a window")
    design, k = read_design(fields), target_count(shape)
    apart, own_rows = k * derived["apart"], parts["subject"]["own_rows"]
    m, spare = divmod(g, apart or 1)
    require(not own_rows or bool(shape and derived["rolling"]), "its targets cannot have own rows")
    require(not apart or (own_rows and not spare), "its fits do not divide among its targets")
    read_arrays(_ARRAYS, fields, _sizes(fields, design, 1 if apart else k, m, parts), parts)
    rolling = None
    if derived["rolling"] is not None:
        on, duration = parts["rolling"]["times"], parts["rolling"]["duration"]
        times = on and _read_times(on[""] | on["derived"], derived["times"])
        grouping, lengths = Grouping(**parts["grouping"]), derived["rolling"][""]
        rolling = Rolling(grouping=grouping, duration=duration, times=times, **lengths)
        require(rolling.half_life != 0, "its half_life is zero")
        _check_grouping(rolling.grouping, m, keys.count if keys else 1)
    details = Details(**parts["details"])
    _, divisor, df = (None,) * 3 if details.decay_counts is None else details.decay_counts.T
    known = parts["subject"] | {"dropped": derived["dropped"], "apart": apart}
    subject = Subject(design=design, one_target=not shape, rolling=rolling, **known)
    return subject, Solutions(details=details, df=df, divisor=divisor, **parts["found"])


def _check_grouping(grouping: Grouping, rows: int, groups: int) -> None:
    bounds, order = grouping
    spare = len(bounds) - 1 - groups  # the rows without a key
    if spare not in (0, 1) or bounds[0] or bounds[-1] != rows or (np.diff(bounds) < 0).any():
        raise ValueError("its bounds do not divide its rows among its groups")
    if order is not None and not np.bincount(order, minlength=rows).all():
        raise ValueError("its order leaves out a row")


def checked_fits(fields: Fields) -> tuple[Subject, Solutions]:
    """`read_fits` checks types and shapes. This also checks that the values agree."""
    subject, found = read_fits(fields)
    arrays, fitted = fields.arrays, np.asarray(~np.isnan(found.theta).all(axis=(1, 2)))
    check_arrays(_ARRAYS, fields, fitted)
    targets = len(found.theta) if subject.of_targets else subject.apart or found.theta.shape[1]
    check_names(subject.design, targets)
    check_design(subject.design)
    require(not subject.keys or are_distinct(subject.keys.names), "two of its keys have one name")
    if found.df is not None:
        known = ~np.isnan(arrays["decay_counts"]).any(axis=1)
        require(np.isfinite(arrays["decay_meat"][known]).all(), "decay_meat is not finite")
    if (span := subject.span) and "scale" in arrays:
        check_change_of_variable(span, arrays["scale"][fitted], arrays["shift"][fitted])
    return subject, found
