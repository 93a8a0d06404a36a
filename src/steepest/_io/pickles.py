"""Fields as the state of a pickle: built-in types and numpy arrays, and no class of ours."""

import json
from typing import Any

from steepest._io import old_pickles
from steepest._io.fields import Fields, check_not_newer
from steepest._io.migrations import upgrade

_JSON = json.JSONDecoder()


def pack(fields: Fields) -> dict[str, Any]:
    return {"header": fields.header_text(), "arrays": fields.arrays}


def unpack(state: Any) -> Fields:
    """The current version's fields, from what `pack` gave or what an old pickle holds."""
    if not (isinstance(state, dict) and "header" in state):
        state = pack(old_pickles.as_version_1(state))
    header = _JSON.raw_decode(state["header"])[0]
    check_not_newer(header["version"], "this pickle")
    fields = Fields(header)
    fields.arrays = state["arrays"]  # `pack` gave them as float64
    return upgrade(fields)


def split_gram(state: dict[str, Any]) -> tuple[dict[str, Any], Fields | None]:
    """An estimator's ordinary attributes, and the fields of its Gram if it has one."""
    attributes = dict(state)
    for key in ("gram", old_pickles.GRAM_ATTRIBUTE):
        if key in attributes:
            gram = attributes.pop(key)
            return attributes, unpack(gram)
    return attributes, None
