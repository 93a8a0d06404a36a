"""Tables, summaries and warnings: results laid out for reading."""

from steepest._io import retired


def __getattr__(name: str) -> object:
    """Old pickles look for their tables here."""
    return retired.member(__name__, name)
