"""The fields of a `Gram`, alone or within a stream."""

from typing import Any

import numpy as np

from steepest._backend import Array
from steepest._io.fields import (
    Fields,
    Header,
    index,
    target_count,
    typed,
)
from steepest._solvers.gram import Gram


def gram_fields(gram: Gram) -> Fields:
    """A Gram on its own, as an estimator holds it."""
    header, arrays = gram_parts(gram)
    header["kind"] = "gram"
    header["width"] = gram.features
    header["target_shape"] = [len(gram.corner)]
    arrays["noise"] = np.full(gram.features, gram.eps)
    return Fields(header, arrays)


def read_gram(fields: Fields) -> Gram:
    features = index(fields.header["width"])
    return gram_from(fields, features, fields.array("noise", features))


def gram_parts(gram: Gram) -> tuple[Header, dict[str, Any]]:
    header = {"rows": int(gram.rows), "root": bool(gram.is_root)}
    return header, {
        "weight": gram.weight,
        "mean_high": gram.shift,
        "mean_low": gram.offset,
        "matrix": gram.matrix,
        "corner": gram.corner,
        "heaviest": gram.heaviest,
        "log_weights": gram.log_weights,
    }


def gram_from(fields: Fields, p: int, noise: Array | float) -> Gram:
    k = target_count(fields.header)
    return Gram(
        features=p,
        rows=index(fields.header["rows"]),
        weight=fields.number("weight"),
        shift=fields.array("mean_high", p + k),
        offset=fields.array("mean_low", p + k),
        matrix=fields.array("matrix", p, p + k),
        corner=fields.array("corner", k),
        is_root=typed(fields.header["root"], bool),
        eps=noise,
        heaviest=fields.number("heaviest"),
        log_weights=fields.number("log_weights"),
    )
