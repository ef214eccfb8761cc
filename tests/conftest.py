import gc
import os
import tempfile

import jax
import pytest

from jaxrank.base import arrays

# Test processes may share one GPU.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# Each worker has a core, on which the idle threads of PyTorch and BLAS would spin.
os.environ.setdefault("OMP_NUM_THREADS", "1")
jax.config.update("jax_num_cpu_devices", 4)
# Tracing is much of a test's time. It records pytest's deep stack, and makes many objects.
jax.config.update("jax_traceback_in_locations_limit", 0)
gc.set_threshold(100_000)


def pytest_addoption(parser):
    parser.addoption("--optimize", action="store_true", help="compile every test as users do")
    parser.addoption("--all", action="store_true", help="run the slow tests too, as CI does")


def pytest_configure(config):
    """Workers, modules and child processes share what they compile, for the length of one run."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        folder = tempfile.TemporaryDirectory()
        config.add_cleanup(folder.cleanup)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = os.path.join(folder.name, "programs")
        os.environ["XDG_CACHE_HOME"] = folder.name
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.2"


def is_slow(item):
    if slow := item.get_closest_marker("slow"):
        case = item.name.partition("[")[2].removesuffix("]")
        return case not in slow.kwargs.get("but", ())
    return item.get_closest_marker("real_data") is not None


def pytest_collection_modifyitems(config, items):
    if not config.option.all:
        config.hook.pytest_deselected(items=[item for item in items if is_slow(item)])
        items[:] = [item for item in items if not is_slow(item)]
    if not os.environ.get("JAXRANK_DATA"):
        for item in items:
            if item.get_closest_marker("real_data"):
                item.add_marker(pytest.mark.skip(reason="JAXRANK_DATA is not set"))


@pytest.fixture
def x64():
    with jax.enable_x64():
        yield


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    with jax.enable_x64(request.param == "float64"):
        yield request.param


@pytest.fixture(params=["few seeds", "a job"])
def either_route(request, monkeypatch):
    """`top_k` ranks a few seeds without a compiled job, so small cases would miss that code."""
    if request.param == "a job":
        monkeypatch.setattr("jaxrank.batch.few.FEW_SEEDS", 0)


@pytest.fixture(autouse=True, scope="module")
def _release_compiled_code():
    yield
    jax.clear_caches()
    arrays._crop_for.cache_clear()


@pytest.fixture(autouse=True)
def _compile_quickly(request, monkeypatch):
    """On small graphs nearly all the time is compilation, and this halves it."""
    real = request.node.get_closest_marker("real_data")
    quick = not (request.config.option.optimize or (real and not real.kwargs.get("small")))
    jax.config.update("jax_disable_most_optimizations", quick)
    monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", str(quick))
