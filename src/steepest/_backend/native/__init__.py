"""The extension as a backend, and its thread pool as threadpoolctl sees it."""

import os
from types import MethodType

import steepest._backend.native._steepest_core as core
from steepest._backend.machine import usable_cpus
from steepest._backend.pools import threadpoolctl

best_isa = core.best_isa
default_threads = core.default_threads


class Native:
    """The binding's passes, each with these settings as its first argument."""

    def __init__(self, isa: int, threads: int) -> None:
        self._settings = core.Settings(isa, threads)

    def __getattr__(self, name: str) -> MethodType:
        """Called once for each pass, which then is an ordinary attribute."""
        found = MethodType(getattr(core, name), self._settings)
        setattr(self, name, found)
        return found


class PoolController(threadpoolctl.LibController):  # type: ignore[misc]
    user_api = internal_api = "steepest"
    filename_prefixes = ("_steepest_core",)
    check_symbols = ("steepest_get_num_threads",)

    def get_num_threads(self) -> int:
        return core.default_threads()

    def set_num_threads(self, num_threads: int) -> None:
        core.set_default_threads(num_threads)

    def get_version(self) -> None:
        return None


def _threads_from_environment() -> int:
    if ours := os.environ.get("STEEPEST_NUM_THREADS"):
        if not ours.isdecimal() or int(ours) < 1:
            raise ValueError(f"STEEPEST_NUM_THREADS must be a positive integer, not {ours!r}")
        return int(ours)
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(outermost) if outermost.isdecimal() and int(outermost) else usable_cpus()


core.set_default_threads(_threads_from_environment())
threadpoolctl.register(PoolController)
