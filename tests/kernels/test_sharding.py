"""Tables whose rows are split over four devices."""

import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from kernel_calls import CALLS, Inputs, assert_trees_close, make_inputs, scalar

import gibbsjax as gj

ROWS = 4 * 70_001  # Several blocks on each device.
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
@pytest.mark.parametrize("axis_type", [AxisType.Explicit, AxisType.Auto], ids=str)
@pytest.mark.sampled(every=4)
def test_same_answers_without_gathering(name, axis_type):
    def with_gradient(kernel):
        return jax.jit(lambda x: (kernel(x), jax.grad(scalar(kernel))(x)))

    with jax.enable_x64():
        x, mesh = make_inputs(ROWS, "float64"), make_mesh(axis_type)
        want = with_gradient(CALLS[name][1])(x)
        with jax.set_mesh(mesh):
            compiled = with_gradient(CALLS[name][0]).lower(sharded(x, mesh)).compile()
            assert_trees_close(compiled(sharded(x, mesh)), want, 1e-8)
    assert_table_stays_put(compiled)


@pytest.mark.parametrize("name", ["mixture_risk", "decompose", "gibbs_from_losses"])
@pytest.mark.parametrize("axis_type", [AxisType.Explicit, AxisType.Auto], ids=str)
@pytest.mark.sampled(every=5)
def test_eager_call_with_a_hard_row_on_one_device(name, axis_type):
    x = make_inputs(ROWS, "float32")
    x = x._replace(table=x.table.at[-1].add(-900))
    split = sharded(x, make_mesh(axis_type), SPECS._replace(counts=P()))
    assert_trees_close(CALLS[name][0](split), CALLS[name][0](x), 1e-4)


@pytest.mark.parametrize("axis_type", [AxisType.Explicit, AxisType.Auto], ids=str)
@pytest.mark.sampled(every=2)
def test_sweep_over_a_sharded_table(axis_type):
    def sweep(x):
        logits = x.logits * np.arange(3.0, dtype="float32")[:, None]
        risk = jax.value_and_grad(lambda w: gj.mixture_risk(x.table, log_weights=w))
        return jax.vmap(lambda w: (risk(w), gj.decompose(x.table, log_weights=w)))(logits)

    x, mesh = make_inputs(ROWS, "float32"), make_mesh(axis_type)
    compiled = jax.jit(sweep).lower(sharded(x, mesh)).compile()
    assert_trees_close(compiled(sharded(x, mesh)), sweep(x), 1e-4)
    assert_table_stays_put(compiled)


@pytest.mark.parametrize("name", TABLE_KERNELS)
@pytest.mark.sampled(every=3)
def test_inside_shard_map(name):
    def mean_over_devices(kernel):
        def local(x):
            return jax.lax.pmean(scalar(kernel)(x), "rows")

        return jax.jit(
            jax.value_and_grad(jax.shard_map(local, mesh=mesh, in_specs=(SPECS,), out_specs=P()))
        )

    with jax.enable_x64():
        mesh = make_mesh(AxisType.Auto)
        x = sharded(make_inputs(ROWS, "float64"), mesh)
        assert_trees_close(*(mean_over_devices(kernel)(x) for kernel in CALLS[name]), 1e-8)
