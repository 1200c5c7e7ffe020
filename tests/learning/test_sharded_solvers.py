"""Solvers on tables that are split over devices, or over processes."""

import json
import socket
import subprocess
import sys

import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from kernel_calls import CALLS, assert_trees_close, make_inputs, scalar
from solver_calls import SOLVERS, TABLE_SOLVERS
from test_sharding import ROWS, assert_table_stays_put, make_mesh, sharded

import gibbsjax as gj

each_axis_type = pytest.mark.parametrize("axis_type", [AxisType.Explicit, AxisType.Auto], ids=str)


@pytest.mark.parametrize("name", TABLE_SOLVERS)
def test_same_answers_and_gradients_without_gathering(name):
    call = jax.jit(jax.value_and_grad(scalar(TABLE_SOLVERS[name])))
    with jax.enable_x64():
        x = make_inputs(ROWS, "float64")
        want = call(x)
        for mesh in map(make_mesh, (AxisType.Explicit, AxisType.Auto)):
            with jax.set_mesh(mesh):
                compiled = call.lower(sharded(x, mesh)).compile()
                assert_trees_close(compiled(sharded(x, mesh)), want, 1e-6)
            assert_table_stays_put(compiled)


@pytest.mark.parametrize("name", ["stack", "fit_eta", "find_duplicates"])
def test_eager_calls_with_no_mesh_set(name):
    x = make_inputs(400, "float32")
    split = sharded(x, make_mesh(AxisType.Explicit))
    assert_trees_close(SOLVERS[name](split), SOLVERS[name](x), 1e-3)


EXPERIMENTS = {
    "stack": lambda table: gj.stack(table).weights,
    "fit_eta": lambda table: gj.fit_eta(table, -table[:9].mean(0), n=9).loss,
    "fit_prior": lambda table: gj.fit_prior(table, -table[:9].mean(0), n=9).loss,
    "online": lambda table: gj.online.run(gj.online.adahedge(), table).weights,
}


@pytest.mark.parametrize("name", EXPERIMENTS)
@each_axis_type
def test_a_batch_of_experiments_may_be_sharded_instead(name, axis_type):
    tables, mesh = np.random.default_rng(0).normal(size=(8, 250, 5)), make_mesh(axis_type)
    batch = jax.jit(jax.vmap(EXPERIMENTS[name]))
    with jax.set_mesh(mesh):
        split = jax.device_put(tables, NamedSharding(mesh, P("rows")))
        compiled = batch.lower(split).compile()
        got = np.asarray(compiled(split))
    assert "f32[8,250,5]" not in compiled.as_text()
    np.testing.assert_allclose(got[5], EXPERIMENTS[name](tables[5]), atol=1e-3)


@pytest.mark.parametrize("name", [*CALLS, *SOLVERS])
def test_every_function_can_be_mapped_over_an_explicit_axis(name):
    x, call = make_inputs(250, "float32"), SOLVERS.get(name) or CALLS[name][0]
    with jax.set_mesh(make_mesh(AxisType.Explicit)):
        tables = jax.device_put(np.zeros((8, 250, 5), "float32"), P("rows"))
        batch = jax.vmap(lambda table: scalar(call)(x._replace(table=table)) + table[0, 0])
        assert jax.jit(batch).eval_shape(tables).sharding.spec == P("rows")


@pytest.mark.parametrize("name", ["stack", "fit_eta", "diversity_prior", "pac_bayes_bound", "boa"])
def test_inside_shard_map(name):
    x, mesh = make_inputs(200, "float32"), make_mesh(AxisType.Auto)

    def local(table, counts):
        return scalar(SOLVERS[name])(x._replace(table=table, counts=counts))[None]

    mapped = jax.shard_map(local, mesh=mesh, in_specs=P("rows"), out_specs=P("rows"))
    got = np.asarray(jax.jit(mapped)(x.table, x.counts))
    np.testing.assert_allclose(got[3], jax.jit(local)(x.table[150:], x.counts[150:])[0], atol=1e-3)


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
