"""Which backend runs, on how many threads, and what importing the library loads."""

import importlib.metadata

import pytest
import threadpoolctl

import steepest
from steepest._backend.choice import ISAS
from steepest._backend.machine import usable_cpus
from tests.host.child import run

INFO = "import steepest; info = steepest.backend_info()"
FIRST_ERROR = """
    try:
        import steepest
        steepest.compute_cost([[1.0]], [1.0], [1.0], 0)
    except Exception as error:
        print(type(error).__name__, error)
"""


def without_extension(error="ModuleNotFoundError('No module', name=name)"):
    return f"""
        import sys, warnings

        class Hide:
            def find_spec(self, name, path, target=None):
                if name.endswith("._steepest_core"):
                    raise {error}

        sys.meta_path.insert(0, Hide())
        warnings.simplefilter("error")
    """


def test_the_native_backend_is_the_default():
    assert run(INFO, "print(info.backend, info.threads)") == f"native {usable_cpus()}"


def test_import_loads_no_heavy_library():
    heavy = {"scipy", "narwhals", "tqdm", "sklearn", "pandas", "matplotlib", "dask"}
    assert not heavy & set(run("import steepest, sys; print(*sys.modules)").split())


def test_the_version_is_the_installed_one():
    try:
        assert steepest.__version__ == importlib.metadata.version("steepest")
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("running from the source tree")


@pytest.mark.parametrize(
    ("hide", "reason"),
    [
        (without_extension(), "compiler"),
        (without_extension("ImportError('GLIBCXX not found')"), "GLIBCXX not found"),
    ],
    ids=["not built", "does not load"],
)
def test_a_missing_extension_warns_once_and_says_why(hide, reason):
    code = """
        import steepest
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for _ in range(3):
                assert steepest.compute_cost([[1.0], [2.0]], [0, 0], [2.0], 0) == 5
            info = steepest.backend_info()
        (warning,) = caught
        assert warning.category is RuntimeWarning and warning.filename == "<string>"
        assert info.backend == "numpy" and info.why in str(warning.message)
        print(info.why)
    """
    assert reason in run(hide, code)


def test_asking_for_a_missing_extension_is_an_error_and_asking_for_numpy_is_silent():
    code = """
        import steepest
        with steepest.config(backend="numpy"):
            assert steepest.predict([3.0], [2.0], 1) == 7
        try:
            with steepest.config(backend="native"):
                pass
        except ImportError as error:
            print(error)
    """
    assert "asked for by config, but" in run(without_extension(), code)
    said = run(without_extension(), FIRST_ERROR, STEEPEST_BACKEND="native")
    assert said.startswith("ImportError") and "STEEPEST_BACKEND" in said
    assert run(without_extension(), FIRST_ERROR, STEEPEST_BACKEND="numpy") == ""


@pytest.mark.parametrize(
    ("variables", "field", "expected"),
    [
        ({"STEEPEST_BACKEND": "numpy"}, "backend", "numpy"),
        ({"STEEPEST_ISA": "baseline"}, "isa", "baseline"),
        ({"STEEPEST_NUM_THREADS": "5", "OMP_NUM_THREADS": "7"}, "threads", 5),
        ({"STEEPEST_NUM_THREADS": "", "OMP_NUM_THREADS": "7,2"}, "threads", 7),
        ({"OMP_NUM_THREADS": "many"}, "threads", usable_cpus()),
    ],
)
def test_environment_variables(variables, field, expected):
    assert run(INFO, f"print(info.{field})", **variables) == str(expected)


@pytest.mark.parametrize("name", ["STEEPEST_BACKEND", "STEEPEST_ISA", "STEEPEST_NUM_THREADS"])
def test_a_bad_variable_is_named(name):
    said = run(FIRST_ERROR, **{name: "-3"})
    assert said.startswith("ValueError") and name in said and "'-3'" in said


def test_config_nests_and_is_undone_by_an_error():
    before = steepest.backend_info()
    with pytest.raises(KeyError), steepest.config(backend="native", threads=3, isa="baseline"):
        with steepest.config(backend="numpy"):
            assert steepest.backend_info().backend == "numpy"
            with steepest.config(backend="native"):
                assert steepest.backend_info()[:3] == ("native", "baseline", 3)
        with steepest.config(threads=2):
            assert steepest.backend_info()[:3] == ("native", "baseline", 2)
        raise KeyError
    assert steepest.backend_info() == before


def test_the_isa_is_only_a_cap():
    with steepest.config(backend="native", isa=ISAS[-1]):
        assert steepest.backend_info().isa == run(INFO, "print(info.isa)")


@pytest.mark.parametrize(
    ("settings", "error", "words"),
    [
        ({"backend": "gpu"}, ValueError, "'gpu'"),
        ({"isa": "neon"}, ValueError, "'neon'"),
        ({"threads": 0}, ValueError, "threads"),
        ({"threads": 1.5}, TypeError, "integer"),
    ],
)
def test_bad_settings_change_nothing(settings, error, words):
    before = steepest.backend_info()
    with pytest.raises(error, match=words), steepest.config(**settings):
        pass
    assert steepest.backend_info() == before


def test_threadpoolctl_sees_and_limits_the_pool():
    with steepest.config(backend="native"):
        before = steepest.backend_info().threads
        (pool,) = [p for p in threadpoolctl.threadpool_info() if p["user_api"] == "steepest"]
        assert pool["num_threads"] == before
        with threadpoolctl.threadpool_limits(before + 3, user_api="steepest"):
            assert steepest.backend_info().threads == before + 3
            with threadpoolctl.threadpool_limits(1):
                assert steepest.backend_info().threads == 1
        assert steepest.backend_info().threads == before
