"""Fields of any older version, brought up to the current one.

Here are those that must be computed. A field that merely has a default declares it as `older`.
"""

import math

import numpy as np

from steepest._inputs.dataset import weight_unit
from steepest._io.declarations import INDEXES, typed
from steepest._io.design_fields import target_count
from steepest._io.fields import VERSION, Fields, Header
from steepest._solvers.gram import from_square


def upgrade(fields: Fields) -> Fields:
    for version in range(fields.header["version"], VERSION):
        fields = _STEPS[version](fields)
        fields.is_old = True
    return fields


def _from_3_to_4(old: Fields) -> Fields:
    """Version 4 only added fields."""
    return Fields(old.header | {"version": 4}, old.arrays)


def _from_2_to_3(old: Fields) -> Fields:
    header: Header = old.header | {"version": 3}
    arrays: dict[str, object] = dict(old.arrays)
    if "weight" in arrays and "log_weights" not in arrays:
        arrays["log_weights"] = _log_weights(old)
    if absorbed := header.get("absorbed"):
        categories = list(map(_key_from_2_to_3, absorbed["categories"]))
        header["absorbed"] = absorbed | {"categories": categories}
    if header.get("keys"):
        header["keys"] = list(map(_key_from_2_to_3, header["keys"]))
    rolling = header["kind"] == "fits" and header["rolling"]
    if rolling and rolling["half_life"] is not None:
        arrays |= _unknown_decay(old)
    return Fields(header, arrays)


def _unknown_decay(old: Fields) -> dict[str, object]:
    """Version 2 took decay for precision, and did not keep the sums that the right errors need."""
    fits, targets, size = old.arrays["stderr"].shape
    shapes = {
        "stderr": (fits, targets, size),
        "log_weights": (fits,),
        "decay_meat": (fits, size, size),
        "decay_counts": (fits, 3),
    }
    return {name: np.broadcast_to(np.nan, shape) for name, shape in shapes.items()}


def _key_from_2_to_3(old: Header) -> Header:
    """Version 2 had types for text and bytes, and turned zoned times into UTC without a trace."""
    kind, levels = typed(old["type"], str), old["levels"]
    if kind == "S":
        levels = [["bytes", level] for level in levels]
    zone = "" if "M8" in kind else None
    return old | {"type": "O" if kind in ("S", "U") else kind, "levels": levels, "zone": zone}


def _log_weights(old: Fields) -> float:
    """Σ log w follows from the sum of the weights only if they were all equal."""
    rows, weight = old.header["rows"], old.number("weight")
    if old.header["kind"] == "model":
        unit, uniform = old.number("weight_unit"), old.header["uniform_weights"]
    else:
        unit = weight_unit(old.number("heaviest"))
        uniform = weight == rows * (old.number("heaviest") / unit / unit)
    return rows * (math.log(weight / rows) + 2 * math.log(unit)) if uniform and rows else math.nan


def _from_1_to_2(old: Fields) -> Fields:
    header: Header = old.header | {"version": 2}
    arrays: dict[str, object] = dict(old.arrays)
    kind = header["kind"]
    if kind == "model":  # it lists its features, so it keeps its own coding of categories
        header["uniform_weights"] = _had_uniform_weights(old)
        arrays["weight_unit"] = 1.0
    if kind == "accumulator" and header["rows"]:
        # Its categories were judged as they came in, and stay accepted.
        header["inputs"] = [
            item | {"declared": item["levels"] is not None, "is_target": False}
            for item in header["inputs"]
        ]
    if kind in ("accumulator", "gram") and header["rows"]:
        arrays |= _gram_from_1_to_2(old)
    return Fields(header, arrays)


def _had_uniform_weights(old: Fields) -> bool:
    """Weights that do not add up to the count of rows are the only trace of a weighted fit."""
    return bool(old.number("weight") == old.header["rows"])


def _gram_from_1_to_2(old: Fields) -> dict[str, object]:
    """Version 1 held the whole square of [X Y], and sums in the weights as the user gave them."""
    size = len(old.arrays["mean_high"])
    features = size - target_count(INDEXES.read(old.header["target_shape"]))
    is_root = typed(old.header["root"], bool)
    matrix, corner = from_square(old.array("matrix", (size, size)), features, is_root)
    weight = old.number("weight")
    # The largest weight was not kept. Any value above the mean marks the weights as unequal.
    heaviest = 1.0 if _had_uniform_weights(old) else 2 * weight / old.header["rows"]
    unit = weight_unit(heaviest)
    scale = unit if is_root else unit * unit
    return {
        "weight": weight / unit / unit,
        "matrix": matrix / scale,
        "corner": corner / scale,
        "heaviest": heaviest,
    }


_STEPS = {1: _from_1_to_2, 2: _from_2_to_3, 3: _from_3_to_4}  # by the version they start from
