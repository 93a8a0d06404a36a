"""Which backend is in force, per thread and per task."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from steepest import _progress
from steepest._backend.dispatch import with_design_matrices
from steepest._errors import warn

if TYPE_CHECKING:  # it would load every pass
    from steepest._backend.passes import Backend

try:
    from steepest._backend import native

    _MISSING = None
except ImportError as error:
    _MISSING = (
        "the native extension was not built, as happens without a working C++20 compiler; "
        "install GCC or Clang, then reinstall with `pip install -v --no-cache-dir`"
        if isinstance(error, ModuleNotFoundError) and str(error.name).endswith("_steepest_core")
        else f"the native extension did not load ({error})"
    )

ISAS = ("baseline", "avx2", "avx512")


class BackendInfo(NamedTuple):
    """What `backend_info` returns.

    Attributes
    ----------
    backend : {"native", "numpy"}
    isa : {"baseline", "avx2", "avx512"} or None
        The native kernels in use. Baseline is SSE2 or NEON.
    threads : int
        The most threads that a native pass uses. 1 on numpy, whose BLAS keeps its own.
    why : str
        The reason for this backend.

    Examples
    --------
    >>> import steepest
    >>> steepest.backend_info().threads >= 1
    True
    """

    backend: str
    isa: str | None
    threads: int
    why: str


class _Choice(NamedTuple):
    name: str
    why: str
    isa: str
    threads: int  # 0 is the process-wide default
    backend: Backend


def _choose(name: str, why: str, isa: str, threads: int) -> _Choice:
    if name not in ("native", "numpy"):
        raise ValueError(
            f"the backend must be 'native' or 'numpy', not {name!r} ({why}); a GPU is not supported"
        )
    if isa not in ISAS:
        raise ValueError(f"the ISA must be one of {', '.join(ISAS)}, not {isa!r}")
    if name == "numpy":
        from steepest._backend.passes import Backend

        return _Choice(name, why, isa, threads, with_design_matrices(Backend()))
    if _MISSING:
        raise ImportError(f"the native backend was {why}, but {_MISSING}")
    passes = native.Native(ISAS.index(isa), threads)
    return _Choice(name, why, isa, threads, with_design_matrices(passes))


def _default_isa() -> str:
    isa = os.environ.get("STEEPEST_ISA") or ISAS[-1]
    if isa not in ISAS:
        raise ValueError(f"STEEPEST_ISA must be one of {', '.join(ISAS)}, not {isa!r}")
    return isa


@cache
def _default() -> _Choice:
    isa = _default_isa()
    if name := os.environ.get("STEEPEST_BACKEND"):
        return _choose(name, "asked for by STEEPEST_BACKEND", isa, 0)
    if _MISSING:
        warn(f"steepest is running on numpy, which is slower: {_MISSING}", RuntimeWarning)
        return _choose("numpy", _MISSING, isa, 0)
    return _choose("native", "the native extension loaded", isa, 0)


_configured: ContextVar[_Choice | None] = ContextVar("backend", default=None)


def backend() -> Backend:
    return (_configured.get() or _default()).backend


def backend_info() -> BackendInfo:
    """Say which backend is in force, and why.

    Returns
    -------
    BackendInfo
        With the fields `backend`, `isa`, `threads` and `why`.

    Examples
    --------
    >>> import steepest
    >>> with steepest.config(backend="numpy"):
    ...     steepest.backend_info()
    BackendInfo(backend='numpy', isa=None, threads=1, why='asked for by config')
    """
    name, why, cap, threads, _ = _configured.get() or _default()
    if name == "numpy":
        return BackendInfo(name, None, 1, why)
    isa = ISAS[min(ISAS.index(cap), native.best_isa())]
    return BackendInfo(name, isa, threads or native.default_threads(), why)


@contextmanager
def config(
    *,
    backend: str | None = None,
    threads: int | None = None,
    isa: str | None = None,
    progress: bool | None = None,
) -> Iterator[None]:
    """Change settings inside a `with` block, for the current thread or task only.

    Parameters
    ----------
    backend : {"native", "numpy"}, optional
        Asking for "native" when the extension is missing is an ImportError.
    threads : int, optional
        The most threads that a native pass may use. BLAS keeps its own setting.
    isa : {"baseline", "avx2", "avx512"}, optional
        A cap on the instruction set.
    progress : bool, optional
        False turns the progress bar off.

    Examples
    --------
    >>> import steepest
    >>> with steepest.config(threads=1, progress=False):
    ...     steepest.backend_info().threads
    1
    """
    outer = _configured.get()
    if threads is None:
        threads = outer.threads if outer else 0
    elif (threads := operator.index(threads)) < 1:
        raise ValueError(f"threads must be at least 1, not {threads}")
    if isa is None:
        isa = outer.isa if outer else _default_isa()
    name, why = (outer or _default())[:2] if backend is None else (backend, "asked for by config")
    choice = _configured.set(_choose(name, why, isa, threads))
    bar = _progress.enabled.set(_progress.enabled.get() if progress is None else progress)
    try:
        yield
    finally:
        _progress.enabled.reset(bar)
        _configured.reset(choice)
