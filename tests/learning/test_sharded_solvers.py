"""Solvers on tables that are split over devices, or over processes."""

import json
import socket
import subprocess
import sys

import jax
import numpy as np
import pytest
from jax.sharding import AxisType
from jax.sharding import PartitionSpec as P
from kernel_calls import assert_trees_close, make_inputs, scalar
from kernels.test_sharding import ROWS, assert_table_stays_put, make_mesh, sharded
from solver_calls import SOLVERS, TABLE_SOLVERS

import gibbsjax as gj


@pytest.mark.parametrize(
    ("name", "axis_type"),
    [
        ("stack", AxisType.Explicit),
        ("fit_eta", AxisType.Explicit),
        ("stack_quantiles", AxisType.Auto),
        ("diversity_prior", AxisType.Auto),
    ],
    ids=str,
)
def test_same_answers_and_gradients_without_gathering(name, axis_type):
    call = jax.jit(jax.value_and_grad(scalar(TABLE_SOLVERS[name])))
    with jax.enable_x64():
        x, mesh = make_inputs(ROWS, "float64"), make_mesh(axis_type)
        with jax.set_mesh(mesh):
            compiled = call.lower(sharded(x, mesh)).compile()
            value, slopes = jax.device_get(compiled(sharded(x, mesh)))
        assert_table_stays_put(compiled)
        whole = jax.jit(scalar(TABLE_SOLVERS[name]))
        direction = make_inputs(ROWS, "float64", seed=1)
        steps = (jax.tree.map(lambda x, d, h=h: x + h * d, x, direction) for h in (0, 1e-5, -1e-5))
        middle, ahead, behind = map(whole, steps)
        along = sum(map(np.vdot, slopes, direction))
        np.testing.assert_allclose([value, along], [middle, (ahead - behind) / 2e-5], rtol=1e-2)


def test_risks_by_row_may_be_split_like_the_table():
    with jax.set_mesh(make_mesh(AxisType.Explicit)):
        table = jax.device_put(np.zeros((400, 5), "float32"), P("rows"))
        fit = jax.jit(lambda x: gj.fit_eta(x, x - x.sum(0, keepdims=True), n=1)).eval_shape(table)
    assert fit.log_weights.sharding.spec[0] == "rows"


def test_an_eager_call_with_no_mesh_set():
    x = make_inputs(400, "float32")
    split = sharded(x, make_mesh(AxisType.Explicit))
    assert_trees_close(SOLVERS["stack_squared"](split), SOLVERS["stack_squared"](x), 1e-3)


@pytest.mark.parametrize("name", [name for name in SOLVERS if "pac_bayes" not in name])
def test_a_batch_that_is_split_over_an_explicit_axis_stays_split(name):
    x = make_inputs(250, "float32")
    with jax.set_mesh(make_mesh(AxisType.Explicit)):
        tables = jax.device_put(np.zeros((8, 250, 5), "float32"), P("rows"))
        batch = jax.jit(jax.vmap(lambda table: SOLVERS[name](x._replace(table=table))))
        for result in jax.tree.leaves(batch.eval_shape(tables)):
            assert result.sharding.spec[0] == "rows"


def test_a_split_batch_of_experiments_gives_each_its_own_answer():
    tables = np.random.default_rng(0).normal(size=(8, 250, 5))
    with jax.set_mesh(make_mesh(AxisType.Explicit)):
        split = jax.device_put(tables, P("rows"))
        compiled = jax.jit(jax.vmap(lambda table: gj.stack(table).weights)).lower(split).compile()
        got = np.asarray(compiled(split))
    assert "f32[8,250,5]" not in compiled.as_text()
    np.testing.assert_allclose(got, [gj.stack(table).weights for table in tables], atol=1e-3)


@pytest.mark.parametrize("name", SOLVERS)
def test_every_gradient_traces_inside_shard_map(name):
    """A loop's first state must vary over the same mesh axes as its later ones."""
    x, mesh = make_inputs(200, "float32"), make_mesh(AxisType.Auto)

    def local(table, counts):
        return jax.grad(
            lambda table: scalar(SOLVERS[name])(x._replace(table=table, counts=counts))
        )(table)

    mapped = jax.shard_map(local, mesh=mesh, in_specs=P("rows"), out_specs=P("rows"))
    assert jax.eval_shape(mapped, x.table, x.counts).shape == x.table.shape


PROCESS = """
import json, sys
import jax, numpy as np
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_enable_x64", True)
number = int(sys.argv[2])
jax.distributed.initialize(sys.argv[1], 2, number, coordinator_bind_address=sys.argv[1])
import gibbsjax as gj

own_rows = np.split(np.load(sys.argv[3]), 2)[number]
rows = jax.NamedSharding(jax.make_mesh((jax.device_count(),), ("rows",)), jax.P("rows"))
table = jax.make_array_from_process_local_data(rows, own_rows)
fit = gj.fit_eta(table, -table.mean(0), n=len(table))
print(json.dumps([fit.eta.item(), *gj.stack(table).weights.tolist()]))
"""


def test_two_processes_with_half_of_the_rows_each(tmp_path):
    table = np.random.default_rng(0).normal(size=(400, 5)) - np.arange(5) / 4
    np.save(tmp_path / "table.npy", table)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = "{}:{}".format(*free.getsockname())
    command = [sys.executable, "-c", PROCESS, address]
    processes = [
        subprocess.Popen([*command, number, tmp_path / "table.npy"], stdout=subprocess.PIPE)
        for number in "01"
    ]
    try:
        outputs = [process.communicate(timeout=300)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    with jax.enable_x64():
        want = [gj.fit_eta(table, -table.mean(0), n=400).eta, *gj.stack(table).weights]
    for output in outputs:
        np.testing.assert_allclose(json.loads(output.splitlines()[-1]), want, atol=1e-8)
