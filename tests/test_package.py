"""What the package exposes, and what importing it costs."""

import re
import subprocess
import sys
from pathlib import Path

import gibbsjax as gj
from gibbsjax import sklearn

PUBLIC = {name: getattr(gj, name) for name in gj.__all__ if name != "online"}
PUBLIC |= {f"online.{name}": getattr(gj.online, name) for name in gj.online.__all__}
PUBLIC |= {f"sklearn.{name}": getattr(sklearn, name) for name in sklearn.__all__}


def test_every_public_name_has_an_example_and_is_in_the_reference():
    assert [name for name, value in PUBLIC.items() if ">>>" not in value.__doc__] == []
    reference = (Path(__file__).parents[1] / "docs" / "api.md").read_text()
    assert sorted(re.findall(r"::: gibbsjax\.(\S+)", reference)) == sorted(PUBLIC)


def test_importing_is_light_and_changes_no_setting():
    program = """
import sys, jax
before = dict(jax.config.values)
from gibbsjax import diversity_prior, fit_prior, gibbs, online, stack
assert all(jax.config.values[name] == value for name, value in before.items())
assert not {"matplotlib", "narwhals", "pandas", "pyarrow", "rich", "sklearn"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
