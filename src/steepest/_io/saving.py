"""Objects to and from the fields of the current format. docs/file-format.md describes each.

Every field is spelled out here, so that no change to a class can change the format unnoticed.
"""

from steepest._io.design_fields import design_header, read_design
from steepest._io.gram_fields import gram_fields, read_gram
from steepest._io.model_fields import model_fields, read_model
from steepest._io.stream_fields import accumulator_fields, read_accumulator

__all__ = [
    "accumulator_fields",
    "design_header",
    "gram_fields",
    "model_fields",
    "read_accumulator",
    "read_design",
    "read_gram",
    "read_model",
]
