"""Tables whose rows are split over four devices."""

from functools import partial

import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from kernel_calls import CALLS, Inputs, assert_trees_close, make_inputs, scalar

ROWS = 4 * 7001  # Several blocks on each device.
pytestmark = pytest.mark.usefixtures("small_cache")
SPECS = Inputs(table=P("rows"), logits=P(), eta=P(), counts=P("rows"))
TABLE_KERNELS = [name for name in CALLS if name != "split_prior"]


def make_mesh(axis_type):
    return jax.make_mesh((4,), ("rows",), axis_types=(axis_type,), devices=jax.devices("cpu"))


def sharded(x, mesh, specs=SPECS):
    return jax.device_put(x, Inputs(*(NamedSharding(mesh, spec) for spec in specs)))


def assert_table_stays_put(compiled):
    text = compiled.as_text()
    assert not any(collective in text for collective in ("all-gather", "all-to-all"))
    assert f"[{ROWS},5]" not in text
    assert f"[{ROWS // 4},5]" in text


@pytest.mark.parametrize("name", TABLE_KERNELS)
def test_same_answers_without_gathering(name):
    """Explicit axes refuse whatever they cannot shard. Auto axes would gather in silence."""
    ours, textbook = CALLS[name]
    x = make_inputs(ROWS, "float32")
    with_gradient = jax.jit(lambda x: (ours(x), jax.grad(scalar(ours))(x)))
    with_gradient.trace(sharded(x, make_mesh(AxisType.Explicit)))
    split = sharded(x, make_mesh(AxisType.Auto))
    compiled = with_gradient.lower(split).compile()
    assert_table_stays_put(compiled)
    assert_trees_close(compiled(split)[0], jax.jit(textbook)(x), 1e-3)


@pytest.mark.parametrize("name", ["mixture_risk", "decompose", "gibbs_from_losses"])
def test_eager_call_on_explicit_axes(name):
    x = make_inputs(ROWS, "float32")
    split = sharded(x, make_mesh(AxisType.Explicit), SPECS._replace(counts=P()))
    assert_trees_close(CALLS[name][0](split), jax.jit(CALLS[name][1])(x), 1e-3)


def test_sweep_over_a_sharded_table():
    def sweep(kernel, x):
        logits = x.logits[None] * np.arange(3.0, dtype="float32")[:, None]
        return jax.vmap(jax.value_and_grad(lambda w: kernel(x._replace(logits=w))))(logits)

    x = make_inputs(ROWS, "float32")
    ours, textbook = (jax.jit(partial(sweep, kernel)) for kernel in CALLS["mixture_risk"])
    split = sharded(x, make_mesh(AxisType.Explicit))
    compiled = ours.lower(split).compile()
    assert_table_stays_put(compiled)
    assert_trees_close(compiled(split), textbook(x), 1e-4)


@pytest.mark.parametrize("name", TABLE_KERNELS)
def test_inside_shard_map(name):
    def mean_over_devices(kernel):
        def local(x):
            return jax.lax.pmean(scalar(kernel)(x), "rows")

        mean = jax.shard_map(local, mesh=mesh, in_specs=(SPECS,), out_specs=P())
        return jax.jit(
            lambda x: (mean(x), jax.grad(lambda w: mean(x._replace(logits=w)))(x.logits))
        )

    mesh = make_mesh(AxisType.Auto)
    x = sharded(make_inputs(ROWS, "float32"), mesh)
    ours, textbook = map(mean_over_devices, CALLS[name])
    ours.trace(x)  # Tracing is where `shard_map` checks which values vary between devices.
    if name in ("mixture_risk", "decompose"):
        assert_trees_close(ours(x), textbook(x), 1e-4)
