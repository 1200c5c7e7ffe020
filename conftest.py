import gc
from contextlib import ExitStack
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
jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_numpy_dtype_promotion", "strict")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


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
def _setting_for_doctests(doctest_namespace, request):
    """The manual's pages are users' programs, so they run under JAX's usual promotion."""
    doctest_namespace.update(jax=jax, jnp=jnp)
    with ExitStack() as stack:
        stack.enter_context(np.printoptions(precision=4))
        if request.path.suffix == ".md":
            stack.enter_context(jax.numpy_rank_promotion("allow"))
            stack.enter_context(jax.numpy_dtype_promotion("standard"))
        yield
