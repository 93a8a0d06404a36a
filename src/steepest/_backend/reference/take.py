"""A copy of some columns."""

from steepest._backend.matrix import Numbers


def take_columns(part: Numbers, columns: Numbers) -> Numbers:
    """A contiguous copy of part[:, columns], in its type. The indices are not negative."""
    return part.take(columns, axis=1) if part.flags.c_contiguous else part[:, columns]
