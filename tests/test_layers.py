"""Each layer imports only from itself and from those that it is built on."""

import ast
import re
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import steepest

PACKAGE = Path(steepest.__file__).parent
CORE = Path(__file__).parents[1] / "csrc"

BOTTOM = {"_cached", "_errors", "_progress"}
NUMERICS = BOTTOM | {"_backend", "_inputs", "_solvers"}
FITTED = NUMERICS | {"_inference", "_fitted"}
JOBS = FITTED | {"_jobs"}
API = JOBS | {"_io", "_report", "_api"}
ADAPTERS = ("course", "dask", "plot", "sklearn")
BUILT_ON = {
    "_cached": set(),
    "_errors": set(),
    "_progress": set(),
    "_backend": BOTTOM,
    "_inputs": BOTTOM | {"_backend"},
    "_solvers": BOTTOM | {"_backend", "_inputs"},
    "_inference": NUMERICS,
    "_fitted": FITTED,
    "_jobs": FITTED,
    "_io": JOBS,
    "_report": JOBS | {"_io"},  # its tables can be pickled
    "_api": API,
    **dict.fromkeys(ADAPTERS, API - {"_inference"}),
    "__init__": API | set(ADAPTERS),  # it names them for type checkers
}
# Which backend runs is the backend layer's secret.
IMPLEMENTATIONS = {"steepest._backend.native"}
CORE_BUILT_ON = {"runtime": set(), "tiles": {"runtime"}, "passes": {"runtime", "tiles"}}


def imports(source, package):
    """The dotted names of ours that the source imports, at any depth of nesting."""
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names |= {f"{module}.{alias.name}" for alias in node.names}
    return {name for name in names if name.partition(".")[0] == "steepest"}


def is_allowed(layer, name):
    if layer != "_backend" and ".".join(name.split(".")[:3]) in IMPLEMENTATIONS:
        return False
    imported_layer = name.removeprefix("steepest.").partition(".")[0]
    return imported_layer in BUILT_ON[layer] | {layer}


def modules(layer):
    """The dotted name, the package and the source of each module in a layer."""
    paths = [*PACKAGE.glob(f"{layer}.py"), *PACKAGE.glob(f"{layer}/**/*.py")]
    assert paths
    for path in paths:
        package = ".".join(path.parent.relative_to(PACKAGE.parent).parts)
        name = package if path.stem == "__init__" else f"{package}.{path.stem}"
        yield name, package, path.read_text(encoding="utf-8")


def find_circle(sources):
    """Modules that import each other in a circle, or None, from (name, package, source)."""
    imported = {name: imports(source, package) for name, package, source in sources}
    # An imported name is a module, perhaps the compiled one, or else a member of a module.
    known = {*imported, "steepest._backend.native._steepest_core"}
    graph = {
        module: {name if name in known else name.rpartition(".")[0] for name in names}
        for module, names in imported.items()
    }
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return None


def private_members_used(source):
    """The private members of Model that the source reads or writes, on anything but self."""
    members = {*dir(steepest.Model), *steepest.Model.__annotations__}
    private = {name for name in members if name.startswith("_") and not name.startswith("__")}
    used = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self":
            used.add(node.attr)
        elif isinstance(node, ast.Constant):  # as getattr takes it
            used.add(node.value)
    return used & private


def forbidden_includes(layer, source):
    """Every layer may include tuning.hpp, which lies above their folders."""
    allowed = CORE_BUILT_ON[layer] | {layer, "tuning.hpp"}
    included = set(re.findall(r'#include "([^/"]+)', source))
    python = set(re.findall(r"Python\.h", source))
    return (included - allowed) | python


def shared_names(homes):
    """From (name, where) pairs, each name that has several homes, with those."""
    found = {}
    for name, where in homes:
        found.setdefault(name, []).append(where)
    return {name: places for name, places in found.items() if len(places) > 1}


def all_modules():
    return [module for layer in BUILT_ON for module in modules(layer)]


def test_no_two_modules_share_a_name():
    """The numpy form of a pass has the name of its native form's folder, and is counted apart."""
    passes = {path.name for path in (CORE / "passes").iterdir()}
    references = {PACKAGE / "_backend" / "reference" / f"{name}.py" for name in passes}
    files = {path for path in PACKAGE.rglob("*.py") if path.stem != "__init__"} - references
    assert not shared_names((path.stem, path.relative_to(PACKAGE).as_posix()) for path in files)


def test_no_two_classes_share_a_name():
    """The stand-ins for old pickles have the names that those use."""
    assert not shared_names(
        (node.name, module)
        for module, _, source in all_modules()
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.ClassDef) and module != "steepest._io.old_pickles"
    )


def test_a_shared_name_is_seen():
    assert shared_names([("A", "x"), ("B", "x"), ("A", "y")]) == {"A": ["x", "y"]}


def test_every_layer_has_a_rule():
    assert {path.stem for path in PACKAGE.iterdir()} - {"__pycache__", "py"} == set(BUILT_ON)


@pytest.mark.parametrize("layer", BUILT_ON)
def test_python_layers(layer):
    for module, package, source in modules(layer):
        names = imports(source, package)
        assert not [name for name in names if not is_allowed(layer, name)], module


@pytest.mark.parametrize(
    ("layer", "source"),
    [
        ("_inputs", "from steepest._solvers.direct.primal import solve"),
        ("_solvers", "def late():\n    from .. import _api"),
        ("_backend", "import steepest"),
        ("plot", "from steepest._backend import native"),
        ("_inference", "from steepest._io import fields"),
        ("_fitted", "from steepest._jobs import search"),
        ("_jobs", "from steepest._report.table import counted"),
        ("_io", "from steepest._api.model import Model"),
        ("_report", "from steepest import Fits"),
        ("_api", "from steepest import plot"),
        ("course", "from steepest.sklearn import Ridge"),
        ("dask", "from steepest import plot"),
        ("plot", "from steepest._inference import inference"),
        ("sklearn", "import steepest.dask"),
    ],
)
def test_an_upward_import_is_seen(layer, source):
    (name,) = imports(source, f"steepest.{layer}")
    assert not is_allowed(layer, name)


def test_no_modules_import_in_a_circle():
    assert find_circle(all_modules()) is None


def test_a_circle_through_a_function_is_seen():
    sources = [
        ("steepest.a", "steepest", "from steepest.b import thing"),
        ("steepest.b", "steepest", "from . import c"),
        ("steepest.c", "steepest", "def late():\n    import steepest.a"),
    ]
    assert set(find_circle(sources)) == {"steepest.a", "steepest.b", "steepest.c"}
    assert find_circle(sources[:2]) is None


@pytest.mark.parametrize("layer", [*ADAPTERS, "_api/fit"])
def test_only_public_members_of_model_are_used(layer):
    for module, _, source in modules(layer):
        assert not private_members_used(source), module


@pytest.mark.parametrize(
    ("source", "member"),
    [
        ("model._fitted.design", "_fitted"),
        ("self.fitted._per_row(values)", "_per_row"),
        ("getattr(model, '_targets')", "_targets"),
    ],
)
def test_a_private_member_is_seen(source, member):
    assert private_members_used(source) == {member}


@pytest.mark.parametrize("layer", CORE_BUILT_ON)
def test_core_layers(layer):
    for path in (CORE / layer).rglob("*.?pp"):
        assert not forbidden_includes(layer, path.read_text(encoding="utf-8")), path


def test_an_upward_include_is_seen():
    source = '#include "tuning.hpp"\n#include "tiles/sweep.hpp"\n#include <Python.h>'
    assert forbidden_includes("runtime", source) == {"tiles", "Python.h"}
