"""The library's own warnings and errors."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


class RankWarning(RuntimeWarning):
    """Some features depend on each other, exactly or nearly."""


class ConvergenceWarning(RuntimeWarning):
    """An iterative fit stopped before it met its tolerance."""


class DivergenceWarning(RuntimeWarning):
    """The learning rate is too large, and the cost is rising."""


class DivergenceError(OverflowError, ValueError):
    """The learning rate is so large that the cost overflowed."""


class NotFinite(ValueError):
    """A pass met NaN or infinity. The API function that knows the arguments' names says where."""


class NotInMemory(TypeError):
    """A lazy source was given to a call that needs its rows in memory."""


@contextmanager
def importing_extra(feature: str, package: str) -> Iterator[None]:
    """Say how to install a missing package. Its own name works wherever steepest came from."""
    try:
        yield
    except ModuleNotFoundError as error:
        name = package.partition("[")[0]
        raise ImportError(f'{feature} needs {name}: pip install "{package}"') from error


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the line that called into the library."""
    package = os.path.dirname(__file__) + os.sep
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
