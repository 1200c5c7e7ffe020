"""The `gibbsjax` command."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence

from gibbsjax.cli.arguments import build_parser
from gibbsjax.report.formatting import printable


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line."""
    options = vars(build_parser().parse_args(arguments))
    # Imported late, so that help and usage errors need not wait for NumPy and Arrow.
    from gibbsjax.cli import commands

    try:
        getattr(commands, options.pop("command"))(**options)
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ValueError, OSError, ModuleNotFoundError) as error:
        print(f"gibbsjax: {printable(str(error))}", file=sys.stderr)
        raise SystemExit(1) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None


def run() -> None:
    """`main`, with the settings that only a process of its own may change."""
    # The demo calls one small kernel, for which JAX would reserve most of a GPU's memory.
    os.environ["JAX_PLATFORMS"] = "cpu"
    # Imports make many objects and little garbage, so collecting it, then or at exit, only
    # slows a short run.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    main()
