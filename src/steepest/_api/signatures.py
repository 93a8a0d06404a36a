"""The public signatures: what type checkers accept as data, and what `help` shows."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias, TypeVar

from numpy.typing import ArrayLike

Public = TypeVar("Public", bound=Callable[..., Any])


class _Shaped(Protocol):
    """A data frame or a series."""

    @property
    def shape(self) -> Any: ...


class _SparseLike(Protocol):
    def toarray(self) -> Any: ...


# Data in memory. The sequences include a name, a list of names, and a list with gaps.
DataLike: TypeAlias = ArrayLike | Sequence[Any] | Mapping[Any, Any] | _Shaped | _SparseLike


def short_signature(public: Public) -> Public:
    """Have `help` show a function, or a class's methods, with names and defaults alone.

    The docstring gives the types in words. Written out, `ArrayLike` alone takes 400 characters.
    """
    for function in vars(public).values() if isinstance(public, type) else [public]:
        if inspect.isfunction(function):
            full = inspect.signature(function)
            bare = [each.replace(annotation=each.empty) for each in full.parameters.values()]
            vars(function)["__signature__"] = inspect.Signature(bare)
    return public
