"""Time the command line beside an ArviZ script, and `weigh` on large tables of every shape."""

import compileall
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np

import gibbsjax as gj
from bench.clock import timed
from bench.markdown import print_header, print_row
from bench.tables import forecasters, forecasts, real_tables

LARGE = [
    ("log densities", 100_000, 50),
    ("log densities", 1_000_000, 50),
    ("predictions", 1_000_000, 50),
    ("log densities", 200, 20_000),
    ("predictions", 200, 20_000),
    ("predictions", 10_000_000, 2),
    ("predictions", 12, 3, 256, 256),
]


def python(*arguments):
    """The output of a process of its own, and its seconds."""
    command = [sys.executable, *map(str, arguments)]
    return timed(lambda: subprocess.run(command, capture_output=True, check=True, text=True).stdout)


def race_the_command_line(folder):
    compileall.compile_dir(Path(gj.__file__).parent, quiet=1)  # As pip did for the peer.
    name, table = list(real_tables().items())[-1]
    path, header = folder / "table.csv", ",".join(f"m{j}" for j in range(table.shape[1]))
    np.savetxt(path, table, delimiter=",", header=header, comments="")
    rounds = []
    for _ in range(5):
        report, ours = python("-m", "gibbsjax", "weigh", path, "--values", "log-density", "--json")
        assert json.loads(report)["comparison"]["auto"]["difference"] < 0.01
        rounds.append((ours, python("-m", "bench.peers.arviz_script", path)[1]))
    ours, peer = map(median, zip(*rounds, strict=True))
    print_header(f"gibbsjax weigh, {name} {table.shape}", "s", "ArviZ script, s", "as a multiple")
    print_row(f"{ours:.2f}", f"{peer:.2f}", f"{ours / peer:.2f}")


def resident_bytes(field):
    return 1024 * int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0])


def weigh_one(cells, rows, columns, *outcome):
    weigh = gj.weigh
    start_up = resident_bytes("VmRSS")
    if cells == "log densities":
        table, meaning = forecasters(rows, columns), {"values": "log-density"}
    else:
        table, target = forecasts(rows * int(np.prod(outcome)), columns)
        table = np.moveaxis(table.reshape(rows, *outcome, columns), -1, 1).copy()
        meaning = {"target": target.reshape(rows, *outcome)}
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak of making the table.
    report, seconds = timed(lambda: weigh(table, **meaning))
    assert report.comparison["auto"].difference < 0
    peak, shape = resident_bytes("VmHWM") - start_up, " x ".join(f"{x:,}" for x in table.shape)
    print_row(
        f"{cells}, {shape}", f"{seconds:.1f}", f"{peak / 2**30:.2f}", f"{peak / table.nbytes:.1f}"
    )


def main():
    with tempfile.TemporaryDirectory() as folder:
        race_the_command_line(Path(folder))
    print_header("weigh at its defaults", "table", "s", "peak GiB above start-up", "in tables")
    for case in LARGE:
        print(python("-c", f"from {__name__} import weigh_one; weigh_one{case}")[0], end="")
