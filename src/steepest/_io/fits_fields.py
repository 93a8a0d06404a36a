"""`Fits` to and from the fields of the current format. docs/file-format.md describes each."""

from typing import Any

import numpy as np

from steepest._backend import Numbers
from steepest._backend.reference.sorting import Grouping
from steepest._fitted.sources import Saved
from steepest._fitted.subject import Rolling, Subject
from steepest._inputs.key import read_key
from steepest._inputs.row_groups import GroupKeys
from steepest._io.design_fields import design_header, read_design
from steepest._io.fields import Fields, index, target_count, typed
from steepest._io.key_fields import key_fields, saved_labels
from steepest._solvers.batch.solutions import Details, Solutions


def fits_fields(subject: Subject, found: Solutions) -> Fields:
    """`found` has its errors and its details."""
    details, keys, rolling = found.details, subject.keys, subject.rolling
    assert details is not None
    header = {
        "kind": "fits",
        **design_header(subject.design),
        "intercept": subject.intercept,
        "ridge": float(subject.ridge),
        "target_shape": [] if subject.one_target else [found.theta.shape[1]],
        "fits": len(found.theta),
        "keys": keys and list(map(key_fields, keys.keys)),
        "rolling": rolling and {"window": rolling.window, "half_life": rolling.half_life},
    }
    arrays = {
        "user_theta": found.theta,
        "stderr": found.stderr,
        "r2": found.r2,
        "rows": found.rows,
        "dropped": subject.dropped,
        "rank": found.rank,
        "residual_norm": found.residual_norm,
        "weight_unit": found.weight_unit,
        "theta": details.theta,
        "scale": details.scale,
        "shift": details.shift,
        "weight": details.weight,
        "log_weights": details.log_weights,
        "uniform_weights": details.uniform_weights,
        "mean": details.mean,
        "norms": details.norms,
        "roots": details.roots,
        "excess": details.excess,
        "own_weight_unit": details.weight_unit,
        "undetermined": found.undetermined,
        "decay_meat": details.meat,
        "decay_counts": details.decay_counts,
        "bounds": rolling and rolling.grouping.bounds,
        "order": rolling and rolling.grouping.order,
    }
    return Fields(header, arrays)


def read_fits(fields: Fields) -> dict[str, Any]:
    """The arguments of `Fits`."""
    header = fields.header
    g, keys = index(header["fits"]), _keys(header["keys"])
    if header["rolling"] is None and (keys is None or keys.count != g):
        raise ValueError(f"it lacks a key for each of its {g:,} fits")
    subject = Subject(
        design=read_design(header),
        intercept=typed(header["intercept"], bool),
        ridge=float(header["ridge"]),
        one_target=not header["target_shape"],
        keys=keys,
        rolling=None if header["rolling"] is None else _rolling(fields, g, keys),
        dropped=_counts(fields, "dropped", g) if "dropped" in fields.arrays else None,
    )
    found = _solutions(fields, subject, g)
    return {
        "_subject": subject,
        "_found": found,
        "_source": Saved(found, subject.span, subject.intercept),
    }


def _solutions(fields: Fields, subject: Subject, g: int) -> Solutions:
    design, array, k = subject.design, fields.array, target_count(fields.header)
    columns = design.width if design.inputs is None else len(design.columns)
    p = columns if design.terms is None else len(design.terms)
    shifted = "scale" in fields.arrays
    details = Details(
        theta=array("theta", g, k, p + 1),
        scale=array("scale", g, columns) if shifted else None,
        shift=array("shift", g, columns) if shifted else None,
        weight=array("weight", g),
        log_weights=array("log_weights", g),
        uniform_weights=array("uniform_weights", g) != 0,
        mean=array("mean", g, p + k),
        norms=array("norms", g, p + k),
        roots=array("roots", g, p, p),
        excess=_counts(fields, "excess", g, p),
        weight_unit=array("own_weight_unit", g),
    )
    found = Solutions(
        theta=array("user_theta", g, k, p + 1),
        rows=_counts(fields, "rows", g),
        rank=_counts(fields, "rank", g, p),
        r2=array("r2", g, k),
        residual_norm=array("residual_norm", g, k),
        weight_unit=fields.number("weight_unit"),
        stderr=array("stderr", g, k, p + 1),
        details=details,
    )
    if "undetermined" in fields.arrays:
        found.undetermined = array("undetermined", g, p + 1) != 0
    if subject.rolling and subject.rolling.half_life is not None and not subject.ridge:
        details.meat = array("decay_meat", g, p + 1, p + 1)
        details.decay_counts = array("decay_counts", g, 3)
        found.df = details.decay_counts[:, 2]
    return found


def _counts(fields: Fields, name: str, size: int, most: int = 1 << 53) -> Numbers:
    values = fields.array(name, size)
    if not ((values >= 0) & (values <= most) & (np.floor(values) == values)).all():
        raise ValueError(f"{name} must hold whole numbers from 0 to {most}")
    return values.astype(np.int64)


def _keys(saved: Any) -> GroupKeys | None:
    if saved is None:
        return None
    columns = map(saved_labels, saved)
    keys = tuple(read_key(labels, name)._replace(zone=zone) for name, labels, zone in columns)
    if len({len(key.codes) for key in keys}) != 1:
        raise ValueError("its keys are not of one length")
    return GroupKeys(tuple(key.name for key in keys), keys)


def _rolling(fields: Fields, rows: int, keys: GroupKeys | None) -> Rolling:
    window, half_life = (fields.header["rolling"][name] for name in ("window", "half_life"))
    bounds = _counts(fields, "bounds", len(fields.arrays["bounds"]), rows)
    order = _counts(fields, "order", rows, rows - 1) if "order" in fields.arrays else None
    spare = len(bounds) - 1 - (keys.count if keys else 1)
    if spare not in (0, 1) or bounds[0] or bounds[-1] != rows or (np.diff(bounds) < 0).any():
        raise ValueError("its bounds do not divide its rows among its groups")
    if order is not None and not np.bincount(order, minlength=rows).all():
        raise ValueError("its order leaves out a row")
    return Rolling(
        None if window is None else index(window),
        None if half_life is None else typed(half_life, float),
        Grouping(bounds, order),
    )
