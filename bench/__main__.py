"""Run parts of the benchmark, or all of them. A speed-up above 1 means gibbsjax is faster."""

import argparse
import importlib
import os
import pkgutil
import platform
from importlib.metadata import version

from bench import parts
from bench.clock import timed

# JAX would otherwise reserve most of a GPU, and leave none for PyTorch.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def main():
    known = [module.name for module in pkgutil.iter_modules(parts.__path__)]
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="part", help=f"any of {', '.join(known)}")
    chosen = parser.parse_args().parts or known
    if unknown := set(chosen) - set(known):
        parser.error(f"no part is called {', '.join(sorted(unknown))}: try {', '.join(known)}")

    print(f"JAX {version('jax')}, Python {platform.python_version()}, {os.cpu_count()} cores.")
    for name in chosen:
        _, seconds = timed(importlib.import_module(f"bench.parts.{name}").main)
        print(f"\n`python -m bench {name}` took {seconds:.0f} s.", flush=True)


if __name__ == "__main__":
    main()
