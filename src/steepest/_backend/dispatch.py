"""A backend that also takes a `DesignMatrix` or a `WithinMatrix`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

from steepest._backend.design_matrix import DesignMatrix
from steepest._backend.matrix import View
from steepest._backend.within_matrix import WithinMatrix
from steepest._cached import cached_property

if TYPE_CHECKING:  # it would load every pass
    from steepest._backend.passes import Backend


class _Dispatch:
    """Sends each pass over such a matrix to the passes of its type, and any other straight on."""

    def __init__(self, passes: Backend) -> None:
        self._passes = passes

    @cached_property
    def _design_passes(self) -> Backend:
        from steepest._backend.design_passes import DesignPasses  # loads the numpy backend too

        return DesignPasses(self._passes)

    @cached_property
    def _within_passes(self) -> Backend:
        from steepest._backend.within_passes import WithinPasses

        return WithinPasses(cast("Backend", self))

    def __getattr__(self, name: str) -> Any:
        """Called once for each pass, which then is an ordinary attribute."""
        plain = getattr(self._passes, name)

        def verb(X: object, *others: object, **named: object) -> Any:
            if type(X) is not View:
                if type(X) is DesignMatrix:
                    return getattr(self._design_passes, name)(X, *others, **named)
                if type(X) is WithinMatrix:
                    return getattr(self._within_passes, name)(X, *others, **named)
                if not isinstance(X, View):  # this pass reads no view, so it needs no dispatch
                    setattr(self, name, plain)
            return plain(X, *others, **named) if named else plain(X, *others)

        found = plain if name.startswith("sparse_") else verb  # DesignPasses is built on those
        setattr(self, name, found)
        return found


def with_design_matrices(passes: object) -> Backend:
    return cast("Backend", _Dispatch(cast("Backend", passes)))
