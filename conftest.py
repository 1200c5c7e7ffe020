import gc
from collections import Counter
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import settings
from jaxtyping import install_import_hook

# The modules with shape annotations. Checking the others would only slow every trace.
ROOT = Path(__file__).parent
ANNOTATED = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in ROOT.glob("gibbsjax/**/[!_]*.py")
    if "kernels.support.shapes import" in path.read_text()
]
install_import_hook(ANNOTATED, "beartype.beartype")

gc.set_threshold(1_000_000)  # Tracing makes many objects and little garbage.
jax.config.update("jax_num_cpu_devices", 4)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="run every case of the sampled tests")


def pytest_collection_modifyitems(config, items):
    """Each case of a `sampled` test compiles for seconds, so only every nth runs by default."""
    if config.getoption("all") or config.getoption("keyword"):
        return
    seen, left_out = Counter(), set()
    for item in items:
        if mark := item.get_closest_marker("sampled"):
            if seen[item.function] % mark.kwargs["every"]:
                left_out.add(item)
            seen[item.function] += 1
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    """Each precision in the mode that its users have: float32 with 64-bit mode off."""
    with jax.enable_x64(request.param == "float64"):
        yield np.dtype(request.param)


@pytest.fixture(autouse=True)
def _room_for_compiled_code():
    """Each compiled kernel keeps memory maps, and Linux crashes a process that has 65,530."""
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 25_000:
        jax.clear_caches()


@pytest.fixture(autouse=True)
def _setting_for_doctests(doctest_namespace):
    doctest_namespace.update(jax=jax, jnp=jnp)
    with np.printoptions(precision=4):
        yield
