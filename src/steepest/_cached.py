"""A cached property that takes no lock."""

import functools
from typing import Any, Self, TypeVar, overload

T = TypeVar("T")


class cached_property(functools.cached_property[T]):  # noqa: TID251
    """Python 3.11's own holds one lock for all instances, which a forked child can inherit.

    Here threads that ask at once may each compute the value, and all get the first one stored.
    The base class is what documentation tools recognise.
    """

    attrname: str

    @overload
    def __get__(self, instance: None, owner: type[Any] | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type[Any] | None = None) -> T: ...
    def __get__(self, instance: object, owner: type[Any] | None = None) -> Self | T:
        if instance is None:
            return self
        value: T = instance.__dict__.setdefault(self.attrname, self.func(instance))
        return value
