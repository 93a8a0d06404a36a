"""An import finder for the modules that old pickles name, and that no longer exist.

`import steepest` installs it. It stands last among the finders, so only an import that would
have failed reaches it, and it loads nothing until then.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

_PUBLIC = None  # the public class of the same name, whose `__setstate__` takes the old state

# By module, each class's stand-in in `old_pickles`.
_MODULES: dict[str, dict[str, str | None]] = {
    "steepest._accumulator": {"Accumulator": _PUBLIC, "_State": "State"},
    "steepest._backend.view": {"Expansion": "Record"},
    "steepest._inputs.design": {"Design": "Record", "Input": "Input"},
    "steepest._inputs.layout": {"Layout": "Record", "Column": "Column", "Settings": "Settings"},
    "steepest._model": {"Model": _PUBLIC},
    "steepest._report": {"CoefficientTable": _PUBLIC, "Report": _PUBLIC, "Grid": "Grid"},
    "steepest._solvers.basis": {"Basis": "Record"},
    "steepest._solvers.inference": {"Inference": "Record"},
    "steepest._solvers.solution": {"Solution": "Record", "Dependence": "Record"},
    "steepest._solvers.summary": {"Summary": "Record"},
    "steepest._tally": {"Tally": "Tally", "Variables": "Variables"},
}


def member(module: str, name: str) -> object:
    """What an old pickle means by this address."""
    if name not in _MODULES[module]:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    if (stand_in := _MODULES[module][name]) is _PUBLIC:
        return getattr(import_module("steepest"), name)
    return getattr(import_module("steepest._io.old_pickles"), stand_in)


class _Finder:
    """Its own loader, too."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in _MODULES:
            return None
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """None asks for an ordinary, empty module."""

    def exec_module(self, module: ModuleType) -> None:
        for name in _MODULES[module.__name__]:
            setattr(module, name, member(module.__name__, name))


def install() -> None:
    sys.meta_path.append(_Finder())
